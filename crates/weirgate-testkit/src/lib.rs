//! weirgate-testkit
