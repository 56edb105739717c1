//! What the layer adds to a request for its handler and for inner layers, and to a response for outer layers.

use std::sync::Arc;

use http::request::Parts;
use http::{HeaderValue, Response};
use smallvec::SmallVec;

use crate::http::merged::MergedDecision;
use crate::http::request_headers::{TICKET, each_request_header, is_reserved_header};
use crate::request::Identified;
use crate::{Decision, Hold, Limiter};

/// Who gets an admitted request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    /// Code in this process, which also sees extensions.
    Handler,
    /// Another server, which sees only headers.
    Upstream,
}

/// A request extension: the limiters of the outer layers, and what they decided.
#[derive(Clone)]
struct OuterLayers {
    limiters: SmallVec<[usize; 2]>,
    decision: Arc<MergedDecision>,
}

/// A response extension: an inner layer has written the headers, and they cover the outer layers' limits too.
#[derive(Clone)]
struct HeadersWritten;

/// A layer's decision, merged with those of the outer layers.
pub(super) struct LayerDecision {
    /// Shared with the inner layers, which saves a clone, and a large copy each time that the response's future is moved.
    pub merged: Arc<MergedDecision>,
    has_outer: bool,
}

impl LayerDecision {
    #[inline]
    pub(super) fn new(decision: Decision, head: &Parts, limiter: &Limiter, destination: Destination) -> Self {
        let outer = outer_layers(head, destination).map(|outer| &*outer.decision);
        let merged = Arc::new(MergedDecision::new(outer, decision, limiter.policy().headers()));
        Self { merged, has_outer: outer.is_some() }
    }

    pub(super) fn add_extensions(&self, head: &mut Parts, hold: Option<&Arc<Hold>>, limiter: &Limiter) {
        let extensions = &mut head.extensions;
        let outer = if self.has_outer { extensions.get::<OuterLayers>() } else { None };
        let mut limiters = outer.map(|outer| outer.limiters.clone()).unwrap_or_default();
        limiters.push(id_of(limiter));
        extensions.insert(OuterLayers { limiters, decision: self.merged.clone() });
        extensions.insert(self.merged.decision.clone());
        if let Some(hold) = hold {
            extensions.insert(hold.clone());
        }
    }

    #[inline]
    pub(super) fn write_headers<R>(&self, response: &mut Response<R>) {
        if response.extensions_mut().remove::<HeadersWritten>().is_none() {
            self.merged.write_headers(response.headers_mut());
        }
        if self.has_outer {
            response.extensions_mut().insert(HeadersWritten);
        }
    }
}

#[inline]
fn outer_layers(head: &Parts, destination: Destination) -> Option<&OuterLayers> {
    head.extensions.get().filter(|_| destination == Destination::Handler)
}

/// The address of the load meter, which the clones of a limiter share.
fn id_of(limiter: &Limiter) -> usize {
    std::ptr::from_ref(limiter.load()).addr()
}

/// Whether an outer layer has already asked `limiter`.
#[inline]
pub(super) fn is_counted(head: &Parts, limiter: &Limiter, destination: Destination) -> bool {
    outer_layers(head, destination).is_some_and(|outer| outer.limiters.contains(&id_of(limiter)))
}

/// Removes every header of the client's that could pass for one of [`add_headers`].
#[inline]
pub(super) fn remove_forged_headers(head: &mut Parts, destination: Destination) {
    // An outer layer has already removed the client's, so any that are there now are its own.
    if outer_layers(head, destination).is_some() {
        return;
    }
    while let Some(name) = head.headers.keys().find(|name| is_reserved_header(name.as_str())).cloned() {
        head.headers.remove(name);
    }
}

#[inline]
pub(super) fn add_headers(head: &mut Parts, decision: &Decision, caller: Option<&Identified>) {
    each_request_header(decision, caller, |name, value| {
        let Ok(value) = HeaderValue::from_str(value) else { return };
        // Each of several limiters may have a ticket.
        let _ = if name == TICKET {
            head.headers.try_append(name, value).map(drop)
        } else {
            head.headers.try_insert(name, value).map(drop)
        };
    });
}
