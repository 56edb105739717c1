//! Listeners, and the worker threads that serve their connections.
//!
//! Each worker has a runtime of its own and a connection stays on one worker, so nothing on the path of a request is
//! shared between threads. The first worker also accepts, and hands each connection to the worker that has the fewest.

mod address;
mod client;
mod connection;
mod proxy_protocol;
mod signals;
mod tracked_body;
mod transport;
mod worker;

use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::{Request, Response};
use hyper::body::Incoming;
use tokio::task::JoinSet;
use tracing::{info, warn};

pub use self::address::Address;
use self::address::Bound;
pub use self::client::Client;
pub use self::connection::{Handshakes, LocalExecutor};
pub use self::proxy_protocol::ProxyProtocol;
use self::signals::{Signal, Signals};
pub use self::tracked_body::TrackedBody;
pub use self::transport::Transport;
use self::worker::{ServeFactory, Workers};
use super::body::Body;
use crate::flags::duration;

/// Answers a listener's requests. Each worker has its own.
pub trait Handler: 'static {
    /// Whether requests last long and their bodies stream through. A request is then dropped as soon as its HTTP/1 client
    /// has gone, and an HTTP/2 upload that is held up does not hold up the others on its connection.
    const STREAMS: bool = false;

    fn handle(&self, request: Request<Incoming>, client: &Rc<Client>) -> impl Future<Output = Response<Body>>;
}

#[derive(clap::Args)]
#[command(next_help_heading = "Connections")]
#[group(id = "connections")]
pub struct Args {
    /// Threads that serve requests [default: one for each core]
    #[arg(long, env = "WEIRGATE_WORKERS", value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// The most client connections; idle and slow ones make way for new ones [default: half the limit on open files]
    #[arg(long, env = "WEIRGATE_MAX_CONNECTIONS", value_name = "N")]
    max_connections: Option<NonZeroUsize>,
    /// How long a client may stay idle, take over a request, or leave a response unread
    #[arg(long, env = "WEIRGATE_CLIENT_TIMEOUT", value_name = "TIME", default_value = "75s", value_parser = duration)]
    client_timeout: Duration,
    /// How long requests in progress get to finish after SIGTERM
    #[arg(long, env = "WEIRGATE_SHUTDOWN_TIMEOUT", value_name = "TIME", default_value = "25s", value_parser = duration)]
    shutdown_timeout: Duration,
}

/// Descriptors left for the store, the log and the listeners themselves.
const SPARE_FILES: u64 = 128;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

impl Args {
    fn workers(&self) -> usize {
        self.workers.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }

    fn max_connections(&self) -> usize {
        let files = rlimit::increase_nofile_limit(1 << 20).unwrap_or(1024);
        // A proxied request takes two descriptors.
        let fitting = (files.saturating_sub(SPARE_FILES) / 2).max(files / 4);
        self.max_connections.map_or(fitting as usize, NonZeroUsize::get)
    }
}

/// The sockets to serve.
#[derive(Default)]
pub struct Listeners {
    sockets: Vec<(&'static str, Bound)>,
    factories: Vec<ServeFactory>,
}

impl Listeners {
    /// Binds `address`. `handler` is called once on each worker, inside its runtime.
    pub fn add<H: Handler>(
        &mut self,
        name: &'static str,
        address: &Address,
        handshakes: impl Into<Handshakes>,
        handler: impl Fn() -> H + Send + Sync + 'static,
    ) -> anyhow::Result<()> {
        let socket = address.bind().with_context(|| format!("cannot listen on {address}"))?;
        self.sockets.push((name, socket));
        let handshakes = handshakes.into();
        self.factories.push(Arc::new(move || connection::server(handler(), handshakes.clone())));
        Ok(())
    }

    /// Serves until SIGTERM or SIGINT. SIGHUP calls `reload`, which may block.
    pub fn run(self, args: &Args, reload: impl Fn() + Send + Sync + 'static) -> anyhow::Result<()> {
        let runtime = worker::runtime()?;
        let outcome = runtime.block_on(self.serve(args, Arc::new(reload)));
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    }

    async fn serve(self, args: &Args, reload: Arc<dyn Fn() + Send + Sync>) -> anyhow::Result<()> {
        let mut signals = Signals::new().context("cannot handle signals")?;
        let settings =
            worker::Settings { client_timeout: args.client_timeout, max_connections: args.max_connections() };
        let workers =
            Rc::new(Workers::start(args.workers(), self.factories, settings).context("cannot start a worker")?);
        let mut acceptors = JoinSet::new();
        for (index, (name, socket)) in self.sockets.into_iter().enumerate() {
            info!("{name} listener on {}", socket.address());
            acceptors.spawn_local(accept(socket.into_listener()?, index, workers.clone()));
        }
        info!(workers = args.workers(), max_connections = settings.max_connections, "Weirgate is ready");

        while signals.next().await == Signal::Reload {
            let reload = reload.clone();
            tokio::task::spawn_blocking(move || reload());
        }
        acceptors.shutdown().await;
        info!("stopping: requests in progress have {:?} to finish", args.shutdown_timeout);
        let stop_now = async { while signals.next().await == Signal::Reload {} };
        tokio::select! {
            () = workers.drain() => {}
            () = tokio::time::sleep(args.shutdown_timeout) => {}
            () = stop_now => {}
        }
        if let open @ 1.. = workers.connections() {
            warn!("closing {open} connections that have not finished");
        }
        workers.stop();
        Ok(())
    }
}

async fn accept(listener: address::Listener, index: usize, workers: Rc<Workers>) {
    let mut failing = false;
    loop {
        match listener.accept().await {
            Ok(socket) => {
                failing = false;
                workers.assign(index, socket).await;
            }
            // The client has already gone, which Windows reports as a reset.
            Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    warn!("cannot accept connections for now: {error}");
                }
                workers.make_room();
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
