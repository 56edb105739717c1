//! Sorts lines that are nearly in order, holding only a window of them.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque};

use weirgate::Micros;

use super::entry::Entry;

/// Past this, the earliest lines are decided without waiting out the window.
pub const MAX_HELD_BYTES: usize = 128 << 20;

/// An entry, ordered by time and then by place.
pub struct InOrder(pub Entry);

impl Ord for InOrder {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0.time, self.0.place).cmp(&(other.0.time, other.0.place))
    }
}

impl PartialOrd for InOrder {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for InOrder {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for InOrder {}

pub struct Reorder {
    window: Micros,
    max_bytes: usize,
    /// Most lines arrive in order, and never pay for the heap.
    sorted: VecDeque<InOrder>,
    stragglers: BinaryHeap<Reverse<InOrder>>,
    bytes: usize,
    /// The newest time read, less the window: no line in good time is earlier.
    horizon: Micros,
    /// The time of the last line given out.
    reached: Micros,
}

impl Reorder {
    pub fn new(window: Micros, max_bytes: usize) -> Self {
        let (sorted, stragglers) = Default::default();
        Self { window, max_bytes, sorted, stragglers, bytes: 0, horizon: 0, reached: 0 }
    }

    pub fn is_late(&self, entry: &Entry) -> bool {
        entry.time < self.horizon.max(self.reached)
    }

    pub fn push(&mut self, entry: Entry) {
        self.horizon = self.horizon.max(entry.time.saturating_sub(self.window));
        self.bytes += weight(&entry);
        let entry = InOrder(entry);
        if self.sorted.back().is_none_or(|last| *last < entry) {
            self.sorted.push_back(entry);
        } else {
            self.stragglers.push(Reverse(entry));
        }
    }

    /// The earliest line, if no line in good time can still come before it.
    pub fn pop_ready(&mut self) -> Option<Entry> {
        self.pop_before(if self.bytes > self.max_bytes { Micros::MAX } else { self.horizon })
    }

    /// The earliest line, once the input has ended.
    pub fn pop(&mut self) -> Option<Entry> {
        self.pop_before(Micros::MAX)
    }

    fn pop_before(&mut self, time: Micros) -> Option<Entry> {
        let InOrder(mut entry) = match (self.sorted.front(), self.stragglers.peek()) {
            (first, Some(Reverse(straggler)))
                if straggler.0.time < time && first.is_none_or(|first| straggler < first) =>
            {
                self.stragglers.pop()?.0
            }
            _ => self.sorted.pop_front_if(|first| first.0.time < time)?,
        };
        self.bytes -= weight(&entry);
        self.reached = self.reached.max(entry.time);
        entry.time = self.reached;
        Some(entry)
    }
}

fn weight(entry: &Entry) -> usize {
    size_of::<Entry>() + entry.values.bytes()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::entry::Place;

    /// The time and line of each entry as given out, and the count of late ones.
    fn sort(times: &[Micros], window: Micros, max_bytes: usize) -> (Vec<(Micros, u64)>, usize) {
        let mut reorder = Reorder::new(window, max_bytes);
        let (mut given, mut late) = (Vec::new(), 0);
        for (line, time) in (0..).zip(times) {
            let entry = Entry { time: *time, place: Place { file: 0, line }, ..Entry::default() };
            late += usize::from(reorder.is_late(&entry));
            reorder.push(entry);
            given.extend(std::iter::from_fn(|| reorder.pop_ready()));
            assert!(reorder.bytes <= max_bytes);
        }
        given.extend(std::iter::from_fn(|| reorder.pop()));
        (given.iter().map(|entry| (entry.time, entry.place.line)).collect(), late)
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
