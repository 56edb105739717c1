//! The HTTP/2 connections that one worker's gRPC calls to one address share.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;

use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::rt::Executor;
use hyper_util::rt::TokioIo;
use tokio::sync::{Mutex, Notify};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::transfer::Upload;
use crate::net::listen::LocalExecutor;
use crate::net::upstream::{Protocol, Upstream};

/// The most calls on a connection, unless the upstream allows fewer.
const MAX_STREAMS: usize = 100;
/// The most that is held of a response whose client is not reading.
const STREAM_WINDOW: u32 = 128 << 10;
/// The most that HTTP/2 allows, so that no number of paused streams can use it up. Their own windows bound the memory.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;

struct Connection {
    sender: SendRequest<Upload>,
    /// The upstream's limit on streams.
    allowed_streams: Rc<Cell<usize>>,
    is_retired: Cell<bool>,
}

impl Connection {
    fn is_usable(&self) -> bool {
        self.sender.is_ready() && !self.is_retired.get()
    }

    /// One reference is the pool's, and each of the others is a [`Stream`]'s.
    fn streams(self: &Rc<Self>) -> usize {
        Rc::strong_count(self) - 1
    }
}

/// Room for one call on a connection, until its last clone is dropped.
#[derive(Clone)]
#[expect(clippy::redundant_allocation, reason = "the inner count is of calls, and the outer of one call's holders")]
pub struct Stream(Rc<Rc<Connection>>);

impl Stream {
    pub fn sender(&self) -> SendRequest<Upload> {
        self.0.sender.clone()
    }

    /// Keeps later calls off this connection. Calls in progress stay on it.
    pub fn retire_connection(&self) {
        self.0.is_retired.set(true);
    }
}

#[derive(Default)]
pub struct Http2Pool {
    connections: RefCell<Vec<Rc<Connection>>>,
    /// Held while a connection is opened, so that a burst of calls shares it.
    opening: Mutex<()>,
    failures: Cell<u64>,
    last_failure: Cell<Option<io::ErrorKind>>,
}

impl Http2Pool {
    /// Finds room for a call, on a new connection if all are full.
    pub async fn stream(&self, upstream: &Upstream, address: Option<SocketAddr>) -> io::Result<Stream> {
        if let Some(stream) = self.find_room() {
            return Ok(stream);
        }
        let failures = self.failures.get();
        let _opening = self.opening.lock().await;
        if let Some(stream) = self.find_room() {
            return Ok(stream);
        }
        // Calls that waited for an attempt share its failure, or each would wait out a timeout of its own in turn.
        if let Some(kind) = self.last_failure.get().filter(|_| self.failures.get() != failures) {
            return Err(kind.into());
        }
        let opened = timeout(upstream.connect_timeout, open(upstream, address)).await;
        let connection = opened.unwrap_or_else(|elapsed| Err(elapsed.into())).inspect_err(|error| {
            self.failures.update(|failures| failures + 1);
            self.last_failure.set(Some(error.kind()));
        })?;
        self.connections.borrow_mut().push(connection.clone());
        Ok(Stream(Rc::new(connection)))
    }

    fn find_room(&self) -> Option<Stream> {
        let has_room = |connection: &&Rc<Connection>| {
            connection.is_usable() && connection.streams() < connection.allowed_streams.get().min(MAX_STREAMS)
        };
        self.connections.borrow().iter().find(has_room).map(|connection| Stream(Rc::new(connection.clone())))
    }

    /// Closes all connections without a call, but one.
    pub fn close_surplus(&self) {
        let mut has_spare = false;
        self.connections.borrow_mut().retain(|connection| {
            connection.is_usable() && (connection.streams() > 0 || !std::mem::replace(&mut has_spare, true))
        });
    }
}

/// Returns once the upstream has said how many streams it allows. A call past that would be refused, or left waiting.
async fn open(upstream: &Upstream, address: Option<SocketAddr>) -> io::Result<Rc<Connection>> {
    let io = TokioIo::new(upstream.connect(address, Protocol::Http2).await?);
    let progress = Rc::new(Notify::new());
    let mut builder = Builder::new(NotifyingExecutor(progress.clone()));
    builder.initial_max_send_streams(0);
    builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
    let (sender, mut connection) = builder.handshake(io).await.map_err(io::Error::other)?;
    while connection.current_max_send_streams() == 0 {
        tokio::select! {
            () = progress.notified() => {}
            _ = &mut connection => return Err(io::Error::other("it does not speak HTTP/2, which gRPC needs")),
        }
    }
    let allowed_streams = Rc::new(Cell::new(connection.current_max_send_streams()));
    let allowed = allowed_streams.clone();
    spawn_local(poll_fn(move |context| {
        allowed.set(connection.current_max_send_streams());
        Pin::new(&mut connection).poll(context)
    }));
    Ok(Rc::new(Connection { sender, allowed_streams, is_retired: Cell::new(false) }))
}

/// Notifies whenever a connection's tasks have run, since hyper has no event for the upstream's settings.
#[derive(Clone)]
struct NotifyingExecutor(Rc<Notify>);

impl<F: Future + 'static> Executor<F> for NotifyingExecutor {
    fn execute(&self, future: F) {
        let progress = self.0.clone();
        LocalExecutor.execute(async move {
            let mut future = pin!(future);
            poll_fn(|context| {
                let polled = future.as_mut().poll(context);
                progress.notify_one();
                polled
            })
            .await
        });
    }
}
