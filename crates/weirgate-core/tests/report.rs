//! Options that a store applies, and that still refuse the request.

use weirgate_core::{Algorithm, Counter, Decision, Group, Label, Limit, Plan, SECOND, State, report, run};

/// Decides `times` requests. Each has a group for each rule, which ends in the option that `last_option` starts.
fn decide(rules: &[(&'static str, &str)], last_option: fn(&mut Plan) -> &mut Plan, times: usize) -> Decision {
    let (mut plan, mut states) = (Plan::new(), Vec::new());
    for (key, (rule, rate)) in (0..).zip(rules) {
        let limit = Limit::new(Algorithm::FixedWindow, rate.parse().unwrap());
        let counter = plan.counter(Counter::new(key, limit, &Label::DEFAULT));
        last_option(plan.group(Group::new(rule)).option().charge(counter, 1)).force(counter, 1);
        states.push(State::new(limit));
    }
    let decisions: Vec<_> = (0..times).map(|_| report(&plan, &run(&plan, &mut states, 15 * SECOND))).collect();
    decisions.last().unwrap().clone()
}

fn limits(decision: &Decision) -> Vec<(bool, u64)> {
    decision.limits.iter().map(|limit| (limit.refused, limit.remaining)).collect()
}

#[test]
fn a_request_over_a_limit_is_refused_and_counted() {
    let rules = [("user", "1/minute"), ("site", "10/minute")];
    assert!(decide(&rules, Plan::over_limit_option, 1).allowed);
    let third = decide(&rules, Plan::over_limit_option, 3);
    assert_eq!((third.status(), &third.denied_by[..], third.retry_after_ms), (429, &["user"][..], Some(45_000)));
    assert_eq!(limits(&third), [(true, 0), (false, 7)]);
}

#[test]
fn quotas_refuse_only_when_all_are_used_up() {
    let rules = [("large", "1/minute"), ("small", "2/minute")];
    let second = decide(&rules, Plan::over_quota_option, 2);
    assert!(second.allowed);
    assert_eq!(limits(&second), [(true, 0), (false, 0)]);
    assert_eq!(decide(&rules, Plan::over_quota_option, 3).denied_by[..], ["large", "small"]);
}
