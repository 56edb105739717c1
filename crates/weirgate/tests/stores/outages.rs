//! What nodes do while Redis fails, and afterwards.

use std::time::Duration;

use weirgate::{
    Algorithm, Clock, Counter, Fallback, Group, MILLISECOND, Plan, Refusal, SECOND,
    store::{self, Store, StoreSettings},
};
use weirgate_testkit::{redis::Redis, wait_until};

use crate::support::*;

fn plan_with_fallbacks(rules: &[(Counter, Fallback)]) -> Plan {
    let mut plan = Plan::new();
    for &(counter, fallback) in rules {
        let id = plan.counter(counter);
        plan.group(Group { fallback, ..Group::new("rule") }).option().charge(id, 1);
    }
    plan
}

#[test]
fn each_node_admits_its_share_of_what_was_left_and_pays_for_it() {
    let fleet = Fleet::of(4);
    let counters = Algorithm::ALL.map(|algorithm| counter("shared", algorithm, "100/365d"));
    for counter in counters {
        assert_eq!(fleet.nodes[0].admitted(counter, 60), 60);
        fleet.nodes.iter().for_each(|node| drop(node.decide(&forced(counter, 0))));
    }
    fleet.cut();
    for (counter, node) in counters.iter().flat_map(|counter| fleet.nodes.iter().map(|node| (*counter, node))) {
        assert_eq!(node.admitted(counter, 30), 10, "{counter:?}");
        let refusal = node.check(counter);
        assert_eq!((refusal.refusal, refusal.retry_after_ms), (Some(Refusal::Limited), Some(1000)));
        assert_eq!((refusal.limits[0].limit, refusal.limits[0].remaining), (counter.limit.capacity, 0));
    }
    fleet.reconnect();
    // The first node back must not spend what the others have yet to pay for.
    assert_eq!(counters.map(|counter| fleet.nodes[0].admitted(counter, 30)), [0; 6]);
    fleet.tick();
    assert_eq!(counters.map(|counter| fleet.remaining(counter)), [0; 6]);
}

#[test]
fn a_share_refills_slowly_and_a_long_outage_leaves_no_debt() {
    let (fleet, counter) = (Fleet::of(4), bucket("refill", "40/10s"));
    fleet.cut();
    assert_eq!(fleet.nodes[0].admitted(counter, 50), 10);
    for _ in 0..100 {
        fleet.tick();
        assert_eq!(fleet.nodes[0].admitted(counter, 5), 1);
    }
    fleet.reconnect();
    fleet.nodes[0].maintain();
    assert_eq!(fleet.remaining(counter), 30);
}

#[test]
fn a_key_is_paid_for_before_its_next_decision() {
    let (fleet, counter) = (Fleet::of(1), bucket("prompt", "5/hour"));
    fleet.cut();
    assert_eq!(fleet.nodes[0].admitted(counter, 3), 3);
    fleet.reconnect();
    assert_eq!(fleet.nodes[0].admitted(counter, 5), 2);
}

#[test]
fn a_queue_keeps_its_share_of_the_pace() {
    let (fleet, counter) = (Fleet::of(2), counter("queue", Algorithm::LeakyBucket, "10/s"));
    fleet.cut();
    assert_eq!([(); 3].map(|()| fleet.nodes[0].check(counter).delay_ms), [0, 200, 400]);
}

#[test]
fn a_cost_above_the_share_is_told_to_try_again() {
    let fleet = Fleet::of(4);
    fleet.cut();
    let wait = |cost| fleet.nodes[0].decide(&plan(&[bucket("large", "100/hour")], cost)).retry_after_ms;
    assert_eq!([26, 101, 25].map(wait), [Some(1000), None, Some(0)]);
}

