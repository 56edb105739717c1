//! What a request holds while it runs in this process.

use std::{collections::HashMap, fmt, sync::Arc};

use parking_lot::Mutex;
use weirgate_core::Micros;

use super::{
    Limiter, Settlement,
    ticket::{Charged, Due, Slots},
};
use crate::{Reply, Request, policy::Direction};

/// The slots and open charges of a running request. The limiter renews the slots, and dropping the hold frees them.
pub struct Hold {
    pub(super) limiter: Limiter,
    _slots: Option<HeldSlots>,
    /// Each with the key of its record, if it is part of a ticket.
    dues: Mutex<Vec<(Option<u128>, Due)>>,
    costs: Vec<(Box<str>, Option<Direction>)>,
    /// The request, if it has a body to pace.
    pub(super) stream: Option<Box<Request<'static>>>,
}

impl Hold {
    pub(super) fn new(
        limiter: &Limiter,
        slots: Option<HeldSlots>,
        stored: impl Iterator<Item = (u128, Due)>,
        kept: Vec<Due>,
        stream: Option<Box<Request<'static>>>,
    ) -> Self {
        let dues: Vec<_> =
            stored.map(|(key, due)| (Some(key), due)).chain(kept.into_iter().map(|due| (None, due))).collect();
        let mut costs = Vec::<(Box<str>, _)>::new();
        for (_, due) in &dues {
            if let Due::Charged(Charged { cost: Some(name), stream, .. }) = due
                && costs.iter().all(|(known, _)| known != name)
            {
                costs.push((name.clone(), *stream));
            }
        }
        slots.iter().for_each(HeldSlots::keep_renewing);
        Self { limiter: limiter.clone(), _slots: slots, dues: Mutex::new(dues), costs, stream }
    }

    /// Reports the outcome or true costs, as each becomes known. The first report of each counts. It never waits.
    pub fn report(&self, settlement: &Settlement) {
        let (mut stored, mut kept) = (Vec::new(), Vec::new());
        for (key, due) in self.dues.lock().extract_if(.., |(_, due)| due.is_closed_by(settlement)) {
            match key {
                Some(key) => stored.push((key, due)),
                None => kept.push(due),
            }
        }
        drop(self.limiter.close(&kept, settlement));
        if !stored.is_empty() {
            let (limiter, settlement) = (self.limiter.clone(), settlement.clone());
            let closing = Reply::eager(async move { drop(limiter.take_and_close(stored, &settlement).await) });
            self.limiter.0.household.chores.finish(closing);
        }
    }

    /// The attributes whose true cost is awaited.
    pub fn open_costs(&self) -> impl Iterator<Item = &str> {
        self.costs.iter().map(|(name, _)| &**name)
    }

    /// Whether a rule counts the bytes of this body. If so, [`pace`](Self::pace) it, or else report its size as a cost.
    pub fn paces(&self, direction: Direction) -> bool {
        self.costs.iter().any(|(_, stream)| *stream == Some(direction))
    }

    /// Gives back the estimate of a body that is now charged as it flows.
    pub(super) fn withdraw_estimate(&self, direction: Direction) {
        let is_estimate = |due: &Due| matches!(due, Due::Charged(charged) if charged.stream == Some(direction));
        if self.dues.lock().iter().any(|(_, due)| is_estimate(due)) {
            self.report(&Settlement::new().cost(direction.attribute(), 0));
        }
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold").field("costs", &self.costs).finish_non_exhaustive()
    }
}

/// Frees its slots when it is dropped.
pub(super) struct HeldSlots {
    limiter: Limiter,
    slots: Option<Arc<Slots>>,
}

impl HeldSlots {
    pub(super) fn new(limiter: &Limiter, slots: Slots) -> Self {
        Self { limiter: limiter.clone(), slots: Some(Arc::new(Slots { at: limiter.0.store.now(), ..slots })) }
    }

    pub(super) fn due(&self) -> Due {
        Due::Slots(Slots::clone(self.slots.as_ref().expect("slots are disarmed only by being consumed")))
    }

    /// For slots that were not taken after all, or that a ticket will free.
    pub(super) fn disarm(mut self) {
        self.slots = None;
    }

    fn keep_renewing(&self) {
        if let Some(slots) = &self.slots {
            self.limiter.0.renewals.0.lock().insert(slots.holder, (slots.at, slots.clone()));
        }
    }
}

impl Drop for HeldSlots {
    fn drop(&mut self) {
        if let Some(slots) = &self.slots {
            self.limiter.0.renewals.0.lock().remove(&slots.holder);
            drop(self.limiter.0.store.apply(&slots.release()));
        }
    }
}

/// The slots of running requests, by holder, each with the time of its last renewal.
#[derive(Default)]
pub(super) struct Renewals(Mutex<HashMap<u64, (Micros, Arc<Slots>), foldhash::fast::RandomState>>);

impl Limiter {
    /// Renews after a third of the timeout, so that a slot survives one renewal that fails.
    pub(super) fn renew_held_slots(&self) {
        let (now, mut due) = (self.0.store.now(), Vec::new());
        for (renewed, slots) in self.0.renewals.0.lock().values_mut() {
            if slots.timeouts().any(|timeout| now >= *renewed + timeout / 3) {
                *renewed = now;
                due.push(slots.clone());
            }
        }
        for slots in due {
            drop(self.0.store.apply(&slots.renewal()));
        }
    }
}
