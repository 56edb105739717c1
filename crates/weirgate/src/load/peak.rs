use std::collections::VecDeque;

use super::spec::FULL_LOAD;
use crate::Micros;

/// A change of this much is a fall or a rise, not noise.
const SWING: u32 = FULL_LOAD / 5;
/// A rise within this many spans of a fall is a relapse.
const RELAPSE_SPANS: u64 = 4;
const MAX_DOUBLINGS: u32 = 3;

/// The highest level of a recent span of time.
///
/// Lower limits lower the load, which lifts the limits again. So that a lasting flood is not let back in every few
/// seconds, each relapse doubles the span.
#[derive(Default)]
pub(super) struct Peak {
    /// The levels that are higher than every later one, each with the time when it was last seen. The time is `None` for
    /// a level from before the first tick.
    candidates: VecDeque<(u32, Option<Micros>)>,
    doublings: u32,
    /// The highest level since the last rise or, after a fall, the lowest.
    extreme: u32,
    fell_at: Option<Micros>,
}

impl Peak {
    pub(super) fn update(&mut self, level: u32, now: Option<Micros>, span: Micros) -> u32 {
        let peak = self.highest(level, now, span << self.doublings);
        if let Some(now) = now {
            self.watch_for_relapse(peak, now, span);
        }
        peak
    }

    fn highest(&mut self, level: u32, now: Option<Micros>, span: Micros) -> u32 {
        let candidates = &mut self.candidates;
        while candidates.pop_back_if(|(lower, _)| *lower <= level).is_some() {}
        // A higher level seen at this same time will last as long.
        if candidates.back().is_none_or(|(_, seen)| *seen != now) {
            candidates.push_back((level, now));
        }
        let is_over = |(_, seen): &mut (u32, Option<Micros>)| {
            span == 0 || now.is_some_and(|now| now.abs_diff(*seen.get_or_insert(now)) > span)
        };
        while candidates.pop_front_if(is_over).is_some() {}
        candidates.front().map_or(level, |(highest, _)| *highest)
    }

    fn watch_for_relapse(&mut self, peak: u32, now: Micros, span: Micros) {
        match self.fell_at {
            None if peak + SWING <= self.extreme => (self.fell_at, self.extreme) = (Some(now), peak),
            None => self.extreme = self.extreme.max(peak),
            Some(fell_at) if peak >= self.extreme + SWING => {
                let is_relapse = now.abs_diff(fell_at) <= span * RELAPSE_SPANS;
                self.doublings = if is_relapse { MAX_DOUBLINGS.min(self.doublings + 1) } else { 0 };
                (self.fell_at, self.extreme) = (None, peak);
            }
            Some(_) => self.extreme = self.extreme.min(peak),
        }
    }
}
