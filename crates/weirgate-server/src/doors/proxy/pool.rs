//! One worker's connections to the upstream.
//!
//! hyper-util's pool is as fast, but cannot keep two promises: to send a request again only if it failed on a reused
//! connection, and to close a connection as soon as its exchange is abandoned or times out.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, spawn_local};

use super::transfer::{Failure, Upload};
use crate::net::listen::LocalExecutor;
use crate::net::upstream::{Protocol, Upstream};

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
/// Four seconds. Node and uvicorn close an idle connection after five, which would fail a request sent just then.
const MAX_IDLE_SWEEPS: u8 = 8;
/// The size of a connection's buffer, and so the limit on a response's status line and headers.
const MAX_BUFFER_BYTES: usize = 128 << 10;

/// An HTTP/1 connection. Dropping it closes it, even in the middle of a request.
pub struct Connection {
    pub sender: http1::SendRequest<Upload>,
    /// Its errors need no handling, because they also reach the response or its body.
    task: JoinHandle<hyper::Result<()>>,
    idle_sweeps: u8,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub struct Pool {
    pub upstream: Upstream,
    idle: RefCell<Vec<Connection>>,
    http2: Mutex<Option<http2::SendRequest<Upload>>>,
}

impl Pool {
    pub fn new(upstream: Upstream) -> Rc<Self> {
        let pool = Rc::new(Self { upstream, idle: RefCell::default(), http2: Mutex::default() });
        spawn_local(close_idle(Rc::downgrade(&pool)));
        pool
    }

    /// Takes the most recently used connection, so that surplus ones stay idle and are closed.
    pub fn take(&self) -> Option<Connection> {
        self.idle.borrow_mut().pop()
    }

    /// Keeps a connection whose exchange is complete, and closes any other.
    pub fn put(&self, mut connection: Connection) {
        if connection.sender.is_ready() {
            connection.idle_sweeps = 0;
            self.idle.borrow_mut().push(connection);
        }
    }

    pub async fn connect(&self) -> Result<Connection, Failure> {
        let io = TokioIo::new(self.upstream.connect(Protocol::Http1).await?);
        let mut builder = http1::Builder::new();
        let (sender, connection) = Box::pin(builder.writev(false).max_buf_size(MAX_BUFFER_BYTES).handshake(io)).await?;
        Ok(Connection { sender, task: spawn_local(connection.with_upgrades()), idle_sweeps: 0 })
    }

    /// The HTTP/2 connection that this worker's gRPC calls share.
    pub async fn http2(&self) -> Result<http2::SendRequest<Upload>, Failure> {
        let mut shared = self.http2.lock().await;
        if let Some(sender) = shared.as_ref().filter(|sender| sender.is_ready()) {
            return Ok(sender.clone());
        }
        let io = TokioIo::new(self.upstream.connect(Protocol::Http2).await?);
        let (sender, connection) = http2::handshake(LocalExecutor, io).await?;
        spawn_local(connection);
        Ok(shared.insert(sender).clone())
    }

    /// Makes later gRPC calls open a new connection, in case this one has stalled. Calls in progress stay on it.
    pub fn discard_http2(&self) {
        if let Ok(mut shared) = self.http2.try_lock() {
            *shared = None;
        }
    }
}

async fn close_idle(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.idle.borrow_mut().retain_mut(|connection| {
            connection.idle_sweeps += 1;
            connection.idle_sweeps < MAX_IDLE_SWEEPS && connection.sender.is_ready()
        });
    }
}
