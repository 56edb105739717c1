//! Bans and reputation.
//!
//! A score is a bucket in the store, so that nodes add to it exactly. Once it is high enough to matter it is also
//! written as a record, as a ban is, and every node reads those from its mirror.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use weirgate_core::{Counter, END_OF_TIME, Label, Limit, MAX_USE, Micros, Outcome, RESET, SECOND};

use super::{Limiter, mirror::Record, planner::Planner};
use crate::{
    Error, Policy, Reply,
    key::{Family, Part},
    policy::reputation::Reputation,
    store::forced,
};

/// Someone whom an operator can ban.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client<'a> {
    /// With the others of its prefix, if it is IPv6.
    Address(IpAddr),
    User(&'a str),
}

/// A ban, or a score.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Mark {
    pub namespace: Box<str>,
    /// The attributes that a banned client is known by, or `None` for a score.
    pub banned_by: Option<Box<str>>,
    /// When the ban ends, or the score will have fallen to 0.
    pub until: Micros,
    /// How many bans in a row its reputation has brought the client.
    pub strikes: u32,
    pub expires_at: Micros,
}

impl Record for Mark {
    fn expires_at(&self) -> Micros {
        self.expires_at
    }
}

impl Planner<'_> {
    /// Requests that name no one share a counter, but they must not be banned as one.
    #[inline]
    pub(super) fn reputed_client(&self) -> Option<u128> {
        let key = &self.live.policy.reputation.as_ref()?.key;
        let is_named = self.facts.client().is_some() || key.iter().any(|it| self.facts.value(it, &[]).is_some());
        is_named.then(|| self.facts.subject(key, &[], &self.shared.hasher))
    }

    /// Notes the factor of the client's score, and returns how long it is still banned, if it is.
    pub(super) fn read_standing(&mut self) -> Option<Micros> {
        let (policy, now) = (&self.live.policy, self.shared.store.now());
        let reputed = policy.reputation.as_ref().zip(self.reputed_client());
        let bans = [
            self.address_subject().map(|address| policy.address_bans.key(address)),
            self.user_subject().map(|user| policy.user_bans.key(user)),
            reputed.map(|(reputation, client)| reputation.bans.key(client)),
        ];
        self.shared.household.marks.read(|marks| {
            let left = |key: u128| marks.get(&key).map_or(0, |mark| mark.until.saturating_sub(now));
            if let Some((reputation, client)) = reputed {
                self.standing = reputation.factor(score_for(&reputation.bucket, left(reputation.scores.key(client))));
            }
            bans.into_iter().flatten().map(left).max().filter(|&left| left > 0)
        })
    }
}

/// The score that takes `time` to fall to 0. A time is rounded up to the microsecond, which must not add a point.
fn score_for(bucket: &Limit, time: Micros) -> u64 {
    let Some(time) = time.checked_sub(1) else { return 0 };
    (u128::from(time) * u128::from(bucket.count) / u128::from(bucket.period.micros)) as u64 + 1
}

fn score_counter(reputation: &Reputation, client: u128) -> Counter {
    Counter::new(reputation.scores.key(client), reputation.bucket, &Label::DEFAULT)
}

impl Limiter {
    /// Refuses a client for `length`, on every node within a second. Exempt requests still pass.
    pub fn ban(&self, client: Client<'_>, length: Micros) -> Reply<Result<(), Error>> {
        let (by, subject) = self.identify(client);
        self.ban_subject(by, subject, length)
    }

    /// Lifts a client's ban, and forgets its score and its earlier bans.
    pub fn unban(&self, client: Client<'_>) -> Reply<Result<(), Error>> {
        self.unban_subject(self.identify(client).1)
    }

    pub(super) fn identify(&self, client: Client<'_>) -> (&'static str, u128) {
        match client {
            Client::Address(address) => {
                ("ip", self.0.hasher.hash(&[Part::address(address, self.policy().ipv6_prefix)]))
            }
            Client::User(user) => ("user", self.0.hasher.hash(&[Part::from_text(user)])),
        }
    }

