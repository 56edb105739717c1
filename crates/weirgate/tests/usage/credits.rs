use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use weirgate::{Adjustment, DOLLAR, Expiry, Grant, MILLISECOND, SECOND, Settlement};
use weirgate_testkit::{redis::Redis, wait_until};

use crate::support::*;

on_every_store!(
    they_are_spent_once_the_quota_is_and_outlive_it,
    they_outlive_a_change_of_plan_and_a_reset,
    an_id_grants_once,
    those_that_end_soonest_are_spent_first,
    a_settlement_goes_back_to_where_it_came_from,
    an_altered_ticket_cannot_choose_where_a_refund_goes,
    a_cost_above_its_estimate_is_drawn_from_them,
    a_refund_goes_back_to_where_it_came_from,
    racing_nodes_spend_exactly_what_there_is,
    a_quota_of_nothing_makes_a_prepaid_plan,
);

/// What is left of ann's quota and of her credits.
fn left(node: &Node) -> (u64, u64) {
    let balance = node.inspect("ann", Some("api")).wait().unwrap().rules.remove(0).limits.remove(0);
    let credits = balance.credits.unwrap_or(0);
    (balance.remaining - credits, credits)
}

fn they_are_spent_once_the_quota_is_and_outlive_it(place: &Place) {
    let [one, other] = [(); 2].map(|()| place.node("limit: 10/month, history: true"));
    assert_eq!(one.give("ann", "20").credits, 20);
    other.tick();
    let decision = other.ask("user=ann cost=8");
    assert_eq!((decision.limits[0].limit, decision.limits[0].remaining, left(&one)), (10, 22, (2, 20)));
    assert_eq!((one.spend("user=ann cost=7"), left(&other)), (15, (0, 15)));
    assert_eq!(one.ask("user=ann cost=16").retry_after_ms, Some(31 * DAY / MILLISECOND));
    assert_eq!((one.ask("user=ann cost=26").retry_after_ms, one.admits(11, "user=bob")), (None, 10));
    place.pass(31 * DAY);
    assert_eq!((left(&one), one.admits(30, "user=ann")), ((10, 15), 25));
    // A refusal that was just made is not repeated.
    assert_eq!((one.give("ann", "1").credits, one.admits(2, "user=ann")), (1, 1));
    assert_eq!(one.rows(Some("ann"), None).iter().map(|row| row.used).collect::<Vec<_>>(), [15, 26]);
}

fn they_outlive_a_change_of_plan_and_a_reset(place: &Place) {
    let node = place.node("limit: [10/day, 100/minute], tiers: {pro: 3x, yearly: 5/year}");
    node.give("ann", "50");
    assert_eq!(node.spend("user=ann cost=15"), 45);
    assert_eq!(node.spend("user=ann tier=pro cost=1"), 19 + 45);
    node.reset("ann", None).wait().unwrap();
    assert_eq!(left(&node), (10, 45));
    let decision = node.ask("user=ann tier=yearly cost=7");
    assert_eq!(decision.limits.iter().map(|it| it.remaining).collect::<Vec<_>>(), [3, 93, 43]);
    node.set_override("api", "ann", Adjustment::parse(&["100x"]).unwrap(), None).wait().unwrap();
    assert_eq!(left(&node), (993, 43));
}

fn an_id_grants_once(place: &Place) {
    let [one, other] = [(); 2].map(|()| place.node("limit: 10/month"));
    let grant = |node: &Node, user, amount, length: Option<u64>| {
        node.grant("api", user, Grant { amount, expiry: length.into(), id: Some("pay_1") })
    };
    let racing = [grant(&one, "ann", "5", None), grant(&other, "ann", "5", None)].map(|reply| reply.wait().unwrap());
    assert_eq!((racing.iter().filter(|it| it.repeated).count(), racing.map(|it| it.credits)), (1, [5, 5]));
    let again = grant(&place.node("limit: 10/month"), "ann", "500", Some(DAY)).wait().unwrap();
    assert_eq!((again.repeated, again.amount, again.expires_ms, again.credits), (true, 5, None, 5));

    assert!(!grant(&one, "bob", "5", Some(SECOND)).wait().unwrap().repeated);
    place.pass(29 * DAY);
    let late = grant(&other, "bob", "5", Some(SECOND)).wait().unwrap();
    assert_eq!((late.repeated, late.credits), (true, 0));
}

