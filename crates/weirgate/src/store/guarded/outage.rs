//! Decides plans while the store fails, and charges the store afterwards for what was admitted.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use weirgate_core::{
    Algorithm, Charge, Choice, Counter, Fallback, Group, Limit, Micros, Options, Outcome, Period, Plan, RESET, Reading,
    SECOND, Shape, State,
    shape::{Bucket, LogReading, SlotsReading, Window},
};

use super::{
    poll_now,
    recall::{Recall, units},
};
use crate::{
    clock::Clock,
    store::{MemoryStore, Store, StoreReply, forced},
};

/// Past this many counters, what is admitted is still counted on this node, but not charged afterwards.
const MOST_DEBTS: usize = 100_000;
const DEBTS_AT_ONCE: usize = 256;

/// Once the store is back, a key that had used up its share is held to it for this long. Otherwise the first node to
/// recover would spend what the others have yet to pay for.
const GRACE: Micros = SECOND;

pub(super) struct Outage {
    max_memory: usize,
    /// Whether there is a ledger, so that a healthy store's plans need not take its lock.
    is_open: AtomicBool,
    ledger: Mutex<Option<Ledger>>,
}

struct Ledger {
    clock: Clock,
    /// Each counter under this node's share of its limit.
    shares: MemoryStore,
    debts: HashMap<u128, Debt>,
    payments: Vec<(Debt, StoreReply<Outcome>)>,
    /// Keys that were refused, and when their grace ends.
    exhausted: HashMap<u128, Micros>,
}

/// What this node has admitted. It recovers as the counter does, so a long outage ends in no more than one limit's
/// worth of charges.
struct Debt {
    counter: Counter,
    admitted: State,
}

impl Debt {
    fn amount(&self, now: Micros) -> u64 {
        let limit = self.admitted.limit;
        units(self.admitted.read(&Counter { limit, ..self.counter }, now), &limit, now)
    }

    /// A plan has one holder for each counter, so slots are repaid one by one.
    fn split(self, now: Micros) -> Vec<Self> {
        let Shape::Slots(slots) = &self.admitted.shape else { return vec![self] };
        let alone = |(holder, _)| {
            let (counter, mut admitted) = (Counter { holder, ..self.counter }, State::new(self.admitted.limit));
            admitted.charge(&counter, 1, now);
            Self { counter, admitted }
        };
        slots.holders().filter(|(_, expiry)| *expiry > now).map(alone).collect()
    }
}

impl Outage {
    pub fn new(max_memory: usize) -> Self {
        Self { max_memory, is_open: AtomicBool::new(false), ledger: Mutex::new(None) }
    }

    /// Decides a plan that the store could not.
    pub fn stand_in(&self, plan: &Plan, recall: &Recall, nodes: u64, now: Micros) -> Outcome {
        let outcome = self.decide(plan, recall, nodes, now);
        if nodes > 1 && plan.commit && !outcome.admitted() {
            let refused =
                outcome.refusing(plan).map(|charge| (plan.counters()[charge.counter.index()].key, now + GRACE));
            self.with_ledger(|ledger| {
                ledger.exhausted.extend(refused.take(MOST_DEBTS.saturating_sub(ledger.exhausted.len())))
            });
        }
        outcome
    }

    /// Refuses a plan whose key is still held to its share, although the store is back.
    pub fn refusal(&self, plan: &Plan, recall: &Recall, nodes: u64, store: &dyn Store) -> Option<Outcome> {
        if !self.is_open.load(Relaxed) {
            return None;
        }
        let now = store.now();
        let is_held = self.with_ledger(|ledger| {
            plan.counters().iter().any(|counter| ledger.exhausted.get(&counter.key).is_some_and(|until| now < *until))
        });
        if !is_held || store.status().outage.is_some() {
            return None;
        }
        let mut peek = plan.clone();
        peek.commit = false;
        Some(self.decide(&peek, recall, nodes, now)).filter(|outcome| outcome.choices.contains(&Choice::Refused))
    }

