//! Timelines of calls, on a clock that the test moves.

use serde_json::{Value, json};
use weirgate::{Clock, Limiter, Micros, Policy, SECOND};

use super::by_config::Planner;
use super::settings::Settings;
use super::{config, json};

/// Friday, 15 January 2027, at midnight.
const START: Micros = 1_799_971_200 * SECOND;

const CONFIG: &str = "
domain: shop
descriptors:
  - {key: user, rate_limit: {unit: minute, requests_per_unit: 2, name: base}, metadata: {route: {a: 1}, by: user}}
  - {key: site, rate_limit: {unit: hour, requests_per_unit: 10}, metadata: {route: {b: 2}, by: site}}
  - {key: vip, rate_limit: {unlimited: true, replaces: [{name: base}]}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: minute, requests_per_unit: 1}}
  - {key: model, quota_mode: true, rate_limit: {unit: minute, requests_per_unit: 1}}
  - {key: closed, rate_limit: {unit: minute, requests_per_unit: 0}}
  - {key: file, value: shared/*, share_threshold: true, rate_limit: {unit: minute, requests_per_unit: 1}}
  - {key: file, value: own/*, rate_limit: {unit: minute, requests_per_unit: 1}}
  - {key: a, descriptors: [{key: b, rate_limit: {unit: minute, requests_per_unit: 1}}]}
  - {key: week, rate_limit: {unit: week, requests_per_unit: 1}}
  - {key: month, rate_limit: {unit: month, requests_per_unit: 1}}
  - {key: year, rate_limit: {unit: year, requests_per_unit: 1}}
";

struct Service {
    planner: Planner,
    limiter: Limiter,
    clock: Clock,
}

fn service(variables: &[(&str, &str)]) -> Service {
    let settings = Settings::read(&variables.iter().copied().collect(), "").unwrap();
    let planner = Planner {
        config: std::sync::Arc::new(config::parse(CONFIG).unwrap()).into(),
        settings,
        stats: Default::default(),
    };
    let clock = Clock::manual(START);
    Service { planner, limiter: Limiter::simulated(Policy::parse("rules: []").unwrap(), clock.clone()), clock }
}

/// `a=1,b=2`.
fn descriptor(entries: &str) -> Value {
    let entries = entries.split(',').filter_map(|entry| entry.split_once('='));
    json!({"entries": entries.map(|(key, value)| json!({"key": key, "value": value})).collect::<Value>()})
}

fn with(entries: &str, more: Value) -> Value {
    let mut descriptor = descriptor(entries);
    descriptor.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    descriptor
}

impl Service {
    fn call(&self, call: Value) -> Value {
        let call = json::read(call.to_string().as_bytes()).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let answer = runtime.block_on(self.planner.decide(&call, &self.limiter, None)).unwrap();
        serde_json::from_str(&json::write(&answer)).unwrap()
    }

    fn answer(&self, descriptors: &str) -> Value {
        self.call(json!({"domain": "shop", "descriptors": descriptors.split(' ').map(descriptor).collect::<Value>()}))
    }

    /// The overall code, and each descriptor's code and remainder: `OVER_LIMIT: OVER_LIMIT 0, OK 7`.
    fn ask(&self, descriptors: &str) -> String {
        brief(&self.answer(descriptors))
    }

    fn ask_for(&self, descriptors: &[Value]) -> String {
        brief(&self.call(json!({"domain": "shop", "descriptors": descriptors})))
    }
}

fn brief(answer: &Value) -> String {
    let statuses = answer["statuses"].as_array().unwrap().iter();
    let statuses =
        statuses.map(|status| format!("{} {}", status["code"], status["limitRemaining"].as_u64().unwrap_or(0)));
    format!("{}: {}", answer["overallCode"], statuses.collect::<Vec<_>>().join(", ")).replace('"', "")
}

#[test]
fn a_window_fills_and_then_starts_afresh() {
    let service = service(&[]);
    service.clock.set(START + 15 * SECOND + 1);
    let limit = json!({"name": "base", "requestsPerUnit": 2, "unit": "MINUTE"});
    let status = json!({"code": "OK", "currentLimit": limit, "limitRemaining": 1, "durationUntilReset": "45s"});
    assert_eq!(service.answer("user=ann"), json!({"overallCode": "OK", "statuses": [status]}));
    assert_eq!(service.ask("user=ann"), "OK: OK 0");
    assert_eq!(service.ask("user=bob"), "OK: OK 1");
    service.clock.set(START + 60 * SECOND - 1);
    assert_eq!(service.ask("user=ann"), "OVER_LIMIT: OVER_LIMIT 0");
    service.clock.set(START + 60 * SECOND);
    assert_eq!(service.ask("user=ann"), "OK: OK 1");
}

#[test]
fn refused_hits_count_on_every_descriptor_unless_that_is_switched_off() {
    for (stop, last) in [("false", "OK: OK 4"), ("true", "OK: OK 7")] {
        let service = service(&[("STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT", stop)]);
        let answers = [(); 5].map(|()| service.ask("user=ann site=x"));
        assert!(answers[4].starts_with("OVER_LIMIT: OVER_LIMIT 0, OK"), "{answers:?}");
        assert_eq!(service.ask("site=x"), last);
    }
}

#[test]
fn uncounted_refusals_still_name_the_descriptor_that_is_over() {
    let service = service(&[("STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT", "true")]);
    for (descriptors, expected) in [
        ("user=ann user=ann user=ann", "OVER_LIMIT: OK 2, OK 2, OVER_LIMIT 0"),
        ("model=big", "OK: OK 0"),
        ("model=big model=small", "OK: OVER_LIMIT 0, OK 0"),
        ("model=big model=small", "OVER_LIMIT: OVER_LIMIT 0, OVER_LIMIT 0"),
    ] {
        assert_eq!(service.ask(descriptors), expected, "{descriptors}");
    }
}

#[test]
fn hits_are_added_checked_and_given_back() {
    let service = service(&[]);
    let hits = |count: u64| with("site=x", json!({"hitsAddend": count.to_string()}));
    let refund = |count: u64| with("site=x", json!({"hits_addend": count, "isNegativeHits": true}));
    let both = json!({"domain": "shop", "hitsAddend": 2, "descriptors": [descriptor("user=ann"), hits(10)]});
    assert_eq!(brief(&service.call(both)), "OK: OK 0, OK 0");
    assert_eq!(service.ask_for(&[hits(0)]), "OK: OK 0", "a check at exactly the limit passes");
    assert_eq!(service.ask_for(&[hits(3)]), "OVER_LIMIT: OVER_LIMIT 0");
    assert_eq!(service.ask_for(&[hits(0)]), "OVER_LIMIT: OVER_LIMIT 0");
    assert_eq!(service.ask_for(&[refund(5)]), "OK: OK 2");
    assert_eq!(service.ask_for(&[refund(u64::MAX)]), "OK: OK 10", "a refund stops at zero");
    assert_eq!(service.ask_for(&[hits(u64::MAX)]), "OVER_LIMIT: OVER_LIMIT 0");
    assert_eq!(service.ask("user=bob user=bob user=bob"), "OVER_LIMIT: OK 0, OK 0, OVER_LIMIT 0");
}

#[test]
fn a_descriptor_may_bring_its_own_limit() {
    let service = service(&[]);
    let own = |entries, count: u32| with(entries, json!({"limit": {"requestsPerUnit": count, "unit": "MINUTE"}}));
    assert_eq!(service.ask("user=ann"), "OK: OK 1");
    assert_eq!(service.ask_for(&[own("user=ann", 5)]), "OK: OK 3", "the count is kept");
    assert_eq!(service.ask_for(&[own("unlisted=1", 5)]), "OK: OK 4");
    assert_eq!(service.ask_for(&[own("x=1", 9), own("x=1", 0)]), "OVER_LIMIT: OK 8, OVER_LIMIT 0");
    let elsewhere = service.call(json!({"domain": "other", "descriptors": [own("user=ann", 0)]}));
    assert_eq!(elsewhere, json!({"overallCode": "OK", "statuses": [{"code": "OK"}]}));
}

#[test]
fn special_limits_answer_as_they_should() {
    let service = service(&[]);
    for (descriptors, expected) in [
        ("unlisted=1", "OK: OK 0"),
        ("closed=1", "OVER_LIMIT: OVER_LIMIT 0"),
        ("user=ann vip=1", "OK: OK 0, OK 4294967295"),
        ("user=ann", "OK: OK 1"),
        ("trial=1", "OK: OK 0"),
        ("trial=1", "OK: OK 0"),
        ("file=own/a file=own/b", "OK: OK 0, OK 0"),
        ("file=shared/a file=shared/b", "OVER_LIMIT: OK 0, OVER_LIMIT 0"),
        ("a=1_b_2,b=3 a=1,b=2_b_3", "OK: OK 0, OK 0"),
        ("model=big", "OK: OK 0"),
        ("model=big model=small", "OK: OVER_LIMIT 0, OK 0"),
        ("model=big model=small site=x", "OVER_LIMIT: OVER_LIMIT 0, OVER_LIMIT 0, OK 9"),
    ] {
        assert_eq!(service.ask(descriptors), expected, "{descriptors}");
    }
}

#[test]
fn global_shadow_mode_changes_only_the_overall_code() {
    assert_eq!(service(&[("SHADOW_MODE", "true")]).ask("closed=1"), "OK: OVER_LIMIT 0");
}

#[test]
fn long_windows_follow_the_epoch_or_the_calendar() {
    let days_left = |variables| {
        let answer = service(variables).answer("week=1 month=1 year=1");
        let left = |index: usize| answer["statuses"][index]["durationUntilReset"].as_str().unwrap().replace('s', "");
        [0, 1, 2].map(|index| left(index).parse::<f64>().unwrap() / 86_400.0)
    };
    // This is day 20,833 of Unix time.
    assert_eq!(days_left(&[]), [6.0, 17.0, 337.0]);
    let calendar = [
        ("WEEK_RATE_LIMIT_RESET_DAY", "monday"),
        ("USE_CALENDAR_MONTH_RATE_LIMIT", "true"),
        ("USE_CALENDAR_YEAR_RATE_LIMIT", "true"),
        ("YEAR_RATE_LIMIT_START_MONTH", "April"),
    ];
    assert_eq!(days_left(&calendar), [3.0, 17.0, 76.0]);
    let february = service(&calendar);
    february.clock.set(START + 17 * 86_400 * SECOND);
    assert_eq!(february.answer("month=1")["statuses"][0]["durationUntilReset"], format!("{}s", 28 * 86_400));
}

#[test]
fn headers_and_metadata_are_added_on_request() {
    let switches = ["LIMIT_RESPONSE_HEADERS_ENABLED", "RESPONSE_DYNAMIC_METADATA"].map(|name| (name, "true"));
    let service = service(&[switches[0], switches[1], ("LIMIT_RESET_HEADER", "X-Reset")]);
    let answer = service.answer("site=x user=ann");
    let headers = [("RateLimit-Limit", "2"), ("RateLimit-Remaining", "1"), ("X-Reset", "60")];
    assert_eq!(answer["responseHeadersToAdd"], json!(headers.map(|(key, value)| json!({"key": key, "value": value}))));
    assert_eq!(answer["requestHeadersToAdd"], Value::Null);
    let descriptors = json!([{"entries": ["site=x"]}, {"entries": ["user=ann"]}]);
    let metadata = json!({"route": {"a": 1, "b": 2}, "by": "site"});
    assert_eq!(answer["dynamicMetadata"], json!({"domain": "shop", "descriptors": descriptors, "metadata": metadata}));
}
