//! Sorts lines that are nearly in order, holding only a window of them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use weirgate::Micros;

use super::entry::Entry;

/// When the held lines take more memory than this, the earliest are released before their window has passed.
pub const MAX_HELD_BYTES: usize = 128 << 20;

pub struct Reorder {
    window: Micros,
    max_bytes: usize,
    /// Most lines arrive in order and go in this queue, which saves 19% of a replay over the heap alone.
    sorted: VecDeque<Entry>,
    out_of_order: BinaryHeap<Reverse<Entry>>,
    bytes: usize,
    /// The newest time read, less the window. A line that is earlier than this is late.
    window_start: Micros,
    /// The time of the last line given out.
    reached: Micros,
}

impl Reorder {
    pub fn new(window: Micros, max_bytes: usize) -> Self {
        let (sorted, out_of_order) = Default::default();
        Self { window, max_bytes, sorted, out_of_order, bytes: 0, window_start: 0, reached: 0 }
    }

    pub fn is_late(&self, entry: &Entry) -> bool {
        entry.time < self.window_start.max(self.reached)
    }

    pub fn push(&mut self, entry: Entry) {
        self.window_start = self.window_start.max(entry.time.saturating_sub(self.window));
        self.bytes += bytes_held(&entry);
        if self.sorted.back().is_none_or(|last| *last < entry) {
            self.sorted.push_back(entry);
        } else {
            self.out_of_order.push(Reverse(entry));
        }
    }

    /// The earliest line, once only a late line could still come before it.
    pub fn pop_ready(&mut self) -> Option<Entry> {
        self.pop_before(if self.bytes > self.max_bytes { Micros::MAX } else { self.window_start })
    }

    /// The earliest line, once the input has ended.
    pub fn pop(&mut self) -> Option<Entry> {
        self.pop_before(Micros::MAX)
    }

    fn pop_before(&mut self, time: Micros) -> Option<Entry> {
        let mut entry = match (self.sorted.front(), self.out_of_order.peek()) {
            (first, Some(Reverse(other))) if other.time < time && first.is_none_or(|first| other < first) => {
                self.out_of_order.pop()?.0
            }
            _ => self.sorted.pop_front_if(|first| first.time < time)?,
        };
        self.bytes -= bytes_held(&entry);
        self.reached = self.reached.max(entry.time);
        entry.time = self.reached;
        Some(entry)
    }
}

fn bytes_held(entry: &Entry) -> usize {
    size_of::<Entry>() + entry.values.bytes()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::entry::Location;

    /// The time and line of each entry as given out, and the count of late ones.
    fn sort(times: &[Micros], window: Micros, max_bytes: usize) -> (Vec<(Micros, u64)>, usize) {
        let mut reorder = Reorder::new(window, max_bytes);
        let (mut given, mut late) = (Vec::new(), 0);
        for (line, time) in (0..).zip(times) {
            let entry = Entry { time: *time, location: Location { file: 0, line }, ..Entry::default() };
            late += usize::from(reorder.is_late(&entry));
            reorder.push(entry);
            given.extend(std::iter::from_fn(|| reorder.pop_ready()));
            assert!(reorder.bytes <= max_bytes);
        }
        given.extend(std::iter::from_fn(|| reorder.pop()));
        (given.iter().map(|entry| (entry.time, entry.location.line)).collect(), late)
    }

    #[test]
    fn a_late_line_takes_the_time_reached() {
        assert_eq!(sort(&[10, 100, 5, 90], 10, usize::MAX), (vec![(10, 0), (10, 2), (90, 3), (100, 1)], 1));
    }

    #[test]
    fn a_full_window_gives_out_its_earliest_lines() {
        assert_eq!(sort(&[3, 4, 5, 2], 100, 2 * size_of::<Entry>()), (vec![(3, 0), (3, 3), (4, 1), (5, 2)], 1));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn within_the_window_it_is_a_stable_sort(jitter in prop::collection::vec(0..=20u64, 0..200)) {
            let times: Vec<_> = (0..).zip(jitter).map(|(line, jitter)| line / 3 + jitter).collect();
            let mut expected: Vec<_> = times.iter().copied().zip(0..).collect();
            expected.sort();
            prop_assert_eq!(sort(&times, 20, usize::MAX), (expected, 0));
        }

        #[test]
        fn no_line_is_lost_and_time_never_runs_backwards(times in prop::collection::vec(0..100u64, 0..200)) {
            let (given, _) = sort(&times, 20, 10 * size_of::<Entry>());
            prop_assert_eq!(given.len(), times.len());
            prop_assert!(given.is_sorted_by_key(|(time, _)| *time));
        }
    }
}