fn those_that_end_soonest_are_spent_first(place: &Place) {
    let node = place.node("limit: 1/year");
    node.give("ann", "100");
    for (amount, days) in [("20", 9), ("10", 2)] {
        node.grant("api", "ann", Grant { amount, expiry: Expiry::After(days * DAY), id: None }).wait().unwrap();
    }
    assert_eq!(node.spend("user=ann cost=16"), 115);
    place.pass(2 * DAY);
    assert_eq!(left(&node), (0, 115));
    place.pass(7 * DAY - 1);
    assert_eq!(node.spend("user=ann cost=1"), 114);
    place.pass(1);
    assert_eq!(node.spend("user=ann cost=1"), 99);
}

fn a_settlement_goes_back_to_where_it_came_from(place: &Place) {
    let [one, other] = [(); 2].map(|()| place.node("limit: 100/month, estimate: 60, history: true"));
    one.give("ann", "200");
    place.pass(31 * DAY - 1);
    let [quota, both, credits] = [(); 3].map(|()| one.ask("user=ann").ticket.unwrap());
    assert_eq!(left(&one), (0, 120));
    other.settle_at(&quota, 50);
    assert_eq!(left(&one), (10, 120));
    other.settle_at(&both, 35);
    assert_eq!(left(&one), (15, 140));
    place.pass(1);
    other.settle_at(&credits, 10);
    assert_eq!((left(&one), one.history()), ((100, 190), vec!["ann 2027-01-01 95/100".into()]));
    one.admit_provisional(&request("user=ann cost=150")).wait().unwrap().hold.unwrap().cancel();
    wait_until("the cancellation", || left(&one) == (100, 190));
}

fn an_altered_ticket_cannot_choose_where_a_refund_goes(place: &Place) {
    let [one, other] = [(); 2].map(|()| place.node("limit: 100/month, estimate: 60"));
    one.give("ann", "200");
    let tickets = [0, 20, 60].map(|drawn| (one.ask("user=ann").ticket.unwrap(), drawn));
    assert_eq!(left(&one), (0, 120));
    for (ticket, drawn) in &tickets {
        for claimed in [0, 1, 20, 60].into_iter().filter(|claimed| claimed != drawn) {
            // What the credits paid is the last byte before the checksum.
            let mut bytes = URL_SAFE_NO_PAD.decode(ticket).unwrap();
            bytes.truncate(bytes.len() - 4);
            assert_eq!(std::mem::replace(bytes.last_mut().unwrap(), claimed), *drawn);
            bytes.extend((xxhash_rust::xxh3::xxh3_64(&bytes) as u32).to_be_bytes());
            other.settle(&URL_SAFE_NO_PAD.encode(bytes), &Settlement::new().cost("cost", 0)).wait().unwrap();
            assert_eq!(left(&one), (0, 120), "{claimed} in place of {drawn}");
        }
    }
    for node in [&other, &one] {
        for (ticket, _) in &tickets {
            node.settle(ticket, &Settlement::new().cost("cost", 30)).wait().unwrap();
        }
        assert_eq!(left(&one), (40, 170));
    }
}

fn a_cost_above_its_estimate_is_drawn_from_them(place: &Place) {
    let node = place.node("limit: 100/month, estimate: 10, history: true");
    node.give("ann", "50");
    let ticket = node.ask("user=ann").ticket.unwrap();
    node.settle_at(&ticket, 120);
    assert!(!node.settle(&ticket, &Settlement::new().cost("cost", 120)).wait().unwrap());
    assert_eq!(left(&node), (0, 30));
    let hold = node.admit(&request("user=ann")).wait().unwrap().hold.unwrap();
    hold.report(&Settlement::new().cost("cost", 45));
    wait_until("the report", || left(&node) == (0, 0));
    // The debt is the quota's, and ends with its period.
    assert_eq!((node.give("ann", "5").credits, node.history()), (5, vec!["ann 2027-01-01 165/100".into()]));
}

fn a_refund_goes_back_to_where_it_came_from(place: &Place) {
    let node = place.node("limit: 10/day, tiers: {pro: 2x}");
    node.give("ann", "50");
    node.spend("user=ann cost=30");
    place.pass(DAY);
    node.spend("user=ann tier=pro cost=23");
    node.refund("ann", 5, None).wait().unwrap();
    assert_eq!(left(&node), (2, 30));
}

