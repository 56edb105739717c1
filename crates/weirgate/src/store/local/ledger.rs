//! The views of all keys, and the calls by which their debts reach the store.

use std::{
    collections::{BTreeMap, VecDeque},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use weirgate_core::{Choice, Counter, Limit, Micros, Outcome, Plan, RESET, Role};

use super::{
    debt::Payment,
    lease::TopUp,
    signal::Signal,
    view::{Snapshot, Views},
};
use crate::store::{
    forced::forced,
    interface::{Attempt, Store, StoreReply},
};

/// Past this many refunds and slots in all debts together, no more are kept for the store.
const MAX_ENTRIES: usize = 100_000;

/// How many replies or keys are dealt with under one hold of the lock, so that requests still get through.
pub(super) const BATCH: usize = 256;

/// Why a call was made that no caller waits for.
pub(super) enum Purpose {
    Payment(Payment),
    TopUp(Box<TopUp>),
    /// A request's own plan. If it was late, this node has answered it with the outcome.
    Request(Box<(Plan, Option<Outcome>)>),
}

pub(super) struct Call {
    pub sequence: u64,
    pub sent_at: Micros,
    pub purpose: Purpose,
    pub reply: StoreReply<Outcome>,
}

/// How a charge that this node has decided is owed.
#[derive(Clone, Copy)]
pub(super) enum Terms {
    InFull,
    /// Less what recovers under this share of the limit.
    Outage(Limit),
}

pub(super) struct Ledger {
    pub views: Views,
    /// When the newest refusal stops being repeated. After that, plans skip the search for one.
    pub refusals_until: Micros,
    sequence: u64,
    /// Oldest first, which is the order in which one server answers them.
    calls: VecDeque<Call>,
    calls_ended: u64,
    calls_failed: u64,
    /// The keys whose debts are to be paid at each time.
    schedule: BTreeMap<Micros, Vec<u128>>,
    /// At least as many as there are refunds and slots in all debts.
    pub entries: usize,
    signal: Arc<Signal>,
    waker: Waker,
}

/// The charges that a store or this node has applied, each with its counter.
pub(super) fn applied<'a>(plan: &'a Plan, outcome: &'a Outcome) -> impl Iterator<Item = (&'a Counter, i64)> {
    let is_applied = plan.commit && outcome.admitted();
    let charges = outcome.chosen(plan).filter(move |_| is_applied);
    charges.map(|charge| (&plan.counters()[charge.counter.index()], charge.cost))
}

/// Whether a plan only moves counters, as one that frees a slot or corrects a cost does.
pub(super) fn is_unconditional(plan: &Plan) -> bool {
    plan.groups().flat_map(|(_, options)| options.iter()).all(|option| option.conditions().next().is_none())
}

impl Ledger {
    pub fn new(signal: Arc<Signal>) -> Self {
        Self {
            views: Views::default(),
            refusals_until: 0,
            sequence: 0,
            calls: VecDeque::new(),
            calls_ended: 0,
            calls_failed: 0,
            schedule: BTreeMap::new(),
            entries: 0,
            waker: signal.clone().into(),
            signal,
        }
    }

    /// Numbers a plan that is about to be sent. If it refunds a counter, earlier refusals of that one are not repeated.
    pub fn number(&mut self, plan: &Plan) -> u64 {
        self.sequence += 1;
        let charges = plan.groups().flat_map(|(_, options)| options.iter()).flat_map(|option| option.charges);
        for refund in charges.filter(|charge| charge.cost < 0 && plan.commit) {
            let view = self.views.get_or_insert(plan.counters()[refund.counter.index()].key);
            view.refunded = self.sequence;
            view.account.iter_mut().flat_map(|account| &mut account.lease).for_each(|lease| lease.expect_room());
        }
        self.sequence
    }

    /// Renews the views of a plan's counters from the store's outcome.
    pub fn see(&mut self, sent: u64, plan: &Plan, outcome: &Outcome, was_late: bool) {
        if !plan.commit {
            return;
        }
        let (at, received) = (outcome.now, self.sequence);
        let is_refusal = outcome.choices.contains(&Choice::Refused);
        for (counter, cost) in applied(plan, outcome).filter(|(counter, _)| counter.role.is_settling()) {
            self.views.follow_settlement(counter, cost, sent, at);
        }
        let shown = plan.counters().iter().zip(&outcome.readings);
        for (counter, &reading) in shown.filter(|(counter, _)| !counter.role.is_settling() && !counter.is_marker()) {
            let refused = is_refusal && !reading.fits(&counter.limit, counter.need as i64, at);
            let seen = Snapshot { sent, received, refused, was_late, ..Snapshot::of(counter, reading, at) };
            self.views.get_or_insert(counter.key).see(seen, counter.anchor);
        }
        if is_refusal {
            self.refusals_until = self.refusals_until.max(at + super::refusal::REFUSAL_TTL);
        }
    }

    /// Adds a charge to its key's debt. `was_sent` says whether a call with this charge may have reached the store.
    pub fn owe(&mut self, counter: &Counter, cost: i64, terms: Terms, was_sent: bool, now: Micros) {
        let is_slot = counter.limit.is_slots() && cost > RESET;
        if counter.limit.is_closed() || (cost == 0 && !is_slot) {
            return;
        }
        let Some(account) = self.views.open_account(counter) else { return };
        let (debt, has_room) = (&mut account.debt, self.entries < MAX_ENTRIES);
        let entries = debt.entries();
        // A correction's limit may be out of date.
        if counter.role != Role::Correction {
            account.counter = Counter { charged_at: None, ..*counter };
        }
        match (cost, terms) {
            _ if is_slot && (has_room || debt.has_slot(counter.holder)) => debt.add_slot(counter, cost, was_sent, now),
            _ if is_slot => {}
            (0.., Terms::InFull) => debt.add_units(counter, cost as u64, now),
            (0.., Terms::Outage(share)) => debt.add_outage_units(counter, share, cost as u64, now),
            _ => match debt.cancel(counter, cost, now) {
                // A refund that may have been made is not made again.
                rest @ ..0 if has_room && !was_sent => debt.add_refund(counter, rest, now),
                _ => {}
            },
        }
        self.entries = (self.entries + debt.entries()).saturating_sub(entries);
    }