    fn decide(&self, plan: &Plan, recall: &Recall, nodes: u64, now: Micros) -> Outcome {
        let mut ledger = self.ledger.lock();
        let ledger = ledger.get_or_insert_with(|| {
            self.is_open.store(true, Relaxed);
            let clock = Clock::manual(now);
            let shares = MemoryStore::new(clock.clone(), self.max_memory);
            Ledger { clock, shares, debts: HashMap::new(), payments: Vec::new(), exhausted: HashMap::new() }
        });
        ledger.clock.set(now);

        let (mut local, mut places) = (Plan::new(), SmallVec::<[_; 4]>::from_elem(None, plan.counters().len()));
        let mut verdicts = SmallVec::<[_; 4]>::new();
        for (group, options) in plan.groups() {
            let verdict = verdict(plan, group, options);
            verdicts.push(verdict);
            if verdict.is_some() {
                continue;
            }
            local.group(*group);
            for option in options.iter() {
                local.option();
                for charge in option.charges {
                    let counter = &plan.counters()[charge.counter.index()];
                    let mut add = || local.counter(ledger.share(counter, recall, nodes, now));
                    let counter = *places[charge.counter.index()].get_or_insert_with(&mut add);
                    local.push(Charge { counter, ..*charge });
                }
            }
        }
        local.commit = plan.commit && !verdicts.contains(&Some(Choice::Unavailable));
        let decided = ledger.shares.run(&local);

        let mut choices = decided.choices.iter().copied();
        let choices = verdicts.iter().filter_map(|verdict| verdict.or_else(|| choices.next())).collect();
        let mut outcome = Outcome { now, choices, readings: smallvec![Reading::Unknown; places.len()], outage: true };
        for (index, place) in places.iter().enumerate().filter_map(|(index, place)| Some((index, (*place)?.index()))) {
            let (whole, share) = (&plan.counters()[index], &local.counters()[place].limit);
            outcome.readings[index] = restated(decided.readings[place], share, whole, decided.admitted(), now);
        }
        for charge in outcome.chosen(plan).filter(|_| local.commit && decided.admitted()) {
            let counter = &plan.counters()[charge.counter.index()];
            ledger.owe(counter, share_of(counter.limit, nodes), charge.cost, now);
        }
        outcome
    }

    /// If the store is back, sends it what this plan's counters are owed.
    pub fn repay_before(&self, plan: &Plan, store: &dyn Store) {
        if !self.is_open.load(Relaxed) {
            return;
        }
        if let Some(ledger) = &mut *self.ledger.lock()
            && plan.counters().iter().any(|counter| ledger.debts.contains_key(&counter.key))
            && store.status().outage.is_none()
        {
            plan.counters().iter().for_each(|counter| ledger.pay(counter.key, store));
        }
    }

    /// If the store is back, sends it all that it is owed, a little at a time so that requests still get through.
    pub fn repay(&self, store: &dyn Store) {
        if !self.is_open.load(Relaxed) {
            return;
        }
        let now = store.now();
        let keys: Vec<u128> = self.with_ledger(|ledger| {
            ledger.clock.set(now);
            ledger.shares.maintain();
            ledger.exhausted.retain(|_, until| *until > now);
            ledger.debts.retain(|_, debt| debt.admitted.expires_at() > now);
            ledger.debts.keys().copied().collect()
        });
        for keys in keys.chunks(DEBTS_AT_ONCE).take_while(|_| store.status().outage.is_none()) {
            let payments = self.with_ledger(|ledger| {
                keys.iter().for_each(|key| ledger.pay(*key, store));
                std::mem::take(&mut ledger.payments)
            });
            let failed = payments.into_iter().filter_map(|(debt, reply)| reply.wait().is_err().then_some(debt));
            let failed: Vec<Debt> = failed.collect();
            self.with_ledger(|ledger| failed.iter().for_each(|debt| ledger.owe_again(debt, now)));
            if !failed.is_empty() {
                break;
            }
        }

        let mut guard = self.ledger.lock();
        let Some(ledger) = &mut *guard else { return };
        for (debt, mut reply) in std::mem::take(&mut ledger.payments) {
            match poll_now(&mut reply) {
                None => ledger.payments.push((debt, reply)),
                Some(Err(_)) => ledger.owe_again(&debt, now),
                Some(Ok(_)) => {}
            }
        }
        if ledger.debts.is_empty() && ledger.payments.is_empty() && ledger.shares.status().keys == Some(0) {
            *guard = None;
            self.is_open.store(false, Relaxed);
        }
    }

    fn with_ledger<T: Default>(&self, work: impl FnOnce(&mut Ledger) -> T) -> T {
        self.ledger.lock().as_mut().map(work).unwrap_or_default()
    }
}

