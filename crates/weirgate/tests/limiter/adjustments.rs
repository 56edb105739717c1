//! Tiers, overrides, load, degradation and billing dates.

use weirgate::{Adjustment, SECOND};

use crate::support::Harness;

fn limit(harness: &Harness, pairs: &str) -> Vec<u64> {
    harness.check(pairs).limits.iter().map(|limit| limit.limit).collect()
}

#[test]
fn a_tier_multiplies_replaces_or_lifts() {
    let harness = Harness::rule(
        "limit: [100/minute, 1000/day], overrides: {acme: 5000/minute},
         tiers: {premium: 3x, anonymous: 0.5x, internal: unlimited, bulk: [9000/day, 7/s]}",
    );
    for (pairs, limits) in [
        ("user=a", &[100, 1000][..]),
        ("user=b tier=unlisted", &[100, 1000]),
        ("user=c tier=premium", &[300, 3000]),
        ("ip=192.0.2.1", &[50, 500]),
        ("user=d tier=internal", &[]),
        ("user=e tier=bulk", &[100, 9000, 7]),
        ("user=acme tier=premium", &[5000, 1000]),
    ] {
        assert_eq!(limit(&harness, pairs), limits, "{pairs}");
    }
}

#[test]
fn load_multiplies_with_the_tier_and_spares_a_calendar_quota() {
    let harness = Harness::rule("limit: [100/minute, 1000/month], tiers: {premium: 3x}, load: {50%: 0.5x, 80%: 0.2x}");
    for (load, plain, premium) in [(0.0, 100, 300), (0.5, 100, 300), (0.51, 50, 150), (0.81, 20, 60), (1.0, 20, 60)] {
        harness.limiter.load().pin(load);
        assert_eq!(
            [limit(&harness, "user=a"), limit(&harness, "user=b tier=premium")],
            [[plain, 1000], [premium, 3000]]
        );
    }
}

#[test]
fn use_outlives_a_change_of_tier() {
    let harness = Harness::rule("limit: 10/hour, tiers: {premium: 3x}");
    let admitted =
        ["free", "premium", "free", "premium"].map(|tier| harness.admits(40, &format!("user=a tier={tier}")));
    assert_eq!(admitted, [10, 20, 0, 0]);
}

#[test]
fn degrade_is_a_second_allowance_in_the_shortest_window() {
    let harness =
        Harness::rule("algorithm: fixed_window, limit: [100/minute, 400/day], degrade: 50, tiers: {premium: 2x}");
    let outcomes = |pairs| {
        let decisions: Vec<_> = (0..400).map(|_| harness.check(pairs)).collect();
        [(true, false), (true, true), (false, false)]
            .map(|kind| decisions.iter().filter(|it| (it.allowed, it.degraded) == kind).count())
    };
    assert_eq!([outcomes("user=a"), outcomes("user=b tier=premium")], [[100, 50, 250], [200, 100, 100]]);
    harness.at(60.0);
    assert_eq!(outcomes("user=a"), [100, 50, 250]);
    harness.at(120.0);
    assert_eq!(outcomes("user=a"), [100, 0, 300]);
}

#[test]
fn degrade_unlimited_flags_and_never_refuses() {
    let harness = Harness::rule("limit: 2/minute, degrade: unlimited");
    let flags = [(); 4].map(|()| harness.check("")).map(|decision| (decision.allowed, decision.degraded));
    assert_eq!(flags, [(true, false), (true, false), (true, true), (true, true)]);
    assert!(!harness.at(30.0).check("").degraded);
}

#[test]
fn a_quota_starts_on_the_billing_date() {
    const DAY_MS: u64 = 86_400_000;
    let harness = Harness::new("{attributes: [since], rules: [{limit: 1/month, anchor: since}]}");
    harness.at(31.0 * 86_400.0);
    for (since, days) in
        [("", 28), ("15", 14), ("31", 27), ("2026-03-31", 27), ("2026-03-15T00:00:00Z", 14), ("1773532800", 14)]
    {
        assert_eq!(harness.check(&format!("user=u{since} since={since}")).limits[0].reset_ms, days * DAY_MS, "{since}");
    }
}

#[test]
fn distinct_counts_values_until_they_have_been_idle() {
    let harness = Harness::rule("concurrency: 2, distinct: session, slot_timeout: 60s");
    let allows = |session| harness.allows(&format!("user=ann session={session}"));
    assert_eq!(["a", "b", "a", "c"].map(allows), [true, true, true, false]);
    assert_eq!(harness.at(50.0).check("user=ann session=a").ticket, None);
    harness.at(61.0);
    assert_eq!(["c", "b", "a"].map(allows), [true, false, true]);

    let seats = Harness::rule("key: global, concurrency: 1, distinct: user");
    assert_eq!(["user=a", "user=a", "user=b"].map(|pairs| seats.allows(pairs)), [true, true, false]);
}

#[test]
fn an_operators_override_wins_until_it_expires_or_is_cleared() {
    let policy = "rules: [{name: api, key: [user, path], limit: 10/minute, overrides: {acme: 2x}}]";
    let (harness, rate) = (Harness::new(policy), |text| Adjustment::parse(&[text]).unwrap());
    harness.limiter.set_override("api", "acme", rate("500/minute"), Some(60 * SECOND)).wait().unwrap();
    harness.limiter.set_override("api", "ann", rate("unlimited"), None).wait().unwrap();
    harness.replace(policy);
    let limits = || ["user=acme path=/a", "user=ann", "user=bob"].map(|pairs| limit(&harness, pairs));
    assert_eq!(limits(), [vec![500], vec![], vec![10]]);
    harness.at(60.0);
    assert_eq!(limits(), [vec![20], vec![], vec![10]]);
    harness.limiter.clear_override("api", "ann").wait().unwrap();
    assert_eq!(limits(), [[20], [10], [10]]);
    let error = harness.limiter.set_override("apu", "ann", rate("2x"), None).wait().unwrap_err();
    assert!(error.to_string().contains("did you mean `api`"), "{error}");
}
