//! What an admitted request has yet to settle.

use serde::{Deserialize, Serialize};
use weirgate_core::{
    Algorithm, Anchor, Counter, CounterId, END_OF_TIME, Group, Label, Limit, MAX_COUNT, MAX_USE, MAX_WINDOW, Micros,
    Outcome, Plan, RESET, Role, SECOND,
};

use super::{settlement::Settlement, spellings};
use crate::policy::{Direction, statuses::Statuses};

/// One thing that settles by itself, and once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Item {
    pub pending: Pending,
    /// When it was charged.
    pub at: Micros,
    /// Whether it was admitted without the store's answer, so that the store may have charged it at another time.
    pub unconfirmed: bool,
    /// What its charge took from each of its reserves.
    pub drawn: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Pending {
    Slot(SavedCounter),
    Charged(PendingCharge),
    /// The client whose score the outcome may raise.
    Reputation(#[serde(with = "postcard::fixint::be")] u128),
}

impl Item {
    pub fn is_closed_by(&self, settlement: &Settlement) -> bool {
        match &self.pending {
            Pending::Slot(_) => true,
            Pending::Charged(charge) => charge.correction(settlement).is_some(),
            Pending::Reputation(_) => settlement.succeeded().is_some(),
        }
    }

    /// Its charge, and what `settlement` adds to that, if anything.
    fn change(&self, settlement: &Settlement) -> Option<(&PendingCharge, i64)> {
        let Pending::Charged(charge) = &self.pending else { return None };
        Some((charge, charge.correction(settlement).filter(|cost| *cost != 0)?))
    }

    /// The charges that bring its counters in line with `settlement`, apart from an [overrun](Self::overrun).
    pub fn corrections(&self, settlement: &Settlement) -> impl Iterator<Item = (Counter, i64)> {
        self.change(settlement).into_iter().flat_map(move |(charge, cost)| {
            let reserves = charge.reserves.as_deref();
            let returned = reserves.map_or_else(Vec::new, |reserves| reserves.refunds(&self.drawn, cost));
            let to_quota = if cost == RESET { cost } else { cost.min(0) - returned.last().map_or(0, |(_, all)| *all) };
            let is_backed = move |index| reserves.is_some_and(|reserves| reserves.quota == index);
            let own = charge
                .counters
                .iter()
                .zip(0..)
                .map(move |(it, index)| (it, if is_backed(index) { to_quota } else { cost }));
            let others = charge.uncharged.iter().filter(move |_| cost == RESET).chain(&charge.total);
            let all = own.chain(others.map(move |saved| (saved, cost))).chain(returned);
            all.filter(|(_, cost)| *cost != 0).map(move |(saved, cost)| (self.correcting(saved), cost))
        })
    }

    /// The plan for what `settlement` adds to a quota that has reserves. It is no correction, because the counters must
    /// be read to see which of them pays.
    pub fn overrun(&self, settlement: &Settlement) -> Option<Box<Plan>> {
        let (charge, cost @ 1..) = self.change(settlement)? else { return None };
        let (SavedReserves { quota, drawn, totals }, mut plan) = (charge.reserves.as_deref()?, Box::new(Plan::new()));
        let totals: Vec<_> = totals.iter().map(SavedCounter::counter).collect();
        let quota = plan.counter_with_reserves(charge.counters.get(*quota)?.counter(), drawn.counter(), &totals);
        plan.group(Group::new(Label::TICKET.name)).option().force(quota, cost);
        Some(plan)
    }

    /// The slot that must be alone for `settlement` to clear its counters, if it would.
    pub fn spelling_to_check(&self, settlement: &Settlement) -> Option<Counter> {
        let Pending::Charged(charge) = &self.pending else { return None };
        settlement.clears(charge.count.as_ref()).then(|| charge.spelling_slot())?
    }

    fn correcting(&self, saved: &SavedCounter) -> Counter {
        // A log refunds its first entry from `charged_at` on. A call that was answered late made that entry earlier.
        let may_be_earlier = self.unconfirmed && saved.limit.algorithm == Algorithm::SlidingLog;
        let lead = if may_be_earlier { SECOND.min(saved.limit.period.micros / 2) } else { 0 };
        Counter { role: Role::Correction, charged_at: Some(self.at.saturating_sub(lead)), ..saved.counter() }
    }

    /// Whether a limiter could have written it. A store's arithmetic relies on these bounds.
    pub fn is_possible(&self) -> bool {
        self.at < END_OF_TIME
            && match &self.pending {
                Pending::Slot(saved) => saved.is_slots() && saved.is_possible(),
                Pending::Charged(PendingCharge { counters, uncharged, total, reserves, amount, .. }) => {
                    let reserves = reserves.iter().flat_map(|reserves| reserves.totals.iter().chain([&reserves.drawn]));
                    let mut all = counters.iter().chain(uncharged).chain(total).chain(reserves);
                    let is_drawn =
                        self.drawn.iter().try_fold(*amount, |left, drawn| left.checked_sub(*drawn)).is_some();
                    *amount <= MAX_USE && is_drawn && all.all(|saved| !saved.is_slots() && saved.is_possible())
                }
                Pending::Reputation(_) => true,
            }
    }
}

impl Pending {
    /// What the option that a group took has drawn from each of its reserves.
    pub fn drawn(&self, plan: &Plan, outcome: &Outcome, group: usize) -> Vec<u64> {
        let (Self::Charged(PendingCharge { reserves: Some(reserves), .. }), Some(splits)) = (self, &outcome.splits)
        else {
            return Vec::new();
        };
        let part =
            |total: &SavedCounter| splits[group].iter().find(|it| plan.counters()[it.counter.index()].key == total.key);
        reserves.totals.iter().map(|total| part(total).map_or(0, |part| part.cost as u64)).collect()
    }

    /// A key of the client whom it concerns.
    pub fn client_key(&self) -> u128 {
        match self {
            Self::Slot(saved) => saved.key,
            Self::Charged(charge) => {
                charge.counters.iter().chain(&charge.uncharged).chain(&charge.total).next().map_or(0, |saved| saved.key)
            }
            Self::Reputation(client) => *client,
        }
    }
}

/// A counter as it was charged. A reload may since have changed or removed its rule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedCounter {
    #[serde(with = "postcard::fixint::be")]
    key: u128,
    limit: Limit,
    anchor: Option<Anchor>,
    /// Only a hold needs it, to find this node's share during an outage.
    #[serde(skip)]
    namespace: u64,
}

