//! Passwords, replicas, Sentinel and Cluster.

use tempfile::TempDir;
use weirgate::{
    Algorithm, Clock, Counter, SECOND,
    store::{self, RecordKind, Store, StoreSettings},
};
use weirgate_testkit::{
    redis::{Cluster, Redis, SentinelGroup},
    wait_until,
};

use crate::{relay::Relay, support::*};

/// Why the store does not open.
#[track_caller]
pub fn startup_error(settings: &StoreSettings) -> String {
    store::open(settings, Clock::system()).err().expect("start-up fails").0
}

fn error_message(url: &str) -> String {
    match store::open(&settings(url), Clock::system()) {
        Ok(store) => store.status().outage.expect("an outage"),
        Err(error) => error.0,
    }
}

pub fn counts(url: &str) -> bool {
    bare(url, &Clock::system()).admitted(bucket(url, "2/hour"), 3) == 2
}

fn wait_for_replica(replica: &Redis, counter: Counter) {
    let name = format!("*{:028x}", counter.key << 16 >> 16);
    wait_until("the charge to be replicated", || !replica.ask(&["keys", &name]).is_empty());
}

#[test]
fn a_wrong_password_stops_start_up_and_is_not_shown() {
    let server = Redis::with(&["--requirepass", "p@ss/word"]);
    let url = |credentials: &str| server.url().replace("//", &format!("//{credentials}"));
    assert!(counts(&url(":p@ss/word@")) && counts(&url("default:p%40ss%2Fword@")));
    for (credentials, cause) in [("", "needs a password"), (":guess@", "password or user name is wrong")] {
        let error = store::open(&settings(&url(credentials)), Clock::system()).err().unwrap().0;
        assert!(error.contains(cause) && error.contains(&server.url()) && !error.contains("guess"), "{error}");
    }
}

