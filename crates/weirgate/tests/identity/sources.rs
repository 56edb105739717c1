use serde_json::json;
use weirgate::{Policy, Request};

use crate::support::*;

const BOTH: &str = "{api_keys: keys.yaml, jwt: {secret: secret, claims: {tier: plan, session: sid}}}";

fn site() -> Site {
    Site::new().with("keys.yaml", format!("- {{sha256: {SESAME}, user: ann}}"))
}

#[test]
fn a_header_counts_only_from_a_trusted_proxy() {
    let limiter = Site::new().limiter("{headers: {user: X-Forwarded-User}}", &["user: ann", "tier: anonymous"]);
    let from = |peer, user| matched(check(&limiter, peer, "/", &[("x-forwarded-user", user)]));
    assert_eq!(
        [from("10.0.0.1", "ann"), from("10.0.0.1", ""), from(PEER, "ann")],
        ["user:ann", "tier:anonymous", "tier:anonymous"]
    );
    assert_eq!(
        log().matches("ignoring header.x-forwarded-user from a peer that is not in `trusted_proxies`").count(),
        1
    );
    Site::new().assert_refused("{headers: {user: 'x user'}}", "not the name of a header");
    Site::new().assert_refused("{headers: [x-user]}", "such as {user: x-user}");
}

#[test]
fn a_tier_is_not_borrowed_from_another_users_token() {
    let limiter = site().limiter(BOTH, &["user: ann", "tier: premium", "session: s1"]);
    for (owner, expected) in [("bob", "user:ann session:s1"), ("ann", "user:ann tier:premium session:s1")] {
        let token = signed("secret", json!({"sub": owner, "plan": "premium", "sid": "s1"}));
        assert_eq!(seen(&limiter, &[("x-api-key", "sesame"), ("authorization", &token)]), expected);
    }
}

#[test]
fn the_application_wins() {
    let limiter = site().limiter(BOTH, &["user: ann", "user: bob"]);
    let request = Request::new().with("header.x-api-key", "sesame").with("user", "bob");
    assert_eq!(matched(limiter.check(&request).wait().unwrap()), "user:bob");
}

#[test]
fn one_request_is_limited_by_address_key_and_session() {
    let rule = |key| format!("{{name: {key}, key: {key}, limit: 9/hour}}");
    let rules = ["ip", "api_key", "session"].map(rule).join(", ");
    let site = site().with("own.yaml", format!("identity: {BOTH}\nrules: [{rules}]"));
    let limiter = simulate(Policy::load(site.0.path().join("own.yaml")).unwrap());
    let left = |peer, session| {
        let token = signed("secret", json!({"sid": session}));
        let decision = check(&limiter, peer, "/", &[("x-api-key", "sesame"), ("authorization", &token)]);
        decision.limits.iter().map(|limit| limit.remaining).collect::<Vec<_>>()
    };
    assert_eq!([left(PEER, "a"), left(PEER, "b"), left("192.0.2.2", "a")], [[8, 8, 8], [7, 7, 8], [8, 6, 7]]);
}
