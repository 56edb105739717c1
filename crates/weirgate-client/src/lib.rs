//! weirgate-client
