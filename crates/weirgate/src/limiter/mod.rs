//! A policy at work on a store.

mod builder;
mod decide;
mod draft;
mod hold;
mod housekeeping;
mod inspect;
mod mirror;
mod observation;
mod orders;
mod overrides;
mod pacing;
mod planner;
mod reload;
mod settlement;
mod standing;
mod target;
mod ticket;
mod together;

use std::{
    fmt,
    ops::Deref,
    sync::{Arc, atomic::AtomicU64},
};

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

pub use self::{
    builder::Builder,
    decide::Admission,
    hold::Hold,
    housekeeping::Household,
    inspect::{Applied, Balance, Cleared, Explanation, Inspection, RuleStanding},
    orders::{Ban, Grant},
    pacing::Pace,
    reload::{Reloaded, Reloads},
    settlement::Settlement,
    standing::Client,
    target::Target,
    together::{Ask, Together},
};
use self::{
    hold::Renewals,
    overrides::Overrides,
    reload::{Reloader, Watcher},
};
use crate::{
    Clock, Error, Policy,
    key::KeyHasher,
    load::LoadMeter,
    observe::Observer,
    store::{MemoryStore, Store},
};

/// Decides requests by a [`Policy`]. Clones are cheap, and share their counters.
///
/// ```
/// use weirgate::{Limiter, Policy, Request};
///
/// let limiter = Limiter::new(Policy::from_limit("1/minute")?)?;
/// let request = Request::new().with("user", "ann");
/// assert!(limiter.check(&request).wait()?.allowed);
/// assert_eq!(limiter.check(&request).wait()?.status(), 429);
/// # Ok::<(), weirgate::Error>(())
/// ```
#[derive(Clone)]
pub struct Limiter(Arc<Shared>);

struct Shared {
    live: ArcSwap<Live>,
    store: Arc<dyn Store>,
    /// The same store, if it is memory: there, passing an outcome through a reply takes as long as working it out.
    memory: Option<Arc<MemoryStore>>,
    hasher: KeyHasher,
    /// The subject of a rule whose key is `global`.
    everyone: u128,
    clock: Clock,
    node: String,
    load: LoadMeter,
    /// Starts at a random number, so that nodes do not name their slots alike.
    next_holder: AtomicU64,
    renewals: Renewals,
    household: Arc<Household>,
    /// Whoever changes `live` holds this.
    reloader: Mutex<Reloader>,
    watcher: Option<Mutex<Watcher>>,
    observer: Observer,
}

/// What is in force.
struct Live {
    policy: Arc<Policy>,
    overrides: Overrides,
}

/// The policy that was in force when it was asked for. It is meant to be held briefly.
pub struct PolicyRef(Guard<Arc<Live>>);

impl Deref for PolicyRef {
    type Target = Policy;

    #[inline]
    fn deref(&self) -> &Policy {
        &self.0.policy
    }
}

impl Limiter {
    /// Opens the policy's store, and starts a thread that keeps house until the last clone is dropped.
    pub fn new(policy: Policy) -> Result<Self, Error> {
        Self::builder(policy).build()
    }

    #[inline]
    pub fn policy(&self) -> PolicyRef {
        PolicyRef(self.0.live.load())
    }

    /// The load that rules with `load:` follow.
    pub fn load(&self) -> &LoadMeter {
        &self.0.load
    }

    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.store
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("policy", &*self.policy()).finish_non_exhaustive()
    }
}
