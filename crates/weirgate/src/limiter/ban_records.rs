//! Bans and scores as they are stored, and this process's copies of them.
//!
//! Operators' bans are one kind of record. Scores and the bans that they bring are another, which a store may evict.
//! Weirgate 0.1.0 wrote them all as the first kind, so both are looked in for either.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weirgate_core::Micros;

use super::{
    effective::{BannedKey, PolicyCell},
    offenders::OffenderNames,
    replica::{Record, Replica, Subscriber},
};
use crate::{
    Policy,
    policy::naming::ClientName,
    store::{RecordKind, Store},
    weak_list::WeakList,
};

/// A ban or a score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct BanRecord {
    pub namespace: Box<str>,
    /// The attributes that a banned client is known by, or `None` for a score.
    pub banned_by: Option<Box<str>>,
    /// When the ban ends, or the score will have fallen to 0.
    pub until: Micros,
    /// How many bans in a row its score has brought the client.
    #[serde(rename = "strikes")]
    pub bans_in_a_row: u32,
    pub expires_at: Micros,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Box<ClientName>>,
}

impl BanRecord {
    pub fn score(policy: &Policy, until: Micros) -> Self {
        let namespace = policy.namespace.as_str().into();
        Self { namespace, banned_by: None, until, bans_in_a_row: 0, expires_at: until, name: None }
    }

    pub fn ban(policy: &Policy, by: &str, name: Option<ClientName>, until: Micros) -> Self {
        let name = name.filter(|_| policy.client_names()).map(Box::new);
        Self { banned_by: Some(by.into()), name, ..Self::score(policy, until) }
    }
}

impl Record for BanRecord {
    fn expires_at(&self) -> Micros {
        self.expires_at
    }
}

#[derive(Clone)]
pub(super) struct BanReplicas {
    pub operators: Arc<Replica<BanRecord>>,
    pub automatic: Arc<Replica<BanRecord>>,
    pub offenders: Arc<OffenderNames>,
    keys: Arc<KeysInUse>,
}

impl BanReplicas {
    pub fn new(store: &Arc<dyn Store>) -> Self {
        let replica = |kind| Replica::new(store.clone(), kind);
        let (operators, automatic) = (replica(RecordKind::Ban), replica(RecordKind::Reputation));
        let keys = Arc::new(KeysInUse { bans: operators.clone(), state: Mutex::default() });
        operators.subscribe(Arc::<KeysInUse>::downgrade(&keys));
        Self { operators, automatic, offenders: Arc::new(OffenderNames::new()), keys }
    }

    /// Tells a policy which keys have bans, now and at each change.
    pub fn announce_keys_to(&self, policy: &Arc<PolicyCell>) {
        let mut state = self.keys.state.lock();
        state.policies.push(Arc::downgrade(policy));
        policy.set_banned_keys(state.counts.keys().cloned().collect());
    }

    #[inline]
    pub fn both(&self) -> [&Arc<Replica<BanRecord>>; 2] {
        [&self.operators, &self.automatic]
    }

    /// The highest of a number among the records of this key, or 0.
    #[inline]
    pub fn highest(&self, key: u128, number: impl Fn(&BanRecord) -> u64) -> u64 {
        self.operators.read(key, &number).max(self.automatic.read(key, &number)).unwrap_or(0)
    }

    #[inline]
    pub fn until(&self, key: u128) -> Micros {
        self.highest(key, |record| record.until)
    }
}

/// Follows the operators' bans of anything but a user or an address.
struct KeysInUse {
    bans: Arc<Replica<BanRecord>>,
    state: Mutex<KeyCounts>,
}

#[derive(Default)]
struct KeyCounts {
    of_records: HashMap<u128, BannedKey>,
    counts: BTreeMap<BannedKey, usize>,
    policies: WeakList<PolicyCell>,
}

impl Subscriber for KeysInUse {
    fn records_changed(&self, records: &[u128]) {
        let banned_key = |ban: &BanRecord| {
            let by = ban.banned_by.as_ref().filter(|by| !matches!(&***by, "user" | "ip"))?;
            Some(BannedKey { namespace: ban.namespace.clone(), by: by.clone() })
        };
        let KeyCounts { of_records, counts, policies } = &mut *self.state.lock();
        let before: Vec<_> = counts.keys().cloned().collect();
        for &record in records {
            if let Some(old) = of_records.remove(&record) {
                counts.entry(old).and_modify(|count| *count -= 1);
            }
            if let Some(new) = self.bans.read(record, banned_key).flatten() {
                *counts.entry(new.clone()).or_default() += 1;
                of_records.insert(record, new);
            }
        }
        counts.retain(|_, count| *count > 0);
        if !counts.keys().eq(&before) {
            policies.alive().iter().for_each(|policy| policy.set_banned_keys(counts.keys().cloned().collect()));
        }
    }
}
