use http::HeaderMap;
use proptest::prelude::*;
use weirgate::http::{HeaderForms, each_header, refusal_body, write_headers};
use weirgate::{Decision, LimitStatus, Policy, Request, Unit};

use crate::support::*;

const TWO_RATES: &str = "[{name: a, limit: 90/minute}, {name: b, limit: 5000/24h}]";

/// The decision of the last of `calls`.
fn decide(rules: &str, calls: u32) -> Decision {
    let limiter = limiter(&format!("rules: {rules}"));
    let check = || limiter.check(&Request::new()).wait().unwrap();
    (1..calls).for_each(|_| drop(check()));
    check()
}

fn lines(decision: &Decision, setting: &str) -> Vec<String> {
    let policy = Policy::parse(&format!("rules: []\nheaders: {setting}")).unwrap();
    let (mut lines, mut map) = (Vec::new(), HeaderMap::new());
    write_headers(decision, policy.headers(), &mut map);
    each_header(decision, policy.headers(), |name, value| {
        assert_eq!(map.remove(name).unwrap(), value);
        lines.push(format!("{name}: {value}"));
    });
    assert!(map.is_empty());
    lines
}

fn only(decision: &Decision, form: &str) -> Vec<String> {
    lines(decision, &format!("{{forms: {form}, expose: false}}"))
}

#[test]
fn the_default_serves_old_and_new_clients() {
    assert_eq!(
        lines(&decide(TWO_RATES, 3), ""),
        [
            "X-RateLimit-Limit: 90",
            "X-RateLimit-Remaining: 87",
            "X-RateLimit-Reset: 1800000002",
            r#"RateLimit: "a";r=87;t=2;a=87;w=2, "b";r=4997;t=52;a=4997;w=52"#,
            r#"RateLimit-Policy: "a";q=90;w=60, "b";q=5000;w=86400"#,
            "Access-Control-Expose-Headers: X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, RateLimit, \
             RateLimit-Policy, Retry-After",
        ]
    );
}

