//! An answer says what was understood, and what has come of it.

use std::time::Duration;

use weirgate::{Adjustment, Expiry, Interpretation, Limiter, MILLISECOND, ResultingLimit, SECOND, Target};

use crate::{START, check, limiter, request};

const POLICY: &str = "
attributes: [org]
rules:
  - {name: api, limit: 10/hour, tiers: {premium: 3x, trial: 0.5x}}
  - {name: orgs, match: {org: '*'}, key: org, limit: 50/second}
  - {name: site, key: global, limit: 1000/minute}
";

fn summary(Interpretation { read_as, matched, left_out, .. }: &Interpretation) -> (&str, bool, Vec<&str>) {
    (read_as, *matched, left_out.iter().map(|it| it.rule).collect())
}

#[test]
fn a_reset_says_whether_there_was_anything_to_reset() {
    let limiter = limiter(POLICY);
    check(&limiter, "user=ann org=acme", 1);
    let reset = |name| limiter.reset(name, None).wait().unwrap();
    let anne = reset("anne");
    assert_eq!(
        (summary(&anne.interpretation), anne.reset[0].was_used),
        (("user=anne", false, vec!["orgs", "site"]), false)
    );
    assert_eq!(anne.interpretation.notes, ["That matches nothing: user=anne has no counter in use."]);
    assert!(reset("acme").interpretation.notes[1].contains("org=acme"));
    let ann = reset("ann");
    assert_eq!((ann.interpretation.matched, ann.reset[0].was_used, ann.interpretation.notes.len()), (true, true, 0));
    assert!(!reset("ann").interpretation.matched);
}

#[test]
fn a_ban_of_an_organisations_name_says_what_was_probably_meant() {
    let limiter = limiter(POLICY);
    check(&limiter, "user=ann org=acme ip=192.0.2.1", 1);
    // Its counter has recovered, so only the top list remembers it.
    limiter.clock().advance(Duration::from_secs(5));
    let ban = |target: Target<'_>| limiter.ban_target(target, None).wait().unwrap().interpretation;
    let acme = ban("acme".into());
    assert_eq!(summary(&acme), ("user=acme", false, vec!["orgs", "site"]));
    assert_eq!(acme.notes[1], "There is a client org=acme. If you meant that one, name it so.");
    assert_eq!(summary(&ban((&request("org=acme")).into())), ("org=acme", true, vec!["api", "site"]));

    check(&limiter, "ip=198.51.100.7", 1);
    assert_eq!(["198.51.100.0/24", "198.51.101.0/24"].map(|range| ban(range.into()).matched), [true, false]);
}

fn set(limiter: &Limiter, pairs: &str, limit: &str) -> (String, Vec<String>) {
    check(limiter, pairs, 1);
    let answer = limiter.override_target("api", &request(pairs), Adjustment::parse(&[limit]).unwrap(), None);
    let answer = answer.wait().unwrap();
    let rates = |limits: &[ResultingLimit]| limits.iter().map(|it| &*it.rate).collect::<Vec<_>>().join(" and ");
    let decided: Vec<_> =
        check(limiter, pairs, 1).limits.iter().filter(|it| it.rule == "api").map(|it| it.limit).collect();
    assert_eq!(answer.limits.iter().map(|it| it.limit).collect::<Vec<_>>(), decided);
    (format!("{} -> {}", rates(&answer.before), rates(&answer.limits)), answer.interpretation.notes)
}

#[test]
fn an_override_gives_the_limits_that_result() {
    let limiter = limiter(POLICY);
    let (limits, notes) = set(&limiter, "user=ann tier=free", "5000/minute");
    assert_eq!(limits, "10/hour -> 10/hour and 5000/minute");
    assert!(notes[0].starts_with("The rule's 10/hour still applies"), "{notes:?}");

    let (limits, notes) = set(&limiter, "user=bob tier=premium", "2x");
    assert_eq!((&*limits, &*notes[0]), ("30/hour -> 20/hour", "That is less than it had: 30/hour falls to 20/hour."));

    let unseen = limiter.override_target("api", "cy", Adjustment::parse(&["2x"]).unwrap(), None).wait().unwrap();
    let notes = unseen.interpretation.notes;
    assert!(notes[1].ends_with("lowers the limit of a client in premium (3x)."), "{notes:?}");
    assert_eq!(set(&limiter, "user=cy", "40/hour"), ("20/hour -> 40/hour".into(), vec![]));
    assert_eq!(set(&limiter, "user=cy", "unlimited"), ("40/hour -> ".into(), vec![]));
}

