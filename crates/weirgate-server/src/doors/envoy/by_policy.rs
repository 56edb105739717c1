//! Decides a call by the Weirgate policy: each descriptor is one request, and all are decided together.

use std::time::Duration;

use smallvec::SmallVec;
use weirgate::http::{DEGRADED, PROBLEM_JSON, TICKET, each_header, refusal_body};
use weirgate::{Ask, Decision, Error, Limiter, MILLISECOND, Micros, Policy, Rate, Request, Together, parse_address};

use super::answer::{self, Answer, DescriptorStatus};
use super::call::{Call, Descriptor, text};
use super::grpc::Outgoing;
use crate::net::problem::Problem;

pub async fn decide(call: &Call, limiter: &Limiter, patience: Option<Micros>) -> Result<Outgoing, Problem> {
    let reply = {
        // A request is large, so it is filled where it stays.
        let mut requests: Vec<_> = call.descriptors.iter().map(|_| Request::new()).collect();
        requests.iter_mut().zip(&call.descriptors).for_each(|(request, descriptor)| fill(request, call, descriptor));
        let asks = requests.iter().zip(&call.descriptors).map(|(request, descriptor)| Ask {
            request,
            refund: descriptor.is_negative_hits,
            limit: descriptor.own_limit().map(|(count, unit)| Rate::new(count.into(), unit.period())),
        });
        limiter.check_together(&asks.collect::<SmallVec<[_; 2]>>(), patience)
    };
    let outcome = reply.await;
    let together = match &outcome {
        Ok(together) => together,
        Err(Error::Input(cause)) => return Ok(Outgoing::new(&refuse_input(call, cause))),
        Err(error) => return Err(error.clone().into()),
    };
    let answer = report(together, &limiter.policy());
    // Envoy cannot hold a request, so it waits for its turn here, if that is well within the call's deadline.
    let delay = together.decision.delay_ms * MILLISECOND;
    if delay > 0 && patience.is_none_or(|patience| delay <= patience) {
        Box::pin(tokio::time::sleep(Duration::from_micros(delay))).await;
    }
    Ok(answer)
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

fn report(together: &Together, policy: &Policy) -> Outgoing {
    let decision = &together.decision;
    let statuses = together.limits_of.iter().enumerate().map(|(index, own)| match together.blocked {
        Some(blocked) => answer::without_limit(index == blocked),
        None => status(decision, own),
    });
    let mut answer =
        Answer { overall_code: answer::code(!decision.allowed), statuses: statuses.collect(), ..Answer::default() };
    if !decision.allowed {
        set_body(&mut answer, refusal_body(decision, policy.docs_url()));
    }
    if decision.degraded {
        answer.request_headers_to_add.push(answer::header(DEGRADED.as_str(), "true"));
    }
    answer.request_headers_to_add.extend(decision.ticket.iter().map(|ticket| answer::header(TICKET.as_str(), ticket)));
    let mut message = Outgoing::new(&answer);
    each_header(decision, policy.headers(), |name, value| message.push_pair(answer::RESPONSE_HEADERS, name, value));
    message
}

/// Of the descriptor's `own` limits, the one that binds.
fn status(decision: &Decision, own: &[usize]) -> DescriptorStatus {
    let enforced = own.iter().map(|&index| &decision.limits[index]).filter(|limit| !limit.shadow);
    let binding =
        enforced.min_by_key(|limit| (std::cmp::Reverse(limit.retry_after_ms.unwrap_or(u64::MAX)), limit.remaining));
    binding.map_or_else(|| answer::without_limit(false), |limit| answer::under(limit, limit.name))
}

/// A value that the policy cannot use may be a client's header. To fail the call would make Envoy admit that client.
fn refuse_input(call: &Call, cause: &str) -> Answer {
    let statuses = vec![answer::without_limit(true); call.descriptors.len()];
    let mut answer = Answer { overall_code: answer::code(true), statuses, ..Answer::default() };
    set_body(&mut answer, serde_json::json!({"title": "Bad Request", "detail": cause}).to_string());
    answer
}

fn set_body(answer: &mut Answer, problem: String) {
    answer.raw_body = problem.into();
    answer.response_headers_to_add.push(answer::header("content-type", PROBLEM_JSON));
}
