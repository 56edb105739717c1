//! Callers that cannot wait as long as Redis takes.

use weirgate::{
    Algorithm, Counter, Decision, Fallback, Group, MILLISECOND, Plan, Refusal,
    store::{self, Store},
};

use crate::support::*;

fn hurried(counter: Counter, fallback: Fallback) -> Plan {
    let mut plan = Plan::new();
    let id = plan.counter(Counter { holder: fastrand::u64(..), ..counter });
    plan.group(Group { fallback, ..Group::new("rule") }).option().charge(id, 1);
    plan.patience = Some(MILLISECOND);
    plan
}

/// Decides plans whose replies all come after the last of them has been answered.
fn decide_late(fleet: &Fleet, index: usize, plans: impl IntoIterator<Item = Plan>) -> Vec<Decision> {
    fleet.relays[index].hold_replies(true);
    let decisions = plans.into_iter().map(|plan| fleet.nodes[index].decide(&plan)).collect();
    fleet.relays[index].hold_replies(false);
    // The first round reads the replies, and the second waits for the corrections.
    (0..2).for_each(|_| fleet.nodes[index].maintain());
    decisions
}

fn admitted_late(fleet: &Fleet, index: usize, counter: Counter, tries: usize) -> usize {
    let decisions = decide_late(fleet, index, (0..tries).map(|_| hurried(counter, Fallback::Local)));
    decisions.iter().filter(|decision| decision.allowed).count()
}

#[test]
fn a_new_client_gets_its_whole_limit_and_an_exhausted_one_no_more() {
    let fleet = Fleet::of(2);
    for algorithm in Algorithm::ALL {
        let counter = counter("late", algorithm, "40/365d");
        assert_eq!((0..25).map(|_| admitted_late(&fleet, 0, counter, 2)).sum::<usize>(), 40, "{algorithm:?}");
        assert_eq!(fleet.remaining(counter), 0);
        // The other node admits the one request from which it learns.
        assert_eq!((0..5).map(|_| admitted_late(&fleet, 1, counter, 1)).sum::<usize>(), 1, "{algorithm:?}");
    }
    let status = fleet.nodes[0].status();
    assert!(status.late >= 6 * 40 && status.errors == 0 && status.outage.is_none(), "{status:?}");
}

#[test]
fn a_request_that_this_node_refused_is_not_charged() {
    let fleet = Fleet::of(2);
    for algorithm in Algorithm::ALL {
        let counter = counter("refused", algorithm, "20/365d");
        assert_eq!((admitted_late(&fleet, 0, counter, 15), fleet.remaining(counter)), (10, 10), "{algorithm:?}");
    }
}

#[test]
fn a_request_that_only_this_node_admitted_is_charged() {
    let (fleet, spent, other) = (Fleet::of(2), bucket("spent", "10/365d"), bucket("other", "100/365d"));
    assert_eq!(fleet.nodes[1].admitted(spent, 10), 10);
    let mut both = plan(&[spent, other], 1);
    both.patience = Some(MILLISECOND);
    assert!(decide_late(&fleet, 0, [both.clone(), both]).iter().all(|decision| decision.allowed));
    assert_eq!(fleet.remaining(other), 98);
}

#[test]
fn rules_that_allow_or_deny_are_charged_for_what_they_admit() {
    let (fleet, [open, shut]) = (Fleet::of(1), ["open", "shut"].map(|name| bucket(name, "10/365d")));
    let decisions = decide_late(&fleet, 0, [hurried(open, Fallback::Allow), hurried(shut, Fallback::Deny)]);
    assert_eq!([decisions[0].refusal, decisions[1].refusal], [None, Some(Refusal::Unavailable)]);
    assert_eq!([open, shut].map(|counter| fleet.remaining(counter)), [9, 10]);
}

#[test]
fn a_late_call_that_never_arrives_is_charged_on_recovery() {
    let (fleet, counter) = (Fleet::of(1), bucket("lost", "10/365d"));
    fleet.relays[0].hold_calls(true);
    assert!((0..3).all(|_| fleet.nodes[0].decide(&hurried(counter, Fallback::Local)).allowed));
    fleet.cut();
    fleet.relays[0].hold_calls(false);
    fleet.reconnect();
    fleet.tick();
    assert_eq!(fleet.remaining(counter), 7);
}

#[test]
fn the_log_says_once_that_calls_are_late() {
    if let Some(log) = in_own_process() {
        return assert_eq!(log.matches("calls are late").count(), 1, "{log}");
    }
    tracing_subscriber::fmt().init();
    let fleet = Fleet::of(1);
    let node: &dyn Store = &*fleet.nodes[0];
    assert_eq!(admitted_late(&fleet, 0, bucket("logged", "10/365d"), 5), 5);
    assert_eq!(node.status(), store::StoreStatus { late: 5, ..node.status() });
}
