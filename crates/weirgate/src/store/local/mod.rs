//! What a node decides without the store that it shares with others: plans that a lease covers, repeats of a recent
//! refusal, and every plan during an outage.

mod last_seen;
mod lease;
mod membership;
mod outage;
mod share;

use std::sync::Arc;

use weirgate_core::{Micros, Outcome, Plan};

pub(super) use self::membership::Locality;
use self::{last_seen::LastSeen, lease::Leases, membership::Membership, outage::Outage};
use super::interface::{Changes, Cursor, Listing, RecordKind, Store, StoreReply, StoreStatus};
use crate::{Reply, key::KeyHasher};

/// A shared store, wrapped in what this node knows of it.
pub(super) struct LocalView(Arc<Node>);

struct Node {
    store: Box<dyn Store>,
    locality: Locality,
    membership: Membership,
    last_seen: LastSeen,
    leases: Leases,
    outage: Outage,
}

impl LocalView {
    pub fn new(store: impl Store, locality: Locality, max_memory: usize) -> Self {
        let membership = Membership::new(locality);
        membership.announce(&store);
        let (last_seen, leases, outage) = (LastSeen::new(), Leases::default(), Outage::new(max_memory));
        Self(Arc::new(Node { store: Box::new(store), locality, membership, last_seen, leases, outage }))
    }

    /// Sends a plan that takes or returns a lease. Unlike a request, it fails if the store does.
    fn send_for_lease(&self, plan: Plan) -> StoreReply<Outcome> {
        let node = self.0.clone();
        node.outage.repay_before(&plan, &*node.store);
        let (sequence, reply) = (node.last_seen.next_sequence(&plan), node.store.apply(&plan));
        reply.map(move |result| result.inspect(|outcome| node.last_seen.record(sequence, &plan, outcome)))
    }
}

impl Node {
    /// Remembers the store's outcome or, if the store failed, decides the plan locally.
    fn finish(&self, sequence: u64, plan: &Plan, outcome: Option<Outcome>) -> Outcome {
        match outcome {
            Some(outcome) => {
                self.last_seen.record(sequence, plan, &outcome);
                outcome
            }
            None => self.outage.decide(plan, &self.last_seen, self.membership.count(), self.store.now()),
        }
    }
}

impl Store for LocalView {
    fn hasher(&self) -> &KeyHasher {
        self.0.store.hasher()
    }

    fn now(&self) -> Micros {
        self.0.store.now()
    }

    fn apply(&self, plan: &Plan) -> StoreReply<Outcome> {
        let Node { store, locality, membership, last_seen, leases, outage } = &*self.0;
        if *locality == Locality::Network && plan.commit {
            let now = store.now();
            let leased = leases.decide(plan, membership.stable_count(), now, &|plan| self.send_for_lease(plan));
            if let Some(outcome) = leased.or_else(|| last_seen.repeat_refusal(plan, now)) {
                return Reply::now(Ok(outcome));
            }
        }
        outage.repay_before(plan, &**store);
        if let Some(outcome) = outage.refusal_in_grace(plan, last_seen, membership.count(), &**store) {
            return Reply::now(Ok(outcome));
        }
        let (sequence, reply) = (last_seen.next_sequence(plan), store.apply(plan));
        match reply.ready() {
            Ok(result) => Reply::now(Ok(self.0.finish(sequence, plan, result.ok()))),
            Err(pending) => {
                let (node, plan) = (self.0.clone(), Box::new(plan.clone()));
                Reply::later(async move { Ok(node.finish(sequence, &plan, pending.await.ok())) })
            }
        }
    }

    fn put(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<()> {
        self.0.store.put(kind, key, value, ttl)
    }

    fn get(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        self.0.store.get(kind, key)
    }

    fn take(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        self.0.store.take(kind, key)
    }

    fn list(&self, kind: RecordKind, seen: Option<u64>) -> StoreReply<Option<Listing>> {
        self.0.store.list(kind, seen)
    }

    fn changes(&self, kind: RecordKind, after: Cursor) -> StoreReply<Changes> {
        self.0.store.changes(kind, after)
    }

    fn maintain(&self) {
        let Node { store, membership, leases, outage, .. } = &*self.0;
        leases.return_expired(store.now(), &|plan| self.send_for_lease(plan));
        membership.announce(&**store);
        outage.repay(&**store);
        store.maintain();
    }

    fn status(&self) -> StoreStatus {
        self.0.store.status()
    }
}

impl Drop for LocalView {
    fn drop(&mut self) {
        let Node { store, membership, leases, outage, .. } = &*self.0;
        if membership.has_announced_from_this_process() {
            leases.return_all(&|plan| self.send_for_lease(plan));
            outage.repay(&**store);
            // Calls take effect in order, so once this one is answered the process can exit without losing those above.
            let _ = membership.leave(&**store).wait();
        }
    }
}
