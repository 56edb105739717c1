//! Redis with a `maxmemory-policy` that evicts.

use std::time::Duration;

use weirgate::{
    Adjustment, Algorithm, Client, Clock, Counter, Limiter, Policy, Request, SECOND,
    store::{self, Store},
};
use weirgate_testkit::{
    redis::{Cluster, Redis},
    wait_until,
};

use crate::{
    redis_changes::{OLD_ACL, connect, info, url_with_acl},
    relay::Relay,
    support::*,
};

const DAY: u64 = 86_400 * SECOND;

fn server(policy: &str) -> Redis {
    Redis::with(&["--maxmemory", "4mb", "--maxmemory-policy", policy])
}

fn node(policy: &str, url: &str, clock: &Clock) -> Limiter {
    let store = store::open(&settings(url), clock.clone()).unwrap();
    Limiter::builder(Policy::parse(policy).unwrap()).store(store).clock(clock.clone()).build().unwrap()
}

fn request(pairs: &str) -> Request<'_> {
    pairs.split_whitespace().map(|pair| pair.split_once('=').unwrap()).collect()
}

/// Writes keys that outlast every counter, until Redis has evicted several times as many as it holds.
fn flood(server: &Redis) {
    let mut commands = redis::pipe();
    for number in 0..40_000 {
        commands.set_ex(format!("flood:{number}"), vec![0_u8; 1000], 1000 * 86_400).ignore();
        if number % 100 == 99 {
            std::mem::take(&mut commands).exec(&mut connect(server)).unwrap();
        }
    }
    assert!(info(server, "evicted_keys") > 30_000);
}

/// The TTL of each counter, in order.
fn counter_ttls(server: &Redis) -> Vec<i64> {
    let keys = server.ask(&["keys", &format!("weirgate:{{????}}{}", "[0-9a-f]".repeat(28))]);
    let mut ttls: Vec<i64> = keys.lines().map(|key| server.ask(&["ttl", key]).parse().unwrap()).collect();
    ttls.sort_unstable();
    ttls
}

fn durable(name: &str, algorithm: Algorithm) -> Counter {
    Counter { durable: true, ..counter(name, algorithm, "10/24h") }
}

#[test]
fn bans_overrides_and_quotas_survive_a_flood_which_is_shown() {
    if let Some(log) = in_own_process() {
        assert_eq!(log.matches("has evicted").count(), 4, "{log}");
        return;
    }
    tracing_subscriber::fmt().init();
    const POLICY: &str = "
rules:
  - {name: month, limit: 3/month}
  - {name: bucket, limit: 3/24h}
  - {name: log, limit: 3/7d, algorithm: sliding_log}";
    for policy in ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"] {
        let (server, clock) = (server(policy), Clock::manual(START));
        let relay = Relay::to(&server);
        let first = node(POLICY, &relay.url(), &clock);
        assert!((0..2).all(|_| first.check(&request("user=ann")).wait().unwrap().allowed));
        first.ban(Client::User("bob"), DAY).wait().unwrap();
        first.set_override("month", "cy", Adjustment::parse(&["2x"]).unwrap(), Some(DAY)).wait().unwrap();
        flood(&server);

        let second = node(POLICY, &server.url(), &clock);
        let left = |pairs| {
            let rules = second.inspect(&request(pairs), None).wait().unwrap().rules;
            rules.iter().map(|rule| rule.limits[0].remaining).collect::<Vec<_>>()
        };
        assert_eq!((left("user=ann"), left("user=cy")), (vec![1, 1, 1], vec![6, 3, 3]), "{policy}");
        assert!(!second.check(&request("user=bob")).wait().unwrap().allowed);
        drop(second);
        wait_until("the evictions to show", || {
            first.tick();
            first.snapshot().store.evicted > 30_000
        });
        assert!(!first.metrics().contains("weirgate_store_evictions_total 0"));
    }
}

#[test]
fn only_long_quotas_that_no_stranger_can_multiply_lose_their_ttl() {
    let (server, clock) = (server("volatile-lru"), Clock::manual(START));
    for (rule, pairs, is_kept) in [
        ("limit: 9/month", "user=ann", true),
        ("limit: 9/day, key: org", "user=ann org=acme", true),
        ("limit: 9/day, key: [user, tier]", "user=ann", true),
        ("limit: 9/year, key: global", "", true),
        ("limit: 9/month, estimate: 1", "user=ann", true),
        ("limit: 9/hour", "user=ann", false),
        ("limit: 9/month", "ip=192.0.2.1", false),
        ("limit: 9/month, key: ip", "user=ann ip=192.0.2.1", false),
        ("limit: 9/month, key: org", "org=acme", false),
        ("limit: 9/month, key: org", "user=ann ip=192.0.2.1", false),
        ("limit: 9/month, key: [user, path]", "user=ann path=/x", false),
        ("limit: 9/month, key: header.x-key", "user=ann header.x-key=made-up", false),
        ("limit: 9/month, key: session", "user=ann session=new", false),
        ("limit: 9/day, count: failures", "user=made-up", false),
        ("limit: 9/day, clear_on_success: true", "user=made-up", false),
    ] {
        server.ask(&["flushall"]);
        let node = node(&format!("attributes: [org]\nrules: [{{{rule}}}]"), &server.url(), &clock);
        let ticket = node.check(&request(pairs)).wait().unwrap().ticket;
        if let Some(ticket) = ticket.filter(|_| is_kept) {
            assert!(node.settle(&ticket, &weirgate::Settlement::new().cost("cost", 3)).wait().unwrap());
        }
        assert_eq!(counter_ttls(&server)[0] == -1, is_kept, "{rule} for {pairs}");
    }
}

