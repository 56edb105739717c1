use super::add_cost;
use crate::{
    Algorithm, Counter, Limit, Micros, RESET,
    wide::{div_ceil, div_floor, product},
};

/// The count of a fixed window, or the two counts of a sliding one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// When the current window ends.
    pub end: Micros,
    /// The units used in the current window.
    pub current: u64,
    /// The units used in the window before it. Always 0 in a fixed window.
    pub previous: u64,
}

impl Window {
    /// Moves on to the window that holds `now`, and never back.
    #[inline]
    #[must_use]
    pub fn rolled(self, limit: &Limit, anchor: Option<Micros>, now: Micros) -> Self {
        if now < self.end {
            return self;
        }
        let (start, end) = limit.period.window(now, anchor);
        let carries = limit.algorithm == Algorithm::SlidingWindow && start == self.end;
        Self { end, current: 0, previous: if carries { self.current } else { 0 } }
    }

    #[inline]
    pub(crate) fn used(&self, limit: &Limit, now: Micros) -> u64 {
        if self.previous == 0 {
            return self.current;
        }
        let covered = self.end.saturating_sub(now).min(limit.period.micros);
        self.current + div_ceil(product(self.previous, covered), limit.period.micros) as u64
    }

    /// A refund goes to the window that was charged, so it cannot make room in a later one.
    pub(crate) fn charge(&mut self, counter: &Counter, cost: i64) {
        let period = counter.limit.period;
        let charged_end = counter.charged_at.filter(|_| cost < 0).map(|at| period.window(at, counter.anchor).1);
        match charged_end {
            _ if cost <= RESET => (self.current, self.previous) = (0, 0),
            Some(end) if end + period.micros == self.end => self.previous = add_cost(self.previous, cost),
            Some(end) if end < self.end => {}
            _ => self.current = add_cost(self.current, cost),
        }
    }

    /// When a cost that does not fit now, but is within the limit, will fit.
    pub(crate) fn fits_at(&self, limit: &Limit, cost: u64) -> Micros {
        if limit.algorithm == Algorithm::FixedWindow {
            return self.end;
        }
        let span = limit.period.micros;
        let falls_to =
            |count: u64, room: u64, end: Micros| end.saturating_sub(div_floor(product(room, span), count) as u64);
        match limit.count.checked_sub(self.current + cost) {
            Some(room) => falls_to(self.previous, room, self.end),
            None => falls_to(self.current, limit.count - cost, self.end + span),
        }
    }

    pub(crate) fn clears_at(&self, limit: &Limit) -> Micros {
        match (self.current, self.previous) {
            (0, 0) => 0,
            (1.., _) if limit.algorithm == Algorithm::SlidingWindow => self.end + limit.period.micros,
            _ => self.end,
        }
    }
}
