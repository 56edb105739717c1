//! What is asked of a Redis server, and what comes back.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use redis::{Value, cluster_routing::Slot};
use tokio::sync::oneshot;
use weirgate_core::{Micros, Outcome, Plan};

use super::{
    connect::Connector,
    keys::{Keys, tag_of},
    records::RecordCall,
    url::Address,
};
use crate::{clock::Clock, store::StoreError};

/// What all the parts of one store share.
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

    pub fn deadline(&self, patience: Option<Micros>) -> Deadline {
        let hurried = patience.filter(|patience| *patience < self.timeout);
        Deadline { at: self.local.now().saturating_add(hurried.unwrap_or(self.timeout)), hurried: hurried.is_some() }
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
    pub hurried: bool,
}

#[derive(Clone)]
pub(super) enum Work {
    Plan(Arc<Plan>),
    Record(Arc<RecordCall>),
}

impl Work {
    pub fn tag(&self) -> u16 {
        match self {
            Self::Plan(plan) => plan.counters().first().map_or(0, |counter| tag_of(counter.key)),
            Self::Record(record) => record.tag(),
        }
    }
}

#[expect(clippy::large_enum_variant, reason = "nearly all answers are outcomes")]
pub(super) enum Answer {
    Outcome(Outcome),
    Record(Vec<Value>),
}

#[derive(Clone)]
pub(super) enum Failure {
    Store(StoreError),
    /// The slot has gone to another node of the cluster.
    Moved(Address),
    /// The slot is on its way to another node, and the keys are not here.
    Ask(Address),
    /// The slot is on its way to another node, and only some of the keys are here.
    TryAgain,
}

/// How a call reaches a node of a cluster.
#[derive(Clone, Copy, Default)]
pub(super) struct Route {
    pub slot: Option<Slot>,
    pub asking: bool,
    /// Whether it must have a script call to itself.
    pub alone: bool,
}

pub(super) type Answered = Result<Answer, Failure>;

pub(super) struct Call {
    pub work: Work,
    pub deadline: Deadline,
    pub route: Route,
    /// `None` once the caller has been answered.
    pub caller: Option<oneshot::Sender<Answered>>,
}

impl Call {
    pub fn answer(&mut self, answer: Answered) {
        if let Some(caller) = self.caller.take() {
            // A caller need not listen.
            let _ = caller.send(answer);
        }
    }
}
