use std::time::Duration;

/// How long and how often a client waits.
#[derive(Clone, Copy, Debug)]
pub struct RetryOptions {
    /// Attempts after the first. 5 by default.
    pub retries: u32,
    /// The first backoff, which doubles with each attempt. 500 ms by default.
    pub base_delay: Duration,
    /// The longest wait that the client chooses for itself. A server may ask for more. 30 s by default.
    pub max_delay: Duration,
    /// No wait ends later than this after the request began. 120 s by default.
    pub deadline: Duration,
    /// Whether to slow down as a quota runs low. On by default.
    pub pace: bool,
}

impl Default for RetryOptions {
    fn default() -> Self {
        Self {
            retries: 5,
            base_delay: Duration::from_millis(500),
            max_delay: Duration::from_secs(30),
            deadline: Duration::from_secs(120),
            pace: true,
        }
    }
}

impl RetryOptions {
    /// Between half and all of the doubled delay, so that clients spread out and none retries at once.
    pub(crate) fn backoff(&self, earlier_retries: u32, random: f64) -> Duration {
        let ceiling = self.base_delay.saturating_mul(2u32.saturating_pow(earlier_retries)).min(self.max_delay);
        ceiling - (ceiling / 2).mul_f64(1.0 - random)
    }
}
