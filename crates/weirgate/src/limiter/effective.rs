//! The policy in force, with the overrides that operators have set on it.

use std::{ops::Deref, sync::Arc};

use arc_swap::{ArcSwap, Guard};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weirgate_core::Micros;

use super::replica::{Record, Replica};
use crate::{
    Adjustment, Policy, Rule,
    observe::{ClientKey, KeyKind},
    policy::rule::AdjustedLimits,
    store::StoreReply,
};

/// An operator's override, as it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct OverrideRecord {
    namespace: String,
    rule: String,
    /// As [`Adjustment::parse`] reads it.
    limit: Vec<String>,
    expires_at: Micros,
}

impl Record for OverrideRecord {
    fn expires_at(&self) -> Micros {
        self.expires_at
    }
}

/// An operator's override, worked out for its rule. It may have expired.
pub(super) struct AdminOverride {
    pub rule: &'static str,
    pub client: ClientKey,
    pub adjusted: AdjustedLimits,
    pub expires_at: Micros,
}

impl AdminOverride {
    /// Returns `None` if the record is another namespace's, or does not suit the policy's rules.
    fn new(policy: &Policy, key: u128, record: &OverrideRecord) -> Option<Self> {
        let rule = policy.rule(&record.rule).filter(|_| record.namespace == policy.namespace)?;
        let adjusted = rule.adjusted(Adjustment::parse(&record.limit).ok()?).ok()?;
        // `Family::key` is its own inverse: given a record's key, it returns the subject.
        let client = ClientKey { subject: rule.override_family.key(key), kind: KeyKind::of(rule.key.get(..1)?) };
        Some(Self { rule: rule.name(), client, adjusted, expires_at: record.expires_at })
    }
}

pub(super) struct EffectivePolicy {
    pub policy: Arc<Policy>,
    /// By the key of the record.
    pub overrides: HashMap<u128, AdminOverride>,
}

/// The policy that was in force when it was asked for. It is meant to be held briefly.
pub struct PolicyRef(pub(super) Guard<Arc<EffectivePolicy>>);

impl Deref for PolicyRef {
    type Target = Policy;

    #[inline]
    fn deref(&self) -> &Policy {
        &self.0.policy
    }
}

/// Holds the policy in force. Readers take no lock.
pub(super) struct PolicyCell {
    current: ArcSwap<EffectivePolicy>,
    records: Arc<Replica<OverrideRecord>>,
    /// Keeps a refresh of the overrides from undoing a reload.
    writing: Mutex<()>,
}

impl PolicyCell {
    pub fn new(policy: Policy, records: Arc<Replica<OverrideRecord>>) -> Self {
        let current = EffectivePolicy { policy: Arc::new(policy), overrides: HashMap::default() };
        Self { current: ArcSwap::from_pointee(current), records, writing: Mutex::new(()) }
    }

    #[inline]
    pub fn get(&self) -> PolicyRef {
        PolicyRef(self.current.load())
    }

    pub fn set(&self, policy: Policy) {
        let _writing = self.writing.lock();
        self.publish(Arc::new(policy));
    }

    pub fn refresh_overrides(&self) {
        let _writing = self.writing.lock();
        self.publish(self.current.load().policy.clone());
    }

    /// Stores a limit and when it expires or, given `None`, removes them. It is in force on this node at once.
    pub fn write_override(&self, rule: &Rule, subject: u128, limit: Option<(&Adjustment, Micros)>) -> StoreReply<()> {
        let record = limit.map(|(limit, expires_at)| OverrideRecord {
            namespace: self.get().namespace.clone(),
            rule: rule.name().into(),
            limit: limit.words(),
            expires_at,
        });
        let written = self.records.write(rule.override_family.key(subject), record);
        self.refresh_overrides();
        written
    }

    fn publish(&self, policy: Arc<Policy>) {
        let overrides = self.records.read(|records| {
            records.iter().filter_map(|(&key, record)| Some((key, AdminOverride::new(&policy, key, record)?))).collect()
        });
        self.current.store(Arc::new(EffectivePolicy { policy, overrides }));
    }
}
