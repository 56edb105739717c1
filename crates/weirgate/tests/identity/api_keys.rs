use std::time::Duration;

use weirgate::identity::new_api_key;
use weirgate::{Limiter, Policy, Request};
use weirgate_testkit::wait_until;

use crate::support::*;

const KEYS: &str = "{api_keys: keys.yaml}";
const WATCHED: [&str; 3] = ["user: ann", "tier: premium", "tier: anonymous"];
const ANN: &str = "user:ann tier:premium";
const NOBODY: &str = "tier:anonymous";
const KEY: [(&str, &str); 1] = [("x-api-key", "sesame")];

fn site(entries: &str) -> Site {
    Site::new().with("keys.yaml", entries.replace("HASH", SESAME))
}

fn anns_site() -> Site {
    site("- {sha256: HASH, user: ann, tier: premium}")
}

#[test]
fn a_key_counts_in_each_usual_place() {
    let limiter = anns_site().limiter(KEYS, &WATCHED);
    for line in [
        ("X-API-Key", " sesame "),
        ("authorization", "bearer  sesame"),
        ("authorization", "ApiKey sesame"),
        ("authorization", "sesame"),
    ] {
        assert_eq!(seen(&limiter, &[line]), ANN, "{line:?}");
    }
    for key in ["", "Sesame", "sesame2", SESAME, "Bearer "] {
        assert_eq!(seen(&limiter, &[("x-api-key", key)]), NOBODY, "{key:?}");
    }
    assert_eq!(seen(&limiter, &[("x-api-key", "sesame"), ("x-api-key", "other")]), NOBODY);
    assert_eq!(matched(limiter.check(&Request::new().with("header.x-api-key", "sesame")).wait().unwrap()), ANN);
}

#[test]
fn from_names_other_places() {
    let limiter = anns_site().limiter("{api_keys: {file: keys.yaml, from: [query.key, cookie.key]}}", &WATCHED);
    assert_eq!(matched(check(&limiter, PEER, "/?key=ses%61me", &[])), ANN);
    assert_eq!([seen(&limiter, &[("cookie", "a=b; key=sesame")]), seen(&limiter, &KEY)], [ANN, NOBODY]);
}

#[test]
fn made_up_keys_share_their_address_counter() {
    let site = anns_site().with("own.yaml", format!("identity: {KEYS}\nrules: [{{key: api_key, limit: 2/hour}}]"));
    let limiter = simulate(Policy::load(site.0.path().join("own.yaml")).unwrap());
    let status = |peer, key| check(&limiter, peer, "/", &[("x-api-key", key)]).status();
    assert_eq!([status(PEER, "a"), status(PEER, "b"), status(PEER, "c")], [200, 200, 429]);
    assert_eq!([status(PEER, "sesame"), status("192.0.2.2", "sesame"), status("192.0.2.3", "sesame")], [200, 200, 429]);
}

#[test]
fn fields_become_attributes_and_a_key_with_no_user_is_its_own() {
    let site = site("- {sha256: HASH, id: ci, company: 007, plan: NO, note: for the build server}");
    let identity = "{api_keys: {file: keys.yaml, fields: {org: company, tier: plan}}}";
    let limiter = site.limiter(identity, &["user: ci", "api_key: ci", "org: 007", "tier: NO"]);
    assert_eq!(seen(&limiter, &KEY), "user:ci api_key:ci org:007 tier:NO");
}

#[test]
fn a_key_ends_when_it_expires() {
    for (expires, seconds) in [("2026-01-16", 16 * 3_600), ("2026-01-15T10:00+01:00", 3_600)] {
        let limiter =
            site(&format!("- {{sha256: HASH, user: ann, tier: premium, expires: {expires}}}")).limiter(KEYS, &WATCHED);
        limiter.clock().advance(Duration::from_secs(seconds - 1));
        assert_eq!(seen(&limiter, &KEY), ANN);
        limiter.clock().advance(Duration::from_secs(1));
        assert_eq!(seen(&limiter, &KEY), NOBODY);
    }
}

