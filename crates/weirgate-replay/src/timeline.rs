//! Requests over time, in a bounded number of steps that widen as the replay goes on.

use weirgate::{Micros, SECOND};

const MAX_STEPS: u64 = 180;
/// Round widths in seconds, each a multiple of the last. Past them, the width doubles.
const WIDTHS: [u64; 15] = [1, 2, 10, 30, 60, 120, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400, 172_800, 345_600];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    pub requests: u64,
    pub denied: u64,
    pub denied_by_other: u64,
}

#[derive(Debug)]
pub struct Timeline {
    pub start: Micros,
    pub width: Micros,
    pub steps: Vec<Step>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { start: 0, width: SECOND, steps: Vec::new() }
    }
}

impl Timeline {
    /// The step that holds `time`, which must not be earlier than in the last call.
    pub fn at(&mut self, time: Micros) -> &mut Step {
        if self.steps.is_empty() {
            self.start = time - time % self.width;
        }
        if time >= self.start + self.steps.len() as u64 * self.width {
            while (time - self.start) / self.width >= MAX_STEPS {
                self.widen();
            }
            self.steps.resize(((time - self.start) / self.width) as usize + 1, Step::default());
        }
        let last = self.steps.len() - 1;
        &mut self.steps[last]
    }

    fn widen(&mut self) {
        let mut round = WIDTHS.iter().map(|seconds| seconds * SECOND);
        let width = round.find(|width| *width > self.width).unwrap_or(2 * self.width);
        let narrow = std::mem::replace(self, Self { start: 0, width, steps: Vec::new() });
        for (position, step) in (0..).zip(narrow.steps) {
            let wide = self.at(narrow.start + position * narrow.width);
            wide.requests += step.requests;
            wide.denied += step.denied;
            wide.denied_by_other += step.denied_by_other;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widening_keeps_every_request_in_its_own_step() {
        let times: Vec<_> = (0..3000u64).map(|n| (1_700_000_007 + n * n) * SECOND).collect();
        let mut timeline = Timeline::default();
        times.iter().for_each(|time| timeline.at(*time).requests += 1);

        assert_eq!((timeline.width, timeline.start % timeline.width), (86_400 * SECOND, 0));
        for (position, step) in (0..).zip(&timeline.steps) {
            let within = times.iter().filter(|time| (**time - timeline.start) / timeline.width == position);
            assert_eq!(step.requests, within.count() as u64);
        }
    }
}
