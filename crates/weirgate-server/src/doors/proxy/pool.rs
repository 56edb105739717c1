//! One worker's connections to one address of the upstream.
//!
//! hyper-util's pool is as fast, but cannot keep two promises: to send a request again only if it failed on a reused
//! connection, and to close a connection as soon as its exchange is abandoned or times out.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::Instant;

use super::http2::{Http2Pool, Stream};
use super::metrics::Recorder;
use super::target::{Endpoint, Target};
use super::transfer::{Alarm, Failure, Upload};
use crate::net::upstream::Protocol;

/// A request fails if it is sent just as the upstream closes an idle connection. gunicorn does that after two seconds,
/// and servers that count in whole seconds cannot be set below one.
const MAX_IDLE: Duration = Duration::from_millis(900);
/// The size of a connection's buffer, and so the limit on a response's status line and headers.
const MAX_BUFFER_BYTES: usize = 128 << 10;

/// An HTTP/1 connection. Dropping it closes it, even in the middle of a request.
pub struct Connection {
    pub sender: http1::SendRequest<Upload>,
    /// When its last response began. The upstream may have been idle since then, however long the client took to read.
    pub answered_at: Instant,
    pub alarm: Alarm,
    /// Its errors need no handling, because they also reach the response or its body.
    task: JoinHandle<hyper::Result<()>>,
}

impl Connection {
    fn is_reusable(&self, now: Instant) -> bool {
        now < self.answered_at + MAX_IDLE && self.sender.is_ready()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub struct Pool {
    pub target: Arc<Target>,
    pub endpoint: Arc<Endpoint>,
    pub recorder: Recorder,
    /// The upstream's own name.
    pub host: HeaderValue,
    idle: RefCell<Vec<Connection>>,
    http2: Http2Pool,
}

impl Pool {
    pub fn new(target: Arc<Target>, endpoint: Arc<Endpoint>, recorder: Recorder) -> Rc<Self> {
        let host = target.upstream.url.host_header();
        Rc::new(Self { target, endpoint, recorder, host, idle: RefCell::default(), http2: Http2Pool::default() })
    }

    /// Takes the most recently used connection, so that surplus ones stay idle and are closed.
    pub fn take(&self, now: Instant) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop()).find(|connection| connection.is_reusable(now))
    }

    /// Keeps a connection whose exchange is complete, and closes any other.
    pub fn put(&self, connection: Connection) {
        if connection.sender.is_ready() {
            self.idle.borrow_mut().push(connection);
        }
    }

    /// With `for_bodies`, the connection uses vectored writes. Otherwise a prompt of 400 kB would be copied into its
    /// buffer, which would stay that large while the answer streams. For a head alone, a plain write is cheaper.
    pub async fn connect(&self, for_bodies: bool) -> Result<Connection, Failure> {
        let io = TokioIo::new(self.target.upstream.connect(self.endpoint.address, Protocol::Http1).await?);
        let mut builder = http1::Builder::new();
        let (sender, connection) =
            Box::pin(builder.writev(for_bodies).max_buf_size(MAX_BUFFER_BYTES).handshake(io)).await?;
        let task = spawn_local(connection.with_upgrades());
        Ok(Connection { sender, answered_at: Instant::now(), alarm: Alarm::default(), task })
    }

    pub async fn http2_stream(&self) -> Result<Stream, Failure> {
        Ok(self.http2.stream(&self.target.upstream, self.endpoint.address).await?)
    }

    pub fn close_idle(&self) {
        let now = Instant::now();
        self.idle.borrow_mut().retain(|connection| connection.is_reusable(now));
        self.http2.close_surplus();
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.upstream.url.fmt(f)?;
        self.endpoint.address.map_or(Ok(()), |address| write!(f, " at {address}"))
    }
}