    /// Sends the store a key's debt. Returns false, and keeps the debt, if the store fails at once.
    pub fn pay(&mut self, key: u128, store: &dyn Store, now: Micros) -> bool {
        let Some(account) = self.views.account(key).filter(|account| !account.debt.is_empty()) else { return true };
        let (counter, mut debt, mut sent_units) = (account.counter, std::mem::take(&mut account.debt), 0);
        let is_paid = debt.pay(&counter, now, |payment| {
            let is_sent = self.send(&forced([payment]), Purpose::Payment(payment), store, now);
            sent_units += if is_sent { units_of(&payment.0, payment.1) } else { 0 };
            is_sent
        });
        let account = self.views.account(key).expect("sending closes no account");
        (account.debt, account.in_flight) = (debt, account.in_flight + sent_units);
        account.has_failed |= !is_paid;
        is_paid
    }

    /// Sends the debts of a plan's counters, so that the store decides the plan after them.
    pub fn pay_before(&mut self, plan: &Plan, store: &dyn Store, now: Micros) -> bool {
        self.views.accounts() == 0 || plan.counters().iter().all(|counter| self.pay(counter.key, store, now))
    }

    /// Makes a call that no caller waits for. Returns false if the store fails at once, which means that it did nothing.
    pub fn send(&mut self, plan: &Plan, purpose: Purpose, store: &dyn Store, now: Micros) -> bool {
        let reply = store.attempt(plan).then(Attempt::into_result);
        if matches!(reply.peek(), Some(Err(_))) {
            return false;
        }
        let sequence = self.number(plan);
        self.follow(Call { sequence, sent_at: now, purpose, reply });
        true
    }

    /// Takes over a call that is under way.
    pub fn follow(&mut self, call: Call) {
        self.calls.push_back(call);
        if self.calls.len() == 1 {
            self.signal.raise();
        }
    }

    /// Deals with some of the replies that have come. The signal is raised when there are more.
    pub fn collect(&mut self, store: &dyn Store) {
        for _ in 0..BATCH {
            let Some(call) = self.calls.front_mut() else { return };
            let Poll::Ready(result) = Pin::new(&mut call.reply).poll(&mut Context::from_waker(&self.waker)) else {
                return;
            };
            let Call { sequence, sent_at, purpose, .. } = self.calls.pop_front().expect("it was just polled");
            self.calls_ended += 1;
            self.calls_failed += u64::from(result.is_err());
            match purpose {
                Purpose::Payment(payment) => self.end_payment(sequence, sent_at, &payment, result.ok()),
                Purpose::TopUp(top_up) => self.end_top_up(sequence, &top_up, result.ok(), store.now()),
                Purpose::Request(request) => self.end_request(sequence, sent_at, *request, result.ok(), store),
            }
            self.signal.raise();
        }
    }

    fn end_payment(&mut self, sequence: u64, sent_at: Micros, payment: &Payment, outcome: Option<Outcome>) {
        let (counter, units) = (&payment.0, units_of(&payment.0, payment.1));
        self.confirm(counter, units);
        let Some(outcome) = outcome else {
            if let Some(account) = self.views.open_account(counter) {
                account.has_failed = true;
                account.debt.restore(payment, sent_at);
            }
            return;
        };
        let was_late = self.views.get(counter.key).and_then(|view| view.seen).is_some_and(|seen| seen.was_late);
        self.see(sequence, &forced([*payment]), &outcome, was_late);
        if let Some(account) = self.views.account(counter.key).filter(|_| counter.sync > 0 && !counter.is_usage())
            && let Some(due) = account.debt.add_excess(counter, units, outcome.readings[0], outcome.now)
        {
            self.schedule(counter.key, due);
        }
    }

    /// Notes that a call which carried these units has ended.
    pub fn confirm(&mut self, counter: &Counter, units: u64) {
        if let Some(account) = self.views.account(counter.key) {
            account.in_flight = account.in_flight.saturating_sub(units);
        }
    }

    /// How many calls have been made, how many have ended, and how many of those failed.
    pub fn progress(&self) -> (u64, u64, u64) {
        (self.calls_ended + self.calls.len() as u64, self.calls_ended, self.calls_failed)
    }

    /// Has a key's debt paid at `due`.
    pub fn schedule(&mut self, key: u128, due: Micros) {
        if self.next_due().is_none_or(|next| due < next) {
            self.signal.raise();
        }
        self.schedule.entry(due).or_default().push(key);
    }

    pub fn next_due(&self) -> Option<Micros> {
        self.schedule.keys().next().copied()
    }

    /// Pays some of the debts whose time has come.
    pub fn pay_due(&mut self, store: &dyn Store, now: Micros) {
        let Some(mut due) = self.schedule.first_entry().filter(|due| *due.key() <= now) else { return };
        let keys = match due.get().len().checked_sub(BATCH) {
            Some(rest @ 1..) => due.get_mut().split_off(rest),
            _ => due.remove(),
        };
        for key in keys {
            self.pay(key, store, now);
        }
    }
}

/// The units of a charge that count as in flight until its call ends. A slot can be taken twice, so it needs no count.
pub(super) fn units_of(counter: &Counter, cost: i64) -> u64 {
    if counter.limit.is_slots() { 0 } else { cost.max(0) as u64 }
}