#[test]
fn a_new_key_works_with_its_entry_whatever_its_fields_hold() {
    let made = new_api_key([("user", "ann"), ("tier", "premium"), ("note", "\"} - {a: b} # é \u{2028}\\")]).unwrap();
    let other = new_api_key([]).unwrap();
    let limiter = site(&format!("{}\n{}\n", made.entry, other.entry)).limiter(KEYS, &WATCHED);
    assert_eq!([bearer(&limiter, &made.key), bearer(&limiter, &other.key)], [ANN, ""]);
    assert!(
        [("expires", "soon"), ("sha256", "x"), ("user", "a\nb")].iter().all(|&field| new_api_key([field]).is_err())
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for text in [
        "\u{feff}- sha256: HASH\r\n  user: ann\r\n  tier: premium\r\n",
        "---\n# Keys\n\n  - sha256: \"HASH\"   # since May\n    user: 'ann '\n    tier: premium\n    session:\n...\n",
        "[\n\t{\"sha256\": \"HASH\", \"user\": \"ann\", \"tier\": \"premium\", \"note\": null}\n]",
        &format!("- {{sha256: {}, user: ann, tier: premium}}\n-\n", SESAME.to_uppercase()),
    ] {
        assert_eq!(seen(&site(text).limiter(KEYS, &WATCHED), &KEY), ANN, "{text:?}");
    }
    for text in ["", "# none yet\n", "[]"] {
        assert_eq!(seen(&site(text).limiter(KEYS, &WATCHED), &KEY), NOBODY, "{text:?}");
    }
}

#[test]
fn a_bad_file_names_its_line_and_shows_no_key() {
    for (text, cause) in [
        ("- {sha256: HASH}\n- {sha256: wg_topsecret}", "line 2: an entry needs `sha256`"),
        ("- {key: wg_topsecret, user: ann}", "line 1: an entry needs `sha256`"),
        ("- {sha256: HASH}\n- wg_topsecret", "line 2: the file is a YAML list"),
        ("wg_topsecret: ann", "line 1: the file is a YAML list"),
        ("- {sha256: HASH, wg_topsecret}", "line 1: "),
        ("- {sha256: HASH}\n\n- {sha256: HASH}", "line 3: an earlier entry"),
        ("- sha256: HASH\n\tuser: ann", "line 2: use plain spaces"),
        ("- {sha256: HASH, teir: premium}", "unknown field \"teir\""),
        ("- {sha256: HASH, expires: 01/02/2030}", "`expires` is a date"),
        ("- {sha256: HASH, user: ann, user: bob}", "line 1: "),
    ] {
        assert!(!site(text).assert_refused(KEYS, cause).contains("topsecret"), "{text}");
    }
    Site::new().assert_refused(KEYS, "cannot read");
    anns_site().assert_refused("{api_keys: {file: keys.yaml, from: x-api-key}}", "header.NAME");
    anns_site().assert_refused("{api_keys: {file: keys.yaml, fields: [ip]}}", "cannot set `ip`");
}

#[test]
fn a_running_limiter_follows_the_file_and_survives_a_bad_one() {
    let site = site("");
    let limiter = Limiter::builder(site.policy(KEYS, &WATCHED).unwrap()).watch(true).build().unwrap();
    let replace = |text: &str| {
        site.write("new", text);
        std::fs::rename(site.0.path().join("new"), site.0.path().join("keys.yaml")).unwrap();
    };
    replace(&format!("- {{sha256: {SESAME}, user: ann, tier: premium}}"));
    wait_until("the new key", || seen(&limiter, &KEY) == ANN);
    replace("- {sha256: cut sho");
    wait_until("the reload to fail", || limiter.reloads().failed > 0);
    assert_eq!(seen(&limiter, &KEY), ANN);
    replace("[]");
    wait_until("the key to be revoked", || seen(&limiter, &KEY) == NOBODY);
    assert!(!log().contains("sesame"));
}
