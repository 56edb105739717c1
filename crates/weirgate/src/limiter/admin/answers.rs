//! What the changes that an operator makes return. These serialize as the admin API's JSON.

use serde::Serialize;
use weirgate_core::Unit;

use super::{
    interpretation::Interpretation,
    reports::{Ban, Override},
};
use crate::observe::Pseudonym;

/// A client's counters under one rule, which were reset or refunded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cleared {
    /// The rule's name.
    pub rule: &'static str,
    /// `None` if the rule's key is `global`.
    pub client: Option<Pseudonym>,
    /// The client's name, if it may be shown.
    pub name: Option<String>,
    /// Whether anything was in use. If not, nothing changed.
    pub was_used: bool,
}

/// The result of [`Limiter::reset`](crate::Limiter::reset).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ResetAnswer {
    /// One for each rule.
    pub reset: Vec<Cleared>,
    /// It has matched if a counter was in use.
    #[serde(flatten)]
    pub interpretation: Interpretation,
}

/// The result of [`Limiter::refund`](crate::Limiter::refund).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RefundAnswer {
    /// One for each rule.
    pub refunded: Vec<Cleared>,
    /// It has matched if a counter was in use.
    #[serde(flatten)]
    pub interpretation: Interpretation,
}

/// The result of [`Limiter::ban_target`](crate::Limiter::ban_target).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct BanAnswer {
    /// The ban that is now in force.
    pub ban: Ban,
    /// The one that it replaced.
    pub replaced: Option<Ban>,
    /// False if the store is memory, so that a restart will lose it.
    pub durable: bool,
    /// It has matched if the client has a counter in use or a ban, or was seen in the last few minutes.
    #[serde(flatten)]
    pub interpretation: Interpretation,
}

/// The result of [`Limiter::unban_target`](crate::Limiter::unban_target).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UnbanAnswer {
    /// The bans that were lifted. For an hour, banning one's `client` until its `expires_ms` restores it.
    pub lifted: Vec<Ban>,
    /// It has matched if a ban was lifted.
    #[serde(flatten)]
    pub interpretation: Interpretation,
}

/// The result of [`Limiter::override_target`](crate::Limiter::override_target).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OverrideAnswer {
    /// The override that is now in force.
    #[serde(rename = "override")]
    pub set: Override,
    /// The one that it replaced.
    pub replaced: Option<Override>,
    /// All the limits that the client now has under the rule. Empty if it is unlimited.
    pub limits: Vec<ResultingLimit>,
    /// Those that it had, as far as that is known. Empty if it was unlimited.
    pub before: Vec<ResultingLimit>,
    /// False if the store is memory, so that a restart will lose it.
    pub durable: bool,
    /// It has matched if the client has a counter in use or an override, or was seen in the last few minutes.
    #[serde(flatten)]
    pub interpretation: Interpretation,
}

/// One of a client's limits under a rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ResultingLimit {
    /// Its name in headers.
    pub name: &'static str,
    /// Such as `100/minute` or `5 at once`.
    pub rate: String,
    /// Its capacity.
    pub limit: u64,
    /// What it counts.
    #[serde(skip_serializing_if = "Unit::is_not_money")]
    pub unit: Unit,
}

/// The result of [`Limiter::clear_target`](crate::Limiter::clear_target).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ClearAnswer {
    /// The override that was removed. For an hour, its `client` can be given it again.
    pub cleared: Option<Override>,
    /// It has matched if an override was removed.
    #[serde(flatten)]
    pub interpretation: Interpretation,
}
