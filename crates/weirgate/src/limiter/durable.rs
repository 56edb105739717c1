//! Which counters a store should keep from eviction: long quotas that no stranger can make more of.

use super::verified_key::is_verified;
use crate::{
    policy::{Rule, template::CounterTemplate, view::RequestView},
    store::DURABLE_PERIOD,
};

#[inline]
pub(super) fn is_long_quota(template: &CounterTemplate) -> bool {
    template.limit.period.micros >= DURABLE_PERIOD && !template.is_slots()
}

/// Whether the rule's key for this request is everyone's, or is verified and belongs to a user.
pub(super) fn has_known_key(rule: &Rule, view: &RequestView<'_>) -> bool {
    rule.key.is_empty() || (view.user().is_some() && is_verified(rule, view))
}
