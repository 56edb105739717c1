//! The request headers that Weirgate adds for the application.

use http::HeaderName;

/// The request header that tells a handler or upstream to do less work. Its value is `true`.
pub const DEGRADED: HeaderName = HeaderName::from_static("weirgate-degraded");

/// The request header with the ticket that a handler or upstream can settle later.
pub const TICKET: HeaderName = HeaderName::from_static("weirgate-ticket");
