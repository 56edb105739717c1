//! Bans and reputation scores.
//!
//! A score is a bucket in the store, so that nodes add to it exactly. Once it is high enough to tighten limits it is
//! also written as a record, as a ban is, and every node reads those from its replica.
//!
//! Operators' bans are one kind of record. Scores and the bans that they bring are another, which a store may evict.
//! Weirgate 0.1.0 wrote them all as the first kind, so both are looked in for either.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use weirgate_core::{Counter, Factor, Label, Limit, MAX_USE, Micros, Outcome, RESET, SECOND};

use super::{
    effective::PolicyCell,
    replica::{Record, Replica},
    tasks::Spawner,
};
use crate::{
    Policy, Reply,
    key::Family,
    observe::{ClientKey, KeyKind},
    policy::reputation::Reputation,
    store::{RecordKind, Store, StoreReply, forced},
};

/// A ban or a score, as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct BanRecord {
    namespace: Box<str>,
    /// The attributes that a banned client is known by, or `None` for a score.
    banned_by: Option<Box<str>>,
    /// When the ban ends, or the score will have fallen to 0.
    until: Micros,
    /// How many bans in a row its score has brought the client.
    #[serde(rename = "strikes")]
    bans_in_a_row: u32,
    expires_at: Micros,
}

impl BanRecord {
    fn new(policy: &Policy, banned_by: Option<&str>, until: Micros) -> Self {
        let (namespace, banned_by) = (policy.namespace.as_str().into(), banned_by.map(Into::into));
        Self { namespace, banned_by, until, bans_in_a_row: 0, expires_at: until }
    }
}

impl Record for BanRecord {
    fn expires_at(&self) -> Micros {
        self.expires_at
    }
}

/// The attributes that a policy bans clients by, each with the family of its records: the user, the address and, if
/// there is one, the key of `reputation:`.
pub(super) fn ban_families(policy: &Policy) -> impl Iterator<Item = (&str, Family)> {
    let by_score = policy.reputation.as_ref().map(|reputation| (&*reputation.by, reputation.bans));
    [("user", policy.user_bans), ("ip", policy.address_bans)].into_iter().chain(by_score)
}

/// This process's copies of the store's bans and scores.
#[derive(Clone)]
pub(super) struct BanReplicas {
    pub operators: Arc<Replica<BanRecord>>,
    pub automatic: Arc<Replica<BanRecord>>,
}

impl BanReplicas {
    pub fn new(store: &Arc<dyn Store>) -> Self {
        let replica = |kind| Replica::new(store.clone(), kind);
        Self { operators: replica(RecordKind::Ban), automatic: replica(RecordKind::Reputation) }
    }

    #[inline]
    pub fn both(&self) -> [&Arc<Replica<BanRecord>>; 2] {
        [&self.operators, &self.automatic]
    }

    /// The highest of a number among the records of this key, or 0.
    #[inline]
    fn highest(&self, key: u128, number: impl Fn(&BanRecord) -> u64) -> u64 {
        self.operators.read(key, &number).max(self.automatic.read(key, &number)).unwrap_or(0)
    }

    #[inline]
    fn until(&self, key: u128) -> Micros {
        self.highest(key, |record| record.until)
    }
}

/// Keeps the bans and scores of a policy's clients.
pub(super) struct ReputationTracker {
    store: Arc<dyn Store>,
    policy: Arc<PolicyCell>,
    records: BanReplicas,
    spawner: Spawner,
}

impl ReputationTracker {
    pub fn new(store: Arc<dyn Store>, policy: Arc<PolicyCell>, records: BanReplicas, spawner: Spawner) -> Self {
        Self { store, policy, records, spawner }
    }

