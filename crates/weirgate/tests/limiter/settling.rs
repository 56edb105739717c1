//! Tickets and holds: slots, true costs and outcomes.

use weirgate::{Direction, Settlement};

use crate::support::{ALGORITHMS, Harness, request};

const TOKENS: &str = "attributes: [tokens]\nrules:\n- {name: llm, cost: tokens, estimate: 2000, limit: 10000/hour";

fn tokens(more: &str) -> Harness {
    Harness::new(&format!("{TOKENS}{more}}}"))
}

fn cost(amount: u64) -> Settlement {
    Settlement::new().cost("tokens", amount)
}

#[test]
fn an_estimate_settles_once_at_the_true_cost() {
    for algorithm in ALGORITHMS.into_iter().filter(|&algorithm| algorithm != "leaky_bucket") {
        let harness = tokens(&format!(", algorithm: {algorithm}"));
        let ticket = harness.ticket("");
        assert_eq!(harness.peek_remaining("tokens=0"), 8000);
        assert_eq!([harness.settle(&ticket, cost(812)), harness.settle(&ticket, cost(1))], [true, false]);
        assert_eq!(harness.peek_remaining("tokens=0"), 9188, "{algorithm}");
        assert_eq!(harness.check("tokens=5").ticket, None);
    }
}

#[test]
fn an_overrun_becomes_debt() {
    let harness = tokens("");
    assert!(harness.settle(&harness.ticket(""), cost(20_000)));
    assert_eq!(harness.check("").retry_after_ms, Some(4_320_000));
}

#[test]
fn a_ticket_that_has_expired_keeps_its_estimate() {
    let harness = Harness::new("{ticket_ttl: 1m, rules: [{estimate: 7, limit: 10/day}]}");
    let ticket = harness.ticket("");
    assert!(!harness.at(60.0).settle(&ticket, Settlement::new().cost("cost", 1)));
    assert_eq!(harness.peek_remaining("cost=0"), 3);
}

#[test]
fn a_refund_makes_no_room_in_a_later_window() {
    let harness = Harness::rule("algorithm: fixed_window, estimate: 7, limit: 10/minute");
    let ticket = harness.ticket("");
    assert!(harness.at(60.0).allows("cost=10") && harness.settle(&ticket, Settlement::new().cost("cost", 0)));
    assert!(!harness.allows("cost=1"));
}

#[test]
fn freeing_a_slot_leaves_the_cost_open() {
    let harness = tokens(", concurrency: 1");
    let ticket = harness.ticket("");
    assert!(!harness.allows("tokens=0"));
    assert!(harness.settle(&ticket, Settlement::new().status(200)));
    assert_eq!(harness.peek_remaining("tokens=0"), 8000);
    assert!(harness.settle(&ticket, cost(500)));
    assert_eq!(harness.check("tokens=0").limits[0].remaining, 9500);
}

