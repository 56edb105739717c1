//! A call to Redis: what it asks, how long its caller waits, and its result.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
};

use redis::Value;
use tokio::sync::oneshot;
use weirgate_core::{Micros, Outcome, Plan};

use super::{
    connector::Connector,
    keys::{Keys, tag_of},
    records::RecordCall,
    url::Address,
};
use crate::{clock::Clock, store::interface::StoreError};

/// The settings and clocks that all the parts of one store share.
pub(super) struct Context {
    pub name: String,
    pub connector: Connector,
    pub keys: Keys,
    pub timeout: Micros,
    /// This machine's clock, for deadlines.
    pub local: Clock,
    /// A manual clock, which takes the place of Redis's.
    pub injected: Option<Clock>,
    /// Redis's clock less this machine's, as last measured.
    pub offset: AtomicI64,
    /// Whether durable counters lose their TTL, so that Redis does not evict them.
    pub keeps_durable: AtomicBool,
}

impl Context {
    pub fn now(&self) -> Micros {
        self.injected
            .as_ref()
            .map_or_else(|| self.local.now().saturating_add_signed(self.offset.load(Relaxed)), Clock::now)
    }

    pub fn error(&self, cause: &str) -> StoreError {
        StoreError(format!("{}: {cause}", self.name))
    }
}

/// How long a caller waits, apart from the store's own timeout.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    /// On this machine's clock. Missing it says nothing about Redis.
    pub until: Micros,
    /// Whether the call goes on when its caller has stopped waiting.
    pub goes_on: bool,
}

impl Patience {
    pub const UNLIMITED: Self = Self { until: Micros::MAX, goes_on: false };
}

#[derive(Clone)]
pub(super) enum Operation {
    Plan(Arc<Plan>),
    Record(Arc<RecordCall>),
}

impl Operation {
    pub fn plan(&self) -> &Plan {
        let Self::Plan(plan) = self else { unreachable!("only plans are in a batch") };
        plan
    }

    pub fn tag(&self) -> u16 {
        match self {
            Self::Plan(plan) => plan.counters().first().map_or(0, |counter| tag_of(counter.key)),
            Self::Record(record) => record.tag,
        }
    }
}

#[expect(clippy::large_enum_variant, reason = "nearly all responses are to plans")]
pub(super) enum Response {
    Plan(Outcome),
    Record(Vec<Value>),
}

impl Response {
    pub fn into_outcome(self) -> Outcome {
        let Self::Plan(outcome) = self else { unreachable!("the operation was a plan") };
        outcome
    }

    pub fn into_values(self) -> Vec<Value> {
        let Self::Record(values) = self else { unreachable!("the operation was on a record") };
        values
    }
}

#[derive(Clone)]
pub(super) enum CallError {
    Store(StoreError),
    /// The slot has gone to another node of the cluster.
    Moved(Address),
    /// The slot is on its way to another node, and the keys are not here.
    Ask(Address),
    /// The slot is on its way to another node, and only some of the keys are here.
    TryAgain,
}

impl CallError {
    /// The result of a call whose task ended without answering it.
    pub fn closed<T>(_: impl std::error::Error) -> Result<T, Self> {
        Err(Self::Store(StoreError("the connection to Redis is closed".into())))
    }
}

/// How a call reaches a node of a cluster.
#[derive(Clone, Copy, Default)]
pub(super) struct Route {
    /// Only calls of the same [group](Keys::group) may share a script call.
    pub group: Option<u16>,
    /// Whether to send `ASKING` first, as an `ASK` redirection requires.
    pub asking: bool,
    /// Whether it must have a script call to itself.
    pub alone: bool,
}

pub(super) type CallResult = Result<Response, CallError>;
pub(super) type Pending = oneshot::Receiver<Answer>;

#[expect(clippy::large_enum_variant, reason = "nearly all calls are answered in time")]
pub(super) enum Answer {
    Finished(CallResult),
    /// The caller's time is up, for this reason. The call may still take effect, and its result follows.
    Late(StoreError, Pending),
}

/// The result of a call, however late.
pub(super) async fn true_result(mut pending: Pending) -> CallResult {
    loop {
        match pending.await.or_else(CallError::closed)? {
            Answer::Finished(result) => return result,
            Answer::Late(_, rest) => pending = rest,
        }
    }
}

/// Where the answers to a call go. Its receiver may have been dropped.
pub(super) struct Caller {
    sender: Option<oneshot::Sender<Answer>>,
    pub is_waiting: bool,
}

impl Caller {
    pub fn new() -> (Self, Pending) {
        let (sender, pending) = oneshot::channel();
        (Self { sender: Some(sender), is_waiting: true }, pending)
    }

    /// Lets the caller stop waiting, unless it has already.
    pub fn release(&mut self, cause: StoreError) {
        if std::mem::take(&mut self.is_waiting) {
            let (sender, rest) = oneshot::channel();
            if let Some(first) = self.sender.replace(sender) {
                let _ = first.send(Answer::Late(cause, rest));
            }
        }
    }

    pub fn finish(&mut self, result: CallResult) {
        self.is_waiting = false;
        if let Some(sender) = self.sender.take() {
            let _ = sender.send(Answer::Finished(result));
        }
    }
}

pub(super) struct Call {
    pub operation: Operation,
    pub route: Route,
    pub patience: Patience,
    pub caller: Caller,
    /// When it was last sent or, until then, queued.
    pub since: Micros,
    /// When it was last sent, the time after which Redis must not run it.
    pub deadline: Micros,
    /// How often Redis has answered without running it.
    pub returns: u8,
    /// Set when its time is up. It is then not sent again, and fails with this error unless Redis has run it.
    pub timed_out: Option<StoreError>,
}

impl Call {
    pub fn new(operation: Operation, route: Route, patience: Patience, now: Micros) -> (Self, Pending) {
        let (caller, pending) = Caller::new();
        (Self { operation, route, patience, caller, since: now, deadline: 0, returns: 0, timed_out: None }, pending)
    }

    pub fn fail(mut self, error: &StoreError) {
        self.caller.finish(Err(CallError::Store(error.clone())));
    }
}
