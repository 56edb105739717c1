use std::collections::VecDeque;

use super::add_cost;
use crate::{Counter, MAX_USE, Micros, RESET};

/// When each admitted cost arrived. Entries hold running totals, so every question is a binary search.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log<E = HeapEntries> {
    /// The entries, oldest first.
    pub storage: E,
    /// The running total before the first entry. Totals wrap; only their differences matter.
    pub base: u64,
}

/// The costs that a [`Log`] admitted at one instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// When they arrived.
    pub at: Micros,
    /// The log's running total after them.
    pub total: u64,
}

/// Where a [`Log`] keeps its entries. A store that is not on the heap implements this, and gets the log's arithmetic.
pub trait Entries {
    /// How many there are.
    fn count(&self) -> usize;

    /// The entry that has `index` older ones.
    fn entry(&self, index: usize) -> Entry;

    /// Adds the newest.
    fn append(&mut self, entry: Entry);

    /// Changes the total of the newest.
    fn set_newest_total(&mut self, total: u64);

    /// Drops all but the oldest `count`.
    fn keep_oldest(&mut self, count: usize);

    /// Drops the oldest `count`.
    fn drop_oldest(&mut self, count: usize);
}

/// A log's entries in this process's memory.
pub type HeapEntries = VecDeque<Entry>;

impl Entries for HeapEntries {
    #[inline]
    fn count(&self) -> usize {
        self.len()
    }

    #[inline]
    fn entry(&self, index: usize) -> Entry {
        self[index]
    }

    #[inline]
    fn append(&mut self, entry: Entry) {
        self.push_back(entry);
    }

    fn set_newest_total(&mut self, total: u64) {
        self.back_mut().expect("the log has an entry").total = total;
    }

    fn keep_oldest(&mut self, count: usize) {
        self.truncate(count);
    }

    fn drop_oldest(&mut self, count: usize) {
        self.drain(..count);
    }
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

impl<E: Entries> Log<E> {
    fn newest(&self) -> Option<Entry> {
        self.storage.count().checked_sub(1).map(|last| self.storage.entry(last))
    }

    fn total_before(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.base, |previous| self.storage.entry(previous).total)
    }

    fn cost_from(&self, index: usize) -> u64 {
        self.total_before(self.storage.count()).wrapping_sub(self.total_before(index))
    }

    /// How many of the oldest entries pass `test`. The answer is usually 0 or 1, so the search widens from there, and a
    /// long log costs no more than a short one.
    fn count_oldest(&self, test: impl Fn(Entry) -> bool) -> usize {
        let (mut low, mut high) = (0, self.storage.count());
        while low < high {
            let probe = (2 * low).min(low.midpoint(high));
            if test(self.storage.entry(probe)) {
                low = probe + 1;
            } else {
                high = probe;
            }
        }
        low
    }

    fn expired(&self, window: Micros, now: Micros) -> usize {
        self.count_oldest(|entry| entry.at + window <= now)
    }

    pub(crate) fn used(&self, window: Micros, now: Micros) -> u64 {
        self.cost_from(self.expired(window, now))
    }

    pub(crate) fn clears_at(&self, window: Micros) -> Micros {
        self.newest().map_or(0, |newest| newest.at + window)
    }

    pub(crate) fn read(&self, counter: &Counter, now: Micros) -> LogReading {
        let window = counter.limit.period.micros;
        let used = self.used(window, now);
        let fits_at = match counter.limit.count.checked_sub(counter.need) {
            Some(room) if used > room => {
                let newest = self.total_before(self.storage.count());
                self.storage.entry(self.count_oldest(|entry| newest.wrapping_sub(entry.total) > room)).at + window
            }
            _ => 0,
        };
        LogReading { used, clears_at: if used == 0 { 0 } else { self.clears_at(window) }, fits_at }
    }

    pub(crate) fn forget_expired(&mut self, window: Micros, now: Micros) {
        if let expired @ 1.. = self.expired(window, now) {
            self.base = self.total_before(expired);
            self.storage.drop_oldest(expired);
        }
    }

    /// A refund comes off the entry that was charged, if that is known and still there, and else off the newest.
    pub(crate) fn charge(&mut self, counter: &Counter, cost: i64, now: Micros) {
        match counter.charged_at {
            _ if cost >= 0 => self.push(now, cost.unsigned_abs()),
            _ if cost <= RESET => self.storage.keep_oldest(0),
            Some(at) if at + counter.limit.period.micros <= now => {}
            Some(at) => self.refund_from(self.count_oldest(|entry| entry.at < at), cost.unsigned_abs()),
            None => self.refund_newest(cost.unsigned_abs()),
        }
    }

    /// Appends a cost. To keep entries in order, a cost from before the newest entry is added to that entry.
    pub fn push(&mut self, at: Micros, cost: u64) {
        let cost = cost.min(MAX_USE.saturating_sub(self.cost_from(0)));
        let total = self.total_before(self.storage.count()).wrapping_add(cost);
        match self.newest() {
            _ if cost == 0 => {}
            Some(newest) if newest.at >= at => self.storage.set_newest_total(total),
            _ => self.storage.append(Entry { at, total }),
        }
    }

    fn refund_newest(&mut self, amount: u64) {
        let kept = self.cost_from(0).saturating_sub(amount);
        let first_affected = self.count_oldest(|entry| entry.total.wrapping_sub(self.base) <= kept);
        if first_affected < self.storage.count() {
            let at = self.storage.entry(first_affected).at;
            self.storage.keep_oldest(first_affected);
            self.push(at, kept.saturating_sub(self.cost_from(0)));
        }
    }

    fn refund_from(&mut self, index: usize, mut amount: u64) {
        let tail: Vec<_> = self.entries_from(index).collect();
        self.storage.keep_oldest(index);
        for (at, cost) in tail {
            let refunded = cost.min(amount);
            amount -= refunded;
            self.push(at, cost - refunded);
        }
    }

    fn entries_from(&self, index: usize) -> impl ExactSizeIterator<Item = (Micros, u64)> + '_ {
        let mut previous = self.total_before(index);
        (index..self.storage.count()).map(move |index| {
            let Entry { at, total } = self.storage.entry(index);
            (at, total.wrapping_sub(std::mem::replace(&mut previous, total)))
        })
    }

    /// Each entry's time and cost, oldest first.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (Micros, u64)> + '_ {
        self.entries_from(0)
    }
}

impl Log {
    pub(crate) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.storage.capacity() * size_of::<Entry>()
    }
}
