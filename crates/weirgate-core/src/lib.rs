//! weirgate-core
