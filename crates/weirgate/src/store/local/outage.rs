//! Decides plans while the store fails, and charges the store afterwards for what was admitted.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use weirgate_core::{
    Algorithm, Charge, Choice, Counter, Fallback, Group, Limit, Micros, Options, Outcome, Plan, RESET, Reading, SECOND,
    Shape, State,
};

use super::{
    last_seen::{LastSeen, units_in_use},
    share::{as_whole_limit, max_units, share_of},
};
use crate::{
    clock::Clock,
    store::{
        forced::forced,
        interface::{Store, StoreReply},
        memory::MemoryStore,
    },
};

/// Past this many counters, what is admitted is still counted on this node, but not charged afterwards.
const MAX_DEBTS: usize = 100_000;
const DEBTS_PER_BATCH: usize = 256;

/// Once the store is back, a key that had used up its share is held to it for this long. Otherwise the first node to
/// recover would spend what the others have yet to pay for.
const GRACE: Micros = SECOND;

pub(super) struct Outage {
    max_memory: usize,
    /// Whether there is a ledger, so that a healthy store's plans need not take its lock.
    has_ledger: AtomicBool,
    ledger: Mutex<Option<Ledger>>,
}

/// What this node has decided by itself. It is dropped once all is repaid and every share has recovered.
struct Ledger {
    clock: Clock,
    /// Each counter under this node's share of its limit.
    shares: MemoryStore,
    debts: HashMap<u128, Debt>,
    payments: Vec<(Debt, StoreReply<Outcome>)>,
    /// Keys that were refused, and when their grace ends.
    exhausted: HashMap<u128, Micros>,
}

/// What this node has admitted on one counter and has yet to charge to the store. It recovers as the counter does, so
/// a long outage ends in no more than one limit's worth of charges.
struct Debt {
    counter: Counter,
    admitted: State,
}

impl Debt {
    fn amount(&self, now: Micros) -> u64 {
        let limit = self.admitted.limit;
        units_in_use(self.admitted.read(&Counter { limit, ..self.counter }, now), &limit, now)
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
        Self { max_memory, has_ledger: AtomicBool::new(false), ledger: Mutex::new(None) }
    }

    /// Decides a plan that the store could not.
    pub fn decide(&self, plan: &Plan, last_seen: &LastSeen, nodes: u64, now: Micros) -> Outcome {
        let outcome = self.decide_on_shares(plan, last_seen, nodes, now);
        if nodes > 1 && plan.commit && !outcome.admitted() {
            let refused =
                outcome.refusing(plan).map(|charge| (plan.counters()[charge.counter.index()].key, now + GRACE));
            self.with_ledger(|ledger| {
                ledger.exhausted.extend(refused.take(MAX_DEBTS.saturating_sub(ledger.exhausted.len())))
            });
        }
        outcome
    }

