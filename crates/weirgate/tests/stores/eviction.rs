//! What the memory store and the file store give up at their cap.

use std::{fs, sync::Arc};

use tempfile::TempDir;
use weirgate::{
    Algorithm, Clock, Counter, Label, SECOND,
    store::{self, RecordKind, Store, StoreSettings},
};
use weirgate_testkit::trial::sized;

use crate::{file::print_log, support::*};

/// What the file has beyond its cap: its header, and the free rows that its shards keep.
const FILE_OVERHEAD: usize = 2_500_000;

fn on_both_stores(cap: usize, test: impl Fn(Arc<dyn Store>)) {
    let folder = TempDir::new().unwrap();
    for url in ["memory".into(), file_url(&folder)] {
        println!("on {url}");
        test(store::open(&StoreSettings { max_memory: cap, ..settings(&url) }, Clock::manual(START)).unwrap());
    }
    let length = fs::metadata(folder.path().join("table")).unwrap().len() as usize;
    assert!(length <= cap + FILE_OVERHEAD, "the file has {length} bytes");
}

/// One-off keys against a cap: the throttled, the heavy and the banned are remembered, and newcomers are counted.
fn survive_flood(algorithm: Algorithm, keys: usize, cap: usize) {
    on_both_stores(cap, |store| {
        let named = |name: &str| counter(name, algorithm, "5/hour");
        assert_eq!((store.admitted(named("throttled"), 6), store.admitted(named("heavy"), 4)), (5, 4));
        store.put(RecordKind::Ban, 1, b"banned", 60 * SECOND).wait().unwrap();
        assert!((0..keys).all(|index| store.check(named(&index.to_string())).allowed));
        assert_eq!(["throttled", "heavy", "newcomer"].map(|name| store.admitted(named(name), 6)), [0, 1, 5]);
        assert!(store.get(RecordKind::Ban, 1).wait().unwrap().is_some());
        let status = store.status();
        assert!(status.evicted > 0 && status.keys > Some(cap as u64 / 1500), "{algorithm:?}: {status:?}");
    });
}

#[test]
fn a_flood_stays_within_the_cap_and_forgives_nobody() {
    survive_flood(Algorithm::TokenBucket, 20_000, 500_000);
    survive_flood(Algorithm::SlidingLog, 8_000, 500_000);
    survive_flood(Algorithm::Concurrency, 6_000, 1_000_000);
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_a_flood_against_the_file_stores_cap() {
    let (keys, cap) = sized((1_200_000, 32_000_000), (20_000, 500_000));
    for algorithm in Algorithm::ALL {
        survive_flood(algorithm, keys, cap);
        println!("{algorithm:?} held");
    }
}

/// Customers have used far less of their quota than each address has of its limit, and were never refused.
fn flood_one_rule(algorithm: Algorithm, customers: usize, addresses: usize, cap: usize) {
    const LOGIN: Label = Label { name: "login", ..Label::DEFAULT };
    const PLAN: Label = Label { name: "plan", ..Label::DEFAULT };
    let customer =
        |id: usize| Counter { label: &PLAN, ..counter(&id.to_string(), Algorithm::FixedWindow, "10000/month") };
    let address = |id: usize| Counter { label: &LOGIN, ..counter(&format!("ip {id}"), algorithm, "5/hour") };
    on_both_stores(cap, |store| {
        assert!((0..customers).all(|id| store.check(customer(id)).allowed));
        assert_eq!(store.admitted(address(0), 6), 5);
        assert!((1..addresses).all(|id| store.check(address(id)).allowed));
        assert!(store.status().evicted > 0);
        assert_eq!((0..customers).filter(|id| store.remaining(customer(*id)) != 9999).count(), 0);
        assert!(!store.check(address(0)).allowed);
    });
}

#[test]
fn a_flood_under_one_rule_takes_nothing_from_another_and_is_logged() {
    if let Some(log) = in_own_process() {
        let lines: Vec<_> = log.lines().filter(|line| line.contains("is at `max_memory`")).collect();
        return assert!(lines.len() == 4 && lines.iter().all(|line| line.contains("mostly of `login`")), "{log}");
    }
    print_log();
    flood_one_rule(Algorithm::TokenBucket, 1500, 40_000, 1_000_000);
    flood_one_rule(Algorithm::SlidingLog, 1500, 15_000, 1_000_000);
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_millions_of_logins_at_the_default_cap() {
    let scale = sized(1, 256);
    for (algorithm, addresses) in [(Algorithm::TokenBucket, 8_000_000), (Algorithm::SlidingLog, 2_500_000)] {
        flood_one_rule(algorithm, sized(500_000, 1_000), addresses / scale, 256_000_000 / scale);
    }
}

#[test]
fn operators_records_are_never_evicted_and_past_their_share_are_refused() {
    on_both_stores(1_000_000, |store| {
        let put = |kind, id: usize, hours: u64| store.put(kind, key(&id.to_string()), &[0; 110], hours * 3600 * SECOND);
        let kind_of = |id: usize| [RecordKind::Ban, RecordKind::Override][id % 2];
        let kept = (0..100_000).take_while(|id| put(kind_of(*id), *id, 12).wait().is_ok()).count();
        assert!((900..1500).contains(&kept), "{kept}");
        assert!(put(RecordKind::Ban, kept, 12).wait().unwrap_err().0.contains("`max_memory`"));
        assert_eq!((put(RecordKind::Ban, 0, 12).wait(), store.status().outage), (Ok(()), None));

        for id in 0..30_000 {
            put(RecordKind::Reputation, id, 24).wait().unwrap();
            store.check(bucket(&id.to_string(), "5/hour"));
        }
        let has = |kind, id: usize| store.get(kind, key(&id.to_string())).wait().unwrap().is_some();
        assert!((0..kept).all(|id| has(kind_of(id), id)) && has(RecordKind::Reputation, 29_999));
        assert!(store.status().bytes < Some(1_010_000) && store.status().keys > Some(2000));

        store.take(RecordKind::Ban, key("0")).wait().unwrap();
        assert_eq!(put(RecordKind::Ban, kept, 12).wait(), Ok(()));
    });
}
