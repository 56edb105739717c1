//! One worker's connections to the upstream.
//!
//! An HTTP/1 connection has no task of its own: the request that borrows it also drives it, which saves two trips
//! through the scheduler for every message.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::task::{Context, Waker};
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;
use tokio::task::{coop, spawn_local};

use super::transfer::{Failure, Upload};
use crate::net::listen::{InTurns, LocalExecutor};
use crate::net::upstream::{Protocol, Upstream};

const SWEEP: Duration = Duration::from_millis(500);
/// Four seconds: Node and uvicorn close an idle connection after five, and a request must not meet that on its way.
const IDLE_SWEEPS: u8 = 8;
/// Also the limit on a response's status line and headers.
const MAX_BUFFER_BYTES: usize = 128 << 10;

/// An HTTP/1 connection.
pub struct Link {
    sender: http1::SendRequest<Upload>,
    /// None once it has closed or switched protocols.
    connection: Option<Pin<Box<dyn Future<Output = hyper::Result<()>>>>>,
    idle_sweeps: u8,
}

impl Link {
    /// Moves whatever bytes can move. Nothing else does, so what comes of it needs no waker of its own.
    pub fn drive(&mut self, context: &mut Context<'_>) {
        // An error also reaches the response or its body.
        self.connection.take_if(|connection| connection.as_mut().poll(context).is_ready());
    }

    pub async fn send(
        &mut self,
        request: Request<Upload>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Upload>>> {
        // Out of budget, tokio would hold back a response that has come, and wake the waker that does nothing.
        let mut response = pin!(coop::unconstrained(self.sender.try_send_request(request)));
        poll_fn(|context| {
            self.drive(context);
            response.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        })
        .await
    }

    /// Also makes it forget the task that last used it.
    fn is_reusable(&mut self) -> bool {
        self.drive(&mut Context::from_waker(Waker::noop()));
        self.sender.is_ready()
    }
}

pub struct Pool {
    pub upstream: Upstream,
    idle: RefCell<Vec<Link>>,
    multiplexed: Mutex<Option<http2::SendRequest<Upload>>>,
}

impl Pool {
    pub fn new(upstream: Upstream) -> Rc<Self> {
        let pool = Rc::new(Self { upstream, idle: RefCell::default(), multiplexed: Mutex::default() });
        spawn_local(sweep(Rc::downgrade(&pool)));
        pool
    }

    /// The connection that was used last, so that spare ones grow old and close.
    pub fn take(&self) -> Option<Link> {
        self.idle.borrow_mut().pop()
    }

    /// Keeps a connection whose exchange is complete, and closes any other.
    pub fn put(&self, mut link: Link) {
        if link.is_reusable() {
            link.idle_sweeps = 0;
            self.idle.borrow_mut().push(link);
        }
    }

    pub async fn connect(&self) -> Result<Link, Failure> {
        let io = TokioIo::new(InTurns::new(self.upstream.connect(Protocol::Http1).await?));
        let mut builder = http1::Builder::new();
        let (sender, connection) = Box::pin(builder.writev(false).max_buf_size(MAX_BUFFER_BYTES).handshake(io)).await?;
        Ok(Link { sender, connection: Some(Box::pin(connection.with_upgrades())), idle_sweeps: 0 })
    }

    /// The HTTP/2 connection that this worker's gRPC calls share.
    pub async fn multiplexed(&self) -> Result<http2::SendRequest<Upload>, Failure> {
        let mut shared = self.multiplexed.lock().await;
        if let Some(sender) = shared.as_ref().filter(|sender| sender.is_ready()) {
            return Ok(sender.clone());
        }
        let io = TokioIo::new(self.upstream.connect(Protocol::Http2).await?);
        let (sender, connection) = http2::handshake(LocalExecutor, io).await?;
        spawn_local(connection);
        Ok(shared.insert(sender).clone())
    }

    /// Leaves the shared connection to the calls that are on it, in case it is what stalled.
    pub fn forget_multiplexed(&self) {
        if let Ok(mut shared) = self.multiplexed.try_lock() {
            *shared = None;
        }
    }
}

async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.idle.borrow_mut().retain_mut(|link| {
            link.idle_sweeps += 1;
            link.idle_sweeps < IDLE_SWEEPS && link.is_reusable()
        });
    }
}
