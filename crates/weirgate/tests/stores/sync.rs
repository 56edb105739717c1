//! Nodes that decide by themselves while a key is far from its limit.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use weirgate::{
    Algorithm, Choice, Clock, Counter, Fallback, Group, Limiter, MILLISECOND, Micros, Outcome, Plan, Policy, Request,
    SECOND,
    store::{self, Store, StoreReply},
};
use weirgate_testkit::{redis::Redis, wait_until};

use crate::{relay::Relay, support::*};

const INTERVAL: Micros = 250 * MILLISECOND;
const ALGORITHMS: [Algorithm; 4] =
    [Algorithm::TokenBucket, Algorithm::FixedWindow, Algorithm::SlidingLog, Algorithm::SlidingWindow];

fn synced(name: &str, algorithm: Algorithm, rate: &str) -> Counter {
    Counter { sync: INTERVAL as u32, ..counter(name, algorithm, rate) }
}

/// How many of `tries` requests are admitted before one has to ask Redis.
fn without_asking(node: &dyn Store, request: &Plan, tries: usize) -> usize {
    (0..tries).take_while(|_| node.apply(request).ready().is_ok_and(|outcome| outcome.unwrap().admitted())).count()
}

/// What Redis holds of a counter, even beyond its limit.
fn used(fleet: &Fleet, counter: Counter) -> u64 {
    let mut peek = plan(&[counter], 0);
    peek.commit = false;
    let outcome = bare(&fleet.server.url(), &fleet.clock).apply(&peek).wait().unwrap();
    outcome.readings[0].used(&counter.limit, outcome.now)
}

#[test]
fn a_key_that_was_seen_is_decided_here_and_reported_in_time() {
    let fleet = Fleet::of(3);
    for algorithm in ALGORITHMS {
        let (node, counter) = (&*fleet.nodes[0], synced("far", algorithm, "10000/365d"));
        let Err(first) = node.apply(&plan(&[counter], 1)).ready() else { panic!("a new key did not ask Redis") };
        assert!(first.wait().unwrap().admitted());
        assert_eq!(without_asking(node, &plan(&[counter], 1), 20), 20);
        assert_eq!((node.check(counter).limits[0].remaining, fleet.remaining(counter)), (9978, 9999));
        fleet.clock.advance(Duration::from_micros(INTERVAL));
        node.maintain();
        assert_eq!(fleet.remaining(counter), 9978, "{algorithm:?}");
    }
}

#[test]
fn a_node_stops_at_its_allowance_until_redis_has_answered() {
    let (fleet, counter) = (Fleet::of(4), synced("allowance", Algorithm::FixedWindow, "10000/365d"));
    let node = &*fleet.nodes[0];
    node.check(counter);
    fleet.relays[0].hold_replies(true);
    assert_eq!(without_asking(node, &plan(&[counter], 1), 1000), 250);
    fleet.relays[0].hold_replies(false);
    assert_eq!(node.remaining(counter), 10_000 - 252);
    assert_eq!(without_asking(node, &plan(&[counter], 1), 100), 100);
}

#[test]
fn near_the_limit_every_request_asks_and_the_count_is_exact() {
    let fleet = Fleet::of(3);
    for algorithm in ALGORITHMS {
        let counter = synced("near", algorithm, "600/365d");
        let admitted = (0..900).filter(|turn| fleet.nodes[turn % 3].check(counter).allowed).count();
        assert_eq!((admitted, used(&fleet, counter)), (600, 600), "{algorithm:?}");
    }
}

#[test]
fn small_limits_queues_and_slots_stay_exact() {
    let fleet = Fleet::of(3);
    let exact = [
        synced("small", Algorithm::TokenBucket, "29/hour"),
        synced("queue", Algorithm::LeakyBucket, "9000/hour"),
        synced("slots", Algorithm::Concurrency, "9000/hour"),
    ];
    let roomy = synced("roomy", Algorithm::TokenBucket, "9000/hour");
    for request in exact.iter().flat_map(|counter| [plan(&[*counter], 1), plan(&[roomy, *counter], 1)]) {
        fleet.nodes[0].decide(&request);
        assert_eq!(without_asking(&*fleet.nodes[0], &request, 1), 0, "{request:?}");
    }
    assert_eq!(without_asking(&*fleet.nodes[0], &plan(&[roomy], 301), 1), 0);
}

