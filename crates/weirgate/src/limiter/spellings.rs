//! Keeps one person's success from clearing another's failures.
//!
//! `Ann` and `ann` share a count of failures, but in some applications they are two people. So each attempt also takes
//! a slot, held by its exact spelling, and a success clears the count only if no other spelling has one.

use weirgate_core::{Counter, Group, Label, Limit, MAX_COUNT, MAX_WINDOW, Plan, Reading};

use crate::{
    Reply,
    key::{KeyHasher, Part, key_beside},
    store::Store,
};

/// The slot of one spelling of the account that `counters` belong to. It outlasts any failure that they hold.
pub(super) fn slot(mut counters: impl Iterator<Item = Counter>, spelling: u64) -> Option<Counter> {
    let first = counters.next()?;
    let longest = counters.chain([first]).map(|counter| counter.limit.period.micros).max()?;
    // The key is a hash, so that a forged ticket cannot aim it at a counter.
    let key = key_beside(first.key, KeyHasher::STABLE.hash(&[Part::Text("spellings"), Part::Number(first.key)]) >> 16);
    let limit = Limit::slots(MAX_COUNT, (2 * longest).min(MAX_WINDOW));
    Some(Counter { holder: spelling, namespace: first.namespace, ..Counter::new(key, limit, &Label::DEFAULT) })
}

/// Whether each of these slots is the only one of its account. If the store cannot say, it is taken not to be.
pub(super) fn are_alone(store: &dyn Store, slots: &[Counter]) -> Reply<bool> {
    let mut plan = Plan::new();
    plan.commit = false;
    for slot in slots {
        let slot = plan.counter(*slot);
        plan.group(Group::new(Label::DEFAULT.name)).option().charge(slot, 0);
    }
    let is_alone = |reading: &Reading| matches!(reading, Reading::Slots(slots) if slots.holds && slots.held == 1);
    store.apply(&plan).map(move |outcome| outcome.is_ok_and(|it| !it.outage && it.readings.iter().all(is_alone)))
}
