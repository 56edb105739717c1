//! Finds the client that an operator means, and lists those that have bans and overrides.

use std::{cmp::Reverse, iter::once_with, sync::Arc};

use foldhash::HashSet;
use weirgate_core::Micros;

use super::{
    reports::{Ban, Override, expires_ms},
    target::{ResolvedTarget, Target, pseudonym_under},
};
use crate::{
    Error, Reply, Request, Rule,
    limiter::{effective::AdminOverride, planner::Planner, reputation::ReputationTracker},
    observe::{ClientKey, Observer, Pseudonym},
    parse_address, parse_range,
    store::Store,
};

pub(crate) struct Directory {
    store: Arc<dyn Store>,
    planner: Arc<Planner>,
    reputation: Arc<ReputationTracker>,
    observer: Arc<Observer>,
}

impl Directory {
    pub(in crate::limiter) fn new(
        store: Arc<dyn Store>,
        planner: Arc<Planner>,
        reputation: Arc<ReputationTracker>,
        observer: Arc<Observer>,
    ) -> Self {
        Self { store, planner, reputation, observer }
    }

    /// Calls `act` with the target, and with the rule of this name.
    pub(super) fn with_target<T>(
        &self,
        target: &Target<'_>,
        rule: Option<&str>,
        act: impl for<'a> FnOnce(&ResolvedTarget<'a>, Option<&'a Rule>) -> Result<Reply<Result<T, Error>>, Error>,
    ) -> Reply<Result<T, Error>> {
        let start = || {
            let policy = self.planner.policy();
            let named = rule.map(|name| policy.named_rule(name)).transpose().map_err(Error::Input)?;
            let (request, by_pseudonym) = match *target {
                Target::Value(text) if parse_address(text).is_some() => (Request::new().with("ip", text), None),
                Target::Value(text) if text.contains('/') && parse_range(text).is_some() => {
                    let advice = "that is a range of addresses: name one, or list it in the policy's `block`";
                    return Err(Error::Input(advice.into()));
                }
                Target::Value(text) => (self.request_with_key(rule, text), None),
                Target::Attributes(request) => (request.clone(), None),
                Target::Pseudonym(pseudonym) => (Request::new(), Some(self.find(pseudonym)?)),
            };
            let mut evaluation = self.planner.evaluate(&policy, &request);
            evaluation.read_reputation();
            if evaluation.view.client().is_none() && evaluation.view.has_bad_address() {
                return Err(Error::Input("`ip` is not one IP address".into()));
            }
            act(&ResolvedTarget { evaluation, by_pseudonym }, named)
        };
        start().unwrap_or_else(|error| Reply::now(Err(error)))
    }

    /// A request that has `value` as the first attribute of the rule's key, or else as its user.
    pub fn request_with_key<'a>(&self, rule: Option<&str>, value: &'a str) -> Request<'a> {
        let policy = self.planner.policy();
        let attribute = rule.and_then(|name| policy.rule(name)?.key().next()).unwrap_or("user");
        Request::new().with(attribute.to_owned(), value)
    }

    /// A pseudonym cannot be reversed, so it is compared with that of each client that is remembered.
    fn find(&self, pseudonym: Pseudonym) -> Result<ClientKey, Error> {
        let policy = self.planner.policy();
        let overridden = policy.0.overrides.values().map(|found| found.client.clone());
        let banned = once_with(|| self.reputation.bans(&policy)).flatten().map(|(client, _)| client);
        // The recent clients come first, as there may be a million of the others.
        let mut remembered = self.observer.recent_clients(self.store.now()).chain(overridden).chain(banned);
        let found = remembered.find(|client| client.pseudonym() == pseudonym);
        found.ok_or_else(|| Error::Input(format!("this node has not lately seen {pseudonym}")))
    }

    pub fn pseudonyms(&self, target: &Target<'_>) -> Result<Vec<Pseudonym>, Error> {
        let listed = self.with_target(target, None, |resolved, _| {
            let rules = resolved.rules(None)?;
            // A bare name is taken for a user's, which is a wrong guess if the policy counts by other keys.
            if matches!(target, Target::Value(_)) && rules.is_empty() && resolved.keyed_rules().next().is_some() {
                return Err(resolved.no_rule());
            }
            let callers = resolved.user_and_address().into_iter().flatten();
            let callers = callers.map(|subject| ClientKey::user_or_address(subject).pseudonym());
            let counted = rules.into_iter().filter_map(|(rule, subject)| pseudonym_under(rule, subject));
            let mut seen = HashSet::default();
            let pseudonyms: Vec<_> = callers.chain(counted).filter(|pseudonym| seen.insert(*pseudonym)).collect();
            if pseudonyms.is_empty() { Err(resolved.no_rule()) } else { Ok(Reply::now(Ok(pseudonyms))) }
        });
        listed.wait()
    }

    pub fn bans(&self) -> Vec<Ban> {
        list_bans(self.reputation.bans(&self.planner.policy()))
    }

    pub(super) fn bans_of(&self, target: &ResolvedTarget<'_>) -> Vec<Ban> {
        list_bans(target.bannable().into_iter().filter_map(|client| {
            let until = self.reputation.banned_until(target.evaluation.policy, &client)?;
            Some((client, until))
        }))
    }

    pub fn overrides(&self) -> Vec<Override> {
        let (policy, now) = (self.planner.policy(), self.store.now());
        let live = policy.0.overrides.values().filter(|found| found.expires_at > now);
        let mut overrides: Vec<_> = live.map(describe_override).collect();
        overrides.sort_unstable_by_key(|listed| (listed.rule, listed.client));
        overrides
    }
}

pub(super) fn describe_override(found: &AdminOverride) -> Override {
    let (client, limit) = (found.client.pseudonym(), found.adjusted.adjustment.to_string());
    Override { client, rule: found.rule, limit, expires_ms: expires_ms(found.expires_at) }
}

/// The longest first. A client that is banned in several options is listed once.
pub(super) fn list_bans(bans: impl IntoIterator<Item = (ClientKey, Micros)>) -> Vec<Ban> {
    let mut bans: Vec<_> = bans.into_iter().map(|(client, until)| (Reverse(until), client.pseudonym())).collect();
    bans.sort_unstable();
    let mut listed = HashSet::default();
    bans.retain(|(_, client)| listed.insert(*client));
    bans.into_iter().map(|(Reverse(until), client)| Ban { client, expires_ms: expires_ms(until) }).collect()
}
