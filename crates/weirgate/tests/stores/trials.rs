//! Long trials, which scripts/trials runs.

use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use fastrand::Rng;
use weirgate::{
    Clock, Counter, MILLISECOND, Micros, SECOND,
    store::{self, Store, StoreSettings},
};
use weirgate_testkit::{
    Process,
    redis::{Redis, SentinelGroup},
    trial::{is_short, sized},
    wait_until,
};

use crate::{differential::compare_script, relay::Relay, support::*, sync};

#[expect(clippy::disallowed_methods, reason = "faults last for real time")]
fn pause(micros: Micros) {
    thread::sleep(Duration::from_micros(micros));
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_the_script_agrees_with_the_core_on_many_seeds() {
    compare_script(&Redis::start().url(), 1000..sized(4000, 1020), 3);
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_sync_keeps_its_bound() {
    assert!(sync::hold_to_the_bound(100..sized(500, 104)) || is_short());
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_nodes_whose_clocks_disagree() {
    let counters = RATE_ALGORITHMS.map(|algorithm| counter("skew", algorithm, "100/365d"));
    let hourly = bucket("hourly", "100/hour");
    if let Some(url) = child_task() {
        let store = store::open(&settings(&url), Clock::system()).unwrap();
        let admitted: usize = counters.iter().chain([&hourly]).map(|counter| store.admitted(*counter, 60)).sum();
        return println!("<{admitted}<{}<{}<{}<", store.status().errors, Clock::system().wall(), store.now());
    }
    let (server, mut admitted) = (Redis::start(), 0);
    for hours in [-1, 0, 1, 24 * 400] {
        let mut faketime = Command::new("faketime");
        faketime.args(["-f", &format!("{hours:+}h")]).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        let log = finish(Process::spawn(wrap(&mut faketime, &child(&server.url()))));
        let told: Vec<i64> = log.split('<').filter_map(|number| number.parse().ok()).collect();
        let hours_off = |time: i64| ((time - Clock::system().wall() as i64) as f64 / 3.6e9).round() as i64;
        assert_eq!((told[1], hours_off(told[2]), hours_off(told[3])), (0, hours, 0), "{log}");
        admitted += told[0];
    }
    assert_eq!(admitted, 600);
}

const LIMIT: u64 = 2000;

/// A call that a busy machine makes late would count as a fault of its own.
fn store_timeout() -> Micros {
    sized(250 * MILLISECOND, 2 * SECOND)
}

/// What the scheduler of a busy machine may add to a wait.
const SLACK: Micros = 250 * MILLISECOND;

/// Four nodes that each ask about one counter without pause, and do their periodic work each second.
struct Traffic {
    counter: Counter,
    admitted: AtomicU64,
    longest_wait: AtomicU64,
    running: [AtomicBool; 4],
}

/// Stops the nodes after a failed wait too, or the test would never end.
struct StopOnDrop<'a>(&'a [AtomicBool]);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|running| running.store(false, Relaxed));
    }
}

impl Traffic {
    /// Returns how many were admitted. `fault` starts when part of the limit is used.
    fn run(nodes: &[Arc<dyn Store>], rng: &mut Rng, fault: impl FnOnce(&Self, &mut Rng)) -> u64 {
        let (algorithm, name) = (RATE_ALGORITHMS[rng.usize(..5)], rng.u64(..).to_string());
        let counter = Counter { lease: rng.bool(), ..counter(&name, algorithm, &format!("{LIMIT}/3650d")) };
        let running = [true; 4].map(AtomicBool::new);
        let traffic = Self { counter, admitted: AtomicU64::new(0), longest_wait: AtomicU64::new(0), running };
        thread::scope(|scope| {
            let _stops = StopOnDrop(&traffic.running);
            for (node, running) in nodes.iter().zip(&traffic.running) {
                scope.spawn(|| traffic.ask(&**node, running));
                scope.spawn(|| {
                    while running.load(Relaxed) {
                        node.maintain();
                        pause(SECOND);
                    }
                });
            }
            let start = rng.u64(LIMIT / 10..LIMIT / 2);
            wait_until("traffic", || traffic.admitted.load(Relaxed) > start);
            fault(&traffic, rng);
            nodes.iter().for_each(|node| wait_for_recovery(&**node));
            wait_until("most of the limit to be used", || traffic.admitted.load(Relaxed) >= LIMIT * 9 / 10);
            pause(sized(4 * SECOND, SECOND));
        });
        let (admitted, wait) = (traffic.admitted.into_inner(), traffic.longest_wait.into_inner());
        println!("  {algorithm:?}: {admitted} of {LIMIT} admitted, longest wait {} ms", wait / MILLISECOND);
        assert!(wait < store_timeout() + SLACK || is_short());
        admitted
    }

