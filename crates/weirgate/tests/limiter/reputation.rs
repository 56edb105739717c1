//! Scores and bans.

use std::sync::Arc;

use weirgate::{
    Adjustment, Client, Clock, Limiter, Policy, SECOND, Settlement,
    store::{MemoryStore, Store},
};

use crate::support::{Harness, START};

fn harness(reputation: &str) -> Harness {
    Harness::new(&format!(
        "{{reputation: {{{reputation}}}, exempt: {{path: /healthz}}, rules: [{{limit: 10/second}}]}}"
    ))
}

#[test]
fn refusals_tighten_limits_until_the_score_decays() {
    let harness = harness("tighten: {5: 0.5x, 20: 0.1x}, decay: 1/s");
    let limit = |pairs| harness.check(pairs).limits[0].limit;
    assert_eq!(harness.admits(14, "user=a"), 10);
    assert_eq!([limit("user=a"), limit("user=a"), limit("user=b")], [10, 5, 10]);
    harness.admits(14, "user=a");
    assert_eq!(limit("user=a cost=0"), 1);
    assert_eq!([2.0, 15.0, 17.0].map(|time| harness.at(time).check("user=a").limits[0].limit), [5, 5, 10]);
}

#[test]
fn bans_grow_and_are_forgotten() {
    let harness = harness("ban_at: 3, ban_for: [1m, 10m], forget_after: 1h");
    for (time, minutes) in [(0.0, 1), (60.0, 10), (660.0, 10), (1260.0 + 3600.0, 1)] {
        assert_eq!(harness.at(time).admits(13, "user=a"), 10);
        let refusal = harness.check("user=a");
        assert_eq!((refusal.status(), refusal.retry_after_ms), (403, Some(minutes * 60_000)));
        assert!(harness.allows("user=b") && harness.allows("user=a path=/healthz"));
    }
    harness.limiter.unban(Client::User("a")).wait().unwrap();
    assert!(harness.at(4862.0).allows("user=a"));
}

#[test]
fn chosen_statuses_raise_a_score() {
    let harness = harness("key: ip, statuses: {401: 5, 5xx: 0}, ban_at: 10");
    for status in [200, 500, 401] {
        harness.settle(&harness.ticket("ip=192.0.2.1"), Settlement::new().status(status));
    }
    harness.hold("ip=192.0.2.1").report(&Settlement::new().status(401));
    assert_eq!(harness.check("ip=192.0.2.1 user=anyone").status(), 403);
}

#[test]
fn no_one_is_blamed_for_a_counter_that_all_share() {
    let harness = Harness::new("{reputation: {ban_at: 2}, rules: [{key: global, limit: 1/hour}]}");
    assert_eq!([(); 5].map(|()| harness.check("user=a").status()), [200, 429, 429, 429, 429]);
    let nameless = self::harness("ban_at: 2");
    assert!((0..30).all(|_| nameless.check("").status() != 403));
}

#[test]
fn an_operator_bans_an_address_or_a_user() {
    let (harness, address) = (Harness::rule("limit: 100/s"), Client::Address("2001:db8::1".parse().unwrap()));
    harness.limiter.ban(address, 60 * SECOND).wait().unwrap();
    harness.limiter.ban(Client::User("42"), 30 * SECOND).wait().unwrap();
    let waits =
        || ["ip=2001:db8::2 user=ann", "user=42", "user=ann"].map(|pairs| harness.check(pairs).retry_after_ms.unwrap());
    assert_eq!(waits(), [60_000, 30_000, 0]);
    harness.limiter.unban(address).wait().unwrap();
    assert_eq!(waits(), [0, 30_000, 0]);
    harness.at(30.0);
    assert_eq!(waits(), [0, 0, 0]);
}

#[test]
fn bans_scores_and_overrides_reach_other_nodes_through_the_store() {
    let clock = Clock::manual(START);
    let store: Arc<dyn Store> = Arc::new(MemoryStore::new(clock.clone(), 1 << 24));
    let node = || {
        let policy = Policy::parse("{reputation: {ban_at: 4}, rules: [{limit: 1/hour}]}").unwrap();
        Harness {
            limiter: Limiter::builder(policy).store(store.clone()).clock(clock.clone()).build().unwrap(),
            clock: clock.clone(),
        }
    };
    let (first, second) = (node(), node());
    assert_eq!(
        [&first, &second, &first, &second, &first].map(|harness| harness.check("user=a").status()),
        [200, 429, 429, 429, 429]
    );
    first.limiter.set_override("default", "b", Adjustment::Unlimited, None).wait().unwrap();
    for harness in [second.at(1.0), &node()] {
        assert_eq!((harness.check("user=a").status(), harness.admits(3, "user=b")), (403, 3));
    }
}

#[test]
fn limiters_of_one_runtime_share_bans_and_overrides() {
    let policy = || Policy::from_limit("1/hour").unwrap();
    let first = Limiter::new(policy()).unwrap();
    first.set_override("default", "b", Adjustment::Unlimited, None).wait().unwrap();
    let second = Harness {
        limiter: Limiter::builder(policy()).runtime(first.runtime().clone()).build().unwrap(),
        clock: Clock::system(),
    };
    first.ban(Client::User("a"), 3600 * SECOND).wait().unwrap();
    assert_eq!((second.check("user=a").status(), second.admits(3, "user=b")), (403, 3));
    first.clear_override("default", "b").wait().unwrap();
    drop(first);
    weirgate_testkit::wait_until("the override to go", || !second.allows("user=b"));
}
