//! What each node shows of the others that share its store.

use std::time::Duration;

use weirgate::observe::DecisionKind;
use weirgate::store::RecordKind;
use weirgate::{Adjustment, Clock, Fleet, Limiter, Policy, SECOND, Target};
use weirgate_testkit::{redis::Redis, wait_until};

use crate::top::rows;
use crate::{START, check, limiter, pseudonym};

const POLICY: &str = "{store_timeout: 30s, attributes: [org], rules: [{name: api, key: org, limit: 5/1000h}]}";

/// A shared store, and the clock of its nodes. Redis keeps its own time.
struct Shared(String, Clock);

impl Shared {
    fn file(folder: &tempfile::TempDir) -> Self {
        Self(format!("file:{}", folder.path().display()), Clock::manual(START))
    }

    fn node(&self, name: &str, policy: &str) -> Limiter {
        let builder = Limiter::builder(Policy::parse(policy).unwrap()).clock(self.1.clone());
        builder.node(name).store_url(&self.0).build().unwrap()
    }

    /// Lets a file store's nodes run for some seconds.
    fn pass(&self, seconds: u64, nodes: &[&Limiter]) {
        for _ in 0..seconds {
            self.1.advance(Duration::from_secs(1));
            nodes.iter().for_each(|node| node.tick());
        }
    }
}

fn fleet(node: &Limiter) -> Fleet {
    node.fleet().wait()
}

fn names(node: &Limiter) -> Vec<String> {
    let mark = |differs| if differs { " differs" } else { "" };
    fleet(node).nodes().iter().map(|node| format!("{}{}", node.name, mark(node.policy_differs))).collect()
}

fn any_node_shows_and_bans_the_clients_of_all(store: &Shared, step: impl Fn(&[&Limiter])) {
    let same = format!("# A comment changes nothing.\n{}", POLICY.replace("30s", "20s"));
    let (first, second) = (store.node("first", POLICY), store.node("second", &same));
    let third = store.node("third", &POLICY.replace("5/", "6/"));
    let apart = store.node("apart", &POLICY.replace("attributes", "namespace: other, attributes"));
    check(&first, "org=acme", 3);
    check(&second, "org=acme", 4);
    check(&third, "org=zeta", 1);
    check(&apart, "org=hidden", 9);
    let busiest = |node| rows(&fleet(node).top_clients().by_use);
    wait_until("the reports", || {
        step(&[&first, &second, &third, &apart]);
        [&first, &third].map(busiest) == [["acme (org) 5: api 5", "zeta (org) 1: api 1"]; 2]
    });
    assert_eq!(names(&first), ["first", "second", "third differs"]);
    assert_eq!(rows(&fleet(&first).top_clients().by_refusals), ["acme (org) 2: api 2"]);
    assert!(first.inspect("acme", Some("api")).wait().unwrap().rules[0].limits[0].last_refused_ms.is_some());

    let zeta = third.top_clients().by_use[0].client;
    assert_eq!(first.ban_target(Target::Pseudonym(zeta), None).wait().unwrap().ban.name.as_deref(), Some("zeta"));
    wait_until("the ban", || third.peek(&crate::request("org=zeta")).wait().unwrap().status() == 403);
    assert_eq!(third.bans(), first.bans());

    third.close();
    drop(second);
    wait_until("the nodes to leave", || names(&first) == ["first"]);
    assert_eq!(busiest(&first).len(), 2);
}

#[test]
fn through_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let store = Shared::file(&folder);
    any_node_shows_and_bans_the_clients_of_all(&store, |nodes| store.pass(1, nodes));
}

#[test]
fn through_redis() {
    let redis = Redis::start();
    any_node_shows_and_bans_the_clients_of_all(&Shared(redis.url(), Clock::system()), |_| {});
}

#[test]
fn the_history_has_the_requests_of_the_first_second() {
    let folder = tempfile::tempdir().unwrap();
    let store = Shared::file(&folder);
    let node = store.node("first", POLICY);
    check(&node, "org=acme", 8);
    node.tick();
    store.pass(1, &[&node]);
    assert_eq!(fleet(&node).history(0).iter().flat_map(|point| point.requests.values()).sum::<u64>(), 8);
}

#[test]
fn the_history_adds_up_the_nodes_and_never_changes_a_second() {
    let folder = tempfile::tempdir().unwrap();
    let store = Shared::file(&folder);
    let (first, second) = (store.node("first", POLICY), store.node("second", POLICY));
    store.pass(1, &[&first, &second]);
    let mut followed = Vec::<weirgate::observe::TrafficPoint>::new();
    for round in 0..12 {
        if round < 6 {
            check(&first, "org=acme", 1);
            check(&second, "org=acme", 1);
        }
        store.pass(1, &[&first, &second]);
        followed.extend(fleet(&first).history(followed.last().map_or(0, |point| point.time_ms)));
    }
    assert_eq!(followed, fleet(&first).history(0));
    let total = |kind| followed.iter().filter_map(|point| point.rules.get("api")?.get(&kind)).sum::<u64>();
    assert_eq!([DecisionKind::Allowed, DecisionKind::Refused].map(total), [5, 7]);
    assert_eq!(fleet(&first).nodes()[1].requests.values().sum::<u64>(), 6);

    // In time, the traffic is no longer recent.
    store.pass(700, &[&first, &second]);
    assert_eq!((fleet(&first).top_clients().by_use, fleet(&first).history(0).len()), (vec![], 300));
}

