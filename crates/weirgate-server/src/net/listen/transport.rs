//! A client's socket, shared between hyper and the rest of its connection.
//!
//! hyper's server sends no interim response but its own `100 Continue`, and cannot tell a client that has stopped
//! sending from one that has gone. Both are done here, between hyper's writes.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use crate::net::socket::Socket;

/// How every HTTP/1 response starts, and after how many milliseconds each byte goes to a client that has stopped
/// sending. A closed socket answers with a reset, and an open one sees nothing but its response.
const PROBES: [(u8, u128); 7] =
    [(b'H', 0), (b'T', 10), (b'T', 100), (b'P', 500), (b'/', 2_000), (b'1', 8_000), (b'.', 30_000)];
/// The least and the most time between two checks for a reset.
const CHECK_INTERVALS: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(250));
/// In the middle of a response there is nothing to probe with. The client counts as gone if nothing is sent this long.
const UNPROBED_TIMEOUT: Duration = Duration::from_millis(500);
/// Interim responses past this are dropped while the client is not reading.
const MAX_QUEUED_BYTES: usize = 64 << 10;

/// It has a lock only because hyper wants a socket that is `Send`. No other thread takes it.
#[derive(Clone)]
pub struct Transport(Arc<Mutex<State>>);

struct State {
    io: Socket,
    task: Waker,
    /// Probes and interim responses, which go before hyper's next write.
    queued: BytesMut,
    /// How many bytes of the next response have gone as probes.
    sent_ahead: usize,
    /// Whether the last write may have stopped in the middle of a message.
    is_unflushed: bool,
    /// A byte of the next request, read in looking for the end of input.
    read_ahead: Option<u8>,
    half_close: Option<HalfClose>,
}

struct HalfClose {
    since: Instant,
    next_check: Pin<Box<Sleep>>,
    /// Whether anything has been sent since, which a closed socket would answer with a reset.
    is_probed: bool,
}

impl Transport {
    /// `task` is the one that serves the connection.
    pub(super) fn new(io: Socket, task: Waker) -> Self {
        let queued = BytesMut::new();
        let state = State { io, task, queued, sent_ahead: 0, is_unflushed: false, read_ahead: None, half_close: None };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Sends a 1xx response. The client must speak HTTP/1.1, and its final response must not have begun.
    pub fn send_interim(&self, status: StatusCode, headers: &HeaderMap) {
        let state = &mut *self.0.lock();
        if state.is_unflushed || state.queued.len() > MAX_QUEUED_BYTES {
            return;
        }
        let line = format!("HTTP/1.1 {} {}\r\n", status.as_str(), status.canonical_reason().unwrap_or_default());
        state.queued.extend_from_slice(&line.as_bytes()[std::mem::take(&mut state.sent_ahead)..]);
        for (name, value) in headers {
            state.queued.extend_from_slice(&[name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
        state.queued.extend_from_slice(b"\r\n");
        state.task.wake_by_ref();
    }

    /// Whether an HTTP/1 client whose whole request has been read is gone. The task is woken when that may have changed.
    pub(super) fn has_client_left(&self, awaits_response: bool, context: &mut Context<'_>) -> bool {
        self.0.lock().poll_departure(awaits_response, context).is_ready()
    }
}

impl State {
    /// Ready once the client has gone.
    fn poll_departure(&mut self, awaits_response: bool, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.half_close.is_none() {
            ready!(self.poll_end_of_input(context))?;
        }
        loop {
            let half_close = self.half_close.get_or_insert_with(|| HalfClose {
                since: Instant::now(),
                next_check: Box::pin(sleep(Duration::ZERO)),
                is_probed: self.is_unflushed,
            });
            ready!(half_close.next_check.as_mut().poll(context));
            let elapsed = half_close.since.elapsed();
            let interval = (elapsed / 2).clamp(CHECK_INTERVALS.0, CHECK_INTERVALS.1);
            half_close.next_check.as_mut().reset(Instant::now() + interval);
            let probe = PROBES.get(self.sent_ahead).filter(|(_, after_ms)| elapsed.as_millis() >= *after_ms);
            if let Some(&(byte, _)) = probe.filter(|_| awaits_response && !self.is_unflushed) {
                self.queued.extend_from_slice(&[byte]);
                self.sent_ahead += 1;
                half_close.is_probed = true;
            }
            if !half_close.is_probed && elapsed >= UNPROBED_TIMEOUT {
                return Poll::Ready(Ok(()));
            }
            let _ = self.poll_queued(context)?;
            // After the end of input, a read no longer reports a reset. An empty write does.
            let _ = Pin::new(&mut self.io).poll_write(context, &[])?;
        }
    }

    fn poll_end_of_input(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.read_ahead.is_some() {
            return Poll::Pending;
        }
        let mut byte = [0];
        let mut buffer = ReadBuf::new(&mut byte);
        match ready!(Pin::new(&mut self.io).poll_read(context, &mut buffer)) {
            // That is how TLS reports an end without its closing alert.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            read => read?,
        }
        self.read_ahead = buffer.filled().first().copied();
        // hyper may be waiting for what was just read.
        context.waker().wake_by_ref();
        if self.read_ahead.is_some() { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    fn poll_queued(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.queued.is_empty() {
            match ready!(Pin::new(&mut self.io).poll_write(context, &self.queued))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.queued.advance(written),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Transport {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        match state.read_ahead.take_if(|_| buffer.remaining() > 0) {
            Some(byte) => buffer.put_slice(&[byte]),
            None => return Pin::new(&mut state.io).poll_read(context, buffer),
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Transport {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        let state = &mut *self.0.lock();
        state.is_unflushed = true;
        if let Some(half_close) = &mut state.half_close {
            half_close.is_probed = true;
        }
        ready!(state.poll_queued(context))?;
        if state.sent_ahead > 0 {
            let skipped = state.sent_ahead.min(data.len());
            state.sent_ahead -= skipped;
            return Poll::Ready(Ok(skipped));
        }
        Pin::new(&mut state.io).poll_write(context, data)
    }

    /// hyper flushes whenever its task is woken with nothing left to write, which also sends what is queued.
    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        ready!(state.poll_queued(context))?;
        state.is_unflushed = false;
        Pin::new(&mut state.io).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().io).poll_shutdown(context)
    }
}
