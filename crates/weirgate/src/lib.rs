//! weirgate