    /// Whether no client has a ban, or a score that tightens its limits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.operators.is_empty() && self.records.automatic.is_empty()
    }

    /// What a client's score multiplies its limits by, and how much longer it is banned, which may be 0. `subjects`
    /// are in the order of [`ban_families`].
    pub fn look_up(&self, policy: &Policy, subjects: [Option<u128>; 3]) -> (Factor, Micros) {
        let now = self.store.now();
        let left = |key: u128| self.records.until(key).saturating_sub(now);
        let factor = policy.reputation.as_ref().zip(subjects[2]).map_or(Factor::ONE, |(reputation, client)| {
            reputation.factor(score_for(&reputation.bucket, left(reputation.scores.key(client))))
        });
        let bans = ban_families(policy).zip(subjects).filter_map(|((_, family), subject)| Some(family.key(subject?)));
        (factor, bans.map(left).max().unwrap_or(0))
    }

    /// When a client's ban ends, if it has one.
    pub fn banned_until(&self, policy: &Policy, client: &ClientKey) -> Option<Micros> {
        ban_keys(policy, client).map(|key| self.records.until(key)).max().filter(|&until| until > self.store.now())
    }

    /// Every ban in force, and when it ends.
    pub fn bans(&self, policy: &Policy) -> Vec<(ClientKey, Micros)> {
        let (now, mut families, mut bans) = (self.store.now(), HashMap::default(), Vec::new());
        for replica in self.records.both() {
            replica.for_each(|key, record| {
                let is_live = record.until > now && *record.namespace == policy.namespace;
                let Some(by) = record.banned_by.as_ref().filter(|_| is_live) else { return };
                let family = families.entry(by.clone()).or_insert_with(|| Family::of_bans(&policy.namespace, by));
                // `Family::key` is its own inverse: given a record's key, it returns the subject.
                bans.push((ClientKey { subject: family.key(key), kind: KeyKind::named(by) }, record.until));
            });
        }
        bans
    }

    /// An operator's ban, which replaces any other. `by` and `family` are one of the [`ban_families`].
    pub fn ban(&self, policy: &Policy, (by, family): (&str, Family), subject: u128, until: Micros) -> StoreReply<()> {
        let (key, automatic) = (family.key(subject), self.records.automatic.clone());
        let written = self.records.operators.write(key, Some(BanRecord::new(policy, Some(by), until)));
        let replaced = written.then(move |result| match automatic.read(key, |ban| ban.until > until) {
            Some(true) if result.is_ok() => automatic.write(key, None),
            _ => Reply::now(result),
        });
        replaced.map(|result| result.map(drop))
    }

    /// Removes a client's bans and its published score. Returns when the longest would have ended, if it had any.
    pub fn unban(&self, policy: &Policy, client: &ClientKey) -> StoreReply<Option<Micros>> {
        let score = score_counter(policy, client).map(|counter| counter.key);
        let keys = ban_keys(policy, client).chain(score);
        let removals = keys.flat_map(|key| self.records.both().map(|replica| replica.write(key, None)));
        let now = self.store.now();
        Reply::all(removals.collect()).map(move |results| {
            let removed = results.into_iter().collect::<Result<Vec<_>, _>>()?;
            let bans = removed.into_iter().flatten().filter(|record| record.banned_by.is_some());
            Ok(bans.map(|ban| ban.until).max().filter(|&until| until > now))
        })
    }

    /// Whether the status of a response can raise a score.
    pub fn scores_statuses(&self) -> bool {
        self.policy.get().reputation.as_ref().is_some_and(Reputation::watches_statuses)
    }

    /// Adds to a client's score, without waiting for the store.
    pub fn add_points(self: &Arc<Self>, client: u128, points: impl FnOnce(&Reputation) -> u64) {
        let policy = self.policy.get();
        let Some(reputation) = &policy.reputation else { return };
        let points @ 1.. = points(reputation).min(MAX_USE) else { return };
        let (tracker, charged) = (self.clone(), self.charge_score(reputation, client, points as i64));
        self.spawner.spawn(charged.map(move |outcome| outcome.iter().for_each(|it| tracker.enforce(client, it))));
    }

    /// Bans a client whose score has grown too high, or publishes a score that tightens its limits.
    fn enforce(&self, client: u128, outcome: &Outcome) {
        let (policy, now) = (self.policy.get(), outcome.now);
        let Some(reputation) = &policy.reputation else { return };
        let (bucket, reading) = (&reputation.bucket, outcome.readings[0]);
        let (score, clears_at) = (reading.used(bucket, now), now + reading.reset(bucket, now));
        let (ban_key, score_key) = (reputation.bans.key(client), reputation.scores.key(client));
        let publish = |key, record| self.spawner.spawn(self.records.automatic.write_ahead(key, Some(record)));
        if reputation.ban_at.is_some_and(|ban_at| score >= ban_at) {
            // Requests that were in flight when a ban began do not lengthen it.
            if self.records.until(ban_key) <= now {
                let remembered = |ban: &BanRecord| if ban.expires_at > now { ban.bans_in_a_row.into() } else { 0 };
                let earlier_bans = self.records.highest(ban_key, remembered) as u32;
                let mut ban = BanRecord::new(&policy, Some(&reputation.by), now + reputation.ban_length(earlier_bans));
                ban.bans_in_a_row = earlier_bans.saturating_add(1);
                ban.expires_at += reputation.forget_after;
                publish(ban_key, ban);
                for replica in self.records.both() {
                    self.spawner.spawn(replica.write_ahead(score_key, None));
                }
            }
            drop(self.charge_score(reputation, client, RESET));
        } else if reputation.tightens_at(score) {
            let published = self.records.until(score_key);
            let published_factor = reputation.factor(score_for(bucket, published.saturating_sub(now)));
            if reputation.factor(score) != published_factor || clears_at >= published + SECOND {
                publish(score_key, BanRecord::new(&policy, None, clears_at));
            }
        }
    }

    fn charge_score(&self, reputation: &Reputation, client: u128, points: i64) -> StoreReply<Outcome> {
        self.store.apply(&forced([(score_of(reputation, client), points)]))
    }
}

/// The keys that a client's bans may have. The user `42` and the org `42` have one subject, and differ only in kind.
fn ban_keys(policy: &Policy, client: &ClientKey) -> impl Iterator<Item = u128> {
    let families = ban_families(policy).filter(|(by, _)| KeyKind::named(by) == client.kind);
    families.map(|(_, family)| family.key(client.subject)).collect::<BTreeSet<_>>().into_iter()
}

/// The counter of a client's score, if the policy scores its kind of client.
pub(super) fn score_counter(policy: &Policy, client: &ClientKey) -> Option<Counter> {
    let reputation = policy.reputation.as_ref().filter(|reputation| KeyKind::named(&reputation.by) == client.kind)?;
    Some(score_of(reputation, client.subject))
}

fn score_of(reputation: &Reputation, subject: u128) -> Counter {
    Counter::new(reputation.scores.key(subject), reputation.bucket, &Label::DEFAULT)
}

/// The score that takes `time` to fall to 0. A time is rounded up to the microsecond, which must not add a point.
fn score_for(bucket: &Limit, time: Micros) -> u64 {
    let Some(time) = time.checked_sub(1) else { return 0 };
    (u128::from(time) * u128::from(bucket.count) / u128::from(bucket.period.micros)) as u64 + 1
}
