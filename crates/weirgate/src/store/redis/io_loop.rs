//! The task that looks after one endpoint: it connects, reads replies, and ends the calls whose time is up.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep};
use weirgate_core::{MILLISECOND, Micros, SECOND};

use super::{
    call::Call,
    connection::Connection,
    endpoint::{Endpoint, Target},
    fault::{Fault, Startup, with_timeout},
    queue::Queue,
};

/// How often a server that is down is tried.
const PROBE_INTERVAL: Duration = Duration::from_millis(200);

/// A connection is dropped if a reply takes this long. Both limits are raised to the store's timeout, if that is more.
const REPLY_TIMEOUT: Micros = SECOND;
const CONNECT_TIMEOUT: Micros = 2 * SECOND;

/// Below Redis's shortest `timeout`. A call that crosses the closing of an idle connection cannot be sent again.
const KEEP_ALIVE: Micros = 800 * MILLISECOND;

/// Runs until the endpoint is closed and its calls are done.
pub(super) async fn run(endpoint: Arc<Endpoint>, mut startup: Startup) {
    let Endpoint { health, connection: slot, queue, .. } = &*endpoint;
    let mut io = IoLoop { endpoint: &endpoint, timer: Box::pin(sleep(Duration::ZERO)), timer_at: 0 };
    let mut is_first = true;
    loop {
        let (mut pause, mut connecting) = (pin!(sleep(PROBE_INTERVAL)), pin!(connect(&endpoint)));
        match io.work_until(|task| connecting.as_mut().poll(task)).await {
            Ok(connection) => {
                if health.outage().is_some() {
                    health.succeeded();
                }
                *slot.lock() = Some(connection);
            }
            Err(fault) if fault.abort_startup(&startup) => return,
            Err(fault) => {
                let error = if is_first { health.went_down(&fault.cause) } else { health.failed(&fault.cause) };
                let mut queue = queue.lock();
                queue.fail_all(&error);
                queue.send_at = 0;
            }
        }
        (startup, is_first) = (None, false);
        let must_reconnect = io.work_until(|task| {
            let (slot, queue) = (slot.lock(), queue.lock());
            match &*slot {
                _ if queue.is_closed && queue.calls.is_empty() && slot.as_ref().is_none_or(Connection::is_idle) => {
                    Poll::Ready(false)
                }
                Some(_) => Poll::Pending,
                None if !queue.calls.is_empty() && health.outage().is_none() => Poll::Ready(true),
                None => pause.as_mut().poll(task).map(|()| true),
            }
        });
        if !must_reconnect.await {
            return;
        }
    }
}

async fn connect(Endpoint { context, target, queue, .. }: &Endpoint) -> Result<Connection, Fault> {
    let address = match target {
        Target::Server(address) | Target::ClusterNode(address) => address.clone(),
        Target::PrimaryOf(sentinels) => sentinels.find_primary().await?,
    };
    let tag = queue.lock().probe_tag;
    let opening = Connection::open(context.clone(), address, matches!(target, Target::ClusterNode(_)), tag);
    with_timeout(Duration::from_micros(context.timeout.max(CONNECT_TIMEOUT)), opening).await
}

struct IoLoop<'a> {
    endpoint: &'a Endpoint,
    /// It is put off only once it has fired, because setting a timer costs a system call.
    timer: Pin<Box<Sleep>>,
    timer_at: Micros,
}

