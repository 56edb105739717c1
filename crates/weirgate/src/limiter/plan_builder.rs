//! Turns the rules that apply to a request into a plan, and notes what it will have to settle if it is admitted.

use smallvec::SmallVec;
use weirgate_core::{Charge, Choice, CounterId, MAX_USE, Outcome, Plan};

use super::{
    pending::{Pending, PendingCharge, PendingSlots, SavedCounter},
    planner::{Evaluation, RuleCost, Selection},
};
use crate::{
    Request,
    policy::{Rule, rule::Cost, template::CounterTemplate},
};

#[derive(Default)]
pub(super) struct PlanBuilder {
    pub plan: Plan,
    /// Whose counters each group has; `None` if they are everyone's.
    pub subjects: SmallVec<[Option<u128>; 4]>,
    /// The slots that the request takes and must free.
    pub slots: Option<PendingSlots>,
    /// Charges that may change, each with its group. Their counters depend on the option that is chosen.
    pub unsettled: Vec<(usize, PendingCharge)>,
    /// The client whose reputation score the request may raise.
    pub scored_client: Option<u128>,
    /// The request, if its body is to be paced.
    pub paced_request: Option<Box<Request<'static>>>,
}

/// What a rule does to one of its counters.
#[derive(Clone, Copy)]
pub(super) enum Demand {
    /// A cost that must fit.
    Fit(i64),
    /// A cost that is charged even if it does not fit.
    Force(i64),
    /// A slot for this holder.
    Slot(u64),
    Nothing,
}

impl PlanBuilder {
    /// For a plan that is already complete. The key of each group's first counter is taken as its subject.
    pub fn from_plan(plan: Plan) -> Self {
        let first_counters = plan.groups().map(|(_, options)| Some(options.iter().next()?.charges.first()?.counter));
        let subjects = first_counters.map(|id| Some(plan.counters()[id?.index()].key)).collect();
        Self { plan, subjects, ..Self::default() }
    }

    /// Whether a rule counts the bytes of a body.
    #[inline]
    pub fn has_stream(&self) -> bool {
        self.unsettled.iter().any(|(_, pending)| pending.stream.is_some())
    }

    /// Adds a rule at its cost. The plan must not yet have this rule for this subject.
    #[inline]
    pub fn add(&mut self, evaluation: &Evaluation<'_>, selection: &Selection<'_>, cost: RuleCost) {
        let (rule, amount) = (selection.rule, cost.amount.min(MAX_USE));
        if cost.estimated || rule.count.is_some() || rule.clear_on_success {
            self.leave_open(rule, amount, cost.estimated);
        }
        if selection.template.is_plain() && !rule.group.shadow {
            self.subjects.push(selection.own_subject());
            return self.plan.require(rule.group, selection.counter(&selection.template.counters[0]), amount);
        }
        let holder = if rule.concurrency().is_some() { self.holder(evaluation, selection) } else { 0 };
        self.add_group(
            selection,
            |template| if template.is_slots() { Demand::Slot(holder) } else { Demand::Fit(amount as i64) },
        );
    }

    #[inline(never)]
    pub fn add_group(&mut self, selection: &Selection<'_>, demand: impl Fn(&CounterTemplate) -> Demand) {
        let (rule, plan) = (selection.rule, &mut self.plan);
        let mut charges = SmallVec::<[Option<Charge>; 8]>::new();
        for template in &selection.template.counters {
            let mut counter = selection.counter(template);
            let (cost, forced) = match demand(template) {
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
        for option in &selection.template.options {
            if option.degraded {
                plan.degraded_option()
            } else {
                plan.option()
            };
            for &(index, forced) in &option.charges {
                if let Some(charge) = charges[index] {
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
    fn holder(&mut self, evaluation: &Evaluation<'_>, selection: &Selection<'_>) -> u64 {
        evaluation.distinct_holder(selection.rule).unwrap_or_else(|| {
            let slots = self.slots.get_or_insert_with(|| PendingSlots {
                holder: evaluation.new_holder(),
                counters: Vec::new(),
                at: 0,
            });
            let counters = selection.template.counters.iter().filter(|template| template.is_slots());
            slots.counters.extend(counters.map(|template| SavedCounter::of(&selection.counter(template))));
            slots.holder
        })
    }

    #[inline(never)]
    fn leave_open(&mut self, rule: &Rule, amount: u64, estimated: bool) {
        let (cost, stream) = match &rule.cost {
            Cost::Of { attribute, stream, .. } if estimated => (Some(attribute.name.clone()), *stream),
            _ => (None, None),
        };
        let (count, clear_on_success) = (rule.count.clone(), rule.clear_on_success);
        let pending = PendingCharge { amount, cost, stream, count, clear_on_success, ..PendingCharge::default() };
        self.unsettled.push((self.subjects.len(), pending));
    }

    /// The charges of an admitted plan that a settlement may change.
    pub fn take_pending_charges(&mut self, outcome: &Outcome) -> Vec<Pending> {
        let (mut groups, counters) = (self.plan.groups().enumerate(), self.plan.counters());
        let saved = |id: CounterId| Some(SavedCounter::of(&counters[id.index()])).filter(|saved| !saved.is_slots());
        let complete = |(position, mut pending): (usize, PendingCharge)| {
            let (_, (_, options)) = groups.find(|(index, _)| *index == position)?;
            let Choice::Option(index) = outcome.choices[position] else { return None };
            pending.at = outcome.now;
            let chosen = options.get(index as usize);
            pending.counters.extend(chosen.charges.iter().filter_map(|charge| saved(charge.counter)));
            if pending.clear_on_success {
                let all =
                    options.iter().flat_map(|option| option.conditions()).filter_map(|charge| saved(charge.counter));
                pending.uncharged = all.filter(|saved| !pending.counters.contains(saved)).collect();
            }
            (!pending.counters.is_empty() || !pending.uncharged.is_empty()).then_some(Pending::Charged(pending))
        };
        self.unsettled.drain(..).filter_map(complete).collect()
    }
}