#[test]
fn a_later_option_is_redis_to_choose() {
    let fleet = Fleet::of(1);
    let (first, second) = (synced("first", ALGORITHMS[1], "100/365d"), synced("second", ALGORITHMS[1], "50/365d"));
    let mut request = Plan::new();
    let ids = [request.counter(first), request.counter(second)];
    request.group(Group::new("rule")).option().charge(ids[0], 1).degraded_option().charge(ids[1], 1);
    let choices: Vec<_> = (0..160).map(|_| fleet.nodes[0].apply(&request).wait().unwrap().choices[0]).collect();
    assert_eq!(choices, [&[Choice::Option(0); 100][..], &[Choice::Option(1); 50], &[Choice::Refused; 10]].concat());
}

#[test]
fn a_refund_follows_the_charge_that_it_is_for() {
    let (fleet, counter) = (Fleet::of(1), synced("refund", Algorithm::FixedWindow, "1000/365d"));
    assert_eq!(fleet.nodes[0].admitted(counter, 10), 10);
    fleet.nodes[0].decide(&forced(Counter { sync: 0, ..counter }, -6));
    assert_eq!(fleet.remaining(counter), 996);
}

#[test]
fn an_excess_is_repaid_from_the_next_window() {
    for algorithm in [Algorithm::FixedWindow, Algorithm::SlidingLog] {
        let (fleet, counter) = (Fleet::of(2), synced("excess", algorithm, "1000/10s"));
        fleet.nodes[0].check(counter);
        assert!(fleet.nodes[1].decide(&plan(&[counter], 999)).allowed);
        assert_eq!(fleet.nodes[0].admitted(counter, 20), 20);
        fleet.tick();
        assert_eq!((used(&fleet, counter), fleet.nodes[0].admitted(counter, 1)), (1020, 0));
        (0..11).for_each(|_| fleet.tick());
        assert_eq!(fleet.remaining(counter), 980, "{algorithm:?}");
    }
}

#[test]
fn what_a_window_ended_without_goes_to_the_next() {
    let (fleet, counter) = (Fleet::of(1), synced("edge", Algorithm::FixedWindow, "1000/s"));
    fleet.clock.advance(Duration::from_millis(900));
    assert_eq!(fleet.nodes[0].admitted(counter, 21), 21);
    fleet.clock.advance(Duration::from_millis(150));
    fleet.maintain();
    assert_eq!(fleet.remaining(counter), 980);
}

#[test]
fn a_key_whose_report_fails_follows_its_fallback_and_is_charged_later() {
    let (fleet, counter) = (Fleet::of(1), synced("denied", Algorithm::TokenBucket, "1000/365d"));
    let (node, mut request) = (&*fleet.nodes[0], Plan::new());
    let id = request.counter(counter);
    request.group(Group { fallback: Fallback::Deny, ..Group::new("rule") }).option().charge(id, 1);
    assert!((0..10).all(|_| node.decide(&request).allowed));
    fleet.cut();
    fleet.tick();
    assert!(!node.decide(&request).allowed);
    fleet.reconnect();
    fleet.tick();
    assert_eq!((fleet.remaining(counter), without_asking(node, &request, 5)), (990, 5));
}

#[test]
fn a_node_that_joins_waits_until_the_others_have_made_room() {
    let (fleet, counter) = (Fleet::of(1), synced("join", Algorithm::FixedWindow, "10000/365d"));
    let (old, request) = (&*fleet.nodes[0], plan(&[counter], 1));
    assert_eq!(old.admitted(counter, 400), 400);
    let new = store::open(&settings(&fleet.server.url()), fleet.clock.clone()).unwrap();
    for _ in 0..3 {
        new.maintain();
        new.check(counter);
    }
    assert_eq!(without_asking(&*new, &request, 1), 0);
    fleet.tick();
    new.maintain();
    assert_eq!((new.remaining(counter), without_asking(&*new, &request, 10)), (10_000 - 404, 10));
}

