//! What the limiter promises, as properties.

use std::time::Duration;

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use weirgate::{KeyedLimiter, Request};

use crate::{
    model::Model,
    support::{ALGORITHMS, Harness, START},
};

fn model() -> impl Strategy<Value = Model> {
    let window = prop_oneof![1_000..10_000_000i128, Just(60_000_000), Just(315_360_000_000_000)];
    (select(&ALGORITHMS[..]), 1..12i128, window, 1..12i128).prop_map(|(algorithm, count, window, burst)| {
        let capacity = if algorithm.ends_with("bucket") { burst } else { count };
        Model { algorithm, count, window, capacity, admitted: Vec::new() }
    })
}

/// Pauses in microseconds, and costs.
fn traffic() -> impl Strategy<Value = Vec<(u64, u64)>> {
    vec((prop_oneof![Just(0u64), 0..2_000u64, 0..3_000_000u64], prop_oneof![3 => Just(1u64), 1 => 0..14u64]), 1..50)
}

fn harness_of(models: &[Model]) -> Harness {
    let rules = models.iter().enumerate().map(|(index, model)| format!("{{name: r{index}, {}}}", model.settings()));
    Harness::new(&format!("rules: [{}]", rules.collect::<Vec<_>>().join(", ")))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    /// Exact, all or nothing, and honest about every wait.
    #[test]
    fn decisions_equal_the_models(mut models in vec(model(), 1..4), traffic in traffic(), is_huge: bool) {
        // Counts near the largest must neither overflow nor lose a unit.
        let unit = if is_huge && models.iter().all(|model| model.algorithm != "leaky_bucket") { 70_000_000_000_001 } else { 1 };
        models.iter_mut().for_each(|model| (model.count, model.capacity) = (model.count * unit, model.capacity * unit));
        let harness = harness_of(&models);
        for (pause, cost) in traffic {
            harness.clock.advance(Duration::from_micros(pause));
            let (now, cost) = (i128::from(harness.clock.now()), i128::from(cost) * unit);
            let fits_at = |time: i128| models.iter().all(|model| model.fits(time, cost));
            let request = Request::new().with("user", "ann").with("cost", cost);
            let peeked = harness.limiter.peek(&request).wait().unwrap();
            let decision = harness.limiter.check(&request).wait().unwrap();
            prop_assert_eq!(&peeked, &decision);
            prop_assert_eq!(decision.allowed, fits_at(now));
            match decision.retry_after_ms.map(i128::from) {
                Some(0) => prop_assert!(decision.allowed),
                Some(wait) => prop_assert!(fits_at(now + wait * 1000) && !fits_at(now + (wait - 1) * 1000)),
                None => prop_assert!(!fits_at(now * 1000)),
            }
            if decision.allowed {
                prop_assert_eq!(decision.delay_ms, models.iter().map(|model| model.delay_ms(now)).max().unwrap());
                models.iter_mut().for_each(|model| model.admitted.push((now, cost)));
            }
            for (model, limit) in models.iter().zip(&decision.limits) {
                prop_assert_eq!(limit.remaining, model.remaining(now));
                let whole_at = now + i128::from(limit.reset_ms) * 1000;
                let at_the_end_of_time = whole_at >= i128::from(weirgate::END_OF_TIME);
                prop_assert!(model.is_whole(whole_at) || at_the_end_of_time);
                prop_assert!(limit.reset_ms == 0 || !model.is_whole(whole_at - 1000));
            }
        }
    }

    #[test]
    fn the_keyed_limiter_decides_as_a_policy_does(model in model(), traffic in traffic()) {
        let harness = harness_of(std::slice::from_ref(&model));
        let rule = harness.limiter.policy().rules().next().unwrap().clone();
        let limit = weirgate::Limit::new(rule.algorithm(), rule.rates()[0]).with_capacity(model.capacity as u64);
        let keyed = KeyedLimiter::with_settings(limit, harness.clock.clone(), 1 << 20);
        for (pause, cost) in traffic {
            harness.clock.advance(Duration::from_micros(pause));
            let (verdict, decision) = (keyed.check_cost("ann", cost), harness.check(&format!("user=ann cost={cost}")));
            let retry_after_ms = verdict.retry_after().map(|wait| wait.as_micros().div_ceil(1000) as u64);
            prop_assert_eq!(
                (verdict.is_allowed(), verdict.remaining(), retry_after_ms),
                (decision.allowed, decision.limits[0].remaining, decision.retry_after_ms)
            );
        }
    }

    #[test]
    fn a_clock_that_steps_back_admits_nothing_extra(mut model in model(), steps in vec(-3_600_000_000..2_000_000i64, 1..40)) {
        let (harness, mut latest) = (harness_of(std::slice::from_ref(&model)), START);
        for step in [0].into_iter().chain(steps.into_iter().flat_map(|step| [step, step.rem_euclid(2_000_000)])) {
            harness.clock.set(latest.saturating_add_signed(step));
            latest = latest.max(harness.clock.now());
            if harness.allows("user=ann") {
                prop_assert!(model.fits(latest.into(), 1));
                model.admitted.push((latest.into(), 1));
            }
        }
    }

    #[test]
    fn changing_a_limit_back_and_forth_earns_nothing(algorithm in select(&ALGORITHMS[..]), limits in vec(1..20usize, 1..12)) {
        let policy = |limit| format!("rules: [{{algorithm: {algorithm}, limit: {limit}/10s}}]");
        let harness = Harness::new(&policy(1));
        let admitted: usize = limits.iter().map(|&limit| {
            assert_eq!(harness.replace(&policy(limit)), Default::default());
            harness.admits(25, "user=ann")
        }).sum();
        prop_assert_eq!(admitted, limits.iter().max().unwrap() + usize::from(algorithm == "leaky_bucket"));
    }

    #[test]
    fn distinct_keys_never_share_a_counter(keys in proptest::collection::hash_set(("[a:|,0\\x00 ]{1,3}", "[a:|,0\\x00 ]{1,3}"), 1..80)) {
        let harness = Harness::rule("key: [user, session], limit: 1/hour");
        for allowed in [true, false] {
            for (user, session) in &keys {
                let decision = harness.limiter.check(&Request::new().with("user", user).with("session", session)).wait().unwrap();
                prop_assert_eq!(decision.allowed, allowed);
            }
        }
    }
}

