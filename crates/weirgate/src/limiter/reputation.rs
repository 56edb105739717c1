//! Bans and reputation scores.
//!
//! A score is a bucket in the store, so that nodes add to it exactly. Once it is high enough to tighten limits it is
//! also written as a record, as a ban is, and every node reads those from its replica.

use std::sync::Arc;

use weirgate_core::{Counter, Factor, Label, Limit, MAX_USE, Micros, Outcome, RESET, SECOND};

use super::{
    ban_records::{BanRecord, BanReplicas},
    effective::PolicyCell,
    tasks::Spawner,
};
use crate::{
    Policy, Reply,
    key::Family,
    observe::{ClientKey, KeyKind, NamedClient},
    policy::reputation::Reputation,
    store::{Store, StoreReply, forced},
};

/// A ban in force.
#[derive(Clone, PartialEq)]
pub(super) struct BanInForce {
    pub client: NamedClient,
    pub until: Micros,
    /// Whether the client's score brought it.
    pub is_automatic: bool,
}

/// Keeps the bans and scores of a policy's clients.
pub(super) struct ReputationTracker {
    store: Arc<dyn Store>,
    policy: Arc<PolicyCell>,
    pub records: BanReplicas,
    spawner: Spawner,
}

impl ReputationTracker {
    pub fn new(store: Arc<dyn Store>, policy: Arc<PolicyCell>, records: BanReplicas, spawner: Spawner) -> Self {
        records.announce_keys_to(&policy);
        Self { store, policy, records, spawner }
    }

