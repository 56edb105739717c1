//! Load as the upstream's latency and errors.

use std::sync::Arc;

use parking_lot::Mutex;

use super::spec::LoadSpec;
use crate::{Clock, Micros};

/// Averages are taken over at least this many requests, so that one slow or failed request in a lull is not load.
const QUORUM: f64 = 5.0;
/// No request counts as more than this many times the latency of full load.
const SLOWEST: f64 = 2.0;

#[derive(Default)]
pub(super) struct Upstream {
    spec: LoadSpec,
    /// Sums over recent answers, each fading with age.
    answers: f64,
    slowness: f64,
    failures: f64,
    /// The requests that have no answer yet, and the sum of their starting times.
    waiting: u64,
    starts: u128,
}

impl Upstream {
    pub(super) fn restart(&mut self, spec: &LoadSpec) {
        *self = Self { spec: spec.clone(), waiting: self.waiting, starts: self.starts, ..Self::default() };
    }

    /// The present load. Afterwards the past fades to `kept` of its weight.
    pub(super) fn average(&mut self, now: Micros, kept: f64) -> f64 {
        let answers = self.answers.max(QUORUM);
        // An upstream that has stopped answering shows only in the age of the requests that wait for it.
        let waiting = self.waiting as f64;
        let waited = (u128::from(now) * u128::from(self.waiting)).saturating_sub(self.starts) as f64;
        let overdue = self.slowness_of(waited / waiting.max(1.0)) * waiting;
        let with_waiting = (self.slowness + overdue) / (self.answers + waiting).max(QUORUM);
        let load = with_waiting.max(self.slowness / answers).max(self.failures / answers / self.spec.errors);
        for sum in [&mut self.answers, &mut self.slowness, &mut self.failures] {
            *sum *= kept;
        }
        load
    }

    fn slowness_of(&self, latency: f64) -> f64 {
        (latency / self.spec.latency as f64).min(SLOWEST)
    }
}

/// One request that waits for the upstream. Dropping it means that the client gave up.
pub struct Probe {
    upstream: Arc<Mutex<Upstream>>,
    clock: Clock,
    start: Micros,
    failed: Option<bool>,
}

impl Probe {
    pub(super) fn start(upstream: Arc<Mutex<Upstream>>, clock: Clock) -> Self {
        let start = clock.now();
        {
            let mut upstream = upstream.lock();
            upstream.waiting += 1;
            upstream.starts += u128::from(start);
        }
        Self { upstream, clock, start, failed: None }
    }

    /// The head of the answer has come. `failed` is a 5xx status, or no valid answer.
    pub fn finish(mut self, failed: bool) {
        self.failed = Some(failed);
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let latency = self.clock.now().saturating_sub(self.start);
        let mut upstream = self.upstream.lock();
        upstream.waiting -= 1;
        upstream.starts -= u128::from(self.start);
        let slowness = upstream.slowness_of(latency as f64);
        // Giving up early says nothing about the upstream.
        if self.failed.is_some() || slowness * upstream.answers > upstream.slowness {
            upstream.answers += 1.0;
            upstream.slowness += slowness;
            upstream.failures += f64::from(self.failed == Some(true));
        }
    }
}
