//! The stores, against real files and real servers.

mod conformance;
mod deployments;
mod differential;
mod file;
mod formats;
mod leases;
mod outages;
mod redis;
mod relay;
mod support;
mod trials;
