//! Traces: decisions, their order, and requests that end later than they start.

use serde_json::json;

use crate::{Folder, Run};

/// Each line is a time, and then the rest of a JSON object.
fn decide(policy: &str, flags: &str, lines: &[(f64, &str)]) -> Run {
    let line = |(time, rest): &(f64, &str)| {
        let comma = if rest.is_empty() { "" } else { "," };
        format!("{{\"time\": {}{comma} {rest}}}\n", 1_800_000_000.0 + time)
    };
    let folder = Folder::new().with("policy.yaml", policy).with("trace", lines.iter().map(line).collect::<String>());
    folder.replay(&format!("--policy policy.yaml --decisions {flags} trace"))
}

const ANN: &str = r#""user": "ann""#;
const BOB: &str = r#""user": "bob""#;

#[test]
fn a_decision_is_that_of_the_decision_api() {
    let times = [0.0, 0.0, 0.0, 29.999, 30.0];
    let run = decide("rules: [{name: api, limit: 2/minute}]", "", &times.map(|time| (time, ANN)));
    assert_eq!(run.verdicts(), "++--+");
    let limits = json!([{"name": "api", "rule": "api", "limit": 2, "remaining": 0, "reset_ms": 60000}]);
    let refusal = json!({
        "allowed": false, "degraded": false, "delay_ms": 0, "retry_after_ms": 30000, "denied_by": ["api"], "limits": limits,
    });
    assert_eq!(run.decisions()[2], refusal);
    assert_eq!(run.stderr, "");
}

#[test]
fn lines_are_sorted_and_ties_keep_their_order() {
    let costs = [(2.0, r#""cost": 1"#), (1.0, r#""cost": 10"#), (1.0, r#""cost": 100"#), (0.0, r#""cost": 1000"#)];
    let run = decide("rules: [{name: api, limit: 1111/day}]", "", &costs);
    let remaining: Vec<_> = run.decisions().iter().map(|decision| decision["limits"][0]["remaining"].clone()).collect();
    assert_eq!(remaining, [111, 101, 1, 0]);
}

#[test]
fn a_late_line_is_decided_at_the_time_reached() {
    let policy = "rules: [{name: api, limit: 1/minute}]";
    let lines = [(400.0, ANN), (800.0, BOB), (0.0, ANN)];
    let run = decide(policy, "", &lines);
    assert_eq!((run.verdicts(), &run.decisions()[1]["retry_after_ms"]), ("+-+".into(), &json!(60_000)));
    assert!(run.stderr.contains("1 line came too late to be sorted, first trace:3"), "{run:?}");

    let run = decide(policy, "--reorder 15m", &lines);
    assert_eq!((run.verdicts().as_str(), run.stderr.as_str()), ("+++", ""));
}

#[test]
fn only_failures_count_and_attempts_in_flight_count_until_they_succeed() {
    let policy = "rules: [{name: login, algorithm: sliding_log, limit: 2/15m, count: failures}]";
    let [ok, bad, slow] = [r#""status": 200"#, r#""success": false"#, r#""success": true, "duration": 5"#];
    assert_eq!(decide(policy, "", &[ok, ok, ok, bad, bad, ok].map(|rest| (0.0, rest))).verdicts(), "+++++-");
    assert_eq!(decide(policy, "", &[(0.0, slow), (0.0, slow), (4.9, ok), (5.0, ok)]).verdicts(), "++-+");
}

#[test]
fn an_estimate_holds_until_the_true_cost_is_known() {
    let policy = "attributes: [tokens]\nrules: [{name: llm, cost: tokens, estimate: 600, limit: 1000/day}]";
    let lines = [
        (0.0, r#""duration": 10, "settle": {"tokens": 100}"#),
        (9.0, ""),
        (10.0, r#""settle": {"tokens": 2000}"#),
        (11.0, r#""tokens": 1"#),
    ];
    assert_eq!(decide(policy, "", &lines).verdicts(), "+-+-");
}

#[test]
fn a_slot_is_held_for_the_duration_even_past_its_timeout() {
    let policy = "rules: [{name: exports, concurrency: 1}]";
    let [long, brief] = [r#""duration": "10m""#, r#""duration": 0"#];
    assert_eq!(decide(policy, "", &[(0.0, long), (599.0, brief), (600.0, brief), (600.0, brief)]).verdicts(), "+-++");
}

#[test]
fn a_request_that_never_ends_holds_its_slot_until_the_timeout() {
    let run = decide("rules: [{name: exports, concurrency: 1}]", "", &[(0.0, ANN), (59.0, ANN), (61.0, ANN)]);
    assert_eq!(run.verdicts(), "+-+");
}

#[test]
fn load_comes_from_the_trace_or_the_flag_and_multiplies_with_the_tier() {
    let policy = "rules: [{name: api, limit: 100/minute, tiers: {premium: 3x}, load: {50%: 0.5x, 80%: 0.2x}}]";
    let premium = r#""user": "ann", "tier": "premium""#;
    let lines = [
        (0.0, premium),
        (1.0, r#""load": 0.85"#),
        (1.0, premium),
        (90.0, premium),
        (91.0, r#""user": "bob", "load": "10%""#),
    ];
    let limits = |flags| -> Vec<_> {
        decide(policy, flags, &lines)
            .decisions()
            .iter()
            .map(|decision| decision["limits"][0]["limit"].clone())
            .collect()
    };
    assert_eq!(limits(""), [300, 60, 60, 100]);
    assert_eq!(limits("--load 60%"), [150, 60, 60, 100]);
}

#[test]
fn degraded_and_delayed_requests_are_counted() {
    let policy = "rules:
      - {name: soft, match: {user: ann}, limit: 1/minute, degrade: 1}
      - {name: queue, match: {user: bob}, algorithm: leaky_bucket, limit: 1/s}";
    let summary =
        decide(policy, "--json", &[ANN, ANN, ANN, BOB, BOB, BOB].map(|rest| (0.0, rest))).decisions().remove(6);
    let counts = ["allowed", "denied", "degraded", "delayed", "longest_delay_ms"].map(|name| summary[name].clone());
    assert_eq!(counts, [5, 1, 1, 2, 2000]);
}

#[test]
fn a_cost_that_is_no_number_skips_only_its_line() {
    let run = decide("rules: [{name: api, limit: 2/minute}]", "", &[(0.0, ""), (0.0, r#""cost": "lots""#), (0.0, "")]);
    assert_eq!(run.verdicts(), "++");
    assert!(run.stderr.contains("trace:2: ") && run.stderr.contains("cost"), "{run:?}");
}

#[test]
fn the_store_in_the_policy_is_left_alone() {
    let policy = "store: file:state\nrules: [{name: api, limit: 1/month}]";
    let trace = ["2026-01-31T23:59:59Z", "2026-02-01T00:00:00Z", "2026-02-28T00:00:00Z"];
    let trace = trace.map(|time| format!("{{\"time\": \"{time}\"}}\n")).concat();
    let folder = Folder::new().with("policy.yaml", policy);
    assert_eq!(folder.pipe("--policy policy.yaml --decisions", trace.as_bytes()).verdicts(), "++-");
    assert!(!folder.0.path().join("state").exists());
}
