//! Tickets on every store, and through outages.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use weirgate::{Clock, Decision, Limiter, MILLISECOND, Policy, Request, Settlement, store::Store};
use weirgate_testkit::wait_until;

use crate::support::*;

/// The last rule has counters of two clients, which in a cluster are on different nodes.
const POLICY: &str = "
attributes: [tokens]
rules:
  - {name: bucket, cost: tokens, estimate: 200, limit: 10000/365d}
  - {name: window, cost: tokens, estimate: 200, limit: 10000/month}
  - {name: log, cost: tokens, estimate: 200, limit: 10000/365d, algorithm: sliding_log}
  - {name: slots, concurrency: 40}
  - {name: site, key: global, cost: tokens, estimate: 200, limit: 10000/365d}
";

fn limiter(policy: &str, store: &Arc<dyn Store>, clock: &Clock) -> Limiter {
    Limiter::builder(Policy::parse(policy).unwrap()).store(store.clone()).clock(clock.clone()).build().unwrap()
}

fn check(limiter: &Limiter) -> Decision {
    limiter.check(&Request::new().with("user", "ann")).wait().unwrap()
}

fn ticket(limiter: &Limiter) -> String {
    check(limiter).ticket.expect("the request is admitted")
}

fn settle(limiter: &Limiter, ticket: &str, tokens: u64) -> bool {
    limiter.settle(ticket, &Settlement::new().cost("tokens", tokens)).wait().unwrap()
}

/// What is in use under each rule, not counting the slot that the peek would take.
fn used(limiter: &Limiter) -> Vec<u64> {
    let decision = limiter.peek(&Request::new().with("user", "ann").with("tokens", 0)).wait().unwrap();
    decision
        .limits
        .iter()
        .map(|limit| limit.limit - limit.remaining - u64::from(limit.rule == "slots" && decision.allowed))
        .collect()
}

fn of(tokens: u64, slots: u64) -> [u64; 5] {
    [tokens, tokens, tokens, slots, tokens]
}

macro_rules! on_every_store {
    ($($case:ident),*) => {$(
        mod $case {
            use crate::support::Rig;
            #[test] fn memory() { super::$case(&Rig::memory()) }
            #[test] fn file() { super::$case(&Rig::file()) }
            #[test] fn redis() { super::$case(&Rig::redis()) }
            #[test] fn cluster() { super::$case(&Rig::cluster()) }
        }
    )*};
}
on_every_store!(racing_settlements_count_once, an_altered_ticket_changes_nothing);

fn racing_settlements_count_once(rig: &Rig) {
    let nodes = [&rig.store, &rig.other].map(|store| limiter(POLICY, store, &rig.clock));
    for round in 1..=10 {
        let ticket = ticket(&nodes[0]);
        assert!(nodes[1].renew(&ticket).wait().unwrap());
        assert!(nodes[1].settle(&ticket, &Settlement::new()).wait().unwrap());
        assert_eq!(used(&nodes[0]), of((round - 1) * 30 + 200, 0));
        std::thread::scope(|scope| {
            nodes.iter().cycle().take(4).for_each(|node| drop(scope.spawn(|| settle(node, &ticket, 30))));
        });
        assert!(!settle(&nodes[0], &ticket, 1) && !nodes[0].renew(&ticket).wait().unwrap());
        assert_eq!(used(&nodes[1]), of(round * 30, 0));
    }
}

/// Each byte is changed in turn, and the checksum is made to fit.
fn an_altered_ticket_changes_nothing(rig: &Rig) {
    for (algorithm, rule) in ["token_bucket", "sliding_log", "fixed_window", "slots"].into_iter().enumerate() {
        let settings = match rule {
            "slots" => "concurrency: 5".into(),
            _ => format!("algorithm: {rule}, limit: 1000/hour, estimate: 200, cost: tokens"),
        };
        let policy = format!("{{attributes: [tokens], rules: [{{name: {rule}, {settings}}}]}}");
        let node = limiter(&policy, &rig.store, &rig.clock);
        let (ticket, before) = (ticket(&node), used(&node));
        let settlement = if algorithm < 3 { Settlement::new().cost("tokens", 0) } else { Settlement::new() };
        let bytes = URL_SAFE_NO_PAD.decode(&ticket).unwrap();
        // Before the checksum come what is known only after the charge: its time of 8 bytes, a flag, and an empty list of
        // credits drawn. The store checks the time, but not to the bit.
        for (index, flip) in (0..bytes.len() - 14).flat_map(|index| [1, 2, 3, 5, 6, 0x80].map(|flip| (index, flip))) {
            let mut altered = bytes[..bytes.len() - 4].to_vec();
            altered[index] ^= flip;
            altered.extend((xxhash_rust::xxh3::xxh3_64(&altered) as u32).to_be_bytes());
            let result = node.settle(&URL_SAFE_NO_PAD.encode(altered), &settlement).wait();
            assert!(matches!(result, Ok(false) | Err(weirgate::Error::Input(_))), "{rule}, byte {index}: {result:?}");
        }
        assert_eq!((used(&node), rig.store.status().errors), (before, 0), "{rule}");
        assert!(node.settle(&ticket, &settlement).wait().unwrap());
        assert_eq!(used(&node), [0], "{rule}");
    }
}