impl SavedCounter {
    pub fn of(counter: &Counter) -> Self {
        Self { key: counter.key, limit: counter.limit, anchor: counter.anchor, namespace: counter.namespace }
    }

    pub fn is_slots(&self) -> bool {
        self.limit.is_slots()
    }

    pub fn counter(&self) -> Counter {
        Counter {
            anchor: self.anchor,
            namespace: self.namespace,
            ..Counter::new(self.key, self.limit, &Label::DEFAULT)
        }
    }

    fn is_possible(&self) -> bool {
        let Limit { capacity, count, period, .. } = self.limit;
        if self.limit.is_total() {
            return self.limit == Limit::total(capacity.min(MAX_USE));
        }
        capacity.max(count) <= MAX_COUNT && (1..=MAX_WINDOW).contains(&period.micros)
    }
}

/// The credits that stood behind a quota when it was charged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SavedReserves {
    /// The quota's place among the charge's counters.
    quota: usize,
    drawn: SavedCounter,
    totals: Vec<SavedCounter>,
}

impl SavedReserves {
    /// Returns `None` if the quota is not among the `charged` counters.
    pub fn of(plan: &Plan, quota: CounterId, charged: &[SavedCounter]) -> Option<Box<Self>> {
        let (counters, reserves) = (plan.counters(), plan.reserves_of(quota));
        Some(Box::new(Self {
            quota: charged.iter().position(|saved| saved.key == counters[quota.index()].key)?,
            drawn: SavedCounter::of(&counters[reserves.start - 1]),
            totals: counters[reserves].iter().map(SavedCounter::of).collect(),
        }))
    }

    /// What a change of cost gives back to each reserve, the last drawn on first; and at the end, to their sum.
    fn refunds(&self, drawn: &[u64], cost: i64) -> Vec<(&SavedCounter, i64)> {
        let (mut left, mut refunds) = (cost.min(0), Vec::new());
        for (total, drawn) in self.totals.iter().zip(drawn).rev() {
            let refund = left.max(-(*drawn as i64));
            refunds.push((total, refund));
            left -= refund;
        }
        refunds.push((&self.drawn, cost.min(0) - left));
        refunds
    }
}

/// A charge that the request's true cost or its outcome may change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct PendingCharge {
    pub counters: Vec<SavedCounter>,
    /// The rule's other counters, which `clear_on_success` resets too.
    pub uncharged: Vec<SavedCounter>,
    /// The total of the client's period, if the rule keeps one.
    pub total: Option<SavedCounter>,
    pub reserves: Option<Box<SavedReserves>>,
    pub amount: u64,
    /// The attribute that `amount` is an estimate of.
    pub cost: Option<Box<str>>,
    /// The body whose size that attribute is, if it is one.
    #[serde(skip)]
    pub stream: Option<Direction>,
    /// Whether it is reserved for an LLM's answer, which the layer in this process always settles.
    #[serde(skip)]
    pub is_reservation: bool,
    /// The rule's `count`: the statuses under which the charge is kept.
    pub count: Option<Statuses>,
    pub clear_on_success: bool,
    /// The hash of the account as it was typed, where other spellings share the counters.
    pub spelling: Option<u64>,
}

impl PendingCharge {
    /// Whether someone else may have to settle it: an upstream that learns the cost of a streamed answer, say.
    pub fn outlives_response(&self) -> bool {
        self.cost.is_some() && self.stream.is_none() && !self.is_reservation
    }

    /// The slot that its spelling of the account holds.
    pub fn spelling_slot(&self) -> Option<Counter> {
        let spelling = self.spelling?;
        // Every option of a rule must lead to the same slot, whichever of the rule's counters it charges.
        let mut counters: Vec<_> = self.counters.iter().chain(&self.uncharged).map(SavedCounter::counter).collect();
        counters.sort_by_key(|counter| counter.key);
        spellings::slot(counters.into_iter(), spelling)
    }

    /// What `settlement` adds to the charge, or `None` if it leaves it open.
    fn correction(&self, settlement: &Settlement) -> Option<i64> {
        let counts = self.count.as_ref().and_then(|statuses| settlement.falls_under(statuses));
        let true_cost = match &self.cost {
            _ if self.clear_on_success && settlement.clears(self.count.as_ref()) => return Some(RESET),
            _ if counts == Some(false) || settlement.cancelled => 0,
            Some(name) if settlement.is_lower_bound => settlement.cost_of(name)?.clamp(self.amount, MAX_USE),
            Some(name) => settlement.cost_of(name)?.min(MAX_USE),
            None => settlement.succeeded().and(Some(self.amount))?,
        };
        Some(true_cost as i64 - self.amount as i64)
    }
}
