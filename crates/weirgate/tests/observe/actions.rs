use std::time::Duration;

use weirgate::{Adjustment, Ban, SECOND, Target};

use crate::{START, check, limiter, pseudonym, request};

fn limit(words: &str) -> Adjustment {
    Adjustment::parse(&[words]).unwrap()
}

#[test]
fn a_pseudonym_from_the_top_list_can_be_banned_and_unbanned() {
    for pairs in ["user=eve", "ip=192.0.2.1"] {
        let limiter = limiter("rules: [{limit: 100/minute}]");
        check(&limiter, pairs, 1);
        let client = limiter.top_clients().by_use[0].client;
        let ban = limiter.ban_target(Target::Pseudonym(client), None).wait().unwrap().ban;
        let (kind, name) = pairs.split_once('=').unwrap();
        assert_eq!(ban, Ban { client, name: Some(name.into()), kind: kind.into(), automatic: false, expires_ms: None });
        assert_eq!(limiter.bans(), std::slice::from_ref(&ban));
        assert_eq!((check(&limiter, pairs, 1).status(), check(&limiter, "user=ann", 1).status()), (403, 200));

        // By now only the ban remembers it.
        limiter.clock().advance(Duration::from_secs(3600));
        assert_eq!(limiter.unban_target(Target::Pseudonym(client)).wait().unwrap().lifted, [ban]);
        assert_eq!((check(&limiter, pairs, 1).status(), limiter.bans()), (200, vec![]));
    }
}

#[test]
fn an_organisation_is_not_mistaken_for_the_user_of_the_same_name() {
    let limiter = limiter("{attributes: [org], rules: [{name: orgs, key: org, limit: 9/s}, {name: api, limit: 9/s}]}");
    check(&limiter, "org=42 user=42", 1);
    assert_eq!(limiter.top_clients().by_use.len(), 2);
    let reset = limiter.reset(Target::Pseudonym(pseudonym(&limiter, "org=42")), None).wait().unwrap();
    assert_eq!(reset.reset.iter().map(|cleared| cleared.rule).collect::<Vec<_>>(), ["orgs"]);
    limiter.ban_target(Target::Pseudonym(pseudonym(&limiter, "org=42")), None).wait().unwrap();
    assert_eq!(["org=42 user=7", "org=7 user=42"].map(|pairs| check(&limiter, pairs, 1).status()), [403, 200]);
}

#[test]
fn a_ban_that_reputation_brought_is_listed_until_it_ends() {
    let limiter = limiter("{reputation: {ban_at: 2, ban_for: [1m]}, rules: [{limit: 1/hour}]}");
    assert_eq!(check(&limiter, "user=eve", 4).status(), 403);
    let (client, expires_ms) = (pseudonym(&limiter, "user=eve"), Some(START / 1000 + 60_000));
    let ban = Ban { client, name: Some("eve".into()), kind: "user".into(), automatic: true, expires_ms };
    assert_eq!(limiter.bans(), std::slice::from_ref(&ban));
    assert_eq!(limiter.inspect("eve", None).wait().unwrap().bans, [ban]);
    limiter.clock().advance(Duration::from_secs(60));
    assert_eq!(limiter.bans(), []);
}

#[test]
fn an_override_is_listed_until_it_ends_or_is_cleared() {
    let limiter = limiter("{attributes: [org], rules: [{name: api, key: [org, path], limit: 1/hour}]}");
    let acme = limiter.override_target("api", "acme", limit("5/hour"), None).wait().unwrap().set;
    let brief = limiter.override_target("api", "192.0.2.1", limit("2x"), Some(SECOND)).wait().unwrap().set;
    assert_eq!(
        ["org=acme path=/a", "ip=192.0.2.1 path=/a"].map(|pairs| check(&limiter, pairs, 1).limits[0].limit),
        [5, 2]
    );
    assert!(limiter.overrides().contains(&brief));

    limiter.clock().advance(Duration::from_secs(1));
    assert_eq!(limiter.overrides(), std::slice::from_ref(&acme));
    assert_eq!(limiter.clear_target("api", Target::Pseudonym(acme.client)).wait().unwrap().cleared, Some(acme));
    assert_eq!(limiter.clear_target("api", "acme").wait().unwrap().cleared, None);
    assert_eq!(check(&limiter, "org=acme path=/a", 1).limits[0].limit, 1);
}

#[test]
fn an_override_key_is_a_plain_value_whatever_it_looks_like() {
    let limiter = limiter("rules: [{name: api, limit: 1/hour}]");
    for user in ["192.0.2.1", "c-3f9a61c07b2e"] {
        limiter.set_override("api", user, limit("5/hour"), None).wait().unwrap();
        assert_eq!(check(&limiter, &format!("user={user}"), 1).limits[0].limit, 5);
    }
    assert_eq!(check(&limiter, "ip=192.0.2.1", 1).limits[0].limit, 1);
}

#[cfg(feature = "redis")]
#[test]
fn bans_and_overrides_fail_in_an_outage_and_change_nothing() {
    use weirgate::{Client, Limiter, Policy};

    let mut redis = weirgate_testkit::redis::Redis::start();
    let limiter = Limiter::builder(Policy::from_limit("1/hour").unwrap()).store_url(redis.url()).build().unwrap();
    redis.kill();
    weirgate_testkit::wait_until("the outage", || limiter.store().status().outage.is_some());
    let results = [
        limiter.ban(Client::User("eve"), 3600 * SECOND),
        limiter.unban(Client::User("ann")),
        limiter.set_override("default", "eve", limit("2x"), None),
        limiter.clear_override("default", "ann"),
    ];
    for result in results {
        assert!(result.wait().unwrap_err().to_string().starts_with("the store cannot be reached"));
    }
    assert_eq!((limiter.bans(), limiter.overrides()), (vec![], vec![]));
}

#[test]
fn unbanning_an_organisation_leaves_the_user_of_the_same_name_banned() {
    let limiter = limiter("{attributes: [org], reputation: {key: org, ban_at: 1}, rules: [{key: org, limit: 1/hour}]}");
    let statuses = || ["org=42", "user=42 org=7"].map(|pairs| limiter.peek(&request(pairs)).wait().unwrap().status());
    for (target, after) in [("org=42", [429, 403]), ("user=42", [403, 200])] {
        check(&limiter, "org=42", 3);
        limiter.ban_target("42", None).wait().unwrap();
        assert_eq!(statuses(), [403, 403]);
        assert_eq!(limiter.unban_target(&request(target)).wait().unwrap().lifted.len(), 1);
        assert_eq!(statuses(), after);
    }
}

#[test]
fn an_operators_ban_replaces_a_longer_automatic_one() {
    let limiter = limiter("{reputation: {key: user, ban_at: 1}, rules: [{limit: 1/hour}]}");
    assert_eq!(check(&limiter, "user=eve", 3).status(), 403);
    let ban = limiter.ban_target("eve", Some(SECOND)).wait().unwrap().ban;
    limiter.tick();
    assert_eq!(limiter.bans(), [ban]);
}
