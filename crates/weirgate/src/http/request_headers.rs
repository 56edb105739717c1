//! The request headers that Weirgate adds for the application.

use http::HeaderName;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use weirgate_core::Decision;

use crate::request::Identified;

/// What cannot stand in a header, would be lost at its edge, or starts Caddy's `<nil>` for a missing header.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ').add(b'<');

/// The request header that tells a handler or upstream to do less work. Its value is `true`.
pub const DEGRADED: HeaderName = HeaderName::from_static("weirgate-degraded");

/// The request header with the ticket that a handler or upstream can settle later.
pub const TICKET: HeaderName = HeaderName::from_static("weirgate-ticket");

/// The request header with the `user` that the policy's `identity` has verified, percent-encoded.
pub const USER: HeaderName = HeaderName::from_static("weirgate-user");

/// The request header with the verified `tier`, percent-encoded.
pub const TIER: HeaderName = HeaderName::from_static("weirgate-tier");

/// Visits each header that the application gets with an admitted request. `caller` is from
/// [`Limiter::identify`](crate::Limiter::identify).
#[inline]
pub fn each_request_header(decision: &Decision, caller: Option<&Identified>, mut visit: impl FnMut(HeaderName, &str)) {
    if decision.degraded {
        visit(DEGRADED, "true");
    }
    if let Some(ticket) = &decision.ticket {
        visit(TICKET, ticket);
    }
    let Some(caller) = caller else { return };
    if let Some(user) = caller.get("user") {
        visit(USER, &utf8_percent_encode(user, ESCAPED).to_string());
    }
    const IN_LIST: &AsciiSet = &ESCAPED.add(b',');
    let tiers: Vec<_> = caller.values("tier").map(|tier| utf8_percent_encode(tier, IN_LIST).to_string()).collect();
    if !tiers.is_empty() {
        visit(TIER, &tiers.join(", "));
    }
}

/// Whether an application could take a header with this lower-case name for one of Weirgate's. CGI-style servers read
/// `_`, and some any punctuation, as `-`.
#[inline]
pub fn is_reserved_header(name: &str) -> bool {
    name.strip_prefix("weirgate").is_some_and(|rest| rest.starts_with(|c: char| !c.is_ascii_alphanumeric()))
}
