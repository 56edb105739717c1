//! How many nodes share the counters of each namespace.
//!
//! A node's heartbeat lists its namespaces, each with the number of nodes that it divides allowances by. A node that
//! joins takes no allowance until every other's number includes it, so the allowances never come to more than the whole.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
};

use arc_swap::{ArcSwap, Guard};
use bytes::{Buf, BufMut};
use parking_lot::Mutex;
use weirgate_core::{Micros, SECOND};

use super::fleet_size::FleetSizes;
use crate::{
    key::random,
    store::interface::{Listing, Presence, RecordKind, Store, StoreReply},
};

/// A node counts as alive for this many heartbeats after its last. A fleet's size is also the highest of this many
/// counts, because a store that has just come back has not yet heard from every node.
const HEARTBEATS: usize = 4;

/// How often the nodes are counted, at most.
const COUNT_INTERVAL: Micros = 3 * SECOND / 4;

/// Where the nodes that share a store are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::store) enum Locality {
    /// They are the processes of this host, and the store is too fast to need allowances or repeated refusals.
    #[cfg_attr(not(feature = "file"), allow(dead_code))]
    Host,
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Network,
}

/// The nodes of one namespace.
#[derive(Clone)]
struct Fleet {
    namespace: u64,
    /// Lives while a limiter of this process uses the namespace.
    users: Weak<()>,
    /// The latest counts, newest first.
    counts: VecDeque<u64>,
    size: u64,
    /// The size that this node announces. Its leases and allowances are within what a fleet of that size allows.
    honoured: u64,
    /// Until then, every other node is known to count this one.
    agreed_until: Micros,
}

impl Fleet {
    fn new(namespace: u64, users: Weak<()>) -> Self {
        Self { namespace, users, counts: VecDeque::new(), size: 1, honoured: 1, agreed_until: 0 }
    }

    fn add_count(&mut self, count: u64) {
        self.counts.truncate(HEARTBEATS - 1);
        self.counts.push_front(count);
        // Until a lower size has been announced, others may rely on the higher one.
        self.size = self.counts.iter().copied().fold(self.honoured, u64::max);
    }

    /// The size that each of its listed nodes honours. An empty heartbeat is 0.1.0's, which may be of any namespace and
    /// has no `sync`.
    fn listed(&self, listing: &Listing) -> Vec<u64> {
        let honoured = |value: &[u8]| {
            let mut entries = value.chunks_exact(12).map(|mut entry| (entry.get_u64(), u64::from(entry.get_u32())));
            let size = entries.find(|(namespace, _)| *namespace == self.namespace).map(|(_, size)| size);
            size.or(value.is_empty().then_some(u64::MAX))
        };
        listing.records.iter().filter_map(|(_, value)| honoured(value)).collect()
    }
}

/// The fleets that this node belongs to.
#[derive(Clone, Default)]
pub(super) struct Census(Vec<Fleet>);

impl Census {
    /// A counter that names none of this node's namespaces, as those of a ticket do, gets the largest fleet.
    pub fn size(&self, namespace: u64) -> u64 {
        self.0.iter().max_by_key(|fleet| (fleet.namespace == namespace, fleet.size)).map_or(1, |fleet| fleet.size)
    }

    /// The fleet's size, if its other nodes have made room for this one.
    pub fn agreed_size(&self, namespace: u64, now: Micros) -> Option<u64> {
        self.0.iter().find(|fleet| fleet.namespace == namespace && now < fleet.agreed_until).map(|fleet| fleet.size)
    }

    fn heartbeat(&self) -> Vec<u8> {
        let mut value = Vec::new();
        for fleet in &self.0 {
            value.put_u64(fleet.namespace);
            value.put_u32(fleet.honoured as u32);
        }
        value
    }
}

pub(super) struct Membership {
    key: u128,
    locality: Locality,
    census: ArcSwap<Census>,
    /// The lock is held while the census is changed.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The last heartbeat that was sent, and its time; that is 0 unless the store is known to have it.
    announced: Option<(Vec<u8>, Micros)>,
    counted_at: Micros,
    has_left: bool,
}

impl Membership {
    /// A forked child knows the sizes that its parent did, but is not yet one of the nodes.
    pub fn new(locality: Locality, parent: Option<&Self>) -> Self {
        let mut census = parent.map_or_else(Census::default, |parent| Census::clone(&parent.census()));
        census.0.iter_mut().for_each(|fleet| fleet.agreed_until = 0);
        let key = u128::from(random()) << 64 | u128::from(std::process::id());
        Self { key, locality, census: ArcSwap::from_pointee(census), state: Mutex::default() }
    }

