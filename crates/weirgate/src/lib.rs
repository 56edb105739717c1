//! Exact, fast API rate limiting.
//!
//! # One limit
//!
//! A [`KeyedLimiter`] gives each key the same rate, and counts in this process.
//!
//! ```
//! let limiter = weirgate::KeyedLimiter::new("2/minute")?;
//! assert!(limiter.check("ann").is_allowed());
//! assert!(limiter.check("ann").is_allowed());
//! assert!(!limiter.check("ann").is_allowed());
//! assert!(limiter.check("bob").is_allowed());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # A policy
//!
//! A [`Limiter`] decides each [`Request`] by a [`Policy`], the same file that the server and the middleware read. This
//! one gives each user 1,000 tokens a minute. The true cost is known only when the work is done, so an estimate is
//! charged first and the [`Decision`] carries a ticket with which to correct it.
//!
//! ```
//! use weirgate::{Clock, Limiter, Policy, Request, Settlement};
//!
//! let policy = Policy::parse("
//!     attributes: [tokens]
//!     rules:
//!       - {name: chat, match: {path: /chat}, cost: tokens, estimate: 400, limit: 1000/minute}
//! ")?;
//! // `Limiter::new(policy)?` would use the policy's store and the real time.
//! let limiter = Limiter::simulated(policy, Clock::manual(0));
//! let request = Request::new().with("user", "ann").with("path", "/chat");
//!
//! // Each call returns a `Reply`: await it, or block on it with `wait`.
//! let decision = limiter.check(&request).wait()?;
//! assert!(decision.allowed);
//! let ticket = decision.ticket.expect("an estimate leaves a ticket");
//! limiter.settle(&ticket, &Settlement::new().cost("tokens", 900)).wait()?;
//!
//! // 100 tokens are left, and the next estimate needs 300 more.
//! let refused = limiter.check(&request).wait()?;
//! assert_eq!((refused.status(), refused.retry_after_ms), (429, Some(18_000)));
//! # Ok::<(), weirgate::Error>(())
//! ```
//!
//! [`http`] turns a decision into headers, and has a tower layer for axum, tonic and hyper. [`store`] has the places
//! where counts are kept: memory, a file that the processes of a host share, or Redis.

#![warn(missing_docs)]

pub mod address;
#[cfg(feature = "tower")]
mod body;
mod clock;
mod error;
mod header_forms;
pub mod http;
pub mod identity;
pub mod key;
mod keyed;
mod limiter;
mod llm;
pub mod load;
mod log_throttle;
pub mod observe;
pub mod policy;
mod printable;
mod reply;
pub mod request;
mod secret;
mod setting;
pub mod store;
mod text_file;
mod trusted_proxies;
mod weak_list;
mod wildcard;

pub use clock::Clock;
pub use error::Error;
pub use keyed::{KeyedLimiter, Verdict};
pub use limiter::{
    Admission, AppliedLimit, Ask, Balance, Ban, BanAnswer, Builder, Caller, ClearAnswer, Cleared, Client, Expiry,
    Explanation, Fleet, Forgotten, Grant, Granted, Hold, Inspection, Interpretation, LeftOut, Limiter, ListQuery, Node,
    Override, OverrideAnswer, Pace, Page, PolicyRef, RecentRefusal, RefundAnswer, Reloaded, ResetAnswer,
    ResultingLimit, RuleUsage, Settlement, Standing, Step, StoreRuntime, Target, Together, UnbanAnswer, Usage,
    UsagePage, UsageQuery, Waiter, close_all,
};
pub use policy::{Adjustment, Direction, Policy, PolicyError, Rule};
pub use reply::Reply;
pub use request::{Headers, Peer, Request, Value};
pub use trusted_proxies::TrustedProxies;
pub use weirgate_core::{
    Algorithm, Anchor, Calendar, Charge, Choice, Counter, CounterId, DAY, DOLLAR, Decision, END_OF_TIME, Factor,
    Fallback, Group, HOUR, Label, Limit, LimitStatus, MAX_COUNT, MAX_WINDOW, MILLISECOND, MINUTE, Micros, Outcome,
    ParseError, Period, Plan, Rate, Refusal, SECOND, Unit, Zone, parse_duration,
};

// Shared with Weirgate's own server and bindings. They are no part of the library's interface, and may change.
#[doc(hidden)]
pub mod deployment;
#[doc(hidden)]
pub mod fork;
#[cfg(feature = "redis")]
#[doc(hidden)]
pub mod pem;
#[doc(hidden)]
pub mod watch;
#[doc(hidden)]
pub use {
    address::{parse_address, parse_range},
    limiter::{leave_all, settlement::read_cost},
    printable::printable,
    setting::Mistake,
    text_file::{read_text, without_bom},
    wildcard::Wildcard,
};
