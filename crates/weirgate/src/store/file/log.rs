//! The entries of a sliding log.
//!
//! Entries are numbered from the log's first. The newest is in the counter's own row, so a key that comes once takes one
//! row. The others are in chunks, which are rows found by key and number.

use std::{cell::RefCell, ops::Range};

use weirgate_core::{
    MAX_USE,
    shape::{Entries, Entry, Log},
};

use super::{
    fault::Fault,
    index,
    layout::{BlockId, Kind, Name, Row},
    transaction::Transaction,
};

const CHUNK_ENTRIES: u64 = 5;

/// More chunks than this are left for the sweep, so that emptying a long log holds its lock no longer than a short one.
const CHUNKS_FREED_AT_ONCE: usize = 4;

pub(super) struct LogRows<'t> {
    transaction: &'t Transaction<'t>,
    key: u128,
    numbers: Range<u64>,
    newest: Entry,
    /// The chunk that was last used, since searches and refunds go from an entry to its neighbours.
    last_chunk: RefCell<Option<(BlockId, Row)>>,
}

fn entry_in(chunk: &Row, number: u64) -> Entry {
    let word = 1 + 2 * (number % CHUNK_ENTRIES) as usize;
    Entry { at: chunk.data()[word], total: chunk.data()[word + 1] }
}

impl<'t> LogRows<'t> {
    pub fn decode(transaction: &'t Transaction<'t>, key: u128, words: [u64; 5]) -> Log<Self> {
        let [base, first, end, at, total] = words;
        let (numbers, newest) = (first..end, Entry { at, total });
        Log { storage: Self { transaction, key, numbers, newest, last_chunk: RefCell::new(None) }, base }
    }

    pub fn encode(log: &Log<Self>) -> [u64; 5] {
        let Self { numbers, newest, .. } = &log.storage;
        [log.base, numbers.start, numbers.end, newest.at, newest.total]
    }

    /// The numbers of the chunks in use. Any other chunk of this key is left over.
    pub fn chunks(&self) -> Range<u64> {
        match self.count() {
            0 | 1 => 0..0,
            _ => self.numbers.start / CHUNK_ENTRIES..(self.numbers.end - 2) / CHUNK_ENTRIES + 1,
        }
    }

    fn name(&self, chunk: u64) -> Name {
        Name { key: self.key, kind: Kind::LOG_CHUNK, part: chunk }
    }

    fn with_chunk_of<T>(&self, number: u64, work: impl FnOnce(&mut Option<(BlockId, Row)>) -> T) -> T {
        let (mut cached, chunk) = (self.last_chunk.borrow_mut(), number / CHUNK_ENTRIES);
        if cached.as_ref().is_none_or(|(_, row)| row.data()[0] != chunk) {
            *cached = index::find(self.transaction, self.name(chunk));
        }
        work(&mut cached)
    }

    fn find(&self, number: u64) -> Option<Entry> {
        if number + 1 == self.numbers.end {
            return Some(self.newest);
        }
        self.with_chunk_of(number, |chunk| chunk.as_ref().map(|(_, row)| entry_in(row, number)))
    }

    fn narrow_to(&mut self, numbers: Range<u64>) {
        let before = self.chunks();
        self.numbers = numbers;
        let after = if self.chunks().is_empty() { before.end..before.end } else { self.chunks() };
        for chunk in (before.start..after.start).chain(after.end..before.end).take(CHUNKS_FREED_AT_ONCE) {
            index::remove(self.transaction, self.name(chunk));
            self.last_chunk.take();
        }
    }

    /// A copy of a log on the heap, without the entries that are missing or out of order. Totals run on, so the cost of
    /// a lost entry is counted with the next one, which errs on the strict side.
    pub fn salvage(log: &Log<Self>) -> Log {
        let (rows, mut copy) = (&log.storage, Log::<weirgate_core::shape::HeapEntries>::default());
        let (mut previous, newest) = (Entry { at: 0, total: log.base }, rows.newest);
        for entry in rows.numbers.clone().filter_map(|number| rows.find(number)) {
            let cost = entry.total.wrapping_sub(previous.total);
            let cost_left = newest.total.wrapping_sub(previous.total).min(MAX_USE);
            if (previous.at..=newest.at).contains(&entry.at) && (1..=cost_left).contains(&cost) {
                copy.push(entry.at, cost);
                previous = entry;
            }
        }
        copy
    }
}

impl Entries for LogRows<'_> {
    fn count(&self) -> usize {
        (self.numbers.end - self.numbers.start) as usize
    }

    fn entry(&self, index: usize) -> Entry {
        self.find(self.numbers.start + index as u64).unwrap_or_else(|| {
            self.transaction.fail(Fault::Damaged);
            self.newest
        })
    }

    fn append(&mut self, entry: Entry) {
        if !self.numbers.is_empty() {
            let number = self.numbers.end - 1;
            self.with_chunk_of(number, |chunk| {
                let (id, row) = chunk.get_or_insert_with(|| (0, Row::new(self.name(number / CHUNK_ENTRIES))));
                let word = 1 + 2 * (number % CHUNK_ENTRIES) as usize;
                row.data_mut()[word..word + 2].copy_from_slice(&[self.newest.at, self.newest.total]);
                match *id {
                    0 => *id = index::insert(self.transaction, row),
                    id => self.transaction.write(id, row),
                }
            });
        }
        (self.numbers.end, self.newest) = (self.numbers.end + 1, entry);
    }

    fn set_newest_total(&mut self, total: u64) {
        self.newest.total = total;
    }

    fn keep_oldest(&mut self, count: usize) {
        if let Some(last) = count.checked_sub(1) {
            self.newest = self.entry(last);
        }
        self.narrow_to(self.numbers.start..self.numbers.start + count as u64);
    }

    fn drop_oldest(&mut self, count: usize) {
        self.narrow_to(self.numbers.start + count as u64..self.numbers.end);
    }
}
