//! The records of one kind.

use std::collections::{HashMap, VecDeque};

use weirgate_core::Micros;

use crate::store::interface::{Changes, Cursor, Listing};

/// A record's share of a half-full table, and what the allocator adds to its value.
const RECORD_BYTES: usize = 2 * size_of::<(u128, Record)>() + 32;

/// The log holds this many keys or, if it is more, one for every four records. So a reader that has to list them all has
/// missed changes in step with their number.
const MIN_LOG_LENGTH: usize = 256;

struct Record {
    value: Box<[u8]>,
    expires_at: Micros,
}

#[derive(Default)]
pub(super) struct Records {
    all: HashMap<u128, Record, foldhash::fast::RandomState>,
    version: u64,
    /// The keys of the changes that led to the latest versions.
    log: VecDeque<u128>,
    value_bytes: usize,
    /// A sweep is due when a quarter of what survived the last one has expired, or the records have doubled.
    sweep_due: Micros,
    survivors: usize,
}

impl Records {
    pub(super) fn bytes(&self) -> usize {
        self.value_bytes + self.all.len() * RECORD_BYTES
    }

    pub(super) fn contains(&self, key: u128) -> bool {
        self.all.contains_key(&key)
    }

    /// Drops the quarter of the records that is nearest to expiry, and returns how many of those were live.
    pub(super) fn evict(&mut self, now: Micros) -> u64 {
        let (cut, mut allowance, mut live) = (self.first_quartile(), self.all.len().div_ceil(4), 0);
        for last in [cut.saturating_sub(1), cut] {
            self.retain(|record| {
                let is_dropped = record.expires_at <= last && spend(&mut allowance);
                live += u64::from(is_dropped && record.expires_at > now);
                !is_dropped
            });
        }
        self.version += 1;
        self.log = VecDeque::new();
        live
    }

    pub(super) fn put(&mut self, key: u128, value: &[u8], expires_at: Micros) {
        self.remove(key);
        self.value_bytes += value.len();
        self.log_change(key);
        self.all.insert(key, Record { value: value.into(), expires_at });
    }

    pub(super) fn get(&self, key: u128, now: Micros) -> Option<Vec<u8>> {
        self.all.get(&key).filter(|record| record.expires_at > now).map(|record| record.value.to_vec())
    }

    pub(super) fn take(&mut self, key: u128, now: Micros) -> Option<Vec<u8>> {
        self.remove(key).filter(|record| record.expires_at > now).map(|record| record.value.into())
    }

    fn remove(&mut self, key: u128) -> Option<Record> {
        let record = self.all.remove(&key)?;
        self.value_bytes -= record.value.len();
        self.log_change(key);
        Some(record)
    }

    fn log_change(&mut self, key: u128) {
        self.version += 1;
        self.log.push_back(key);
        self.log.drain(..self.log.len().saturating_sub(MIN_LOG_LENGTH.max(self.all.len() / 4)));
    }

    /// A cursor is a version.
    pub(super) fn changes(&self, after: &Cursor, now: Micros) -> Changes {
        let behind = after.0.first().and_then(|seen| self.version.checked_sub(*seen));
        let Some(first) = behind.and_then(|behind| self.log.len().checked_sub(behind as usize)) else {
            let records = self.all.keys().filter_map(|&key| Some((key, Some(self.get(key, now)?)))).collect();
            return Changes { cursor: Cursor(vec![self.version]), is_restart: true, has_more: false, records };
        };
        let page = self.log.range(first..).take(Changes::PER_PAGE);
        let left = self.log.len() - first - page.len();
        let records = page.map(|&key| (key, self.get(key, now))).collect();
        Changes { cursor: Cursor(vec![self.version - left as u64]), is_restart: false, has_more: left > 0, records }
    }

    pub(super) fn list(&self, seen: Option<u64>, now: Micros) -> Option<Listing> {
        let live = self.all.iter().filter(|(_, record)| record.expires_at > now);
        (seen != Some(self.version)).then(|| Listing {
            version: self.version,
            records: live.map(|(&key, record)| (key, record.value.to_vec())).collect(),
        })
    }

    pub(super) fn sweep(&mut self, now: Micros) {
        if now >= self.sweep_due || self.all.len() > 2 * self.survivors {
            self.retain(|record| record.expires_at > now);
            (self.sweep_due, self.survivors) = (self.first_quartile(), self.all.len());
        }
    }

    fn first_quartile(&self) -> Micros {
        let mut expiries: Vec<Micros> = self.all.values().map(|record| record.expires_at).collect();
        if expiries.is_empty() { 0 } else { *expiries.select_nth_unstable(self.all.len() / 4).1 }
    }

    fn retain(&mut self, mut keep: impl FnMut(&Record) -> bool) {
        self.all.retain(|_, record| keep(record));
        self.all.shrink_to(self.all.len() * 4 / 3);
        self.value_bytes = self.all.values().map(|record| record.value.len()).sum();
    }
}

fn spend(allowance: &mut usize) -> bool {
    allowance.checked_sub(1).map(|left| *allowance = left).is_some()
}