impl IoLoop<'_> {
    async fn work_until<T>(&mut self, mut poll: impl FnMut(&mut task::Context<'_>) -> Poll<T>) -> T {
        poll_fn(|task| {
            self.work(task);
            poll(task)
        })
        .await
    }

    /// Does all that is due, and arranges to be woken for what comes next.
    fn work(&mut self, task: &mut task::Context<'_>) {
        let Endpoint { context, health, connection, queue, .. } = self.endpoint;
        let slot = &mut *connection.lock();
        // The time is read before the socket, so that a reply which waited for this thread is not taken for a late one.
        let now = context.local.now();
        let is_lent = {
            let mut queue = queue.lock();
            // This run sees every change, so none needs to wake it.
            queue.wake_at = 0;
            queue.lent_until = queue.lent_until.filter(|until| now < *until);
            queue.lent_until.is_some()
        };
        let mut next = if is_lent { Micros::MAX } else { self.serve(slot, now, task) };

        let mut queue = queue.lock();
        if now >= queue.next_expiry {
            self.expire_all(&mut queue, slot.as_mut(), now);
        }
        if let Some(outage) = health.outage() {
            queue.fail_all(&outage);
        }
        if slot.is_some() && !queue.calls.is_empty() {
            next = next.min(queue.send_at);
        }
        // A loan that was ended during this run leaves nobody watching the socket.
        next = next.min(queue.next_expiry).min(queue.lent_until.unwrap_or(if is_lent { 0 } else { Micros::MAX }));
        next = next.min(now + KEEP_ALIVE);
        if next <= now {
            return task.waker().wake_by_ref();
        }
        if self.timer.is_elapsed() || next < self.timer_at {
            let left = next.saturating_sub(context.local.now());
            self.timer.as_mut().reset(Instant::now() + Duration::from_micros(left));
            self.timer_at = next;
        }
        queue.wake_at = self.timer_at;
        queue.io_loop.get_or_insert_with(|| task.waker().clone());
        if self.timer.as_mut().poll(task).is_ready() {
            task.waker().wake_by_ref();
        }
    }

    /// Watches and uses the connection, if there is one. Returns when it next needs attention.
    fn serve(&self, slot: &mut Option<Connection>, now: Micros, task: &mut task::Context<'_>) -> Micros {
        let endpoint = self.endpoint;
        let watched = slot.as_mut().map_or(Ok(false), |connection| connection.stream.watch(task));
        if let Err(fault) = watched {
            endpoint.disconnect(slot, Some(fault));
        }
        let was_idle = slot.as_ref().is_some_and(Connection::is_idle);
        endpoint.exchange(slot);
        let Some(connection) = slot else { return Micros::MAX };
        let due = match connection.waiting_since() {
            Some(since) => {
                since.max(connection.progress_at).saturating_add(endpoint.context.timeout.max(REPLY_TIMEOUT))
            }
            None => connection.last_sent_at + KEEP_ALIVE,
        };
        let result = match (connection.is_idle(), now >= due) {
            (true, true) => connection.keep_alive(),
            (true, false) if was_idle => connection.stream.check_open(),
            (_, false) => Ok(()),
            (false, true) => {
                let fault = Fault::transient("it has stopped answering");
                if connection.calls_in_flight > 0 {
                    endpoint.health.went_down(&fault.cause);
                }
                Err(fault)
            }
        };
        if let Err(fault) = result {
            endpoint.disconnect(slot, Some(fault));
        }
        due
    }

    fn expire_all(&self, queue: &mut Queue, mut connection: Option<&mut Connection>, now: Micros) {
        let calls = connection.as_deref_mut().into_iter().flat_map(Connection::unfinished).chain(&mut queue.calls);
        queue.next_expiry = calls.map(|call| self.expire(call, queue.progress_at, now)).min().unwrap_or(Micros::MAX);
        queue.remove_timed_out();
        for call in connection.into_iter().flat_map(Connection::unfinished) {
            call.timed_out.iter().for_each(|error| call.caller.release(error.clone()));
        }
    }

    /// Marks a call whose time is up, or releases its impatient caller. Returns when to look at the call again.
    ///
    /// The store's timeout starts again with each answer from Redis, so time spent behind other calls is no failure.
    fn expire(&self, call: &mut Call, progress_at: Micros, now: Micros) -> Micros {
        const IMPATIENT: &str = "no answer before the caller's deadline";
        let Endpoint { context, health, .. } = self.endpoint;
        let times_out_at = call.since.max(progress_at).saturating_add(context.timeout);
        let is_impatient = call.caller.is_waiting && now >= call.patience.until;
        let error = if call.timed_out.is_some() {
            return Micros::MAX;
        } else if now >= times_out_at {
            health.failed(&format!("no answer in {} ms", context.timeout / MILLISECOND))
        } else if is_impatient && !call.patience.goes_on {
            health.count_error(IMPATIENT)
        } else {
            if is_impatient {
                call.caller.release(context.error(IMPATIENT));
            }
            return if call.caller.is_waiting { times_out_at.min(call.patience.until) } else { times_out_at };
        };
        call.timed_out = Some(error);
        Micros::MAX
    }
}

/// Callers may outlive the thread that runs this loop. Dropping their calls tells them that the connection is closed.
impl Drop for IoLoop<'_> {
    fn drop(&mut self) {
        *self.endpoint.connection.lock() = None;
        *self.endpoint.queue.lock() = Queue { is_closed: true, ..Queue::default() };
    }
}
