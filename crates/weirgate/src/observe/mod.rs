//! Metrics, top clients and the log of refusals.
//!
//! ```
//! use weirgate::{Limiter, Policy, Request};
//!
//! let limiter = Limiter::new(Policy::from_limit("5/minute")?)?;
//! let ann = Request::new().with("user", "ann");
//! limiter.check(&ann).wait()?;
//!
//! assert!(limiter.metrics().contains(r#"weirgate_decisions_total{rule="default",outcome="allowed"} 1"#));
//! assert_eq!(limiter.top_clients().by_use[0].count, 1);
//! # Ok::<(), weirgate::Error>(())
//! ```

mod exposition;
mod figures;
mod observer;
mod pseudonym;
mod refusal_log;
mod ruling;
mod sampler;
mod sketch;
mod tally;
mod top;

pub use self::exposition::METRICS_CONTENT_TYPE;
pub use self::figures::{Histogram, RuleTraffic, Snapshot, Traffic};
pub use self::observer::{Observer, Started};
pub use self::pseudonym::Pseudonym;
pub(crate) use self::pseudonym::{KeyKind, check_secret, secret_key};
pub use self::ruling::Ruling;
pub use self::top::{MAX_TOP_CLIENTS, TopClient, TopClients};
