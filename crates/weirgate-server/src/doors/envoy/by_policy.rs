//! Decides a call by the Weirgate policy: each descriptor is one request, and all are decided together.

use std::time::Duration;

use smallvec::SmallVec;
use weirgate::http::{DEGRADED, PROBLEM_JSON, TICKET, each_header, refusal_body};
use weirgate::{Ask, Decision, Error, Limiter, MILLISECOND, Micros, Policy, Rate, Request, Together, parse_address};

use super::call::{Call, Descriptor, text};
use super::response::{self, DescriptorStatus, Output, RateLimitResponse};
use crate::net::problem::Problem;

pub async fn decide<O: Output>(call: &Call, limiter: &Limiter, patience: Option<Micros>) -> Result<O, Problem> {
    let reply = {
        // A `Request` is large, so each is filled in place and never moved.
        let mut requests: Vec<_> = call.descriptors.iter().map(|_| Request::new()).collect();
        requests.iter_mut().zip(&call.descriptors).for_each(|(request, descriptor)| fill(request, call, descriptor));
        let asks = requests.iter().zip(&call.descriptors).map(|(request, descriptor)| Ask {
            request,
            refund: descriptor.is_negative_hits,
            limit: descriptor.own_limit().map(|(count, unit)| Rate::new(count.into(), unit.period())),
        });
        limiter.check_together(&asks.collect::<SmallVec<[_; 2]>>(), patience)
    };
    let result = reply.await;
    let together = match &result {
        Ok(together) => together,
        Err(Error::Input(cause)) => return Ok(refuse_input(call, cause).into()),
        Err(error) => return Err(error.clone().into()),
    };
    let output = translate(together, &limiter.policy());
    // Envoy cannot delay a request, so a leaky bucket's delay is served here, if the call's deadline allows.
    let delay = together.decision.delay_ms * MILLISECOND;
    if delay > 0 && patience.is_none_or(|patience| delay <= patience) {
        Box::pin(tokio::time::sleep(Duration::from_micros(delay))).await;
    }
    Ok(output)
}

fn fill<'a>(request: &mut Request<'a>, call: &'a Call, descriptor: &'a Descriptor) {
    for entry in &descriptor.entries {
        let (key, value) = (text(&entry.key), text(&entry.value));
        if key == "remote_address"
            && let Some(address) = parse_address(&value)
        {
            request.set("ip", address);
        }
        request.set(key, value);
    }
    request.set("domain", text(&call.domain));
    if let Some(hits) = call.stated_hits(descriptor) {
        request.set("cost", hits);
    }
}

fn translate<O: Output>(together: &Together, policy: &Policy) -> O {
    let decision = &together.decision;
    let statuses = together.limits_of.iter().enumerate().map(|(index, own)| match together.blocked {
        Some(blocked) => response::without_limit(index == blocked),
        None => status(decision, own),
    });
    let mut response = response::new(!decision.allowed, statuses.collect());
    if !decision.allowed {
        set_body(&mut response, refusal_body(decision, policy.docs_url()));
    }
    if decision.degraded {
        response.request_headers_to_add.push(response::header(DEGRADED.as_str(), "true"));
    }
    response
        .request_headers_to_add
        .extend(decision.ticket.iter().map(|ticket| response::header(TICKET.as_str(), ticket)));
    let mut output = O::from(response);
    each_header(decision, policy.headers(), |name, value| output.add_header(name, value));
    output
}

/// A descriptor's status: the tightest of its `own` limits, which are indexes into the decision's.
fn status(decision: &Decision, own: &[usize]) -> DescriptorStatus {
    let enforced = own.iter().map(|&index| &decision.limits[index]).filter(|limit| !limit.shadow);
    let binding =
        enforced.min_by_key(|limit| (std::cmp::Reverse(limit.retry_after_ms.unwrap_or(u64::MAX)), limit.remaining));
    binding.map_or_else(|| response::without_limit(false), |limit| response::with_limit(limit, limit.name))
}

/// Refuses a call with a value that the policy cannot use, such as a cost that is not a number. A client may have sent
/// that value in a header, and Envoy would admit that client if the call failed.
fn refuse_input(call: &Call, cause: &str) -> RateLimitResponse {
    let statuses = vec![response::without_limit(true); call.descriptors.len()];
    let mut response = response::new(true, statuses);
    set_body(&mut response, serde_json::json!({"title": "Bad Request", "detail": cause}).to_string());
    response
}

fn set_body(response: &mut RateLimitResponse, problem: String) {
    response.raw_body = problem.into();
    response.response_headers_to_add.push(response::header("content-type", PROBLEM_JSON));
}
