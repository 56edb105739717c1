//! Real servers and helpers for Weirgate's tests.
//!
//! Everything here panics on failure, with what a reader of the test's output needs.

mod folder;
pub mod manual;
mod port;
mod process;
pub mod receiver;
pub mod redis;
mod server;
pub mod trial;
mod wait;

pub use folder::{Folder, in_repository};
pub use port::Port;
pub use process::Process;
pub use server::{Server, command};
pub use wait::{WAIT_LIMIT, wait_for, wait_until};
