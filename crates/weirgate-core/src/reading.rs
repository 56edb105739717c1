use crate::{
    Algorithm, Counter, Limit, Micros,
    shape::{Bucket, LogReading, SlotsReading, Window},
};

/// The wait that clients are told when the real one cannot be known, as for a free slot or the end of an outage.
pub(crate) const UNKNOWN_WAIT: Micros = crate::SECOND;

/// A counter at one instant: small, and enough to decide and report on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// A token bucket or a leaky bucket.
    Bucket(Bucket),
    /// A fixed or sliding window.
    Window(Window),
    /// A sliding log.
    Log(LogReading),
    /// A concurrency limit.
    Slots(SlotsReading),
    /// The limit is 0.
    Closed,
    /// The store could not be asked. Anything fits, and nothing is reported.
    Unknown,
}

impl Reading {
    /// Whether there is room for `cost`. A refund always fits.
    #[inline]
    pub fn fits(&self, limit: &Limit, cost: i64, now: Micros) -> bool {
        let Ok(cost) = u64::try_from(cost) else { return true };
        match self {
            Self::Bucket(bucket) => bucket.fits(limit, cost),
            Self::Window(_) | Self::Log(_) => self.used(limit, now) + cost <= limit.count,
            Self::Slots(slots) => cost == 0 || slots.holds || slots.held < limit.count,
            Self::Closed => false,
            Self::Unknown => true,
        }
    }

    /// Adds `cost`, whether or not it fits.
    #[inline]
    pub fn charge(&mut self, counter: &Counter, cost: i64, now: Micros) {
        match self {
            Self::Bucket(bucket) => bucket.charge(&counter.limit, cost),
            Self::Window(window) => window.charge(counter, cost),
            Self::Log(log) => log.charge(counter, cost, now),
            Self::Slots(slots) => slots.charge(counter, cost, now),
            Self::Closed | Self::Unknown => {}
        }
    }

    /// The units in use, rounded up. In debt, they exceed the capacity.
    #[inline]
    pub fn used(&self, limit: &Limit, now: Micros) -> u64 {
        match self {
            Self::Bucket(bucket) => bucket.used(limit),
            Self::Window(window) => window.used(limit, now),
            Self::Log(log) => log.used,
            Self::Slots(slots) => slots.held,
            Self::Closed | Self::Unknown => 0,
        }
    }

    /// The units that are still free.
    #[inline]
    pub fn remaining(&self, limit: &Limit, now: Micros) -> u64 {
        limit.capacity.saturating_sub(self.used(limit, now))
    }

    /// The time until nothing is in use.
    #[inline]
    pub fn reset(&self, limit: &Limit, now: Micros) -> Micros {
        let clears_at = match self {
            Self::Bucket(bucket) => bucket.clears_at(limit),
            Self::Window(window) => window.clears_at(limit),
            Self::Log(log) => log.clears_at,
            Self::Slots(slots) => slots.clears_at,
            Self::Closed | Self::Unknown => 0,
        };
        clears_at.saturating_sub(now)
    }

    /// How long the `cost` that was just charged must queue in a leaky bucket. For any other counter, 0.
    #[inline]
    pub fn delay(&self, limit: &Limit, cost: i64, now: Micros) -> Micros {
        match self {
            Self::Bucket(queue) if limit.algorithm == Algorithm::LeakyBucket => {
                queue.dequeued_at(limit, cost.max(0) as u64).saturating_sub(now)
            }
            _ => 0,
        }
    }

    /// The time until `cost` fits, or `None` if it never can.
    pub fn wait(&self, limit: &Limit, cost: i64, now: Micros) -> Option<Micros> {
        if self.fits(limit, cost, now) {
            return Some(0);
        }
        let cost = cost.unsigned_abs();
        let fits_at = match self {
            _ if !limit.can_hold(cost) => return None,
            Self::Bucket(bucket) => bucket.fits_at(limit, cost),
            Self::Window(window) => window.fits_at(limit, cost),
            Self::Log(log) => log.fits_at,
            Self::Slots(_) | Self::Closed | Self::Unknown => now + UNKNOWN_WAIT,
        };
        Some(fits_at.saturating_sub(now).max(1))
    }
}
