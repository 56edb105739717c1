//! Banning anything that a list shows, and finding it in the list of bans.

use std::time::Duration;

use weirgate::{Adjustment, Client, Counter, Expiry, Group, Label, Limit, ListQuery, Plan, Policy, SECOND, Target};

use crate::{check, limiter, request};

const POLICY: &str = "
attributes: [org, team, account]
rules:
  - {name: orgs, key: [org, ip], limit: 99/hour}
  - {name: files, match: {path: '/files/{id}'}, key: [user, path.id], limit: 99/hour}
  - {name: login, match: {path: /login}, key: account, count: failures, limit: 99/hour}
";

#[test]
fn a_ban_covers_whoever_has_its_attributes_and_no_one_else() {
    for (ban, covered, spared) in [
        ("org=acme", "org=acme user=ann", "user=acme team=acme"),
        ("team=red", "team=red user=ann", "org=red"),
        ("ip=192.0.2.1 org=acme", "org=acme ip=192.0.2.1 user=ann", "org=acme ip=192.0.2.2"),
        ("user=ann ip=192.0.2.1", "user=ann ip=192.0.2.1", "user=ann ip=192.0.2.2"),
        ("user=ann tier=premium", "user=ann", "user=bob tier=premium"),
        ("user=ann path.id=7", "user=ann path=/files/7", "user=ann path=/files/8"),
        ("account=Eve", "account=EVE", "account=ann"),
        ("ip=192.0.2.77/24", "ip=192.0.2.1 user=ann", "ip=192.0.3.1"),
        ("ip=192.0.2.0/24", "ip=64:ff9b::192.0.2.1", "ip=2001:db8::1"),
        ("ip=2001:db8::/32", "ip=2001:db8:ffff::1", "ip=2001:db9::1"),
        ("ip=2001:db8::/56", "ip=2001:db8::1", "ip=2001:db8:0:100::1"),
        ("ip=2001:db8::/64", "ip=2001:db8::1", "ip=2001:db8:0:1::1"),
    ] {
        let limiter = limiter(POLICY);
        let statuses = || [covered, spared].map(|pairs| check(&limiter, pairs, 1).status());
        limiter.ban_target(&request(ban), None).wait().unwrap();
        assert_eq!(statuses(), [403, 200], "{ban}");
        assert_eq!(limiter.explain(&request(covered)).wait().unwrap().state.bans, limiter.bans(), "{ban}");
        limiter.replace(Policy::parse(&POLICY.replace("99", "98")).unwrap()).unwrap();
        assert_eq!(statuses(), [403, 200], "{ban}");
        assert_eq!(limiter.unban_target(&request(ban)).wait().unwrap().lifted.len(), 1, "{ban}");
        assert_eq!((statuses(), limiter.bans()), ([200, 200], vec![]), "{ban}");
    }
}

#[test]
fn every_row_of_the_top_list_can_be_banned() {
    let pairs = "user=ann org=acme ip=192.0.2.1 path=/files/7";
    for kind in ["org, ip", "user, path.id"] {
        let limiter = limiter(POLICY);
        check(&limiter, pairs, 1);
        let row = limiter.top_clients().by_use.into_iter().find(|row| row.kind == kind).unwrap();
        let ban = limiter.ban_target(Target::Pseudonym(row.client), Some(SECOND)).wait().unwrap().ban;
        assert_eq!((ban.client, ban.name, ban.kind), (row.client, row.name, row.kind));
        assert_eq!(
            [pairs, "user=ann org=acme ip=192.0.2.2 path=/files/8"].map(|it| check(&limiter, it, 1).status()),
            [403, 200]
        );
        limiter.clock().advance(Duration::from_secs(1));
        assert_eq!(check(&limiter, pairs, 1).status(), 200);
    }
}

#[test]
fn the_client_of_a_callers_own_plan_can_be_banned() {
    let limiter = limiter(POLICY);
    let status = |key| {
        let (mut plan, limit) = (Plan::new(), Limit::new(weirgate::Algorithm::TokenBucket, "9/hour".parse().unwrap()));
        plan.require(Group::new("own"), Counter::new(key, limit, &Label::DEFAULT), 1);
        limiter.check_plan(plan).wait().unwrap().status()
    };
    status(1);
    limiter.ban_target(Target::Pseudonym(limiter.top_clients().by_use[0].client), None).wait().unwrap();
    assert_eq!([status(1), status(2)], [403, 200]);
}

