//! What is known about one connection: its peer, and how long it has been idle or slow.

use std::cell::{Cell, OnceCell, RefCell};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{HeaderValue, Request, StatusCode, Version};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use weirgate::Peer;

use super::transport::Transport;
use crate::net::body::{Body, SharedStream};
use crate::net::problem::Problem;

/// How long a connection that was asked to finish may stay idle before it is closed.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);
/// An upload slower than this, 1 kB/s, builds up lag.
const TIME_FOR_A_BYTE: Duration = Duration::from_millis(1);
/// The lag that an upload may have before its connection can be closed to stay within `--max-connections`.
const ALLOWED_UPLOAD_LAG: Duration = Duration::from_secs(1);

pub(super) type LocalFuture = Pin<Box<dyn Future<Output = ()>>>;

/// How near its end a connection is. It only moves forward.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Phase {
    Serving,
    /// Take no more requests.
    Finishing,
    Closing,
}

/// How far the body of an HTTP/1 connection's latest request has been read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RequestBody {
    /// To its end, or there is none, or the connection is HTTP/2.
    Read,
    /// It will be passed on, once the request is admitted.
    Waiting,
    /// It is being passed on.
    Streaming,
    Unread,
}

pub struct Client {
    /// The other end of the socket, until a PROXY protocol header names another.
    pub(super) peer: Cell<Peer>,
    address: OnceCell<Option<HeaderValue>>,
    timeout: Duration,
    pub(super) secure: Cell<bool>,
    pub(super) transport: RefCell<Option<Transport>>,
    /// That of the latest request.
    version: Cell<Option<Version>>,
    pub(super) request_body: Cell<RequestBody>,
    /// Requests that are being worked on, as opposed to waiting for the client.
    busy: Cell<u32>,
    streams: RefCell<Vec<Weak<SharedStream>>>,
    idle: Cell<Duration>,
    /// Of the busy requests, those that wait for more of a streamed body.
    pub(super) awaited_bodies: Cell<u32>,
    upload_lag: Cell<Duration>,
    phase: Cell<Phase>,
    pub(super) task: OnceCell<Waker>,
    pub(super) tunnel: Cell<Option<LocalFuture>>,
}

impl Client {
    pub(super) fn new(peer: Peer, timeout: Duration) -> Self {
        Self {
            peer: Cell::new(peer),
            address: OnceCell::new(),
            timeout,
            secure: Cell::new(false),
            transport: RefCell::default(),
            version: Cell::new(None),
            request_body: Cell::new(RequestBody::Read),
            busy: Cell::new(0),
            streams: RefCell::default(),
            idle: Cell::default(),
            awaited_bodies: Cell::new(0),
            upload_lag: Cell::default(),
            phase: Cell::new(Phase::Serving),
            task: OnceCell::new(),
            tunnel: Cell::new(None),
        }
    }

    pub fn peer(&self) -> Peer {
        self.peer.get()
    }

    /// The peer's IP address, as header text.
    pub fn address(&self) -> Option<&HeaderValue> {
        let text = || if let Peer::Ip(ip) = self.peer() { ip.to_string().try_into().ok() } else { None };
        self.address.get_or_init(text).as_ref()
    }

    /// Whether the connection has TLS.
    pub fn is_secure(&self) -> bool {
        self.secure.get()
    }

    /// `--client-timeout`.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Where to send 1xx responses. HTTP/1.0 has none, and hyper cannot send them over HTTP/2.
    pub fn interim_transport(&self) -> Option<Transport> {
        self.transport.borrow().clone().filter(|_| self.version.get() == Some(Version::HTTP_11))
    }

    /// Runs `tunnel` in place of HTTP, once the response that switches protocols has gone.
    pub fn upgrade_to(&self, tunnel: impl Future<Output = ()> + 'static) {
        self.tunnel.set(Some(Box::pin(tunnel)));
    }

    /// Counts the connection as in use while `body` streams, and drops its source if the client stops reading.
    pub fn watch(&self, body: &Body) {
        if let Body::Streamed(stream) = body {
            let mut streams = self.streams.borrow_mut();
            if streams.len() == streams.capacity() {
                streams.retain(|stream| stream.strong_count() > 0);
            }
            streams.push(Rc::downgrade(stream));
        }
    }

