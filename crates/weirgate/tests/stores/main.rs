//! The stores, against real files and real servers.

mod conformance;
mod connections;
mod deployments;
mod differential;
mod distance;
mod file;
mod formats;
mod hosted;
mod imitation;
mod leases;
mod outages;
mod redis;
mod relay;
mod support;
mod tls;
mod trials;
