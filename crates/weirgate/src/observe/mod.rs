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

mod counts;
mod decision_kind;
mod exposition;
mod observer;
mod pseudonym;
mod refusal_log;
mod sampler;
mod sketch;
mod snapshot;
mod top;

pub use self::decision_kind::DecisionKind;
pub use self::exposition::METRICS_CONTENT_TYPE;
pub(crate) use self::observer::Observer;
pub use self::pseudonym::Pseudonym;
pub(crate) use self::pseudonym::{ClientKey, KeyKind};
pub use self::snapshot::{Histogram, Reloads, RuleTraffic, Snapshot, Traffic};
pub use self::top::{MAX_TOP_CLIENTS, TopClient, TopClients};