fn racing_nodes_spend_exactly_what_there_is(place: &Place) {
    let rule = "limit: 100/month, history: true}, {name: site, key: global, limit: 1000000/hour";
    place.node(rule).give("ann", "201");
    let nodes = [(); 4].map(|()| place.node(rule));
    let admitted: usize = std::thread::scope(|scope| {
        let callers = nodes.each_ref().map(|node| scope.spawn(|| node.admits(30, "user=ann cost=7")));
        callers.into_iter().map(|caller| caller.join().unwrap()).sum()
    });
    assert_eq!((admitted, left(&nodes[0])), (43, (0, 0)));
    wait_until("a cluster's refunds", || nodes[0].history() == ["ann 2027-01-01 301/100"]);
}

fn a_quota_of_nothing_makes_a_prepaid_plan(place: &Place) {
    let node = place.node("limit: $0/month, cost: cost, estimate: $1, history: true");
    assert!(!node.ask("user=ann").allowed);
    assert_eq!(node.give("ann", "$2.50").amount, 5 * DOLLAR / 2);
    node.settle_at(&node.ask("user=ann").ticket.unwrap(), 3 * DOLLAR);
    assert!(!node.ask("user=ann").allowed);
    assert_eq!(node.give("ann", "$20").credits, 39 * DOLLAR / 2);
    assert_eq!(serde_json::to_value(&node.rows(None, None)[0]).unwrap()["unit"], "nanodollars");
    assert_eq!(node.history(), ["ann 2027-01-01 3000000000/0"]);
}

#[test]
fn a_ticket_that_credits_paid_for_is_refunded_under_sync_and_through_an_outage() {
    for setting in ["lease: false", "sync: 250ms"] {
        let mut server = Redis::start();
        let place = Place::at(server.url(), ());
        let rule = format!("limit: 10/month, estimate: 10, {setting}");
        place.node(&rule).give("ann", "10000");
        let nodes = [(); 2].map(|()| place.node(&rule));
        let tick = || {
            place.pass(SECOND);
            nodes.iter().for_each(|node| node.tick());
        };
        (0..3).for_each(|_| tick());
        assert!(nodes.iter().all(|node| node.ask("user=ann cost=10").allowed));
        let witness = place.node(&rule);
        let wait_for = |left| {
            wait_until("the refunds", || {
                tick();
                witness.tick();
                witness.peek(&request("user=ann cost=0")).wait().unwrap().limits[0].remaining == left
            });
        };
        let tickets = || [(); 3].map(|()| nodes[0].ask("user=ann").ticket.unwrap());
        let settle = |[own, other, _]: &[String; 3]| {
            nodes[0].settle_at(own, 1);
            nodes[1].settle_at(other, 2);
        };
        settle(&tickets());
        wait_for(9977);

        server.ask(&["save"]);
        server.kill();
        let is_down =
            |node: &Node| node.peek(&request("user=x")).wait().is_ok() && node.store().status().outage.is_some();
        wait_until("the outage", || nodes.iter().all(is_down));
        let issued = tickets();
        settle(&issued);
        server.restart();
        wait_for(9964);
        nodes[1].settle_at(&issued[2], 3);
        wait_for(9971);
    }
}

#[test]
fn a_grant_that_cannot_be_meant_is_refused() {
    let place = Place::memory();
    let node = place.node("limit: 5/day}, {name: burst, limit: 5/s}, {name: spend, limit: $5/day, cost: $1");
    let error = |rule, amount, id| {
        node.grant(rule, "ann", Grant { amount, expiry: Expiry::Never, id }).wait().unwrap_err().to_string()
    };
    assert!(error("burst", "5", None).contains("no calendar quota"));
    assert!(error("api", "0", None).contains("more than 0"));
    assert!(["-5", "1.5", "lots", "", "$5"].iter().all(|amount| !error("api", amount, None).is_empty()));
    assert!(error("spend", "5", None).contains('$'));
    assert!(error("api", "5", Some(" ")).contains("`id`"));
    node.give("ann", "1000000000000000");
    assert!(error("api", "1", None).contains("at most"));

    let grant = |seconds| {
        node.grant("api", "bob", Grant { amount: "1", expiry: Expiry::After(seconds * SECOND), id: None }).wait()
    };
    assert!((1..=100).all(|seconds| grant(seconds).is_ok()));
    assert!(grant(101).unwrap_err().to_string().contains("100 grants"));
    assert_eq!(node.give("bob", "1").credits, 101);
}
