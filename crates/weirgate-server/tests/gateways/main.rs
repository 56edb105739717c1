//! Envoy's service, forward auth and TLS: the real binary, alone and behind the real gateways.

mod envoy_config;
mod envoy_policy;
mod envoy_redis;
mod envoy_stats;
mod examples;
mod forward_auth;
mod haproxy;
mod lookup;
mod nginx;
mod programs;
mod released;
mod support;
mod through;
mod tls;