#[test]
fn a_bad_settlement_is_an_error_and_leaves_the_ticket_open() {
    let harness = tokens("");
    let ticket = harness.ticket("");
    let error = |ticket: &str, settlement| harness.limiter.settle(ticket, &settlement).wait().unwrap_err().to_string();
    assert!(error(&ticket, Settlement::new().cost("token", 1)).contains("\"token\""));
    for ticket in ["", "é".repeat(17).as_str(), &ticket[..32], &format!("{ticket}ffffff")] {
        assert!(error(ticket, cost(1)).contains("not a ticket"));
    }
    for body in [r#"{"tokens": -1}"#, r#"{"tokens": 1.5}"#, r#"{"status": 7}"#, r#"{"success": "yes"}"#] {
        assert!(serde_json::from_str::<Settlement>(body).unwrap_err().to_string().contains("must be"), "{body}");
    }
    assert!(
        harness.settle(&ticket, serde_json::from_str(r#"{"ticket": "x", "tokens": 5.0, "status": null}"#).unwrap())
    );
    assert_eq!(harness.peek_remaining("tokens=0"), 9995);
}

#[test]
fn renewing_keeps_a_slot_past_the_life_of_a_ticket() {
    let harness = Harness::new("{ticket_ttl: 1m, rules: [{concurrency: 1, slot_timeout: 10s}]}");
    let (ticket, renew) = (harness.ticket(""), |ticket: &str| harness.limiter.renew(ticket).wait().unwrap());
    for step in 1..30 {
        assert!(!harness.at(f64::from(step) * 9.0).allows("") && renew(&ticket));
    }
    assert!(harness.settle(&ticket, Settlement::new()) && !renew(&ticket));
    let lapsed = harness.ticket("");
    harness.pass(10_000);
    assert!(!renew(&lapsed) && harness.allows(""));
}

#[test]
fn parallel_attempts_cannot_slip_past_count() {
    let harness = Harness::rule("algorithm: sliding_log, limit: 3/15m, count: [401, 403]");
    let tickets = [(); 3].map(|()| harness.ticket(""));
    assert!(!harness.allows(""));
    for (ticket, status) in tickets.iter().zip([401, 200, 500]) {
        assert!(harness.settle(ticket, Settlement::new().status(status)));
    }
    assert_eq!(harness.peek_remaining("cost=0"), 2);
    harness.settle(&harness.ticket(""), Settlement::new().status(200).success(false));
    assert_eq!(harness.peek_remaining("cost=0"), 1);
}

#[test]
fn a_success_can_clear_the_key() {
    for algorithm in ALGORITHMS {
        let harness =
            Harness::rule(&format!("algorithm: {algorithm}, limit: 5/10s, count: failures, clear_on_success: true"));
        for success in [false, false, false, true] {
            harness.settle(&harness.ticket(""), Settlement::new().success(success));
        }
        assert_eq!(harness.peek_remaining("cost=0"), 5, "{algorithm}");
    }
}

#[test]
fn a_hold_renews_its_slot_and_frees_it_when_dropped() {
    let harness = Harness::rule("concurrency: 1, slot_timeout: 10s");
    let hold = harness.hold("");
    assert!((1..30).all(|step| !harness.at(f64::from(step) * 4.0).allows("")));
    drop(hold);
    assert!(harness.limiter.peek(&request("")).wait().unwrap().allowed && harness.allows(""));
}

#[test]
fn a_held_cost_is_settled_by_whoever_learns_it_first() {
    let harness = tokens("");
    for by_ticket_first in [true, false] {
        let admission = harness.limiter.admit(&request("")).wait().unwrap();
        let (ticket, hold) = (admission.decision.ticket.unwrap(), admission.hold.unwrap());
        assert!(hold.open_costs().eq(["tokens"]));
        hold.report(&Settlement::new().status(200));
        assert!(!by_ticket_first || harness.settle(&ticket, cost(100)));
        hold.report(&cost(100));
        assert!(!harness.settle(&ticket, cost(100)));
    }
    assert_eq!(harness.peek_remaining("tokens=0"), 9800);
}

#[test]
fn a_body_is_paced_at_its_rate_and_charged_once() {
    for algorithm in ALGORITHMS {
        let harness =
            Harness::rule(&format!("algorithm: {algorithm}, cost: response_bytes, estimate: 500, limit: 1 MB/s"));
        let (hold, mut left) = (harness.hold(""), 50_000_000);
        assert!(hold.paces(Direction::Download) && !hold.paces(Direction::Upload));
        while left > 0 {
            let pace = hold.pace(Direction::Download, left).wait().unwrap();
            harness.clock.advance(pace.wait);
            left -= pace.bytes;
        }
        let seconds = (harness.clock.now() - crate::support::START) as f64 / 1e6;
        assert!((48.9..52.0).contains(&seconds), "{algorithm}: {seconds}");
    }
}

#[test]
fn a_quota_of_bytes_lets_a_download_finish_and_refuses_the_next() {
    let harness = Harness::rule("cost: response_bytes, limit: 1 MB/day");
    assert_eq!(harness.hold("").pace(Direction::Download, 3_000_000).wait().unwrap().bytes, 3_000_000);
    assert_eq!(harness.check("").retry_after_ms, Some(86_400_000));
}
