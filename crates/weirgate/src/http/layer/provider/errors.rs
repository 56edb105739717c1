//! The body of an error, and the headers that tell an SDK whether to try again.

use http::header::{ACCESS_CONTROL_EXPOSE_HEADERS, CONTENT_TYPE};
use http::{HeaderValue, Response};
use serde_json::{Value as Json, json};
use weirgate_core::{DAY, Decision, LimitStatus, Micros, Refusal, Unit};

use crate::Policy;
use crate::http::problem::{self, PROBLEM_JSON};
use crate::llm::Provider;

/// A limit with a window this long is a budget, as is any on money.
const BUDGET_WINDOW: Micros = DAY;
/// A budget that has room again within this time is waited for, as a rate limit is.
const LONGEST_WAIT_MS: u64 = 60_000;

struct Failure<'a> {
    status: u16,
    message: &'a str,
    /// Whether a budget is used up.
    is_spent: bool,
    wait_ms: Option<u64>,
}

/// Puts the provider's error in place of the problem details, if the policy has not given a body of its own.
pub(in crate::http::layer) fn reshape_refusal(
    response: &mut Response<String>,
    provider: Provider,
    decision: &Decision,
    policy: &Policy,
) {
    let limit = decision.binding().filter(|_| decision.refusal == Some(Refusal::Limited));
    let is_budget = limit.is_some_and(|limit| limit.unit == Unit::Money || limit.window >= BUDGET_WINDOW);
    let is_spent = is_budget && decision.retry_after_ms.is_none_or(|wait| wait > LONGEST_WAIT_MS);
    let mut message = limit.map_or_else(|| problem::detail(decision), |limit| explain(limit, is_budget, decision));
    if let Some(url) = policy.docs_url() {
        message += &format!(" See {url}");
    }
    let (status, wait_ms) = (response.status().as_u16(), decision.retry_after_ms.filter(|_| !is_spent));
    replace_body(response, provider, &Failure { status, message: &message, is_spent, wait_ms });

    let headers = response.headers_mut();
    match wait_ms {
        Some(wait) => headers.insert("retry-after-ms", wait.into()),
        None if decision.refusal == Some(Refusal::Unavailable) => None,
        None => headers.insert("x-should-retry", HeaderValue::from_static("false")),
    };
    if policy.headers().exposed.is_some() {
        headers.append(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("retry-after-ms, x-should-retry"));
    }
}

/// The same, for a request that could not be decided.
pub(in crate::http::layer) fn reshape_error(response: &mut Response<String>, provider: Provider, message: &str) {
    let status = response.status().as_u16();
    replace_body(response, provider, &Failure { status, message, is_spent: false, wait_ms: None });
}

fn explain(limit: &LimitStatus, is_budget: bool, decision: &Decision) -> String {
    let (name, whole, left) = (limit.name, limit.unit.show(limit.limit), limit.unit.show(limit.remaining));
    let kind = if is_budget { "budget" } else { "rate limit" };
    match decision.retry_after_ms {
        None => format!("This request may cost more than the {kind} `{name}` ever allows, which is {whole}."),
        Some(wait) => {
            let wait = jiff::SignedDuration::from_secs(wait.div_ceil(1_000).max(1) as i64);
            format!(
                "The {kind} `{name}` has {left} of {whole} left, too little for this request. Try again in {wait:#}."
            )
        }
    }
}

fn replace_body(response: &mut Response<String>, provider: Provider, failure: &Failure<'_>) {
    if response.headers().get(CONTENT_TYPE).is_none_or(|media_type| media_type != PROBLEM_JSON) {
        return;
    }
    let error = match provider {
        Provider::OpenAi => openai(failure),
        Provider::Anthropic => anthropic(failure),
        Provider::Gemini => gemini(failure),
    };
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    *response.body_mut() = format!("{error}\n");
}

fn openai(Failure { status, message, is_spent, .. }: &Failure<'_>) -> Json {
    let (kind, code) = match status {
        _ if *is_spent => ("insufficient_quota", Some("insufficient_quota")),
        429 => ("rate_limit_error", Some("rate_limit_exceeded")),
        401 => ("invalid_request_error", Some("invalid_api_key")),
        500.. => ("server_error", None),
        _ => ("invalid_request_error", None),
    };
    json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
}

fn anthropic(Failure { status, message, .. }: &Failure<'_>) -> Json {
    let kind = match status {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

fn gemini(Failure { status, message, wait_ms, .. }: &Failure<'_>) -> Json {
    let kind = match status {
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        402 | 429 => "RESOURCE_EXHAUSTED",
        500.. => "UNAVAILABLE",
        _ => "INVALID_ARGUMENT",
    };
    let retry = wait_ms.map(|wait| {
        json!({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": format!("{}s", wait.div_ceil(1_000))})
    });
    json!({"error": {"code": status, "message": message, "status": kind, "details": retry.as_slice()}})
}
