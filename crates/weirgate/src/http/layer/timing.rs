//! Times the inner service for the load meter.
//!
//! The clock starts when the request's body has ended. Otherwise one slow upload would lower everyone's limits.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{Limiter, load::Probe};

type Shared = Mutex<Option<Probe>>;

pub(super) enum Timing {
    Running(Probe),
    AfterUpload(Arc<Shared>),
}

/// Starts the clock when it is dropped, unless the response has already come.
pub(super) struct StartOnDrop(Weak<Shared>, Limiter);

impl Timing {
    pub(super) fn new(limiter: &Limiter, has_body: bool) -> (Self, Option<StartOnDrop>) {
        if !has_body {
            return (Self::Running(probe(limiter)), None);
        }
        let shared = Arc::default();
        let start_timing = StartOnDrop(Arc::downgrade(&shared), limiter.clone());
        (Self::AfterUpload(shared), Some(start_timing))
    }

    pub(super) fn finish(self, failed: bool, limiter: &Limiter) {
        let running = match self {
            Self::Running(probe) => Some(probe),
            Self::AfterUpload(shared) => shared.lock().take(),
        };
        // A response that comes before the end of the upload has no latency, but may be a failure.
        if let Some(probe) = running.or_else(|| failed.then(|| probe(limiter))) {
            probe.finish(failed);
        }
    }
}

impl Drop for StartOnDrop {
    fn drop(&mut self) {
        if let Some(shared) = self.0.upgrade() {
            *shared.lock() = Some(probe(&self.1));
        }
    }
}

fn probe(limiter: &Limiter) -> Probe {
    limiter.load().probe(limiter.clock())
}
