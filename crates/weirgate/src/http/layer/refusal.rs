//! The responses that the layer gives by itself.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};

use super::grpc;
use crate::http::problem::{self, PROBLEM_JSON, refusal_body};
use crate::{Decision, Error, Policy};

pub(super) fn refuse(head: &Parts, decision: &Decision, policy: &Policy) -> Response<Bytes> {
    let status = StatusCode::from_u16(decision.status()).unwrap_or(StatusCode::TOO_MANY_REQUESTS);
    match grpc::content_type(&head.headers) {
        Some(content_type) => as_grpc(content_type, status, &problem::detail(decision), decision.retry_after_ms),
        None => as_problem(status, refusal_body(decision, policy.docs_url())),
    }
}

/// A request that could not be decided, such as one whose cost is not a number, does not pass.
pub(super) fn fail(head: &Parts, error: &Error) -> Response<Bytes> {
    let (status, detail) = match error {
        Error::Input(cause) => (StatusCode::BAD_REQUEST, cause.as_str()),
        _ => {
            tracing::error!("cannot decide a request: {error}");
            (StatusCode::SERVICE_UNAVAILABLE, "The rate limit cannot be checked.")
        }
    };
    if let Some(content_type) = grpc::content_type(&head.headers) {
        return as_grpc(content_type, status, detail, None);
    }
    let problem = serde_json::json!({"title": status.canonical_reason(), "status": status.as_u16(), "detail": detail});
    as_problem(status, format!("{problem}\n"))
}

fn as_problem(status: StatusCode, body: String) -> Response<Bytes> {
    let mut response = Response::new(Bytes::from(body));
    *response.status_mut() = status;
    response.headers_mut().reserve(8);
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static(PROBLEM_JSON) });
    response
}

fn as_grpc(content_type: &HeaderValue, status: StatusCode, message: &str, wait_ms: Option<u64>) -> Response<Bytes> {
    let mut response = Response::new(Bytes::new());
    response.headers_mut().insert(CONTENT_TYPE, content_type.clone());
    grpc::refuse(response.headers_mut(), status, message, wait_ms);
    response
}
