//! One Redis server: its queue of calls, its connection and its circuit breaker.
//!
//! One round trip is under way at a time. A lone call leaves at once; those that arrive meanwhile share the next trip.

use std::{
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, Sleep, sleep},
};
use weirgate_core::{MILLISECOND, Micros, SECOND};

use super::{
    call::{Call, Context, Deadline, Operation, Pending, Route},
    connection::Connection,
    connector::{Fault, Startup, with_timeout},
    sentinel::Sentinels,
    url::Address,
};
use crate::store::{health::Health, interface::StoreError};

/// How often a server that is down is tried.
const PROBE_INTERVAL: Duration = Duration::from_millis(200);

/// A connection is dropped if a reply takes this long. Both limits are raised to the store's timeout, if that is more.
const REPLY_TIMEOUT: Micros = SECOND;
const CONNECT_TIMEOUT: Micros = 2 * SECOND;

/// More would keep Redis from its other clients for too long.
const MAX_CALLS_PER_TRIP: usize = 2048;

pub(super) enum Target {
    Server(Address),
    ClusterNode(Address),
    PrimaryOf(Arc<Sentinels>),
}

pub(super) struct Endpoint {
    context: Arc<Context>,
    target: Target,
    pub health: Health,
    queue: Mutex<Queue>,
    queue_changed: Notify,
    /// A call has arrived whose deadline may be before the timer's.
    short_deadline: Notify,
}

#[derive(Default)]
struct Queue {
    calls: Vec<Call>,
    is_closed: bool,
}

impl Endpoint {
    pub fn new(context: Arc<Context>, target: Target) -> Arc<Self> {
        let health = Health::new(match &target {
            Target::ClusterNode(address) => format!("node {address} of {}", context.name),
            _ => context.name.clone(),
        });
        let (queue, queue_changed, short_deadline) = Default::default();
        Arc::new(Self { context, target, health, queue, queue_changed, short_deadline })
    }

    /// Queues a call. It fails at once while the server is down.
    pub fn submit(&self, operation: Operation, deadline: Deadline, route: Route) -> Result<Pending, StoreError> {
        self.health.outage().map_or(Ok(()), Err)?;
        let (caller, pending) = oneshot::channel();
        match &mut *self.queue.lock() {
            Queue { is_closed: true, .. } => return Err(self.context.error("the connection is closed")),
            Queue { calls, .. } => calls.push(Call { operation, deadline, route, caller: Some(caller) }),
        }
        self.queue_changed.notify_one();
        if deadline.is_short {
            self.short_deadline.notify_one();
        }
        Ok(pending)
    }

    /// Refuses new calls, and makes [`run`](Self::run) end once the queued ones are done.
    pub fn close(&self) {
        self.queue.lock().is_closed = true;
        self.queue_changed.notify_one();
    }

    /// Sends the queued calls, and reconnects when needed, until the endpoint is closed.
    pub async fn run(self: Arc<Self>, startup: Startup) {
        let probe_tag = (!matches!(self.target, Target::ClusterNode(_))).then_some(0);
        let mut io = IoLoop { endpoint: &self, timer: Box::pin(sleep(Duration::ZERO)), timer_at: 0, probe_tag };
        let connection = io.connect().await;
        match &connection {
            Err(fault) if fault.abort_startup(&startup) => return,
            Err(fault) => self.fail_queued(&self.health.went_down(&fault.cause)),
            Ok(_) => {}
        }
        drop(startup);
        let (mut connection, mut calls) = (connection.ok(), Vec::new());
        loop {
            let (is_idle, is_closed) = {
                let queue = self.queue.lock();
                (queue.calls.is_empty(), queue.is_closed)
            };
            match self.health.outage() {
                Some(outage) if is_closed => return self.fail_queued(&outage),
                Some(_) => connection = io.probe().await,
                None if !is_idle => connection = io.round_trip(connection, &mut calls).await,
                None if is_closed => return,
                None => self.queue_changed.notified().await,
            }
        }
    }

    /// Fails and removes the queued calls whose time is up, and returns the next deadline among the rest.
    fn expire_queued(&self, now: Micros) -> Micros {
        let calls = &mut self.queue.lock().calls;
        let next = self.expire(calls, now);
        calls.retain(Call::is_waiting);
        next
    }

    /// Fails the calls whose time is up, and returns the next deadline among the rest.
    fn expire(&self, calls: &mut [Call], now: Micros) -> Micros {
        let mut next = Micros::MAX;
        for call in calls.iter_mut().filter(|call| call.is_waiting()) {
            if call.deadline.at > now {
                next = next.min(call.deadline.at);
            } else if call.deadline.is_short {
                call.fail(self.health.count_error("no answer before the caller's deadline"));
            } else {
                call.fail(self.health.failed(&format!("no answer in {} ms", self.context.timeout / MILLISECOND)));
            }
        }
        next
    }

