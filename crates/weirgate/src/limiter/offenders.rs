//! The names of clients whose scores may bring a ban. By the time a score is charged, the request has gone and only the
//! client's hash is left, so the name for the ban is kept here.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::policy::naming::ClientName;

const SLOTS: usize = 1024;

/// In each tick, names are kept for at most this many clients that have no score. In light traffic even a first offence
/// then has a name, and in heavy traffic only the clients that have offended cost any work.
const UNSCORED_IN_A_TICK: u32 = 512;

/// The lowest bit of a slot's tag. The others are those of its client's subject.
const HAS_NAME: u64 = 1;

#[derive(Default)]
struct Slot {
    tag: AtomicU64,
    name: Mutex<Option<(u128, ClientName)>>,
}

pub(super) struct OffenderNames {
    slots: Box<[Slot]>,
    unscored: AtomicU32,
}

impl OffenderNames {
    pub fn new() -> Self {
        Self { slots: (0..SLOTS).map(|_| Slot::default()).collect(), unscored: AtomicU32::new(0) }
    }

    #[inline]
    fn slot(&self, client: u128) -> (&Slot, u64) {
        (&self.slots[(client >> 64) as usize % SLOTS], client as u64 & !HAS_NAME)
    }

    /// Call it with each request of a client that has a reputation.
    #[inline]
    pub fn offer(&self, client: u128, name: impl FnOnce() -> Option<ClientName>) {
        let (slot, tag) = self.slot(client);
        let found = slot.tag.load(Relaxed);
        if found != tag | HAS_NAME && (found == tag || self.unscored.load(Relaxed) < UNSCORED_IN_A_TICK) {
            self.unscored.fetch_add(1, Relaxed);
            let name = name();
            *slot.name.lock() = name.map(|name| (client, name));
            slot.tag.store(tag | HAS_NAME, Relaxed);
        }
    }

    /// Makes sure that the client's next request gives its name.
    pub fn want(&self, client: u128) {
        let (slot, tag) = self.slot(client);
        if slot.tag.load(Relaxed) & !HAS_NAME != tag {
            slot.tag.store(tag, Relaxed);
        }
    }

    pub fn get(&self, client: u128) -> Option<ClientName> {
        let saved = self.slot(client).0.name.lock();
        saved.as_ref().filter(|(named, _)| *named == client).map(|(_, name)| name.clone())
    }

    pub fn tick(&self) {
        self.unscored.store(0, Relaxed);
    }
}
