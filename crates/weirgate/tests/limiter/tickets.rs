//! What a ticket is made of, and what it leaves in the store.

use weirgate::Settlement;

use crate::support::{ALGORITHMS, Harness, request};

const POLICY: &str = "
attributes: [tokens]
reputation: {statuses: {401: 5}, ban_at: 100}
rules:
  - {name: llm, cost: tokens, estimate: 2000, limit: [10000/hour, 50000/month], concurrency: 5}
  - {name: login, key: ip, limit: 5/15m, count: failures}
";

#[test]
fn a_ticket_fits_a_header_and_holds_no_text_of_the_client() {
    use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

    let short = Harness::rule("estimate: 2000, limit: 200000/minute").ticket("user=ann");
    let long = Harness::new(POLICY).ticket("user=annabelle ip=192.0.2.1");
    assert!(short.len() <= 110 && long.len() <= 380, "{} {}", short.len(), long.len());
    assert!(long.starts_with(|first: char| first.is_ascii_alphabetic()));
    let bytes = URL_SAFE_NO_PAD.decode(long).unwrap();
    for text in [&b"annabelle"[..], b"192.0.2.1", &[192, 0, 2, 1]] {
        assert!(bytes.windows(text.len()).all(|window| window != text));
    }
}

#[test]
fn a_ticket_is_in_no_limit_and_no_metric() {
    let harness = Harness::new(POLICY);
    let decision = harness.check("user=ann ip=192.0.2.1");
    assert!(decision.limits.iter().map(|limit| limit.rule).eq(["llm", "llm", "llm", "login"]));
    assert!(harness.settle(&decision.ticket.unwrap(), Settlement::new().status(401).cost("tokens", 1)));
    assert!(!harness.limiter.metrics().contains("ticket"));
}

#[test]
fn a_settled_or_refused_ticket_leaves_nothing_in_the_store() {
    let harness = Harness::rule("estimate: 2, limit: 1000/hour");
    for _ in 0..1000 {
        harness.check("").ticket.inspect(|ticket| assert!(harness.settle(ticket, Settlement::new().cost("cost", 2))));
    }
    assert_eq!(harness.keys(), 1);
}

#[test]
fn a_flood_of_unsettled_tickets_stays_within_the_cap_and_forgives_no_one() {
    let harness = Harness::new("{max_memory: 1 MB, rules: [{estimate: 1, limit: 1000000/month}]}");
    assert!((0..200).all(|user| harness.allows(&format!("user={user} cost=7"))));
    assert_eq!(harness.admits(100_000, "user=flood"), 100_000);
    assert!(harness.limiter.store().status().bytes.unwrap() <= 1_000_000);
    assert!((0..200).all(|user| harness.peek_remaining(&format!("user={user} cost=0")) == 999_993));
    assert!(harness.settle(&harness.ticket("user=ann"), Settlement::new().cost("cost", 5)));
}

#[test]
fn a_ticket_corrects_the_option_that_was_taken() {
    let harness = Harness::rule("limit: 10/hour, degrade: 10, estimate: 8");
    let [first, second] = [(); 2].map(|()| harness.check(""));
    assert!(second.degraded && harness.settle(&second.ticket.unwrap(), Settlement::new().cost("cost", 0)));
    assert!(harness.check("cost=10").degraded);
    assert!(harness.settle(&first.ticket.unwrap(), Settlement::new().cost("cost", 0)));
    assert_eq!(harness.peek_remaining("cost=0"), 10);
}

#[test]
fn a_success_without_clearing_gets_only_its_own_charge_back() {
    let harness = Harness::rule("limit: 5/15m, count: failures, clear_on_success: true");
    assert!(harness.settle(&harness.ticket(""), Settlement::new().status(401)));
    assert!(harness.settle(&harness.ticket(""), Settlement::new().status(200).without_clearing()));
    assert_eq!(harness.peek_remaining("cost=0"), 4);
}

#[test]
fn a_provisional_admission_is_kept_or_given_back_whole() {
    for algorithm in ALGORITHMS {
        let harness = Harness::new(&format!(
            "rules: [{{name: a, algorithm: {algorithm}, limit: 9/10s, concurrency: 1}},
                     {{name: b, limit: 9/hour, count: failures, clear_on_success: true}}]"
        ));
        let admit = || harness.limiter.admit_provisional(&request("cost=2")).wait().unwrap().hold.unwrap();
        let remaining = || harness.limiter.peek(&request("cost=0")).wait().unwrap().limits;
        admit().report(&Settlement::new().status(401));
        let before = remaining();
        assert!(before.iter().all(|limit| limit.remaining < 9), "{algorithm}");
        admit().cancel();
        assert_eq!(remaining(), before, "{algorithm}");
    }
}
