//! Overrides that an operator sets while the limiter runs.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use weirgate_core::{END_OF_TIME, Micros};

use super::{Limiter, Live, mirror::Record, orders::flatten};
use crate::{
    Error, Policy, Reply,
    policy::{Adjustment, Rule, rule::Terms},
    store::Store,
};

/// An override as it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Override {
    pub namespace: String,
    pub rule: String,
    /// As [`Adjustment::parse`] reads it.
    pub limit: Vec<String>,
    pub expires_at: Micros,
}

impl Record for Override {
    fn expires_at(&self) -> Micros {
        self.expires_at
    }
}

/// The stored overrides that suit a policy, ready to use.
#[derive(Default)]
pub(super) struct Overrides(HashMap<u128, (Terms, Micros)>);

impl Overrides {
    pub(super) fn new(policy: &Policy, records: &HashMap<u128, Override>) -> Self {
        let prepare = |(&key, record): (&u128, &Override)| {
            let terms = policy.rule(&record.rule)?.terms(Adjustment::parse(&record.limit).ok()?).ok()?;
            Some((key, (terms, record.expires_at)))
        };
        Self(records.iter().filter(|(_, record)| record.namespace == policy.namespace).filter_map(prepare).collect())
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `subject` is the hash of the first part of the rule's key.
    #[inline]
    pub(super) fn get(&self, rule: &Rule, subject: u128, store: &dyn Store) -> Option<&Terms> {
        let (terms, expires_at) = self.0.get(&rule.override_family.key(subject))?;
        (*expires_at == END_OF_TIME || *expires_at > store.now()).then_some(terms)
    }
}

impl Limiter {
    /// Gives one key of a rule another limit, for `ttl` or for good, on every node within a second. `key` is the value
    /// of the first attribute of the rule's key.
    pub fn set_override(
        &self,
        rule: &str,
        key: &str,
        limit: Adjustment,
        ttl: Option<Micros>,
    ) -> Reply<Result<(), Error>> {
        flatten(self.override_subject(rule, key).map(|subject| self.write_override(rule, subject, Some((limit, ttl)))))
    }

    /// Undoes [`set_override`](Self::set_override).
    pub fn clear_override(&self, rule: &str, key: &str) -> Reply<Result<(), Error>> {
        flatten(self.override_subject(rule, key).map(|subject| self.write_override(rule, subject, None)))
    }

    pub(super) fn override_subject(&self, rule: &str, key: &str) -> Result<u128, Error> {
        let policy = self.policy();
        let lead = policy.named_rule(rule)?.key.first();
        let lead =
            lead.ok_or_else(|| Error::Input(format!("rule `{rule}` is global, so it has no keys to override")))?;
        Ok(self.0.hasher.hash(&[lead.part_of(key, policy.ipv6_prefix).map_err(Error::Input)?]))
    }

    pub(super) fn write_override(
        &self,
        rule: &str,
        subject: u128,
        limit: Option<(Adjustment, Option<Micros>)>,
    ) -> Reply<Result<(), Error>> {
        let (policy, store) = (self.policy(), &*self.0.store);
        let written = policy.named_rule(rule).and_then(|rule| {
            let record = |(limit, ttl): (Adjustment, Option<Micros>)| {
                let words = rule.terms(limit).map_err(Error::Input)?.adjustment.words();
                let expires_at = store.now().saturating_add(ttl.unwrap_or(END_OF_TIME)).min(END_OF_TIME);
                Ok::<_, Error>(Override {
                    namespace: policy.namespace.clone(),
                    rule: rule.name().into(),
                    limit: words,
                    expires_at,
                })
            };
            Ok(self.0.household.overrides.write(
                store,
                rule.override_family.key(subject),
                limit.map(record).transpose()?,
            ))
        });
        self.apply_overrides();
        flatten(written.map(|written| written.map(|result| Ok(result?))))
    }

    /// Puts the mirrored overrides in force.
    pub(super) fn apply_overrides(&self) {
        let _changing = self.0.reloader.lock();
        self.publish(self.0.live.load().policy.clone());
    }

    /// The caller holds the reloader's lock.
    pub(super) fn publish(&self, policy: Arc<Policy>) {
        self.0.observer.learn_keys(&policy);
        let overrides = self.0.household.overrides.read(|records| Overrides::new(&policy, records));
        self.0.live.store(Arc::new(Live { policy, overrides }));
    }
}
