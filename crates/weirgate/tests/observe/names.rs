//! Who is named in the lists, and who never is.

use serde_json::json;
use weirgate::identity::new_api_key;
use weirgate::{Adjustment, Limiter, Peer, Policy, Request, Settlement, Target};

use crate::top::rows;
use crate::{check, limiter, request};

/// Bans and overrides the busiest client by its pseudonym, and returns all that an operator is then shown.
fn everything_shown(limiter: &Limiter) -> String {
    let client = Target::Pseudonym(limiter.top_clients().by_use[0].client);
    let set = limiter.override_target("default", client.clone(), Adjustment::Unlimited, None).wait().ok();
    let ban = limiter.ban_target(client.clone(), None).wait().unwrap();
    let inspection = limiter.inspect(client, None).wait().unwrap();
    json!([set, ban, inspection, limiter.top_clients(), limiter.bans(), limiter.overrides()]).to_string()
}

#[test]
fn users_addresses_and_listed_attributes_are_named() {
    for (key, pairs, row) in [
        ("user", "user=ann ip=192.0.2.1", "ann (user)"),
        ("user", "user=42", "42 (user)"),
        ("user", "user=192.0.2.1", "192.0.2.1 (user)"),
        ("user", "ip=192.0.2.1", "192.0.2.1 (ip)"),
        ("ip", "ip=2001:db8:0:1ff::1", "2001:db8:0:100::/56 (ip)"),
        ("org", "org=acme", "acme (org)"),
        ("org", "ip=192.0.2.1", "192.0.2.1 (no org) (org)"),
        ("key_id", "key_id=k7", "k7 (key_id)"),
        ("[org, ip]", "org=acme ip=192.0.2.1", "acme, 192.0.2.1 (org, ip)"),
        ("[user, header.x-token]", "user=ann header.x-token=s3cret", "ann, … (user, header.x-token)"),
    ] {
        let limiter = limiter(&format!("{{attributes: [org, key_id], rules: [{{key: {key}, limit: 1/hour}}]}}"));
        check(&limiter, pairs, 1);
        assert_eq!(rows(&limiter.top_clients().by_use), [format!("{row} 1: default 1")]);
        everything_shown(&limiter);
        let ban = &limiter.bans()[0];
        assert_eq!(format!("{} ({})", ban.name.as_ref().unwrap(), ban.kind), row);
        assert_eq!(check(&limiter, pairs, 1).status(), 403, "{row}");
    }
}

#[test]
fn what_may_be_a_credential_is_never_shown_but_can_be_banned() {
    for (attributes, key) in [
        ("[]", "header.x-api-key"),
        ("[]", "header.x-org"),
        ("[]", "query.id"),
        ("[]", "cookie.id"),
        ("[]", "session"),
        ("[]", "body.email"),
        ("[api_key]", "api_key"),
        ("[access_token]", "access_token"),
        ("[session_id]", "session_id"),
        ("{account: body.email}", "account"),
        ("{org: header.x-org}", "org"),
    ] {
        let limiter = limiter(&format!("{{attributes: {attributes}, rules: [{{key: {key}, limit: 1/hour}}]}}"));
        let pairs = format!("{key}=s3cret");
        check(&limiter, &pairs, 2);
        let mut shown = json!(limiter.ban_target("s3cret", None).wait().unwrap()).to_string();
        assert!(shown.contains(&format!("There is a client {key}=…")), "{shown}");
        shown += &everything_shown(&limiter);
        shown += &json!(limiter.explain(&request(&pairs)).wait().unwrap()).to_string();
        shown += &json!(limiter.ban_target(&request(&pairs), None).wait().unwrap()).to_string();
        shown += &json!(limiter.override_target("default", "s3cret", Adjustment::Unlimited, None).wait().unwrap())
            .to_string();
        shown += &json!((limiter.bans(), limiter.overrides())).to_string();
        assert!(!shown.contains("s3cret"), "{key}: {shown}");
        assert_eq!(check(&limiter, &pairs, 1).status(), 403, "{key}");
    }
}

#[test]
fn an_api_key_is_named_by_its_id_alone() {
    let (folder, made) = (tempfile::tempdir().unwrap(), new_api_key([("id", "ann-1"), ("user", "ann")]).unwrap());
    let file = folder.path().join("keys.yaml");
    std::fs::write(&file, &made.entry).unwrap();
    let limiter = limiter(&format!("{{identity: {{api_keys: {file:?}}}, rules: [{{key: api_key, limit: 9/hour}}]}}"));
    check(&limiter, &format!("header.x-api-key={}", made.key), 2);
    check(&limiter, &format!("api_key={}", made.key), 1);
    assert_eq!(rows(&limiter.top_clients().by_use), ["ann-1 (api_key) 2: default 2", "? (api_key) 1: default 1"]);

    let name = |pairs: &str| limiter.ban_target(&request(pairs), None).wait().unwrap().ban.name;
    assert_eq!(name("api_key=ann-1").as_deref(), Some("ann-1"));
    assert_eq!(check(&limiter, &format!("header.x-api-key={}", made.key), 1).status(), 403);
    assert_eq!(name(&format!("api_key={}", made.key)), None);
    assert_eq!(name(&format!("header.x-api-key={}", made.key)).as_deref(), Some("ann"));
    assert!(limiter.ban_target(&request("header.x-api-key=wrong"), None).wait().is_err());
}