#[test]
fn a_server_that_quotes_the_password_is_not_quoted() {
    let server = Redis::with(&["--rename-command", "AUTH", ""]);
    let error = startup_error(&settings(&server.url().replace("//", "//:hunter2@")));
    assert!(error.contains("password") && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_unix_socket_serves() {
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("redis.sock");
    let _server = Redis::with(&["--unixsocket", socket.to_str().unwrap()]);
    assert!(counts(&format!("redis+unix://{}?db=2", socket.display())));
}

#[test]
fn the_wrong_kind_of_url_is_explained() {
    let (server, node) = (Redis::start(), Cluster::start());
    assert!(error_message(&server.url().replace("redis:", "redis+cluster:")).contains("cluster support disabled"));
    assert!(error_message(&format!("{}/main", server.url().replace("redis:", "redis+sentinel:"))).contains("Sentinel"));
    assert!(node.iter().all(|node| error_message(&node.url()).contains("redis+cluster://")));
}

#[test]
fn a_primary_that_became_a_replica_is_left_for_its_successor() {
    let (old, counter) = (Redis::start(), bucket("swap", "5/365d"));
    let (new, address) = (Redis::replica_of(&old), Relay::to(&old));
    let store = bare(&address.url(), &Clock::system());
    assert!(store.decide(&plan(&[counter], 2)).allowed);
    wait_for_replica(&new, counter);
    new.ask(&["replicaof", "no", "one"]);
    old.ask(&["replicaof", "127.0.0.1", &new.port().to_string()]);
    address.point_to(&new);
    assert_eq!(store.admitted(counter, 4), 3);
}

#[test]
fn sentinels_lead_to_the_new_primary() {
    let (mut group, counter) = (SentinelGroup::start(), bucket("failover", "5/365d"));
    assert!(error_message(&group.url().replace("/main", "/mian")).contains("no primary named \"mian\""));
    let (store, old) = (bare(&group.url(), &Clock::system()), group.primary());
    assert!(store.decide(&plan(&[counter], 2)).allowed);
    wait_for_replica(&group.servers[1 - old], counter);
    group.sentinels[0].kill();
    group.servers[old].kill();
    wait_until("the failover", || group.primary() != old);
    wait_for_recovery(&store);
    assert_eq!(store.admitted(counter, 4), 3);
}

/// A counter whose hash tag puts it on this node of a new cluster, and its slot.
fn on_node(cluster: &Cluster, node: usize, algorithm: Algorithm, rate: &str) -> (Counter, String) {
    let mut candidates = (0..)
        .map(|index| counter(&format!("{node} {index}"), algorithm, rate))
        .map(|counter| (counter, cluster[0].ask(&["cluster", "keyslot", &format!("{:04x}", counter.key >> 112)])));
    candidates.find(|(_, slot)| slot.parse::<usize>().unwrap() * 3 / 16384 == node).unwrap()
}

#[test]
fn a_race_across_slots_admits_no_more_than_either_limit_and_refunds_the_rest() {
    let rig = Rig::cluster();
    let site = counter("site", Algorithm::FixedWindow, "50/hour");
    let users = Algorithm::ALL.map(|algorithm| counter("user", algorithm, "40/hour"));
    let requests = users.iter().cycle().take(180).zip([&rig.store, &rig.other].into_iter().cycle());
    let ask = |(user, node): (&Counter, &std::sync::Arc<dyn Store>)| {
        node.apply(&plan(&[Counter { holder: fastrand::u64(..), ..*user }, site], 1))
    };
    let replies: Vec<_> = requests.map(ask).collect();
    assert_eq!(replies.into_iter().map(|reply| reply.wait().unwrap()).filter(|outcome| outcome.admitted()).count(), 50);
    let used = |user: &Counter| user.limit.capacity - rig.store.remaining(*user);
    // A queue does not count the request that is leaving it.
    wait_until("the refunds", || (49..=50).contains(&users.iter().map(used).sum::<u64>()));
}

#[test]
fn counting_stays_exact_while_a_slot_moves() {
    let cluster = Cluster::start();
    let (source, target) = (&cluster[0], &cluster[1]);
    let (old, slot) = on_node(&cluster, 0, Algorithm::TokenBucket, "8/365d");
    let new = Counter { key: old.key ^ 1, limit: limit(Algorithm::SlidingLog, "9/365d"), ..old };
    let store = bare(&cluster.url(), &Clock::system());
    let both = |tries| {
        let replies: Vec<_> = (0..tries).map(|_| store.apply(&plan(&[old, new], 1))).collect();
        replies.into_iter().map(|reply| reply.wait().unwrap()).filter(|outcome| outcome.admitted()).count()
    };
    assert_eq!(store.admitted(old, 1), 1);

    let [source_id, target_id] = [source, target].map(|node| node.ask(&["cluster", "myid"]));
    assert_eq!(target.ask(&["cluster", "setslot", &slot, "importing", &source_id]), "OK");
    assert_eq!(source.ask(&["cluster", "setslot", &slot, "migrating", &target_id]), "OK");
    assert_eq!(both(2), 2);
    store.put(RecordKind::Note, old.key, b"dues", 60 * SECOND).wait().unwrap();
    for key in source.ask(&["cluster", "getkeysinslot", &slot, "9"]).lines() {
        source.ask(&["migrate", "127.0.0.1", &target.port().to_string(), key, "0", "30000"]);
    }
    assert_eq!(both(2), 2);
    for node in [target, source, &cluster[2]] {
        assert_eq!(node.ask(&["cluster", "setslot", &slot, "node", &target_id]), "OK");
    }
    assert_eq!((both(9), store.remaining(new)), (3, 2));
    assert_eq!(store.take(RecordKind::Note, old.key).wait(), Ok(Some(b"dues".to_vec())));
}

#[test]
fn a_dead_node_fails_only_its_own_slots_until_its_replica_takes_over() {
    let mut cluster = Cluster::start();
    cluster.replicate(0);
    let [lost, safe] = [0, 1].map(|node| on_node(&cluster, node, Algorithm::TokenBucket, "5/365d").0);
    let store = store::open(&settings(&cluster.url()), Clock::system()).unwrap();
    assert!(store.decide(&plan(&[lost], 2)).allowed);
    wait_for_replica(&cluster[3], lost);

    cluster.0[0].kill();
    let in_outage = |counter| store.apply(&plan(&[counter], 0)).wait().unwrap().outage;
    assert!((0..5).all(|_| in_outage(lost) && !in_outage(safe)));
    assert_eq!(cluster[3].ask(&["cluster", "failover", "takeover"]), "OK");
    wait_until("the replica to serve", || !in_outage(lost) && store.status().outage.is_none());
    assert_eq!(store.admitted(lost, 4), 3);
}
