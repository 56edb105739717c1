//! Exact, fast API rate limiting.

pub mod address;
pub mod clock;
mod error;
pub mod fork;
mod header_forms;
pub mod http;
pub mod identity;
pub mod key;
mod keyed;
mod limiter;
pub mod load;
pub mod observe;
pub mod policy;
mod reply;
pub mod request;
mod secret;
mod setting;
pub mod store;
mod text_file;
mod trusted_proxies;
pub mod watch;

pub use address::{parse_address, parse_range};
pub use clock::Clock;
pub use error::Error;
pub use keyed::{KeyedLimiter, Verdict};
pub use limiter::*;
pub use policy::{Adjustment, Direction, Policy, PolicyError, Rule};
pub use reply::Reply;
pub use request::{Headers, Peer, Request, Value};
pub use setting::Mistake;
pub use text_file::{read_text, without_bom};
pub use trusted_proxies::TrustedProxies;
pub use weirgate_core::*;
