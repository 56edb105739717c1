//! The way to one server: a queue, a connection and a breaker.
//!
//! One round trip is under way at a time. A lone call leaves at once; those that arrive meanwhile share the next trip.

use std::{
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, Sleep, sleep},
};
use weirgate_core::{MILLISECOND, Micros, SECOND};

use super::{
    call::{Answered, Call, Context, Deadline, Failure, Route, Work},
    connect::{Trouble, within},
    link::Link,
    sentinel::Sentinels,
    url::Address,
};
use crate::store::{StoreError, health::Health};

/// How often a server that is down is tried.
const PROBE_EVERY: Duration = Duration::from_millis(200);

/// A connection that is silent for this long, and for the store's timeout, is given up.
const SILENCE: Micros = SECOND;
const CONNECT_TIME: Micros = 2 * SECOND;

/// More would keep Redis from its other clients for too long.
const MOST_IN_A_TRIP: usize = 2048;

pub(super) enum Target {
    Server(Address),
    ClusterNode(Address),
    PrimaryOf(Arc<Sentinels>),
}

/// Tells whoever opened the store how the first connection went.
pub(super) type Started = std::sync::mpsc::Sender<Result<(), Trouble>>;

pub(super) struct Lane {
    context: Arc<Context>,
    target: Target,
    pub health: Health,
    /// `None` once the lane has been closed.
    queue: Mutex<Option<Vec<Call>>>,
    arrived: Notify,
    hurried: Notify,
    closing: AtomicBool,
}

impl Lane {
    pub fn new(context: Arc<Context>, target: Target) -> Arc<Self> {
        let health = Health::new(match &target {
            Target::ClusterNode(address) => format!("node {address} of {}", context.name),
            _ => context.name.clone(),
        });
        let (queue, arrived, hurried) = (Mutex::new(Some(Vec::new())), Notify::new(), Notify::new());
        Arc::new(Self { context, target, health, queue, arrived, hurried, closing: AtomicBool::new(false) })
    }

    /// Fails at once while the server is down.
    pub fn submit(
        &self,
        work: Work,
        deadline: Deadline,
        route: Route,
    ) -> Result<oneshot::Receiver<Answered>, StoreError> {
        self.health.outage().map_or(Ok(()), Err)?;
        let (caller, answer) = oneshot::channel();
        let call = Call { work, deadline, route, caller: Some(caller) };
        self.queue.lock().as_mut().ok_or_else(|| self.context.error("the connection is closed"))?.push(call);
        self.arrived.notify_one();
        if deadline.hurried {
            self.hurried.notify_one();
        }
        Ok(answer)
    }

    /// Makes [`serve`](Self::serve) end once nothing is queued.
    pub fn close(&self) {
        self.closing.store(true, Relaxed);
        self.arrived.notify_one();
    }

    pub async fn serve(self: Arc<Self>, started: Option<Started>) {
        let tag = (!matches!(self.target, Target::ClusterNode(_))).then_some(0);
        let mut courier = Courier { lane: &self, timer: Box::pin(sleep(Duration::ZERO)), timer_at: 0, tag };
        let link = courier.connect().await;
        match (&link, &started) {
            (Err(trouble), Some(_)) if trouble.is_setup => self.close(),
            (Err(trouble), _) => courier.fail_queued(&self.health.went_down(&trouble.cause)),
            (Ok(_), _) => {}
        }
        if let Some(started) = started {
            let _ = started.send(link.as_ref().map(drop).map_err(Trouble::clone));
        }
        let (mut link, mut calls) = (link.ok(), Vec::new());
        loop {
            if self.health.outage().is_some() {
                if self.closing.load(Relaxed) {
                    return drop(self.queue.lock().take());
                }
                link = courier.recover().await;
            } else if courier.wait_for_calls().await {
                link = courier.travel(link, &mut calls).await;
            } else {
                return;
            }
        }
    }
}

/// The task that empties a lane.
struct Courier<'a> {
    lane: &'a Lane,
    /// Kept from trip to trip, because setting a timer costs a system call.
    timer: Pin<Box<Sleep>>,
    timer_at: Micros,
    /// A hash tag that this server owns, to probe it with.
    tag: Option<u16>,
}

