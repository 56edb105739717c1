//! Several requests as one decision, as Envoy's descriptors are.

use std::borrow::Cow;

use foldhash::HashMap;
use smallvec::SmallVec;
use weirgate_core::{Algorithm, Decision, Limit, MAX_USE, Micros, Plan, Rate};

use super::{
    plan_builder::{Demand, PlanBuilder},
    planner::{Evaluation, RuleCost, Selection},
};
use crate::{
    Error, Request,
    policy::{intern_label, template::GroupTemplate},
};

/// One of the requests of [`Limiter::check_together`](crate::Limiter::check_together).
#[derive(Clone, Copy, Debug)]
pub struct Ask<'a> {
    /// Its attributes.
    pub request: &'a Request<'a>,
    /// Whether its cost is given back, not charged.
    pub refund: bool,
    /// A rate in place of those of each rule that matches.
    pub limit: Option<Rate>,
}

/// The result of [`Limiter::check_together`](crate::Limiter::check_together).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Together {
    /// The one decision for all of the requests.
    pub decision: Decision,
    /// For each ask, the places in `decision.limits` of the limits that applied to it.
    pub limits_of: Vec<SmallVec<[usize; 2]>>,
    /// The ask that was blocked or banned, if one was.
    pub blocked: Option<usize>,
}

impl Together {
    pub(super) fn new(mut decision: Decision, asks_of_groups: &[AskIndices], asks: usize) -> Self {
        let mut limits_of = vec![SmallVec::new(); asks];
        for (place, limit) in decision.limits.iter().enumerate() {
            asks_of_groups[limit.group as usize].iter().for_each(|&ask| limits_of[ask].push(place));
        }
        if asks_of_groups.len() > 1 {
            number_repeated_names(&mut decision);
        }
        Self { decision, limits_of, blocked: None }
    }
}

type AskIndices = SmallVec<[usize; 2]>;

/// One group of the plan, and the asks that lead to it.
struct BatchGroup<'a> {
    selection: Selection<'a>,
    template: Cow<'a, GroupTemplate>,
    cost: RuleCost,
    refund: bool,
    asks: AskIndices,
}

/// Collects the groups of several requests, and merges those that have the same counters.
#[derive(Default)]
pub(super) struct Batch<'a> {
    groups: Vec<BatchGroup<'a>>,
    /// By the key of the first counter, and whether it is refunded. It lags one ask behind `groups`: an ask
    /// cannot repeat its own counters, and so a batch of one never allocates it.
    places: HashMap<(u128, bool), usize>,
}

impl<'a> Batch<'a> {
    pub fn add(&mut self, evaluation: &'a Evaluation<'_>, ask: &Ask<'_>, index: usize) -> Result<(), Error> {
        let key_of = |BatchGroup { selection, template, refund, .. }: &BatchGroup<'_>| {
            // An unlimited client has no counters.
            let family = template.counters.first().map_or(selection.rule.credit_family, |counter| counter.family);
            (family.key(selection.subject), *refund)
        };
        let indexed = self.places.len();
        self.places.extend(self.groups[indexed..].iter().map(key_of).zip(indexed..));
        evaluation.each_rule(|rule| {
            evaluation.select_to_charge(rule, |&selection| {
                let template = match ask.limit.filter(|_| !selection.is_unlimited()) {
                    Some(rate) => Cow::Owned(rule.template_for(rate).map_err(Error::Input)?),
                    None => Cow::Borrowed(selection.template),
                };
                let group = BatchGroup {
                    selection,
                    template,
                    cost: evaluation.cost(rule)?,
                    refund: ask.refund,
                    asks: [index][..].into(),
                };
                match self.places.get(&key_of(&group)).map(|&place| &mut self.groups[place]) {
                    Some(known) => {
                        known.cost = std::cmp::max_by_key(group.cost, known.cost, |cost| cost.amount);
                        known.asks.push(index);
                    }
                    None => self.groups.push(group),
                }
                Ok(())
            })
        })
    }

    /// A plan that charges every cost, whether or not it fits.
    pub fn forced_plan(&self, evaluations: &[Evaluation<'_>]) -> Plan {
        let mut builder = PlanBuilder::default();
        for BatchGroup { selection, template, cost, asks, .. } in self.groups.iter().filter(|group| !group.refund) {
            let charge = Demand::Force(cost.amount.min(MAX_USE) as i64);
            builder.add_group(&evaluations[asks[0]], &Selection { template, ..*selection }, |it| {
                if it.is_slots() { Demand::Nothing } else { charge }
            });
        }
        builder.plan
    }

    /// Adds the groups to a plan, and returns the asks that lead to each. There is an evaluation for each ask.
    pub fn plan(mut self, builder: &mut PlanBuilder, evaluations: &[Evaluation<'_>]) -> SmallVec<[AskIndices; 4]> {
        if let Some(timeout) = builder.plan.patience {
            self.groups.iter_mut().for_each(|group| shorten_queue(&mut group.template, timeout));
        }
        for BatchGroup { selection, template, cost, refund, asks } in &self.groups {
            let selection = Selection { template, ..*selection };
            if *refund {
                let cost = -(cost.amount.min(MAX_USE) as i64);
                builder.add_group(&evaluations[asks[0]], &selection, |template| {
                    if template.is_slots() { Demand::Nothing } else { Demand::Fit(cost) }
                });
            } else {
                builder.add(&evaluations[asks[0]], &selection, *cost);
            }
        }
        self.groups.into_iter().map(|group| group.asks).collect()
    }
}

/// A request that cannot wait for its turn in a leaky bucket must not join the queue.
fn shorten_queue(template: &mut Cow<'_, GroupTemplate>, longest_wait: Micros) {
    let Some(Limit { algorithm, count, period, capacity }) = template.counters.first().map(|it| it.limit) else {
        return;
    };
    let drained = u128::from(count) * u128::from(longest_wait) / u128::from(period.micros);
    if algorithm == Algorithm::LeakyBucket && drained < capacity.into() {
        template.to_mut().counters[0].limit.capacity = drained as u64;
    }
}

/// One rule may apply to several keys of a call, and names in a header must differ.
fn number_repeated_names(decision: &mut Decision) {
    for place in (1..decision.limits.len()).rev() {
        let limit = decision.limits[place];
        if let earlier @ 1.. = decision.limits[..place].iter().filter(|other| other.name == limit.name).count() {
            decision.limits[place].name = intern_label(&format!("{}:{}", limit.name, earlier + 1), limit.unit).name;
        }
    }
}
