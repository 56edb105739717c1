use std::time::Duration;

use jsonwebtoken::Algorithm;
use proptest::prelude::*;
use serde_json::json;

use crate::support::*;

const SECRET: &str = "{jwt: {secret: sesame}}";
const ANN: &str = "user:ann";
const WATCHED: [&str; 1] = ["user: ann"];

#[test]
fn only_a_token_signed_with_a_listed_secret_counts() {
    let limiter = Site::new().limiter("{jwt: {secret: [sesame, 12345]}}", &WATCHED);
    let token = |secret| signed(secret, json!({"sub": "ann"}));
    assert_eq!(["sesame", "12345", "guess"].map(|secret| bearer(&limiter, &token(secret))), [ANN, ANN, ""]);
    let (ann, bob) = (token("sesame"), signed("sesame", json!({"sub": "bob"})));
    let (anns_claims, bobs_signature) = (ann.rsplit_once('.').unwrap().0, bob.rsplit_once('.').unwrap().1);
    assert_eq!(bearer(&limiter, &format!("{anns_claims}.{bobs_signature}")), "");
    // {"alg":"none"} and {"sub":"ann"}
    assert_eq!(bearer(&limiter, "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbm4ifQ."), "");
}

#[test]
fn public_keys_of_each_family_verify_and_are_never_secrets() {
    for algorithm in [Algorithm::RS256, Algorithm::PS256, Algorithm::ES256, Algorithm::ES384, Algorithm::EdDSA] {
        let signer = Signer::new(algorithm, "one");
        let pem = signer.pair.public_key_pem();
        let site = Site::new().with("key.pem", format!("\u{feff}Our key\r\n{}", pem.replace('\n', "\r\n")));
        for key in [json!("key.pem"), json!(pem)] {
            let limiter = site.limiter(&format!("{{jwt: {{public_key: {key}}}}}"), &WATCHED);
            assert_eq!(bearer(&limiter, &signer.token(json!({"sub": "ann"}))), ANN, "{algorithm:?}");
            assert_eq!(bearer(&limiter, &signed(&pem, json!({"sub": "ann"}))), "");
            assert_eq!(bearer(&limiter, &Signer::new(Algorithm::ES256, "one").token(json!({"sub": "ann"}))), "");
        }
    }
}

#[test]
fn a_cached_token_starts_and_ends_on_time() {
    for (identity, last) in [(SECRET, 199), ("{jwt: {secret: sesame, leeway: 30s}}", 229)] {
        let limiter = Site::new().limiter(identity, &WATCHED);
        let token = signed("sesame", json!({"sub": "ann", "nbf": START + 100, "exp": START + 200}));
        for (second, expected) in [(39, ""), (40, ANN), (last, ANN), (last + 1, "")] {
            limiter.clock().set((START + second) * weirgate::SECOND);
            assert_eq!(bearer(&limiter, &token), expected, "at {second}");
        }
    }
    let limiter = Site::new().limiter(SECRET, &WATCHED);
    limiter.clock().advance(Duration::from_secs(1));
    for (exp, expected) in [
        (json!("never"), ""),
        (json!(-1), ""),
        (json!(null), ""),
        (json!(1e300), ANN),
        (json!(START as f64 + 1.5), ANN),
    ] {
        assert_eq!(bearer(&limiter, &signed("sesame", json!({"sub": "ann", "exp": exp}))), expected, "{exp}");
    }
}

#[test]
fn issuer_and_audience_are_required_once_named() {
    let limiter =
        Site::new().limiter("{jwt: {secret: sesame, issuer: 'https://id.example', audience: [api, web]}}", &WATCHED);
    for (claims, expected) in [
        (json!({"sub": "ann", "iss": "https://id.example", "aud": "api"}), ANN),
        (json!({"sub": "ann", "iss": "https://id.example", "aud": ["other", "web"]}), ANN),
        (json!({"sub": "ann", "iss": "https://id.example", "aud": "other"}), ""),
        (json!({"sub": "ann", "iss": "https://id.example"}), ""),
        (json!({"sub": "ann", "iss": "https://other.example", "aud": "api"}), ""),
        (json!({"sub": "ann", "aud": "api"}), ""),
    ] {
        assert_eq!(bearer(&limiter, &signed("sesame", claims.clone())), expected, "{claims}");
    }
    let log = log();
    assert!(log.contains("its `aud` is not the policy's `audience`") && !log.contains("eyJ"), "{log}");
    assert_eq!(
        bearer(&Site::new().limiter(SECRET, &WATCHED), &signed("sesame", json!({"sub": "ann", "aud": "x"}))),
        ANN
    );
}

#[test]
fn any_claim_gives_any_attribute() {
    let claims = "{tier: 'https://example.com/app.plan', org: org.id, session: sid, role: roles}";
    let watched = ["user: 42", "tier: premium", "org: acme", "session: '*'", "role: admin"]
        .map(|value| value.replace('\'', "\""));
    let limiter = Site::new()
        .limiter(&format!("{{jwt: {{secret: sesame, claims: {claims}}}}}"), &watched.each_ref().map(String::as_str));
    let claims = json!({"sub": 42, "https://example.com/app": {"plan": "premium"}, "org": {"id": "acme"}, "sid": "", "roles": ["admin", "x"]});
    assert_eq!(bearer(&limiter, &signed("sesame", claims)), "user:42 tier:premium org:acme role:admin");
}

#[test]
fn a_bad_setting_names_its_line_and_cause() {
    let private = Signer::new(Algorithm::ES256, "one").pair.serialize_pem();
    let site = Site::new().with("private.pem", &private).with("junk", "junk").with("empty.json", r#"{"keys": []}"#);
    for (jwt, cause) in [
        ("{issuer: x}", "needs `secret`, `public_key` or `jwks`"),
        ("{secret: ''}", "`secret` is empty"),
        (&format!("{{secret: {}}}", json!(private)), "give the public one"),
        ("{public_key: private.pem}", "is a private key"),
        ("{public_key: junk}", "not an RSA, EC or Ed25519 public key"),
        ("{public_key: missing.pem}", "cannot read"),
        ("{jwks: junk}", "expected a JSON Web Key Set"),
        ("{jwks: empty.json}", "no RSA, EC or Ed25519 signing key"),
        ("{jwks: 'https://id.example/keys'}", "give your `audience`"),
        ("{jwks: 'ftp://id.example/keys', audience: api}", "https:// URL"),
        ("{secret: sesame, leeway: soon}", "length of time"),
        ("{secret: sesame, audiance: api}", "did you mean `audience`"),
    ] {
        let error = site.assert_refused(&format!("{{jwt: {jwt}}}"), cause);
        assert!(!error.contains("sesame") && !error.contains("-----"), "{error}");
    }
}

#[test]
fn no_change_to_a_token_keeps_it_valid() {
    let (limiter, token) = (Site::new().limiter(SECRET, &WATCHED), signed("sesame", json!({"sub": "ann"})));
    assert_eq!(bearer(&limiter, &token), ANN);
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest!(ProptestConfig { rng_seed, failure_persistence: None, ..Default::default() }, |(at in 0..token.len(), text in "[!-~é]{0,2}")| {
        let changed = format!("{}{text}{}", &token[..at], &token[at + 1..]);
        prop_assert_eq!(bearer(&limiter, &changed) == ANN, changed == token);
    });
}
