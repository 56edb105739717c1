//! Tells a key that the application vouches for from one that the sender chooses.

use crate::policy::{
    Rule,
    attribute::{Attribute, Source, is_built_in},
    view::RequestView,
};

/// Whether the rule's key for this request holds only what the application or `identity:` says. The sender chooses its
/// own address, path and headers, and the user of a sign-in that may fail.
#[inline]
pub(super) fn is_verified(rule: &Rule, view: &RequestView<'_>) -> bool {
    let is_vouched_for = |attribute: &Attribute| match attribute.source {
        Source::User => view.user().is_some(),
        Source::Tier | Source::Node => true,
        Source::Request | Source::Identity => !is_built_in(&attribute.name) && view.value(attribute, &[]).is_some(),
        Source::Address | Source::Path | Source::Capture | Source::Cost | Source::Alias | Source::Body => false,
    };
    !rule.is_sign_in() && rule.key.iter().all(is_vouched_for)
}
