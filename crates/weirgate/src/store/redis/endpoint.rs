//! One Redis server: its queue of calls, its connection and its circuit breaker.
//!
//! Any thread may [`exchange`](Endpoint::exchange) calls and replies with the server, since that never blocks. So a
//! lone call leaves at once, from its caller's thread, and those that arrive meanwhile share the next script call.

use std::sync::Arc;

use parking_lot::Mutex;
use weirgate_core::Micros;

use super::{
    call::{Call, Context, Operation, Patience, Pending, Route},
    connection::Connection,
    fault::Fault,
    queue::Queue,
    sentinel::Sentinels,
    url::Address,
};
use crate::store::{health::Health, interface::StoreError};

/// Past this many, a call fails at once. Calls wait for as long as Redis keeps answering, so only this bounds them.
const MAX_QUEUED_CALLS: usize = 100_000;

pub(super) enum Target {
    Server(Address),
    ClusterNode(Address),
    PrimaryOf(Arc<Sentinels>),
}

pub(super) struct Endpoint {
    pub context: Arc<Context>,
    pub target: Target,
    pub health: Health,
    /// Whoever needs both locks takes this one first.
    pub connection: Mutex<Option<Connection>>,
    /// Apart from the connection, so that no caller waits for another's system call.
    pub queue: Mutex<Queue>,
}

impl Endpoint {
    pub fn new(context: Arc<Context>, target: Target) -> Arc<Self> {
        let (name, probe_tag) = match &target {
            Target::ClusterNode(address) => (format!("node {address} of {}", context.name), None),
            _ => (context.name.clone(), Some(0)),
        };
        let queue = Mutex::new(Queue { probe_tag, ..Queue::default() });
        Arc::new(Self { context, target, health: Health::new(name), connection: Mutex::new(None), queue })
    }

    /// Queues a call, and says whether it is the only one. It fails at once while the server is down.
    pub fn submit(
        &self,
        operation: Operation,
        route: Route,
        patience: Patience,
    ) -> Result<(Pending, bool), StoreError> {
        self.health.outage().map_or(Ok(()), Err)?;
        let (now, tag) = (self.context.local.now(), operation.tag());
        let (call, pending) = Call::new(operation, route, patience, now);
        let mut queue = self.queue.lock();
        if queue.is_closed {
            return Err(self.context.error("the connection is closed"));
        } else if queue.calls.len() >= MAX_QUEUED_CALLS {
            return Err(self.health.rejected(&format!("more than {MAX_QUEUED_CALLS} calls are waiting for it")));
        }
        queue.calls.push_back(call);
        queue.probe_tag = Some(tag);
        queue.next_expiry = queue.next_expiry.min(now.saturating_add(self.context.timeout)).min(patience.until);
        let (send_at, next_expiry) = (queue.send_at, queue.next_expiry);
        let is_alone = send_at == 0;
        if !is_alone {
            queue.end_loan();
        }
        if now < send_at {
            queue.wake_by(send_at.min(next_expiry));
        } else {
            queue.send_at = Micros::MAX;
            drop(queue);
            self.exchange(&mut self.connection.lock());
            // Only now, since waking another thread first would delay the call.
            self.queue.lock().wake_by(next_expiry);
        }
        Ok((pending, is_alone))
    }

    pub fn set_probe_tag(&self, tag: u16) {
        self.queue.lock().probe_tag = Some(tag);
    }

    /// Refuses new calls, and makes the I/O loop end once the others are done.
    pub fn close(&self) {
        let mut queue = self.queue.lock();
        queue.is_closed = true;
        queue.wake();
    }

    /// Handles the replies that have arrived, and sends the calls that may leave.
    pub fn exchange(&self, slot: &mut Option<Connection>) {
        let Some(connection) = slot else { return self.queue.lock().wake() };
        match connection.receive(&self.health).and_then(|()| self.send_queued(connection)) {
            Ok(()) if !(connection.is_retired && connection.is_idle()) => {}
            result => self.disconnect(slot, result.err()),
        }
    }

    fn send_queued(&self, connection: &mut Connection) -> Result<(), Fault> {
        let is_replaced = matches!(&self.target, Target::PrimaryOf(group) if !group.is_primary(&connection.address));
        connection.is_retired |= is_replaced || self.health.outage().is_some();
        loop {
            let mut queue = self.queue.lock();
            if connection.is_idle() {
                queue.put_back(&mut connection.returned);
            }
            let send_at = connection.send_at();
            queue.progress_at = queue.progress_at.max(connection.progress_at);
            if queue.calls.is_empty() || self.context.local.now() < send_at {
                queue.send_at = send_at;
                if !queue.calls.is_empty() {
                    queue.wake_by(send_at);
                }
                return Ok(());
            }
            let count = queue.calls.len().min(connection.room());
            let calls = queue.calls.drain(..count).collect();
            queue.send_at = Micros::MAX;
            drop(queue);
            connection.send(calls)?;
        }
    }

    /// Drops the connection, and has the I/O loop make another. That is a failure only if calls were in flight.
    pub fn disconnect(&self, slot: &mut Option<Connection>, fault: Option<Fault>) {
        let Some(mut connection) = slot.take() else { return };
        if let Some(fault) = fault.filter(|_| connection.calls_in_flight > 0) {
            connection.fail_in_flight(&self.health.failed(&fault.cause));
        }
        let mut queue = self.queue.lock();
        queue.put_back(&mut connection.returned);
        (queue.send_at, queue.lent_until) = (0, None);
        queue.wake();
    }
}