    pub fn census(&self) -> Guard<Arc<Census>> {
        self.census.load()
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Fleet>)) {
        let mut census = Census::clone(&self.census());
        change(&mut census.0);
        self.census.store(Arc::new(census));
    }

    /// Adds a namespace, and says whether it is new.
    pub fn join(&self, namespace: u64) -> (Presence, bool) {
        let (_state, mut joined) = (self.state.lock(), (Arc::new(()), false));
        self.change(|fleets| match fleets.iter_mut().find(|fleet| fleet.namespace == namespace) {
            Some(fleet) => match fleet.users.upgrade() {
                Some(users) => joined.0 = users,
                None => fleet.users = Arc::downgrade(&joined.0),
            },
            None => {
                fleets.push(Fleet::new(namespace, Arc::downgrade(&joined.0)));
                joined.1 = true;
            }
        });
        (Presence(joined.0), joined.1)
    }

    /// Announces this node and counts the others, if it is time to.
    ///
    /// When a fleet has grown, `hand_back` must return all that the node holds, and say whether it could.
    pub fn beat(&self, store: &dyn Store, saved: Option<&FleetSizes>, hand_back: impl FnOnce() -> bool) {
        let (mut state, now) = (self.state.lock(), store.now());
        let is_joining = |fleet: &Fleet| fleet.agreed_until <= now;
        let census = self.census.load_full();
        let is_due = now.abs_diff(state.counted_at) >= COUNT_INTERVAL || census.0.iter().any(is_joining);
        if state.has_left || !is_due {
            return;
        }
        state.counted_at = now;
        self.change(|fleets| {
            if fleets.iter().any(|fleet| fleet.users.strong_count() > 0) {
                fleets.retain(|fleet| fleet.users.strong_count() > 0);
            } else if fleets.is_empty() {
                fleets.push(Fleet::new(0, Weak::new()));
            }
            for fleet in fleets {
                fleet.honoured = fleet.honoured.min(fleet.counts.iter().copied().fold(1, u64::max));
            }
        });
        let listing = self.announce(&mut state, store, || store.list(RecordKind::Node, None));
        self.change(|fleets| fleets.iter_mut().for_each(|fleet| self.count(fleet, listing.as_ref(), saved, now)));

        let has_grown = self.census().0.iter().any(|fleet| fleet.size > fleet.honoured);
        if listing.is_some() && has_grown && self.locality == Locality::Network && hand_back() {
            self.change(|fleets| fleets.iter_mut().for_each(|fleet| fleet.honoured = fleet.size));
            self.announce(&mut state, store, || StoreReply::now(Ok(None)));
        }
    }

    /// On one host, a long interval keeps idle processes from writing to the disk.
    fn interval(&self) -> Micros {
        if self.locality == Locality::Host { 30 * SECOND } else { SECOND }
    }

    fn heartbeat_ttl(&self) -> Micros {
        HEARTBEATS as u64 * self.interval()
    }

    /// Sends a heartbeat if one is needed, and `list` in the same round trip.
    fn announce(
        &self,
        state: &mut State,
        store: &dyn Store,
        list: impl FnOnce() -> StoreReply<Option<Listing>>,
    ) -> Option<Listing> {
        let (value, now) = (self.census().heartbeat(), store.now());
        let is_listed = |(old, at): &(Vec<u8>, Micros)| *old == value && now.abs_diff(*at) < self.interval();
        let is_needed = self.locality == Locality::Network || !state.announced.as_ref().is_some_and(is_listed);
        let ttl = self.heartbeat_ttl();
        let (put, listed) = (is_needed.then(|| store.put(RecordKind::Node, self.key, &value, ttl)), list());
        if let Some(put) = put {
            let (_, at) = state.announced.insert((value, 0));
            *at = put.wait().ok().map(|()| now)?;
        }
        let listing = listed.wait().ok()??;
        // A store that has lost its records has lost this node's too.
        if listing.records.iter().all(|(key, _)| *key != self.key) {
            state.announced.iter_mut().for_each(|(_, at)| *at = 0);
            return None;
        }
        Some(listing)
    }

    /// Updates a fleet from a listing that was asked for at `now`, or notes that there was none.
    fn count(&self, fleet: &mut Fleet, listing: Option<&Listing>, saved: Option<&FleetSizes>, now: Micros) {
        let Some(listing) = listing else {
            if fleet.counts.is_empty() {
                fleet.add_count(saved.map_or(1, |saved| saved.load(fleet.namespace)));
            }
            return;
        };
        let (listed, before) = (fleet.listed(listing), (fleet.size, fleet.agreed_until));
        let count = listed.len() as u64;
        fleet.add_count(count);
        // This node's own heartbeat is among them, with a size that may be out of date.
        let unaware = listed.iter().filter(|honoured| **honoured < count).count();
        if now < fleet.agreed_until || unaware <= usize::from(fleet.honoured < count) {
            fleet.agreed_until = now + self.heartbeat_ttl();
        }
        if fleet.size != before.0 || before.1 == 0 {
            saved.into_iter().for_each(|saved| saved.save(fleet.namespace, fleet.size));
        }
    }

    /// Ends this node's heartbeats and its right to allowances, and says whether it may be listed.
    ///
    /// It waits no longer than `patience` for a heartbeat that is under way.
    pub fn resign(&self, patience: std::time::Duration) -> bool {
        let mut state = self.state.try_lock_for(patience);
        self.change(|fleets| fleets.iter_mut().for_each(|fleet| fleet.agreed_until = 0));
        state.as_mut().is_none_or(|state| {
            state.has_left = true;
            state.announced.take().is_some()
        })
    }

    pub fn leave(&self, store: &dyn Store) -> StoreReply<Option<Vec<u8>>> {
        store.take(RecordKind::Node, self.key)
    }
}
