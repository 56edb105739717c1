//! The arithmetic of Weirgate, with no I/O and no clock.
//!
//! A [`Plan`] names the counters that a request must be charged to. [`run`] decides it against their [`State`]s at a
//! given time, and [`report`] turns the [`Outcome`] into the [`Decision`] that a client sees.
//!
//! ```
//! use weirgate_core::{Algorithm, Counter, Group, Label, Limit, Plan, State, report, run};
//!
//! let limit = Limit::new(Algorithm::TokenBucket, "1/second".parse()?);
//! let mut plan = Plan::new();
//! let counter = plan.counter(Counter::new(7, limit, &Label::DEFAULT));
//! plan.group(Group::new("default")).option().charge(counter, 1);
//!
//! let mut states = [State::new(limit)];
//! assert!(report(&plan, &run(&plan, &mut states, 0)).allowed);
//! assert_eq!(report(&plan, &run(&plan, &mut states, 250_000)).retry_after_ms, Some(750));
//! # Ok::<(), weirgate_core::ParseError>(())
//! ```

#![warn(missing_docs)]

mod anchor;
mod decimal;
mod decision;
mod factor;
mod limit;
mod period;
mod plan;
mod rate;
mod reading;
mod report;
mod reserve;
mod run;
pub mod shape;
mod state;
mod unit;
mod wide;
mod zone;

pub use anchor::Anchor;
pub use decimal::ParseError;
pub use decision::{Decision, LimitStatus, Refusal};
pub use factor::Factor;
pub use limit::{Algorithm, Limit};
pub use period::{Calendar, Period, parse_duration};
pub use plan::{Alternative, Charge, Counter, CounterId, Fallback, Group, Label, Options, Plan, Role};
pub use rate::Rate;
pub use reading::Reading;
pub use report::{report, report_into};
pub use run::{Choice, Outcome, Readings, decide, run};
pub use state::{Shape, State};
pub use unit::{DOLLAR, Unit, parse_amount};
pub use zone::Zone;

/// A Unix time or a length of time, in microseconds.
pub type Micros = u64;

/// One millisecond.
pub const MILLISECOND: Micros = 1_000;
/// One second.
pub const SECOND: Micros = 1_000_000;
/// One minute.
pub const MINUTE: Micros = 60 * SECOND;
/// One hour.
pub const HOUR: Micros = 60 * MINUTE;
/// 24 hours. A day of the calendar may be an hour shorter or longer.
pub const DAY: Micros = 24 * HOUR;

/// The largest count, burst or cost.
pub const MAX_COUNT: u64 = 1_000_000_000_000_000;

/// The longest window: ten years.
pub const MAX_WINDOW: Micros = 3_653 * DAY;

/// The period of a [total](Limit::total): 150 years, which no rate can have.
pub const TOTAL_PERIOD: Micros = 15 * MAX_WINDOW;

/// Use and debt saturate here, so that a Redis script can add a cost to them and stay below 2^53.
pub const MAX_USE: u64 = 4 * MAX_COUNT;

/// Times saturate here, in the year 2255: the largest integer that a double holds exactly.
pub const END_OF_TIME: Micros = (1 << 53) - 1;

/// The cost that empties a counter.
pub const RESET: i64 = -(MAX_USE as i64);
