use std::{
    any::Any,
    sync::{Arc, atomic::AtomicU64},
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::{Household, Limiter, Live, Shared, reload::Reloader};
use crate::{
    Clock, Error, Policy,
    key::random,
    load::LoadMeter,
    observe::{Observer, check_secret},
    store::{self, MemoryStore, Store, StoreSettings},
};

/// The settings of a [`Limiter`] that its policy does not hold.
#[must_use]
pub struct Builder {
    policy: Policy,
    choice: StoreChoice,
    household: Option<Arc<Household>>,
    clock: Clock,
    node: Option<String>,
    watch: bool,
    metrics: bool,
}

/// What the application has said about the store, which wins over the policy.
#[derive(Clone, Default)]
pub(super) struct StoreChoice {
    store: Option<Arc<dyn Store>>,
    url: Option<String>,
    shared: bool,
}

impl StoreChoice {
    /// The store that `policy` would be given, or `None` if the application brought its own.
    pub(super) fn settings(&self, policy: &Policy) -> Option<StoreSettings> {
        let url = self.url.clone().or_else(|| policy.store.url.clone());
        let durable = url.is_none() && (self.shared || policy.store.durable);
        let url = url.or_else(|| (!durable).then(|| "memory".into()));
        self.store.is_none().then(|| StoreSettings { url, durable, ..policy.store.clone() })
    }
}

impl Limiter {
    pub fn builder(policy: Policy) -> Builder {
        Builder {
            policy,
            choice: StoreChoice::default(),
            household: None,
            clock: Clock::system(),
            node: None,
            watch: false,
            metrics: true,
        }
    }

    /// A limiter for replays and tests: in memory whatever the policy says, and with no thread. Move its clock, and
    /// call [`tick`](Self::tick) about once for each second of it.
    pub fn simulated(policy: Policy, clock: Clock) -> Self {
        let store = Arc::new(MemoryStore::new(clock.clone(), policy.store.max_memory));
        let household = Household::without_thread(store.clone());
        Self::builder(policy).store(store).clock(clock).metrics(false).assemble(household)
    }
}

impl Builder {
    /// Uses this store in place of the policy's: `memory`, `file:DIR`, `redis://...` and so on.
    pub fn store_url(mut self, url: impl Into<String>) -> Self {
        self.choice.url = Some(url.into());
        self
    }

    /// Uses a store that is already open.
    pub fn store(mut self, store: Arc<dyn Store>) -> Self {
        self.choice.store = Some(store);
        self
    }

    /// Shares another limiter's store and thread.
    pub fn household(mut self, household: Arc<Household>) -> Self {
        self.choice.store = Some(household.store.clone());
        self.household = Some(household);
        self
    }

    /// With no store named, uses the default file store, so that the processes of one application count together.
    pub fn shared(mut self, shared: bool) -> Self {
        self.choice.shared = shared;
        self
    }

    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// The value of the attribute `node`. By default it is `WEIRGATE_NODE`, or else random.
    pub fn node(mut self, name: impl Into<String>) -> Self {
        self.node = Some(name.into());
        self
    }

    /// Reloads the policy when its file changes, or one that it names.
    pub fn watch(mut self, watch: bool) -> Self {
        self.watch = watch;
        self
    }

    /// Whether decisions are counted, top clients kept and refusals logged. By default they are.
    pub fn metrics(mut self, metrics: bool) -> Self {
        self.metrics = metrics;
        self
    }

    pub fn build(self) -> Result<Limiter, Error> {
        check_secret().map_err(Error::Input)?;
        let store = match &self.choice.store {
            Some(store) => store.clone(),
            None => store::open(&self.choice.settings(&self.policy).unwrap_or_default(), self.clock.clone())?,
        };
        let household = self.household.clone().unwrap_or_else(|| Household::start(store));
        Ok(self.assemble(household))
    }

    fn assemble(self, household: Arc<Household>) -> Limiter {
        let store = household.store.clone();
        let node = self.node.or_else(|| std::env::var("WEIRGATE_NODE").ok());
        let load = if household.chores.has_thread() { LoadMeter::new() } else { LoadMeter::simulated() };
        load.configure(self.policy.load_source.as_ref());
        let limiter = Limiter(Arc::new(Shared {
            reloader: Mutex::new(Reloader::new(self.choice, &self.policy, self.clock.now())),
            live: ArcSwap::from_pointee(Live { policy: Arc::new(self.policy), overrides: Default::default() }),
            hasher: store.hasher().clone(),
            memory: (store.clone() as Arc<dyn Any + Send + Sync>).downcast().ok(),
            everyone: store.hasher().hash(&[]),
            observer: Observer::new(self.metrics, (store.status().name != "memory").then(|| self.clock.clone())),
            store,
            clock: self.clock,
            node: node.unwrap_or_else(|| format!("node-{:016x}", random())),
            load,
            next_holder: AtomicU64::new(random()),
            renewals: Default::default(),
            household,
            watcher: self.watch.then(Mutex::default),
        }));
        limiter.0.household.admit(&limiter);
        limiter
    }
}