    /// Refuses a plan whose key is still held to its share, although the store is back.
    pub fn refusal_in_grace(
        &self,
        plan: &Plan,
        last_seen: &LastSeen,
        nodes: u64,
        store: &dyn Store,
    ) -> Option<Outcome> {
        if !self.has_ledger.load(Relaxed) {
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
        Some(self.decide_on_shares(&peek, last_seen, nodes, now))
            .filter(|outcome| outcome.choices.contains(&Choice::Refused))
    }

    fn decide_on_shares(&self, plan: &Plan, last_seen: &LastSeen, nodes: u64, now: Micros) -> Outcome {
        let mut ledger = self.ledger.lock();
        let ledger = ledger.get_or_insert_with(|| {
            self.has_ledger.store(true, Relaxed);
            let clock = Clock::manual(now);
            let shares = MemoryStore::new(clock.clone(), self.max_memory);
            Ledger { clock, shares, debts: HashMap::new(), payments: Vec::new(), exhausted: HashMap::new() }
        });
        ledger.clock.set(now);

        let (mut local, mut local_ids) = (Plan::new(), SmallVec::<[_; 4]>::from_elem(None, plan.counters().len()));
        let mut fallbacks = SmallVec::<[_; 4]>::new();
        for (group, options) in plan.groups() {
            let choice = fallback_choice(plan, group, options);
            fallbacks.push(choice);
            if choice.is_some() {
                continue;
            }
            local.group(*group);
            for option in options.iter() {
                local.option();
                for charge in option.charges {
                    let counter = &plan.counters()[charge.counter.index()];
                    let mut add = || local.counter(ledger.share(counter, last_seen, nodes, now));
                    let counter = *local_ids[charge.counter.index()].get_or_insert_with(&mut add);
                    local.push(Charge { counter, ..*charge });
                }
            }
        }
        local.commit = plan.commit && !fallbacks.contains(&Some(Choice::Unavailable));
        let decided = ledger.shares.run(&local);

        let mut choices = decided.choices.iter().copied();
        let choices = fallbacks.iter().filter_map(|choice| choice.or_else(|| choices.next())).collect();
        let mut outcome =
            Outcome { now, choices, readings: smallvec![Reading::Unknown; local_ids.len()], outage: true };
        for (index, place) in local_ids.iter().enumerate().filter_map(|(index, place)| Some((index, (*place)?.index())))
        {
            let (whole, share) = (&plan.counters()[index], &local.counters()[place].limit);
            outcome.readings[index] = as_whole_limit(decided.readings[place], share, whole, decided.admitted(), now);
        }
        for charge in outcome.chosen(plan).filter(|_| local.commit && decided.admitted()) {
            let counter = &plan.counters()[charge.counter.index()];
            ledger.owe(counter, share_of(counter.limit, nodes), charge.cost, now);
        }
        outcome
    }

    /// If the store is back, charges it the debts on this plan's counters.
    pub fn repay_before(&self, plan: &Plan, store: &dyn Store) {
        if !self.has_ledger.load(Relaxed) {
            return;
        }
        if let Some(ledger) = &mut *self.ledger.lock()
            && plan.counters().iter().any(|counter| ledger.debts.contains_key(&counter.key))
            && store.status().outage.is_none()
        {
            plan.counters().iter().for_each(|counter| ledger.pay(counter.key, store));
        }
    }

    /// If the store is back, charges it all the debts, a little at a time so that requests still get through.
    pub fn repay(&self, store: &dyn Store) {
        if !self.has_ledger.load(Relaxed) {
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
        for keys in keys.chunks(DEBTS_PER_BATCH).take_while(|_| store.status().outage.is_none()) {
            self.with_ledger(|ledger| keys.iter().for_each(|key| ledger.pay(*key, store)));
            if !self.await_payments(now) {
                break;
            }
        }
        self.await_payments(now);

        let mut guard = self.ledger.lock();
        let Some(ledger) = &*guard else { return };
        if ledger.debts.is_empty() && ledger.payments.is_empty() && ledger.shares.status().keys == Some(0) {
            *guard = None;
            self.has_ledger.store(false, Relaxed);
        }
    }

    /// Waits for the payments that were sent, and says whether all succeeded. Those that failed are owed again.
    fn await_payments(&self, now: Micros) -> bool {
        let payments = self.with_ledger(|ledger| std::mem::take(&mut ledger.payments));
        let failed: Vec<_> =
            payments.into_iter().filter_map(|(debt, reply)| reply.wait().err().and(Some(debt))).collect();
        self.with_ledger(|ledger| failed.iter().for_each(|debt| ledger.owe_again(debt, now)));
        failed.is_empty()
    }

    fn with_ledger<T: Default>(&self, work: impl FnOnce(&mut Ledger) -> T) -> T {
        self.ledger.lock().as_mut().map(work).unwrap_or_default()
    }
}

impl Ledger {
    /// The counter under this node's share of its limit. The share starts from what the key had left when last seen.
    fn share(&self, counter: &Counter, last_seen: &LastSeen, nodes: u64, now: Micros) -> Counter {
        let (capacity, mut share) =
            (max_units(&counter.limit), Counter { limit: share_of(counter.limit, nodes), ..*counter });
        if counter.limit.algorithm == Algorithm::Concurrency {
            // This node will not see slots that were taken before the outage come free, so it lowers the limit instead.
            if let Some(held @ 1..) = last_seen.used(counter, now) {
                share.limit = Limit::slots(capacity.saturating_sub(held) / nodes, counter.limit.period.micros);
            }
        } else if let Some(used) = last_seen.used_once(counter, now) {
            let used = used + self.debts.get(&counter.key).map_or(0, |debt| debt.amount(now));
            let taken = match used {
                0 => 0,
                _ => {
                    max_units(&share.limit) - capacity.saturating_sub(used) / nodes
                        + used.saturating_sub(capacity) / nodes
                }
            };
            self.shares.run(&forced([(share, RESET), (share, taken as i64)]));
        }
        share
    }

    fn owe(&mut self, counter: &Counter, share: Limit, cost: i64, now: Micros) {
        if !share.is_closed() && (self.debts.contains_key(&counter.key) || (cost > 0 && self.debts.len() < MAX_DEBTS)) {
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

/// The choice that `on_store_failure` dictates for a group, or `None` if this node's share decides it.
fn fallback_choice(plan: &Plan, group: &Group, options: Options<'_>) -> Option<Choice> {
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
