//! How many nodes share the store.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use weirgate_core::{Micros, SECOND};

use crate::{
    fork,
    key::random,
    store::interface::{RecordKind, Store, StoreReply},
};

/// A node counts as alive for this many heartbeats after its last. The node count is also the highest of this many,
/// because a store that has just come back has not yet heard from every node.
const HEARTBEATS: usize = 4;

/// Where the nodes that share a store are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::store) enum Locality {
    /// They are the processes of this host, and the store is too fast to need leases or repeated refusals.
    #[cfg_attr(not(feature = "file"), allow(dead_code))]
    Host,
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Network,
}

pub(super) struct Membership {
    salt: u64,
    interval: Micros,
    count: AtomicU64,
    is_stable: AtomicBool,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// The fork generation of the process that last announced itself.
    generation: u32,
    announced_at: Micros,
    counts: VecDeque<u64>,
}

impl Membership {
    pub fn new(locality: Locality) -> Self {
        // On one host the process id is unique, and a long interval keeps idle processes from writing to the disk.
        let (salt, interval) = if locality == Locality::Host { (0, 30 * SECOND) } else { (random(), SECOND) };
        Self { salt, interval, count: AtomicU64::new(1), is_stable: AtomicBool::new(false), history: Mutex::default() }
    }

    fn key(&self) -> u128 {
        u128::from(self.salt) << 64 | u128::from(std::process::id())
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// The count, once nodes that started together have had one heartbeat in which to see each other.
    pub fn stable_count(&self) -> Option<u64> {
        self.is_stable.load(Relaxed).then(|| self.count())
    }

    pub fn announce(&self, store: &dyn Store) {
        let (Some(mut history), now) = (self.history.try_lock(), store.now()) else { return };
        if now.abs_diff(history.announced_at) < self.interval * 3 / 4 {
            return;
        }
        (history.announced_at, history.generation) = (now, fork::generation());
        let announced = store.put(RecordKind::Node, self.key(), &[], HEARTBEATS as u64 * self.interval);
        let listed = store.list(RecordKind::Node, None);
        let (Ok(()), Ok(Some(listing))) = (announced.wait(), listed.wait()) else { return };
        self.is_stable.store(!history.counts.is_empty(), Relaxed);
        history.counts.truncate(HEARTBEATS - 1);
        history.counts.push_front(listing.records.len() as u64);
        self.count.store(history.counts.iter().copied().fold(1, u64::max), Relaxed);
    }

    /// False in a forked child that only inherited the store.
    pub fn has_announced_from_this_process(&self) -> bool {
        self.history.try_lock().is_some_and(|history| history.generation == fork::generation())
    }

    pub fn leave(&self, store: &dyn Store) -> StoreReply<Option<Vec<u8>>> {
        store.take(RecordKind::Node, self.key())
    }
}
