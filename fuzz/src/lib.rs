//! What `scripts/fuzz` runs. A target takes any bytes, and panics if Weirgate does or if a property fails to hold.

#![cfg(unix)]

mod exchange;
mod input;
mod support;
mod targets;

pub use targets::{TARGETS, Target};