#[test]
fn rules_allow_or_deny_as_they_ask() {
    let fleet = Fleet::of(1);
    let (node, [open, shut, local]) = (&fleet.nodes[0], ["open", "shut", "local"].map(|name| bucket(name, "2/hour")));
    fleet.cut();
    assert!((0..9).all(|_| node.decide(&plan_with_fallbacks(&[(open, Fallback::Allow)])).allowed));
    assert!(!node.decide(&plan_with_fallbacks(&[(bucket("closed", "0/hour"), Fallback::Allow)])).allowed);
    let denial = node.decide(&plan_with_fallbacks(&[(local, Fallback::Local), (shut, Fallback::Deny)]));
    assert_eq!((denial.refusal, denial.retry_after_ms), (Some(Refusal::Unavailable), Some(1000)));
    let mixed = plan_with_fallbacks(&[(open, Fallback::Allow), (local, Fallback::Local)]);
    assert_eq!((0..3).filter(|_| node.decide(&mixed).allowed).count(), 2);

    let mut shadow = Plan::new();
    let id = shadow.counter(shut);
    shadow
        .group(Group { shadow: true, fallback: Fallback::Deny, ..Group::new("trial") })
        .option()
        .charge(id, 1)
        .option();
    assert!(node.decide(&shadow).allowed);

    fleet.reconnect();
    fleet.tick();
    assert_eq!([open, shut, local].map(|counter| fleet.remaining(counter)), [2, 2, 0]);
}

#[test]
fn a_frozen_server_keeps_nobody_waiting_and_is_charged_no_backlog() {
    let (server, counter) = (Redis::start(), bucket("frozen", "5/365d"));
    let short_timeout = StoreSettings { timeout: 50 * MILLISECOND, ..settings(&server.url()) };
    let (store, request) =
        (store::open(&short_timeout, Clock::system()).unwrap(), plan_with_fallbacks(&[(counter, Fallback::Allow)]));
    wait_until("a first answer", || !store.apply(&plan(&[bucket("warm", "9/s")], 1)).wait().unwrap().outage);
    server.freeze();
    assert!((0..3).all(|_| store.decide(&request).allowed));
    assert!((0..100).all(|_| store.apply(&request).ready().is_ok_and(|outcome| outcome.unwrap().admitted())));
    assert!(store.status().outage.is_some());
    server.thaw();
    wait_for_recovery(&*store);
    assert_eq!(bare(&server.url(), &Clock::system()).remaining(counter), 5);
}

#[test]
fn an_impatient_caller_is_answered_in_its_own_time_and_opens_no_breaker() {
    let (server, counter) = (Redis::start(), bucket("impatient", "5/365d"));
    let store = bare(&server.url(), &Clock::system());
    let mut short_deadline = plan(&[counter], 1);
    short_deadline.patience = Some(5 * MILLISECOND);
    server.freeze();
    let patient = store.apply(&plan(&[counter], 1));
    assert!((0..5).all(|_| store.apply(&short_deadline).wait().is_err()));
    assert_eq!(store.status().outage, None);
    server.thaw();
    assert!(patient.wait().unwrap().admitted());
    assert_eq!(store.remaining(counter), 4);
}

#[test]
fn a_node_starts_without_redis_and_logs_each_change_once() {
    if let Some(log) = in_own_process() {
        let changes = log.lines().filter(|line| line.contains("redis://127.0.0.1:"));
        let changes: Vec<bool> = changes.map(|line| line.contains("INFO")).collect();
        assert_eq!(changes, [false, true, false, true], "{log}");
        return assert!(log.contains("Connection refused") && !log.contains("secret"), "{log}");
    }
    tracing_subscriber::fmt().init();
    let (mut server, counter) = (Redis::with(&["--requirepass", "secret"]), bucket("late", "5/365d"));
    let url = server.url().replace("//", "//:secret@");
    server.kill();
    let store = store::open(&settings(&url), Clock::system()).unwrap();
    assert_eq!(store.admitted(counter, 2), 2);
    server.restart();
    wait_for_recovery(&*store);
    assert_eq!(store.admitted(counter, 1), 1);
    assert_eq!(bare(&url, &Clock::system()).remaining(counter), 2);
    server.kill();
    assert_eq!(store.admitted(counter, 9), 2);
    server.restart();
    wait_for_recovery(&*store);
}

#[test]
fn a_full_redis_is_an_outage_until_it_has_room() {
    let (fleet, counter) = (Fleet::of(1), counter("full", Algorithm::SlidingLog, "5/hour"));
    let node = &fleet.nodes[0];
    assert_eq!(node.admitted(counter, 2), 2);
    fleet.server.ask(&["config", "set", "maxmemory", "1"]);
    assert_eq!(node.admitted(counter, 2), 2);
    assert!(node.status().outage.unwrap().contains("it is full"));
    fleet.clock.advance(Duration::from_micros(SECOND));
    fleet.server.ask(&["config", "set", "maxmemory", "0"]);
    wait_for_recovery(&**node);
    assert_eq!((node.admitted(counter, 3), fleet.remaining(counter)), (1, 0));
}
