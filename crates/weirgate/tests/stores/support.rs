//! Plans, stores and child processes for the tests.

use std::{any::Any, process::Command, sync::Arc, time::Duration};

use tempfile::TempDir;
use weirgate::{
    Algorithm, Clock, Counter, Decision, Group, Label, Limit, Micros, Plan, SECOND,
    key::{KeyHasher, Part},
    store::{self, RecordKind, RedisStore, Store, StoreSettings},
};
use weirgate_core::report;
use weirgate_testkit::{
    Process,
    redis::{Cluster, Redis},
    wait_until,
};

use crate::relay::Relay;

/// Monday 4 January 2027, 00:00 UTC.
pub const START: Micros = 1_799_020_800 * SECOND;

pub const RATE_ALGORITHMS: [Algorithm; 5] = [
    Algorithm::TokenBucket,
    Algorithm::LeakyBucket,
    Algorithm::FixedWindow,
    Algorithm::SlidingLog,
    Algorithm::SlidingWindow,
];

pub fn key(name: &str) -> u128 {
    KeyHasher::STABLE.hash(&[Part::Text(name)])
}

/// A limit that admits exactly the rate's count at one instant, whatever the algorithm.
pub fn limit(algorithm: Algorithm, rate: &str) -> Limit {
    let limit = Limit::new(algorithm, rate.parse().unwrap());
    if algorithm == Algorithm::LeakyBucket { limit.with_capacity(limit.count - 1) } else { limit }
}

pub fn counter(name: &str, algorithm: Algorithm, rate: &str) -> Counter {
    let key = key(&format!("{name} {algorithm:?}"));
    Counter { holder: fastrand::u64(..), ..Counter::new(key, limit(algorithm, rate), &Label::DEFAULT) }
}

pub fn bucket(name: &str, rate: &str) -> Counter {
    counter(name, Algorithm::TokenBucket, rate)
}

/// A rule for each counter.
pub fn plan(counters: &[Counter], cost: i64) -> Plan {
    let mut plan = Plan::new();
    for counter in counters {
        let id = plan.counter(*counter);
        plan.group(Group::new("rule")).option().charge(id, cost);
    }
    plan
}

pub fn forced(counter: Counter, cost: i64) -> Plan {
    let mut plan = Plan::new();
    let id = plan.counter(counter);
    plan.group(Group::new("rule")).option().force(id, cost);
    plan
}

/// What the tests ask of any store.
pub trait StoreExt: Store {
    #[track_caller]
    fn decide(&self, plan: &Plan) -> Decision {
        report(plan, &self.apply(plan).wait().unwrap())
    }

    /// A new holder each time, so that slots fill as the other counters do.
    #[track_caller]
    fn check(&self, counter: Counter) -> Decision {
        self.decide(&plan(&[Counter { holder: fastrand::u64(..), ..counter }], 1))
    }

    #[track_caller]
    fn admitted(&self, counter: Counter, tries: usize) -> usize {
        (0..tries).filter(|_| self.check(counter).allowed).count()
    }

    #[track_caller]
    fn remaining(&self, counter: Counter) -> u64 {
        let mut peek = plan(&[counter], 0);
        peek.commit = false;
        self.decide(&peek).limits[0].remaining
    }
}

impl<S: Store + ?Sized> StoreExt for S {}

/// With a timeout that a loaded machine does not reach.
pub fn settings(url: &str) -> StoreSettings {
    StoreSettings { url: Some(url.into()), timeout: 30 * SECOND, ..StoreSettings::default() }
}

pub fn file_url(folder: &TempDir) -> String {
    format!("file:{}", folder.path().display())
}

/// A new store on an injected clock, as two nodes see it.
pub struct Rig {
    pub store: Arc<dyn Store>,
    pub other: Arc<dyn Store>,
    pub clock: Clock,
    _place: Box<dyn Any>,
}

impl Rig {
    pub fn memory() -> Self {
        let clock = Clock::manual(START);
        let store = store::open(&settings("memory"), clock.clone()).unwrap();
        Self { other: store.clone(), store, clock, _place: Box::new(()) }
    }

    pub fn file() -> Self {
        let folder = TempDir::new().unwrap();
        Self::shared(&settings(&file_url(&folder)), folder)
    }

    pub fn redis() -> Self {
        let server = Redis::start();
        Self::shared(&settings(&server.url()), server)
    }

    pub fn valkey() -> Self {
        let server = Redis::valkey();
        Self::shared(&settings(&server.url()), server)
    }