#[test]
fn no_race_admits_more_than_the_limit() {
    let rules = ALGORITHMS.map(|algorithm| match algorithm {
        "leaky_bucket" => "algorithm: leaky_bucket, limit: 1/h, queue: 999".to_owned(),
        _ => format!("algorithm: {algorithm}, limit: 1000/h"),
    });
    for rule in rules.into_iter().chain(["concurrency: 1000".into()]) {
        let harness =
            Harness::new(&format!("rules: [{{name: own, limit: 400/h}}, {{name: all, key: global, {rule}}}]"));
        let admitted = std::thread::scope(|scope| {
            let harness = &harness;
            let threads: Vec<_> =
                (0..8).map(|user| scope.spawn(move || harness.admits(500, &format!("user={user}")))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        });
        assert_eq!(admitted.iter().sum::<usize>(), 1000, "{rule}");
        for (user, admitted) in admitted.into_iter().enumerate() {
            assert_eq!(harness.peek_remaining(&format!("user={user} cost=0")), 400 - admitted as u64, "{rule}");
        }
    }
}

#[test]
fn a_step_of_an_hour_forward_is_worth_that_hour() {
    for algorithm in ["token_bucket", "sliding_log", "sliding_window", "fixed_window"] {
        let harness = Harness::rule(&format!("algorithm: {algorithm}, limit: 240/24h"));
        assert_eq!(harness.admits(300, "user=ann"), 240);
        assert_eq!(harness.at(-3600.0).admits(300, "user=ann"), 0);
        assert_eq!(harness.at(3600.0).admits(300, "user=ann"), if algorithm == "token_bucket" { 10 } else { 0 });
    }
}
