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
pub struct Slots {
    expiry_of: BTreeMap<u64, Micros>,
    by_expiry: BTreeSet<(Micros, u64)>,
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
        self.held = if cost <= RESET { 0 } else { self.held - u64::from(self.holds) + u64::from(holds) };
        self.holds = holds;
        if self.held == 0 {
            self.clears_at = 0;
        } else if holds {
            self.clears_at = self.clears_at.max(now + counter.limit.period.micros);
        }
    }
}

impl Slots {
    pub(crate) fn held(&self, now: Micros) -> u64 {
        (self.by_expiry.len() - self.by_expiry.range(..=(now, u64::MAX)).count()) as u64
    }

    pub(crate) fn clears_at(&self) -> Micros {
        self.by_expiry.last().map_or(0, |&(expiry, _)| expiry)
    }

    pub(crate) fn read(&self, counter: &Counter, now: Micros) -> SlotsReading {
        let held = self.held(now);
        let holds = self.expiry_of.get(&counter.holder).is_some_and(|&expiry| expiry > now);
        SlotsReading { held, holds, clears_at: if held == 0 { 0 } else { self.clears_at() } }
    }

    pub(crate) fn forget_expired(&mut self, now: Micros) {
        while let Some(&(_, holder)) = self.by_expiry.first().filter(|(expiry, _)| *expiry <= now) {
            self.free(holder);
        }
    }

    pub(crate) fn charge(&mut self, counter: &Counter, cost: i64, now: Micros) {
        match cost {
            ..=RESET => *self = Self::default(),
            0 if !self.expiry_of.contains_key(&counter.holder) => {}
            0.. => self.hold(counter.holder, now + counter.limit.period.micros),
            _ => drop(self.free(counter.holder)),
        }
    }

    /// Gives `holder` a slot until `expiry`, or keeps its own if that lasts longer.
    pub fn hold(&mut self, holder: u64, expiry: Micros) {
        let expiry = self.free(holder).unwrap_or(0).max(expiry);
        self.expiry_of.insert(holder, expiry);
        self.by_expiry.insert((expiry, holder));
    }

    fn free(&mut self, holder: u64) -> Option<Micros> {
        let expiry = self.expiry_of.remove(&holder)?;
        self.by_expiry.remove(&(expiry, holder));
        Some(expiry)
    }

    /// Each holder and its expiry.
    pub fn holders(&self) -> impl ExactSizeIterator<Item = (u64, Micros)> + '_ {
        self.expiry_of.iter().map(|(&holder, &expiry)| (holder, expiry))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + TREE_BYTES + self.expiry_of.len() * HOLDER_BYTES
    }
}
