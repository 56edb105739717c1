//! What middleware does with a request: its headers, its refusal, and what it owes when it ends.

use weirgate::http::{self, HeaderForms};
use weirgate::{Admission, Decision, Direction, Policy, Settlement};

use crate::process::Owned;
use crate::{Error, guarded};

/// The `Content-Type` of [`Outcome::body`].
pub const PROBLEM_TYPE: &str = http::PROBLEM_JSON;

/// The answer to an HTTP request.
pub struct Outcome {
    pub decision: Decision,
    /// Present if the request holds a slot, or if how it ends matters.
    pub hold: Option<Hold>,
    forms: HeaderForms,
    body: String,
}

impl Outcome {
    #[inline]
    pub(crate) fn new(Admission { decision, hold, .. }: Admission, policy: &Policy) -> Self {
        let body = if decision.allowed { String::new() } else { http::refusal_body(&decision, policy.docs_url()) };
        Self { decision, hold: hold.map(|hold| Hold(Owned::new(hold))), forms: policy.headers().clone(), body }
    }

    pub(crate) fn unlimited() -> Self {
        Self { decision: Decision::allow(0), hold: None, forms: HeaderForms::default(), body: String::new() }
    }

    /// Visits the response's rate limit headers, for an allowed request too. No name repeats.
    /// Add `Access-Control-Expose-Headers`, which is last, to the application's own; the others replace any of their name.
    #[inline]
    pub fn each_header(&self, visit: impl FnMut(&'static str, &str)) {
        http::each_header(&self.decision, &self.forms, visit);
    }

    /// The body of a refusal. Empty if the request is allowed.
    pub fn body(&self) -> &str {
        &self.body
    }
}

/// How a request ended, as far as that is known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ending {
    /// 500 if the handler threw. With neither this nor `success`, the request stays counted.
    pub status: Option<u16>,
    /// The application's own verdict, which wins over the status.
    pub success: Option<bool>,
    /// The sizes of the bodies. They are needed only if [`Hold::counts_bytes`].
    pub request_bytes: Option<u64>,
    pub response_bytes: Option<u64>,
}

/// What an admitted request still owes. Its slots are renewed until it is finished or dropped. Neither ever waits.
pub struct Hold(Owned<weirgate::Hold>);

impl Hold {
    /// Whether a rule is charged the size of a body.
    pub fn counts_bytes(&self) -> bool {
        [Direction::Upload, Direction::Download].into_iter().any(|body| self.0.get().paces(body))
    }

    /// Frees the slots and reports the outcome. An estimated cost stays open, for [`Gate::settle`](crate::Gate::settle).
    pub fn finish(self, ending: Ending) -> Result<(), Error> {
        guarded(move || {
            if self.0.is_ours() {
                self.0.get().report(&ending.settlement());
            }
            Ok(())
        })
    }
}

impl Ending {
    fn settlement(self) -> Settlement {
        let mut settlement = Settlement::new();
        if let Some(status) = self.status {
            settlement = settlement.status(status);
        }
        if let Some(success) = self.success {
            settlement = settlement.success(success);
        }
        let sizes = [(Direction::Upload, self.request_bytes), (Direction::Download, self.response_bytes)];
        let known = sizes.into_iter().filter_map(|(body, bytes)| Some((body.attribute(), bytes?)));
        known.fold(settlement, |settlement, (name, bytes)| settlement.cost(name, bytes))
    }
}
