//! A limiter for one limit, with no policy.

use std::time::Duration;

use weirgate_core::{Algorithm, Counter, Group, Label, Limit, MAX_USE, Micros, ParseError, Plan, RESET, Rate, Reading};

use crate::{
    clock::Clock,
    key::Key,
    store::{DEFAULT_MAX_MEMORY, MemoryStore, Store},
};

/// One limit, checked by key, in this process.
///
/// ```
/// let limiter = weirgate::KeyedLimiter::new("2/minute")?;
/// assert!(limiter.check("ann").is_allowed());
/// assert_eq!(limiter.check("ann").remaining(), 0);
/// assert!(!limiter.check("ann").is_allowed());
/// # Ok::<(), weirgate::ParseError>(())
/// ```
///
/// Keys that have recovered are dropped as traffic passes, so it needs no thread and no cleaning. For several rules or
/// a shared store, use a [`Limiter`](crate::Limiter).
pub struct KeyedLimiter {
    store: MemoryStore,
    limit: Limit,
}

impl KeyedLimiter {
    /// Takes a rate such as `100/minute`, and gives it the algorithm that a policy would.
    pub fn new(rate: &str) -> Result<Self, ParseError> {
        Ok(Self::with_limit(rate.parse::<Rate>()?.into()))
    }

    /// Takes any algorithm and burst.
    ///
    /// # Panics
    /// If the limit is of concurrency, which needs the tickets of a [`Limiter`](crate::Limiter).
    pub fn with_limit(limit: Limit) -> Self {
        Self::with_settings(limit, Clock::system(), DEFAULT_MAX_MEMORY)
    }

    /// [`with_limit`](Self::with_limit), on another clock or under another cap on memory.
    pub fn with_settings(limit: Limit, clock: Clock, max_bytes: usize) -> Self {
        assert_ne!(limit.algorithm, Algorithm::Concurrency, "a keyed limiter cannot free slots: use a Limiter");
        Self { store: MemoryStore::new(clock, max_bytes), limit }
    }

    /// Charges 1, if it fits.
    #[inline]
    pub fn check(&self, key: impl Key) -> Verdict {
        self.check_cost(key, 1)
    }

    /// Charges `cost`, if it fits.
    #[inline]
    pub fn check_cost(&self, key: impl Key, cost: u64) -> Verdict {
        let (key, cost) = (self.hash(key), cost.min(MAX_USE));
        if self.limit.algorithm.is_bucket()
            && let Some((allowed, bucket, now)) = self.store.charge_known_bucket(key, &self.limit, cost)
        {
            return Verdict { allowed, reading: Reading::Bucket(bucket), limit: self.limit, cost: cost as i64, now };
        }
        self.apply(key, cost as i64, true)
    }

    /// Answers as [`check_cost`](Self::check_cost) would, and charges nothing.
    pub fn peek(&self, key: impl Key, cost: u64) -> Verdict {
        self.apply(self.hash(key), cost.min(MAX_USE) as i64, false)
    }

    /// Gives back `cost`, or as much of it as the key has used.
    pub fn refund(&self, key: impl Key, cost: u64) {
        let _ = self.apply(self.hash(key), -(cost.min(MAX_USE) as i64), true);
    }

    /// Forgets all that the key has used.
    pub fn reset(&self, key: impl Key) {
        let _ = self.apply(self.hash(key), RESET, true);
    }

    /// Waits until `cost` is admitted and its turn has come. The verdict is a refusal only if the cost can never fit.
    ///
    /// Callers of a leaky bucket go in the order in which they joined its queue; others race when room appears.
    #[cfg(feature = "tokio")]
    pub async fn wait(&self, key: impl Key, cost: u64) -> Verdict {
        loop {
            let verdict = self.check_cost(&key, cost);
            let Some(retry_after) = verdict.retry_after() else { return verdict };
            let pause = retry_after + verdict.delay();
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            if verdict.allowed {
                return verdict;
            }
        }
    }

    /// The store, for its [`status`](Store::status).
    pub fn store(&self) -> &impl Store {
        &self.store
    }

    #[inline]
    fn hash(&self, key: impl Key) -> u128 {
        self.store.hasher().hash(&[key.part()])
    }

    #[inline(never)]
    fn apply(&self, key: u128, cost: i64, commit: bool) -> Verdict {
        let mut plan = Plan::new();
        plan.commit = commit;
        let counter = plan.counter(Counter::new(key, self.limit, &Label::DEFAULT));
        plan.group(Group::new(Label::DEFAULT.name)).option().charge(counter, cost);
        let outcome = self.store.run(&plan);
        Verdict { allowed: outcome.admitted(), reading: outcome.readings[0], limit: self.limit, cost, now: outcome.now }
    }
}

/// The answer of a [`KeyedLimiter`]. Its figures are worked out only when asked for.
#[derive(Clone, Copy, Debug)]
#[must_use = "check `is_allowed`, or a refused request runs anyway"]
pub struct Verdict {
    allowed: bool,
    reading: Reading,
    limit: Limit,
    cost: i64,
    now: Micros,
}

impl Verdict {
    /// Whether the cost fitted.
    #[inline]
    pub fn is_allowed(&self) -> bool {
        self.allowed
    }

    /// The whole units that are left.
    pub fn remaining(&self) -> u64 {
        self.reading.remaining(&self.limit, self.now)
    }

    /// Zero if allowed; otherwise how long until the same cost fits, or `None` if it never can.
    pub fn retry_after(&self) -> Option<Duration> {
        let wait = if self.allowed { 0 } else { self.reading.wait(&self.limit, self.cost, self.now)? };
        Some(Duration::from_micros(wait))
    }

    /// How long an allowed request must wait for its turn in a leaky bucket.
    pub fn delay(&self) -> Duration {
        Duration::from_micros(if self.allowed { self.reading.delay(&self.limit, self.cost, self.now) } else { 0 })
    }

    /// How long until the limit is whole again.
    pub fn reset_after(&self) -> Duration {
        Duration::from_micros(self.reading.reset(&self.limit, self.now))
    }
}
