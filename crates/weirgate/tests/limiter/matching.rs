//! Which rules apply to a request, and whose counter it is.

use proptest::{prelude::*, test_runner::RngSeed};
use weirgate::{Error, Peer, Request};

use crate::support::{Harness, request};

fn applies(harness: &Harness, pairs: &str) -> bool {
    !harness.check(pairs).limits.is_empty()
}

fn over_http(harness: &Harness, target: &str) -> weirgate::Decision {
    let (uri, headers) = (target.parse().unwrap(), http::HeaderMap::new());
    harness
        .limiter
        .check(&Request::http(&http::Method::GET, &uri, &headers, Peer::Ip([192, 0, 2, 1].into())))
        .wait()
        .unwrap()
}

#[test]
fn a_path_rule_covers_every_spelling_that_a_backend_may_route_to_it() {
    let harness = Harness::rule("match: {path: /api/login}, key: path, limit: 100/hour");
    let spellings = [
        "/api/login",
        "/API/LOGIN",
        "/api/login/",
        "//api//login",
        "/x/../api/login",
        "/api/./login",
        "/api/%6cogin",
        "/api%2Flogin",
        "/api/login;a=b",
        "/api;v=1/login",
        "/api\\login",
        "/api/login?next=/",
        "/api/login#top",
        "http://example.com/api/login",
        "/x/%2e%2e/api/login",
        "/x/..;/api/login",
    ];
    for (used, path) in (1..).zip(spellings) {
        assert_eq!(harness.check(&format!("path={path}")).limits[0].remaining, 100 - used, "{path}");
    }
    for path in ["/api", "/api/logins", "/api/login/x", "/login", "/x?/api/login"] {
        assert!(!applies(&harness, &format!("path={path}")), "{path}");
    }
}

#[test]
fn only_an_unambiguous_path_is_exempt() {
    let exempting = Harness::new("{exempt: {path: [/healthz, /static/**]}, rules: [{limit: 1000/s}]}");
    for harness in [exempting, Harness::rule("unless: {path: [/healthz, /static/**]}, limit: 1000/s")] {
        for path in ["/healthz", "/healthz?full=1", "/static", "/static/a/b.css"] {
            assert!(!applies(&harness, &format!("path={path}")), "{path}");
        }
        for path in ["/static/../admin", "/static/%2e%2e/admin", "/admin/../healthz", "/HEALTHZ", "/static/..;/admin"] {
            assert!(applies(&harness, &format!("path={path}")), "{path}");
        }
    }
}

#[test]
fn matches_take_lists_ranges_presence_and_wildcards() {
    let harness = Harness::rule(
        r#"limit: 1000/s, match: [{method: [get, POST], user: "*"}, {ip: 10.0.0.0/8}, {host: "*.example.com"}]"#,
    );
    for pairs in [
        "method=GET user=a",
        "method=HEAD user=a",
        "method=post user=a",
        "ip=10.1.2.3",
        "ip=::ffff:10.0.0.1",
        "host=A.Example.com:8080",
    ] {
        assert!(applies(&harness, pairs), "{pairs}");
    }
    for pairs in ["method=GET", "method=GET user=", "method=PUT user=a", "ip=11.0.0.1", "host=example.com", ""] {
        assert!(!applies(&harness, pairs), "{pairs}");
    }
}