impl Ledger {
    /// The counter under this node's share of its limit. The share starts from what the key had left when last seen.
    fn share(&self, counter: &Counter, recall: &Recall, nodes: u64, now: Micros) -> Counter {
        let (capacity, mut share) =
            (room(&counter.limit), Counter { limit: share_of(counter.limit, nodes), ..*counter });
        if counter.limit.algorithm == Algorithm::Concurrency {
            // Nobody here will see those slots come free, so they come off the limit.
            if let Some(held @ 1..) = recall.used(counter, now) {
                share.limit = Limit::slots(capacity.saturating_sub(held) / nodes, counter.limit.period.micros);
            }
        } else if let Some(used) = recall.share_out(counter, now) {
            let used = used + self.debts.get(&counter.key).map_or(0, |debt| debt.amount(now));
            let taken = match used {
                0 => 0,
                _ => room(&share.limit) - capacity.saturating_sub(used) / nodes + used.saturating_sub(capacity) / nodes,
            };
            self.shares.run(&forced([(share, RESET), (share, taken as i64)]));
        }
        share
    }

    fn owe(&mut self, counter: &Counter, share: Limit, cost: i64, now: Micros) {
        if !share.is_closed() && (self.debts.contains_key(&counter.key) || (cost > 0 && self.debts.len() < MOST_DEBTS))
        {
            let debt = self
                .debts
                .entry(counter.key)
                .or_insert_with(|| Debt { counter: *counter, admitted: State::new(share) });
            let shared = Counter { limit: share, ..*counter };
            debt.admitted.advance(&shared, now);
            debt.admitted.charge(&shared, cost, now);
            debt.counter = Counter { charged_at: None, ..*counter };
        }
    }

    /// A payment that timed out may have been made all the same. Making it again errs on the strict side.
    fn owe_again(&mut self, debt: &Debt, now: Micros) {
        self.owe(&debt.counter, debt.admitted.limit, debt.amount(now) as i64, now);
    }

    fn pay(&mut self, key: u128, store: &dyn Store) {
        let now = store.now();
        for debt in self.debts.remove(&key).map_or(Vec::new(), |debt| debt.split(now)) {
            let reply = store.apply(&forced([(debt.counter, debt.amount(now) as i64)]));
            self.payments.push((debt, reply));
        }
    }
}

/// What becomes of a group that is not decided locally.
fn verdict(plan: &Plan, group: &Group, options: Options<'_>) -> Option<Choice> {
    let mut conditions = options.iter().flat_map(|option| option.conditions()).peekable();
    let can_refuse = conditions.peek().is_some() && !group.shadow;
    match group.fallback {
        Fallback::Local => None,
        // A limit of 0 needs no store.
        _ if conditions.any(|charge| plan.counters()[charge.counter.index()].limit.is_closed()) => None,
        Fallback::Deny if can_refuse => Some(Choice::Unavailable),
        Fallback::Deny | Fallback::Allow => Some(Choice::Unchecked),
    }
}

/// One of `nodes` equal parts of a limit. Counts round down, but not to 0.
fn share_of(limit: Limit, nodes: u64) -> Limit {
    let part = |whole: u64| (whole / nodes).max(whole.min(1));
    let slower = Period::fixed(limit.period.micros * nodes);
    match limit.algorithm {
        Algorithm::TokenBucket => Limit { capacity: part(limit.capacity), period: slower, ..limit },
        Algorithm::LeakyBucket => Limit { capacity: part(room(&limit)) - 1, period: slower, ..limit },
        _ => Limit { capacity: part(limit.capacity), count: part(limit.count), ..limit },
    }
}

/// How many units fit at once. A queue also holds the one that is leaving.
fn room(limit: &Limit) -> u64 {
    limit.capacity + u64::from(limit.algorithm == Algorithm::LeakyBucket)
}

/// A share's reading in terms of the whole limit, with as much remaining and as long a delay.
fn restated(reading: Reading, share: &Limit, whole: &Counter, admitted: bool, now: Micros) -> Reading {
    let (limit, period) = (&whole.limit, u128::from(whole.limit.period.micros));
    let used = reading.used(share, now) + limit.capacity - share.capacity;
    match reading {
        _ if limit.is_closed() => Reading::Closed,
        Reading::Bucket(queue) if limit.algorithm == Algorithm::LeakyBucket => {
            let own = if admitted { u128::from(whole.need) * (u128::from(share.period.micros) - period) } else { 0 };
            Reading::Bucket(Bucket { level: queue.level.saturating_sub(own), ..queue })
        }
        Reading::Bucket(bucket) => Reading::Bucket(Bucket { level: u128::from(used) * period, ..bucket }),
        Reading::Window(window) => Reading::Window(Window { current: used, previous: 0, ..window }),
        Reading::Log(log) => Reading::Log(LogReading { used, ..log }),
        Reading::Slots(slots) => Reading::Slots(SlotsReading { held: used, ..slots }),
        Reading::Closed | Reading::Unknown => Reading::Slots(SlotsReading { held: used, ..Default::default() }),
    }
}