#[test]
fn a_ban_that_could_never_apply_is_refused() {
    let limiter = limiter(POLICY);
    let error = |target: Target<'_>| limiter.ban_target(target, None).wait().unwrap_err().to_string();
    assert!(error((&request("orgg=acme")).into()).contains("org"));
    assert!(error((&request("header.x-org=acme")).into()).starts_with("a ban can only go by what the policy reads"));
    assert!(error((&request("ip=10.0.0.0/8 user=ann")).into()).contains("stands alone"));
    assert_eq!(error("".into()), "that names no client");
    for text in ["203.0.113.999", "203.0.113", "10.0.0.0/33", "10.0.0.*", "2001:db8::g"] {
        assert!(error(text.into()).contains(&format!("read as user={text} it matches nothing")), "{text}");
    }
    assert!(limiter.ban_target("ann", Expiry::At(1)).wait().is_err());
    assert_eq!(limiter.bans(), []);
}

#[test]
fn an_unban_says_what_still_covers_the_client() {
    let limiter = limiter(POLICY);
    for target in ["192.0.2.0/24", "192.0.2.1"] {
        limiter.ban_target(target, None).wait().unwrap();
    }
    let answer = limiter.unban_target("192.0.2.1").wait().unwrap();
    assert_eq!(answer.interpretation.notes, ["The ban of 192.0.2.0/24 (range) still covers it."]);
    assert_eq!((answer.lifted.len(), check(&limiter, "ip=192.0.2.1", 1).status()), (1, 403));
}

#[test]
fn a_shorter_ban_replaces_one_that_was_made_without_a_name() {
    let limiter = limiter("{client_names: false, rules: [{limit: 9/s}]}");
    check(&limiter, "ip=192.0.2.1", 1);
    limiter.ban_target(Target::Pseudonym(limiter.top_clients().by_use[0].client), None).wait().unwrap();
    assert_eq!((limiter.bans().len(), check(&limiter, "ip=192.0.2.1", 1).status()), (1, 403));
    let answer = limiter.ban_target("192.0.2.1", Some(SECOND)).wait().unwrap();
    assert_eq!((answer.replaced.unwrap().expires_ms, limiter.bans()), (None, vec![answer.ban]));
}

#[test]
fn bans_and_overrides_come_in_pages_and_follow_each_change() {
    let limiter = limiter("rules: [{name: api, limit: 9/s}]");
    assert_eq!((limiter.bans(), limiter.overrides()), (vec![], vec![]));
    for number in 1..=130 {
        let (user, length) = (format!("User-{number:03}"), (131 - number) * SECOND);
        limiter.ban(Client::User(&user), length).wait().unwrap();
        limiter.set_override("api", &user, Adjustment::Unlimited, Some(length)).wait().unwrap();
    }
    let page = |search, offset| {
        let query = ListQuery { search, offset, limit: 100 };
        let (bans, overrides) = (limiter.find_bans(query), limiter.find_overrides(query));
        assert!(bans.rows.iter().map(|row| &row.name).eq(overrides.rows.iter().map(|row| &row.name)));
        (
            bans.rows.first().and_then(|row| row.name.clone()).unwrap_or_default(),
            bans.rows.len(),
            bans.found,
            bans.total,
            bans.next,
        )
    };
    assert_eq!(page("", 0), ("User-001".into(), 100, 130, 130, Some(100)));
    assert_eq!(page("", 100), ("User-101".into(), 30, 130, 130, None));
    assert_eq!(page("", usize::MAX), (String::new(), 0, 130, 130, None));
    assert_eq!(page("uSER-12", 4), ("User-124".into(), 6, 10, 130, None));
    let pseudonym = limiter.bans()[7].client.to_string();
    assert_eq!(page(&pseudonym, 0), ("User-008".into(), 1, 1, 130, None));

    limiter.unban(Client::User("User-001")).wait().unwrap();
    limiter.clear_override("api", "User-001").wait().unwrap();
    limiter.clock().advance(Duration::from_secs(100));
    assert_eq!(page("", 0), ("User-002".into(), 29, 29, 29, None));

    limiter.ban_target("192.0.2.0/24", None).wait().unwrap();
    assert_eq!(limiter.find_bans(ListQuery { search: "192.0.2.77", ..ListQuery::default() }).rows[0].kind, "range");
}
