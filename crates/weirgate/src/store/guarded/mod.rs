//! What a node puts in front of a store that it shares with others: leases, remembered refusals, and a way to decide
//! while the store fails.

mod lease;
mod outage;
mod peers;
mod recall;

use std::sync::Arc;

use weirgate_core::{Micros, Outcome, Plan};

use self::{lease::Leases, outage::Outage, peers::Peers, recall::Recall};
use super::{Listing, RecordKind, Store, StoreReply, StoreStatus};
use crate::{Reply, key::KeyHasher};

/// How far away a store is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// It answers as fast as a cache would, and its nodes are the processes of this host.
    #[cfg_attr(not(feature = "file"), allow(dead_code))]
    Host,
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Network,
}

pub(super) struct Guarded(Arc<Node>);

struct Node {
    store: Box<dyn Store>,
    reach: Reach,
    peers: Peers,
    recall: Recall,
    leases: Leases,
    outage: Outage,
}

impl Guarded {
    pub fn new(store: impl Store, reach: Reach, max_memory: usize) -> Self {
        let peers = Peers::new(reach);
        peers.announce(&store);
        let (recall, leases, outage) = (Recall::new(), Leases::default(), Outage::new(max_memory));
        Self(Arc::new(Node { store: Box::new(store), reach, peers, recall, leases, outage }))
    }

    /// For the plans of leases, which must not be decided without the store.
    fn send_for_lease(&self, plan: Plan) -> StoreReply<Outcome> {
        let node = self.0.clone();
        node.outage.repay_before(&plan, &*node.store);
        let (number, reply) = (node.recall.number(&plan), node.store.apply(&plan));
        reply.map(move |result| result.inspect(|outcome| node.recall.note(number, &plan, outcome)))
    }
}

impl Node {
    fn conclude(&self, number: u64, plan: &Plan, outcome: Option<Outcome>) -> Outcome {
        match outcome {
            Some(outcome) => {
                self.recall.note(number, plan, &outcome);
                outcome
            }
            None => self.outage.stand_in(plan, &self.recall, self.peers.count(), self.store.now()),
        }
    }
}

impl Store for Guarded {
    fn hasher(&self) -> &KeyHasher {
        self.0.store.hasher()
    }

    fn now(&self) -> Micros {
        self.0.store.now()
    }

    fn apply(&self, plan: &Plan) -> StoreReply<Outcome> {
        let node = &self.0;
        if node.reach == Reach::Network && plan.commit {
            let now = node.store.now();
            let leased = node.leases.decide(plan, node.peers.settled_count(), now, &|plan| self.send_for_lease(plan));
            if let Some(outcome) = leased.or_else(|| node.recall.refusal(plan, now)) {
                return Reply::now(Ok(outcome));
            }
        }
        node.outage.repay_before(plan, &*node.store);
        if let Some(outcome) = node.outage.refusal(plan, &node.recall, node.peers.count(), &*node.store) {
            return Reply::now(Ok(outcome));
        }
        let (number, reply) = (node.recall.number(plan), node.store.apply(plan));
        match reply.ready() {
            Ok(result) => Reply::now(Ok(node.conclude(number, plan, result.ok()))),
            Err(pending) => {
                let (node, plan) = (node.clone(), Box::new(plan.clone()));
                Reply::later(async move { Ok(node.conclude(number, &plan, pending.await.ok())) })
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

    fn maintain(&self) {
        let Node { store, peers, leases, outage, .. } = &*self.0;
        leases.hand_back_expired(store.now(), &|plan| self.send_for_lease(plan));
        peers.announce(&**store);
        outage.repay(&**store);
        store.maintain();
    }

    fn status(&self) -> StoreStatus {
        self.0.store.status()
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        let Node { store, peers, leases, outage, .. } = &*self.0;
        if peers.has_announced_from_this_process() {
            leases.hand_back_all(&|plan| self.send_for_lease(plan));
            outage.repay(&**store);
            // Calls go in order, so the earlier ones are safe from the end of the process once this is answered.
            let _ = peers.leave(&**store).wait();
        }
    }
}

/// The answer if it has come, and otherwise nothing: the reply stays where it is.
fn poll_now<T>(reply: &mut Reply<T>) -> Option<T> {
    match std::pin::Pin::new(reply).poll(&mut std::task::Context::from_waker(std::task::Waker::noop())) {
        std::task::Poll::Ready(value) => Some(value),
        std::task::Poll::Pending => None,
    }
}
