//! What all workers know of the upstreams: their addresses, how busy each is, and which are resting.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::net::upstream::Upstream;

/// How often a name is looked up, and how often while one of its addresses is resting.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(5);
const LOOKUP_INTERVAL_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// A rest doubles with each one that no response has followed.
const FIRST_REST: Duration = Duration::from_secs(1);
const MAX_DOUBLINGS: u32 = 4;

pub type Targets = Arc<[Arc<Target>]>;

/// One `--upstream`.
pub struct Target {
    pub upstream: Upstream,
    endpoints: Mutex<Vec<Arc<Endpoint>>>,
    /// Held during a lookup, so that one worker makes it for all.
    looked_up_at: tokio::sync::Mutex<Option<Instant>>,
}

impl Target {
    pub fn new(upstream: Upstream) -> Arc<Self> {
        Arc::new(Self { upstream, endpoints: vec![Endpoint::new(None)].into(), looked_up_at: None.into() })
    }

    /// Never empty.
    pub(super) fn endpoints(&self) -> Vec<Arc<Endpoint>> {
        self.endpoints.lock().clone()
    }

    /// Looks the name up, if that is due. A failed lookup leaves the addresses as they were.
    pub(super) async fn refresh(&self) {
        let mut looked_up_at = self.looked_up_at.lock().await;
        let known = self.endpoints();
        let has_failed = known.iter().any(|endpoint| endpoint.is_resting());
        let interval = if has_failed { LOOKUP_INTERVAL_AFTER_FAILURE } else { LOOKUP_INTERVAL };
        if looked_up_at.is_some_and(|last| last.elapsed() < interval) {
            return;
        }
        if let Ok(found) = self.upstream.addresses().await {
            let addresses = if found.len() > 1 { found.into_iter().map(Some).collect() } else { vec![None] };
            let keep_or_add = |address| {
                let kept = known.iter().find(|endpoint| endpoint.address == address);
                kept.cloned().unwrap_or_else(|| Endpoint::new(address))
            };
            *self.endpoints.lock() = addresses.into_iter().map(keep_or_add).collect();
        }
        *looked_up_at = Some(Instant::now());
    }
}

/// One address of a [`Target`].
pub(super) struct Endpoint {
    /// None for a target with a single address, whose name is looked up for each connection.
    pub address: Option<SocketAddr>,
    pub in_flight: AtomicUsize,
    is_resting: AtomicBool,
    /// Rests since the last response.
    rests: AtomicU32,
    /// None while it is in service or being probed.
    probe_at: Mutex<Option<Instant>>,
}

impl Endpoint {
    fn new(address: Option<SocketAddr>) -> Arc<Self> {
        Arc::new(Self {
            address,
            in_flight: 0.into(),
            is_resting: false.into(),
            rests: 0.into(),
            probe_at: None.into(),
        })
    }

    pub fn is_resting(&self) -> bool {
        self.is_resting.load(Relaxed)
    }

    pub fn answered(&self) {
        // Reading first keeps the workers from all writing to one cache line.
        if self.rests.load(Relaxed) > 0 {
            self.rests.store(0, Relaxed);
            self.is_resting.store(false, Relaxed);
        }
    }

    pub fn failed(&self) {
        if !self.is_resting.swap(true, Relaxed) {
            let doublings = self.rests.fetch_add(1, Relaxed).min(MAX_DOUBLINGS);
            *self.probe_at.lock() = Some(Instant::now() + FIRST_REST * (1 << doublings));
        }
    }

    /// True for one caller once a rest is over. That caller tries a connection, and reports to [`Self::probed`].
    pub fn take_probe(&self) -> bool {
        self.probe_at.lock().take_if(|due| *due <= Instant::now()).is_some() && self.is_resting()
    }

    pub fn probed(&self, has_connected: bool) {
        if has_connected {
            self.is_resting.store(false, Relaxed);
        } else {
            *self.probe_at.lock() = Some(Instant::now() + FIRST_REST);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_rest_doubles_until_a_response_comes() {
        let endpoint = Endpoint::new(None);
        for (seconds, answers) in [(1, false), (2, false), (4, false), (8, false), (16, false), (16, true), (1, true)] {
            endpoint.failed();
            endpoint.failed();
            advance(Duration::from_millis(seconds * 1000 - 1)).await;
            assert!(!endpoint.take_probe());
            advance(Duration::from_millis(1)).await;
            assert!(endpoint.take_probe() && !endpoint.take_probe() && endpoint.is_resting());
            endpoint.probed(true);
            assert!(!endpoint.is_resting());
            if answers {
                endpoint.answered();
            }
        }
    }
}
