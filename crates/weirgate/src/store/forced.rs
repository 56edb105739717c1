//! Plans that only move counters.

use weirgate_core::{Counter, Group, Label, Plan};

/// A plan of charges that need not fit. Each has a group of its own, since an option names a counter once.
pub(crate) fn forced(charges: impl IntoIterator<Item = (Counter, i64)>) -> Plan {
    let mut plan = Plan::new();
    for (counter, cost) in charges {
        let counter = plan.counter(counter);
        plan.group(Group::new(Label::DEFAULT.name)).option().force(counter, cost);
    }
    plan
}
