//! The totals of one shard. They are never evicted, so they are kept apart from the counters that the cap is for.

use hashbrown::HashTable;
use weirgate_core::{HOUR, Limit, Micros, Shape, State, shape::Window};

use super::packed::SplitKey;

/// Totals last for months, so a pass over all of them is rarely worth its time.
const SWEEP_INTERVAL: Micros = HOUR;

struct Total {
    key: SplitKey,
    capacity: u64,
    count: u64,
    end: Micros,
}

#[derive(Default)]
pub(super) struct Totals {
    all: HashTable<Total>,
    sweep_due: Micros,
}

impl Totals {
    /// The window of a total, and the limit that it was written under.
    #[inline]
    pub(super) fn get(&self, key: SplitKey) -> Option<(Window, Limit)> {
        let total = self.all.find(key.hash(), |total| total.key == key)?;
        Some((Window { end: total.end, current: total.count, ..Window::default() }, Limit::total(total.capacity)))
    }

    pub(super) fn state(&self, key: SplitKey) -> Option<State> {
        self.get(key).map(|(window, limit)| State { limit, shape: Shape::Window(window) })
    }

    #[inline]
    pub(super) fn put(&mut self, key: SplitKey, limit: &Limit, window: &Window) {
        let new = Total { key, capacity: limit.capacity, count: window.current, end: window.end };
        match self.all.find_entry(key.hash(), |total| total.key == key) {
            Ok(old) if new.count == 0 => drop(old.remove()),
            Ok(mut old) => *old.get_mut() = new,
            Err(_) if new.count == 0 => {}
            Err(_) => drop(self.all.insert_unique(key.hash(), new, |total| total.key.hash())),
        }
    }

    /// Returns whether any was dropped.
    pub(super) fn sweep(&mut self, now: Micros) -> bool {
        let before = self.all.len();
        if now >= self.sweep_due {
            self.all.retain(|total| total.end > now);
            self.all.shrink_to(2 * self.all.len(), |total| total.key.hash());
            self.sweep_due = now + SWEEP_INTERVAL;
        }
        self.all.len() < before
    }
}
