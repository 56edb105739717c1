//! Renews and frees the slots of requests that run in this process.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use weirgate_core::Micros;

use super::pending::{Pending, PendingSlots};
use crate::store::{Store, forced};

pub(super) struct SlotKeeper {
    store: Arc<dyn Store>,
    /// By holder, each with the time of its last renewal.
    held: Mutex<HashMap<u64, (Micros, Arc<PendingSlots>)>>,
}

impl SlotKeeper {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, held: Mutex::default() }
    }

    pub fn guard(self: &Arc<Self>, slots: PendingSlots) -> SlotGuard {
        SlotGuard { keeper: self.clone(), slots: Some(Arc::new(PendingSlots { at: self.store.now(), ..slots })) }
    }

    /// Frees the slots of all running requests, which are about to end with the process.
    pub fn release_all(&self) {
        let held = std::mem::take(&mut *self.held.lock());
        held.values().for_each(|(_, slots)| drop(self.store.apply(&forced(slots.release()))));
    }

    /// Renews after a third of the timeout, so that a slot survives one renewal that fails.
    pub fn renew(&self) {
        let (now, mut stale) = (self.store.now(), Vec::new());
        for (renewed, slots) in self.held.lock().values_mut() {
            if slots.timeouts().any(|timeout| now >= *renewed + timeout / 3) {
                *renewed = now;
                stale.push(slots.clone());
            }
        }
        for slots in stale {
            drop(self.store.apply(&forced(slots.renewal())));
        }
    }
}

/// Frees a request's slots when it is dropped.
pub(super) struct SlotGuard {
    keeper: Arc<SlotKeeper>,
    slots: Option<Arc<PendingSlots>>,
}

impl SlotGuard {
    pub fn to_pending(&self) -> Option<Pending> {
        self.slots.as_deref().cloned().map(Pending::Slots)
    }

    /// Drops it without freeing the slots: they were not taken after all, or a ticket will free them.
    pub fn disarm(mut self) {
        self.slots = None;
    }

    pub fn keep_renewing(&self) {
        if let Some(slots) = &self.slots {
            self.keeper.held.lock().insert(slots.holder, (slots.at, slots.clone()));
        }
    }
}

impl Drop for SlotGuard {
    fn drop(&mut self) {
        if let Some(slots) = &self.slots {
            self.keeper.held.lock().remove(&slots.holder);
            drop(self.keeper.store.apply(&forced(slots.release())));
        }
    }
}