#[test]
fn an_applications_limiters_are_one_node() {
    let first = limiter(POLICY);
    let second = Limiter::builder(Policy::from_limit("1/s").unwrap()).runtime(first.runtime().clone()).build().unwrap();
    check(&second, "user=ann", 1);
    let nodes = fleet(&first).nodes();
    assert_eq!((nodes.len(), nodes[0].policies.len(), nodes[0].policy_differs), (1, 2, false));
    assert_eq!(rows(&fleet(&first).top_clients().by_use), ["ann (user) 1: default 1"]);
}

#[test]
fn with_names_off_none_reaches_the_store() {
    for (setting, has_names) in [("true", true), ("false", false)] {
        let folder = tempfile::tempdir().unwrap();
        let store = Shared::file(&folder);
        let policy = format!(
            "{{client_names: {setting}, max_memory: 2 MB, reputation: {{ban_at: 2}}, rules: [{{limit: 1/hour}}]}}"
        );
        let node = store.node("first", &policy);
        check(&node, "user=@@", 5);
        for name in ["@@@", "192.0.2.0/24"] {
            node.ban_target(name, None).wait().unwrap();
        }
        node.set_override("default", "@@", Adjustment::Unlimited, None).wait().unwrap();
        store.pass(3, &[&node]);
        let list = |kind| node.store().list(kind, None).wait().unwrap().unwrap().records;
        let traffic = node.store().get(RecordKind::Note, list(RecordKind::Report)[0].0).wait().unwrap();
        let records = [RecordKind::Ban, RecordKind::Reputation, RecordKind::Override].map(list).concat();
        assert_eq!(records.len(), 4);
        for value in records.into_iter().map(|(_, value)| value).chain([traffic.unwrap()]) {
            let text = String::from_utf8_lossy(&value);
            assert_eq!(text.contains("@@") || text.contains("192.0.2"), has_names, "{text}");
        }
        assert_eq!(node.bans().len(), 3);
    }
}

#[test]
fn in_an_outage_a_node_shows_itself_and_says_why() {
    let mut redis = Redis::start();
    let node = Shared(redis.url(), Clock::system()).node("first", POLICY);
    check(&node, "org=acme", 1);
    redis.kill();
    wait_until("the outage", || fleet(&node).problem().is_some());
    assert_eq!((names(&node), fleet(&node).top_clients().by_use.len()), (vec!["first".to_owned()], 1));
}

/// The fixture is never changed: a new format gets a new one.
#[test]
fn records_of_the_fleet_are_read_as_they_were_first_written() {
    let folder = tempfile::tempdir().unwrap();
    let store = Shared::file(&folder);
    let (writer, fixture) = (store.node("writer", POLICY), include_str!("fixtures/fleet-1.txt"));
    for line in fixture.lines() {
        let [kind, key, value] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let value = hex::decode(value).unwrap_or_else(|_| value.into());
        let kinds = [RecordKind::Note, RecordKind::Report, RecordKind::Ban, RecordKind::Override];
        let kind = kinds.into_iter().find(|known| format!("{known:?}") == kind).unwrap();
        writer.store().put(kind, u128::from_str_radix(key, 16).unwrap(), &value, 60 * SECOND).wait().unwrap();
    }
    drop(writer);
    let node = store.node("new", POLICY);
    store.pass(9, &[&node]);
    assert_eq!(pseudonym(&node, "org=acme").to_string(), "c-54778c26cf7e");
    assert_eq!(names(&node), ["new", "old"]);
    assert_eq!(rows(&fleet(&node).top_clients().by_refusals), ["acme (org) 2: api 2"]);
    assert_eq!(fleet(&node).history(0).iter().flat_map(|point| point.requests.values()).sum::<u64>(), 7);
    let banned: Vec<_> = node.bans().into_iter().map(|ban| ban.name.unwrap()).collect();
    assert_eq!(
        (banned, node.overrides()[0].name.as_deref()),
        (vec!["192.0.2.0/24".into(), "zeta".to_owned()], Some("acme"))
    );
    assert_eq!(["ip=192.0.2.9", "org=zeta"].map(|pairs| check(&node, pairs, 1).status()), [403, 403]);
}

#[test]
fn a_fingerprint_follows_the_settings_and_not_their_spelling() {
    let of = |text: &str| Policy::parse(text).unwrap().fingerprint().to_owned();
    let policy = "{reputation: {statuses: {401: 5}, ban_at: 9}, rules: [{limit: 5/s, load: {50%: 0.5x}}]}";
    let respelled = "store: memory\nrules:\n  - load: {50%: 0.5x} # half\n    limit: '5/s'\nreputation: {ban_at: 9, statuses: {401: 5}}";
    assert_eq!(of(policy), of(respelled));
    assert_ne!(of(policy), of(&policy.replace("401", "403")));
    assert_eq!(of("rules: [{limit: 5/s}]"), Policy::from_limit("5/s").unwrap().fingerprint());
}

#[test]
fn a_killed_node_leaves_the_list() {
    let folder = tempfile::tempdir().unwrap();
    let store = Shared::file(&folder);
    let (first, second) = (store.node("first", POLICY), store.node("second", POLICY));
    store.pass(1, &[&first, &second]);
    let reports = first.store().list(RecordKind::Report, None).wait().unwrap().unwrap().records;
    drop(second);
    // Its last report stays as it was while it ran.
    for (key, report) in reports {
        first.store().put(RecordKind::Report, key, &report, 300 * SECOND).wait().unwrap();
    }
    store.pass(89, &[&first]);
    assert_eq!(names(&first), ["first", "second"]);
    store.pass(1, &[&first]);
    assert_eq!(names(&first), ["first"]);
}