#[test]
fn a_policy_with_sync_does_not_wait_for_a_distant_redis() {
    let server = Redis::start();
    let relay = Relay::to(&server);
    relay.delay(20 * MILLISECOND);
    let rules =
        "[{name: quota, limit: 10000/month}, {name: login, match: {path: /login}, limit: 9000/hour, sync: off}]";
    let policy =
        Policy::parse(&format!("{{store: '{}', store_timeout: 30s, sync: 50ms, rules: {rules}}}", relay.url()));
    let limiter = Limiter::new(policy.unwrap()).unwrap();
    let (page, login) = (Request::new().with("user", "ann"), Request::new().with("user", "ann").with("path", "/login"));
    limiter.check(&login).wait().unwrap();
    let Err(asked) = limiter.check(&login).ready() else { panic!("a rule with `sync: off` did not ask Redis") };
    asked.wait().unwrap();
    assert!((0..50).all(|_| limiter.check(&page).ready().is_ok()));

    let exact = Policy::parse(&format!("{{store: '{}', rules: {rules}}}", server.url())).unwrap();
    let observer = Limiter::builder(exact).clock(Clock::system()).build().unwrap();
    wait_until("the report", || observer.peek(&page).wait().unwrap().limits[0].remaining <= 10_000 - 52);
}

/// A node of a seeded schedule, and the requests that it has yet to answer.
struct Member {
    store: Arc<dyn Store>,
    relay: Relay,
    waiting: Vec<(u64, StoreReply<Outcome>)>,
    held_since: Option<Micros>,
}

/// Nodes that join, leave, fall behind and burst, while Redis keeps answering.
struct Schedule {
    members: Vec<Member>,
    /// The time and cost of each request that was admitted.
    admitted: Vec<(Micros, u64)>,
    decided_locally: usize,
    refills: bool,
    fleet: Fleet,
}

impl Schedule {
    fn join(&mut self) {
        let relay = Relay::to(&self.fleet.server);
        let store = store::open(&settings(&relay.url()), self.fleet.clock.clone()).unwrap();
        store.maintain();
        self.members.push(Member { store, relay, waiting: Vec::new(), held_since: None });
    }

    fn release(&mut self, index: usize) {
        let member = &mut self.members[index];
        member.relay.hold_calls(false);
        member.relay.hold_replies(false);
        member.held_since = None;
        for (cost, reply) in member.waiting.drain(..) {
            let outcome = reply.wait().unwrap();
            assert!(!outcome.outage);
            self.admitted.extend(outcome.admitted().then_some((outcome.now, cost)));
        }
    }

    /// Sends requests until `tries` are done or several are waiting.
    fn burst(&mut self, index: usize, request: &Plan, cost: u64, tries: usize) {
        let member = &mut self.members[index];
        for _ in 0..tries {
            match member.store.apply(request).ready() {
                Ok(outcome) => {
                    let outcome = outcome.unwrap();
                    self.decided_locally += usize::from(outcome.admitted());
                    self.admitted.extend(outcome.admitted().then_some((outcome.now, cost)));
                }
                Err(reply) => member.waiting.push((cost, reply)),
            }
            if member.waiting.len() >= 30 {
                break;
            }
        }
        if member.held_since.is_none() {
            self.release(index);
        }
    }

    /// The worst case: one node takes all that is left, and then the others burst before they can hear of it.
    fn ambush(&mut self, counter: Counter) {
        (0..self.members.len()).for_each(|index| self.release(index));
        (1..self.members.len()).for_each(|index| self.burst(index, &plan(&[counter], 1), 1, 1));
        let left = self.members[0].store.remaining(counter);
        self.burst(0, &plan(&[counter], left as i64), left, 1);
        for index in 1..self.members.len() {
            self.members[index].relay.hold_replies(true);
            self.members[index].held_since = Some(self.fleet.clock.now());
            self.burst(index, &plan(&[counter], 1), 1, 200);
        }
    }

    /// No node is held for so long that the others take it for dead.
    fn pass(&mut self, time: Micros, rng: &mut Rng) {
        // A call carries the injected time. If a later one overtook it, it would be admitted on that one's refill.
        for index in 0..self.members.len() {
            if self.refills && !self.members[index].waiting.is_empty() {
                self.release(index);
            }
        }
        self.fleet.clock.advance(Duration::from_micros(time));
        for index in 0..self.members.len() {
            if self.members[index].held_since.is_some_and(|since| self.fleet.clock.now() > since + SECOND) {
                self.release(index);
            }
            if self.members[index].held_since.is_none() && (rng.u8(..4) > 0 || time > 200 * MILLISECOND) {
                self.members[index].store.maintain();
            }
        }
    }

