//! Refunds that come late, and limits that change between a charge and its settlement.

use std::time::Duration;

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use weirgate::{Adjustment, Settlement};

use crate::{
    model::Model,
    support::{ALGORITHMS, Harness},
};

const ESTIMATE: i128 = 10;
const TIERS: [(&str, u64); 3] = [("whole", 100), ("half", 50), ("fifth", 20)];

#[derive(Clone, Copy, Debug)]
enum Action {
    Reserve,
    Spend(i128),
    /// Which of the open tickets, and its true cost.
    Settle(usize, i128),
    Pause(u64),
    Tier(usize),
}

fn actions(longest_pause: u64, highest_cost: i128, tiers: usize) -> impl Strategy<Value = Vec<Action>> {
    let action = prop_oneof![
        4 => Just(Action::Reserve),
        2 => (0..40i128).prop_map(Action::Spend),
        3 => (0..8usize, prop_oneof![Just(0), 0..=highest_cost]).prop_map(|(which, cost)| Action::Settle(which, cost)),
        3 => prop_oneof![0..=longest_pause / 20, 0..=longest_pause].prop_map(Action::Pause),
        2 => (0..tiers).prop_map(Action::Tier),
    ];
    vec(action, 1..80)
}

/// What remains after one action, by the limiter and by two models at the whole limit.
struct Remaining {
    limiter: u64,
    capacity: u64,
    /// Had each true cost been known from the start.
    if_known: u64,
    /// Had all refill since a charge been taken from its refund.
    at_least: u64,
}

fn play(algorithm: &'static str, actions: &[Action]) -> Vec<Remaining> {
    let mut known = Model { algorithm, count: 100, window: 7_000_000, capacity: 100, admitted: Vec::new() };
    let settings = format!("{}, estimate: {ESTIMATE}, tiers: {{half: 0.5x, fifth: 0.2x}}", known.settings());
    let (harness, mut strict, mut open, mut tier) = (Harness::rule(&settings), known.clone(), Vec::new(), 0);
    let mut step = |action: &Action| {
        let (now, who) = (i128::from(harness.clock.now()), format!("user=ann tier={}", TIERS[tier].0));
        let mut admit = |cost| [&mut known, &mut strict].into_iter().for_each(|model| model.admitted.push((now, cost)));
        match *action {
            Action::Reserve => {
                if let Some(ticket) = harness.check(&who).ticket {
                    admit(ESTIMATE);
                    open.push((ticket, known.admitted.len() - 1));
                }
            }
            Action::Spend(cost) if harness.allows(&format!("{who} cost={cost}")) => admit(cost),
            Action::Settle(which, cost) if !open.is_empty() => {
                let (ticket, index) = open.remove(which % open.len());
                assert!(harness.settle(&ticket, Settlement::new().cost("cost", cost as u64)));
                let refilled = (now - known.admitted[index].0) * known.count / known.window + 1;
                known.correct(index, cost - ESTIMATE, now);
                let change = if cost < ESTIMATE { (cost - ESTIMATE + refilled).min(0) } else { cost - ESTIMATE };
                strict.correct(index, change, now);
            }
            Action::Pause(micros) => harness.clock.advance(Duration::from_micros(micros)),
            Action::Tier(index) => tier = index,
            Action::Spend(_) | Action::Settle(..) => {}
        }
        let (now, (name, capacity)) = (i128::from(harness.clock.now()), TIERS[tier]);
        let limiter = harness.peek_remaining(&format!("user=ann tier={name} cost=0"));
        Remaining { limiter, capacity, if_known: known.remaining(now), at_least: strict.remaining(now) }
    };
    actions.iter().map(&mut step).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_refund_gives_back_only_what_is_still_in_use(algorithm in select(&ALGORITHMS[..]), actions in actions(5_000_000, 30, 1)) {
        for Remaining { limiter, if_known, at_least, .. } in play(algorithm, &actions) {
            let least = if algorithm.ends_with("bucket") { at_least } else { if_known };
            prop_assert!((least..=if_known).contains(&limiter), "{limiter} is not in {least}..={if_known}");
        }
    }

    #[test]
    fn while_time_stands_still_no_change_of_limit_loses_a_unit(algorithm in select(&ALGORITHMS[..]), actions in actions(0, ESTIMATE, 3)) {
        for Remaining { limiter, capacity, if_known, .. } in play(algorithm, &actions) {
            prop_assert_eq!(limiter, (if_known + capacity).saturating_sub(100));
        }
    }

    #[test]
    fn a_smaller_limit_in_between_earns_nothing(algorithm in select(&ALGORITHMS[..]), actions in actions(2_000_000, 30, 3)) {
        for Remaining { limiter, if_known, .. } in play(algorithm, &actions) {
            prop_assert!(limiter <= if_known, "{limiter} > {if_known}");
        }
    }
}

