//! Which nodes share a limit, and what a node hands back when it goes.

use std::{sync::Arc, time::Duration};

use tempfile::TempDir;
use weirgate::{
    Algorithm, Clock, Counter, Limiter, Policy, Request, SECOND,
    store::{self, RecordKind, Store, StoreSettings, namespace_id},
};
use weirgate_testkit::{Process, redis::Redis, wait_until};

use crate::{relay::Relay, support::*};

fn listed(url: &str, clock: &Clock) -> usize {
    bare(url, clock).list(RecordKind::Node, None).wait().unwrap().unwrap().records.len()
}

fn limiter(namespace: &str, store: &Arc<dyn Store>) -> Limiter {
    let policy = Policy::parse(&format!("{{namespace: {namespace}, rules: [{{limit: 120/365d}}]}}")).unwrap();
    Limiter::builder(policy).store(store.clone()).build().unwrap()
}

fn admitted(limiter: &Limiter, user: &str) -> usize {
    (0..130).filter(|_| limiter.check(&Request::new().with("user", user)).wait().unwrap().allowed).count()
}

#[test]
fn only_the_nodes_of_a_counters_namespace_share_it() {
    let fleet = Fleet::of(4);
    let shop = [0, 1].map(|index| limiter("shop", &fleet.nodes[index]));
    let blog = [0, 2, 3].map(|index| limiter("blog", &fleet.nodes[index]));
    (0..2).for_each(|_| fleet.tick());
    fleet.cut();
    assert_eq!([admitted(&shop[0], "ann"), admitted(&blog[0], "ann"), admitted(&blog[2], "ann")], [60, 40, 40]);
}

#[test]
fn a_node_follows_its_policy_to_another_namespace() {
    let fleet = Fleet::of(2);
    let limiters = [0, 1].map(|index| limiter("shop", &fleet.nodes[index]));
    limiters[1].replace(Policy::parse("{namespace: blog, rules: [{limit: 120/365d}]}").unwrap()).unwrap();
    limiters[1].tick();
    (0..6).for_each(|_| fleet.tick());
    fleet.cut();
    assert_eq!(admitted(&limiters[0], "ann"), 120);
}

#[test]
fn a_node_of_the_first_release_counts_in_every_namespace() {
    let fleet = Fleet::of(1);
    let shop = limiter("shop", &fleet.nodes[0]);
    bare(&fleet.server.url(), &fleet.clock).put(RecordKind::Node, 7, &[], 4 * SECOND).wait().unwrap();
    fleet.tick();
    fleet.cut();
    assert_eq!(admitted(&shop, "ann"), 60);
}

#[test]
fn a_node_that_starts_in_an_outage_takes_the_share_that_it_last_had() {
    let (fleet, folder) = (Fleet::of(3), TempDir::new().unwrap());
    let relay = Relay::to(&fleet.server);
    let start = |state_folder: &std::path::Path| {
        let settings = StoreSettings { state_folder: Some(state_folder.into()), ..settings(&relay.url()) };
        let node = store::open(&settings, fleet.clock.clone()).unwrap();
        (node.join(namespace_id("")), node)
    };
    drop(start(folder.path()));
    relay.cut();
    let counter = bucket("restart", "100/365d");
    assert_eq!(start(folder.path()).1.admitted(counter, 100), 25);
    assert_eq!(start("/dev/null/nowhere".as_ref()).1.admitted(counter, 110), 100);
}

#[test]
fn a_forked_child_neither_spends_nor_repays_what_its_parent_holds() {
    if in_own_process().is_some() {
        return;
    }
    let (mut fleet, owed) = (Fleet::of(2), bucket("owed", "100/365d"));
    let leased = Counter { lease: true, ..bucket("leased", "100000/365d") };
    fleet.relays[1].cut();
    wait_for_outage(&*fleet.nodes[1]);
    assert_eq!((fleet.nodes[0].admitted(leased, 100), fleet.nodes[1].admitted(owed, 10)), (100, 10));
    fleet.reconnect();
    let before = fleet.nodes[0].remaining(leased);
    assert!(before < 100_000 - 100);
    assert!(in_fork(|| {
        let admitted = fleet.nodes[0].admitted(leased, 5) + fleet.nodes[1].admitted(owed, 1);
        fleet.nodes.clear();
        admitted == 6
    }));
    assert_eq!([leased, owed].map(|counter| fleet.remaining(counter)), [before - 5, 99]);
    assert_eq!(listed(&fleet.server.url(), &fleet.clock), 2);
    fleet.nodes.clear();
    assert_eq!([leased, owed].map(|counter| fleet.remaining(counter)), [100_000 - 105, 89]);
}

