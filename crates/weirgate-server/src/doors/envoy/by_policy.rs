//! Decides a call by the Weirgate policy: each descriptor is one request, and all are decided together.

use std::sync::Once;
use std::time::Duration;

use smallvec::SmallVec;
use weirgate::http::{RefusalResponse, RefusedRequest, each_header, each_request_header};
use weirgate::request::Identified;
use weirgate::{
    Ask, Decision, Error, LimitStatus, Limiter, Micros, Policy, Rate, Reply, Request, Together, parse_address,
};

use super::call::{Call, Descriptor, text};
use super::response::{self, DescriptorStatus, Output, RateLimitResponse};
use crate::doors::unseen_body;
use crate::net::problem::Problem;

/// The work is in plain functions, so that a call that waits for its store holds little but the reply.
pub async fn decide<O: Output>(call: &Call, limiter: &Limiter, patience: Option<Micros>) -> Result<O, Problem> {
    let mut caller = None;
    let (output, delay_ms) = match &ask(call, limiter, patience, &mut caller).await {
        Ok(together) => (translate(together, call, caller.as_ref(), &limiter.policy()), together.decision.delay_ms),
        Err(error) => return answer_error(error, call, &limiter.policy()).map(O::from),
    };
    // Envoy cannot delay a request, so a leaky bucket's delay is served here. It is never longer than `patience`.
    if delay_ms > 0 {
        Box::pin(tokio::time::sleep(Duration::from_millis(delay_ms))).await;
    }
    Ok(output)
}

/// Also sets `caller` to whoever the policy's `identity` says has sent the request.
fn ask(
    call: &Call,
    limiter: &Limiter,
    patience: Option<Micros>,
    caller: &mut Option<Identified>,
) -> Reply<Result<Together, Error>> {
    // A `Request` is large, so each is filled in place and never moved.
    let mut requests: Vec<_> = call.descriptors.iter().map(|_| Request::new()).collect();
    requests.iter_mut().zip(&call.descriptors).for_each(|(request, descriptor)| fill(request, call, descriptor));
    share_body_attributes(&mut requests, call, &limiter.policy());
    let callers = requests.iter_mut().filter_map(|request| limiter.identify(request));
    *caller = callers.reduce(|first, next| if first.get("user").is_some() { first } else { next });
    let asks = requests.iter().zip(&call.descriptors).map(|(request, descriptor)| Ask {
        request,
        refund: descriptor.is_negative_hits,
        limit: descriptor.own_limit().map(|(count, unit)| Rate::new(count.into(), unit.period())),
    });
    // Envoy ignores the answer to an `apply_on_stream_done` call, and nothing marks one but the use that it reports.
    let reports_use = call.descriptors.iter().all(|it| it.hits_addend.is_some_and(|hits| hits > 0));
    let decide = if reports_use { Limiter::charge_together } else { Limiter::check_together };
    decide(limiter, &asks.collect::<SmallVec<[_; 2]>>(), patience)
}

fn answer_error(error: &Error, call: &Call, policy: &Policy) -> Result<RateLimitResponse, Problem> {
    match error {
        Error::Input(cause) => Ok(refuse(call, 400, cause, policy)),
        Error::BodyNotSeen { rule, attribute, .. } => {
            static LOGGED: Once = Once::new();
            let remedy = "send it as a descriptor's entry, or limit this route with `weirgate proxy` or middleware";
            Ok(refuse(call, 500, &unseen_body::report(rule, attribute, remedy, &LOGGED), policy))
        }
        _ => Err(error.clone().into()),
    }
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

/// The descriptors describe one request, so what one says of its body holds for those that say nothing.
fn share_body_attributes<'a>(requests: &mut [Request<'a>], call: &'a Call, policy: &Policy) {
    for name in policy.body_attributes() {
        let mut entries = call.descriptors.iter().flat_map(|descriptor| &descriptor.entries);
        let Some(entry) = entries.find(|entry| entry.key == name.as_bytes()) else { continue };
        for request in requests.iter_mut().filter(|request| request.value(name).is_none()) {
            request.set(text(&entry.key), text(&entry.value));
        }
    }
}

fn translate<O: Output>(together: &Together, call: &Call, caller: Option<&Identified>, policy: &Policy) -> O {
    let decision = &together.decision;
    let statuses = together.limits_of.iter().enumerate().map(|(index, own)| match together.blocked {
        Some(blocked) => response::without_limit(index == blocked),
        None => status(decision, own),
    });
    let mut response = response::new(!decision.allowed, statuses.collect());
    if decision.allowed {
        let headers = &mut response.request_headers_to_add;
        each_request_header(decision, caller, |name, value| headers.push(response::header(name.as_str(), value)));
    } else {
        set_refusal(&mut response, RefusalResponse::new(decision, policy, refused_request(call)));
    }
    let mut output = O::from(response);
    each_header(decision, policy.headers(), |name, value| output.add_header(name, value));
    output
}

/// A descriptor's status: the tightest of its `own` limits, which are indexes into the decision's.
fn status(decision: &Decision, own: &[usize]) -> DescriptorStatus {
    let binding = LimitStatus::binding(own.iter().map(|&index| &decision.limits[index]));
    binding.map_or_else(|| response::without_limit(false), |limit| response::with_limit(limit, limit.name))
}

/// Refuses a call that cannot be decided, such as one whose cost is not a number. A client may have sent that value in a
/// header, and Envoy would admit that client if the call failed.
fn refuse(call: &Call, status: u16, cause: &str, policy: &Policy) -> RateLimitResponse {
    let statuses = vec![response::without_limit(true); call.descriptors.len()];
    let mut response = response::new(true, statuses);
    set_refusal(&mut response, RefusalResponse::of_error(status, cause, policy, refused_request(call)));
    response
}

/// Envoy passes on only the headers that some descriptor names.
fn refused_request(call: &Call) -> RefusedRequest<'_> {
    let value = |key: &str| {
        let mut entries = call.descriptors.iter().flat_map(|descriptor| &descriptor.entries);
        str::from_utf8(&entries.find(|entry| entry.key == key.as_bytes())?.value).ok()
    };
    RefusedRequest { accept: value("header.accept"), origin: value("header.origin") }
}

/// The status is not ours to set: Envoy takes it from its own `rate_limited_status`.
fn set_refusal(response: &mut RateLimitResponse, refusal: RefusalResponse) {
    response.raw_body = refusal.body.into();
    let headers = refusal.headers.iter().map(|(name, value)| response::header(name.to_ascii_lowercase(), &**value));
    response.response_headers_to_add.extend(headers);
}