    pub fn cluster() -> Self {
        let cluster = Cluster::shared();
        Self::shared(
            &StoreSettings { prefix: Some(fastrand::u64(..).to_string()), ..settings(&cluster.url()) },
            cluster,
        )
    }

    fn shared(settings: &StoreSettings, place: impl Any) -> Self {
        let clock = Clock::manual(START);
        let open = || store::open(settings, clock.clone()).inspect(|store| store.maintain()).unwrap();
        Self { store: open(), other: open(), clock, _place: Box::new(place) }
    }

    pub fn pass(&self, micros: Micros) {
        self.clock.advance(Duration::from_micros(micros));
    }
}

/// Nodes on one injected clock that know of each other, and reach one Redis each through a relay of its own.
pub struct Fleet {
    pub nodes: Vec<Arc<dyn Store>>,
    pub relays: Vec<Relay>,
    pub clock: Clock,
    pub server: Redis,
}

impl Fleet {
    pub fn of(size: usize) -> Self {
        let (server, clock) = (Redis::start(), Clock::manual(START - SECOND));
        let relays: Vec<Relay> = (0..size).map(|_| Relay::to(&server)).collect();
        let nodes = relays.iter().map(|relay| store::open(&settings(&relay.url()), clock.clone()).unwrap()).collect();
        let fleet = Self { nodes, relays, clock, server };
        // Each node announces itself, learns of the others, and learns that they know of it.
        fleet.maintain();
        fleet.tick();
        fleet.maintain();
        fleet
    }

    /// Lets a second pass, and runs each node's periodic work.
    pub fn tick(&self) {
        self.clock.advance(Duration::from_secs(1));
        self.maintain();
    }

    pub fn maintain(&self) {
        self.nodes.iter().for_each(|node| node.maintain());
    }

    pub fn cut(&self) {
        self.relays.iter().for_each(Relay::cut);
        self.nodes.iter().for_each(|node| wait_for_outage(&**node));
    }

    pub fn reconnect(&self) {
        self.relays.iter().for_each(|relay| relay.point_to(&self.server));
        self.nodes.iter().for_each(|node| wait_for_recovery(&**node));
    }

    /// What Redis itself holds.
    pub fn remaining(&self, counter: Counter) -> u64 {
        bare(&self.server.url(), &self.clock).remaining(counter)
    }
}

pub fn bare(url: &str, clock: &Clock) -> RedisStore {
    RedisStore::open(&settings(url), clock.clone()).unwrap()
}

#[track_caller]
pub fn wait_for_outage(store: &dyn Store) {
    wait_until("the outage", || store.get(RecordKind::Note, 0).wait().is_err() && store.status().outage.is_some());
}

#[track_caller]
pub fn wait_for_recovery(store: &dyn Store) {
    wait_until("recovery", || store.get(RecordKind::Note, 0).wait().is_ok() && store.status().outage.is_none());
}

/// Runs the calling test in a process of its own, and returns its output there. In that process it returns `None`.
pub fn in_own_process() -> Option<String> {
    child_task().is_none().then(|| finish(Process::spawn(&mut child("alone"))))
}

pub fn finish(mut child: Process) -> String {
    assert!(child.wait_for_exit().success());
    child.log()
}

/// Runs `work` in a forked child, and says whether it returned true.
#[expect(unsafe_code, reason = "the standard library cannot fork")]
pub fn in_fork(work: impl FnOnce() -> bool) -> bool {
    unsafe extern "C" {
        fn fork() -> i32;
        fn waitpid(child: i32, status: &mut i32, options: i32) -> i32;
        fn _exit(status: i32) -> !;
    }
    // SAFETY: the child runs only `work`, and leaves without unwinding into the parent's test.
    unsafe {
        let (process, mut status) = (fork(), -1);
        if process == 0 {
            _exit(i32::from(!std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or(false)));
        }
        waitpid(process, &mut status, 0) == process && status == 0
    }
}

const ROLE: &str = "WEIRGATE_TEST_CHILD";

/// Runs the calling test again in another process, where [`child_task`] gives `task`.
pub fn child(task: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
    command.env(ROLE, task);
    command
}

pub fn child_task() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// Has `wrapper` run `command`.
pub fn wrap<'a>(wrapper: &'a mut Command, command: &Command) -> &'a mut Command {
    let variables = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
    wrapper.arg(command.get_program()).args(command.get_args()).envs(variables)
}
