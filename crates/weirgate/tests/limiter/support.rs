use std::time::Duration;

use weirgate::{Clock, Decision, Hold, Limiter, Micros, Policy, Request, SECOND, Settlement};

/// 2027-01-01T00:00:00Z, which starts a minute, a day, a month and a year.
pub const START: Micros = 1_798_761_600 * SECOND;

pub const ALGORITHMS: [&str; 5] = ["token_bucket", "leaky_bucket", "fixed_window", "sliding_log", "sliding_window"];

pub struct Harness {
    pub limiter: Limiter,
    pub clock: Clock,
}

/// A request from `name=value` pairs with spaces between them.
pub fn request(pairs: &str) -> Request<'_> {
    pairs.split_whitespace().map(|pair| pair.split_once('=').unwrap()).collect()
}

impl Harness {
    pub fn new(policy: &str) -> Self {
        Self::of(Policy::parse(policy).unwrap())
    }

    /// One rule, named `default`.
    pub fn rule(settings: &str) -> Self {
        Self::new(&format!("rules: [{{{settings}}}]"))
    }

    pub fn of(policy: Policy) -> Self {
        let clock = Clock::manual(START);
        Self { limiter: Limiter::simulated(policy, clock.clone()), clock }
    }

    /// Moves the clock to this many seconds after the start.
    pub fn at(&self, seconds: f64) -> &Self {
        self.clock.set(START.saturating_add_signed((seconds * 1e6).round() as i64));
        self.limiter.tick();
        self
    }

    pub fn pass(&self, milliseconds: u64) {
        self.clock.advance(Duration::from_millis(milliseconds));
    }

    pub fn check(&self, pairs: &str) -> Decision {
        self.limiter.check(&request(pairs)).wait().unwrap()
    }

    pub fn allows(&self, pairs: &str) -> bool {
        self.check(pairs).allowed
    }

    /// How many of these requests are allowed.
    pub fn admits(&self, count: usize, pairs: &str) -> usize {
        (0..count).filter(|_| self.allows(pairs)).count()
    }

    /// What the first limit would have left after this request.
    pub fn peek_remaining(&self, pairs: &str) -> u64 {
        self.limiter.peek(&request(pairs)).wait().unwrap().limits[0].remaining
    }

    pub fn ticket(&self, pairs: &str) -> String {
        self.check(pairs).ticket.expect("the request is admitted, with something to settle")
    }

    pub fn hold(&self, pairs: &str) -> Hold {
        self.limiter.admit(&request(pairs)).wait().unwrap().hold.expect("the request is admitted, and holds something")
    }

    pub fn settle(&self, ticket: &str, settlement: Settlement) -> bool {
        self.limiter.settle(ticket, &settlement).wait().unwrap()
    }

    pub fn replace(&self, policy: &str) -> weirgate::Reloaded {
        self.limiter.replace(Policy::parse(policy).unwrap()).unwrap()
    }

    pub fn keys(&self) -> u64 {
        self.limiter.store().status().keys.unwrap()
    }
}
