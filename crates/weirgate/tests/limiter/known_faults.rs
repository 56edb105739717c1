//! Kinds of fault that rate limiters are known for. The scenarios are model-written.

use weirgate::{Peer, Request, Settlement};

use crate::support::{ALGORITHMS, Harness};

#[test]
fn a_refilled_bucket_holds_no_more_than_a_new_one() {
    let harness = Harness::rule("limit: 1/s, burst: 5");
    assert!(harness.allows(""));
    assert_eq!(harness.at(60.0).admits(7, ""), 5);
}

#[test]
fn a_long_pause_does_not_overflow() {
    let harness = Harness::rule("limit: 1000000/s");
    assert!(harness.allows("cost=1000000"));
    for seconds in [12.0 * 3600.0, 3650.0 * 86_400.0] {
        assert_eq!(harness.at(seconds).check("").limits[0].remaining, 999_999);
    }
}

#[test]
fn a_fractional_rate_has_a_burst_of_one() {
    let harness = Harness::rule("limit: 0.1/s");
    assert_eq!([0.0, 5.0, 10.0].map(|time| harness.at(time).check("").retry_after_ms), [0, 5000, 0].map(Some));
}

#[test]
fn retry_after_rounds_up() {
    for (rate, second_call, seconds) in [("5/s", 0.05, 1.0), ("1/2s", 0.5, 2.0)] {
        let harness = Harness::rule(&format!("limit: {rate}, burst: 1"));
        assert!(harness.allows(""));
        let mut headers = http::HeaderMap::new();
        weirgate::http::write_headers(&harness.at(second_call).check(""), &Default::default(), &mut headers);
        assert_eq!(headers["retry-after"], seconds.to_string());
        assert!(harness.at(second_call + seconds).allows(""));
    }
}

#[test]
fn a_cost_that_can_never_fit_has_no_wait_and_spends_nothing() {
    let harness = Harness::rule("limit: 3/2s");
    assert_eq!(["cost=4", "cost=3"].map(|cost| harness.check(cost).retry_after_ms), [None, Some(0)]);
}

#[test]
fn a_refused_request_uses_up_no_other_limit() {
    let (own, site) = ("{name: own, limit: 2/min}", "{name: site, key: global, limit: 10/min}");
    for rules in [[own, site], [site, own]] {
        let harness = Harness::new(&format!("rules: [{}]", rules.join(", ")));
        assert_eq!(harness.admits(20, "user=a"), 2);
        let decision = harness.at(1.0).check("user=b");
        assert_eq!(decision.limits.iter().find(|limit| limit.rule == "site").unwrap().remaining, 7);
    }
}

#[test]
fn an_application_and_a_route_each_count_once() {
    let harness = Harness::new("rules: [{name: app, limit: 4/min}, {name: route, match: {path: /a}, limit: 10/min}]");
    let calls =
        [(); 5].map(|()| harness.check("path=/a")).map(|decision| (decision.allowed, decision.limits[0].remaining));
    assert_eq!(calls, [(true, 3), (true, 2), (true, 1), (true, 0), (false, 0)]);
}

#[test]
fn a_port_is_no_part_of_an_address() {
    let harness = Harness::new("{trusted_proxies: [10.0.0.0/8], rules: [{key: ip, limit: 2/min}]}");
    for host in ["203.0.113.7", "[2001:db8::1]"] {
        let call = |port| {
            let headers = http::HeaderMap::from_iter([(
                "x-forwarded-for".parse().unwrap(),
                format!("{host}:{port}").parse().unwrap(),
            )]);
            let (uri, proxy) = (http::Uri::from_static("/"), Peer::Ip([10, 0, 0, 1].into()));
            harness.limiter.check(&Request::http(&http::Method::GET, &uri, &headers, proxy)).wait().unwrap().allowed
        };
        assert_eq!([5001, 5002, 5003].map(call), [true, true, false]);
    }
}

#[test]
fn two_rules_with_one_rate_do_not_share_a_counter() {
    let harness =
        Harness::new("rules: [{name: a, match: {path: /a}, limit: 1/min}, {name: b, match: {path: /b}, limit: 1/min}]");
    assert_eq!(["path=/a", "path=/b", "path=/a"].map(|path| harness.allows(path)), [true, true, false]);
}

