//! The real binary, driven over sockets.

mod admin;
mod api;
mod commands;
mod connections;
mod forwarding;
mod keys;
mod limiting;
mod reload;
mod support;
mod trials;
mod upstream;
