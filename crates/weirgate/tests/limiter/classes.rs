//! The hierarchical token bucket.

use crate::support::Harness;

const TREE: &str = "key: global, limit: 1000/s, classes: [
    {name: paid, match: {tier: [gold, silver]}, limit: 700/s, ceiling: 1000/s, classes: [
        {name: gold, match: {tier: gold}, limit: 500/s, ceiling: 900/s},
        {name: silver, limit: 200/s, ceiling: 1000/s}]},
    {name: free, match: {tier: free}, limit: 200/s, ceiling: 600/s},
    {name: capped, match: {tier: capped}, limit: 100/s}]";

/// What each tier gets in a second, when all ask for far more than there is. The first bursts are not counted.
fn shares<const N: usize>(tiers: [&str; N]) -> [f64; N] {
    let (harness, mut admitted) = (Harness::rule(TREE), [0.0; N]);
    let requests = tiers.map(|tier| format!("tier={tier} cost=5"));
    for step in 0..4000 {
        harness.pass(5);
        for (pairs, admitted) in requests.iter().zip(&mut admitted) {
            let count = harness.admits(2, pairs);
            *admitted += if step >= 2000 { count as f64 * 5.0 / 10.0 } else { 0.0 };
        }
    }
    admitted
}

fn assert_within_2_percent<const N: usize>(tiers: [&str; N], expected: [f64; N]) {
    let got = shares(tiers);
    assert!(
        got.iter().zip(expected).all(|(got, expected)| (got - expected).abs() <= expected * 0.02),
        "{tiers:?}: {got:?}"
    );
}

#[test]
fn under_overload_each_class_gets_its_guarantee() {
    assert_within_2_percent(["gold", "silver", "free", "capped"], [500.0, 200.0, 200.0, 100.0]);
    assert_within_2_percent(["capped", "free", "silver", "gold"], [100.0, 200.0, 200.0, 500.0]);
}

#[test]
fn idle_capacity_is_lent_up_to_the_ceiling() {
    for (tier, ceiling) in [("gold", 900.0), ("silver", 1000.0), ("free", 600.0), ("capped", 100.0)] {
        assert_within_2_percent([tier], [ceiling]);
    }
}

#[test]
fn a_sibling_borrows_before_a_stranger() {
    assert_within_2_percent(["free", "capped", "silver"], [200.0, 100.0, 700.0]);
}

#[test]
fn a_request_of_no_class_can_only_borrow() {
    assert_within_2_percent(["other"], [1000.0]);
    assert_within_2_percent(["other", "gold", "silver", "free", "capped"], [0.0, 500.0, 200.0, 200.0, 100.0]);
}
