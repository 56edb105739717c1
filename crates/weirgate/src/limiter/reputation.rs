//! Bans and reputation scores.
//!
//! A score is a bucket in the store, so that nodes add to it exactly. Once it is high enough to tighten limits it is
//! also written as a record, as a ban is, and every node reads those from its replica.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use weirgate_core::{Counter, Factor, Label, Limit, MAX_USE, Micros, Outcome, RESET, SECOND};

use super::{
    effective::PolicyCell,
    replica::{Record, Replica},
    tasks::Spawner,
};
use crate::{
    Policy,
    key::Family,
    observe::{ClientKey, KeyKind},
    policy::reputation::Reputation,
    store::{Store, StoreReply, forced},
};

/// A ban or a score, as it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

/// Keeps the bans and scores of a policy's clients.
pub(super) struct ReputationTracker {
    store: Arc<dyn Store>,
    policy: Arc<PolicyCell>,
    records: Arc<Replica<BanRecord>>,
    spawner: Spawner,
}

impl ReputationTracker {
    pub fn new(
        store: Arc<dyn Store>,
        policy: Arc<PolicyCell>,
        records: Arc<Replica<BanRecord>>,
        spawner: Spawner,
    ) -> Self {
        Self { store, policy, records, spawner }
    }

    /// Whether no client has a ban, or a score that tightens its limits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// What a client's score multiplies its limits by, and how much longer it is banned, which may be 0. `subjects`
    /// are in the order of [`ban_families`].
    pub fn look_up(&self, policy: &Policy, subjects: [Option<u128>; 3]) -> (Factor, Micros) {
        let now = self.store.now();
        self.records.read(|records| {
            let left = |key: u128| records.get(&key).map_or(0, |record| record.until.saturating_sub(now));
            let factor = policy.reputation.as_ref().zip(subjects[2]).map_or(Factor::ONE, |(reputation, client)| {
                reputation.factor(score_for(&reputation.bucket, left(reputation.scores.key(client))))
            });
            let bans =
                ban_families(policy).zip(subjects).filter_map(|((_, family), subject)| Some(family.key(subject?)));
            (factor, bans.map(left).max().unwrap_or(0))
        })
    }

    /// When a client's ban ends, if it has one.
    pub fn banned_until(&self, policy: &Policy, client: &ClientKey) -> Option<Micros> {
        let families = ban_families(policy).filter(|(by, _)| KeyKind::named(by) == client.kind);
        let ends = self.records.read(|records| {
            families.filter_map(|(_, family)| Some(records.get(&family.key(client.subject))?.until)).max()
        });
        ends.filter(|&until| until > self.store.now())
    }

    /// Every ban in force, and when it ends.
    pub fn bans(&self, policy: &Policy) -> Vec<(ClientKey, Micros)> {
        let (now, mut families) = (self.store.now(), HashMap::default());
        self.records.read(|records| {
            let live = records.iter().filter(|(_, record)| record.until > now && *record.namespace == policy.namespace);
            let bans = live.filter_map(|(&key, record)| {
                let by = record.banned_by.clone()?;
                let family = families.entry(by.clone()).or_insert_with(|| Family::of_bans(&policy.namespace, &by));
                // `Family::key` is its own inverse: given a record's key, it returns the subject.
                Some((ClientKey { subject: family.key(key), kind: KeyKind::named(&by) }, record.until))
            });
            bans.collect()
        })
    }

    /// `by` and `family` are one of the [`ban_families`].
    pub fn ban(&self, policy: &Policy, (by, family): (&str, Family), subject: u128, until: Micros) -> StoreReply<()> {
        self.records.write(family.key(subject), Some(BanRecord::new(policy, Some(by), until)))
    }

    /// Removes a subject's bans and score.
    pub fn unban(&self, policy: &Policy, subject: u128) -> Vec<StoreReply<()>> {
        let mut families: Vec<_> = ban_families(policy).map(|(_, family)| family).collect();
        if let Some(reputation) = &policy.reputation {
            drop(self.charge_score(reputation, subject, RESET));
            families.push(reputation.scores);
        }
        families.iter().map(|family| self.records.write(family.key(subject), None)).collect()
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
        let known = |key| self.records.read(|records| records.get(&key).filter(|it| it.expires_at > now).cloned());
        if reputation.ban_at.is_some_and(|ban_at| score >= ban_at) {
            let earlier = known(ban_key);
            // Requests that were in flight when a ban began do not lengthen it.
            if earlier.as_ref().is_none_or(|ban| ban.until <= now) {
                let earlier_bans = earlier.map_or(0, |ban| ban.bans_in_a_row);
                let mut ban = BanRecord::new(&policy, Some(&reputation.by), now + reputation.ban_length(earlier_bans));
                ban.bans_in_a_row = earlier_bans.saturating_add(1);
                ban.expires_at += reputation.forget_after;
                drop(self.records.write(ban_key, Some(ban)));
                drop(self.records.write(score_key, None));
            }
            drop(self.charge_score(reputation, client, RESET));
        } else if reputation.tightens_at(score) {
            let published = known(score_key).map_or(0, |record| record.until);
            let published_factor = reputation.factor(score_for(bucket, published.saturating_sub(now)));
            if reputation.factor(score) != published_factor || clears_at >= published + SECOND {
                drop(self.records.write(score_key, Some(BanRecord::new(&policy, None, clears_at))));
            }
        }
    }

    fn charge_score(&self, reputation: &Reputation, client: u128, points: i64) -> StoreReply<Outcome> {
        let counter = Counter::new(reputation.scores.key(client), reputation.bucket, &Label::DEFAULT);
        self.store.apply(&forced([(counter, points)]))
    }
}

/// The score that takes `time` to fall to 0. A time is rounded up to the microsecond, which must not add a point.
fn score_for(bucket: &Limit, time: Micros) -> u64 {
    let Some(time) = time.checked_sub(1) else { return 0 };
    (u128::from(time) * u128::from(bucket.count) / u128::from(bucket.period.micros)) as u64 + 1
}
