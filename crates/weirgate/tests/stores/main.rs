//! The stores, against real files and real servers.

mod conformance;
mod differential;
mod file;
mod support;
