//! Networking that the front doors and the admin listener share. Nothing here makes a decision.

pub mod auth;
pub mod body;
pub mod json;
pub mod listen;
pub mod problem;
pub mod socket;
pub mod tls;
pub mod upstream;
