//! Plans a request whose body is a batch, as in JSON-RPC and GraphQL.

use foldhash::HashMap;
use weirgate_core::MAX_USE;

use super::{
    plan_builder::{Demand, PlanBuilder},
    planner::{Evaluation, RuleCost, Selection},
};
use crate::Error;

/// The items of a batch that lead to the same counters.
struct Share<'a> {
    selection: Selection<'a>,
    cost: RuleCost,
    first_item: usize,
}

/// Adds each rule once for each key, at the sum of its items' costs.
#[cold]
pub(super) fn plan_batch(evaluation: &Evaluation<'_>, builder: &mut PlanBuilder) -> Result<(), Error> {
    let (mut shares, mut places, mut holders) = (Vec::<Share<'_>>::new(), HashMap::default(), HashMap::default());
    evaluation.each_rule(|rule| {
        evaluation.select_to_charge(rule, |&selection| {
            let (key, holder) = ((rule.group.tag, selection.subject), evaluation.distinct_holder(rule));
            if *holders.entry(key).or_insert(holder) != holder && !rule.is_shadow() {
                return Err(Error::Input(format!("rule `{}` allows a batch one value of its `distinct`", rule.name())));
            }
            let cost = evaluation.cost(rule)?;
            let class = (!rule.classes.is_empty()).then_some(std::ptr::from_ref(selection.template));
            let place = *places.entry((key, class)).or_insert(shares.len());
            match shares.get_mut(place) {
                Some(Share { cost: sum, .. }) => {
                    *sum = RuleCost {
                        amount: sum.amount.saturating_add(cost.amount),
                        estimated: sum.estimated || cost.estimated,
                    };
                }
                None => shares.push(Share { selection, cost, first_item: evaluation.view.item.get() }),
            }
            Ok(())
        })
    })?;
    // A plain group must be the first to name its counter, which a class of the same rule names too.
    shares.sort_by_key(|share| (share.selection.rule.group.tag, !share.selection.template.is_plain()));
    for Share { selection, cost, first_item } in shares {
        let rule = selection.rule;
        evaluation.turn_to_item(first_item);
        // One status cannot say which of a batch's guesses were right, so a rule that counts failures keeps them all.
        if rule.key.iter().any(|attribute| attribute.is_folded && attribute.in_body) && rule.concurrency().is_none() {
            builder.add_group(evaluation, &selection, |_| Demand::Fit(cost.amount.min(MAX_USE) as i64));
        } else {
            builder.add(evaluation, &selection, cost);
        }
    }
    Ok(())
}
