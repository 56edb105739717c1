//! Tokens and key sets as real providers write them.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE, URL_SAFE_NO_PAD};
use jsonwebtoken::Algorithm::{ES256, RS256};
use serde_json::json;
use weirgate::Policy;

use crate::support::*;

#[test]
fn a_token_with_no_audience_may_name_the_application_as_cognito_does() {
    let limiter = Site::new().limiter("{jwt: {secret: sesame, audience: shop}}", &["user: ann"]);
    for (claims, expected) in [
        (json!({"sub": "ann", "client_id": "shop"}), "user:ann"),
        (json!({"sub": "ann", "aud": "shop", "client_id": "other"}), "user:ann"),
        (json!({"sub": "ann", "client_id": "other"}), ""),
        (json!({"sub": "ann", "aud": "other", "client_id": "shop"}), ""),
        (json!({"sub": "ann", "aud": 7, "client_id": "shop"}), ""),
        (json!({"sub": "ann", "aud": [], "client_id": "shop"}), ""),
        (json!({"sub": "ann"}), ""),
    ] {
        assert_eq!(bearer(&limiter, &signed("sesame", claims.clone())), expected, "{claims}");
    }
}

#[test]
fn every_role_in_a_list_counts_and_the_most_generous_tier_applies() {
    let policy = "
        identity: {jwt: {secret: sesame, claims: {tier: realm_access.roles, group: groups}}}
        exempt: {group: staff}
        block: {tier: suspended}
        rules: [{limit: 10/s, tiers: {trial: 0.5x, pro: 3x, bulk: 50/s, internal: unlimited}}]";
    let limiter = simulate(Policy::parse(policy).unwrap());
    let decide = |roles: &[&str], groups: &[&str]| {
        let token = signed("sesame", json!({"sub": "ann", "realm_access": {"roles": roles}, "groups": groups}));
        let decision = check(&limiter, PEER, "/", &[("authorization", &token)]);
        (decision.status(), decision.limits.first().map(|limit| limit.limit))
    };
    assert_eq!(decide(&["offline_access", "pro"], &[]), (200, Some(30)));
    assert_eq!(decide(&["offline_access", "trial"], &[]), (200, Some(5)));
    assert_eq!(decide(&["trial", "bulk", "pro"], &[]), (200, Some(50)));
    assert_eq!(decide(&["pro", "internal"], &[]), (200, None));
    assert_eq!(decide(&["pro"], &["everyone", "staff"]), (200, None));
    assert_eq!(decide(&["pro", "suspended"], &[]), (403, None));
}

#[test]
fn a_keys_numbers_may_be_padded_or_have_a_leading_zero() {
    for (algorithm, name) in [(RS256, "n"), (RS256, "e"), (ES256, "x")] {
        let signer = Signer::new(algorithm, "one");
        let number = URL_SAFE_NO_PAD.decode(signer.jwk()[name].as_str().unwrap()).unwrap();
        let signed_number = [&[0][..], &number].concat();
        for spelling in [URL_SAFE_NO_PAD.encode(&signed_number), URL_SAFE.encode(&number), STANDARD.encode(&number)] {
            let mut key = signer.jwk();
            key[name] = spelling.into();
            let site = Site::new().with("keys.json", json!({"keys": [key]}).to_string());
            let limiter = site.limiter("{jwt: {jwks: keys.json}}", &["user: ann"]);
            assert_eq!(bearer(&limiter, &signer.token(json!({"sub": "ann"}))), "user:ann", "{key}");
        }
    }
}
