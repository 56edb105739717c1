use crate::{
    Algorithm, Limit, MAX_USE, Micros,
    wide::{div_ceil, later, product},
};

/// A token or leaky bucket. Its methods take the limit that it is kept under, whose count must not be 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bucket {
    /// Units used, times the period in microseconds. Each microsecond drains `count`, so no fraction is ever lost.
    pub level: u128,
    /// When it had that level.
    pub at: Micros,
}

impl Bucket {
    /// The bucket as it is at `now`. An earlier time changes nothing.
    #[inline]
    #[must_use]
    pub fn drained(self, limit: &Limit, now: Micros) -> Self {
        let at = now.max(self.at);
        Self { level: self.level.saturating_sub(product(at - self.at, limit.count)), at }
    }

    /// By how much the level is too high to admit `cost`.
    #[inline]
    fn excess(&self, limit: &Limit, cost: u64) -> u128 {
        // A leaky bucket admits any cost while the queue ahead of it is within the capacity.
        let cost = if limit.algorithm == Algorithm::LeakyBucket { 0 } else { cost };
        (self.level + product(cost, limit.period.micros)).saturating_sub(product(limit.capacity, limit.period.micros))
    }

    /// Whether there is room for `cost`.
    #[inline]
    pub fn fits(&self, limit: &Limit, cost: u64) -> bool {
        self.excess(limit, cost) == 0
    }

    /// Adds `cost`, whether or not it fits. A refund stops at empty.
    #[inline]
    pub fn charge(&mut self, limit: &Limit, cost: i64) {
        let amount = product(cost.unsigned_abs(), limit.period.micros);
        self.level = match cost {
            0.. => (self.level + amount).min(product(MAX_USE, limit.period.micros)),
            _ => self.level.saturating_sub(amount),
        };
    }

    #[inline]
    fn drains_at(&self, limit: &Limit, level: u128) -> Micros {
        if level == 0 { 0 } else { later(self.at, div_ceil(level, limit.count)) }
    }

    /// When there will be room for `cost`; 0 if there is now.
    pub fn fits_at(&self, limit: &Limit, cost: u64) -> Micros {
        self.drains_at(limit, self.excess(limit, cost))
    }

    /// When it will be empty; 0 if it is now.
    #[inline]
    pub(crate) fn clears_at(&self, limit: &Limit) -> Micros {
        self.drains_at(limit, self.level)
    }

    /// When the `cost` that was charged last has nothing ahead of it.
    pub(crate) fn dequeued_at(&self, limit: &Limit, cost: u64) -> Micros {
        self.drains_at(limit, self.level.saturating_sub(product(cost, limit.period.micros)))
    }

    #[inline]
    pub(crate) fn used(&self, limit: &Limit) -> u64 {
        let used = div_ceil(self.level, limit.period.micros) as u64;
        // The unit that is draining now has already left the queue.
        if limit.algorithm == Algorithm::LeakyBucket { used.saturating_sub(1) } else { used }
    }
}
