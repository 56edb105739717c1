//! The real binary, driven over sockets.

mod access_log;
mod admin;
mod api;
mod balancing;
mod bodies;
mod commands;
mod connections;
mod early_answers;
mod examples;
mod forwarding;
mod grpc;
mod gunicorn;
mod half_close;
mod keys;
mod limiting;
mod llm;
mod proxy_protocol;
mod reload;
mod support;
mod trials;
mod upstream;
mod upstream_header;
