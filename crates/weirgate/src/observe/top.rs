//! The clients that have lately used most, and been refused most.

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Serialize;
use weirgate_core::{Micros, SECOND};

use super::decision_kind::DecisionKind;
use super::pseudonym::Pseudonym;
use super::sketch::{Sketch, heaviest};

/// The most rows in a list of [`TopClients`].
pub const MAX_TOP_CLIENTS: usize = 100;

/// A list covers the present period and the one before.
const PERIOD: Micros = 300 * SECOND;
const KEPT_FROM_PREVIOUS: usize = 4 * MAX_TOP_CLIENTS;
const STRIPES: usize = 8;

/// The heaviest clients of the last five to ten minutes, heaviest first. In heavy traffic, counts are estimates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TopClients {
    /// Each client once, with the rule that admitted most of its requests.
    pub by_use: Vec<TopClient>,
    /// A row for each rule that refused a client, or would have.
    pub by_refusals: Vec<TopClient>,
}

/// How many of a client's requests met one outcome under one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct TopClient {
    /// Who sent them.
    pub client: Pseudonym,
    /// The rule's name, or `block` or `ban`.
    pub rule: &'static str,
    /// In `by_use`, `allowed` stands for every way of being admitted.
    pub outcome: DecisionKind,
    /// How many there were.
    pub count: u64,
}

/// A row of a list, before it has a count and a pseudonym.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RowKey {
    pub subject: u128,
    pub rule: &'static str,
    pub outcome: DecisionKind,
}

#[derive(Default)]
#[repr(align(128))]
struct Stripe {
    period: u64,
    present: Sketch<RowKey>,
    previous: Vec<(RowKey, u64)>,
}

impl Stripe {
    fn at(&mut self, now: Micros) -> &mut Self {
        let period = now / PERIOD;
        if period > self.period {
            let ended = std::mem::take(&mut self.present);
            let kept = if period == self.period + 1 { KEPT_FROM_PREVIOUS } else { 0 };
            (self.period, self.previous) = (period, heaviest(ended.counts(), kept));
        }
        self
    }
}

/// Threads write to different stripes, so that they seldom meet at a lock.
#[derive(Default)]
pub(super) struct TopList(Box<[Mutex<Stripe>; STRIPES]>);

impl TopList {
    pub(super) fn add(&self, thread: usize, key: RowKey, weight: u64, now: Micros) {
        // The subject is a hash already, and a rule's name is interned.
        let hash = key.subject as u64 ^ (key.rule.as_ptr().addr() >> 3) as u64;
        self.0[thread % STRIPES].lock().at(now).present.add(key, hash, weight);
    }

    pub(super) fn counts(&self, now: Micros) -> HashMap<RowKey, u64> {
        let copy = |stripe: &mut Stripe| stripe.present.counts().chain(stripe.previous.clone()).collect::<Vec<_>>();
        let mut totals = HashMap::default();
        for stripe in self.0.iter() {
            let counts = copy(stripe.lock().at(now));
            counts.into_iter().for_each(|(key, count)| *totals.entry(key).or_default() += count);
        }
        totals
    }
}
