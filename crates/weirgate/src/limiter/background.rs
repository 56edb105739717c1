//! The background thread. It measures load, renews slots, watches files, and fetches other nodes' bans and overrides.

use std::{
    sync::{
        Arc, Weak,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use parking_lot::Mutex;
use weirgate_core::{MILLISECOND, Micros, SECOND};

use super::{
    ban_records::BanReplicas,
    effective::{OverrideRecord, PolicyCell},
    exit::{Close, close_at_exit, close_together},
    fleet::Reporter,
    forgetter::Forgetter,
    outbox::Outbox,
    reload::Reloader,
    replica::Replica,
    slots::SlotKeeper,
    tasks::{Spawner, Task},
    usage::{Credits, Notifier, Recorder},
};
use crate::{
    Clock, Rule,
    load::LoadMeter,
    store::{Presence, RecordKind, Store, namespace_id},
    weak_list::WeakList,
};

const TICK: Micros = 250 * MILLISECOND;

/// Other nodes' bans and overrides are fetched at every other tick, so that they arrive within a second.
const TICKS_PER_REFRESH: u64 = 2;
const TICKS_PER_MAINTENANCE: u64 = 4;

/// Start-up waits this long for the bans and overrides. Any that are left are fetched while requests are decided.
const LONGEST_FIRST_FETCH: Micros = 5 * SECOND;

/// A store, with what the limiters on it can share: one thread, and one copy of its bans and overrides.
///
/// An application with many limiters passes that of the first to [`Builder::runtime`](crate::Builder::runtime).
pub struct StoreRuntime {
    pub(super) store: Arc<dyn Store>,
    pub(super) bans: BanReplicas,
    pub(super) overrides: Arc<Replica<OverrideRecord>>,
    pub(super) credits: Arc<Credits>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) forgetter: Arc<Forgetter>,
    pub(super) spawner: Spawner,
    pub(super) reporter: Arc<Reporter>,
    limiters: Mutex<WeakList<Jobs>>,
}

impl StoreRuntime {
    pub(super) fn new(store: Arc<dyn Store>, spawner: Spawner) -> Arc<Self> {
        let (bans, overrides) = (BanReplicas::new(&store), Replica::new(store.clone(), RecordKind::Override));
        let reporter = Arc::new(Reporter::new(store.clone(), spawner.clone()));
        let (credits, recorder) =
            (Credits::new(store.clone()), Arc::new(Recorder::new(store.clone(), spawner.clone())));
        let forgetter = Arc::new(Forgetter::new(store.clone()));
        Arc::new(Self {
            credits,
            recorder,
            forgetter,
            store,
            reporter,
            bans,
            overrides,
            spawner,
            limiters: Mutex::default(),
        })
    }

    /// The thread ends when the runtime has been dropped and its last task has finished.
    pub(super) fn start(store: Arc<dyn Store>) -> Arc<Self> {
        let (queue, tasks) = mpsc::channel();
        let runtime = Self::new(store, Spawner(Some(queue)));
        let clock = Clock::system();
        let deadline = clock.now() + LONGEST_FIRST_FETCH;
        let secret = runtime.reporter.agree_on_secret();
        while runtime.fetch_changes() && clock.now() < deadline {}
        secret.wait();
        let (thread, weak) = (std::thread::Builder::new().name("weirgate".into()), Arc::downgrade(&runtime));
        thread.spawn(move || run(&weak, &tasks)).expect("a thread can be started");
        close_at_exit(Arc::<Self>::downgrade(&runtime));
        runtime
    }

    fn limiters(&self) -> Vec<Arc<Jobs>> {
        self.limiters.lock().alive()
    }

    /// Applies a page of changes to each replica, in one round trip. Returns whether any has more to fetch.
    fn fetch_changes(&self) -> bool {
        // No one else writes to the store of a simulated limiter.
        if !self.spawner.has_thread() {
            self.overrides.forget_writes();
            self.credits.grants.forget_writes();
            self.bans.both().into_iter().for_each(|bans| bans.forget_writes());
            return false;
        }
        if self.limiters().iter().any(|jobs| jobs.policy.get().clients.lookup().is_some()) {
            self.forgetter.follow();
        }
        let (overrides, [operators, automatic]) = (self.overrides.fetch(), self.bans.both().map(|bans| bans.fetch()));
        let grants = self.credits.grants.fetch();
        grants.finish() | overrides.finish() | operators.finish() | automatic.finish()
    }

    fn sweep_replicas(&self) {
        self.overrides.sweep();
        self.credits.grants.sweep();
        self.bans.offenders.tick();
        self.bans.both().into_iter().for_each(|bans| bans.sweep());
    }
}

impl Close for StoreRuntime {
    fn close(&self) {
        for jobs in self.limiters() {
            jobs.slots.release_all();
            jobs.outbox.flush();
        }
        self.leave();
    }

    fn leave(&self) {
        self.recorder.flush();
        let reported = self.reporter.leave();
        self.store.close();
        reported.wait();
    }
}

fn run(runtime: &Weak<StoreRuntime>, tasks: &Receiver<Arc<Task>>) {
    let (clock, mut is_behind) = (Clock::system(), false);
    for tick in 1.. {
        let next_tick = clock.now() + TICK;
        while let left @ 1.. = next_tick.saturating_sub(clock.now()) {
            match tasks.recv_timeout(Duration::from_micros(if is_behind { 0 } else { left })) {
                Ok(task) => task.poll(),
                Err(RecvTimeoutError::Timeout) if is_behind => {
                    is_behind = runtime.upgrade().is_some_and(|runtime| runtime.fetch_changes());
                }
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
        let Some(runtime) = runtime.upgrade() else { continue };
        for jobs in runtime.limiters() {
            jobs.reloader.poll_files(clock.now());
            jobs.run(&*runtime.store);
        }
        runtime.reporter.tick();
        runtime.recorder.resend();
        if tick % TICKS_PER_REFRESH == 0 {
            is_behind = runtime.fetch_changes();
            runtime.sweep_replicas();
        }
        if tick % TICKS_PER_MAINTENANCE == 0 {
            runtime.store.maintain();
        }
    }
}

/// The parts of one limiter that have periodic work.
pub(super) struct Jobs {
    policy: Arc<PolicyCell>,
    reloader: Arc<Reloader>,
    slots: Arc<SlotKeeper>,
    outbox: Arc<Outbox>,
    notifier: Option<Arc<Notifier>>,
    load: Arc<LoadMeter>,
    clock: Clock,
    /// Counts this node among those of the policy's namespace.
    presence: Mutex<Option<(u64, Presence)>>,
}

impl Jobs {
    pub fn new(
        policy: Arc<PolicyCell>,
        reloader: Arc<Reloader>,
        slots: Arc<SlotKeeper>,
        outbox: Arc<Outbox>,
        load: Arc<LoadMeter>,
        clock: Clock,
    ) -> Self {
        Self { policy, reloader, slots, outbox, load, clock, notifier: None, presence: Mutex::default() }
    }

    /// A simulated limiter has no notifier, and posts no events.
    pub fn notifying(self, notifier: Option<Arc<Notifier>>) -> Self {
        Self { notifier, ..self }
    }

    /// A reload may change the namespace.
    fn join_namespace(&self, store: &dyn Store) {
        let (namespace, mut presence) = (namespace_id(self.policy.get().namespace()), self.presence.lock());
        if presence.as_ref().is_none_or(|(joined, _)| *joined != namespace) {
            *presence = Some((namespace, store.join(namespace)));
        }
    }

    fn run(&self, store: &dyn Store) {
        self.join_namespace(store);
        if self.needs_load() {
            self.load.tick(self.clock.now());
        }
        self.slots.renew();
        self.outbox.resend();
        self.notifier.iter().for_each(Notifier::start_if_needed);
    }

    fn needs_load(&self) -> bool {
        self.policy.get().rules().any(Rule::follows_load)
    }
}

/// Keeps one limiter's jobs running until it is dropped.
pub(super) struct Background {
    runtime: Arc<StoreRuntime>,
    jobs: Arc<Jobs>,
}

impl Background {
    pub fn new(runtime: Arc<StoreRuntime>, jobs: Jobs) -> Self {
        let jobs = Arc::new(jobs);
        runtime.limiters.lock().push(Arc::downgrade(&jobs));
        jobs.policy.follow_overrides();
        jobs.join_namespace(&*runtime.store);
        jobs.notifier.iter().for_each(Notifier::start_if_needed);
        Self { runtime, jobs }
    }

    pub fn runtime(&self) -> &Arc<StoreRuntime> {
        &self.runtime
    }

    pub fn close(&self) {
        close_together([self.runtime.clone() as Arc<dyn Close>], |runtime| runtime.close());
    }

    pub fn tick(&self) {
        self.jobs.run(&*self.runtime.store);
        self.runtime.reporter.tick();
        self.runtime.recorder.resend();
        while self.runtime.fetch_changes() {}
        self.runtime.sweep_replicas();
        self.runtime.store.maintain();
    }

    /// From 0 to 1. The thread measures it only if a rule follows it, so otherwise it is measured here.
    pub fn current_load(&self) -> f64 {
        if !self.jobs.needs_load() {
            self.jobs.load.tick(self.jobs.clock.now());
        }
        f64::from(self.jobs.load.level()) / 1e6
    }
}
