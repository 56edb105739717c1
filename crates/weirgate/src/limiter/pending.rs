//! What an admitted request has yet to settle. These types are the stored form of a ticket.

use serde::{Deserialize, Serialize};
use weirgate_core::{Algorithm, Counter, Label, Limit, MAX_USE, Micros, RESET};

use super::settlement::Settlement;
use crate::policy::{Direction, statuses::Statuses};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Pending {
    Slots(PendingSlots),
    Charged(PendingCharge),
    /// The client whose score the outcome may raise.
    Reputation(u128),
}

impl Pending {
    pub fn is_closed_by(&self, settlement: &Settlement) -> bool {
        match self {
            Self::Slots(_) => true,
            Self::Charged(charge) => charge.correction(settlement).is_some(),
            Self::Reputation(_) => settlement.succeeded().is_some(),
        }
    }

    /// Whether someone else may have to settle it: an upstream that learns the cost of a streamed answer, say.
    pub fn outlives_response(&self) -> bool {
        matches!(self, Self::Charged(PendingCharge { cost: Some(_), stream: None, .. }))
    }
}

/// A counter as it was charged. A reload may since have changed or removed its rule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedCounter {
    key: u128,
    limit: Limit,
    anchor: Option<Micros>,
}

impl SavedCounter {
    pub fn of(counter: &Counter) -> Self {
        Self { key: counter.key, limit: counter.limit, anchor: counter.anchor }
    }

    pub fn is_slots(&self) -> bool {
        self.limit.algorithm == Algorithm::Concurrency
    }

    fn counter(&self) -> Counter {
        Counter { anchor: self.anchor, ..Counter::new(self.key, self.limit, &Label::DEFAULT) }
    }
}

/// The slots that one request has taken.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct PendingSlots {
    pub holder: u64,
    pub counters: Vec<SavedCounter>,
    /// When the record was written.
    pub at: Micros,
}

impl PendingSlots {
    pub fn timeouts(&self) -> impl Iterator<Item = Micros> {
        self.counters.iter().map(|saved| saved.limit.period.micros)
    }

    /// The charges that start the slots' timeouts again.
    pub fn renewal(&self) -> impl Iterator<Item = (Counter, i64)> {
        self.counters.iter().map(|saved| (Counter { holder: self.holder, ..saved.counter() }, 0))
    }

    /// The charges that free the slots.
    pub fn release(&self) -> impl Iterator<Item = (Counter, i64)> {
        self.renewal().map(|(counter, _)| (counter, -1))
    }
}

/// A charge that the request's true cost or its outcome may change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct PendingCharge {
    pub counters: Vec<SavedCounter>,
    /// The rule's other counters, which `clear_on_success` resets too.
    #[serde(rename = "spared")]
    pub uncharged: Vec<SavedCounter>,
    pub amount: u64,
    pub at: Micros,
    /// The attribute that `amount` is an estimate of.
    pub cost: Option<Box<str>>,
    /// The body whose size that attribute is, if it is one.
    #[serde(skip)]
    pub stream: Option<Direction>,
    /// The rule's `count`: the statuses under which the charge is kept.
    pub count: Option<Statuses>,
    #[serde(rename = "clear")]
    pub clear_on_success: bool,
}

impl PendingCharge {
    /// The charges that bring the counters in line with `settlement`.
    pub fn corrections(&self, settlement: &Settlement) -> impl Iterator<Item = (Counter, i64)> {
        self.correction(settlement).filter(|&cost| cost != 0).into_iter().flat_map(move |cost| {
            let counters = self.counters.iter().chain(self.uncharged.iter().filter(move |_| cost == RESET));
            counters.map(move |saved| (Counter { charged_at: Some(self.at), ..saved.counter() }, cost))
        })
    }

    /// What `settlement` adds to the charge, or `None` if it leaves it open.
    fn correction(&self, settlement: &Settlement) -> Option<i64> {
        let counts = self.count.as_ref().and_then(|statuses| settlement.falls_under(statuses));
        let true_cost = match &self.cost {
            _ if self.clear_on_success && settlement.succeeded() == Some(true) => return Some(RESET),
            _ if counts == Some(false) => 0,
            Some(name) => settlement.cost_of(name)?.min(MAX_USE),
            None => settlement.succeeded().and(Some(self.amount))?,
        };
        Some(true_cost as i64 - self.amount as i64)
    }
}