struct Nodes {
    fleet: Fleet,
    limiters: Vec<Limiter>,
    /// Reaches Redis whatever happens to the others, and remembers nothing.
    witness: Limiter,
}

impl Nodes {
    fn new(policy: &str) -> Self {
        let fleet = Fleet::of(2);
        let limiters = fleet.nodes.iter().map(|node| limiter(policy, node, &fleet.clock)).collect();
        let direct: Arc<dyn Store> = Arc::new(bare(&fleet.server.url(), &fleet.clock));
        let witness = limiter(policy, &direct, &fleet.clock);
        (0..3).for_each(|_| fleet.tick());
        Self { fleet, limiters, witness }
    }

    #[track_caller]
    fn wait_for(&self, expected: &[u64]) {
        wait_until("the settlements", || {
            self.fleet.clock.advance(Duration::from_millis(100));
            self.limiters.iter().for_each(Limiter::tick);
            used(&self.witness) == expected
        });
    }
}

#[test]
fn taking_and_settling_are_one_call_each() {
    let Nodes { fleet, witness, .. } = &Nodes::new(POLICY);
    settle(witness, &ticket(witness), 0);
    // The limiters' own threads list bans and nodes meanwhile, with the other script.
    let plans = || fleet.server.ask(&["info", "commandstats"]).split_once("cmdstat_mget:calls=").unwrap().1.to_owned();
    let plans = || plans().split(',').next().unwrap().parse::<usize>().unwrap();
    let (before, ticket) = (plans(), ticket(witness));
    assert_eq!(plans() - before, 1);
    assert!(settle(witness, &ticket, 7));
    assert_eq!(plans() - before, 2);
    assert_eq!(used(witness), of(7, 0));
}

#[test]
fn a_batch_of_tickets_shares_its_calls() {
    let nodes = Nodes::new("rules: [{limit: 1000000/365d, estimate: 5, concurrency: 1000}]");
    let (node, server) = (&nodes.limiters[0], &nodes.fleet.server);
    nodes.fleet.relays[0].delay(5 * MILLISECOND);
    let before = server.script_calls();
    let replies: Vec<_> = (0..1000).map(|_| node.check(&Request::new().with("user", "ann"))).collect();
    let tickets: Vec<_> = replies.into_iter().map(|reply| reply.wait().unwrap().ticket.unwrap()).collect();
    let replies: Vec<_> =
        tickets.iter().map(|ticket| node.settle(ticket, &Settlement::new().cost("cost", 2))).collect();
    assert!(replies.into_iter().all(|reply| reply.wait().unwrap()));
    assert!(server.script_calls() - before < 400, "{}", server.script_calls() - before);
    assert_eq!(
        nodes.witness.peek(&Request::new().with("user", "ann").with("cost", 0)).wait().unwrap().limits[0].remaining,
        998_000
    );
}

#[test]
fn a_settlement_during_an_outage_takes_effect_once_on_recovery() {
    let nodes = Nodes::new(POLICY);
    let [first, second] = &nodes.limiters[..] else { unreachable!() };
    let tickets = [ticket(first), ticket(first)];
    nodes.fleet.cut();
    assert!(first.renew(&tickets[0]).wait().unwrap());
    assert_eq!([settle(first, &tickets[0], 30), settle(first, &tickets[0], 1)], [true, false]);
    assert!(settle(second, &tickets[0], 30) && settle(second, &tickets[1], 500));
    assert_eq!(used(&nodes.witness), of(400, 2));
    nodes.fleet.reconnect();
    nodes.wait_for(&of(530, 0));
    assert!(nodes.limiters.iter().all(|node| tickets.iter().all(|ticket| !settle(node, ticket, 1))));
    assert_eq!(used(&nodes.witness), of(530, 0));
}

