use std::collections::{BTreeMap, BTreeSet};

use crate::{Counter, Micros, RESET};

/// Estimates of heap use: the root nodes of the two trees, and what each holder adds to them.
const TREE_BYTES: usize = 400;
const HOLDER_BYTES: usize = 72;

/// Who holds a slot, and until when.
///
/// A positive cost takes the slot of the counter's `holder`, or renews it. A cost of 0 renews it only if it is still
/// held, and a negative one frees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slots<H = HeapHolders> {
    /// The holders, of whom some may have expired.
    pub storage: H,
}

/// Where [`Slots`] keeps its holders. A store that is not on the heap implements this, and gets the rules for slots.
pub trait Holders {
    /// How many there are.
    fn count(&self) -> usize;

    /// When the slot of `holder` expires, if it has one.
    fn expiry_of(&self, holder: u64) -> Option<Micros>;

    /// Each holder and its expiry, soonest first.
    fn by_expiry(&self) -> impl Iterator<Item = (u64, Micros)>;

    /// The latest expiry; 0 if there is none.
    fn last_expiry(&self) -> Micros;

    /// Adds a holder that is not there.
    fn insert(&mut self, holder: u64, expiry: Micros);

    /// Removes a holder, and returns its expiry.
    fn remove(&mut self, holder: u64) -> Option<Micros>;
}

/// The holders of slots, in this process's memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeapHolders {
    expiry_of: BTreeMap<u64, Micros>,
    by_expiry: BTreeSet<(Micros, u64)>,
}

impl Holders for HeapHolders {
    fn count(&self) -> usize {
        self.expiry_of.len()
    }

    fn expiry_of(&self, holder: u64) -> Option<Micros> {
        self.expiry_of.get(&holder).copied()
    }

    fn by_expiry(&self) -> impl Iterator<Item = (u64, Micros)> {
        self.by_expiry.iter().map(|&(expiry, holder)| (holder, expiry))
    }

    fn last_expiry(&self) -> Micros {
        self.by_expiry.last().map_or(0, |&(expiry, _)| expiry)
    }

    fn insert(&mut self, holder: u64, expiry: Micros) {
        self.expiry_of.insert(holder, expiry);
        self.by_expiry.insert((expiry, holder));
    }

    fn remove(&mut self, holder: u64) -> Option<Micros> {
        let expiry = self.expiry_of.remove(&holder)?;
        self.by_expiry.remove(&(expiry, holder));
        Some(expiry)
    }
}

/// What a decision needs to know of slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotsReading {
    /// How many are held.
    pub held: u64,
    /// Whether the counter's `holder` has one of them.
    pub holds: bool,
    /// When the last one expires; 0 if none is held.
    pub clears_at: Micros,
}

impl SlotsReading {
    pub(crate) fn charge(&mut self, counter: &Counter, cost: i64, now: Micros) {
        let holds = cost > 0 || (cost == 0 && self.holds);
        // A remote store's reading may contradict itself.
        let others = self.held.saturating_sub(self.holds.into());
        self.held = if cost <= RESET { 0 } else { others + u64::from(holds) };
        self.holds = holds;
        if self.held == 0 {
            self.clears_at = 0;
        } else if holds {
            self.clears_at = self.clears_at.max(now + counter.limit.period.micros);
        }
    }
}

impl<H: Holders> Slots<H> {
    fn expired(&self, now: Micros) -> impl Iterator<Item = (u64, Micros)> {
        self.storage.by_expiry().take_while(move |&(_, expiry)| expiry <= now)
    }

    pub(crate) fn held(&self, now: Micros) -> u64 {
        (self.storage.count() - self.expired(now).count()) as u64
    }

    pub(crate) fn clears_at(&self) -> Micros {
        self.storage.last_expiry()
    }

    pub(crate) fn read(&self, counter: &Counter, now: Micros) -> SlotsReading {
        match self.held(now) {
            0 => SlotsReading::default(),
            held => {
                let holds = self.storage.expiry_of(counter.holder).is_some_and(|expiry| expiry > now);
                SlotsReading { held, holds, clears_at: self.clears_at() }
            }
        }
    }

    /// Frees the slots that have expired by `now`.
    pub fn forget_expired(&mut self, now: Micros) {
        for (holder, _) in self.expired(now).collect::<Vec<_>>() {
            self.storage.remove(holder);
        }
    }

    pub(crate) fn charge(&mut self, counter: &Counter, cost: i64, now: Micros) {
        match cost {
            ..=RESET => self.forget_expired(Micros::MAX),
            0 if self.storage.expiry_of(counter.holder).is_none() => {}
            0.. => self.hold(counter.holder, now + counter.limit.period.micros),
            _ => drop(self.storage.remove(counter.holder)),
        }
    }

    /// Gives `holder` a slot until `expiry`, or keeps its own if that lasts longer.
    pub fn hold(&mut self, holder: u64, expiry: Micros) {
        let expiry = self.storage.remove(holder).unwrap_or(0).max(expiry);
        self.storage.insert(holder, expiry);
    }

    /// Each holder and its expiry, soonest first.
    pub fn holders(&self) -> impl Iterator<Item = (u64, Micros)> {
        self.storage.by_expiry()
    }
}

impl Slots {
    pub(crate) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + TREE_BYTES + self.storage.count() * HOLDER_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Label, Limit, SECOND};

    #[test]
    fn a_reading_that_holds_one_of_no_slots_does_not_overflow() {
        let counter = Counter::new(1, Limit::slots(2, SECOND), &Label::DEFAULT);
        for (cost, held) in [(1, 1), (0, 1), (-1, 0)] {
            let mut reading = SlotsReading { held: 0, holds: true, clears_at: 0 };
            reading.charge(&counter, cost, 0);
            assert_eq!(reading.held, held);
        }
    }
}
