//! What a decision does about a key that the application has not answered for.

use std::sync::{Arc, OnceLock};

use weirgate_core::{Decision, Micros, Refusal};

use crate::{
    Policy, Reply, Request,
    identity::Lookups,
    policy::view::RequestView,
    request::{Answer, LookupState},
    store::Store,
};

/// The name in `denied_by` of a refusal for want of a credential, or of an answer about one.
pub(super) const IDENTITY: &str = "identity";

const RETRY_AFTER_MS: u64 = 1_000;

/// The decision, if the request is itself a question, or cannot be decided before one has been asked.
#[inline]
pub(super) fn screen_lookup(policy: &Policy, view: &RequestView<'_>, store: &dyn Store) -> Option<Decision> {
    let is_held_up = match &view.identity()?.lookup {
        LookupState::Unused | LookupState::Answered(_) => false,
        LookupState::OwnQuestion => return Some(Decision::allow(store.now())),
        // As anonymous, a customer could escape its quota by sending the header.
        LookupState::ForeignQuestion => !policy.exempt.must_fit(view),
        LookupState::Awaited(_) => awaited(policy, view).is_some(),
    };
    is_held_up.then(|| Decision::refuse(Refusal::Unavailable, "lookup", Some(RETRY_AFTER_MS), store.now()))
}

/// An exempt request waits too, since its upstream is told who sent it. But one for the lookup's own path may be a
/// question whose signature a gateway has not passed on.
fn awaited<'v>(policy: &Policy, view: &'v RequestView<'_>) -> Option<&'v Arc<OnceLock<Answer>>> {
    let (lookup, LookupState::Awaited(answer)) = (policy.clients.lookup()?, &view.identity()?.lookup) else {
        return None;
    };
    let may_be_question = || lookup.is_path_of(view.request()) && policy.exempt.must_fit(view);
    (answer.get().is_none() && !may_be_question()).then_some(answer)
}

pub(super) fn look_up(
    policy: &Policy,
    view: &RequestView<'_>,
    lookups: &Lookups,
    patience: Option<Micros>,
) -> Option<Reply<Request<'static>>> {
    let (slot, request) = (awaited(policy, view)?.clone(), view.snapshot());
    Some(lookups.ask(policy.clients.lookup()?, &request, view.address_part(), patience).map(move |answer| {
        slot.get_or_init(|| answer);
        request
    }))
}

/// Whether the application has not said if the request's key is a customer's.
pub(super) fn is_unanswered(view: &RequestView<'_>) -> bool {
    view.identity().is_some_and(|identified| matches!(identified.lookup.answer(), Some(Answer::Missing)))
}

/// The refusal of a request that lacks a required credential.
pub(super) fn refuse_unidentified(view: &RequestView<'_>, now: Micros) -> Decision {
    match is_unanswered(view) {
        true => Decision::refuse(Refusal::Unavailable, IDENTITY, Some(RETRY_AFTER_MS), now),
        false => Decision::refuse(Refusal::Unauthenticated, IDENTITY, None, now),
    }
}
