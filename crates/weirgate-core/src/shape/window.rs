use super::add_cost;
use crate::{
    Algorithm, Anchor, Calendar, Counter, HOUR, Limit, Micros, RESET,
    wide::{div_ceil, div_floor, product},
};

/// The most by which the clocks of two zones differ. A period of a week or more may be this much shorter than its
/// calendar's, or a customer who moved one zone to the east would have to spread one month's quota over two.
const ZONE_SPREAD: Micros = 26 * HOUR;

/// The count of a fixed window, or the two counts of a sliding one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// When the current window ends.
    pub end: Micros,
    /// The units used in the current window.
    pub current: u64,
    /// The units used in the window before it. Always 0 in a fixed window.
    pub previous: u64,
    /// When the current window began, if it [follows an anchor](Self::follows_anchor). Otherwise 0.
    pub start: Micros,
}

impl Window {
    /// Whether a counter is a calendar quota whose periods may move, because its client's zone or anchor may change.
    #[inline]
    pub fn follows_anchor(limit: &Limit, anchor: Option<Anchor>) -> bool {
        anchor.is_some() && limit.period.calendar.is_some() && limit.algorithm == Algorithm::FixedWindow
    }

    /// The three numbers that a store keeps. No window has both `previous` and `start`.
    #[inline]
    pub fn words(&self) -> [u64; 3] {
        [self.end, self.current, self.previous | self.start]
    }

    /// Undoes [`words`](Self::words).
    #[inline]
    pub fn from_words(algorithm: Algorithm, [end, current, third]: [u64; 3]) -> Self {
        let (previous, start) = if algorithm == Algorithm::SlidingWindow { (third, 0) } else { (0, third) };
        Self { end, current, previous, start }
    }

    /// The start and end of the current window. After a change of zone or anchor, they differ from the calendar's.
    pub fn bounds(&self, counter: &Counter) -> (Micros, Micros) {
        match self.start {
            0 => (counter.limit.period.window(self.end.saturating_sub(1), counter.anchor).0, self.end),
            start => (start, self.end),
        }
    }

    /// Moves on to the window that holds `now`, and never back.
    #[inline]
    #[must_use]
    pub fn rolled(self, limit: &Limit, anchor: Option<Anchor>, now: Micros) -> Self {
        if Self::follows_anchor(limit, anchor) {
            return self.rolled_by_anchor(limit, anchor, now);
        }
        if now < self.end {
            return self;
        }
        let (start, end) = limit.period.window(now, anchor);
        let carries = limit.algorithm == Algorithm::SlidingWindow && start == self.end;
        Self { end, current: 0, previous: if carries { self.current } else { 0 }, start: 0 }
    }

    /// A window keeps the end that it began with. If that falls within a period of a new calendar, the rest of that
    /// period is joined to the next, or each change of calendar would bring a fresh quota early.
    fn rolled_by_anchor(self, limit: &Limit, anchor: Option<Anchor>, now: Micros) -> Self {
        if now < self.end && self.start > 0 {
            return self;
        }
        let (start, end) = limit.period.window(now, anchor);
        if now < self.end {
            return Self { start, ..self };
        }
        let may_lose = if limit.period.calendar == Some(Calendar::Day) { 0 } else { ZONE_SPREAD };
        let end = if self.end > start + may_lose { limit.period.window(end, anchor).1 } else { end };
        Self { end, current: 0, previous: 0, start: start.max(self.end) }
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
        let end_of = |at: Micros| match Self::follows_anchor(&counter.limit, counter.anchor) {
            true if at < self.start => self.start,
            true => self.end,
            false => period.window(at, counter.anchor).1,
        };
        let charged_end = counter.charged_at.filter(|_| cost < 0).map(end_of);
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

    /// The end of a window that follows an anchor decides how long the next is, so it is kept for the longest period.
    pub(crate) fn expires_at(&self, limit: &Limit) -> Micros {
        if self.start == 0 { self.clears_at(limit) } else { self.end + limit.period.micros / 8 * 9 }
    }

    pub(crate) fn clears_at(&self, limit: &Limit) -> Micros {
        match (self.current, self.previous) {
            (0, 0) => 0,
            (1.., _) if limit.algorithm == Algorithm::SlidingWindow => self.end + limit.period.micros,
            _ => self.end,
        }
    }
}
