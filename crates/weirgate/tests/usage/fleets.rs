//! Nodes that decide without Redis: under `sync`, on a lease, and in an outage.

use weirgate::{Grant, Limiter, Policy, SECOND};
use weirgate_testkit::{receiver::Receiver, redis::Redis, wait_until};

use crate::{events::accepted, support::*};

/// Nodes that know of each other, so that they may decide alone.
fn fleet<const N: usize>(place: &Place, rule: &str) -> [Node; N] {
    let nodes = [(); N].map(|()| place.node(rule));
    (0..3).for_each(|_| tick(place, &nodes));
    nodes
}

fn tick(place: &Place, nodes: &[Node]) {
    place.pass(SECOND);
    nodes.iter().for_each(|node| node.tick());
}

#[test]
fn a_decision_takes_one_call() {
    let (server, receiver) = (Redis::start(), Receiver::start());
    let place = Place::at(server.url(), ());
    let node = place.node(&format!("limit: 500/month, history: true, {}", receiver.setting("80%")));
    node.give("ann", "5000");
    let before = server.script_calls();
    assert_eq!(node.admits(2000, "user=ann"), 2000);
    // The others are the node's periodic ones, which follow real time.
    assert!((2000..3000).contains(&(server.script_calls() - before)));
}

#[test]
fn what_nodes_admit_alone_reaches_the_history_and_raises_events() {
    for setting in ["sync: 250ms", "lease: true", "sync: 250ms, lease: true"] {
        let (server, receiver) = (Redis::start(), Receiver::start());
        let place = Place::at(server.url(), ());
        let nodes: [_; 2] =
            fleet(&place, &format!("limit: 100000/month, {setting}, history: true, {}", receiver.setting("3%, 4%")));
        let before = server.script_calls();
        assert_eq!(nodes.iter().map(|node| node.admits(1999, "user=ann")).sum::<usize>(), 3998);
        assert!(server.script_calls() - before < 1500, "{setting}");
        (0..2).for_each(|_| tick(&place, &nodes));
        assert_eq!(nodes[0].history(), ["ann 2027-01-01 3998/100000"], "{setting}");
        assert_eq!(accepted(&place, &receiver, 1), ["ann 2027-01 3%"], "{setting}");
    }
}

#[test]
fn what_is_reported_after_a_period_has_ended_stays_in_it() {
    let place = Place::redis();
    place.pass(DAY - 4 * SECOND);
    let nodes: [_; 1] = fleet(&place, "limit: 100000/day, sync: 30s, history: true");
    assert_eq!(nodes[0].admits(50, "user=ann"), 50);
    place.pass(SECOND);
    assert_eq!(nodes[0].admits(7, "user=ann"), 7);
    nodes[0].close();
    assert_eq!(nodes[0].history(), ["ann 2027-01-01 50/100000", "ann 2027-01-02 7/100000"]);
}

#[test]
fn credits_are_spent_exactly_under_sync_and_leases() {
    for setting in ["sync: 250ms", "lease: true"] {
        let place = Place::redis();
        let rule = format!("limit: 1000/month, {setting}, history: true");
        place.node(&rule).give("ann", "300");
        let nodes: [_; 2] = fleet(&place, &rule);
        assert_eq!(nodes.iter().map(|node| node.admits(350, "user=ann")).sum::<usize>(), 700);
        tick(&place, &nodes);
        // Under `sync`, a node does not know of the others' latest requests.
        assert!((599..700).contains(&nodes[1].spend("user=ann")), "{setting}");
        tick(&place, &nodes);
        let admitted: usize =
            (0..400).map(|_| nodes.iter().map(|node| node.admits(1, "user=ann")).sum::<usize>()).sum();
        tick(&place, &nodes);
        assert_eq!((admitted, nodes[0].history()), (599, vec!["ann 2027-01-01 1300/1000".into()]), "{setting}");
    }
}

#[test]
fn what_an_outage_admitted_is_charged_to_history_and_credits_afterwards() {
    let (mut server, receiver) = (Redis::start(), Receiver::start());
    let place = Place::at(server.url(), ());
    let rule = format!("limit: 10/day, estimate: 1, history: true, {}", receiver.setting("100%"));
    let nodes: [_; 1] = fleet(&place, &rule);
    let node = &nodes[0];
    node.give("ann", "20");
    node.give("cat", "20");
    node.spend("user=ann cost=4");
    let ticket = node.ask("user=ann").ticket.unwrap();
    server.ask(&["save"]);
    server.kill();
    wait_until("the outage", || node.peek(&request("user=x")).wait().is_ok() && node.store().status().outage.is_some());

    assert_eq!(node.admits(4, "user=ann cost=3"), 4);
    node.settle_at(&ticket, 3);
    assert_eq!(node.admits(3, "user=bob cost=1"), 3);
    // This node has never seen how much of these credits is left.
    assert_eq!(node.admits(30, "user=cat cost=1"), 10);
    assert!(node.usage("api", &Default::default()).wait().is_err());

    server.restart();
    let expected = ["ann 2027-01-01 19/10", "bob 2027-01-01 3/10", "cat 2027-01-01 10/10"];
    wait_until("the history", || {
        tick(&place, &nodes);
        node.usage("api", &Default::default()).wait().is_ok_and(|page| page.rows.iter().map(brief).eq(expected))
    });
    wait_until("the credits", || node.peek(&request("user=ann cost=0")).wait().unwrap().limits[0].remaining == 11);
    assert_eq!(accepted(&place, &receiver, 2), ["ann 2027-01 100%", "cat 2027-01 100%"]);
}

#[test]
fn a_client_is_listed_again_if_redis_has_lost_its_data() {
    let server = Redis::start();
    let place = Place::at(server.url(), ());
    let node = place.node("limit: 10/month, history: true");
    node.admits(3, "user=ann");
    server.ask(&["flushall"]);
    place.pass(10 * SECOND);
    node.admits(2, "user=ann");
    assert_eq!(node.history(), ["ann 2027-01-01 2/10"]);
}

#[test]
fn an_unlimited_client_need_not_wait_for_redis_under_sync() {
    let server = Redis::start();
    let place = Place::at(server.url(), ());
    let nodes: [_; 1] = fleet(&place, "limit: 10/month, tiers: {staff: unlimited}, sync: 250ms, history: true");
    let before = server.script_calls();
    assert_eq!(nodes[0].admits(2000, "user=ann tier=staff"), 2000);
    assert!(server.script_calls() - before < 1000);
    tick(&place, &nodes);
    assert_eq!(nodes[0].history(), ["ann 2027-01-01 2000/unlimited"]);
}

#[test]
fn a_grant_whose_answer_was_lost_can_be_repeated() {
    let server = Redis::start();
    let policy = || Policy::parse("{store_timeout: 300ms, rules: [{name: api, limit: 1/month}]}").unwrap();
    let open = || Limiter::builder(policy()).store_url(server.url()).build().unwrap();
    let grant = |node: &Limiter, id| node.grant("api", "ann", Grant { amount: "5", id: Some(id), ..Grant::default() });
    // One node is gone before it reads the answer, and the other stops waiting for it.
    drop(grant(&open(), "pay_1"));
    let node = open();
    server.freeze();
    assert!(grant(&node, "pay_2").wait().is_err());
    server.thaw();
    wait_until("both grants", || {
        node.tick();
        grant(&node, "pay_1")
            .wait()
            .and_then(|_| grant(&node, "pay_2").wait())
            .is_ok_and(|it| it.repeated && it.credits == 10)
    });
}
