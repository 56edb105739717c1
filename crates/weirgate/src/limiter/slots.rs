//! Renews and frees the slots of requests that run in this process.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;
use weirgate_core::{Counter, Micros};

use crate::store::{Store, forced};

const RENEW: i64 = 0;
const FREE: i64 = -1;

/// The slots of one request, each a counter with its holder.
pub(super) type Slots = SmallVec<[Counter; 1]>;

pub(super) struct SlotKeeper {
    store: Arc<dyn Store>,
    /// By the holder of a request's first slot, each with the time of its last renewal.
    held: Mutex<HashMap<u64, (Micros, Slots)>>,
}

impl SlotKeeper {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, held: Mutex::default() }
    }

    /// Renews the slots until the guard is dropped, and then frees them.
    pub fn keep(self: &Arc<Self>, slots: &Slots, now: Micros) -> Option<SlotGuard> {
        let holder = slots.first()?.holder;
        self.held.lock().insert(holder, (now, slots.clone()));
        Some(SlotGuard { keeper: self.clone(), holder })
    }

    /// Frees the slots of all running requests, which are about to end with the process.
    pub fn release_all(&self) {
        let held = std::mem::take(&mut *self.held.lock());
        held.values().for_each(|(_, slots)| self.charge(slots, FREE));
    }

    /// Renews after a third of the timeout, so that a slot survives one renewal that fails.
    pub fn renew(&self) {
        let (now, mut stale) = (self.store.now(), Vec::new());
        for (renewed, slots) in self.held.lock().values_mut() {
            if slots.iter().any(|slot| now >= *renewed + slot.limit.period.micros / 3) {
                *renewed = now;
                stale.push(slots.clone());
            }
        }
        for slots in stale {
            self.charge(&slots, RENEW);
        }
    }

    fn charge(&self, slots: &Slots, cost: i64) {
        drop(self.store.apply(&forced(slots.iter().map(|slot| (*slot, cost)))));
    }
}

/// Frees a request's slots when it is dropped.
pub(super) struct SlotGuard {
    keeper: Arc<SlotKeeper>,
    holder: u64,
}

impl SlotGuard {
    /// Drops it without freeing the slots.
    pub fn disarm(self) {
        self.keeper.held.lock().remove(&self.holder);
    }
}

impl Drop for SlotGuard {
    fn drop(&mut self) {
        let Some((_, slots)) = self.keeper.held.lock().remove(&self.holder) else { return };
        self.keeper.charge(&slots, FREE);
    }
}
