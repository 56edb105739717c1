//! One healthy Redis server.

use weirgate::{
    Algorithm, Clock, Counter, MILLISECOND, SECOND,
    store::{self, RecordKind, RedisStore, Store, StoreSettings},
};
use weirgate_testkit::{redis::Redis, wait_until};

use crate::support::*;

#[test]
fn concurrent_plans_share_script_calls() {
    let server = Redis::start();
    let (store, counter) = (bare(&server.url(), &Clock::system()), bucket("hot", "700/365d"));
    store.check(counter);
    let before = server.script_calls();
    server.freeze();
    let replies: Vec<_> = (0..1000).map(|_| store.apply(&plan(&[counter], 1))).collect();
    server.thaw();
    let admitted: Vec<bool> = replies.into_iter().map(|reply| reply.wait().unwrap().admitted()).collect();
    assert_eq!(admitted, [vec![true; 699], vec![false; 301]].concat());
    assert!(server.script_calls() - before <= 100);
}

#[test]
fn a_plan_may_have_thousands_of_counters() {
    let rig = Rig::redis();
    let counters: Vec<Counter> = (0..9000).map(|index| bucket(&index.to_string(), "1/hour")).collect();
    assert_eq!([(); 2].map(|()| rig.store.apply(&plan(&counters, 1)).wait().unwrap().admitted()), [true, false]);
    assert_eq!(rig.store.status().errors, 0);
}

#[test]
fn a_flood_from_a_refused_key_stays_on_its_node() {
    let fleet = Fleet::of(2);
    for algorithm in RATE_ALGORITHMS {
        let (node, counter) = (&fleet.nodes[0], counter("flood", algorithm, "2/hour"));
        assert_eq!(node.admitted(counter, 2), 2);
        let (first, before) = (node.check(counter), fleet.server.script_calls());
        assert!((0..1000).all(|_| node.check(counter) == first));
        assert_eq!(fleet.server.script_calls(), before, "{algorithm:?}");

        // A node sees its own refund at once, and another's within a second.
        drop(node.apply(&forced(counter, -1)));
        assert_eq!(node.admitted(counter, 2), 1);
        fleet.nodes[1].decide(&forced(counter, -1));
        fleet.tick();
        assert_eq!(node.admitted(counter, 2), 1, "{algorithm:?}");
    }
}

#[test]
fn a_bucket_with_more_use_than_any_can_hold_is_an_error() {
    let server = Redis::start();
    let (store, counter) = (bare(&server.url(), &Clock::manual(START)), bucket("damaged", "100/30d"));
    store.check(counter);
    let value = format!("struct.pack('<Bdddddddddddddd', 1, 1, 0, {START}, 100, 100, 1, 2^53, 2^53, 1, 0, 0, 0, 0, 0)");
    server.ask(&["eval", &format!("redis.call('set', redis.call('keys', 'weirgate:{{*')[1], {value})"), "0"]);
    assert!(store.apply(&plan(&[counter], 1)).wait().unwrap_err().0.contains("malformed"));
    assert!(store.check(bucket("sound", "100/30d")).allowed);
}

#[test]
fn a_flush_of_the_scripts_goes_unnoticed() {
    let server = Redis::start();
    let (store, counter) = (bare(&server.url(), &Clock::system()), bucket("flush", "3/hour"));
    assert_eq!(store.admitted(counter, 2), 2);
    server.ask(&["script", "flush"]);
    assert_eq!(store.admitted(counter, 2), 1);
    store.put(RecordKind::Ban, 1, b"", SECOND).wait().unwrap();
    assert_eq!(store.status().errors, 0);
}

#[test]
fn every_key_has_the_prefix_and_lives_as_long_as_it_is_needed() {
    let server = Redis::start();
    let prefixed = StoreSettings { prefix: Some("shop:".into()), ..settings(&format!("{}/3", server.url())) };
    let (store, clock) = (RedisStore::open(&prefixed, Clock::system()).unwrap(), Clock::system());
    let mut needed = Vec::new();
    for (algorithm, cost) in Algorithm::ALL.into_iter().flat_map(|algorithm| [1, 3, 11].map(|cost| (algorithm, cost))) {
        let counter = counter(&cost.to_string(), algorithm, "10/365d");
        let outcome = store.apply(&plan(&[counter], cost)).wait().unwrap();
        let clears_at = outcome.now + outcome.readings[0].reset(&counter.limit, outcome.now);
        needed.push((format!("{:032x}", counter.key), outcome.admitted().then_some(clears_at)));
    }
    for (key, clears_at) in needed {
        let expiry: i64 =
            server.ask(&["-n", "3", "pexpiretime", &format!("shop:{{{}}}{}", &key[..4], &key[4..])]).parse().unwrap();
        let Some(clears_at) = clears_at else {
            assert_eq!(expiry, -2);
            continue;
        };
        assert!(
            (clears_at..clears_at + 60 * SECOND).contains(&(expiry as u64 * MILLISECOND)),
            "{key} at {}",
            clock.now()
        );
    }
    assert!(server.ask(&["-n", "3", "keys", "*"]).lines().all(|key| key.starts_with("shop:")));
}

#[test]
fn nothing_is_left_once_everything_has_recovered() {
    let server = Redis::start();
    let store = store::open(&settings(&server.url()), Clock::system()).unwrap();
    for algorithm in Algorithm::ALL {
        assert!(store.check(counter("brief", algorithm, "10/100ms")).allowed);
    }
    for kind in [RecordKind::Note, RecordKind::Ban] {
        store.put(kind, 1, b"brief", 100 * MILLISECOND).wait().unwrap();
    }
    wait_until("the keys to expire", || {
        // A ban has no TTL. It is swept when any node asks for changes.
        store.changes(RecordKind::Ban, &store::Cursor::default()).wait().unwrap();
        server.ask(&["keys", "*"]).is_empty()
    });
}

#[test]
fn a_forked_child_makes_its_own_connection() {
    if in_own_process().is_some() {
        return;
    }
    let server = Redis::start();
    let (store, counter) = (store::open(&settings(&server.url()), Clock::system()).unwrap(), bucket("fork", "9/hour"));
    assert_eq!(store.admitted(counter, 3), 3);
    assert!(in_fork(|| store.admitted(counter, 3) == 3));
    assert_eq!((store.admitted(counter, 4), store.status().errors), (3, 0));
}
