use std::collections::VecDeque;

use crate::Micros;

/// The highest level of a recent span of time.
#[derive(Default)]
pub(super) struct Peak {
    /// Each level that nothing later has reached, and when it was last seen: `None` is before the first tick.
    candidates: VecDeque<(u32, Option<Micros>)>,
}

impl Peak {
    pub(super) fn update(&mut self, level: u32, now: Option<Micros>, span: Micros) -> u32 {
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
}
