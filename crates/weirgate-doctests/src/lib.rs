//! The manual's Rust examples, as doctests. The build script copies them here, with those of release 0.1.0.
//! Each is named after its page and line.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/examples.rs"));
