//! Worker threads, and the sweep that times out their connections.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::spawn_local;
use tokio::time::MissedTickBehavior;

use super::address::Accepted;
use super::client::{Client, LocalFuture, Phase};
use crate::net::socket::Socket;

/// How often a worker checks all its connections for timeouts. That is cheaper than a timer for each request.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub struct Settings {
    pub client_timeout: Duration,
    pub max_connections: usize,
}

/// Serves one connection to its end.
pub type Serve = Box<dyn Fn(Socket, Rc<Client>) -> LocalFuture>;
/// Called once on each worker, to make its [`Serve`] for one listener.
pub type ServeFactory = Arc<dyn Fn() -> Serve + Send + Sync>;

pub fn runtime() -> io::Result<LocalRuntime> {
    let mut builder = Builder::new_current_thread();
    // Tasks that another thread wakes, as a batch of replies from Redis does, run first. An HTTP/2 connection then
    // writes the responses of all those streams in one system call.
    builder.global_queue_interval(1);
    // Twice the default. A proxied request takes five polls, and with fewer checks for I/O between them, the same step
    // runs for many requests in a row, which saves 3% of the CPU. More would let one fast download delay the others.
    builder.event_interval(127);
    builder.enable_all().build_local(LocalOptions::default())
}

enum Message {
    Connection { listener: usize, socket: Accepted, permit: ConnectionPermit },
    CloseSlowest,
    Drain,
    Stop,
}

/// Counts a connection against `--max-connections` and in its worker's load, until it is dropped.
struct ConnectionPermit {
    _connection: OwnedSemaphorePermit,
    _load: Arc<()>,
}

struct Worker {
    inbox: mpsc::UnboundedSender<Message>,
    /// Has one more reference for each of the worker's connections.
    load: Arc<()>,
}

pub struct Workers {
    workers: Vec<Worker>,
    threads: RefCell<Vec<JoinHandle<()>>>,
    free_connections: Arc<Semaphore>,
}

impl Workers {
    /// Starts `count` workers, the first on this thread.
    pub fn start(count: usize, listeners: Vec<ServeFactory>, settings: Settings) -> io::Result<Self> {
        let (mut workers, mut threads) = (Vec::new(), Vec::new());
        for number in 0..count {
            let (inbox, messages) = mpsc::unbounded_channel();
            workers.push(Worker { inbox, load: Arc::default() });
            let listeners = listeners.clone();
            if number == 0 {
                spawn_local(work(listeners, messages, settings));
                continue;
            }
            let (report, started) = std::sync::mpsc::channel();
            threads.push(std::thread::Builder::new().name(format!("worker-{number}")).spawn(
                move || match runtime() {
                    Ok(runtime) => {
                        drop(report);
                        runtime.block_on(work(listeners, messages, settings));
                        runtime.shutdown_background();
                    }
                    Err(error) => drop(report.send(error)),
                },
            )?);
            if let Ok(error) = started.recv() {
                return Err(error);
            }
        }
        let free_connections = Arc::new(Semaphore::new(settings.max_connections.min(Semaphore::MAX_PERMITS)));
        Ok(Self { workers, threads: threads.into(), free_connections })
    }

    /// Gives a connection to the worker that has fewest, once `--max-connections` allows.
    pub async fn assign(&self, listener: usize, socket: Accepted) {
        let connection = loop {
            if self.free_connections.available_permits() == 0 {
                self.make_room();
            }
            if let Ok(Ok(permit)) =
                tokio::time::timeout(SWEEP_INTERVAL, self.free_connections.clone().acquire_owned()).await
            {
                break permit;
            }
        };
        if let Some(worker) = self.workers.iter().min_by_key(|worker| Arc::strong_count(&worker.load)) {
            let permit = ConnectionPermit { _connection: connection, _load: worker.load.clone() };
            let _ = worker.inbox.send(Message::Connection { listener, socket, permit });
        }
    }

    /// Closes the connections whose clients have kept them waiting longest.
    pub fn make_room(&self) {
        self.broadcast(|| Message::CloseSlowest);
    }

    pub fn connections(&self) -> usize {
        self.workers.iter().map(|worker| Arc::strong_count(&worker.load) - 1).sum()
    }

    /// Ends each connection after its requests in progress, and waits for that.
    pub async fn drain(&self) {
        self.broadcast(|| Message::Drain);
        while self.connections() > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Ends the other threads and drops their connections, which frees those requests' concurrency slots.
    pub fn stop(&self) {
        self.broadcast(|| Message::Stop);
        for thread in self.threads.take() {
            let _ = thread.join();
        }
    }

    fn broadcast(&self, message: impl Fn() -> Message) {
        for worker in &self.workers {
            let _ = worker.inbox.send(message());
        }
    }
}

async fn work(listeners: Vec<ServeFactory>, mut messages: mpsc::UnboundedReceiver<Message>, settings: Settings) {
    let listeners: Vec<Serve> = listeners.iter().map(|make| make()).collect();
    let mut clients: Vec<Weak<Client>> = Vec::new();
    let mut draining = false;
    let mut sweeps = tokio::time::interval(SWEEP_INTERVAL);
    // Each tick adds to the clients' idle time, so ticks that a stalled thread missed are not made up.
    sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = sweeps.tick() => {
                clients.retain(|client| client.upgrade().inspect(|client| client.age(SWEEP_INTERVAL, draining)).is_some());
            }
            message = messages.recv() => match message {
                Some(Message::Connection { listener, socket, permit }) => {
                    let Ok((io, peer)) = socket.register() else { continue };
                    let client = Rc::new(Client::new(peer, settings.client_timeout));
                    clients.push(Rc::downgrade(&client));
                    let connection = listeners[listener](io, client);
                    spawn_local(async move {
                        connection.await;
                        drop(permit);
                    });
                }
                Some(Message::CloseSlowest) => close_slowest(&clients),
                Some(Message::Drain) => draining = true,
                Some(Message::Stop) | None => return,
            }
        }
    }
}

fn close_slowest(clients: &[Weak<Client>]) {
    // A connection younger than one sweep has had no time to send a request.
    let mut slow: Vec<_> =
        clients.iter().filter_map(Weak::upgrade).filter(|client| client.lag() > SWEEP_INTERVAL).collect();
    slow.sort_by_key(|client| Reverse(client.lag()));
    // An eighth are closed at once, so that a flood of new connections does not repeat this sort for each one.
    for client in slow.iter().take(clients.len().div_ceil(8)) {
        client.advance_to(Phase::Closing);
    }
}
