//! Requests whose caller stopped waiting while the store still had their plan.
//!
//! This node answers a late one from its share. When the store's reply comes, the difference between the two outcomes
//! is owed, so that the request is charged once if it was admitted and otherwise not at all.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use weirgate_core::{Choice, Counter, MILLISECOND, MINUTE, Micros, Outcome, Plan, RESET, decide};

use super::ledger::{Ledger, Terms, applied, units_of};
use crate::{log_throttle::LogThrottle, store::interface::Store};

pub(super) struct LateCalls {
    count: AtomicU64,
    warnings: LogThrottle<1>,
}

impl Default for LateCalls {
    fn default() -> Self {
        Self { count: AtomicU64::new(0), warnings: LogThrottle::new(MINUTE) }
    }
}

impl LateCalls {
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// Counts a call that had no reply in `waited`, and logs at most once a minute.
    pub fn add(&self, store: &dyn Store, waited: Micros) {
        let (count, now) = (self.count.fetch_add(1, Relaxed) + 1, store.now());
        if self.warnings.is_due(0, now) {
            tracing::warn!(
                "{}: calls are late ({count} so far), with no reply in the {} ms that their callers can wait. Each \
                 follows `on_store_failure`, and is corrected when its reply comes",
                store.status().name,
                waited.div_ceil(MILLISECOND),
            );
        }
    }
}

impl Ledger {
    /// Notes what this node has admitted on a plan that the store may yet apply.
    pub(super) fn start_late(&mut self, plan: &Plan, answer: &Outcome, now: Micros) {
        for (counter, cost) in applied(plan, answer) {
            if counter.limit.is_slots() {
                // The request may free its slot before the reply comes, and that must be reported after this.
                self.owe(counter, cost, Terms::InFull, true, now);
            } else if let Some(account) = self.views.open_account(counter) {
                account.in_flight += units_of(counter, cost);
            }
        }
    }

    /// Ends the call of a request that this node gave `answer`, or of an unconditional plan that nobody waited for.
    pub(super) fn end_request(
        &mut self,
        sequence: u64,
        sent_at: Micros,
        (plan, answer): (Plan, Option<Outcome>),
        stored: Option<Outcome>,
        store: &dyn Store,
    ) {
        stored.iter().for_each(|stored| self.see(sequence, &plan, stored, answer.is_some()));
        let answer = match answer {
            Some(answer) => answer,
            None if stored.is_some() => return,
            None => {
                let answer = decide(&plan, &vec![weirgate_core::Reading::Unknown; plan.counters().len()], sent_at);
                self.start_late(&plan, &answer, sent_at);
                answer
            }
        };
        applied(&plan, &answer).for_each(|(counter, cost)| self.confirm(counter, units_of(counter, cost)));
        self.owe_difference(&plan, &answer, stored.as_ref(), sent_at);
        self.pay_before(&plan, store, store.now());
    }

    fn owe_difference(&mut self, plan: &Plan, answer: &Outcome, stored: Option<&Outcome>, at: Micros) {
        let choice_in = |outcome: &Outcome, group: usize| outcome.admitted().then(|| outcome.choices[group]);
        for (group, (_, options)) in plan.groups().enumerate() {
            let (ours, theirs) = (choice_in(answer, group), stored.and_then(|stored| choice_in(stored, group)));
            let [our_charges, their_charges] = [Some(answer), stored]
                .map(|outcome| outcome.filter(|it| it.admitted()).map_or(&[][..], |it| it.chosen_in(group, options)));
            // The same option may have drawn on other reserves.
            if (ours == theirs && our_charges == their_charges) || ours == Some(Choice::Unchecked) {
                continue;
            }
            for charge in their_charges.iter().filter(|charge| charge.cost > RESET && charge.cost != 0) {
                let counter = &plan.counters()[charge.counter.index()];
                let is_slot = counter.limit.is_slots();
                if is_slot && our_charges.contains(charge) {
                    continue;
                }
                let counter = Counter { charged_at: stored.map(|stored| stored.now), ..*counter };
                match self.views.open_account(&counter).filter(|_| !is_slot && charge.cost > 0) {
                    Some(account) => account.debt.add_refund(&counter, -charge.cost, at),
                    None => self.owe(&counter, -charge.cost, Terms::InFull, true, at),
                }
            }
            for charge in our_charges {
                let counter = &plan.counters()[charge.counter.index()];
                if !counter.limit.is_slots() {
                    self.owe(counter, charge.cost, Terms::InFull, stored.is_none(), at);
                }
            }
        }
    }
}