    fn fail_queued(&self, error: &StoreError) {
        let calls = std::mem::take(&mut self.queue.lock().calls);
        calls.into_iter().for_each(|mut call| call.fail(error.clone()));
    }
}

/// The state of [`Endpoint::run`].
struct IoLoop<'a> {
    endpoint: &'a Endpoint,
    /// Kept from trip to trip, because setting a timer costs a system call.
    timer: Pin<Box<Sleep>>,
    timer_at: Micros,
    /// A hash tag that this server owns, for the key that tests whether it takes writes.
    probe_tag: Option<u16>,
}

impl IoLoop<'_> {
    async fn connect(&mut self) -> Result<Connection, Fault> {
        let (Endpoint { context, target, .. }, tag) = (self.endpoint, self.probe_tag);
        let connecting = async {
            let address = match target {
                Target::Server(address) | Target::ClusterNode(address) => address.clone(),
                Target::PrimaryOf(sentinels) => sentinels.find_primary().await?,
            };
            let opening = Connection::open(context.clone(), address, matches!(target, Target::ClusterNode(_)), tag);
            with_timeout(Duration::from_micros(context.timeout.max(CONNECT_TIMEOUT)), opening).await
        };
        self.enforce_deadlines(&mut [], Micros::MAX, connecting).await.expect("it has a timeout of its own")
    }

    /// Waits, and then ends the outage if the server can be used again.
    async fn probe(&mut self) -> Option<Connection> {
        self.enforce_deadlines(&mut [], Micros::MAX, sleep(PROBE_INTERVAL)).await;
        let connection = self.connect().await;
        match &connection {
            Ok(_) => self.endpoint.health.succeeded(),
            Err(fault) => drop(self.endpoint.health.went_down(&fault.cause)),
        }
        connection.ok()
    }

    /// Sends the queued calls and answers them, or first connects. Returns the connection if it is still usable.
    async fn round_trip(&mut self, connection: Option<Connection>, calls: &mut Vec<Call>) -> Option<Connection> {
        let endpoint @ Endpoint { context, target, health, queue, .. } = self.endpoint;
        let Some(mut connection) = connection.filter(|connection| match target {
            Target::PrimaryOf(sentinels) => sentinels.is_primary(&connection.address),
            _ => true,
        }) else {
            return self.connect().await.inspect_err(|fault| endpoint.fail_queued(&health.failed(&fault.cause))).ok();
        };
        let now = context.local.now();
        {
            let queued = &mut queue.lock().calls;
            calls.extend(queued.drain(..queued.len().min(MAX_CALLS_PER_TRIP)));
        }
        endpoint.expire(calls, now);
        calls.retain(Call::is_waiting);
        let Some(first) = calls.first() else { return Some(connection) };
        self.probe_tag = Some(first.operation.tag());

        let (trip, give_up_at) = (connection.encode(calls), now.saturating_add(context.timeout.max(REPLY_TIMEOUT)));
        let error = match self.enforce_deadlines(calls, give_up_at, connection.send(&trip)).await {
            Some(Ok(replies)) => {
                let is_usable = connection.handle_replies(trip, replies, calls, health);
                // Calls that Redis did not run go first in the next trip.
                queue.lock().calls.splice(..0, calls.drain(..).filter(Call::is_waiting));
                return is_usable.then_some(connection);
            }
            Some(Err(fault)) => health.failed(&fault.cause),
            None => health.went_down("it has stopped answering"),
        };
        calls.drain(..).for_each(|mut call| call.fail(error.clone()));
        None
    }

    /// Runs `work`, or gives up at `until`. Meanwhile no caller, queued or `sent`, waits past its deadline.
    async fn enforce_deadlines<F: Future>(&mut self, sent: &mut [Call], until: Micros, work: F) -> Option<F::Output> {
        let (endpoint, mut work) = (self.endpoint, pin!(work));
        loop {
            if let Some(outage) = endpoint.health.outage() {
                endpoint.fail_queued(&outage);
            }
            let now = endpoint.context.local.now();
            // A call that arrives while we sleep has the whole timeout, or wakes us through `short_deadline`.
            let latest = now.saturating_add(endpoint.context.timeout).min(until);
            let next = endpoint.expire_queued(now).min(endpoint.expire(sent, now)).min(latest);
            if now >= until {
                return None;
            }
            if self.timer.is_elapsed() || next < self.timer_at {
                self.timer.as_mut().reset(Instant::now() + Duration::from_micros(next - now));
                self.timer_at = next;
            }
            tokio::select! {
                biased;
                result = &mut work => return Some(result),
                () = &mut self.timer => {}
                () = endpoint.short_deadline.notified() => {}
            }
        }
    }
}
