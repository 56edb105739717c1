//! Tokens taken in advance.

use std::time::Duration;

use weirgate::{Algorithm, Counter, store::Store};
use weirgate_core::RESET;

use crate::support::*;

const LEASABLE: [Algorithm; 2] = [Algorithm::TokenBucket, Algorithm::FixedWindow];

fn leased(name: &str, algorithm: Algorithm, rate: &str) -> Counter {
    Counter { lease: true, ..counter(name, algorithm, rate) }
}

/// Checks `tries` times, and then waits for a top-up that may be on its way.
fn burst(node: &dyn Store, counter: Counter, tries: usize) -> usize {
    let admitted = node.admitted(counter, tries);
    node.remaining(counter);
    admitted
}

#[test]
fn a_hot_key_seldom_reaches_redis() {
    let fleet = Fleet::of(4);
    for algorithm in LEASABLE {
        let (counter, before) = (leased("hot", algorithm, "1000000/hour"), fleet.server.script_calls());
        assert!(fleet.nodes.iter().all(|node| node.admitted(counter, 10_000) == 10_000));
        assert!(fleet.server.script_calls() - before < 400, "{algorithm:?}");
    }
}

#[test]
fn a_flood_gets_what_the_limit_allows_and_no_more() {
    for (algorithm, exact) in [(Algorithm::TokenBucket, 2000 + 3 * 2000 - 40), (Algorithm::FixedWindow, 3 * 2000)] {
        let (fleet, counter, mut admitted) = (Fleet::of(4), leased("flood", algorithm, "2000/s"), 0);
        for step in 0..150 {
            fleet.clock.set(START + step * 20_000);
            admitted += fleet.nodes.iter().map(|node| burst(&**node, counter, 40)).sum::<usize>();
            fleet.nodes.iter().for_each(|node| node.maintain());
        }
        // A top-up that came too late for its burst is spent here.
        admitted += fleet.nodes.iter().map(|node| node.admitted(counter, 50)).sum::<usize>();
        assert!((exact * 98 / 100..=exact).contains(&admitted), "{algorithm:?} admitted {admitted} of {exact}");
    }
}

#[test]
fn nodes_hold_at_most_a_tenth_and_hand_back_what_they_do_not_use() {
    let fleet = Fleet::of(4);
    for algorithm in LEASABLE {
        let counter = leased("idle", algorithm, "4000/365d");
        assert!(fleet.nodes.iter().all(|node| burst(&**node, counter, 510) == 510));
        let held = 4000 - 4 * 510 - fleet.remaining(counter);
        assert!((1..=400).contains(&held), "{algorithm:?} holds {held}");
        fleet.tick();
        assert_eq!(fleet.remaining(counter), 4000 - 4 * 510, "{algorithm:?}");
    }
}

#[test]
fn a_lease_follows_demand_and_returns_when_its_node_stops() {
    let (mut fleet, counter) = (Fleet::of(2), leased("demand", Algorithm::TokenBucket, "1000000/365d"));
    assert_eq!(burst(&*fleet.nodes[0], counter, 5), 5);
    assert_eq!(fleet.remaining(counter), 1_000_000 - 5);
    assert_eq!(burst(&*fleet.nodes[0], counter, 95), 95);
    assert!((1..=100).contains(&(1_000_000 - 100 - fleet.remaining(counter))));
    fleet.nodes.clear();
    assert_eq!(fleet.remaining(counter), 1_000_000 - 100);
}

#[test]
fn a_lease_ends_with_its_window() {
    let (fleet, counter) = (Fleet::of(2), leased("edge", Algorithm::FixedWindow, "1000/s"));
    fleet.clock.advance(Duration::from_millis(999));
    assert_eq!(burst(&*fleet.nodes[0], counter, 100), 100);
    fleet.clock.advance(Duration::from_millis(1));
    assert_eq!(fleet.nodes[1].admitted(Counter { lease: false, ..counter }, 1001), 1000);
    assert_eq!(fleet.nodes[0].admitted(counter, 100), 0);
}

#[test]
fn a_lease_that_is_handed_back_does_not_bring_back_an_old_limit() {
    let (fleet, counter) = (Fleet::of(1), leased("tier", Algorithm::TokenBucket, "1000/365d"));
    let raised = Counter { limit: counter.limit.scaled("100x".parse().unwrap()), ..counter };
    assert_eq!(burst(&*fleet.nodes[0], counter, 20) + burst(&*fleet.nodes[0], raised, 2000), 2020);
    fleet.tick();
    assert_eq!(fleet.remaining(raised), 100_000 - 2020);
}

#[test]
fn a_small_limit_stays_exact() {
    let (fleet, counter) = (Fleet::of(2), leased("small", Algorithm::TokenBucket, "1/30s"));
    let call = |index: usize| {
        fleet.clock.advance(Duration::from_millis(100));
        fleet.nodes[index % 2].admitted(counter, 1)
    };
    assert_eq!((0..30).map(call).sum::<usize>(), 1);
}

#[test]
fn a_refusal_by_another_rule_spends_no_lease() {
    let fleet = Fleet::of(1);
    let (node, site) = (&fleet.nodes[0], leased("site", Algorithm::FixedWindow, "10000/365d"));
    assert_eq!(burst(&**node, site, 100), 100);
    let both = plan(&[site, bucket("user", "2/hour")], 1);
    assert_eq!((0..50).filter(|_| node.decide(&both).allowed).count(), 2);
    fleet.tick();
    assert_eq!(fleet.remaining(site), 10_000 - 102);
}

#[test]
fn a_reset_ends_a_nodes_own_refusals() {
    let (fleet, counter) = (Fleet::of(1), leased("reset", Algorithm::FixedWindow, "200/365d"));
    let node = &*fleet.nodes[0];
    assert_eq!((0..30).map(|_| burst(node, counter, 10)).sum::<usize>(), 200);
    node.decide(&forced(counter, RESET));
    assert!(node.check(counter).allowed);
}
