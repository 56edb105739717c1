//! The records behind the lists of bans and overrides.

use std::sync::{Arc, Weak};

use weirgate_core::Micros;

use super::{
    labeller::Labeller,
    listing::Records,
    reports::{Ban, Override},
};
use crate::{
    Policy,
    limiter::{
        effective::{EffectivePolicy, PolicyCell},
        replica::Subscriber,
        reputation::{ReputationTracker, ban_record_keys},
    },
    observe::NamedClient,
};

/// A client has one row, though it may be banned as a user and as an address, and by an operator and by its score.
pub(super) struct BanRecords {
    pub policy: Arc<PolicyCell>,
    pub reputation: Arc<ReputationTracker>,
}

impl Records for BanRecords {
    type Row = Ban;

    fn subscribe(&self, subscriber: Weak<dyn Subscriber>) {
        self.reputation.records.both().into_iter().for_each(|replica| replica.subscribe(subscriber.clone()));
    }

    fn policy(&self) -> Arc<EffectivePolicy> {
        self.policy.get().0.clone()
    }

    fn keys(&self, _: &EffectivePolicy) -> Vec<u128> {
        self.reputation.records.both().map(|replica| replica.keys()).concat()
    }

    /// The row of an address has the key that its ban as a user would have.
    fn ids(&self, policy: &Policy, key: u128) -> impl IntoIterator<Item = u128> {
        [key, counterpart(policy, key)]
    }

    fn row(&self, effective: &EffectivePolicy, labeller: Labeller, id: u128) -> Option<(Ban, NamedClient, Micros)> {
        let policy = &*effective.policy;
        let client =
            [id, counterpart(policy, id)].into_iter().find_map(|key| self.reputation.client_of(policy, key))?;
        let ban = (ban_record_keys(policy, &client)[0].1 == id).then(|| self.reputation.ban_of(policy, &client))??;
        Some((labeller.ban(&ban), ban.client, ban.until))
    }
}

/// Given the key of a subject's ban as a user, that of its ban as an address, and the reverse.
fn counterpart(policy: &Policy, key: u128) -> u128 {
    policy.user_bans.key(policy.address_bans.key(key))
}

pub(super) struct OverrideRecords(pub Arc<PolicyCell>);

impl Records for OverrideRecords {
    type Row = Override;

    fn subscribe(&self, subscriber: Weak<dyn Subscriber>) {
        self.0.records.subscribe(subscriber);
    }

    fn policy(&self) -> Arc<EffectivePolicy> {
        self.0.get().0.clone()
    }

    fn keys(&self, effective: &EffectivePolicy) -> Vec<u128> {
        effective.overrides.keys().copied().collect()
    }

    fn row(
        &self,
        effective: &EffectivePolicy,
        labeller: Labeller,
        id: u128,
    ) -> Option<(Override, NamedClient, Micros)> {
        let found = effective.overrides.get(&id)?;
        Some((labeller.admin_override(found), found.client.clone(), found.expires_at))
    }
}
