//! What a bucket remembers besides its level, so that changes of limit and late refunds lose no use.

use super::Bucket;
use crate::{
    Algorithm, Counter, END_OF_TIME, Limit, MAX_USE, Micros, RESET, Role,
    wide::{div_ceil, div_floor, later, product},
};

/// The part of a bucket's state that most buckets lack. Its methods take the bucket that it belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    parked: Parked,
    generations: Generations,
}

/// The bucket as it would be under the larger limit that it had before its level was cut down to a smaller capacity.
///
/// It takes every charge, drains at its old rate, and counts again if the capacity grows. Otherwise a client could
/// refill its bucket by alternating between two tiers. It is kept only while it holds more than the bucket does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Parked {
    /// When only `rest` will be left.
    until: Micros,
    /// The count of the rate at which it drains; 0 if nothing is parked.
    count: u64,
    period: Micros,
    /// The part of its level that drains in less than a microsecond.
    rest: u64,
    /// When the bucket's level was last cut or raised by a change of limit.
    since: Micros,
}

/// Which charges a bucket still holds, so that a refund never gives back what has already refilled.
///
/// Use drains oldest first. It is divided by the time of charging into an older generation, which is draining, and a
/// newer one, which has not started to. When the older is gone the newer takes its place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Generations {
    /// Charges from before this time have drained.
    older_from: Micros,
    newer_from: Micros,
    /// The units of the newer generation. The rest of the use is the older one's.
    newer: u64,
}

impl Parked {
    /// Its level at `at`, in its own period.
    fn level(&self, at: Micros) -> u128 {
        self.until.checked_sub(at).map_or(0, |left| product(left, self.count) + u128::from(self.rest))
    }

    fn set_level(&mut self, level: u128, at: Micros) {
        self.until = later(at, div_floor(level, self.count));
        self.rest = if self.until == END_OF_TIME { 0 } else { (level % u128::from(self.count)) as u64 };
    }

    fn level_in(&self, period: Micros, at: Micros) -> u128 {
        if self.count == 0 { 0 } else { rescale(self.level(at), self.period, period) }
    }
}

