//! Counts that one thread writes and any thread reads.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::decision_kind::DecisionKind;
use super::snapshot::{Histogram, LATENCY_BOUNDS, REMAINING_BOUNDS};

/// A group's tag may be any number, so it is taken modulo this to index a table.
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

pub(super) fn add_decisions(totals: &mut BTreeMap<DecisionKind, u64>, counts: &[Count; DecisionKind::COUNT]) {
    totals.iter_mut().for_each(|(outcome, total)| *total += counts[*outcome as usize].get());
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
pub(super) struct RequestCounts {
    pub decisions: [Count; DecisionKind::COUNT],
    pub store_latency: Buckets<{ LATENCY_BOUNDS.len() }>,
}

/// One thread's counts for one rule.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct RuleCounts {
    pub rule: &'static str,
    pub decisions: [Count; DecisionKind::COUNT],
    pub remaining: Buckets<{ REMAINING_BOUNDS.len() }>,
}

/// The counts of every thread.
pub(super) type Registry<T> = Mutex<Vec<Arc<T>>>;

pub(super) fn register<T>(registry: &Registry<T>, counts: T) -> Arc<T> {
    let counts = Arc::new(counts);
    registry.lock().push(counts.clone());
    counts
}

/// Finds one thread's counts for a rule. They go by name, so a reload that moves a rule keeps its counts.
#[derive(Default)]
pub(super) struct RuleCountsIndex {
    by_tag: Vec<Option<Arc<RuleCounts>>>,
    by_name: HashMap<&'static str, Arc<RuleCounts>>,
}

impl RuleCountsIndex {
    #[inline]
    pub(super) fn count(
        &mut self,
        rule: &'static str,
        tag: u32,
        outcome: DecisionKind,
        registry: &Registry<RuleCounts>,
    ) {
        let place = tag as usize % TAG_PLACES;
        match self.by_tag.get(place) {
            Some(Some(counts)) if std::ptr::eq(counts.rule, rule) => counts.decisions[outcome as usize].add(1),
            _ => self.remember(rule, place, registry).decisions[outcome as usize].add(1),
        }
    }

    #[cold]
    fn remember(&mut self, rule: &'static str, place: usize, registry: &Registry<RuleCounts>) -> &RuleCounts {
        let counts = self.named(rule, registry).clone();
        self.by_tag.resize(self.by_tag.len().max(place + 1), None);
        self.by_tag[place].insert(counts)
    }

    pub(super) fn named(&mut self, rule: &'static str, registry: &Registry<RuleCounts>) -> &Arc<RuleCounts> {
        self.by_name.entry(rule).or_insert_with(|| register(registry, RuleCounts { rule, ..RuleCounts::default() }))
    }
}
