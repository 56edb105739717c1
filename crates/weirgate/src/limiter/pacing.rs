//! Charges a body chunk by chunk, as it flows.

use std::{sync::Arc, time::Duration};

use weirgate_core::{Limit, MILLISECOND, Micros, Plan, Rate, report};

use super::{
    plan_builder::{Demand, PlanBuilder},
    planner::{Planner, Selection},
};
use crate::{Direction, Reply, Request, policy::rule::Cost, store::Store};

/// A chunk is at most what the slowest limit passes in this time, so that streams share a limit evenly.
const CHUNK_TIME: Micros = 20 * MILLISECOND;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// What a stream may do next: sleep, send, and ask again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    /// How much it may send, which may be 0.
    pub bytes: u64,
    /// How long it must sleep first.
    pub wait: Duration,
}

/// Paces the bodies of one request.
pub(super) struct Pacer {
    pub planner: Arc<Planner>,
    pub store: Arc<dyn Store>,
    pub request: Request<'static>,
}

impl Pacer {
    /// Returns `None` if no rule counts this body.
    pub fn charge(&self, direction: Direction, wanted: u64) -> Option<Reply<Option<Pace>>> {
        let (plan, bytes) = self.plan_chunk(direction, wanted)?;
        Some(self.store.apply(&plan).map(move |outcome| {
            let Ok(outcome) = outcome else { return Some(Pace { bytes: 0, wait: PAUSE_AFTER_FAILURE }) };
            let decision = report(&plan, &outcome);
            let wait = Duration::from_millis(decision.retry_after_ms? + decision.delay_ms);
            Some(Pace { bytes: if decision.allowed { bytes } else { 0 }, wait })
        }))
    }

    /// Plans afresh each time, so that a long download follows reloads and load.
    fn plan_chunk(&self, direction: Direction, wanted: u64) -> Option<(Plan, u64)> {
        let (policy, mut selections) = (self.planner.policy(), Vec::new());
        let mut evaluation = self.planner.evaluate(&policy, &self.request);
        evaluation.screen();
        // The request was valid when it was admitted. A rule that a reload has added since cannot refuse it now.
        let _ = evaluation.each_rule(|rule| {
            if matches!(rule.cost, Cost::Of { stream, .. } if stream == Some(direction))
                && evaluation.cost(rule).is_ok_and(|cost| cost.estimated)
            {
                // The items of a batch may lead to the same counters, which are charged once.
                let is_same = |a: &Selection<'_>, b: &Selection<'_>| {
                    (a.rule.group.tag, a.subject) == (b.rule.group.tag, b.subject)
                };
                let _ = evaluation.select_to_charge(rule, |new| {
                    if !selections.iter().any(|known| is_same(known, new)) {
                        selections.push(*new);
                    }
                    Ok(())
                });
            }
            Ok(())
        });
        let enforced = selections.iter().filter(|selection| !selection.rule.is_shadow());
        let limits = enforced.flat_map(|selection| {
            let paced =
                selection.template.counters.iter().filter(|template| !template.is_slots() && template.is_paced());
            paced.map(|template| selection.counter(template).limit)
        });
        let bytes = limits.filter(|limit| !limit.is_closed()).map(largest_chunk).fold(wanted, u64::min);

        let mut builder = PlanBuilder::default();
        for selection in &selections {
            builder.add_group(&evaluation, selection, |template| match template {
                _ if template.is_slots() => Demand::Nothing,
                _ if template.is_paced() => Demand::Fit(bytes as i64),
                _ => Demand::Force(bytes as i64),
            });
        }
        (!selections.is_empty()).then_some((builder.plan, bytes))
    }
}

fn largest_chunk(limit: Limit) -> u64 {
    Rate::new(limit.count, limit.period).within(CHUNK_TIME).min(limit.capacity).max(1)
}
