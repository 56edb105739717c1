//! Spaces one origin's requests so that its quota lasts.
//!
//! With more than half of a quota left there is no pause. Below that, what remains is spread over the time until it
//! resets. Clients that share a quota cannot see each other, but each sees how far the quota falls between its own
//! requests, and lengthens its pauses by that much.

use std::time::Duration;

use crate::RetryOptions;
use crate::headers::{LimitHeaders, Quota};

/// The share of the estimated `usage` that is carried from one response to the next.
const USAGE_DECAY: f64 = 0.9;

#[derive(Default)]
pub(crate) struct Pacer {
    sent: u64,
    last_sent_at: Duration,
    /// The number of the latest request that has been answered.
    answered: u64,
    budget: Option<Budget>,
}

#[derive(Clone, Copy)]
struct Budget {
    limit: f64,
    /// What the server last said remained.
    reported: f64,
    /// The same, less the requests sent since.
    remaining: f64,
    /// How far the quota falls for each of our requests: their cost, plus other clients' use.
    usage: f64,
    reset_at: Duration,
    /// What to assume after `reset_at`, until a response says otherwise.
    refill: f64,
    window: Duration,
}

impl Budget {
    /// The part of the time until the reset that the next request should wait.
    fn pause_share(&self) -> f64 {
        let scarcity = 1.0 - 2.0 * self.remaining / self.limit;
        (scarcity * (1.0 + self.usage) / (1.0 + self.remaining)).clamp(0.0, 1.0)
    }
}

impl Pacer {
    pub fn ready_at(&self, options: &RetryOptions) -> Duration {
        let Some(budget) = self.budget else { return Duration::ZERO };
        let pause = budget.reset_at.saturating_sub(self.last_sent_at).mul_f64(budget.pause_share());
        self.last_sent_at + pause.min(options.max_delay)
    }

    /// Counts a request as sent, and returns its number.
    pub fn send(&mut self, now: Duration) -> u64 {
        if let Some(budget) = &mut self.budget {
            if now >= budget.reset_at {
                (budget.remaining, budget.reset_at) = (budget.refill, now + budget.window);
            }
            budget.remaining = (budget.remaining - 1.0).max(0.0);
        }
        self.last_sent_at = now;
        self.sent += 1;
        self.sent
    }

    /// Learns from the response to request `number`. `wait` is what a refusal asked for.
    pub fn learn(
        &mut self,
        number: u64,
        reported: &LimitHeaders,
        wait: Option<Duration>,
        now: Duration,
        longest_wait: Duration,
    ) {
        if number <= self.answered {
            return;
        }
        // Pausing cannot save a quota that comes back later than the client would ever wait.
        let longest_wait = longest_wait.min(Duration::from_secs(u32::MAX.into()));
        let quotas = reported.quotas.iter().filter(|quota| quota.reset <= longest_wait);
        let pause = |budget: &Budget| (budget.window.mul_f64(budget.pause_share()), -budget.remaining);
        let tightest = quotas
            .map(|quota| self.budget_for(quota, number, now))
            .reduce(|tightest, other| if pause(&other) > pause(&tightest) { other } else { tightest });
        self.budget = match wait.filter(|&wait| wait <= longest_wait && !wait.is_zero()) {
            None => tightest,
            Some(wait) => {
                let unknown = Quota { limit: Some(f64::MAX), remaining: 0.0, reset: wait };
                let budget = tightest.unwrap_or_else(|| self.budget_for(&unknown, number, now));
                // A wait shorter than the reset brings back only that part of the quota.
                let refill = budget.limit * wait.div_duration_f64(budget.window.max(wait));
                Some(Budget { remaining: 0.0, reset_at: now + wait, refill, ..budget })
            }
        };
        self.answered = number;
    }

    fn budget_for(&self, quota: &Quota, number: u64, now: Duration) -> Budget {
        let highest_seen = self.budget.filter(|old| old.limit < f64::MAX).map_or(0.0, |old| old.limit);
        let limit = quota.limit.unwrap_or(highest_seen.max(quota.remaining + 1.0)).max(1.0);
        let usage = self.budget.filter(|old| old.limit == limit).map_or(1.0, |old| {
            let fall = (old.reported - quota.remaining) / (number - self.answered) as f64;
            fall.max(old.usage * USAGE_DECAY).max(1.0)
        });
        Budget {
            limit,
            reported: quota.remaining,
            remaining: (quota.remaining - (self.sent - number) as f64).max(0.0),
            usage,
            reset_at: now + quota.reset,
            refill: limit,
            window: quota.reset,
        }
    }
}