#[test]
fn an_inspection_says_which_limit_refused_and_when_a_retry_passes() {
    for (algorithm, cost) in
        [("token_bucket", 1), ("token_bucket", 5), ("sliding_log", 5), ("sliding_window", 1), ("fixed_window", 1)]
    {
        let limiter = limiter(&format!("rules: [{{name: api, algorithm: {algorithm}, limit: [20/minute, 999/hour]}}]"));
        let pairs = format!("user=eve cost={cost}");
        check(&limiter, &pairs, 1);
        limiter.clock().advance(Duration::from_secs(1));
        let refused = check(&limiter, &pairs, 20 / cost + 2);
        let inspection = limiter.inspect("eve", None).wait().unwrap();
        let (rule, refusal) = (&inspection.rules[0], &inspection.refusals[0]);
        assert_eq!(rule.retry_after_ms, refused.retry_after_ms, "{algorithm}");
        let limits: Vec<_> = rule.limits.iter().map(|it| (it.retry_after_ms, it.last_refused_ms)).collect();
        assert_eq!(limits, [(refused.retry_after_ms, Some(START / 1000 + 1000)), (Some(0), None)], "{algorithm}");
        assert_eq!((refusal.count, refusal.limit.as_deref()), (3, Some("api:minute")));

        limiter.clock().advance(Duration::from_millis(refused.retry_after_ms.unwrap()));
        let rule = limiter.inspect("eve", None).wait().unwrap().rules.remove(0);
        assert_eq!((rule.retry_after_ms, rule.limits[0].last_refused_ms.is_some()), (Some(0), true), "{algorithm}");
        assert!(check(&limiter, &pairs, 1).allowed);
    }
}

#[test]
fn an_oversized_request_does_not_hide_the_room_that_others_have() {
    for setting in ["algorithm: token_bucket", "algorithm: sliding_log", "algorithm: fixed_window", "shadow: true"] {
        let limiter = limiter(&format!("rules: [{{name: api, {setting}, limit: [20/minute, 999/hour]}}]"));
        let inspect = || limiter.inspect("eve", None).wait().unwrap().rules.remove(0);
        check(&limiter, "user=eve cost=21", 1);
        let rule = inspect();
        let limits: Vec<_> = rule.limits.iter().map(|it| (it.retry_after_ms, it.oversized_cost)).collect();
        assert_eq!(
            (rule.retry_after_ms, &limits[..]),
            (Some(0), &[(Some(0), Some(21)), (Some(0), None)][..]),
            "{setting}"
        );

        check(&limiter, "user=eve cost=20", 1);
        let next = limiter.peek(&request("user=eve")).wait().unwrap();
        assert_eq!(inspect().limits[0].retry_after_ms, next.limits[0].retry_after_ms, "{setting}");
    }
}

#[test]
fn a_rule_has_room_while_any_of_its_options_has() {
    let limiter =
        limiter("rules: [{name: api, limit: 1/hour, degrade: 1}, {name: shut, match: {path: /x}, limit: 0/hour}]");
    check(&limiter, "user=ann", 1);
    let rules = limiter.inspect("ann", None).wait().unwrap().rules;
    assert_eq!((rules[0].limits[0].retry_after_ms, rules[0].retry_after_ms), (Some(3_600_000), Some(0)));
    assert_eq!(rules[1].retry_after_ms, None);
}

#[test]
fn a_removal_can_be_undone_from_its_answer() {
    let limiter = limiter("rules: [{name: api, key: header.x-api-key, limit: 10/hour}]");
    let (client, limit) = (request("header.x-api-key=s3cret"), || Adjustment::parse(&["2x"]).unwrap());
    let ban = limiter.ban_target(&client, Some(60 * SECOND)).wait().unwrap().ban;
    let set = limiter.override_target("api", &client, limit(), None).wait().unwrap().set;
    limiter.clock().advance(Duration::from_secs(7));
    let by_pseudonym = || Target::Pseudonym(ban.client);
    assert_eq!(limiter.unban_target(by_pseudonym()).wait().unwrap().lifted, std::slice::from_ref(&ban));
    assert_eq!(limiter.clear_target("api", by_pseudonym()).wait().unwrap().cleared.as_ref(), Some(&set));
    assert!(!limiter.unban_target(by_pseudonym()).wait().unwrap().interpretation.matched);

    limiter.ban_target(by_pseudonym(), Expiry::At(ban.expires_ms.unwrap() * MILLISECOND)).wait().unwrap();
    limiter.override_target("api", by_pseudonym(), limit(), None).wait().unwrap();
    assert_eq!((limiter.bans(), limiter.overrides()), (vec![ban], vec![set]));
}

