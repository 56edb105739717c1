use std::collections::VecDeque;

use super::add_cost;
use crate::{Counter, MAX_USE, Micros, RESET};

/// When each admitted cost arrived. Entries hold running totals, so every question is a binary search.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    entries: VecDeque<Entry>,
    /// The running total before the first entry. Totals wrap; only their differences matter.
    base: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entry {
    at: Micros,
    total: u64,
}

/// What a decision needs to know of a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogReading {
    /// The cost of the entries that are still in the window.
    pub used: u64,
    /// When the newest entry leaves the window; 0 if there is none.
    pub clears_at: Micros,
    /// When the counter's `need` will fit; 0 if it fits now or never can.
    pub fits_at: Micros,
}

impl LogReading {
    pub(crate) fn charge(&mut self, counter: &Counter, cost: i64, now: Micros) {
        self.used = add_cost(self.used, cost);
        if self.used == 0 {
            self.clears_at = 0;
        } else if cost > 0 {
            self.clears_at = self.clears_at.max(now + counter.limit.period.micros);
        }
    }
}

impl Log {
    fn total_before(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.base, |previous| self.entries[previous].total)
    }

    fn cost_from(&self, index: usize) -> u64 {
        self.total_before(self.entries.len()).wrapping_sub(self.total_before(index))
    }

    fn expired(&self, window: Micros, now: Micros) -> usize {
        match self.entries.front() {
            Some(oldest) if oldest.at + window <= now => self.entries.partition_point(|entry| entry.at + window <= now),
            _ => 0,
        }
    }

    pub(crate) fn used(&self, window: Micros, now: Micros) -> u64 {
        self.cost_from(self.expired(window, now))
    }

    pub(crate) fn clears_at(&self, window: Micros) -> Micros {
        self.entries.back().map_or(0, |newest| newest.at + window)
    }

    pub(crate) fn read(&self, counter: &Counter, now: Micros) -> LogReading {
        let window = counter.limit.period.micros;
        let used = self.used(window, now);
        let fits_at = match counter.limit.count.checked_sub(counter.need) {
            Some(room) if used > room => {
                let newest = self.total_before(self.entries.len());
                self.entries[self.entries.partition_point(|entry| newest.wrapping_sub(entry.total) > room)].at + window
            }
            _ => 0,
        };
        LogReading { used, clears_at: if used == 0 { 0 } else { self.clears_at(window) }, fits_at }
    }

    pub(crate) fn forget_expired(&mut self, window: Micros, now: Micros) {
        let expired = self.expired(window, now);
        self.base = self.total_before(expired);
        self.entries.drain(..expired);
    }

    /// A refund comes off the entry that was charged, if that is known and still there, and else off the newest.
    pub(crate) fn charge(&mut self, counter: &Counter, cost: i64, now: Micros) {
        match counter.charged_at {
            _ if cost >= 0 => self.push(now, cost.unsigned_abs()),
            _ if cost <= RESET => *self = Self::default(),
            Some(at) if at + counter.limit.period.micros <= now => {}
            Some(at) => self.refund_from(self.entries.partition_point(|entry| entry.at < at), cost.unsigned_abs()),
            None => self.refund_newest(cost.unsigned_abs()),
        }
    }

    /// Appends a cost. To keep entries in order, a cost from before the newest entry is added to that entry.
    pub fn push(&mut self, at: Micros, cost: u64) {
        let cost = cost.min(MAX_USE - self.cost_from(0));
        let total = self.total_before(self.entries.len()).wrapping_add(cost);
        match self.entries.back_mut() {
            _ if cost == 0 => {}
            Some(newest) if newest.at >= at => newest.total = total,
            _ => self.entries.push_back(Entry { at, total }),
        }
    }

    fn refund_newest(&mut self, amount: u64) {
        let kept = self.cost_from(0).saturating_sub(amount);
        let first_affected = self.entries.partition_point(|entry| entry.total.wrapping_sub(self.base) <= kept);
        let cut = self.split_off(first_affected);
        if let Some(&(at, _)) = cut.first() {
            self.push(at, kept - self.cost_from(0));
        }
    }

    fn refund_from(&mut self, index: usize, mut amount: u64) {
        for (at, cost) in self.split_off(index) {
            let refunded = cost.min(amount);
            amount -= refunded;
            self.push(at, cost - refunded);
        }
    }

    fn split_off(&mut self, index: usize) -> Vec<(Micros, u64)> {
        let tail = (index..self.entries.len()).map(|index| self.entry(index)).collect();
        self.entries.truncate(index);
        tail
    }

    fn entry(&self, index: usize) -> (Micros, u64) {
        (self.entries[index].at, self.entries[index].total.wrapping_sub(self.total_before(index)))
    }

    /// Each entry's time and cost, oldest first.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (Micros, u64)> + '_ {
        (0..self.entries.len()).map(|index| self.entry(index))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.entries.capacity() * size_of::<Entry>()
    }
}
