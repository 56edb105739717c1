use weirgate::{Decision, Policy, Request, Settlement};

use crate::support::*;

fn login() -> Harness {
    Harness::of(Policy::load(weirgate_testkit::in_repository("examples/policies/login.yaml")).unwrap())
}

fn typing(account: &str) -> Request<'_> {
    request("method=POST path=/login").with("ip", std::net::Ipv4Addr::from(fastrand::u32(..))).with("account", account)
}

fn attempt(harness: &Harness, account: &str, status: u16) -> bool {
    let Decision { allowed, ticket, .. } = harness.limiter.check(&typing(account)).wait().unwrap();
    assert_eq!(ticket.is_some_and(|ticket| harness.settle(&ticket, Settlement::new().status(status))), allowed);
    allowed
}

fn guesses_left(harness: &Harness, account: &str) -> usize {
    (0..10).filter(|_| attempt(harness, account, 401)).count()
}

#[test]
fn guesses_at_every_spelling_of_an_account_count_together() {
    for spellings in [
        ["ann@example.com", "Ann@example.com", "ann@example.com ", "\u{a0}ANN@EXAMPLE.COM\r\n", "ａｎｎ@example.com"],
        ["zoë", "zoe\u{308}", "ZOË", "ZOE\u{308}", "\tzoë\u{3000}"],
        ["straße", "STRASSE", "Straẞe", "ſtrasse", "strasse\0"],
        ["mike", "MİKE", "mıke", "Mi\u{212a}e", "\u{feff}mike"],
    ] {
        let harness = login();
        assert_eq!(spellings.map(|account| attempt(&harness, account, 401)), [true; 5]);
        assert_eq!(spellings.map(|account| attempt(&harness, account, 401)), [false; 5]);
        assert!(attempt(&harness, "zoe", 401));
    }
}

#[test]
fn other_rules_tell_spellings_apart() {
    let harness = Harness::new("attributes: [account]\nrules: [{key: account, limit: 1/hour}]");
    assert!(harness.allows("account=ann") && harness.allows("account=Ann"));
}

#[test]
fn a_success_clears_the_failures_of_its_own_spelling() {
    let harness = login();
    assert_eq!([401, 401, 401, 200].map(|status| attempt(&harness, "Ann", status)), [true; 4]);
    assert_eq!(guesses_left(&harness, "Ann"), 5);
}

#[test]
fn one_persons_success_does_not_clear_anothers_failures() {
    for (victim, other) in [("ann", "Ann"), ("Ann", "ann")] {
        let harness = login();
        assert!((0..3).all(|_| attempt(&harness, victim, 401)) && attempt(&harness, other, 200));
        assert_eq!(guesses_left(&harness, victim), 2);
    }
}

#[test]
fn nor_does_a_success_that_began_before_them() {
    let harness = login();
    let slow = harness.limiter.admit(&typing("Ann")).wait().unwrap().hold.unwrap();
    assert!((0..3).all(|_| attempt(&harness, "ann", 401)));
    slow.report(&Settlement::new().status(200));
    assert_eq!(guesses_left(&harness, "ann"), 2);
}

#[test]
fn an_override_and_a_reset_fit_every_spelling() {
    let harness = Harness::new(
        "attributes: [account]\nrules: [{key: account, limit: 1/hour, count: failures, overrides: {Ann: 3x}}]",
    );
    assert_eq!(harness.admits(5, "account=ANN"), 3);
    harness.limiter.reset(&request("account=aNn"), None).wait().unwrap();
    assert_eq!(harness.admits(5, "account=ann"), 3);
}