impl Courier<'_> {
    /// False if the lane has closed.
    async fn wait_for_calls(&self) -> bool {
        loop {
            {
                let mut queue = self.lane.queue.lock();
                if queue.as_ref().is_some_and(|calls| !calls.is_empty()) {
                    return true;
                }
                if self.lane.closing.load(Relaxed) {
                    *queue = None;
                    return false;
                }
            }
            self.lane.arrived.notified().await;
        }
    }

    async fn connect(&mut self) -> Result<Link, Trouble> {
        let (Lane { context, target, .. }, tag) = (self.lane, self.tag);
        let connecting = async {
            let address = match target {
                Target::Server(address) | Target::ClusterNode(address) => address.clone(),
                Target::PrimaryOf(sentinels) => sentinels.find_primary().await?,
            };
            let opening = Link::open(context.clone(), address, matches!(target, Target::ClusterNode(_)), tag);
            within(Duration::from_micros(context.timeout.max(CONNECT_TIME)), opening).await
        };
        self.attend(&mut [], Micros::MAX, connecting).await.expect("it has a timeout of its own")
    }

    async fn recover(&mut self) -> Option<Link> {
        self.attend(&mut [], Micros::MAX, sleep(PROBE_EVERY)).await;
        let link = self.connect().await;
        match &link {
            Ok(_) => self.lane.health.succeeded(),
            Err(trouble) => drop(self.lane.health.went_down(&trouble.cause)),
        }
        link.ok()
    }

    /// Takes the queued calls to the server and back, and returns the link if it is still good.
    async fn travel(&mut self, link: Option<Link>, calls: &mut Vec<Call>) -> Option<Link> {
        let Lane { context, target, health, queue, .. } = self.lane;
        let replaced = |link: &Link| matches!(target, Target::PrimaryOf(sentinels) if sentinels.disown(&link.address));
        let Some(mut link) = link.filter(|link| !replaced(link)) else {
            return self.connect().await.inspect_err(|trouble| self.fail_queued(&health.failed(&trouble.cause))).ok();
        };
        let now = context.local.now();
        if let Some(queued) = &mut *queue.lock() {
            calls.extend(queued.drain(..queued.len().min(MOST_IN_A_TRIP)));
        }
        self.expire(calls, now);
        calls.retain(|call| call.caller.is_some());
        let Some(first) = calls.first() else { return Some(link) };
        self.tag = Some(first.work.tag());

        let parcel = link.pack(calls);
        let replies = self.attend(calls, now.saturating_add(context.timeout.max(SILENCE)), link.send(&parcel)).await;
        let trouble = match replies {
            Some(Ok(replies)) => {
                let is_good = link.deliver(parcel, replies, calls, health);
                // Those that were not run go first in the next trip.
                if let Some(queued) = &mut *queue.lock() {
                    queued.splice(..0, calls.drain(..).filter(|call| call.caller.is_some()));
                }
                return is_good.then_some(link);
            }
            Some(Err(trouble)) => health.failed(&trouble.cause),
            None => health.went_down("it has stopped answering"),
        };
        calls.drain(..).for_each(|mut call| call.answer(Err(Failure::Store(trouble.clone()))));
        None
    }

    /// Runs `work`, or gives up at `until`. Meanwhile no caller, queued or `sent`, waits past its deadline.
    async fn attend<T>(&mut self, sent: &mut [Call], until: Micros, work: impl Future<Output = T>) -> Option<T> {
        let (Lane { context, queue, hurried, health, .. }, mut work) = (self.lane, pin!(work));
        loop {
            if let Some(outage) = health.outage() {
                self.fail_queued(&outage);
            }
            let now = context.local.now();
            let next_queued = queue.lock().as_mut().map_or(Micros::MAX, |queued| {
                let next = self.expire(queued, now);
                queued.retain(|call| call.caller.is_some());
                next
            });
            // A call that has yet to arrive has the whole timeout, or says that it is hurried.
            let next = self.expire(sent, now).min(next_queued).min(now.saturating_add(context.timeout)).min(until);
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
                () = hurried.notified() => {}
            }
        }
    }

    /// Fails the calls whose time is up, and returns the next deadline.
    fn expire(&self, calls: &mut [Call], now: Micros) -> Micros {
        let (Lane { context, health, .. }, mut next) = (self.lane, Micros::MAX);
        for call in calls.iter_mut().filter(|call| call.caller.is_some()) {
            if call.deadline.at > now {
                next = next.min(call.deadline.at);
                continue;
            }
            call.answer(Err(Failure::Store(match call.deadline.hurried {
                true => health.missed("no answer before the caller's deadline"),
                false => health.failed(&format!("no answer in {} ms", context.timeout / MILLISECOND)),
            })));
        }
        next
    }

    fn fail_queued(&self, error: &StoreError) {
        let queued = self.lane.queue.lock().as_mut().map(std::mem::take);
        queued.into_iter().flatten().for_each(|mut call| call.answer(Err(Failure::Store(error.clone()))));
    }
}
