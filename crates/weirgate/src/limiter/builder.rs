//! Makes a limiter, and connects its parts.

use std::sync::Arc;

use super::{
    admin::{Actions, Directory, HistoryLister, Inspector},
    api::{Limiter, Parts},
    background::{Background, Jobs, StoreRuntime},
    decide::Decider,
    effective::PolicyCell,
    fleet::{FleetReader, Member},
    outbox::Outbox,
    planner::Planner,
    reload::{Reloader, StoreChoice},
    reputation::ReputationTracker,
    slots::SlotKeeper,
    tasks::Spawner,
    tickets::Tickets,
    usage::{ClientNames, Notifier, Tracker},
};
use crate::{
    Clock, Error, Policy,
    identity::Lookups,
    key::random,
    load::LoadMeter,
    observe::Observer,
    policy::view::NodeContext,
    secret::check_secret,
    store::{self, MemoryStore, Store},
};

/// The settings of a [`Limiter`] that its policy does not hold.
#[must_use]
pub struct Builder {
    policy: Policy,
    choice: StoreChoice,
    store: Option<Arc<dyn Store>>,
    runtime: Option<Arc<StoreRuntime>>,
    clock: Clock,
    node: Option<String>,
    watch: bool,
    metrics: bool,
}

impl Limiter {
    /// Opens the policy's store, and starts a background thread that runs until the last clone is dropped.
    pub fn new(policy: Policy) -> Result<Self, Error> {
        Self::builder(policy).build()
    }

    /// Starts a limiter with settings other than the defaults.
    pub fn builder(policy: Policy) -> Builder {
        Builder {
            policy,
            choice: StoreChoice::default(),
            store: None,
            runtime: None,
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
        let runtime = StoreRuntime::new(store.clone(), Spawner(None));
        Self::builder(policy).store(store).clock(clock).metrics(false).assemble(runtime)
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
        self.choice.is_supplied = true;
        self.store = Some(store);
        self
    }

    /// Shares another limiter's store and thread.
    pub fn runtime(mut self, runtime: Arc<StoreRuntime>) -> Self {
        self.runtime = Some(runtime.clone());
        self.store(runtime.store.clone())
    }

    /// With no store named, uses the default file store, so that the processes of one application count together.
    pub fn shared(mut self, shared: bool) -> Self {
        self.choice.shared = shared;
        self
    }

    /// Uses this clock in place of the system's.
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

    /// Opens the store and starts the background thread, unless they are shared.
    pub fn build(self) -> Result<Limiter, Error> {
        check_secret().map_err(Error::Input)?;
        let store = match &self.store {
            Some(store) => store.clone(),
            None => store::open(&self.choice.settings(&self.policy), self.clock.clone())?,
        };
        let runtime = self.runtime.clone().unwrap_or_else(|| StoreRuntime::start(store));
        Ok(self.assemble(runtime))
    }

    fn assemble(self, runtime: Arc<StoreRuntime>) -> Limiter {
        let (store, spawner, clock) = (runtime.store.clone(), runtime.spawner.clone(), self.clock);
        let node_name = self.node.or_else(|| std::env::var("WEIRGATE_NODE").ok());
        let node = node_name.clone().unwrap_or_else(|| format!("node-{:016x}", random()));
        let load = Arc::new(if spawner.has_thread() { LoadMeter::new() } else { LoadMeter::simulated() });
        let (latency_clock, pseudonyms) =
            ((store.status().name != "memory").then(|| clock.clone()), &runtime.reporter.pseudonyms);
        let observer = Arc::new(Observer::new(self.metrics, latency_clock, pseudonyms.clone(), store.now()));
        let policy = Arc::new(PolicyCell::new(self.policy, runtime.overrides.clone()));
        let reloader = Arc::new(Reloader::new(
            policy.clone(),
            load.clone(),
            observer.clone(),
            clock.clone(),
            self.choice,
            self.watch,
        ));

        let reputation =
            Arc::new(ReputationTracker::new(store.clone(), policy.clone(), runtime.bans.clone(), spawner.clone()));
        let shared = pseudonyms.clone();
        let secret = spawner.has_thread().then(|| Arc::new(move || shared.key().0) as _);
        let mut counts_lookups = false;
        let lookups = runtime.forgetter.lookups_for(&policy.get(), || {
            counts_lookups = true;
            Lookups::new(clock.clone(), store.hasher().clone(), secret)
        });
        let node = NodeContext { name: node, clock: clock.clone(), lookups, counts_lookups };
        let names = Arc::new(ClientNames(pseudonyms.clone()));
        let notifier = Arc::new(Notifier::new(store.clone(), policy.clone(), names.clone()));
        let tracker = Tracker::new(store.clone(), runtime.credits.clone(), runtime.recorder.clone(), notifier.clone());
        let notifier = spawner.has_thread().then_some(notifier);
        let planner =
            Arc::new(Planner::new(store.clone(), policy.clone(), reputation.clone(), tracker, load.clone(), node));
        let outbox = Arc::new(Outbox::new(store.clone(), reputation.clone(), spawner.clone()));
        let tickets =
            Arc::new(Tickets::new(store.clone(), policy.clone(), reputation.clone(), outbox.clone(), spawner));
        let slots = Arc::new(SlotKeeper::new(store.clone()));

        let member =
            Member { policy: policy.clone(), observer: observer.clone(), reloader: reloader.clone(), node: node_name };
        let fleet = Arc::new(FleetReader::new(store.clone(), runtime.reporter.clone(), member));
        let directory = Arc::new(Directory::new(
            store.clone(),
            planner.clone(),
            policy.clone(),
            reputation.clone(),
            fleet.clone(),
            pseudonyms.clone(),
        ));
        let inspector = Inspector::new(store.clone(), planner.clone(), directory.clone());
        let history = HistoryLister::new(store.clone(), directory.clone(), policy.clone(), names);
        let actions = Actions::new(
            store,
            directory.clone(),
            inspector.clone(),
            reputation.clone(),
            policy.clone(),
            runtime.credits.clone(),
        );

        let jobs =
            Jobs::new(policy, reloader.clone(), slots.clone(), outbox, load.clone(), clock.clone()).notifying(notifier);
        let background = Arc::new(Background::new(runtime, jobs));
        let decider = Arc::new(Decider::new(
            planner.clone(),
            observer.clone(),
            reputation,
            tickets.clone(),
            slots,
            background.clone(),
        ));
        Limiter(Arc::new(Parts {
            planner,
            decider,
            tickets,
            reloader,
            directory,
            inspector,
            fleet,
            actions,
            history,
            observer,
            background,
            load,
            clock,
        }))
    }
}
