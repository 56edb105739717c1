//! Charges a body piece by piece, as it flows.

use std::time::Duration;

use weirgate_core::{Limit, MILLISECOND, Micros, Plan, Rate, report};

use super::{
    Hold,
    draft::{Demand, Draft},
    planner::Planner,
};
use crate::{
    Reply,
    policy::{Direction, rule::Cost},
};

/// A piece is at most what the slowest limit passes in this time, so that streams take turns.
const PIECE_TIME: Micros = 20 * MILLISECOND;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// What a stream may do next: sleep for `wait`, send `bytes`, which may be 0, and ask again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    pub bytes: u64,
    pub wait: Duration,
}

impl Hold {
    /// Asks to send up to `wanted` bytes of a body, and charges those that are granted. `None` means that no wait can
    /// help, because a limit is 0.
    pub fn pace(&self, direction: Direction, wanted: u64) -> Reply<Option<Pace>> {
        self.withdraw_estimate(direction);
        let Some((plan, bytes)) = self.plan_piece(direction, wanted) else {
            return Reply::now(Some(Pace { bytes: wanted, wait: Duration::ZERO }));
        };
        self.limiter.0.store.apply(&plan).map(move |outcome| {
            let Ok(outcome) = outcome else { return Some(Pace { bytes: 0, wait: PAUSE_AFTER_FAILURE }) };
            let decision = report(&plan, &outcome);
            let wait = Duration::from_millis(decision.retry_after_ms? + decision.delay_ms);
            Some(Pace { bytes: if decision.allowed { bytes } else { 0 }, wait })
        })
    }

    /// Plans afresh each time, so that a long download follows reloads and load.
    fn plan_piece(&self, direction: Direction, wanted: u64) -> Option<(Plan, u64)> {
        let (shared, mut selections) = (&self.limiter.0, Vec::new());
        let live = shared.live.load();
        let mut planner = Planner::new(shared, &live, self.stream.as_ref()?);
        planner.screen();
        // The request was valid when it was admitted. A rule that a reload has added since cannot refuse it now.
        let _ = planner.each_rule(|rule| {
            if matches!(rule.cost, Cost::Of { stream, .. } if stream == Some(direction))
                && planner.price(rule).is_ok_and(|price| price.estimated)
            {
                selections.extend(planner.select(rule).ok().flatten());
            }
            Ok(())
        });
        let enforced = selections.iter().filter(|selection| !selection.rule.is_shadow());
        let limits = enforced.flat_map(|selection| {
            let paced = selection.recipe.meters.iter().filter(|meter| !meter.is_slots() && meter.is_paced());
            paced.map(|meter| selection.counter(meter).limit)
        });
        let bytes = limits.filter(|limit| !limit.is_closed()).map(largest_piece).fold(wanted, u64::min);

        let mut draft = Draft::default();
        for selection in &selections {
            draft.add_group(selection, |meter| match meter {
                _ if meter.is_slots() => Demand::Nothing,
                _ if meter.is_paced() => Demand::Fit(bytes as i64),
                _ => Demand::Force(bytes as i64),
            });
        }
        (!selections.is_empty()).then_some((draft.plan, bytes))
    }
}

fn largest_piece(limit: Limit) -> u64 {
    Rate::new(limit.count, limit.period).within(PIECE_TIME).min(limit.capacity).max(1)
}
