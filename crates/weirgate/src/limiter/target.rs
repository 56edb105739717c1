//! How an operator names a client.

use super::{Limiter, Live, planner::Planner};
use crate::{
    Error, Request,
    key::Part,
    observe::{Pseudonym, Ruling},
    parse_address,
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
        text.parse().map_or(Self::Value(text), Self::Pseudonym)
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
    pub recalled: Option<Recalled>,
}

/// What is behind a pseudonym.
pub(super) struct Recalled {
    subject: u128,
    /// The keys that it was counted by. User 42 and organisation 42 have one hash, and this tells them apart.
    keys: Vec<Vec<String>>,
}

impl Recalled {
    fn subject_under(&self, key: &[&str]) -> Option<u128> {
        // A request with no user is counted by its address, and no user's hash is that of an address.
        let is_caller = |name: &str| matches!(name, "user" | "ip");
        let fits = |seen: &Vec<String>| match (&seen[..], key) {
            ([seen], [name]) if is_caller(seen) => is_caller(name),
            _ => seen == key,
        };
        self.keys.iter().any(fits).then_some(self.subject)
    }
}

impl<'a> Found<'a> {
    /// The subject under `key`, which is all or the start of the rule's, if the target says enough.
    pub(super) fn subject(&self, rule: &Rule, key: &[Attribute]) -> Option<u128> {
        if let Some(recalled) = &self.recalled {
            return recalled.subject_under(&key.iter().map(|attribute| &*attribute.name).collect::<Vec<_>>());
        }
        let (facts, scope) = (&self.planner.facts, [rule.matcher.as_ref()]);
        let is_complete = key.iter().all(|attribute| facts.key_part(attribute, &scope).part() != Part::Missing);
        is_complete.then(|| facts.subject(key, &scope, &self.planner.shared.hasher))
    }

    /// The subjects that a ban can go by, each with its attribute.
    pub(super) fn callers(&self) -> Vec<(&'static str, u128)> {
        let (user, address) = match &self.recalled {
            Some(recalled) => (recalled.subject_under(&["user"]), recalled.subject_under(&["ip"])),
            None => (self.planner.user_subject(), self.planner.address_subject()),
        };
        [("user", user), ("ip", address)].into_iter().filter_map(|(by, subject)| Some((by, subject?))).collect()
    }

    /// Every subject that may have a ban.
    pub(super) fn bannable(&self) -> Vec<u128> {
        let others = self.recalled.as_ref().map(|recalled| recalled.subject).or_else(|| self.planner.reputed_client());
        let mut subjects: Vec<_> = self.callers().into_iter().map(|(_, subject)| subject).chain(others).collect();
        subjects.sort_unstable();
        subjects.dedup();
        subjects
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
    fn recall(&self, live: &Live, pseudonym: Pseudonym) -> Result<Recalled, Error> {
        let (observer, policy) = (&self.0.observer, &live.policy);
        let is_wanted = |subject: u128| observer.pseudonym(subject) == pseudonym;
        let key_of = |rule: &Rule| rule.key().map(String::from).collect::<Vec<_>>();
        let mut seen: Vec<(u128, Vec<String>)> = Vec::new();
        for sighting in observer.sightings(self.0.store.now()).filter(|sighting| is_wanted(sighting.subject)) {
            let key = match sighting.ruling {
                Ruling::Blocked | Ruling::Banned => Some(vec!["user".into()]),
                _ => policy.rule(sighting.rule).map(key_of),
            };
            seen.extend(key.map(|key| (sighting.subject, key)));
        }
        for ban in self.live_bans(policy).into_iter().filter(|ban| is_wanted(ban.subject)) {
            let reputation = policy.reputation.as_ref().filter(|reputation| reputation.by == ban.by);
            let key = reputation.map(|reputation| reputation.key.iter().map(|it| it.name.to_string()).collect());
            seen.push((ban.subject, key.unwrap_or_else(|| vec![ban.by.into()])));
        }
        for (subject, rule, _) in self.live_overrides(policy).into_iter().filter(|(subject, ..)| is_wanted(*subject)) {
            seen.push((subject, key_of(rule)[..1].to_vec()));
        }
        let Some(&(subject, _)) = seen.first() else {
            return Err(Error::Input(format!("no rule of this node's policy has lately seen {pseudonym}")));
        };
        Ok(Recalled { subject, keys: seen.into_iter().map(|(_, key)| key).collect() })
    }

    /// The pseudonyms that stand for a client in [`top_clients`](Self::top_clients) and in the log: one for each key
    /// that the target gives.
    pub fn pseudonyms<'a>(&self, target: impl Into<Target<'a>>) -> Result<Vec<Pseudonym>, Error> {
        self.with_target(&target.into(), None, |found, _| {
            let callers = found.callers().into_iter().map(|(_, subject)| subject);
            let subjects = callers.chain(found.rules(None)?.into_iter().map(|(_, subject)| subject));
            let mut pseudonyms = Vec::new();
            for pseudonym in subjects.map(|subject| self.0.observer.pseudonym(subject)) {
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
