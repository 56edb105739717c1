use std::collections::BTreeSet;
use std::time::Duration;

use weirgate::Request;
use weirgate::observe::{DecisionKind, TopClient};

use crate::{check, limiter, pseudonym};

#[test]
fn light_traffic_is_listed_exactly() {
    let limiter = limiter(
        "block: {ip: 192.0.2.0/24}
rules:
  - {name: api, limit: 5/minute}
  - {name: trial, match: {path: /t}, limit: 1/minute, shadow: true}
  - {name: site, key: global, limit: 1000/minute}",
    );
    check(&limiter, "user=ann", 9);
    check(&limiter, "user=bob path=/t", 3);
    check(&limiter, "user=bob", 1);
    check(&limiter, "ip=192.0.2.1", 1);
    let row = |pairs, rule, outcome, count| TopClient { client: pseudonym(&limiter, pairs), rule, outcome, count };
    let top = limiter.top_clients();
    assert_eq!(
        top.by_use,
        [row("user=ann", "api", DecisionKind::Allowed, 5), row("user=bob", "api", DecisionKind::Allowed, 4)]
    );
    assert_eq!(
        top.by_refusals,
        [
            row("user=ann", "api", DecisionKind::Refused, 4),
            row("user=bob", "trial", DecisionKind::Shadow, 2),
            row("ip=192.0.2.1", "block", DecisionKind::Blocked, 1),
        ]
    );
}

#[test]
fn a_client_is_forgotten_after_five_to_ten_minutes() {
    let limiter = limiter("rules: [{limit: 100/minute}]");
    let counts_after = |seconds| {
        limiter.clock().advance(Duration::from_secs(seconds));
        limiter.top_clients().by_use.iter().map(|row| row.count).collect::<Vec<_>>()
    };
    check(&limiter, "user=ann", 3);
    assert_eq!(counts_after(599), [3]);
    check(&limiter, "user=ann", 2);
    assert_eq!(counts_after(0), [5]);
    assert_eq!(counts_after(1), [2]);
    assert_eq!(counts_after(300), [0; 0]);
}

#[test]
fn a_crowd_adds_no_series_and_hides_no_heavy_client() {
    let limiter = limiter("rules: [{limit: 1000000/hour}]");
    let lines = limiter.metrics().lines().count();
    fastrand::seed(3);
    for user in 10..200_010_u64 {
        limiter.check(&Request::new().with("user", user)).wait().unwrap();
        if user >= 100_000 && user % 10 == 0 {
            limiter.check(&Request::new().with("user", user / 10 % 10)).wait().unwrap();
        }
    }
    let found: BTreeSet<_> = limiter.top_clients().by_use[..10].iter().map(|row| row.client).collect();
    assert_eq!(found, (0..10).map(|user| pseudonym(&limiter, &format!("user={user}"))).collect());
    assert_eq!(limiter.metrics().lines().count(), lines);
}

#[test]
fn a_pseudonym_goes_by_the_counter() {
    let limiter = limiter("rules: [{limit: 1/s}]");
    let of = |pairs| pseudonym(&limiter, pairs);
    assert_eq!(of("ip=2001:db8::1"), of("ip=2001:db8::2"));
    assert_ne!(of("ip=192.0.2.1"), of("user=192.0.2.1"));
    assert_eq!(limiter.pseudonyms(" 192.0.2.1\n").unwrap(), [of("ip=192.0.2.1")]);
    assert_eq!(of("user=ann").to_string().parse(), Ok(of("user=ann")));
}

#[test]
fn a_bare_name_is_not_looked_up_as_a_user_where_none_is_counted() {
    let limiter = limiter("{attributes: [org], rules: [{key: org, limit: 1/s}]}");
    assert_eq!(
        limiter.pseudonyms("acme").unwrap_err().to_string(),
        "no rule counts by that: the policy's keys are org"
    );
}
