//! Everything that is measured, at one moment.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Ruling;
use super::tally::{Count, LATENCY_BOUNDS, REMAINING_BOUNDS};
use crate::Reloads;
use crate::store::StoreStatus;

/// The figures behind [`Limiter::metrics`](crate::Limiter::metrics).
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub traffic: Traffic,
    pub store: StoreStatus,
    /// From 0, which is idle, to 1.
    pub load: f64,
    pub reloads: Reloads,
}

/// What a limiter has counted since it started.
#[derive(Clone, Debug, PartialEq)]
pub struct Traffic {
    /// Each request, once.
    pub requests: BTreeMap<Ruling, u64>,
    /// By the rule's name.
    pub rules: BTreeMap<&'static str, RuleTraffic>,
    /// How long decisions waited for the store, in seconds. The memory store is not timed.
    pub store_latency: Histogram,
}

/// What one rule has decided. A request that it had room for, but another rule refused, is not counted.
#[derive(Clone, Debug, PartialEq)]
pub struct RuleTraffic {
    pub decisions: BTreeMap<Ruling, u64>,
    /// The share of its tightest limit that was left after each decision.
    pub remaining: Histogram,
}

/// A distribution of values.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Histogram {
    /// Each upper bound, and the number of values between it and the one before.
    pub buckets: Vec<(f64, u64)>,
    /// The number of values above the last bound.
    pub beyond: u64,
    pub sum: f64,
}

impl Histogram {
    fn new(millionths: &[u64]) -> Self {
        Self { buckets: millionths.iter().map(|&bound| (bound as f64 / 1e6, 0)).collect(), beyond: 0, sum: 0.0 }
    }

    /// The number of values.
    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum::<u64>() + self.beyond
    }
}

impl Default for Traffic {
    fn default() -> Self {
        let requests = Ruling::OF_REQUESTS.map(|ruling| (ruling, 0)).into();
        Self { requests, rules: BTreeMap::new(), store_latency: Histogram::new(&LATENCY_BOUNDS) }
    }
}

impl Default for RuleTraffic {
    fn default() -> Self {
        let decisions = Ruling::OF_RULES.map(|ruling| (ruling, 0)).into();
        Self { decisions, remaining: Histogram::new(&REMAINING_BOUNDS) }
    }
}

pub(super) fn add_rulings(totals: &mut BTreeMap<Ruling, u64>, counts: &[Count; Ruling::COUNT]) {
    totals.iter_mut().for_each(|(ruling, total)| *total += counts[*ruling as usize].get());
}