#[test]
fn a_refund_gives_back_requests_and_leaves_slots_and_bytes() {
    let limiter = limiter(
        "rules:
  - {name: api, limit: [10/hour, 99/month], concurrency: 9}
  - {name: upload, cost: request_bytes, limit: 1 kB/hour}",
    );
    check(&limiter, "user=ann request_bytes=100", 4);
    let left = || {
        let rules = limiter.inspect("ann", None).wait().unwrap().rules;
        rules.iter().flat_map(|rule| &rule.limits).map(|limit| limit.remaining).collect::<Vec<_>>()
    };
    let answer = limiter.refund("ann", 3, None).wait().unwrap();
    assert_eq!((summary(&answer.interpretation), left()), (("user=ann", true, vec!["upload"]), vec![9, 98, 5, 600]));
    limiter.refund("ann", 50, None).wait().unwrap();
    limiter.refund("ann", 50, Some("upload")).wait().unwrap();
    assert_eq!(left(), [10, 99, 5, 650]);
}

#[test]
fn a_reset_ends_a_pause() {
    let limiter = limiter("rules: [{limit: 10/second}]");
    limiter.pause("ann", Duration::from_secs(60)).wait().unwrap();
    let passes = || limiter.wait_blocking("ann", 1, Duration::ZERO).unwrap().allowed;
    assert!(!passes());
    limiter.reset("ann", None).wait().unwrap();
    assert!(passes());
}

#[test]
fn the_load_says_what_it_follows() {
    let sources = |setting| limiter(&format!("{{load_source: {setting}, rules: [{{limit: 1/s}}]}}")).load().sources();
    assert_eq!(sources("[upstream, reported]"), ["upstream", "reported"]);
    let limiter = limiter(POLICY);
    assert_eq!(limiter.load().sources(), ["cpu"]);
    limiter.load().report(0.5);
    assert_eq!(limiter.load().sources(), ["reported"]);
}

#[test]
fn a_customers_tier_need_not_be_given_for_the_answers_to_be_true() {
    let limiter = limiter(POLICY);
    let refused = check(&limiter, "user=ann tier=premium", 31);
    assert_eq!(limiter.inspect("ann", None).wait().unwrap().rules[0].retry_after_ms, refused.retry_after_ms);
    let answer = limiter.override_target("api", "ann", Adjustment::parse(&["2x"]).unwrap(), None).wait().unwrap();
    assert_eq!(answer.interpretation.notes, ["That is less than it had: 30/hour falls to 20/hour."]);
}

#[test]
fn an_override_under_a_key_of_several_attributes_is_matched_with_the_top_clients() {
    let limiter = limiter("{attributes: [org], rules: [{name: api, key: [org, path], limit: 1/hour}]}");
    check(&limiter, "org=acme path=/a", 1);
    let matched =
        |org| limiter.override_target("api", org, Adjustment::Unlimited, None).wait().unwrap().interpretation.matched;
    assert_eq!(["acme", "acm"].map(matched), [true, false]);
}

#[test]
fn a_ban_by_what_no_rule_counts_does_not_claim_to_match_nothing() {
    let limiter = limiter(POLICY);
    check(&limiter, "user=ann tier=premium", 1);
    let notes = limiter.ban_target(&request("tier=premium"), None).wait().unwrap().interpretation.notes;
    let note =
        "No rule counts by tier, so it is not known how many requests have tier=premium. All that do are refused.";
    assert_eq!((notes, check(&limiter, "user=ann tier=premium", 1).status()), (vec![note.to_owned()], 403));
    assert!(limiter.ban_target("203.0.113.9,", None).wait().is_err());
}
