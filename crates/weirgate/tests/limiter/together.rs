//! Several requests as one decision.

use weirgate::{Ask, Together};

use crate::support::{Harness, request};

const POLICY: &str =
    "{block: {user: evil}, rules: [{name: own, limit: 5/hour}, {name: all, key: global, limit: 8/hour}]}";

fn ask(harness: &Harness, requests: &[&str], change: impl Fn(&mut Ask<'_>)) -> Together {
    let requests: Vec<_> = requests.iter().map(|pairs| request(pairs)).collect();
    let mut asks: Vec<_> = requests.iter().map(|request| Ask { request, refund: false, limit: None }).collect();
    asks.iter_mut().for_each(change);
    harness.limiter.check_together(&asks, None).wait().unwrap()
}

fn remaining(together: &Together) -> Vec<Vec<(&str, u64)>> {
    let status = |&place: &usize| (together.decision.limits[place].name, together.decision.limits[place].remaining);
    together.limits_of.iter().map(|places| places.iter().map(status).collect()).collect()
}

#[test]
fn a_counter_is_charged_once_and_all_or_nothing() {
    let harness = Harness::new(POLICY);
    let first = ask(&harness, &["user=a", "user=b cost=3", "user=a cost=2"], |_| {});
    assert_eq!(remaining(&first), [[("own", 3), ("all", 5)], [("all", 5), ("own:2", 2)], [("own", 3), ("all", 5)]]);
    let second = ask(&harness, &["user=a", "user=b cost=3"], |_| {});
    assert!(!second.decision.allowed);
    assert_eq!(remaining(&second), remaining(&first)[..2]);
    assert_eq!(ask(&harness, &["user=a", "user=evil"], |_| {}).blocked, Some(1));
}

#[test]
fn an_ask_may_refund_or_bring_its_own_limit() {
    let harness = Harness::new(POLICY);
    assert!(harness.allows("user=a cost=5"));
    assert_eq!(remaining(&ask(&harness, &["user=a cost=2"], |ask| ask.refund = true)), [[("own", 2), ("all", 5)]]);
    assert_eq!(
        remaining(&ask(&harness, &["user=a"], |ask| ask.limit = "50/s".parse().ok())),
        [[("own", 49), ("all", 49)]]
    );
}
