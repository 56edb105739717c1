//! A connection of any kind.

use tokio::io::{AsyncRead, AsyncWrite};

/// A TCP or Unix connection, with or without TLS.
pub type Socket = Box<dyn Io>;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