#[test]
fn scores_and_the_bans_that_they_bring_keep_their_ttl() {
    let (server, clock) = (server("volatile-lru"), Clock::manual(START));
    let node = node("reputation: {ban_at: 1}\nrules: [{limit: 1/hour}]", &server.url(), &clock);
    wait_until("a ban", || node.check(&request("ip=192.0.2.1")).wait().is_ok() && !node.bans().is_empty());
    wait_until("it to be stored", || !server.ask(&["keys", "*reputation*"]).is_empty());
    assert!(server.ask(&["keys", "*"]).lines().all(|key| server.ask(&["ttl", key]) != "-1"));
}

#[test]
fn kept_counters_go_when_their_time_is_up_even_if_their_node_has_gone() {
    let (single, cluster) = (server("volatile-lru"), Cluster::start());
    cluster.iter().for_each(|node| drop(node.ask(&["config", "set", "maxmemory-policy", "volatile-lru"])));
    for (url, servers) in [(single.url(), std::slice::from_ref(&single)), (cluster.url(), &cluster[..])] {
        let clock = Clock::manual(START);
        let (writer, sweeper) = (bare(&url, &clock), bare(&url, &clock));
        let ttls = || servers.iter().flat_map(counter_ttls).collect::<Vec<_>>();
        let maintain_until = |what, is_done: &dyn Fn() -> bool| {
            wait_until(what, || {
                clock.advance(Duration::from_secs(1));
                sweeper.maintain();
                is_done()
            });
        };
        assert!(writer.decide(&plan(&RATE_ALGORITHMS.map(|algorithm| durable("day", algorithm)), 5)).allowed);
        let longer = Counter { durable: true, ..bucket("longer", "1/30d") };
        assert!(writer.check(longer).allowed);
        assert_eq!(ttls(), [-1; 6]);
        wait_until("the groups to be listed", || {
            servers.iter().any(|server| server.ask(&["zcard", "weirgate:{0000}durable:due"]) == "6")
        });
        drop(writer);

        clock.set(START + 3 * DAY);
        maintain_until("the day's counters to go", &|| ttls() == [-1]);
        assert_eq!(sweeper.remaining(longer), 0);
        clock.set(START + 31 * DAY);
        maintain_until("everything to go", &|| {
            ttls().is_empty() && servers.iter().all(|it| it.ask(&["keys", "*durable*"]).is_empty())
        });
    }
}

#[test]
fn past_the_most_in_a_group_counters_keep_their_ttl_and_still_count() {
    let server = server("volatile-lru");
    let store = bare(&server.url(), &Clock::manual(START));
    for key in 0..40 {
        assert_eq!(store.admitted(Counter { key, ..durable("", Algorithm::FixedWindow) }, 11), 10);
    }
    let ttls = counter_ttls(&server);
    assert_eq!((ttls.iter().filter(|ttl| **ttl == -1).count(), ttls.len()), (32, 40));
}

#[test]
fn a_policy_that_does_not_evict_leaves_ttls_alone_until_it_changes() {
    let server = server("noeviction");
    let (store, counter) = (bare(&server.url(), &Clock::manual(START)), durable("", Algorithm::TokenBucket));
    store.check(counter);
    assert!(counter_ttls(&server)[0] > 0);
    server.ask(&["config", "set", "maxmemory-policy", "volatile-lfu"]);
    wait_until("the change to be noticed", || {
        store.maintain();
        store.check(counter);
        counter_ttls(&server) == [-1]
    });
}

#[test]
fn what_cannot_be_protected_is_named_once_and_still_counts() {
    if let Some(log) = in_own_process() {
        let counts = ["add +info", "add +persist", "can evict any key"].map(|text| log.matches(text).count());
        assert_eq!(counts, [2, 1, 1], "{log}");
        return;
    }
    tracing_subscriber::fmt().init();
    for (policy, rules, is_kept) in [
        ("volatile-lru", "", false),
        ("volatile-lru", "+persist", true),
        ("volatile-lru", "+persist +info", true),
        ("allkeys-lru", "+persist +info", false),
    ] {
        let (server, clock) = (server(policy), Clock::manual(START));
        let store = bare(&url_with_acl(&server, &format!("{OLD_ACL} {rules}")), &clock);
        for _ in 0..3 {
            clock.advance(Duration::from_secs(61));
            store.maintain();
            store.remaining(bucket("a round trip", "1/s"));
        }
        assert_eq!(store.admitted(durable("", Algorithm::FixedWindow), 11), 10);
        assert_eq!((counter_ttls(&server) == [-1], store.status().errors), (is_kept, 0));
    }
}
