//! What the Node, Python and Java bindings share, so that each only moves values between its language and this crate.
//!
//! ```
//! use weirgate_host::{Gate, Incoming, Setup};
//!
//! // At start-up: one gate for each middleware, decorator or annotation.
//! let setup = Setup { name: Some("shop.views.search"), ..Setup::default() };
//! let gate = Gate::new(r#"{"limit": "1/minute", "store": "memory"}"#, &setup)?;
//!
//! // For each request: pass only the headers that `gate.needs()` lists.
//! let incoming = Incoming { method: "GET", target: "/search?q=1", peer: "192.0.2.1", ..Incoming::default() };
//! let outcome = gate.admit(&incoming, [("user", "ann".into())]).wait()?;
//! assert!(outcome.decision.allowed);
//! outcome.each_header(|name, value| println!("{name}: {value}"));
//! # Ok::<(), weirgate_host::Error>(())
//! ```
//!
//! Middleware then does this with an [`Outcome`]:
//!
//! 1. Writes its headers, through [`stack_headers`] if an earlier gate wrote some.
//! 2. If it is refused, answers with [`Decision::status`], [`PROBLEM_TYPE`] and [`Outcome::body`].
//! 3. Waits for `decision.delay_ms`, and runs the handler.
//! 4. Calls [`Hold::finish`], if there is a hold, when the response has ended.
//!
//! A gate works in a forked child with no call from the binding. Its methods turn a panic into [`Error::Panic`]; to let
//! a binding test that, a debug build panics on an attribute named `weirgate_panic`.

mod answer;
mod error;
mod gate;
mod incoming;
mod inherit;
mod inline;
mod needs;
mod options;
mod outcome;
mod process;
mod running;
mod stack;

pub use answer::{Answer, Pending};
pub use error::{Error, guarded};
pub use gate::Gate;
pub use incoming::Incoming;
pub use needs::Needs;
pub use options::{Setup, Spelling};
pub use outcome::{Ending, Hold, Outcome, PROBLEM_TYPE};
pub use running::forget_memory;
pub use stack::stack_headers;
pub use weirgate::{Decision, LimitStatus, Value};
