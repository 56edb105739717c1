//! Counts that one thread writes and any thread reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Histogram, Ruling};

/// Bucket bounds in millionths: of a limit, and of a second.
pub(super) const REMAINING_BOUNDS: [u64; 6] = [0, 100_000, 250_000, 500_000, 750_000, 900_000];
pub(super) const LATENCY_BOUNDS: [u64; 12] =
    [25, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000];

/// A planner may number its groups as it likes, so numbers share this many places.
const TAG_PLACES: usize = 1 << 14;

#[derive(Default)]
pub(super) struct Count(AtomicU64);

impl Count {
    /// With one writer, a load and a store do the work of an atomic addition at a fraction of its cost.
    #[inline]
    pub(super) fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The counts of a histogram with `N` finite bounds.
pub(super) struct Buckets<const N: usize> {
    within: [Count; N],
    beyond: Count,
    sum: Count,
}

impl<const N: usize> Default for Buckets<N> {
    fn default() -> Self {
        Self { within: std::array::from_fn(|_| Count::default()), beyond: Count::default(), sum: Count::default() }
    }
}

impl<const N: usize> Buckets<N> {
    pub(super) fn add(&self, bounds: &[u64; N], millionths: u64, weight: u64) {
        let below = bounds.iter().filter(|bound| **bound < millionths).count();
        self.within.get(below).unwrap_or(&self.beyond).add(weight);
        self.sum.add(millionths.saturating_mul(weight));
    }

    pub(super) fn add_to(&self, total: &mut Histogram) {
        for ((_, total), count) in total.buckets.iter_mut().zip(&self.within) {
            *total += count.get();
        }
        total.beyond += self.beyond.get();
        total.sum += self.sum.get() as f64 / 1e6;
    }
}

/// One thread's counts of whole requests. The alignment keeps two threads off one cache line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct RequestTally {
    pub rulings: [Count; Ruling::COUNT],
    pub store_latency: Buckets<{ LATENCY_BOUNDS.len() }>,
}

/// One thread's counts for one rule.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct RuleTally {
    pub rule: &'static str,
    pub rulings: [Count; Ruling::COUNT],
    pub remaining: Buckets<{ REMAINING_BOUNDS.len() }>,
}

/// The tallies of every thread.
pub(super) type Register<T> = Mutex<Vec<Arc<T>>>;

pub(super) fn enrol<T>(register: &Register<T>, tally: T) -> Arc<T> {
    let tally = Arc::new(tally);
    register.lock().push(tally.clone());
    tally
}

/// One thread's way to its own rule tallies. They go by name, so a reload that moves a rule keeps its counts.
#[derive(Default)]
pub(super) struct RuleTallies {
    by_tag: Vec<Option<Arc<RuleTally>>>,
    by_name: HashMap<&'static str, Arc<RuleTally>>,
}

impl RuleTallies {
    #[inline]
    pub(super) fn count(&mut self, rule: &'static str, tag: u32, ruling: Ruling, register: &Register<RuleTally>) {
        let place = tag as usize % TAG_PLACES;
        match self.by_tag.get(place) {
            Some(Some(tally)) if std::ptr::eq(tally.rule, rule) => tally.rulings[ruling as usize].add(1),
            _ => self.remember(rule, place, register).rulings[ruling as usize].add(1),
        }
    }

    #[cold]
    fn remember(&mut self, rule: &'static str, place: usize, register: &Register<RuleTally>) -> &RuleTally {
        let tally = self.named(rule, register).clone();
        self.by_tag.resize(self.by_tag.len().max(place + 1), None);
        self.by_tag[place].insert(tally)
    }

    pub(super) fn named(&mut self, rule: &'static str, register: &Register<RuleTally>) -> &Arc<RuleTally> {
        self.by_name.entry(rule).or_insert_with(|| enrol(register, RuleTally { rule, ..RuleTally::default() }))
    }
}
