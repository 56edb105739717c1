//! How an operator names a client.

use super::{Limiter, Live, planner::Planner};
use crate::{
    Error, Request,
    key::Part,
    observe::{KeyKind, Pseudonym},
    parse_address, parse_range,
    policy::{Rule, attribute::Attribute},
};

/// The client that an operator means.
#[derive(Clone, Debug)]
pub enum Target<'a> {
    /// An address if it is one. Otherwise the first attribute of the key of the rule that is named, or else a user.
    Value(&'a str),
    /// The attributes that its requests have.
    Attributes(&'a Request<'a>),
    /// A client that this process has lately seen, or that has a ban or an override.
    Pseudonym(Pseudonym),
}

impl<'a> From<&'a str> for Target<'a> {
    fn from(text: &'a str) -> Self {
        text.parse().map_or(Self::Value(text.trim()), Self::Pseudonym)
    }
}

impl<'a> From<&'a Request<'a>> for Target<'a> {
    fn from(request: &'a Request<'a>) -> Self {
        Self::Attributes(request)
    }
}

/// A target, ready to be matched with the keys of rules.
pub(super) struct Found<'a> {
    /// It sees no attributes if the target is a pseudonym.
    pub planner: Planner<'a>,
    /// What is behind the pseudonym.
    pub recalled: Option<Identity>,
}

/// A client's subject, and what it is the hash of.
pub(super) type Identity = (u128, KeyKind);

impl<'a> Found<'a> {
    /// The subject under `key`, which is all or the start of the rule's, if the target says enough.
    pub(super) fn subject(&self, rule: &Rule, key: &[Attribute]) -> Option<u128> {
        if let Some((subject, kind)) = &self.recalled {
            return (*kind == KeyKind::of(key)).then_some(*subject);
        }
        let (facts, scope) = (&self.planner.facts, [rule.matcher.as_ref()]);
        let is_complete = key.iter().all(|attribute| facts.key_part(attribute, &scope).part() != Part::Missing);
        is_complete.then(|| facts.subject(key, &scope, &self.planner.shared.hasher))
    }

    /// The subjects that a ban can go by, each with its attribute.
    pub(super) fn callers(&self) -> Vec<(&'static str, u128)> {
        let (user, address) = match &self.recalled {
            // It may be either, and no user's hash is that of an address.
            Some((subject, kind)) if *kind == KeyKind::default() => (Some(*subject), Some(*subject)),
            Some(_) => (None, None),
            None => (self.planner.user_subject(), self.planner.address_subject()),
        };
        [("user", user), ("ip", address)].into_iter().filter_map(|(by, subject)| Some((by, subject?))).collect()
    }

    /// Every identity under which it may have a ban.
    pub(super) fn bannable(&self) -> Vec<Identity> {
        let reputation = self.planner.live.policy.reputation.as_ref();
        let reputed = self.planner.reputed_client().zip(reputation.map(|reputation| KeyKind::of(&reputation.key)));
        let callers = self.callers().into_iter().map(|(_, subject)| (subject, KeyKind::default()));
        let mut identities: Vec<_> = callers.chain(self.recalled.clone()).chain(reputed).collect();
        identities.sort_unstable();
        identities.dedup();
        identities
    }

    /// The named rule, or else each that counts this client on its own, with the subject under it.
    pub(super) fn rules(&self, named: Option<&'a Rule>) -> Result<Vec<(&'a Rule, u128)>, Error> {
        let Some(rule) = named else {
            let keyed = self.planner.live.policy.rules().filter(|rule| !rule.key.is_empty());
            return Ok(keyed.filter_map(|rule| Some((rule, self.subject(rule, &rule.key)?))).collect());
        };
        let subject =
            if rule.key.is_empty() { Some(self.planner.subject(rule)) } else { self.subject(rule, &rule.key) };
        Ok(vec![(rule, subject.ok_or_else(|| wrong_key(rule))?)])
    }
}

pub(super) fn wrong_key(rule: &Rule) -> Error {
    let key = rule.key().collect::<Vec<_>>().join(" and ");
    Error::Input(format!("rule `{}` counts by {key}, which that does not give", rule.name()))
}

