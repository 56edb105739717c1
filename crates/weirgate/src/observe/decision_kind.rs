//! The `outcome` label.

use serde::{Deserialize, Serialize};
use weirgate_core::{Algorithm, Choice, Decision, Group, Options, Outcome, Plan, Refusal};

/// What became of a request, as a whole or under one rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DecisionKind {
    /// Admitted at once.
    #[default]
    Allowed,
    /// Admitted after a wait in a leaky bucket.
    Delayed,
    /// Admitted past the limit, and flagged.
    Degraded,
    /// Admitted because the store failed, and the rule says `allow`.
    Unchecked,
    /// Over a limit.
    Refused,
    /// A shadow rule would have refused it.
    Shadow,
    /// Refused because the store failed, and the rule says `deny`.
    Unavailable,
    /// The policy's `block` matches.
    Blocked,
    /// The client is banned.
    Banned,
    /// The policy requires a credential, and the request has no valid one.
    Unauthenticated,
}

impl DecisionKind {
    pub(super) const COUNT: usize = Self::Unauthenticated as usize + 1;

    pub(super) const OF_REQUESTS: [Self; 8] = [
        Self::Allowed,
        Self::Delayed,
        Self::Degraded,
        Self::Refused,
        Self::Unavailable,
        Self::Blocked,
        Self::Banned,
        Self::Unauthenticated,
    ];

    pub(super) const OF_RULES: [Self; 7] =
        [Self::Allowed, Self::Delayed, Self::Degraded, Self::Unchecked, Self::Refused, Self::Shadow, Self::Unavailable];

    /// Its name in metrics, logs and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Delayed => "delayed",
            Self::Degraded => "degraded",
            Self::Unchecked => "unchecked",
            Self::Refused => "refused",
            Self::Shadow => "shadow",
            Self::Unavailable => "unavailable",
            Self::Blocked => "blocked",
            Self::Banned => "banned",
            Self::Unauthenticated => "unauthenticated",
        }
    }

    /// What became of a request as a whole.
    #[inline]
    pub fn of(decision: &Decision) -> Self {
        match decision.refusal {
            None if decision.degraded => Self::Degraded,
            None if decision.delay_ms > 0 => Self::Delayed,
            None => Self::Allowed,
            Some(refusal) => Self::of_refusal(refusal),
        }
    }

    #[inline(never)] // Inlined, it makes every decision jump through a table, at 2% of its time.
    fn of_refusal(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Limited => Self::Refused,
            Refusal::Unavailable => Self::Unavailable,
            Refusal::Blocked => Self::Blocked,
            Refusal::Banned => Self::Banned,
            Refusal::Unauthenticated => Self::Unauthenticated,
        }
    }

    /// What each group would have decided alone.
    pub(crate) fn of_groups<'a>(plan: &'a Plan, outcome: &'a Outcome) -> impl Iterator<Item = (&'a Group, Self)> {
        let groups = plan.groups().zip(&outcome.choices);
        groups.map(|((group, options), choice)| match *choice {
            Choice::Option(index) => (group, Self::of_option(group, options, index as usize, plan, outcome)),
            Choice::Refused => (group, Self::Refused),
            Choice::Unchecked => (group, Self::Unchecked),
            Choice::Unavailable => (group, Self::Unavailable),
        })
    }

    fn of_option(group: &Group, options: Options<'_>, index: usize, plan: &Plan, outcome: &Outcome) -> Self {
        if group.shadow {
            return if index > 0 && index + 1 == options.iter().len() { Self::Shadow } else { Self::Allowed };
        }
        let chosen = options.get(index);
        let mut delays = chosen.conditions().filter_map(|charge| {
            let (limit, reading) =
                (&plan.counters()[charge.counter.index()].limit, &outcome.readings[charge.counter.index()]);
            (limit.algorithm == Algorithm::LeakyBucket).then(|| reading.delay(limit, charge.cost, outcome.now))
        });
        match chosen.degraded {
            _ if chosen.over_limit => Self::Refused,
            true => Self::Degraded,
            false if delays.any(|delay| delay > 0) => Self::Delayed,
            false => Self::Allowed,
        }
    }

    /// Whether it refuses the request, or would if its rule were not a shadow.
    pub(super) fn is_refusal(self) -> bool {
        self >= Self::Refused
    }
}

impl From<DecisionKind> for &'static str {
    fn from(outcome: DecisionKind) -> Self {
        outcome.name()
    }
}