    /// Returns the most that was admitted beyond what an exact limit allows, and how often no node asked.
    fn run(seed: u64) -> (u64, usize) {
        let mut rng = Rng::with_seed(seed);
        let (algorithm, refills) = (ALGORITHMS[seed as usize % 4], seed % 8 >= 4);
        let mut counter = synced("schedule", algorithm, if refills { "600/3s" } else { "600/3650d" });
        (counter.sync, counter.lease) = ([50_000, 250_000, 20_000_000][rng.usize(..3)], seed.is_multiple_of(3));
        let other = synced("other", Algorithm::TokenBucket, "900000/hour");
        let mut schedule =
            Self { members: Vec::new(), admitted: Vec::new(), decided_locally: 0, refills, fleet: Fleet::of(0) };
        (0..rng.usize(1..4)).for_each(|_| schedule.join());
        (0..3).for_each(|_| schedule.pass(SECOND, &mut rng));
        let ambush_at = rng.usize(..60);
        for step in 0..120 {
            let index = rng.usize(..schedule.members.len());
            match rng.u8(..16) {
                _ if step % 60 == ambush_at => schedule.ambush(counter),
                0 if schedule.members.len() < 6 => schedule.join(),
                1 if schedule.members.len() > 2 => {
                    schedule.release(index);
                    schedule.members.swap_remove(index);
                }
                2 | 3 if schedule.members[index].held_since.is_none() => {
                    // A held call would reach Redis with an old reading of the injected clock.
                    let member = &mut schedule.members[index];
                    if refills || rng.bool() {
                        member.relay.hold_replies(true)
                    } else {
                        member.relay.hold_calls(true)
                    }
                    member.held_since = Some(schedule.fleet.clock.now());
                }
                4 => schedule.release(index),
                5..=8 => schedule.pass(rng.u64(..400 * MILLISECOND), &mut rng),
                _ => {
                    // The first node is mostly idle, so that what it knows grows old.
                    let (cost, tries) = (rng.u64(1..4), if index == 0 { rng.usize(1..3) } else { rng.usize(1..40) });
                    let counters = if rng.bool() { &[counter][..] } else { &[other, counter] };
                    schedule.burst(index, &plan(counters, cost as i64), cost, tries);
                }
            }
        }
        for index in (0..schedule.members.len()).rev() {
            schedule.release(index);
            (0..3).for_each(|_| schedule.burst(index, &plan(&[counter], 1), 1, 300));
        }
        schedule.members.clear();
        let total = schedule.admitted.iter().map(|(_, cost)| cost).sum::<u64>();
        if !refills {
            assert!(total >= 540 && used(&schedule.fleet, counter) == total, "seed {seed}: {total} were admitted");
        }
        (excess(&mut schedule.admitted, &counter), schedule.decided_locally)
    }
}

/// How far the admissions go beyond the limit, over the span of time where that is furthest.
fn excess(admitted: &mut [(Micros, u64)], counter: &Counter) -> u64 {
    let (limit, period) = (counter.limit, counter.limit.period.micros);
    admitted.sort_unstable();
    let mut most = 0;
    for (first, &(start, _)) in admitted.iter().enumerate() {
        let mut sum = 0;
        for &(at, cost) in &admitted[first..] {
            sum += cost;
            let allowed = match limit.algorithm {
                Algorithm::TokenBucket => limit.capacity + ((at - start) * limit.count).div_ceil(period),
                Algorithm::SlidingLog if at - start < period => limit.count,
                Algorithm::FixedWindow | Algorithm::SlidingWindow if at / period == start / period => limit.count,
                _ => break,
            };
            most = most.max(sum.saturating_sub(allowed));
        }
    }
    most
}

/// Returns whether the schedules were hard enough to show anything.
pub fn hold_to_the_bound(seeds: std::ops::Range<u64>) -> bool {
    let (mut most_excess, mut most_local) = (0, 0);
    for seed in seeds {
        let (excess, local) = Schedule::run(seed);
        assert!(excess <= 60, "seed {seed} admitted {excess} beyond the limit");
        (most_excess, most_local) = (most_excess.max(excess), most_local.max(local));
    }
    println!("at most {most_excess} beyond the limit, where 60 may be, and {most_local} local decisions");
    most_excess > 20 && most_local > 100
}

#[test]
fn seeded_schedules_never_admit_a_tenth_beyond_the_limit() {
    assert!(hold_to_the_bound(0..16));
}
