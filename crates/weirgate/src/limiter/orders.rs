//! Bans and overrides as an operator gives and sees them: by [`Target`], and under pseudonyms.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use weirgate_core::{END_OF_TIME, MILLISECOND, Micros};

use super::{
    Limiter, Target,
    overrides::Override,
    target::{Found, Identity, wrong_key},
};
use crate::{
    Error, Policy, Reply,
    key::Family,
    observe::{KeyKind, Pseudonym},
    policy::{Adjustment, Rule},
};

/// A ban in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Ban {
    pub client: Pseudonym,
    /// When it ends, in Unix milliseconds, if it does.
    pub expires_ms: Option<u64>,
}

/// An operator's override that is in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Grant {
    pub client: Pseudonym,
    pub rule: &'static str,
    pub limit: String,
    /// When it ends, in Unix milliseconds, if it does.
    pub expires_ms: Option<u64>,
}

pub(super) struct LiveBan {
    pub client: Identity,
    pub until: Micros,
}

pub(super) fn expires_ms(until: Micros) -> Option<u64> {
    (until < END_OF_TIME).then(|| until.div_ceil(MILLISECOND))
}

impl Limiter {
    /// [`ban`](Self::ban) for a user, an address or a pseudonym of either. With no `length` it is for good.
    pub fn ban_target<'a>(&self, target: impl Into<Target<'a>>, length: Option<Micros>) -> Reply<Result<Ban, Error>> {
        flatten(self.with_target(&target.into(), None, |found, _| {
            let callers = found.callers();
            let subject = match callers[..] {
                [] => return Err(Error::Input("only a user or an address can be banned".into())),
                [(_, user), (_, address)] if user != address => {
                    return Err(Error::Input("that is both a user and an address: ban one at a time".into()));
                }
                [(_, subject), ..] => subject,
            };
            let (client, length) = (self.pseudonym(&(subject, KeyKind::default())), length.unwrap_or(END_OF_TIME));
            let ban = Ban { client, expires_ms: expires_ms(self.0.store.now().saturating_add(length)) };
            self.need_store()?;
            Ok(all(callers.iter().map(|(by, _)| self.ban_subject(by, subject, length)), ban))
        }))
    }

    /// [`unban`](Self::unban) for any target. It returns the bans that it lifted.
    pub fn unban_target<'a>(&self, target: impl Into<Target<'a>>) -> Reply<Result<Vec<Ban>, Error>> {
        flatten(self.with_target(&target.into(), None, |found, _| {
            self.need_store()?;
            let lifted = self.bans_of(found);
            Ok(all(found.bannable().into_iter().map(|(subject, _)| self.unban_subject(subject)), lifted))
        }))
    }

    /// [`set_override`](Self::set_override) for any target.
    pub fn override_target<'a>(
        &self,
        rule: &str,
        target: impl Into<Target<'a>>,
        limit: Adjustment,
        ttl: Option<Micros>,
    ) -> Reply<Result<Grant, Error>> {
        flatten(self.overridden(rule, &target.into()).map(|(rule, client)| {
            let expires_ms = ttl.and_then(|ttl| expires_ms(self.0.store.now().saturating_add(ttl)));
            let grant = Grant { client: self.pseudonym(&client), rule, limit: limit.to_string(), expires_ms };
            all([self.write_override(rule, client.0, Some((limit, ttl)))], grant)
        }))
    }

    /// [`clear_override`](Self::clear_override) for any target. It returns the override that it cleared.
    pub fn clear_target<'a>(&self, rule: &str, target: impl Into<Target<'a>>) -> Reply<Result<Option<Grant>, Error>> {
        flatten(self.overridden(rule, &target.into()).map(|(rule, client)| {
            let named = self.pseudonym(&client);
            let cleared = self.overrides().into_iter().find(|grant| (grant.client, grant.rule) == (named, rule));
            all([self.write_override(rule, client.0, None)], cleared)
        }))
    }

    /// The bans in force, those that last longest first.
    pub fn bans(&self) -> Vec<Ban> {
        self.listed(self.live_bans(&self.policy()))
    }

    /// The operators' overrides in force, by rule.
    pub fn overrides(&self) -> Vec<Grant> {
        let grant = |(client, rule, record): (Identity, &Rule, Override)| Grant {
            client: self.pseudonym(&client),
            rule: rule.name(),
            limit: record.limit.join(", "),
            expires_ms: expires_ms(record.expires_at),
        };
        let mut grants: Vec<_> = self.live_overrides(&self.policy()).into_iter().map(grant).collect();
        grants.sort_unstable_by_key(|grant| (grant.rule, grant.client));
        grants
    }

    /// In an outage, a change would reach this node alone and then be lost.
    pub(super) fn need_store(&self) -> Result<(), Error> {
        let outage = self.0.store.status().outage;
        outage.map_or(Ok(()), |cause| {
            Err(crate::store::StoreError(format!("the store cannot be reached: {cause}")).into())
        })
    }

    /// Overrides go by the first part of a rule's key.
    fn overridden(&self, rule: &str, target: &Target<'_>) -> Result<(&'static str, Identity), Error> {
        self.with_target(target, Some(rule), |found, named| {
            let Some(rule) = named.filter(|rule| !rule.key.is_empty()) else {
                return Err(Error::Input(format!("rule `{rule}` is global, so it has no keys to override")));
            };
            self.need_store()?;
            let subject = found.subject(rule, &rule.key[..1]).ok_or_else(|| wrong_key(rule))?;
            Ok((rule.name(), (subject, KeyKind::of(&rule.key[..1]))))
        })
    }

    pub(super) fn bans_of(&self, found: &Found<'_>) -> Vec<Ban> {
        let (mut bans, identities) = (self.live_bans(&found.planner.live.policy), found.bannable());
        bans.retain(|ban| identities.contains(&ban.client));
        self.listed(bans)
    }

    /// A client that is banned in several ways is listed once.
    fn listed(&self, bans: Vec<LiveBan>) -> Vec<Ban> {
        let mut bans: Vec<_> = bans.into_iter().map(|ban| (Reverse(ban.until), self.pseudonym(&ban.client))).collect();
        bans.sort_unstable();
        let mut listed = HashSet::default();
        bans.retain(|(_, client)| listed.insert(*client));
        bans.into_iter().map(|(Reverse(until), client)| Ban { client, expires_ms: expires_ms(until) }).collect()
    }

    pub(super) fn live_bans(&self, policy: &Policy) -> Vec<LiveBan> {
        let (now, mut families) = (self.0.store.now(), HashMap::default());
        self.0.household.marks.read(|marks| {
            let live = marks.iter().filter(|(_, mark)| mark.until > now && *mark.namespace == policy.namespace);
            let bans = live.filter_map(|(&key, mark)| {
                let by = mark.banned_by.clone()?;
                let family = families.entry(by.clone()).or_insert_with(|| Family::of_bans(&policy.namespace, &by));
                // Joining a subject to a family is its own inverse.
                Some(LiveBan { client: (family.key(key), KeyKind::named(&by)), until: mark.until })
            });
            bans.collect()
        })
    }

    pub(super) fn live_overrides<'p>(&self, policy: &'p Policy) -> Vec<(Identity, &'p Rule, Override)> {
        let now = self.0.store.now();
        let keyed: HashMap<_, _> =
            policy.rules().filter(|rule| !rule.key.is_empty()).map(|rule| (rule.name(), rule)).collect();
        self.0.household.overrides.read(|records| {
            let live =
                records.iter().filter(|(_, record)| record.expires_at > now && record.namespace == policy.namespace);
            let overrides = live.filter_map(|(&key, record)| {
                let rule = *keyed.get(&*record.rule)?;
                Some(((rule.override_family.key(key), KeyKind::of(&rule.key[..1])), rule, record.clone()))
            });
            overrides.collect()
        })
    }
}

pub(super) fn flatten<T>(started: Result<Reply<Result<T, Error>>, Error>) -> Reply<Result<T, Error>> {
    started.unwrap_or_else(|error| Reply::now(Err(error)))
}

/// `answer`, once every write has succeeded.
fn all<T: Send + 'static>(
    writes: impl IntoIterator<Item = Reply<Result<(), Error>>>,
    answer: T,
) -> Reply<Result<T, Error>> {
    Reply::all(writes.into_iter().collect())
        .map(|results| results.into_iter().collect::<Result<(), _>>().map(|()| answer))
}
