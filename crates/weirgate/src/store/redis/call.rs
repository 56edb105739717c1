//! A call to Redis: what it asks, its deadline, and its result.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use redis::{Value, cluster_routing::Slot};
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
}

impl Context {
    pub fn now(&self) -> Micros {
        self.injected
            .as_ref()
            .map_or_else(|| self.local.now().saturating_add_signed(self.offset.load(Relaxed)), Clock::now)
    }

    /// The deadline of a call that starts now. Its caller may have a timeout of its own.
    pub fn deadline(&self, timeout: Option<Micros>) -> Deadline {
        let timeout = timeout.unwrap_or(Micros::MAX).min(self.timeout);
        Deadline { at: self.local.now().saturating_add(timeout), is_short: timeout < self.timeout }
    }

    pub fn error(&self, cause: &str) -> StoreError {
        StoreError(format!("{}: {cause}", self.name))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Deadline {
    /// On this machine's clock.
    pub at: Micros,
    /// Whether it is sooner than the store's own timeout, so that missing it says nothing about Redis.
    pub is_short: bool,
}

#[derive(Clone)]
pub(super) enum Operation {
    Plan(Arc<Plan>),
    Record(Arc<RecordCall>),
}

impl Operation {
    pub fn tag(&self) -> u16 {
        match self {
            Self::Plan(plan) => plan.counters().first().map_or(0, |counter| tag_of(counter.key)),
            Self::Record(record) => record.tag(),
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
    pub slot: Option<Slot>,
    /// Whether to send `ASKING` first, as an `ASK` redirection requires.
    pub asking: bool,
    /// Whether it must have a script call to itself.
    pub alone: bool,
}

pub(super) type CallResult = Result<Response, CallError>;
pub(super) type Pending = oneshot::Receiver<CallResult>;

pub(super) struct Call {
    pub operation: Operation,
    pub deadline: Deadline,
    pub route: Route,
    /// `None` once the caller has its result.
    pub caller: Option<oneshot::Sender<CallResult>>,
}

impl Call {
    pub fn is_waiting(&self) -> bool {
        self.caller.is_some()
    }

    pub fn finish(&mut self, result: CallResult) {
        if let Some(caller) = self.caller.take() {
            // The caller may have dropped its reply.
            let _ = caller.send(result);
        }
    }

    pub fn fail(&mut self, error: StoreError) {
        self.finish(Err(CallError::Store(error)));
    }
}