#[test]
fn a_trusted_header_names_the_user_unless_it_carries_a_credential() {
    for (attribute, header, name) in
        [("user", "x-user", Some("ann")), ("user", "X-Api-Key", None), ("api_key", "x-caller", None)]
    {
        let identity = format!("trusted_proxies: 1, identity: {{headers: {{{attribute}: {header}}}}}");
        let limiter = limiter(&format!("{{{identity}, rules: [{{key: {attribute}, limit: 1/s}}]}}"));
        let header = header.to_lowercase();
        limiter.check(&Request::from_headers("GET", "/", &[(&*header, "ann")], Peer::Unix)).wait().unwrap();
        assert_eq!(limiter.top_clients().by_use[0].name.as_deref(), name, "{header}");
    }
}

#[test]
fn a_long_name_is_cut() {
    let limiter = limiter("rules: [{limit: 1/s}]");
    check(&limiter, &format!("user=a{}", "é".repeat(5000)), 1);
    assert_eq!(limiter.top_clients().by_use[0].name, Some(format!("a{}…", "é".repeat(99))));
}

#[test]
fn a_first_offence_brings_a_ban_with_a_name() {
    let limiter = limiter("{reputation: {key: ip, statuses: {418: 9}, ban_at: 5}, rules: [{limit: 9/hour}]}");
    let ticket = check(&limiter, "user=eve ip=192.0.2.1", 1).ticket.unwrap();
    limiter.settle(&ticket, &Settlement::new().status(418)).wait().unwrap();
    assert_eq!(limiter.bans()[0].name.as_deref(), Some("192.0.2.1"));
}

#[test]
fn an_offender_in_a_crowd_is_named() {
    let limiter = limiter("{reputation: {ban_at: 3}, rules: [{limit: 1/hour}]}");
    (0..5000_u64).for_each(|user| drop(limiter.check(&Request::new().with("user", user))));
    check(&limiter, "user=eve", 5);
    assert_eq!(limiter.bans()[0].name.as_deref(), Some("eve"));
}

#[test]
fn turning_names_off_hides_those_that_are_already_kept() {
    let limiter = limiter("rules: [{limit: 1/hour}]");
    check(&limiter, "user=mallory", 2);
    assert!(everything_shown(&limiter).contains("mallory"));
    limiter.replace(Policy::parse("{client_names: false, rules: [{limit: 1/hour}]}").unwrap()).unwrap();
    assert!(!everything_shown(&limiter).contains("mallory"));
}

#[test]
fn a_key_that_is_pasted_as_a_name_is_never_listed() {
    let (folder, made) = (tempfile::tempdir().unwrap(), new_api_key([("id", "ann-1"), ("user", "ann")]).unwrap());
    let file = folder.path().join("keys.yaml");
    std::fs::write(&file, &made.entry).unwrap();
    let limiter = limiter(&format!("{{identity: {{api_keys: {file:?}}}, rules: [{{limit: 9/hour}}]}}"));
    let ban = |target: Target<'_>| limiter.ban_target(target, None).wait().unwrap();

    let set = limiter.override_target("default", &*made.key, Adjustment::Unlimited, None).wait().unwrap();
    let (valid, revoked) = (ban(made.key.as_str().into()), ban("wg_0123456789abcdef0123".into()));
    assert_eq!(
        [&set.set.name, &valid.ban.name, &revoked.ban.name].map(Option::as_deref),
        [Some("ann"), Some("ann"), None]
    );
    assert_eq!(check(&limiter, &format!("header.x-api-key={}", made.key), 1).status(), 403);
    assert!(!json!([set, valid, revoked, limiter.bans(), limiter.overrides()]).to_string().contains("wg_"));

    // No rule counts by the key and no request has sent it, so only the file tells that this is an id.
    let by_id = ban((&request("api_key=ann-1")).into());
    let read_as = (&*by_id.interpretation.read_as, by_id.interpretation.matched);
    assert_eq!((by_id.ban.name.as_deref(), read_as), (Some("ann-1"), ("api_key=ann-1", true)));
}

#[test]
fn a_first_offender_in_a_crowd_is_named_once_it_is_refused() {
    let limiter = limiter("{reputation: {statuses: {418: 9}, ban_at: 5}, rules: [{limit: 9/hour}]}");
    (0..5000_u64).for_each(|user| drop(limiter.check(&Request::new().with("user", user))));
    let ticket = check(&limiter, "user=eve", 1).ticket.unwrap();
    limiter.settle(&ticket, &Settlement::new().status(418)).wait().unwrap();
    assert_eq!(check(&limiter, "user=eve", 1).status(), 403);
    assert_eq!(limiter.bans()[0].name.as_deref(), Some("eve"));
}
