//! How many nodes share the store.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use weirgate_core::{Micros, SECOND};

use super::Reach;
use crate::{
    key::random,
    store::{RecordKind, Store, StoreReply},
};

/// A node counts as alive for this many beats. The count falls only after as many again, because a store that has just
/// come back has not yet heard from everyone.
const BEATS: usize = 4;

pub(super) struct Peers {
    salt: u64,
    beat: Micros,
    count: AtomicU64,
    settled: AtomicBool,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    process: u32,
    announced_at: Micros,
    counts: VecDeque<u64>,
}

impl Peers {
    pub fn new(reach: Reach) -> Self {
        // On one host a node is a process, and an idle one should leave the disk in peace.
        let (salt, beat) = if reach == Reach::Host { (0, 30 * SECOND) } else { (random(), SECOND) };
        Self { salt, beat, count: AtomicU64::new(1), settled: AtomicBool::new(false), history: Mutex::default() }
    }

    fn key(&self) -> u128 {
        u128::from(self.salt) << 64 | u128::from(std::process::id())
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// The count, once nodes that started together have had a beat in which to see each other.
    pub fn settled_count(&self) -> Option<u64> {
        self.settled.load(Relaxed).then(|| self.count())
    }

    pub fn announce(&self, store: &dyn Store) {
        let (Some(mut history), now) = (self.history.try_lock(), store.now()) else { return };
        if now.abs_diff(history.announced_at) < self.beat * 3 / 4 {
            return;
        }
        (history.announced_at, history.process) = (now, std::process::id());
        let announced = store.put(RecordKind::Node, self.key(), &[], BEATS as u64 * self.beat);
        let listed = store.list(RecordKind::Node, None);
        let (Ok(()), Ok(Some(listing))) = (announced.wait(), listed.wait()) else { return };
        self.settled.store(!history.counts.is_empty(), Relaxed);
        history.counts.truncate(BEATS - 1);
        history.counts.push_front(listing.records.len() as u64);
        self.count.store(history.counts.iter().copied().fold(1, u64::max), Relaxed);
    }

    /// False in a forked child that only inherited the store.
    pub fn has_announced_from_this_process(&self) -> bool {
        self.history.try_lock().is_some_and(|history| history.process == std::process::id())
    }

    pub fn leave(&self, store: &dyn Store) -> StoreReply<Option<Vec<u8>>> {
        store.take(RecordKind::Node, self.key())
    }
}