    fn ask(&self, node: &dyn Store, running: &AtomicBool) {
        let clock = Clock::system();
        while running.load(Relaxed) {
            let start = clock.now();
            self.admitted.fetch_add(node.check(self.counter).allowed.into(), Relaxed);
            self.longest_wait.fetch_max(clock.now() - start, Relaxed);
            pause(2 * MILLISECOND);
        }
    }
}

fn node(url: &str) -> Arc<dyn Store> {
    store::open(&StoreSettings { timeout: store_timeout(), ..settings(url) }, Clock::system()).unwrap()
}

/// Every node counts in Redis again, and exactly.
fn assert_recovered(nodes: &[Arc<dyn Store>], rng: &mut Rng) {
    let counter = bucket(&rng.u64(..).to_string(), "10/365d");
    assert_eq!(nodes.iter().map(|node| node.admitted(counter, 4)).collect::<Vec<_>>(), [4, 4, 2, 0]);
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_freezes_cuts_restarts_and_killed_nodes() {
    for seed in 0..sized(3, 1) {
        let (mut rng, mut server) = (Rng::with_seed(seed), Redis::start());
        let relays = [(); 4].map(|()| Relay::to(&server));
        let mut nodes: Vec<_> = relays.iter().map(|relay| node(&relay.url())).collect();
        pause(SECOND);
        let mut faults = ["freeze", "cut of all", "cut of one", "restart", "killed node"];
        rng.shuffle(&mut faults);
        for fault in faults {
            println!("seed {seed}, {fault}");
            let victim = rng.usize(..4);
            let admitted = Traffic::run(&nodes, &mut rng, |traffic, rng| {
                match fault {
                    "freeze" => server.freeze(),
                    "cut of all" => relays.iter().for_each(Relay::cut),
                    "cut of one" => relays[victim].cut(),
                    "restart" => server.kill(),
                    _ => traffic.running[victim].store(false, Relaxed),
                }
                pause(rng.u64(store_timeout() + SLACK..3 * SECOND));
                match fault {
                    "freeze" => server.thaw(),
                    "restart" => server.restart(),
                    _ => relays.iter().for_each(|relay| relay.point_to(&server)),
                }
            });
            // The bounds of docs/stores.md. A killed node's lease is lost with it.
            let most = match fault {
                "killed node" => LIMIT,
                "cut of one" => LIMIT + LIMIT / 4,
                _ => 2 * LIMIT,
            };
            assert!(admitted <= most);
            if fault == "killed node" {
                std::mem::forget(std::mem::replace(&mut nodes[victim], node(&relays[victim].url())));
            }
            assert_recovered(&nodes, &mut rng);
        }
    }
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_failovers() {
    for seed in 0..sized(4, 2) {
        let (mut rng, mut group) = (Rng::with_seed(seed), SentinelGroup::start());
        let nodes: Vec<_> = (0..4).map(|_| node(&group.url())).collect();
        pause(SECOND);
        println!("seed {seed}, failover from a {} primary", if seed % 2 == 0 { "dead" } else { "frozen" });
        let admitted = Traffic::run(&nodes, &mut rng, |_, _| {
            if seed % 2 == 0 {
                group.servers[0].kill()
            } else {
                group.servers[0].freeze()
            }
            wait_until("the failover", || group.primary() == 1);
        });
        assert!(admitted <= 2 * LIMIT);
        assert_recovered(&nodes, &mut rng);
    }
}
