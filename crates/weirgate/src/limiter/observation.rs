//! What a limiter tells of its traffic and its health.

use super::{Limiter, planner::Planner};
use crate::{
    key::Part,
    observe::{Observer, Snapshot, TopClients},
    policy::Rule,
};

impl Limiter {
    /// Every metric, in Prometheus's text format. No label names a client.
    pub fn metrics(&self) -> String {
        self.snapshot().into_metrics()
    }

    /// The same figures as numbers.
    pub fn snapshot(&self) -> Snapshot {
        let (shared, policy) = (&*self.0, self.0.live.load().policy.clone());
        // Load is measured in the background only if a rule needs it.
        if !policy.rules().any(Rule::follows_load) {
            shared.load.tick(shared.clock.now());
        }
        Snapshot {
            traffic: shared.observer.traffic(policy.rules().map(Rule::name)),
            store: shared.store.status(),
            load: f64::from(shared.load.level()) / 1e6,
            reloads: shared.observer.with_other_reloads(self.reloads()),
        }
    }

    /// The clients that have lately used most, and been refused most, in this process.
    pub fn top_clients(&self) -> TopClients {
        self.0.observer.top_clients(self.0.store.now())
    }

    /// For a caller that applies plans of its own to the [`store`](Self::store), and wants them counted.
    #[inline]
    pub fn observer(&self) -> &Observer {
        &self.0.observer
    }
}

impl Planner<'_> {
    /// Who is asking, whatever any rule's key is: the user, or else the address.
    pub(super) fn caller(&self) -> Option<u128> {
        self.user_subject().or_else(|| self.address_subject())
    }

    pub(super) fn user_subject(&self) -> Option<u128> {
        Some(self.facts.user()?.with_text(|user| self.shared.hasher.hash(&[Part::from_text(user)])))
    }

    pub(super) fn address_subject(&self) -> Option<u128> {
        Some(self.shared.hasher.hash(&[Part::address(self.facts.client()?, self.live.policy.ipv6_prefix)]))
    }
}
