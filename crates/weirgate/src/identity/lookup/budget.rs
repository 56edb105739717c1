//! Limits the questions about keys that the application has not vouched for.
//!
//! A question is charged when it is sent, and refunded if the key turns out to be a customer's. So many customers behind
//! one address cost nothing, and only made-up keys use a budget up.

use weirgate_core::{MILLISECOND, Micros, SECOND};

const EACH_ADDRESS: Bucket = Bucket { interval: SECOND, burst: 32 };
const ALL_ADDRESSES: Bucket = Bucket { interval: 10 * MILLISECOND, burst: 200 };
/// An address that has lately sent a made-up key leaves half of the total to those that have not.
const SUSPECTED_ADDRESSES: Bucket = Bucket { burst: ALL_ADDRESSES.burst / 2, ..ALL_ADDRESSES };

/// Addresses share this many buckets, by their hash. The total budget lets only a few hundred addresses be in debt at
/// once, so two of those seldom share one.
const PLACES: usize = 1 << 14;

struct Bucket {
    interval: Micros,
    burst: u64,
}

impl Bucket {
    fn has_room(&self, clears_at: Micros, now: Micros) -> bool {
        clears_at + self.interval <= now + self.burst * self.interval
    }
}

/// Each budget is a token bucket, kept as the time at which it is full again.
pub(super) struct Budget {
    addresses: Box<[Micros]>,
    total: Micros,
}

impl Budget {
    pub fn new() -> Self {
        Self { addresses: vec![0; PLACES].into(), total: 0 }
    }

    /// `address` is a hash that clients cannot predict.
    pub fn has_room(&self, address: u64, now: Micros) -> bool {
        let own = self.addresses[address as usize % PLACES];
        let share = if own > now { SUSPECTED_ADDRESSES } else { ALL_ADDRESSES };
        EACH_ADDRESS.has_room(own, now) && share.has_room(self.total, now)
    }

    pub fn charge(&mut self, address: u64, now: Micros) {
        let own = &mut self.addresses[address as usize % PLACES];
        (*own, self.total) = (now.max(*own) + EACH_ADDRESS.interval, now.max(self.total) + ALL_ADDRESSES.interval);
    }

    pub fn refund(&mut self, address: u64) {
        let own = &mut self.addresses[address as usize % PLACES];
        (*own, self.total) =
            (own.saturating_sub(EACH_ADDRESS.interval), self.total.saturating_sub(ALL_ADDRESSES.interval));
    }
}