    /// Whether no client has a ban, or a score that tightens its limits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.operators.is_empty() && self.records.automatic.is_empty()
    }

    /// What a client's score multiplies its limits by, and how much longer it is banned, which may be 0. `subjects`
    /// are those of its user, its address and the key of `reputation:`.
    pub fn look_up(&self, policy: &Policy, subjects: [Option<u128>; 3]) -> (Factor, Micros) {
        let now = self.store.now();
        let left = |key: u128| self.records.until(key).saturating_sub(now);
        let factor = policy.reputation.as_ref().zip(subjects[2]).map_or(Factor::ONE, |(reputation, client)| {
            reputation.factor(score_for(&reputation.bucket, left(reputation.scores.key(client))))
        });
        let families =
            [policy.user_bans, policy.address_bans].into_iter().chain(policy.reputation.as_ref().map(|it| it.bans));
        let bans = families.zip(subjects).filter_map(|(family, subject)| Some(family.key(subject?)));
        (factor, bans.map(left).max().unwrap_or(0))
    }

    /// How much longer the longest of the bans with these records lasts, which may be 0.
    pub fn ban_left(&self, records: impl Iterator<Item = u128>) -> Micros {
        records.map(|key| self.records.until(key)).max().map_or(0, |until| until.saturating_sub(self.store.now()))
    }

    /// The same for the clients of a plan that was built without a request.
    pub fn plan_ban_left(&self, subjects: &[Option<u128>]) -> Micros {
        let policy = self.policy.get();
        let keys = policy.0.ban_keys.iter().filter(|key| key.is_of_plans());
        self.ban_left(keys.flat_map(|key| subjects.iter().flatten().map(|subject| key.family.key(*subject))))
    }

    /// A client's longest ban, if it has one.
    pub fn ban_of(&self, policy: &Policy, client: &ClientKey) -> Option<BanInForce> {
        let keys = ban_record_keys(policy, client).into_iter();
        let records = keys.flat_map(|(_, key)| self.records.both().map(|replica| replica.read(key, BanRecord::clone)));
        longest(client, records.flatten(), self.store.now())
    }

    /// The client whom this record bans, if it is a ban of the policy's namespace.
    pub fn client_of(&self, policy: &Policy, key: u128) -> Option<ClientKey> {
        let client = |record: &BanRecord| {
            let by = record.banned_by.as_deref().filter(|_| *record.namespace == policy.namespace)?;
            // `Family::key` is its own inverse: given a record's key, it returns the subject.
            Some(ClientKey { subject: ban_family(policy, by).key(key), kind: KeyKind::named(by) })
        };
        self.records.both().into_iter().find_map(|replica| replica.read(key, client)?)
    }

    /// An operator's ban, which replaces any other.
    ///
    /// `is_address` says which a user or an address is. If that is not known it is banned as both, which is safe, as no
    /// user's hash is that of an address.
    pub fn ban(
        &self,
        policy: &Policy,
        client: &NamedClient,
        is_address: Option<bool>,
        until: Micros,
    ) -> StoreReply<()> {
        let keys = ban_record_keys(policy, &client.key);
        let is_meant = |by: &str| keys.len() == 1 || is_address.is_none_or(|is_address| is_address == (by == "ip"));
        let (mut writes, mut replaced) = (Vec::new(), Vec::new());
        for &(by, key) in &keys {
            let [operators, automatic] = self.records.both();
            if is_meant(by) {
                writes.push(operators.write(key, Some(BanRecord::ban(policy, by, client.name.clone(), until))));
            }
            let others = [(!is_meant(by)).then_some(operators), Some(automatic)].into_iter().flatten();
            replaced.extend(others.map(|replica| (replica.clone(), key)));
        }
        Reply::eager(async move {
            Reply::all(writes).await.into_iter().try_for_each(|written| written.map(drop))?;
            for (replica, key) in replaced {
                if replica.read(key, |ban| ban.until > until) == Some(true) {
                    replica.write(key, None).await?;
                }
            }
            Ok(())
        })
    }

    /// Removes a client's bans and its published score. Returns the longest, if it had any.
    pub fn unban(&self, policy: &Policy, client: &ClientKey) -> StoreReply<Option<BanInForce>> {
        let score = score_counter(policy, client).map(|counter| counter.key);
        let keys = ban_record_keys(policy, client).into_iter().map(|(_, key)| key).chain(score);
        let removals = keys.flat_map(|key| self.records.both().map(|replica| replica.write(key, None)));
        let (now, client) = (self.store.now(), client.clone());
        Reply::all(removals.collect()).map(move |results| {
            let removed = results.into_iter().collect::<Result<Vec<_>, _>>()?;
            Ok(longest(&client, removed.into_iter().flatten(), now))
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
        self.records.offenders.want(client);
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
                let until = now + reputation.ban_length(earlier_bans);
                let mut ban = BanRecord::ban(&policy, &reputation.by, self.records.offenders.get(client), until);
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
                publish(score_key, BanRecord::score(&policy, clears_at));
            }
        }
    }

    fn charge_score(&self, reputation: &Reputation, client: u128, points: i64) -> StoreReply<Outcome> {
        self.store.apply(&forced([(score_of(reputation, client), points)]))
    }
}

fn ban_family(policy: &Policy, by: &str) -> Family {
    match by {
        "user" => policy.user_bans,
        "ip" => policy.address_bans,
        _ => Family::of_bans(&policy.namespace, by),
    }
}

/// The records that a client's bans may have, each with what it bans by. The user `42` and the org `42` have one
/// subject, and differ only in kind.
pub(super) fn ban_record_keys<'a>(policy: &Policy, client: &'a ClientKey) -> Vec<(&'a str, u128)> {
    let kinds = if client.kind == KeyKind::default() { &["user", "ip"][..] } else { &[client.kind.as_str()] };
    kinds.iter().map(|&by| (by, ban_family(policy, by).key(client.subject))).collect()
}

fn longest(client: &ClientKey, records: impl Iterator<Item = BanRecord>, now: Micros) -> Option<BanInForce> {
    let live = records.filter(|record| record.banned_by.is_some() && record.until > now);
    let BanRecord { until, bans_in_a_row, name, .. } = live.max_by_key(|ban| (ban.until, ban.name.is_some()))?;
    let client = NamedClient { key: client.clone(), name: name.map(|name| *name) };
    Some(BanInForce { client, until, is_automatic: bans_in_a_row > 0 })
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
