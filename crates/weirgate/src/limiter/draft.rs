//! A plan in the making, and what will be owed if it is admitted.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;
use weirgate_core::{Charge, Choice, CounterId, MAX_USE, Outcome, Plan};

use super::{
    planner::{Planner, Price, Selection},
    ticket::{Charged, Due, Slots, Tally},
};
use crate::policy::{Rule, recipe::Meter, rule::Cost};

#[derive(Default)]
pub(super) struct Draft {
    pub plan: Plan,
    /// Whose counters each group has; `None` if they are everyone's.
    pub subjects: SmallVec<[Option<u128>; 4]>,
    /// The slots that the request takes and must free.
    pub slots: Option<Slots>,
    /// Charges that may change, each with its group. Their counters depend on the option that is chosen.
    pub unsettled: Vec<(usize, Charged)>,
    /// Whose reputation is at stake.
    pub client: Option<u128>,
}

/// What a rule does to one of its meters.
#[derive(Clone, Copy)]
pub(super) enum Demand {
    Fit(i64),
    Force(i64),
    /// A slot for this holder.
    Slot(u64),
    Nothing,
}

impl Draft {
    /// Adds a rule at its price. The plan must not yet have this rule for this subject.
    #[inline(always)]
    pub(super) fn add(&mut self, planner: &Planner<'_>, selection: &Selection<'_>, price: Price) {
        let (rule, amount) = (selection.rule, price.amount.min(MAX_USE));
        if price.estimated || rule.count.is_some() || rule.clear_on_success {
            self.leave_open(rule, amount, price.estimated);
        }
        if selection.recipe.is_plain() && !rule.group.shadow {
            self.subjects.push(selection.own_subject());
            return self.plan.require(rule.group, selection.counter(&selection.recipe.meters[0]), amount);
        }
        let holder = if rule.concurrency().is_some() { self.holder(planner, selection) } else { 0 };
        self.add_group(
            selection,
            |meter| if meter.is_slots() { Demand::Slot(holder) } else { Demand::Fit(amount as i64) },
        );
    }

    #[inline(never)]
    pub(super) fn add_group(&mut self, selection: &Selection<'_>, demand: impl Fn(&Meter) -> Demand) {
        let (rule, plan) = (selection.rule, &mut self.plan);
        let mut charges = SmallVec::<[Option<Charge>; 8]>::new();
        for meter in &selection.recipe.meters {
            let mut counter = selection.counter(meter);
            let (cost, forced) = match demand(meter) {
                Demand::Fit(cost) => (cost, false),
                Demand::Force(cost) => (cost, true),
                Demand::Slot(holder) => {
                    counter.holder = holder;
                    (1, false)
                }
                Demand::Nothing => {
                    charges.push(None);
                    continue;
                }
            };
            charges.push(Some(Charge { counter: plan.counter(counter), cost, forced }));
        }
        plan.group(rule.group);
        for way in &selection.recipe.ways {
            if way.degraded {
                plan.degraded_option()
            } else {
                plan.option()
            };
            for &(meter, forced) in &way.charges {
                if let Some(charge) = charges[meter] {
                    plan.push(Charge { forced: forced | charge.forced, ..charge });
                }
            }
        }
        if rule.group.shadow {
            plan.option();
        }
        self.subjects.push(selection.own_subject());
    }

    #[inline(never)]
    fn holder(&mut self, planner: &Planner<'_>, selection: &Selection<'_>) -> u64 {
        planner.distinct_holder(selection.rule).unwrap_or_else(|| {
            let slots = self.slots.get_or_insert_with(|| Slots::new(planner.shared.next_holder.fetch_add(1, Relaxed)));
            let meters = selection.recipe.meters.iter().filter(|meter| meter.is_slots());
            slots.counters.extend(meters.map(|meter| Tally::of(&selection.counter(meter))));
            slots.holder
        })
    }

    #[inline(never)]
    fn leave_open(&mut self, rule: &Rule, amount: u64, estimated: bool) {
        let (cost, stream) = match &rule.cost {
            Cost::Of { attribute, stream, .. } if estimated => (Some(attribute.name.clone()), *stream),
            _ => (None, None),
        };
        let (count, clear) = (rule.count.clone(), rule.clear_on_success);
        let charged = Charged { counters: Vec::new(), spared: Vec::new(), amount, at: 0, cost, stream, count, clear };
        self.unsettled.push((self.subjects.len(), charged));
    }

    /// The charges of an admitted plan that a settlement may change.
    pub(super) fn take_dues(&mut self, outcome: &Outcome) -> Vec<Due> {
        let (mut groups, counters) = (self.plan.groups().enumerate(), self.plan.counters());
        let tally = |id: CounterId| Some(Tally::of(&counters[id.index()])).filter(|tally| !tally.is_slots());
        let complete = |(position, mut charged): (usize, Charged)| {
            let (_, (_, options)) = groups.find(|(index, _)| *index == position)?;
            let Choice::Option(index) = outcome.choices[position] else { return None };
            charged.at = outcome.now;
            charged
                .counters
                .extend(options.get(index as usize).charges.iter().filter_map(|charge| tally(charge.counter)));
            if charged.clear {
                let all =
                    options.iter().flat_map(|option| option.conditions()).filter_map(|charge| tally(charge.counter));
                charged.spared = all.filter(|tally| !charged.counters.contains(tally)).collect();
            }
            (!charged.counters.is_empty() || !charged.spared.is_empty()).then_some(Due::Charged(charged))
        };
        self.unsettled.drain(..).filter_map(complete).collect()
    }
}
