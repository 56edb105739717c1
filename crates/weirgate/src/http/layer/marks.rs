//! What the layer writes on a request for those behind it, and no client can.

use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
use smallvec::SmallVec;

use crate::http::{DEGRADED, TICKET};
use crate::{Decision, Hold, Limiter};

/// Who gets an admitted request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audience {
    /// Code in this process, which also sees extensions.
    Handler,
    Upstream,
}

/// The limiters that have admitted a request. Once it is there, so is no forged header.
#[derive(Clone, Default)]
struct CountedBy(SmallVec<[usize; 2]>);

/// Clones of a limiter share their meter.
fn id_of(limiter: &Limiter) -> usize {
    std::ptr::from_ref(limiter.load()).addr()
}

/// Removes the marks that a client sent, and says whether an outer layer has already asked `limiter`.
#[inline]
pub(super) fn inspect(head: &mut Parts, limiter: &Limiter, audience: Audience) -> bool {
    if audience == Audience::Handler
        && let Some(counted) = head.extensions.get::<CountedBy>()
    {
        return counted.0.contains(&id_of(limiter));
    }
    remove_forged(&mut head.headers);
    false
}

#[inline]
fn remove_forged(headers: &mut HeaderMap) {
    // CGI-style servers read an underscore as a hyphen.
    let is_mark = |name: &&HeaderName| {
        matches!(name.as_str(), "weirgate-degraded" | "weirgate_degraded" | "weirgate-ticket" | "weirgate_ticket")
    };
    while let Some(name) = headers.keys().find(is_mark).cloned() {
        headers.remove(name);
    }
}

#[inline]
pub(super) fn write(
    head: &mut Parts,
    decision: &Decision,
    hold: Option<&Arc<Hold>>,
    limiter: &Limiter,
    audience: Audience,
) {
    if decision.degraded {
        let _ = head.headers.try_insert(DEGRADED, HeaderValue::from_static("true"));
    }
    if let Some(Ok(ticket)) = decision.ticket.as_deref().map(HeaderValue::from_str) {
        let _ = head.headers.try_append(TICKET, ticket);
    }
    if audience == Audience::Upstream {
        return;
    }
    let extensions = &mut head.extensions;
    extensions.get_or_insert_default::<CountedBy>().0.push(id_of(limiter));
    if let Some(hold) = hold {
        extensions.insert(hold.clone());
    }
    match extensions.get_mut::<Decision>() {
        Some(outer) => {
            outer.degraded |= decision.degraded;
            outer.delay_ms += decision.delay_ms;
            outer.limits.extend_from_slice(&decision.limits);
            outer.ticket = decision.ticket.clone().or(outer.ticket.take());
        }
        None => drop(extensions.insert(decision.clone())),
    }
}
