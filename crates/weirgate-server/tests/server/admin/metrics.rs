use serde_json::{Value, json};
use weirgate_testkit::{Process, Server, weirgate};

use super::{check, metrics, pseudonym};
use crate::support::{post, serve};

const SECRET: &str = "WEIRGATE_PSEUDONYM_SECRET";

fn refusals(server: &Server) -> Vec<Value> {
    let log = server.log();
    log.lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|line| line["message"] == "refusal")
        .collect()
}

#[tokio::test]
async fn refusals_are_logged_sparingly_and_by_pseudonym() {
    let server = serve("rules: [{name: api, limit: 1/hour}]", &["--log-format", "json"]);
    check(&server, json!({"user": "mallory"}), 500).await;
    check(&server, json!({"user": "ann-smith"}), 2).await;
    let logged = refusals(&server);
    let (first, last) = (&logged[0], logged.last().unwrap());
    assert_eq!([&first["client"], &last["client"]], [&pseudonym(&server, "mallory"), &pseudonym(&server, "ann-smith")]);
    assert_eq!([&last["outcome"], &last["rule"], &last["limit"]], [&json!("refused"), &json!("api"), &json!(1)]);
    assert!(last["retry_after_ms"].as_u64().unwrap() > 3_000_000 && logged.len() < 10, "{logged:?}");

    let clients: Value = (0..1000).map(|user| json!({"user": format!("mallory-{user}"), "cost": 2})).collect();
    post(&server, "/v1/batch", clients).await;
    assert!((40..500).contains(&refusals(&server).len()));
    assert!(!(server.log() + &metrics(&server).await).contains("mallory"));
}

#[tokio::test]
async fn no_metrics_counts_and_logs_nothing() {
    let server = serve("rules: [{name: api, limit: 1/hour}]", &["--no-metrics", "--log-format", "json"]);
    assert_eq!(check(&server, json!({"user": "ann"}), 2).await["allowed"], false);
    assert!(metrics(&server).await.contains("weirgate_requests_total{outcome=\"refused\"} 0\n"));
    assert_eq!(refusals(&server).len(), 0);
}

#[test]
fn a_pseudonym_outlasts_a_restart_only_with_the_same_secret() {
    let under = |secret: Option<&str>| {
        let mut command = weirgate!("serve");
        command.envs(secret.map(|secret| (SECRET, secret)));
        pseudonym(&Server::start(command), "ann")
    };
    let first = under(Some("a secret of some length"));
    assert_eq!(under(Some("a secret of some length\n")), first);
    assert_ne!(under(Some("another secret as long")), first);
    assert_ne!(under(None), under(None));

    let mut weak = Process::spawn(weirgate!("serve", "--listen", "127.0.0.1:0").env(SECRET, "short"));
    assert!(!weak.wait_for_exit().success() && weak.log().contains("at least 16 characters"));
}
