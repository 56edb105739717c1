use serde_json::{Value, json};

use super::{check, pseudonym, run};
use crate::support::serve;

const POLICY: &str = "
rules:
  - {name: api, limit: 5/1000h, tiers: {premium: 3x, internal: unlimited}}
  - {name: login, match: {path: /login}, key: ip, limit: 1/1000h}
";

/// The lines, with single spaces between the columns.
fn lines(output: Result<String, String>) -> Vec<String> {
    output.unwrap().lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[tokio::test]
async fn the_most_refused_client_can_be_found_and_banned() {
    let server = serve(POLICY, &[]);
    check(&server, json!({"user": "eve"}), 9).await;
    check(&server, json!({"user": "ann"}), 1).await;
    let eve = pseudonym(&server, "eve");
    assert_eq!(
        lines(run(&server, "top -n 1")),
        [
            "MOST REFUSED RULE OUTCOME REQUESTS",
            &format!("{eve} api refused 4"),
            "",
            "BUSIEST RULE ADMITTED",
            &format!("{eve} api 5")
        ]
    );

    let banned = lines(run(&server, &format!("ban {eve} --for 1h")));
    assert!(
        banned[0].starts_with(&format!("{eve} is banned until 2")) && banned[1].contains("until it restarts"),
        "{banned:?}"
    );
    assert_eq!(check(&server, json!({"user": "eve"}), 1).await["denied_by"], json!(["ban"]));
    assert!(lines(run(&server, "bans"))[1].starts_with(&eve));
    assert!(server.log().contains(&format!("an operator banned a client client={eve}")));
    assert_eq!(lines(run(&server, "unban eve")), [format!("{eve} is no longer banned.")]);
    assert_eq!(lines(run(&server, "unban eve")), ["That client had no ban."]);
}

#[tokio::test]
async fn a_refusal_can_be_explained_and_undone() {
    let server = serve(POLICY, &[]);
    let request = json!({"user": "ann", "tier": "internal", "ip": "192.0.2.7", "path": "/login"});
    check(&server, request.clone(), 1).await;
    let (ann, address) = (pseudonym(&server, "ann"), pseudonym(&server, "192.0.2.7"));

    let explained = lines(run(&server, "explain user=ann tier=internal ip=192.0.2.7 path=/login"));
    assert!(explained[0].starts_with("It would be refused by login. It could pass in "), "{explained:?}");
    assert_eq!(explained[3], format!("api unlimited {ann} user=ann unlimited from its tier"));
    assert!(
        explained[4].starts_with("login 0 of 1 ") && explained[4].ends_with("ip=192.0.2.7 refused"),
        "{explained:?}"
    );

    assert_eq!(lines(run(&server, "reset 192.0.2.7 --rule login")), [format!("Reset {address} under login.")]);
    assert_eq!(
        lines(run(&server, "inspect 192.0.2.7 --rule login"))[1],
        format!("login 1 of 1 {address} ip=192.0.2.7")
    );
    assert_eq!(check(&server, request, 1).await["allowed"], true);
}

#[tokio::test]
async fn one_customer_can_be_given_another_limit() {
    let server = serve(POLICY, &[]);
    let acme = pseudonym(&server, "acme");
    run(&server, "override api acme 1,000/1000h 50/hour").unwrap();
    assert_eq!(lines(run(&server, "overrides"))[1], format!("{acme} api 1000/1000h, 50/hour for good"));
    let limits = check(&server, json!({"user": "acme"}), 1).await["limits"].take();
    assert_eq!([&limits[0]["limit"], &limits[1]["limit"]], [1000, 50]);

    let inspected: Value = serde_json::from_str(&run(&server, "inspect user=acme --json").unwrap()).unwrap();
    assert_eq!(inspected["rules"][0]["terms"]["source"], "admin");
    run(&server, "clear-override api acme").unwrap();
    assert_eq!(check(&server, json!({"user": "acme"}), 1).await["limits"][0]["limit"], 5);
}

#[test]
fn mistakes_are_named_and_names_stay_text() {
    let server = serve(POLICY, &[]);
    for (words, cause) in [
        ("explain ann", "attribute 1 is not NAME=VALUE"),
        ("explain user=a user=b", "user is given twice"),
        ("explain user=a cost=much", "whole number"),
        ("inspect ann --rule logn", "login"),
        ("override api ann fast", "fast"),
        (&format!("top --admin {}", server.address()), "is not an admin listener"),
    ] {
        let error = run(&server, words).unwrap_err();
        assert!(error.contains(cause), "{words}: {error}");
    }
    assert!(run(&server, "inspect user=a\u{1b}[2J\nb").unwrap().contains(r"user=a\u{1b}[2J\nb"));
    assert_eq!(pseudonym(&server, "YW4="), pseudonym(&server, "user=YW4="));
}
