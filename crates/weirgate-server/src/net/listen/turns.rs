//! Lets every connection that is ready do its work before any of them writes.
//!
//! Under load a worker then decides many requests in a row, and makes their system calls in a row, which keeps each
//! kind of work in the CPU's caches and wakes a busy peer once. With nothing else to do, a write goes at once.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A larger write is worth a system call by itself.
const MAX_HELD_BYTES: usize = 2 << 10;

thread_local! {
    static TURN: Cell<u64> = const { Cell::new(0) };
}

/// A task that writes to an [`InTurns`] calls this whenever it is polled.
pub fn begin_turn() {
    TURN.set(TURN.get() + 1);
}

/// A socket that holds a small write until its task's next turn.
pub struct InTurns<T> {
    io: T,
    /// The turn in which the write was first asked for. Counting calls would not do: hyper retries within one poll.
    held_since: Option<u64>,
}

impl<T> InTurns<T> {
    pub fn new(io: T) -> Self {
        Self { io, held_since: None }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for InTurns<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(context, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for InTurns<T> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        let turn = TURN.get();
        if data.len() <= MAX_HELD_BYTES && *self.held_since.get_or_insert(turn) == turn {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let written = Pin::new(&mut self.io).poll_write(context, data);
        // A write that finds the socket full has had its wait.
        self.held_since.take_if(|_| written.is_ready());
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    #[test]
    fn a_small_write_waits_for_one_turn_and_a_large_one_for_none() {
        let mut socket = InTurns::new(Vec::new());
        let mut write = |data: &[u8]| {
            Pin::new(&mut socket).poll_write(&mut Context::from_waker(Waker::noop()), data).map(Result::unwrap)
        };
        assert_eq!([write(b"one"), write(b"one")], [Poll::Pending; 2]);
        begin_turn();
        assert_eq!(
            [write(b"one"), write(&[0; 5000]), write(b"two")],
            [Poll::Ready(3), Poll::Ready(5000), Poll::Pending]
        );
    }
}