#[test]
fn closing_waits_only_so_long_for_a_redis_that_is_frozen() {
    let (fleet, counter) = (Fleet::of(1), Counter { sync: 60_000_000, ..bucket("frozen", "1000/365d") });
    assert_eq!(fleet.nodes[0].admitted(counter, 10), 10);
    fleet.relays[0].hold_calls(true);
    let start = Clock::system().now();
    fleet.nodes[0].close();
    assert!(Clock::system().now() - start < 20 * SECOND);
    fleet.relays[0].hold_calls(false);
    wait_until("the report", || fleet.remaining(counter) == 990);
}

#[test]
fn a_process_that_exits_hands_everything_back() {
    let policy = |url: &str| {
        let rules = "[{name: slots, match: {path: /slow}, concurrency: 3},
            {name: leased, match: {path: /hot}, limit: 100000/365d, lease: true},
            {name: synced, match: {path: /far}, limit: 100000/365d, sync: 60s}]";
        Policy::parse(&format!("{{store: '{url}', store_timeout: 30s, rules: {rules}}}")).unwrap()
    };
    let request = |path| Request::new().with("user", "ann").with("path", path);
    if let Some(url) = child_task() {
        let limiter = Limiter::new(policy(&url)).unwrap();
        for (path, count) in [("/slow", 3), ("/hot", 100), ("/far", 100)] {
            (0..count).for_each(|_| std::mem::forget(limiter.admit(&request(path)).wait().unwrap()));
        }
        std::process::exit(0);
    }
    let (server, folder) = (Redis::start(), TempDir::new().unwrap());
    for url in [server.url(), file_url(&folder)] {
        finish(Process::spawn(&mut child(&url)));
        let limiter = Limiter::new(policy(&url)).unwrap();
        assert_eq!(limiter.store().list(RecordKind::Node, None).wait().unwrap().unwrap().records.len(), 1);
        let left = |path| limiter.check(&request(path)).wait().unwrap().limits[0].remaining + 1;
        assert_eq!(["/slow", "/hot", "/far"].map(left), [3, 99_900, 99_900], "{url}");
    }
}

#[test]
fn slots_refunds_and_resets_of_an_outage_take_effect_on_recovery() {
    let fleet = Fleet::of(1);
    let (node, slots) = (&*fleet.nodes[0], counter("slots", Algorithm::Concurrency, "10/hour"));
    let (slot, refunded, reset) =
        (|holder| Counter { holder, ..slots }, bucket("a", "10/365d"), bucket("b", "10/365d"));
    (1..=3).for_each(|holder| drop(node.decide(&plan(&[slot(holder), refunded, reset], 1))));
    fleet.clock.advance(Duration::from_millis(1));

    // Nobody waits for this one, and it fails only after it has been sent.
    fleet.relays[0].hold_calls(true);
    drop(node.apply(&forced(slot(1), -1)));
    fleet.cut();
    fleet.relays[0].hold_calls(false);
    node.decide(&forced(slot(2), -1));
    (4..=5).for_each(|holder| drop(node.decide(&plan(&[slot(holder), refunded, reset], 1))));
    node.decide(&forced(slot(4), -1));
    node.decide(&forced(Counter { charged_at: Some(START), ..refunded }, -3));
    node.decide(&forced(reset, weirgate_core::RESET));
    node.check(reset);

    fleet.reconnect();
    fleet.tick();
    assert_eq!([slots, refunded, reset].map(|counter| fleet.remaining(counter)), [8, 8, 9]);
}