impl History {
    /// Whether there is nothing to remember, so that a store need keep only the bucket.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.parked.count == 0 && !self.has_generations()
    }

    /// Its stored form. What 0.1.0 wrote has only the first three words, and the others are then 0.
    pub fn words(&self) -> [u64; 8] {
        let Parked { until, count, period, rest, since } = self.parked;
        let Generations { older_from, newer_from, newer } = self.generations;
        [until, count, period, rest, since, older_from, newer_from, newer]
    }

    /// Reads what [`words`](Self::words) gave.
    pub fn from_words([until, count, period, rest, since, older_from, newer_from, newer]: [u64; 8]) -> Self {
        let parked = if period == 0 { Parked::default() } else { Parked { until, count, period, rest, since } };
        Self { parked, generations: Generations { older_from, newer_from, newer } }
    }

    /// When the parked use will have drained; 0 if there is none.
    #[inline]
    pub(crate) fn clears_at(&self) -> Micros {
        self.parked.until + u64::from(self.parked.rest > 0)
    }

    #[inline]
    fn has_generations(&self) -> bool {
        self.generations != Generations::default()
    }

    /// Drains `bucket` at the rate of `old` until `now`, and then moves it to `new`.
    #[inline]
    pub(crate) fn advance(&mut self, bucket: &mut Bucket, old: &Limit, new: &Limit, now: Micros) {
        let last_seen = bucket.at;
        *bucket = bucket.drained(old, now);
        if !self.is_empty() {
            let used = self.forget_drained(bucket, old);
            let Generations { newer_from, newer, .. } = self.generations;
            if now > last_seen && self.has_generations() && used <= product(newer, old.period.micros) {
                self.generations = Generations { older_from: newer_from, newer_from: last_seen + 1, newer: 0 };
            }
        }
        if old != new {
            self.convert(bucket, old, new);
        }
    }

    /// Drops what no longer matters. Returns the whole use, parked or not, as a level.
    fn forget_drained(&mut self, bucket: &Bucket, limit: &Limit) -> u128 {
        let parked = self.parked.level_in(limit.period.micros, bucket.at);
        if parked > bucket.level {
            return parked;
        }
        self.parked = Parked::default();
        if bucket.level == 0 {
            self.generations = Generations::default();
        }
        bucket.level
    }

    /// The bucket keeps its use up to the new capacity, and any debt.
    fn convert(&mut self, bucket: &mut Bucket, old: &Limit, new: &Limit) {
        let (period, old_level) = (new.period.micros, bucket.level);
        let level = rescale(old_level, old.period.micros, period);
        let most = product(new.capacity, period) + level.saturating_sub(product(old.capacity, period));
        bucket.level = match new.algorithm {
            // Requests that are already queued stay queued, even if the new queue is shorter.
            Algorithm::LeakyBucket => level,
            _ if new.capacity > old.capacity => level.max(self.parked.level_in(period, bucket.at).min(most)),
            _ => level.min(most),
        };
        if bucket.level < level && self.parked.count == 0 {
            self.parked = Parked { count: old.count, period: old.period.micros, ..Parked::default() };
            self.parked.set_level(old_level, bucket.at);
        }
        if bucket.level != level {
            self.parked.since = bucket.at;
        }
        self.forget_drained(bucket, new);
    }

    /// Charges a bucket that was advanced to `limit`.
    #[inline]
    pub(crate) fn charge(&mut self, bucket: &mut Bucket, limit: &Limit, counter: &Counter, cost: i64) {
        if counter.role == Role::Limit && self.is_empty() {
            bucket.charge(limit, cost);
        } else if cost <= RESET {
            (bucket.level, *self) = (0, Self::default());
        } else {
            self.charge_with_history(bucket, limit, counter, cost);
        }
    }

    fn charge_with_history(&mut self, bucket: &mut Bucket, limit: &Limit, counter: &Counter, cost: i64) {
        let (at, amount) = (bucket.at, cost.unsigned_abs());
        let has_generations = self.has_generations() || counter.role != Role::Limit;
        if has_generations && !self.has_generations() {
            // Use that is already there was charged at times that no one noted.
            let older_from = if bucket.level == 0 && self.parked.count == 0 { at } else { 0 };
            self.generations = Generations { older_from, newer_from: at, newer: 0 };
        }
        // A cost that a node reports late joins the generation in which it was admitted.
        let admitted_at =
            counter.charged_at.filter(|_| counter.role == Role::Refundable).map_or(at, |time| time.min(at));
        if cost > 0 {
            self.generations.older_from = self.generations.older_from.min(admitted_at);
        }
        let charged_at = counter.charged_at.filter(|_| counter.role == Role::Correction && cost < 0);
        // A refund may not take the use below this many units.
        let least = match charged_at {
            Some(time) if time < self.generations.older_from => MAX_USE,
            Some(time) if time < self.generations.newer_from => self.generations.newer,
            _ => {
                if has_generations && admitted_at >= self.generations.newer_from {
                    self.generations.newer = super::add_cost(self.generations.newer, cost);
                }
                0
            }
        };
        let charged = |level: u128, period: Micros| match cost {
            0.. => (level + product(amount, period)).min(product(MAX_USE, period)),
            _ => level.saturating_sub(product(amount, period)).max(product(least, period)).min(level),
        };
        if self.parked.count > 0 {
            self.parked.set_level(charged(self.parked.level(at), self.parked.period), at);
        }
        bucket.level = match charged_at {
            // A charge from before the level was cut comes off the part that was cut off first.
            Some(time) if self.parked.count > 0 && time <= self.parked.since => {
                bucket.level.min(self.parked.level_in(limit.period.micros, at))
            }
            _ => charged(bucket.level, limit.period.micros),
        };
        self.forget_drained(bucket, limit);
    }
}

/// Restates a level in another period, rounding up so that no use is lost.
fn rescale(level: u128, from: Micros, to: Micros) -> u128 {
    let (units, fraction) = (level / u128::from(from), level % u128::from(from));
    units * u128::from(to) + div_ceil(fraction * u128::from(to), from)
}
