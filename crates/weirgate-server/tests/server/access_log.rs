//! `--access-log`.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use weirgate_testkit::{wait_for, weirgate};

use crate::support::*;
use crate::upstream::App;

fn start(app: &App, policy: &str, log: &Path) -> Running {
    proxy(&app.url, policy, &["--access-log", log.to_str().unwrap()])
}

fn lines(log: &Path, count: usize) -> Vec<Value> {
    let is_whole = |text: &String| text.matches('\n').count() >= count;
    let text = wait_for("the log's lines", || fs::read_to_string(log).ok().filter(is_whole));
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn stop(proxy: &mut Running) {
    proxy.signal("TERM");
    assert!(proxy.server.wait_for_exit().success());
}

#[tokio::test]
async fn a_replay_gives_the_same_decisions_and_the_log_has_no_credential() {
    let (app, folder) = (App::start().await, TempDir::new().unwrap());
    let [log, keys, policy_file] = ["log", "keys.yaml", "policy.yaml"].map(|name| folder.path().join(name));
    let made = weirgate!("key", "--user", "ann", "--tier", "gold", "--file", &keys).output().unwrap();
    let key = String::from_utf8(made.stdout).unwrap().trim().to_owned();
    let policy = format!(
        "
trusted_proxies: loopback
identity: {{api_keys: {{file: {keys:?}, from: [header.x-caller, query.k]}}}}
rules:
  - {{name: api, match: {{path: /api}}, limit: 1/hour, tiers: {{gold: 2x}}}}
  - {{name: cart, match: {{path: /cart}}, key: cookie.id, limit: 1/hour}}
  - {{name: csv, match: {{query.format: csv}}, key: global, limit: 1/hour}}"
    );
    fs::write(&policy_file, &policy).unwrap();
    let mut proxy = start(&app, &policy, &log);
    let keyed = format!("x-caller: {key}");
    let requests = [
        ("GET /api", keyed.as_str(), 200),
        (&format!("GET /api?k={key}"), "authorization: Basic sesame", 200),
        ("GET /api?password=sesame", &keyed, 429),
        ("GET /api", "x-forwarded-for: 192.0.2.1\r\nx-caller: sesame", 200),
        ("OPTIONS /api", "x-forwarded-for: 192.0.2.1\r\norigin: http://a\r\naccess-control-request-method: GET", 200),
        ("GET /api", "x-forwarded-for: 192.0.2.1\r\nweirgate-ticket: sesame", 429),
        ("GET /api", "x-forwarded-for: 192.0.2.2\r\nreferer: http://a/?sesame", 200),
        ("GET /cart", "cookie: id=sesame1; other=sesame", 200),
        ("GET /cart", "cookie: id=sesame2", 200),
        ("GET /cart", "cookie: id=sesame1", 429),
        ("GET /a;jsessionid=sesame?format=csv", "accept: */*", 200),
        ("GET /b?format=csv", "user-agent: \"},\t\u{9b}\u{2028}😀", 429),
        ("GET http://ann:sesame@a/api", "accept: */*", 400),
    ];
    for (line, headers, status) in requests {
        let mut stream = send(&proxy, format!("{line} HTTP/1.1\r\nhost: a\r\n{headers}\r\n\r\n")).await;
        assert_eq!(read_status(&mut stream).await, status, "{line}");
    }
    stop(&mut proxy);

    let text = fs::read_to_string(&log).unwrap();
    assert!(text.is_ascii() && !text.contains("sesame") && !text.contains(&key), "{text}");
    let mut logged = lines(&log, requests.len());
    logged.sort_by_key(|line| line["start_time"].to_string());
    assert_eq!(json!(logged.iter().map(|line| &line["status"]).collect::<Vec<_>>()), json!(requests.map(|it| it.2)));
    assert_eq!(json!([logged[2]["user"], logged[2]["tier"], logged[2]["forwarded"]]), json!(["ann", "gold", false]));
    assert_eq!(json!([logged[3]["remote_addr"], logged[3]["ip"]]), json!(["127.0.0.1", "192.0.2.1"]));
    assert_eq!(logged[11]["header.user-agent"], "\"},\t\u{9b}\u{2028}😀");

    let replayed = weirgate!("replay", "--decisions", "--json", "--policy", &policy_file, &log).output().unwrap();
    let mut decisions: Vec<Value> =
        str::from_utf8(&replayed.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let summary = decisions.pop().unwrap();
    let allowed: Vec<_> = decisions.iter().map(|decision| decision["allowed"] == true).collect();
    assert_eq!(allowed, requests.map(|it| it.2 == 200)[..requests.len() - 1]);
    let refused: Vec<_> = summary["most_denied"].as_array().unwrap().iter().map(|it| &it["client"]).collect();
    assert!(refused.contains(&&json!("ann")) && refused.contains(&&json!("192.0.2.1")), "{summary}");
}

#[tokio::test]
async fn true_costs_and_grpc_outcomes_are_logged() {
    let answer = [
        ("weirgate-cost-tokens", "812"),
        ("weirgate-cost-spend", "$0.25"),
        ("content-type", "application/grpc"),
        ("grpc-status", "16"),
    ];
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, folder) = (format!("http://{}", listener.local_addr().unwrap()), TempDir::new().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(async move || (answer, "hello"))).into_future());
    let log = folder.path().join("log");
    let policy = "
attributes: [tokens, spend]
rules:
  - {name: tokens, cost: tokens, estimate: 1, limit: 1000/hour}
  - {name: spend, cost: spend, estimate: $0.01, limit: $5/hour}";
    let mut proxy = proxy(&url, policy, &["--access-log", log.to_str().unwrap()]);
    let response = http1().post(proxy.url("/")).body("abc").send().await.unwrap();
    assert_eq!(response.headers()["content-length"], "5");
    stop(&mut proxy);
    let line = &lines(&log, 1)[0];
    let fields =
        ["settle.tokens", "settle.spend", "settle.status", "request_bytes", "response_bytes"].map(|name| &line[name]);
    assert_eq!(json!(fields), json!([812, 250_000_000, 401, 3, 5]));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_appends_follows_a_rotation_and_logs_clients_that_leave() {
    let (app, folder) = (App::start().await, TempDir::new().unwrap());
    let [log, rotated] = ["log", "log.1"].map(|name| folder.path().join(name));
    fs::write(&log, "{}\n").unwrap();
    let mut proxy = start(&app, HIGH_LIMIT, &log);
    let waiting = send(&proxy, "GET /silent HTTP/1.1\r\nHost: a\r\n\r\n").await;
    wait_for("the request to go upstream", || (app.connections() > 0).then_some(()));
    drop(waiting);
    let left = &lines(&log, 2)[1];
    assert_eq!(json!([left["path"], left["status"], left["forwarded"]]), json!(["/silent", 0, true]));

    fs::rename(&log, &rotated).unwrap();
    proxy.signal("HUP");
    wait_for("the new file", || log.exists().then_some(()));
    let mut socket = send(&proxy, WEBSOCKET).await;
    assert_eq!(read_status(&mut socket).await, 101);
    // A second signal cuts the socket, which is still logged.
    proxy.signal("INT");
    proxy.server.wait_for_log("stopping");
    stop(&mut proxy);
    assert_eq!((lines(&rotated, 2).len(), &lines(&log, 1)[0]["status"]), (2, &json!(101)));
}

#[tokio::test]
async fn a_pipe_that_nobody_reads_holds_up_no_request_and_not_the_exit() {
    let (app, folder) = (App::start().await, TempDir::new().unwrap());
    let pipe = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut proxy = start(&app, "rules: [{limit: 1/hour}]", &pipe);
    let (client, url) = (http1(), proxy.url(&"/a".repeat(25_000)));
    for sent in 0..200 {
        assert_eq!(client.get(&url).send().await.unwrap().status(), if sent == 0 { 200 } else { 429 });
    }
    proxy.server.wait_for_log("it is not being read or written fast enough");
    drop(client);
    stop(&mut proxy);
    let count = |rest: &str| rest.split(' ').next().unwrap().parse::<u64>().unwrap();
    assert_eq!(proxy.log().split("has dropped ").skip(1).map(count).sum::<u64>(), 200);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_reported_and_counted() {
    let app = App::start().await;
    let mut proxy = start(&app, HIGH_LIMIT, Path::new("/dev/full"));
    assert_eq!(get(&proxy, "/").await.status(), 200);
    proxy.server.wait_for_log("the access log has dropped 1 lines: No space left on device");
    let metrics = http1().get(proxy.admin_url("/metrics")).send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains("\nweirgate_access_log_dropped_lines_total 1\n"), "{metrics}");
}

#[tokio::test]
async fn a_dash_is_standard_output_and_a_bad_path_stops_start_up() {
    let app = App::start().await;
    let mut proxy = start(&app, HIGH_LIMIT, Path::new("-"));
    get(&proxy, "/shown").await;
    proxy.server.wait_for_log(r#""path":"/shown""#);

    let missing = TempDir::new().unwrap().path().join("log");
    let failed = weirgate!("proxy", "--upstream", &app.url, "--access-log", missing).output().unwrap();
    assert!(!failed.status.success() && String::from_utf8_lossy(&failed.stderr).contains("--access-log: cannot open"));
}
