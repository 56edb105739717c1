//! Counts calls, and the hits under each rule.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, MutexGuard};
use weirgate::{MILLISECOND, Micros};

/// How many names may come from the values in calls. Past that, hits count under their rule's own name.
const MAX_DETAILED_NAMES: usize = 10_000;
const MAX_NAME_BYTES: usize = 512;
/// How many calls of each thread have their own time sent to StatsD, between two flushes.
const MAX_TIMES: usize = 256;
const SHARDS: usize = 16;

/// The upper bounds of the histogram of response times, which are Prometheus's usual ones.
pub(super) const TIME_BOUNDS_MS: [Micros; 11] = [5, 10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000];

/// What is counted for the whole service.
#[derive(Clone, Copy)]
pub enum Event {
    ConfigLoadSuccess,
    ConfigLoadError,
    /// A call that is not valid.
    ServiceError,
    /// A call that `SHADOW_MODE` kept from being refused.
    GlobalShadowMode,
}

/// What is counted for one name.
#[derive(Clone, Copy, Default)]
pub struct Hits {
    pub total: u64,
    pub over_limit: u64,
    pub near_limit: u64,
    pub within_limit: u64,
    pub shadow_mode: u64,
    pub negative: u64,
    pub domain_not_found: u64,
}

impl Hits {
    pub(super) fn by_name(&self) -> [(&'static str, u64); 7] {
        [
            ("total_hits", self.total),
            ("over_limit", self.over_limit),
            ("near_limit", self.near_limit),
            ("within_limit", self.within_limit),
            ("shadow_mode", self.shadow_mode),
            ("total_negative_hits", self.negative),
            ("domain_not_found", self.domain_not_found),
        ]
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.total = self.total.saturating_add(other.total);
        self.over_limit = self.over_limit.saturating_add(other.over_limit);
        self.near_limit = self.near_limit.saturating_add(other.near_limit);
        self.within_limit = self.within_limit.saturating_add(other.within_limit);
        self.shadow_mode = self.shadow_mode.saturating_add(other.shadow_mode);
        self.negative = self.negative.saturating_add(other.negative);
        self.domain_not_found += other.domain_not_found;
    }
}

/// The counts since start-up.
#[derive(Default)]
pub(super) struct Totals<M> {
    /// By the domain and then each entry, with dots between.
    pub hits: M,
    /// By [`Event`].
    pub events: [u64; 4],
    /// The gRPC calls in each bucket of [`TIME_BOUNDS_MS`], and then the slower ones. No call is in two buckets.
    pub calls: [u64; TIME_BOUNDS_MS.len() + 1],
    pub time_in_calls: Micros,
}

#[derive(Default)]
#[repr(align(128))]
struct Shard {
    totals: Totals<HashMap<Box<str>, Hits>>,
    times: Vec<Micros>,
}

/// Each thread counts in a shard of its own, so that workers do not wait for each other.
#[derive(Default)]
pub struct Stats {
    shards: [Mutex<Shard>; SHARDS],
    detailed_names: Mutex<HashSet<Box<str>>>,
}

impl Stats {
    fn shard(&self) -> MutexGuard<'_, Shard> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static INDEX: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);
        self.shards[INDEX.with(|index| *index)].lock()
    }

    pub fn count(&self, event: Event) {
        self.shard().totals.events[event as usize] += 1;
    }

    pub fn time_call(&self, took: Micros) {
        let mut shard = self.shard();
        shard.totals.calls[TIME_BOUNDS_MS.partition_point(|bound| bound * MILLISECOND < took)] += 1;
        shard.totals.time_in_calls += took;
        if shard.times.len() < MAX_TIMES {
            shard.times.push(took);
        }
    }

    /// Counts under the `detailed` name, which has values from a call, while there is room for it.
    pub fn add(&self, rule: &str, detailed: Option<&str>, hits: &Hits) {
        let by_name = &mut self.shard().totals.hits;
        let name = detailed.filter(|name| by_name.contains_key(*name) || self.admit(name)).unwrap_or(rule);
        match by_name.get_mut(name) {
            Some(known) => known.add(hits),
            None => drop(by_name.insert(name.into(), *hits)),
        }
    }

    fn admit(&self, name: &str) -> bool {
        let mut names = self.detailed_names.lock();
        if names.len() < MAX_DETAILED_NAMES
            && name.len() <= MAX_NAME_BYTES
            && names.insert(name.into())
            && names.len() == MAX_DETAILED_NAMES
        {
            tracing::warn!("the metrics name {MAX_DETAILED_NAMES} values: further ones count under their rule's name");
        }
        names.contains(name)
    }

    pub(super) fn totals(&self) -> Totals<BTreeMap<Box<str>, Hits>> {
        let mut sum = Totals::<BTreeMap<_, Hits>>::default();
        for shard in &self.shards {
            let totals = &shard.lock().totals;
            totals.hits.iter().for_each(|(name, hits)| sum.hits.entry(name.clone()).or_default().add(hits));
            let counts = sum.events.iter_mut().zip(totals.events).chain(sum.calls.iter_mut().zip(totals.calls));
            counts.for_each(|(sum, count)| *sum += count);
            sum.time_in_calls += totals.time_in_calls;
        }
        sum
    }

    /// The times of some of the calls since this was last called.
    pub(super) fn take_times(&self) -> Vec<Micros> {
        self.shards.iter().flat_map(|shard| std::mem::take(&mut shard.lock().times)).collect()
    }
}
