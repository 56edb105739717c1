//! Exact, fast API rate limiting.

pub mod address;
pub mod clock;
pub mod http;
pub mod identity;
pub mod load;
mod mistake;
pub mod request;
mod text_file;

pub use clock::Clock;
pub use mistake::Mistake;
pub use request::{Headers, Peer, Request, Value};
pub use weirgate_core::Micros;
