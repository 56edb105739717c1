//! What middleware needs for a request: its decision, its headers and what it holds.

use weirgate::http::MergedDecision;
use weirgate::{Admission, Policy};

use crate::hold::Hold;

/// The answer to an HTTP request.
pub struct HttpDecision {
    /// This engine's decision, merged with those of the engines before it. It gives the response's headers.
    pub merged: MergedDecision,
    /// How long to wait now. The merged `delay_ms` also has the time already waited for earlier engines.
    pub wait_ms: u64,
    /// Present if the request holds a slot, or if how it ends matters.
    pub hold: Option<Hold>,
}

impl HttpDecision {
    #[inline]
    pub(crate) fn new(admission: Admission, earlier: Option<&MergedDecision>, policy: &Policy) -> Self {
        let Admission { decision, hold } = admission;
        Self {
            wait_ms: decision.delay_ms,
            hold: hold.map(Hold::new),
            merged: MergedDecision::new(earlier, decision, policy.headers()),
        }
    }
}