impl Limiter {
    /// Calls `act` with the target, and with the rule of this name.
    pub(super) fn with_target<T>(
        &self,
        target: &Target<'_>,
        rule: Option<&str>,
        act: impl for<'a> FnOnce(&Found<'a>, Option<&'a Rule>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let live = self.0.live.load_full();
        let rule = rule.map(|name| live.policy.named_rule(name)).transpose()?;
        let (request, recalled) = match *target {
            Target::Value(text) if parse_address(text).is_some() => (Request::new().with("ip", text), None),
            Target::Value(text) if text.contains('/') && parse_range(text).is_some() => {
                return Err(Error::Input(
                    "that is a range of addresses: name one, or list it in the policy's `block`".into(),
                ));
            }
            Target::Value(text) => {
                (Request::new().with(rule.and_then(|rule| rule.key().next()).unwrap_or("user"), text), None)
            }
            Target::Attributes(request) => (request.clone(), None),
            Target::Pseudonym(pseudonym) => (Request::new(), Some(self.recall(&live, pseudonym)?)),
        };
        let mut planner = Planner::new(&self.0, &live, &request);
        planner.read_standing();
        if planner.facts.client().is_none() && planner.facts.has_bad_address() {
            return Err(Error::Input("`ip` is not one IP address".into()));
        }
        act(&Found { planner, recalled }, rule)
    }

    /// A pseudonym cannot be reversed, so it is compared with that of each client that is remembered.
    fn recall(&self, live: &Live, pseudonym: Pseudonym) -> Result<Identity, Error> {
        let (observer, policy) = (&self.0.observer, &live.policy);
        let banned = self.live_bans(policy).into_iter().map(|ban| ban.client);
        let overridden = self.live_overrides(policy).into_iter().map(|(client, ..)| client);
        let mut remembered = overridden.chain(banned).chain(observer.recent_clients(self.0.store.now()));
        let found = remembered.find(|(subject, kind)| observer.pseudonym(*subject, kind) == pseudonym);
        found.ok_or_else(|| Error::Input(format!("this node has not lately seen {pseudonym}")))
    }

    pub(super) fn pseudonym(&self, (subject, kind): &Identity) -> Pseudonym {
        self.0.observer.pseudonym(*subject, kind)
    }

    /// The pseudonyms that stand for a client in [`top_clients`](Self::top_clients) and in the log: one for each key
    /// that the target gives.
    pub fn pseudonyms<'a>(&self, target: impl Into<Target<'a>>) -> Result<Vec<Pseudonym>, Error> {
        let target = target.into();
        self.with_target(&target, None, |found, _| {
            // A bare name is taken for a user's, which is a wrong guess if the policy counts by other keys.
            let keyed = found.planner.live.policy.rules().any(|rule| !rule.key.is_empty());
            if matches!(target, Target::Value(_)) && keyed && found.rules(None)?.is_empty() {
                return Err(no_rule(found));
            }
            let callers = found.callers().into_iter().map(|(_, subject)| (subject, KeyKind::default()));
            let counted = found.rules(None)?.into_iter().map(|(rule, subject)| (subject, KeyKind::of(&rule.key)));
            let mut pseudonyms = Vec::new();
            for pseudonym in callers.chain(counted).map(|client| self.pseudonym(&client)) {
                if !pseudonyms.contains(&pseudonym) {
                    pseudonyms.push(pseudonym);
                }
            }
            if pseudonyms.is_empty() { Err(no_rule(found)) } else { Ok(pseudonyms) }
        })
    }
}

pub(super) fn no_rule(found: &Found<'_>) -> Error {
    let keyed = found.planner.live.policy.rules().filter(|rule| !rule.key.is_empty());
    let keys: std::collections::BTreeSet<_> = keyed.map(|rule| rule.key().collect::<Vec<_>>().join(" and ")).collect();
    Error::Input(match keys.into_iter().take(10).collect::<Vec<_>>().join("; ") {
        keys if keys.is_empty() => "no rule counts clients one by one: name a rule".into(),
        keys => format!("no rule counts by that: the policy's keys are {keys}"),
    })
}
