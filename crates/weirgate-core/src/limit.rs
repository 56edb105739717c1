use serde::{Deserialize, Serialize};

use crate::{Factor, Micros, Period, Rate, SECOND, TOTAL_PERIOD};

/// A leaky bucket's default queue holds what drains in this time.
const DEFAULT_QUEUE_TIME: Micros = 10 * SECOND;

/// How a counter decides. The numbers are part of stored keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    /// Admits a burst, and refills at a steady rate.
    TokenBucket = 0,
    /// Queues requests, and lets them go at a steady rate.
    LeakyBucket = 1,
    /// Counts within periods that start at fixed times.
    FixedWindow = 2,
    /// Counts exactly over the last period, by keeping the time of each request.
    SlidingLog = 3,
    /// Estimates the count over the last period from two fixed windows.
    SlidingWindow = 4,
    /// Counts the requests in progress.
    Concurrency = 5,
}

impl Algorithm {
    /// Every algorithm, in the order of their numbers.
    pub const ALL: [Self; 6] = [
        Self::TokenBucket,
        Self::LeakyBucket,
        Self::FixedWindow,
        Self::SlidingLog,
        Self::SlidingWindow,
        Self::Concurrency,
    ];

    /// A calendar quota is a fixed window, and any other rate a token bucket.
    pub fn default_for(rate: Rate) -> Self {
        if rate.period.calendar.is_some() { Self::FixedWindow } else { Self::TokenBucket }
    }

    /// Whether it is a token bucket or a leaky one.
    #[inline]
    pub fn is_bucket(self) -> bool {
        matches!(self, Self::TokenBucket | Self::LeakyBucket)
    }

    /// Its name in a policy, such as `token_bucket`.
    pub fn name(self) -> &'static str {
        match self {
            Self::TokenBucket => "token_bucket",
            Self::LeakyBucket => "leaky_bucket",
            Self::FixedWindow => "fixed_window",
            Self::SlidingLog => "sliding_log",
            Self::SlidingWindow => "sliding_window",
            Self::Concurrency => "concurrency",
        }
    }
}

/// What a counter may hold, and how fast it recovers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Limit {
    /// How it is enforced.
    pub algorithm: Algorithm,
    /// The burst of a token bucket or the queue of a leaky one. Otherwise it equals `count`.
    pub capacity: u64,
    /// The units allowed in each `period`, or the number of slots.
    pub count: u64,
    /// For slots, how long one lasts unless it is renewed. Only a fixed window follows the calendar.
    pub period: Period,
}

impl Limit {
    /// A limit with the algorithm's default capacity.
    pub fn new(algorithm: Algorithm, rate: Rate) -> Self {
        let capacity = match algorithm {
            Algorithm::TokenBucket => rate.within(rate.window.micros),
            Algorithm::LeakyBucket => rate.within(DEFAULT_QUEUE_TIME),
            _ => rate.count,
        };
        let period = if algorithm == Algorithm::FixedWindow { rate.period } else { Period::fixed(rate.period.micros) };
        Self { algorithm, capacity, count: rate.count, period }
    }

    /// A limit of `count` requests at one time. A slot that is not renewed or freed expires after `timeout`.
    pub fn slots(count: u64, timeout: Micros) -> Self {
        Self::new(Algorithm::Concurrency, Rate::new(count, Period::fixed(timeout)))
    }

    /// Whether it limits the requests in progress, as [`Self::slots`] does.
    #[inline]
    pub fn is_slots(&self) -> bool {
        self.algorithm == Algorithm::Concurrency
    }

    /// The limit of a total: a fixed window that is not renewed, and that no store evicts. It is written even if its
    /// capacity is 0.
    #[inline]
    pub fn total(capacity: u64) -> Self {
        Self {
            algorithm: Algorithm::FixedWindow,
            capacity,
            count: capacity.max(1),
            period: Period::fixed(TOTAL_PERIOD),
        }
    }

    /// Whether it is that of a [total](Self::total).
    #[inline]
    pub fn is_total(&self) -> bool {
        self.period.micros == TOTAL_PERIOD
    }

    /// Sets a bucket's burst or queue.
    #[must_use]
    pub fn with_capacity(self, capacity: u64) -> Self {
        Self { capacity: if self.is_closed() { 0 } else { capacity }, ..self }
    }

    /// Multiplies the count and the capacity.
    #[inline]
    #[must_use]
    pub fn scaled(self, factor: Factor) -> Self {
        if factor == Factor::ONE {
            return self;
        }
        Self { capacity: factor.scale(self.capacity), count: factor.scale(self.count), ..self }
    }

    /// A limit of 0 refuses everything, and its counter is never written.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.count == 0
    }

    /// Whether waiting can ever make room for `cost`.
    #[inline]
    pub fn can_hold(&self, cost: u64) -> bool {
        !self.is_closed() && (cost <= self.capacity || self.algorithm == Algorithm::LeakyBucket)
    }
}

impl From<Rate> for Limit {
    fn from(rate: Rate) -> Self {
        Self::new(Algorithm::default_for(rate), rate)
    }
}
