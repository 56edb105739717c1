//! Tells the operator what was evicted.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use weirgate_core::{Counter, Micros, SECOND};

use super::choice::rule_of;

/// How many counters of each rule were dropped before they had recovered.
#[derive(Default)]
pub(in crate::store) struct Dropped(HashMap<u32, u64>);

impl Dropped {
    pub fn add(&mut self, rule: u32) {
        *self.0.entry(rule).or_default() += 1;
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }
}

const LOG_INTERVAL: Micros = 60 * SECOND;

/// Logs evictions: the first at once, and then their number once a minute.
pub(in crate::store) struct EvictionLog {
    store: String,
    counters: AtomicU64,
    records: AtomicU64,
    written_at: AtomicU64,
}

impl EvictionLog {
    pub fn new(store: String) -> Self {
        let [counters, records, written_at] = [0, 0, u64::MAX].map(AtomicU64::new);
        Self { store, counters, records, written_at }
    }

    /// Stores keep only a rule's number, so it is named if it is among the counters that were just `charged`.
    pub fn note_counters(&self, dropped: &Dropped, charged: &[Counter], now: Micros) {
        self.counters.fetch_add(dropped.count(), Relaxed);
        let most = dropped.0.iter().max_by_key(|(_, count)| **count).map(|(rule, _)| *rule);
        self.write(charged.iter().find(|counter| Some(rule_of(counter)) == most).map(|it| it.label.name), now);
    }

    pub fn note_records(&self, dropped: u64, now: Micros) {
        if dropped > 0 {
            self.records.fetch_add(dropped, Relaxed);
            self.write(None, now);
        }
    }

    /// Writes what was dropped since the last line, in case nothing more is.
    pub fn write_if_due(&self, now: Micros) {
        // A flood that goes on writes the line itself, and can name its rule.
        if now.abs_diff(self.written_at.load(Relaxed)) >= LOG_INTERVAL + SECOND {
            self.write(None, now);
        }
    }

    fn write(&self, rule: Option<&str>, now: Micros) {
        let is_due = |last: Micros| (now.abs_diff(last) >= LOG_INTERVAL).then_some(now);
        if self.counters.load(Relaxed) + self.records.load(Relaxed) == 0
            || self.written_at.try_update(Relaxed, Relaxed, is_due).is_err()
        {
            return;
        }
        let rule = rule.map_or(String::new(), |rule| format!(", mostly of `{rule}`"));
        let losses = [
            (self.counters.swap(0, Relaxed), format!("counters that had not recovered{rule}")),
            (self.records.swap(0, Relaxed), "automatic bans or scores before their time".into()),
        ];
        for (count, what) in losses.iter().filter(|(count, _)| *count > 0) {
            tracing::warn!("{} is at `max_memory`, and dropped {count} {what}. Raise it to keep them", self.store);
        }
    }
}
