//! The statistics of envoyproxy/ratelimit, under its names, so that its dashboards and alerts keep working.

mod counts;
mod names;
mod prometheus;
mod statsd;

pub use self::counts::{Event, Hits, Stats};
pub use self::prometheus::Exposition;
pub use self::statsd::Statsd;