    /// `by` is `ip`, `user`, or the attributes of the reputation's key.
    pub(super) fn ban_subject(&self, by: &str, subject: u128, length: Micros) -> Reply<Result<(), Error>> {
        let (policy, until) = (self.policy(), self.0.store.now().saturating_add(length).min(END_OF_TIME));
        let key = Family::of_bans(&policy.namespace, by).key(subject);
        let mark = Mark { banned_by: Some(by.into()), ..score_mark(&policy, until) };
        self.0.household.marks.write(&*self.0.store, key, Some(mark)).map(|written| Ok(written?))
    }

    pub(super) fn unban_subject(&self, subject: u128) -> Reply<Result<(), Error>> {
        let policy = self.policy();
        let mut families = vec![policy.address_bans, policy.user_bans];
        if let Some(reputation) = &policy.reputation {
            drop(self.0.store.apply(&forced([(score_counter(reputation, subject), RESET)])));
            families.extend([reputation.bans, reputation.scores]);
        }
        let removals =
            families.iter().map(|family| self.0.household.marks.write(&*self.0.store, family.key(subject), None));
        Reply::all(removals.collect()).map(|removed| Ok(removed.into_iter().collect::<Result<(), _>>()?))
    }

    /// Adds to a client's score, without waiting for the store.
    pub(super) fn score(&self, client: u128, points: impl FnOnce(&Reputation) -> u64) {
        let policy = self.policy();
        let Some(reputation) = &policy.reputation else { return };
        let points @ 1.. = points(reputation).min(MAX_USE) else { return };
        let scored = self.0.store.apply(&forced([(score_counter(reputation, client), points as i64)]));
        let limiter = self.clone();
        self.0
            .household
            .chores
            .finish(scored.map(move |outcome| outcome.iter().for_each(|outcome| limiter.judge(client, outcome))));
    }

    /// Bans a client whose score has grown too high, or publishes a score that tightens its limits.
    fn judge(&self, client: u128, outcome: &Outcome) {
        let (policy, store, now) = (self.policy(), &*self.0.store, outcome.now);
        let Some(reputation) = &policy.reputation else { return };
        let (bucket, reading) = (&reputation.bucket, outcome.readings[0]);
        let (score, clears_at) = (reading.used(bucket, now), now + reading.reset(bucket, now));
        let (ban_key, score_key) = (reputation.bans.key(client), reputation.scores.key(client));
        let known =
            |key| self.0.household.marks.read(|marks| marks.get(&key).filter(|mark| mark.expires_at > now).cloned());
        if reputation.ban_at.is_some_and(|ban_at| score >= ban_at) {
            let earlier = known(ban_key);
            // Requests that were in flight when it began do not lengthen a ban.
            if earlier.as_ref().is_none_or(|ban| ban.until <= now) {
                let strikes = earlier.map_or(0, |ban| ban.strikes);
                let until = now + reputation.ban_length(strikes);
                let (banned_by, expires_at) = (Some(reputation.by.clone()), until + reputation.forget_after);
                let ban =
                    Mark { banned_by, strikes: strikes.saturating_add(1), expires_at, ..score_mark(&policy, until) };
                drop(self.0.household.marks.write(store, ban_key, Some(ban)));
                drop(self.0.household.marks.write(store, score_key, None));
            }
            drop(store.apply(&forced([(score_counter(reputation, client), RESET)])));
        } else if reputation.tightens_at(score) {
            let published = known(score_key).map_or(0, |mark| mark.until);
            let factor_changed =
                reputation.factor(score) != reputation.factor(score_for(bucket, published.saturating_sub(now)));
            if factor_changed || clears_at >= published + SECOND {
                drop(self.0.household.marks.write(store, score_key, Some(score_mark(&policy, clears_at))));
            }
        }
    }
}

fn score_mark(policy: &Policy, until: Micros) -> Mark {
    Mark { namespace: policy.namespace.as_str().into(), banned_by: None, until, strikes: 0, expires_at: until }
}
