//! A sample of refusals, as `tracing` events.

use foldhash::HashSet;
use parking_lot::Mutex;
use tracing::Level;
use weirgate_core::{Decision, Micros, SECOND};

use super::Ruling;
use super::pseudonym::Pseudonyms;

const TARGET: &str = "weirgate::refusal";
const PERIOD: Micros = 10 * SECOND;
const LINES_IN_PERIOD: usize = 50;

/// One rule's reason to turn a request away.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Objection {
    /// Absent if the rule's key is `global`.
    pub subject: Option<u128>,
    pub rule: &'static str,
    pub ruling: Ruling,
}

/// Logs each client and rule once in a period, so that a flood from one hides no other, and caps the lines in all.
#[derive(Default)]
pub(super) struct RefusalLog(Mutex<Period>);

#[derive(Default)]
struct Period {
    number: u64,
    logged: HashSet<Objection>,
}

impl RefusalLog {
    pub(super) fn write(&self, objection: Objection, decision: &Decision, pseudonyms: &Pseudonyms) {
        if !tracing::enabled!(target: TARGET, Level::INFO) || !self.has_room_for(objection, decision.now) {
            return;
        }
        let kind = pseudonyms.kind(objection.rule, objection.ruling);
        let limit = decision.limits.iter().find(|limit| limit.rule == objection.rule && limit.refused);
        tracing::info!(
            target: TARGET,
            outcome = objection.ruling.name(),
            rule = objection.rule,
            client = objection.subject.map(|subject| tracing::field::display(pseudonyms.of(subject, &kind))),
            limit = limit.map(|limit| limit.limit),
            retry_after_ms = limit.map_or(decision.retry_after_ms, |limit| limit.retry_after_ms),
            "refusal"
        );
    }

    fn has_room_for(&self, objection: Objection, now: Micros) -> bool {
        let mut period = self.0.lock();
        // A decision that comes a moment late must not start a period; a clock that steps far back must.
        if now / PERIOD > period.number || now / PERIOD + 1 < period.number {
            period.number = now / PERIOD;
            period.logged.clear();
        }
        period.logged.len() < LINES_IN_PERIOD && period.logged.insert(objection)
    }
}