#[test]
fn spellings_of_a_path_share_a_counter() {
    let harness = Harness::rule("match: {path: /login}, limit: 2/min");
    assert_eq!(["path=/login", "path=//login", "path=/login/"].map(|path| harness.allows(path)), [true, true, false]);
}

#[test]
fn one_rule_on_two_routes_has_one_counter() {
    let harness = Harness::rule("match: {path: [/a, /b]}, limit: 2/min");
    assert_eq!(["path=/a", "path=/a", "path=/b"].map(|path| harness.allows(path)), [true, true, false]);
}

#[test]
fn every_counter_expires() {
    for algorithm in ALGORITHMS {
        let harness = Harness::rule(&format!("algorithm: {algorithm}, limit: 10/2s"));
        let _ = ["user=a", "user=b cost=3", "user=c cost=11"].map(|pairs| harness.check(pairs));
        assert!(harness.keys() >= 2);
        assert_eq!(harness.at(10.0).keys(), 0, "{algorithm}");
    }
}

#[test]
fn keys_that_have_recovered_go_by_themselves() {
    let harness = Harness::rule("limit: 30/10s");
    let sizes = [(); 3].map(|()| {
        (0..50_000).for_each(|user| {
            assert!(harness.limiter.check(&Request::new().with("user", user)).wait().unwrap().allowed)
        });
        for _ in 0..120 {
            harness.pass(1000);
            harness.check("user=regular");
        }
        assert_eq!(harness.keys(), 1);
        harness.limiter.store().status().bytes.unwrap()
    });
    assert!(sizes.iter().all(|&bytes| bytes < 10_000), "{sizes:?}");
}

#[test]
fn a_slot_whose_holder_died_expires_and_a_late_release_frees_nothing() {
    let harness = Harness::rule("concurrency: 2, slot_timeout: 10s");
    let lost = [harness.ticket(""), harness.ticket("")];
    assert_eq!(harness.at(2.0).check("").retry_after_ms, Some(1000));
    assert_eq!(harness.at(11.0).admits(3, ""), 2);
    for ticket in lost.iter().chain(&lost) {
        harness.settle(ticket, Settlement::new());
    }
    assert!(!harness.allows(""));
}

#[test]
fn a_clock_that_steps_back_neither_panics_nor_refills() {
    let harness = Harness::rule("limit: 1/s, burst: 5");
    assert!(harness.at(100.0).allows(""));
    assert_eq!(harness.at(90.0).admits(5, ""), 4);
}

#[test]
fn times_out_of_order_refill_nothing() {
    let harness = Harness::rule("limit: 10/s");
    assert!(harness.at(10.0).allows("cost=10"));
    assert!([9.0, 10.0].repeat(50).into_iter().all(|time| !harness.at(time).allows("")));
}

#[test]
fn a_lowered_limit_keeps_what_was_used() {
    let harness = Harness::rule("algorithm: fixed_window, limit: 5/min");
    assert_eq!(harness.admits(2, ""), 2);
    harness.at(1.0).replace("rules: [{algorithm: fixed_window, limit: 3/min}]");
    assert_eq!(harness.at(2.0).admits(3, ""), 1);
}

#[test]
fn a_reload_resets_nothing() {
    let harness = Harness::new("rules: [{name: a, limit: 2/hour}]");
    assert_eq!(harness.admits(2, ""), 2);
    harness.at(1.0).limiter.reload().unwrap();
    assert_eq!(harness.at(2.0).replace("rules: [{name: new, limit: 9/s}, {name: a, limit: 2/hour}]").added, ["new"]);
    assert_eq!(harness.at(3.0).check("").denied_by[..], ["a"]);
}

#[test]
fn a_queue_releases_in_order_of_arrival() {
    let harness = Harness::rule("algorithm: leaky_bucket, limit: 1/10s, queue: 4");
    let released = [0, 1, 2, 3, 4].map(|time| time * 1000 + harness.at(time as f64).check("").delay_ms);
    assert_eq!(released, [0, 10_000, 20_000, 30_000, 40_000]);
    assert!(!harness.allows(""));
}