    /// Reads a whole request body of at most `limit` bytes.
    pub async fn read(&self, body: &mut Incoming, limit: usize) -> Result<Bytes, Problem> {
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large(limit));
        }
        // Nearly every body arrives in one piece with its headers, and needs no copy and no timer.
        let first = match Pin::new(&mut *body).poll_frame(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(frame)) => frame.map_err(unreadable)?.into_data().unwrap_or_default(),
            Poll::Ready(None) => return Ok(Bytes::new()),
            Poll::Pending => Bytes::new(),
        };
        if body.is_end_stream() && first.len() <= limit {
            self.request_body.set(RequestBody::Read);
            return Ok(first);
        }
        let _waiting = BusyChange::change(self, -1);
        Box::pin(tokio::time::timeout(self.timeout, read_rest(first, body, limit))).await.unwrap_or_else(|_| {
            let detail = format!("the request's body did not arrive within {:?}", self.timeout);
            Err(Problem::new(StatusCode::REQUEST_TIMEOUT, detail))
        })
    }

    /// Whether an HTTP/1 client has gone. While a body is arriving, reading it finds that out.
    pub(super) fn has_left(&self, context: &mut Context<'_>) -> bool {
        self.version.get().is_some_and(|version| version < Version::HTTP_2)
            && self.request_body.get() != RequestBody::Streaming
            && self
                .transport
                .borrow()
                .as_ref()
                .is_some_and(|transport| transport.has_client_left(self.busy.get() > 0, context))
    }

    pub(super) fn begin_request(&self, request: &Request<Incoming>) -> BusyChange<'_> {
        let has_body = request.version() < Version::HTTP_2 && !request.body().is_end_stream();
        self.request_body.set(if has_body { RequestBody::Unread } else { RequestBody::Read });
        self.version.set(Some(request.version()));
        self.idle.set(Duration::ZERO);
        self.upload_lag.set(Duration::ZERO);
        BusyChange::change(self, 1)
    }

    pub(super) fn received(&self, bytes: usize) {
        self.upload_lag.update(|lag| lag.saturating_sub(TIME_FOR_A_BYTE * bytes as u32));
    }

    /// How long the client has kept the connection waiting, for a request or with a slow upload.
    pub(super) fn lag(&self) -> Duration {
        self.idle.get().max(self.upload_lag.get().saturating_sub(ALLOWED_UPLOAD_LAG))
    }

    /// Adds `elapsed` to the timers, and ends the responses or the connection if they have timed out.
    pub(super) fn age(&self, elapsed: Duration, draining: bool) {
        let mut streams = self.streams.borrow_mut();
        streams.retain(|stream| stream.upgrade().is_some_and(|stream| stream.check_timeout(elapsed, self.timeout)));
        let in_use = self.busy.get() > 0 || !streams.is_empty();
        let only_awaits_uploads = streams.is_empty() && self.awaited_bodies.get() >= self.busy.get().max(1);
        self.upload_lag.update(|lag| if only_awaits_uploads { lag + elapsed } else { Duration::ZERO });
        self.idle.update(|idle| if in_use { Duration::ZERO } else { idle + elapsed });
        if self.idle.get() > self.timeout + FINISH_TIMEOUT {
            self.advance_to(Phase::Closing);
        } else if draining || self.idle.get() > self.timeout {
            self.advance_to(Phase::Finishing);
        }
    }

    pub(super) fn advance_to(&self, phase: Phase) {
        if phase > self.phase.get() {
            self.phase.set(phase);
            self.task.get().inspect(|task| task.wake_by_ref());
        }
    }

    pub(super) fn phase(&self) -> Phase {
        self.phase.get()
    }
}

/// Changes the count of busy requests for as long as it lives.
pub(super) struct BusyChange<'a>(&'a Client, i32);

impl<'a> BusyChange<'a> {
    fn change(client: &'a Client, by: i32) -> Self {
        client.busy.update(|busy| busy.wrapping_add_signed(by));
        Self(client, by)
    }
}

impl Drop for BusyChange<'_> {
    fn drop(&mut self) {
        self.0.busy.update(|busy| busy.wrapping_add_signed(-self.1));
    }
}

async fn read_rest(first: Bytes, body: &mut Incoming, limit: usize) -> Result<Bytes, Problem> {
    let mut whole = BytesMut::from(first);
    while whole.len() <= limit {
        let Some(frame) = body.frame().await else { return Ok(whole.freeze()) };
        whole.extend_from_slice(&frame.map_err(unreadable)?.into_data().unwrap_or_default());
    }
    Err(too_large(limit))
}

fn too_large(limit: usize) -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format_args!("the body is over the limit of {limit} bytes"))
}

fn unreadable(error: hyper::Error) -> Problem {
    Problem::bad_request(format_args!("{:#}", anyhow::Error::new(error)))
}
