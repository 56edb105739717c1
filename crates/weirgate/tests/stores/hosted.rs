//! Servers as providers set them up: with an ACL, with shards behind one endpoint, or with another Lua.

use weirgate::{
    Algorithm, Clock, SECOND,
    store::{self, RecordKind, RedisStore, Store, StoreSettings},
};
use weirgate_testkit::redis::{Cluster, Redis};

use crate::{deployments::startup_error, differential::compare_script, imitation::*, support::*};

/// What the manual of 0.1.0 grants.
const FIRST_ACL: &str = "on >PASSWORD ~weirgate:* +eval +evalsha +time +select +asking +cluster|slots
    +get +mget +setex +del +expire +ttl +lindex +lrange +lset +ltrim +rpush
    +zadd +zcount +zrange +zrem +zremrangebyscore +zscore +hget +hgetall +hset +hdel";

/// Returns the new user's URL.
fn add_user(server: &Redis, rules: &str) -> String {
    let command: Vec<&str> = ["acl", "setuser", "weirgate"].into_iter().chain(rules.split_whitespace()).collect();
    assert_eq!(server.ask(&command), "OK");
    format!("{}/1", server.url().replace("//", "//weirgate:PASSWORD@"))
}

fn with_prefix(prefix: &str, url: &str) -> StoreSettings {
    StoreSettings { prefix: Some(prefix.into()), ..settings(url) }
}

fn assert_keeps_a_ban(store: &dyn Store) {
    store.put(RecordKind::Ban, 1, b"x", 60 * SECOND).wait().unwrap();
    assert_eq!(store.take(RecordKind::Ban, 1).wait(), Ok(Some(b"x".into())));
}

#[test]
fn the_manuals_acl_is_enough_and_so_is_the_first_releases() {
    let manual = include_str!("../../../../docs/redis.md");
    for rules in [manual.split("ACL SETUSER weirgate ").nth(1).unwrap().split("```").next().unwrap(), FIRST_ACL] {
        let server = Redis::start();
        let url = add_user(&server, rules);
        compare_script(&url, 0..18, 1);
        let store = store::open(&settings(&url), Clock::system()).unwrap();
        assert_keeps_a_ban(&*store);
        assert_eq!((store.admitted(bucket("acl", "2/hour"), 3), store.status().outage), (2, None));
        assert!(startup_error(&with_prefix("other:", &url)).contains("NOPERM"));
    }
}

fn assert_names_missing_commands(server: Redis) {
    for command in ["eval", "time", "select", "mget", "setex"] {
        let error = startup_error(&settings(&add_user(&server, &format!("{FIRST_ACL} -{command}"))));
        assert!(error.contains(&format!("add +{command} ")), "{error}");
    }
    for (algorithm, command) in [(Algorithm::SlidingLog, "rpush"), (Algorithm::Concurrency, "zadd")] {
        let store = bare(&add_user(&server, &format!("{FIRST_ACL} -{command}")), &Clock::system());
        let error = store.apply(&plan(&[counter("acl", algorithm, "2/hour")], 1)).wait().unwrap_err().0;
        assert!(error.contains(&format!("add +{command} ")), "{error}");
    }
}

#[test]
fn a_command_that_the_acl_lacks_is_named() {
    assert_names_missing_commands(Redis::start());
}

#[test]
fn a_command_that_the_acl_lacks_is_named_on_valkey() {
    assert_names_missing_commands(Redis::valkey());
}

#[test]
fn numbers_may_come_as_text() {
    let server = Redis::start();
    let url = imitate(&server, floats_as_text);
    compare_script(&url, 0..18, 3);
    assert_keeps_a_ban(&bare(&url, &Clock::system()));
}

#[test]
fn a_server_whose_replies_cannot_be_read_stops_start_up() {
    let server = Redis::start();
    for answer in [numbers_as_nil, numbers_too_large] {
        assert!(startup_error(&settings(&imitate(&server, answer))).contains("does not run scripts as Redis does"));
    }
}

#[test]
fn shards_behind_one_endpoint_work_as_the_error_advises() {
    let server = Redis::start();
    let url = imitate(&server, shards_behind_one_endpoint);
    let sharded = url.replace("redis:", "redis+sharded:");
    for prefix in ["weirgate:", "{weirgate}:"] {
        for wrong in [url.clone(), url.replace("redis:", "redis+cluster:")] {
            assert!(startup_error(&with_prefix(prefix, &wrong)).contains("redis+sharded://"));
        }
        let store = RedisStore::open(&with_prefix(prefix, &sharded), Clock::system()).unwrap();
        let (site, users) = (bucket("site", "50/365d"), (0..80).map(|user| bucket(&user.to_string(), "1/365d")));
        let replies: Vec<_> = users.map(|user| store.apply(&plan(&[user, site], 1))).collect();
        assert_eq!(replies.into_iter().map(|reply| reply.wait().unwrap()).filter(|each| each.admitted()).count(), 50);
        assert_keeps_a_ban(&store);
    }
    assert!(server.ask(&["keys", "*"]).lines().all(|key| key.matches('{').count() == 1));
    compare_script(&sharded, 0..12, 1);
}

#[test]
fn a_tagged_prefix_keeps_its_keys_on_one_server_and_in_a_cluster() {
    let (server, cluster, counter) = (Redis::start(), Cluster::start(), bucket("tagged", "2/hour"));
    let digits = format!("{:032x}", counter.key);
    let name = format!("{{shop}}:{{{}}}{}", &digits[..4], &digits[4..]);
    for (url, servers) in [(server.url(), std::slice::from_ref(&server)), (cluster.url(), &cluster[..])] {
        let store = RedisStore::open(&with_prefix("{shop}:", &url), Clock::system()).unwrap();
        assert!(store.decide(&plan(&[counter, bucket("other", "2/hour")], 1)).allowed);
        assert!(servers.iter().any(|server| server.ask(&["exists", &name]) == "1"));
    }
}
