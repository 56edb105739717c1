//! Decisions as HTTP: the rate limit headers, the body of a refusal, and the tower layer.

mod fields;
mod headers;
#[cfg(feature = "tower")]
mod layer;
mod problem;

pub use crate::header_forms::HeaderForms;
pub use headers::{each_header, write_headers};
#[cfg(feature = "tower")]
pub use layer::{Body, RateLimit, RateLimitLayer, ResponseFuture};
pub use problem::{PROBLEM_JSON, refusal_body};

/// The request header that tells a handler or upstream to do less work. Its value is `true`.
pub const DEGRADED: http::HeaderName = http::HeaderName::from_static("weirgate-degraded");

/// The request header with the ticket that a handler or upstream can settle later.
pub const TICKET: http::HeaderName = http::HeaderName::from_static("weirgate-ticket");
