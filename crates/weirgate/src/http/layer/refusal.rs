//! The responses that the layer gives by itself.

use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode};

use super::grpc;
use crate::http::{problem, refusal::RefusalResponse};
use crate::{Decision, Error, Policy};

pub(super) fn refuse(head: &Parts, decision: &Decision, policy: &Policy) -> Response<Bytes> {
    let response = Response::from(RefusalResponse::new(decision, policy, (&head.headers).into()));
    match grpc::content_type(&head.headers) {
        Some(content_type) => {
            grpc::refuse(response, content_type, decision.status(), &problem::detail(decision), decision.retry_after_ms)
        }
        None => response.map(Bytes::from),
    }
}

/// A request that could not be decided, such as one whose cost is not a number, does not pass.
pub(super) fn fail(head: &Parts, error: &Error, policy: &Policy) -> Response<Bytes> {
    let (status, detail) = match error {
        Error::Input(cause) => (StatusCode::BAD_REQUEST.as_u16(), cause.as_str()),
        _ => {
            tracing::error!("cannot decide a request: {error}");
            (StatusCode::SERVICE_UNAVAILABLE.as_u16(), "The rate limit cannot be checked.")
        }
    };
    let response = Response::from(RefusalResponse::of_error(status, detail, policy, (&head.headers).into()));
    match grpc::content_type(&head.headers) {
        Some(content_type) => grpc::refuse(response, content_type, status, detail, None),
        None => response.map(Bytes::from),
    }
}