#[test]
fn a_node_settles_its_own_tickets_during_an_outage() {
    let nodes = Nodes::new(POLICY);
    let node = &nodes.limiters[0];
    nodes.fleet.cut();
    // Far more slots and estimates than the node's share holds at once.
    let tickets: Vec<_> = (0..100).map(|_| ticket(node)).inspect(|ticket| assert!(settle(node, ticket, 30))).collect();
    assert!(!settle(node, &tickets[0], 1));
    nodes.fleet.reconnect();
    nodes.wait_for(&of(3000, 0));
    assert!(!settle(node, &tickets[0], 1));
}

#[test]
fn a_ticket_from_an_outage_settles_anywhere_and_at_any_time() {
    let nodes = Nodes::new(POLICY);
    let (Fleet { relays, server, .. }, [issuer, other]) = (&nodes.fleet, &nodes.limiters[..]) else { unreachable!() };
    nodes.fleet.cut();
    let tickets = [(); 4].map(|()| ticket(issuer));
    nodes.fleet.tick();
    assert!(settle(other, &tickets[0], 1));
    relays[1].point_to(server);
    wait_for_recovery(&**other.store());
    assert_eq!([settle(other, &tickets[1], 20), settle(other, &tickets[1], 7)], [true, false]);
    nodes.wait_for(&of(0, 0));
    nodes.fleet.reconnect();
    nodes.wait_for(&of(421, 2));
    assert!(settle(other, &tickets[2], 300) && settle(issuer, &tickets[3], 0));
    nodes.wait_for(&of(321, 0));
    assert!(!settle(other, &tickets[2], 1) && tickets.iter().all(|ticket| !settle(issuer, ticket, 1)));
}

#[test]
fn a_hold_that_ends_during_an_outage_is_settled_on_recovery() {
    let nodes = Nodes::new(POLICY);
    let hold = nodes.limiters[0].admit(&Request::new().with("user", "ann")).wait().unwrap().hold.unwrap();
    nodes.fleet.cut();
    hold.report(&Settlement::new().cost("tokens", 30));
    drop(hold);
    nodes.fleet.reconnect();
    nodes.wait_for(&of(30, 0));
}

#[test]
fn a_renewal_during_an_outage_takes_effect_on_recovery() {
    let nodes = Nodes::new("rules: [{name: slots, concurrency: 3, slot_timeout: 60s}]");
    let node = &nodes.limiters[0];
    let [renewed, freed, _lapsed] = [(); 3].map(|()| ticket(node));
    nodes.fleet.clock.advance(Duration::from_secs(20));
    nodes.fleet.cut();
    assert!([&renewed, &renewed, &freed].iter().all(|ticket| node.renew(ticket).wait().unwrap()));
    assert!(node.settle(&freed, &Settlement::new()).wait().unwrap() && !node.renew(&freed).wait().unwrap());
    nodes.fleet.reconnect();
    node.close();
    nodes.fleet.clock.advance(Duration::from_secs(50));
    assert_eq!(used(&nodes.witness), [1]);
}

#[test]
fn a_slot_that_a_ticket_freed_is_free_in_an_outage() {
    let nodes = Nodes::new("rules: [{concurrency: 2}]");
    let node = &nodes.limiters[0];
    for ticket in [ticket(node), ticket(node)] {
        assert!(node.settle(&ticket, &Settlement::new()).wait().unwrap());
    }
    nodes.fleet.cut();
    assert_eq!([check(node).allowed, check(node).allowed], [true, false]);
}

#[test]
fn a_node_that_syncs_issues_tickets_without_waiting() {
    let nodes =
        Nodes::new("{attributes: [tokens], rules: [{limit: 100000/365d, cost: tokens, estimate: 200, sync: 250ms}]}");
    let [issuer, other] = &nodes.limiters[..] else { unreachable!() };
    assert!(settle(issuer, &ticket(issuer), 200));
    let at_once = || issuer.check(&Request::new().with("user", "ann")).ready().ok()?.unwrap().ticket;
    let tickets = [(); 3].map(|()| at_once().expect("the node decides by itself"));
    assert!(settle(other, &tickets[0], 1) && settle(other, &tickets[1], 20));
    nodes.wait_for(&[421]);
    assert!(settle(issuer, &tickets[2], 0) && !settle(issuer, &tickets[0], 0));
    nodes.wait_for(&[221]);
}