const POLICY: &str = "
reputation: {refused: 0, statuses: {418: 1}, decay: 1/365d, tighten: {1: 0.2x}}
rules:
  - {name: api, limit: 10000/24h, estimate: 1000, tiers: {low: 0.2x}, load: {80%: 0.2x}}
";

const CAUSES: [&str; 5] = ["load", "tier", "override", "reload", "reputation"];

/// Cuts Ann's limit to a fifth or restores it, and returns her attributes.
fn cut(harness: &Harness, cause: &str, is_cut: bool) -> &'static str {
    let (limiter, fifth) = (&harness.limiter, Adjustment::parse(&["0.2x"]).unwrap());
    match (cause, is_cut) {
        ("tier", true) => return "user=ann tier=low",
        ("load", _) => limiter.load().pin(if is_cut { 0.9 } else { 0.0 }),
        ("override", true) => limiter.set_override("api", "ann", fifth, None).wait().unwrap(),
        ("override", false) => limiter.clear_override("api", "ann").wait().unwrap(),
        ("reload", _) => drop(harness.replace(&POLICY.replace("10000", if is_cut { "2000" } else { "10000" }))),
        ("reputation", true) => {
            assert!(harness.settle(&harness.ticket("user=ann cost=0"), Settlement::new().status(418)))
        }
        ("reputation", false) => limiter.unban(weirgate::Client::User("ann")).wait().unwrap(),
        _ => {}
    }
    "user=ann"
}

#[test]
fn a_ticket_settles_under_the_limit_of_today() {
    for cause in CAUSES {
        let harness = Harness::new(POLICY);
        let reserved = harness.check(cut(&harness, cause, true));
        assert_eq!(reserved.limits[0].remaining, 1000, "{cause}");
        harness.pass(100);
        assert!(harness.allows(&format!("{} cost=7000", cut(&harness, cause, false))));
        harness.pass(100);
        assert!(harness.settle(&reserved.ticket.unwrap(), Settlement::new().cost("cost", 0)));
        assert_eq!(harness.peek_remaining("user=ann cost=0"), 3000, "{cause}");
    }
}

#[test]
fn what_is_spent_under_a_smaller_limit_still_counts_afterwards() {
    for cause in CAUSES {
        let harness = Harness::new(POLICY);
        assert!(harness.allows("user=ann cost=8000"));
        let ann = cut(&harness, cause, true);
        assert!(!harness.allows(&format!("{ann} cost=1")), "{cause}");
        assert!(harness.at(21_600.0).allows(&format!("{ann} cost=500")), "{cause}");
        cut(&harness, cause, false);
        assert_eq!(harness.peek_remaining("user=ann cost=0"), 10_000 - 8000 + 2500 - 500, "{cause}");
    }
}

#[test]
fn slow_successes_that_end_together_make_no_room_for_failures() {
    for algorithm in ALGORITHMS {
        let harness = Harness::rule(&format!("algorithm: {algorithm}, limit: 10/minute, count: failures"));
        let slow: Vec<_> = (0..290).filter_map(|index| harness.at(f64::from(index) * 6.0).check("").ticket).collect();
        assert!(slow.len() > 250, "{algorithm}");
        let mut failures = 0;
        for ticket in &slow {
            harness.pass(13);
            assert!(harness.settle(ticket, Settlement::new().status(200)));
            while let Some(ticket) = harness.check("").ticket {
                failures += usize::from(harness.settle(&ticket, Settlement::new().status(401)));
            }
        }
        let most = if algorithm == "leaky_bucket" { 3 } else { 11 };
        assert!((1..=most).contains(&failures), "{algorithm}: {failures}");
    }
}

/// Requests last 5 s, in which the bucket refills many estimates. It is never near empty, so every refund counts.
#[test]
fn a_busy_bucket_passes_its_rate_in_true_costs() {
    let harness = Harness::rule("limit: 200000/minute, estimate: 2000");
    let (mut running, mut spent) = (std::collections::VecDeque::new(), 0);
    for second in 0..600 {
        harness.at(f64::from(second));
        while let Some((_, ticket)) = running.pop_front_if(|(start, _): &mut (u32, String)| *start + 5 <= second) {
            assert!(harness.settle(&ticket, Settlement::new().cost("cost", 800)));
            spent += 800;
        }
        running.extend(std::iter::from_fn(|| harness.check("").ticket).map(|ticket| (second, ticket)));
    }
    assert!((2_100_000..=2_200_000).contains(&spent), "{spent}");
}