#[test]
fn a_captured_segment_is_an_attribute() {
    let harness = Harness::rule(r#"match: {path: "/reports/{id}/export"}, key: path.id, limit: 1/hour"#);
    let paths = [
        "/reports/7/export",
        "/reports/8/export",
        "/reports/%37/export/",
        "/reports/a%2Fb/export",
        "/reports/a%2fb/export",
    ];
    assert_eq!(paths.map(|path| harness.allows(&format!("path={path}"))), [true, true, false, true, false]);
}

#[test]
fn block_wins_over_exempt() {
    let harness = Harness::new("{exempt: {path: /healthz}, block: {ip: 192.0.2.0/24}, rules: [{limit: 0/s}]}");
    let outcome =
        |pairs| Some(harness.check(pairs)).map(|decision| (decision.status(), decision.retry_after_ms)).unwrap();
    let requests = ["path=/healthz ip=192.0.2.9", "path=/healthz ip=198.51.100.1", "path=/ ip=198.51.100.1"];
    assert_eq!(requests.map(outcome), [(403, None), (200, Some(0)), (429, None)]);
}

#[test]
fn a_missing_key_falls_back_on_the_address_and_then_on_one_counter() {
    let harness = Harness::rule("limit: 1/hour");
    for (pairs, allowed) in [
        ("ip=192.0.2.1", true),
        ("ip=192.0.2.1 user=", false),
        ("ip=::ffff:192.0.2.1", false),
        ("ip=192.0.2.1 user=192.0.2.1", true),
        ("ip=2001:db8:0:100::1", true),
        ("ip=2001:db8:0:1ff::2", false),
        ("ip=2001:db8:0:200::1", true),
        ("", true),
        ("path=/other", false),
    ] {
        assert_eq!(harness.allows(pairs), allowed, "{pairs}");
    }
}

#[test]
fn a_number_and_its_text_are_one_key() {
    let harness = Harness::rule("limit: 1/hour");
    assert!(harness.limiter.check(&Request::new().with("user", 42)).wait().unwrap().allowed);
    assert_eq!(["user=42", "user=042", "user=+42"].map(|pairs| harness.allows(pairs)), [false, true, true]);
}

#[test]
fn repeating_a_parameter_escapes_nothing() {
    let harness = Harness::rule("match: {query.kind: bulk}, cost: query.rows, limit: 100/hour");
    assert_eq!(over_http(&harness, "/?kind=x&kind=bulk&rows=1&rows=30&rows=2").limits[0].remaining, 70);
}

#[test]
fn a_shadow_rule_reports_and_refuses_nothing() {
    let harness = Harness::new("rules: [{name: trial, limit: 1/hour, shadow: true}, {name: real, limit: 3/hour}]");
    let decisions = [(); 4].map(|()| harness.check(""));
    assert_eq!(
        decisions.each_ref().map(|it| (it.allowed, it.limits[0].refused)),
        [(true, false), (true, true), (true, true), (false, true)]
    );
    assert_eq!(decisions[1].binding().unwrap().rule, "real");
    assert_eq!(decisions[3].denied_by[..], ["real"]);
}

#[test]
fn a_decision_serializes_as_the_api_promises() {
    let harness = Harness::new("rules: [{name: api, limit: [1/second, 100/minute]}]");
    harness.check("");
    let expected = serde_json::json!({
        "allowed": false, "degraded": false, "delay_ms": 0, "retry_after_ms": 1000, "denied_by": ["api"],
        "limits": [
            {"name": "api:second", "rule": "api", "limit": 1, "remaining": 0, "reset_ms": 1000},
            {"name": "api:minute", "rule": "api", "limit": 100, "remaining": 99, "reset_ms": 600},
        ],
    });
    assert_eq!(serde_json::to_value(harness.check("")).unwrap(), expected);
}

#[test]
fn a_bad_value_is_an_error_and_charges_nothing() {
    let harness = Harness::new(
        "{attributes: [since], rules: [{name: a, limit: 5/hour}, {name: b, limit: 9/month, anchor: since}]}",
    );
    for (pairs, cause) in [
        ("cost=-1", "`cost`"),
        ("cost=1.5", "`cost`"),
        ("cost=many", "`cost`"),
        ("ip=nowhere", "`ip`"),
        ("since=soon", "`since`"),
    ] {
        let error = harness.limiter.check(&request(pairs)).wait().unwrap_err();
        assert!(matches!(&error, Error::Input(message) if message.contains(cause)), "{pairs}: {error}");
    }
    assert_eq!(harness.keys(), 0);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    /// A policy of many rules is indexed, and one of a single rule is not.
    #[test]
    fn the_index_finds_what_a_scan_does_on_any_path(
        patterns in proptest::collection::vec(r"(/(a|b|B|\{x\})){1,3}(/\*\*)?", 6..12),
        paths in proptest::collection::vec(r"(/|/|a|b|A|\.|\.\.|%2f|%2e|%61|%|;|\\|\?|://|é|%ff){0,9}", 100),
    ) {
        let rule = |(index, pattern): (usize, &String)| format!("{{name: r{index}, match: {{path: '{pattern}'}}, key: path, limit: 1000/s}}");
        let rules: Vec<String> = patterns.iter().enumerate().map(rule).collect();
        let together = Harness::new(&format!("rules: [{}]", rules.join(", ")));
        let alone: Vec<Harness> = rules.iter().map(|rule| Harness::new(&format!("rules: [{rule}]"))).collect();
        for path in paths {
            let applied = |harness: &Harness| harness.check(&format!("path={path}")).limits.into_iter().map(|limit| limit.rule);
            prop_assert_eq!(applied(&together).collect::<Vec<_>>(), alone.iter().flat_map(applied).collect::<Vec<_>>(), "{}", path);
        }
    }
}

#[test]
fn a_literal_last_segment_also_covers_a_format_suffix() {
    let filler: String =
        (0..10).map(|rule| format!("{{name: r{rule}, match: {{path: /r{rule}}}, limit: 1/s}}, ")).collect();
    for others in ["", &filler] {
        let rule = "{name: closed, match: {path: [/sessions, /v1/**, '/users/{id}/reset']}, limit: 0/s}";
        let harness = Harness::new(&format!("rules: [{others}{rule}]"));
        for path in ["/sessions.json", "/Sessions.XML/", "/sessions%2Ejson", "/v1.json", "/users/7/reset.json?a=b.c"] {
            assert!(!harness.allows(&format!("path={path}")), "{path}");
        }
        for path in ["/sessions.json/new", "/sessions.", "/sessionsjson", "/sessions.a.b", "/sessions/.json"] {
            assert!(harness.allows(&format!("path={path}")), "{path}");
        }
    }
}

#[test]
fn a_format_suffix_earns_no_exemption_and_no_counter() {
    assert!(!Harness::new("exempt: {path: /health}\nrules: [{limit: 0/s}]").allows("path=/health.php"));
    let by_path = Harness::rule("match: {path: [/sessions, /files/**]}, key: path, limit: 1/hour");
    let paths = ["/sessions", "/sessions.json", "/files/a.png", "/files/a.jpg"];
    assert_eq!(paths.map(|path| by_path.allows(&format!("path={path}"))), [true, false, true, true]);
    let by_id = Harness::rule("match: {path: '/users/{id}/reset'}, key: path.id, limit: 1/hour");
    let paths = ["/users/7/reset.json", "/users/8/reset.json", "/users/7/reset"];
    assert_eq!(paths.map(|path| by_id.allows(&format!("path={path}"))), [true, true, false]);
}

#[test]
fn once_a_key_names_a_verified_caller_a_missing_part_is_only_absent() {
    for caller in ["api_key", "user", "session"] {
        let harness = Harness::new(&format!(
            "attributes: [api_key]\nrules: [{{key: [{caller}, header.x-model], limit: 1/hour}}]"
        ));
        let from = |address: u8, rest: &str| harness.allows(&format!("ip=192.0.2.{address} {rest}"));
        let (ann, bob) = (&format!("{caller}=ann"), &format!("{caller}=bob"));
        assert_eq!(
            [from(1, ann), from(2, ann), from(2, bob), from(2, &format!("{ann} header.x-model=a"))],
            [true, false, true, true]
        );
        assert_eq!([from(1, "header.x-model=a"), from(2, "header.x-model=a"), from(1, ""), from(2, "")], [true; 4]);
    }
    let by_tier = Harness::rule("key: [tier, header.x-model], limit: 1/hour");
    assert!(by_tier.allows("tier=free ip=192.0.2.1") && by_tier.allows("tier=free ip=192.0.2.2"));
}
