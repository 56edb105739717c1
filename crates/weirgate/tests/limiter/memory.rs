//! The cap on memory.

use weirgate::{Client, Request, SECOND};
use weirgate_testkit::trial::sized;

use crate::support::{ALGORITHMS, Harness};

/// Floods a store with keys that come once, and checks that no one is forgiven.
fn flood(rule: &str, cap: u64, keys: u64) {
    let harness = Harness::new(&format!("{{max_memory: {cap}, rules: [{{{rule}}}]}}"));
    let throttled: Vec<String> = (0..200).map(|user| format!("user=throttled-{user}")).collect();
    assert!(throttled.iter().all(|pairs| (1..10).contains(&harness.admits(10, pairs))));
    harness.limiter.ban(Client::User("banned"), 3600 * SECOND).wait().unwrap();
    for user in 0..keys {
        assert!(harness.limiter.check(&Request::new().with("user", user)).wait().unwrap().allowed);
        if user % 5000 == 0 {
            assert!(harness.limiter.store().status().bytes.unwrap() <= cap, "{rule}");
        }
    }
    assert!(harness.limiter.store().status().evicted > keys / 4, "{rule}");
    assert!(throttled.iter().all(|pairs| !harness.allows(pairs)), "{rule}");
    assert_eq!(harness.check("user=banned").status(), 403);
    assert!((1..10).contains(&harness.admits(10, "user=newcomer")), "{rule}");
}

fn rules() -> impl Iterator<Item = String> {
    ALGORITHMS
        .into_iter()
        .map(|algorithm| format!("algorithm: {algorithm}, limit: 5/hour"))
        .chain(["concurrency: 5".into()])
}

#[test]
fn a_flood_of_new_keys_forgives_no_one() {
    rules().for_each(|rule| flood(&rule, 1_000_000, 40_000));
}

#[test]
fn at_the_cap_those_who_have_used_least_go_first() {
    let harness = Harness::new("{max_memory: 1 MB, rules: [{limit: 100/hour}]}");
    assert!((0..200).all(|user| harness.allows(&format!("user=heavy-{user} cost=60"))));
    assert!((0..60_000).all(|user| harness.allows(&format!("user={user}"))));
    assert!((0..200).all(|user| harness.peek_remaining(&format!("user=heavy-{user} cost=0")) == 40));
}

#[test]
fn newcomers_are_counted_when_every_key_has_been_refused() {
    let harness = Harness::new("{max_memory: 1 MB, rules: [{limit: 1/hour}]}");
    assert!((0..40_000).all(|user| harness.admits(2, &format!("user={user}")) == 1));
    assert!(harness.limiter.store().status().bytes.unwrap() <= 1_000_000);
}

#[test]
#[ignore = "a trial: run scripts/trials"]
fn trial_ten_million_keys_against_32_mb() {
    let peak_bytes = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024
    };
    // Each rule has a process of its own, as the allocator keeps what an earlier store has freed.
    let Ok(rule) = std::env::var("TRIAL_RULE") else {
        return rules().for_each(|rule| {
            let mut trial = std::process::Command::new(std::env::current_exe().unwrap());
            trial.args(["--ignored", "--nocapture", "trial_ten_million"]).env("TRIAL_RULE", &rule);
            assert!(trial.status().unwrap().success(), "{rule}");
        });
    };
    let before = peak_bytes();
    let (cap, keys) = sized((32_000_000, 10_000_000), (1_000_000, 40_000));
    flood(&rule, cap, keys);
    let grown = peak_bytes() - before;
    println!("{rule}: the process has grown by at most {} MB", grown / 1_000_000);
    // The growth includes the pages of code that have run, and a debug build has many.
    assert!(grown < cap + sized(16_000_000, 40_000_000), "{rule}");
}