#[test]
fn each_form_has_its_own_spelling() {
    let decision = decide(TWO_RATES, 3);
    let old_policy = "RateLimit-Policy: 90;w=60, 5000;w=86400";
    assert_eq!(only(&decision, "draft-12")[0], r#"RateLimit: "a";a=87;w=2, "b";a=4997;w=52"#);
    assert_eq!(only(&decision, "draft-8")[0], r#"RateLimit: "a";r=87;t=2, "b";r=4997;t=52"#);
    assert_eq!(only(&decision, "Draft-07"), ["RateLimit: limit=90, remaining=87, reset=2", old_policy]);
    assert_eq!(
        only(&decision, "draft-6"),
        ["RateLimit-Limit: 90", "RateLimit-Remaining: 87", "RateLimit-Reset: 2", old_policy]
    );
    assert_eq!(only(&decision, "x-ratelimit-delta")[2], "X-RateLimit-Reset: 2");
    assert_eq!(only(&decision, "[github]")[3..], ["X-RateLimit-Used: 3", "X-RateLimit-Resource: a"]);
    assert!(lines(&decision, "none").is_empty() && lines(&decision, "false").is_empty());
    let twins = decide("[{name: a, limit: 9/minute}, {name: b, limit: 9/hour}]", 1);
    assert_eq!(only(&twins, "draft-7")[1], "RateLimit-Policy: 9;w=60");
}

#[test]
fn a_refusal_has_a_wait_that_rounds_up_and_outlasts_its_window() {
    let refusal = decide("[{limit: 5/s, burst: 1}]", 2);
    assert_eq!(only(&refusal, "none"), ["Retry-After: 1"]);
    let refusal = only(&decide("[{limit: 3/hour}]", 4), "draft-12");
    assert_eq!([&refusal[0], &refusal[2]], [r#"RateLimit: "default";a=0;w=1200"#, "Retry-After: 1200"]);
    let never = decide("[{limit: 0/hour}]", 1);
    assert!(only(&never, "none").is_empty() && refusal_body(&never, None).contains("Waiting will not help"));
}

#[test]
fn units_and_short_windows_are_described() {
    for (rule, policy) in [
        ("concurrency: 2", r#"q=2;qu="concurrent-requests""#),
        ("limit: 10 MB/s, cost: response_bytes", r#"q=10000000;w=1;qu="content-bytes""#),
        ("limit: 5/100ms", "q=50;w=1"),
        ("limit: 0.1/s", "q=1;w=10"),
    ] {
        assert_eq!(
            only(&decide(&format!("[{{{rule}}}]"), 1), "ietf")[1],
            format!("RateLimit-Policy: \"default\";{policy}")
        );
    }
    assert!(lines(&decide("[{limit: 1/s, shadow: true}]", 2), "").is_empty());
}

#[test]
fn a_bad_setting_names_its_line_and_cause() {
    for (setting, cause) in [
        ("legacy", "expected x-ratelimit"),
        ("[ietf, draft-7]", "keep one"),
        ("[none, ietf]", "cannot be listed"),
        ("{costs: {tokens: 'x usage'}}", "not the name of a header"),
    ] {
        let error = Policy::parse(&format!("rules: []\nheaders: {setting}")).unwrap_err().to_string();
        assert!(error.starts_with("line 2") && error.contains(cause), "{setting}: {error}");
    }
}

fn beside(upstream: &[(&str, &str)]) -> HeaderMap {
    let mut headers = upstream.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    write_headers(&decide("[{name: api, limit: 10/minute}]", 1), &HeaderForms::default(), &mut headers);
    headers
}

#[test]
fn an_upstreams_values_are_never_loosened() {
    let tighter = beside(&[("x-ratelimit-limit", "60"), ("x-ratelimit-remaining", "2")]);
    assert_eq!([&tighter["x-ratelimit-limit"], &tighter["x-ratelimit-remaining"]], ["60", "2"]);
    assert!(!tighter.contains_key("x-ratelimit-reset"), "one limit's reset beside another's count");
    let looser = beside(&[("x-ratelimit-limit", "60"), ("x-ratelimit-remaining", "50")]);
    assert_eq!([&looser["x-ratelimit-limit"], &looser["x-ratelimit-remaining"]], ["10", "9"]);
    let old = beside(&[("ratelimit", "limit=5, remaining=1, reset=9")]);
    assert_eq!(old["ratelimit"], "limit=5, remaining=1, reset=9");
}

#[test]
fn lists_are_joined_under_unique_names() {
    let joined = beside(&[
        ("ratelimit", r#""API";r=1;t=5"#),
        ("ratelimit-policy", r#""API";q=2;w=9"#),
        ("access-control-expose-headers", "ETag"),
    ]);
    assert_eq!(joined["ratelimit"], r#""api+";r=9;t=6;a=9;w=6, "API";r=1;t=5"#);
    assert_eq!(joined["ratelimit-policy"], r#""api+";q=10;w=60, "API";q=2;w=9"#);
    assert!(!joined.contains_key("x-ratelimit-remaining"), "9 would be more than the upstream allows");
    assert_eq!(joined.get_all("access-control-expose-headers").iter().count(), 2);
}

fn any_limit() -> impl Strategy<Value = LimitStatus> {
    let unit = prop_oneof![Just(Unit::Requests), Just(Unit::Bytes), Just(Unit::Slots)];
    (".{0,6}|[\"\\\\\r\n,;]{1,3}", any::<[u64; 4]>(), 0..weirgate::MAX_WINDOW, any::<Option<u64>>(), unit).prop_map(
        |(name, [limit, remaining, reset_ms, quota], window, retry_after_ms, unit)| {
            let (name, refused) = (&*name.leak(), retry_after_ms != Some(0));
            LimitStatus {
                name,
                rule: name,
                group: 0,
                limit,
                remaining,
                reset_ms,
                shadow: false,
                refused,
                retry_after_ms,
                quota,
                window,
                unit,
            }
        },
    )
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn any_decision_makes_valid_structured_fields(limits in prop::collection::vec(any_limit(), 1..5), now: u64) {
        let decision = Decision { limits: limits.iter().copied().collect(), ..Decision::allow(now) };
        let mut headers = HeaderMap::new();
        for layers in [1, 2] {
            write_headers(&decision, &"github, ietf".parse().unwrap(), &mut headers);
            for name in ["ratelimit", "ratelimit-policy"] {
                let list: sfv::List = sfv::Parser::new(headers[name].as_bytes()).parse().unwrap();
                prop_assert_eq!(list.len(), limits.len() * layers);
            }
            prop_assert!(headers.contains_key("x-ratelimit-resource"));
        }
    }
}
