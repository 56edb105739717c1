//! Several upstreams, and their metrics.

use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::time::timeout;
use weirgate_testkit::{Port, Process, Server, WAIT_LIMIT, weirgate};

use crate::support::*;
use crate::upstream::{App, ScriptedUpstream};

const POST: &str = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody";

async fn metrics(server: &Server) -> String {
    http1().get(server.admin_url("/metrics")).send().await.unwrap().text().await.unwrap()
}

async fn expect_metrics(server: &Server, url: &str, expected: &[(&str, &str, u32)]) {
    let text = metrics(server).await;
    for (name, labels, value) in expected {
        let line = format!("weirgate_upstream_{name}{{upstream=\"{url}\"{labels}}} {value}\n");
        assert!(text.contains(&line), "no {line} in {text}");
    }
}

#[tokio::test]
async fn every_worker_avoids_the_busier_upstream() {
    let (slow, quick) = (ScriptedUpstream::start().await, App::start().await);
    let server = proxy(&slow.url, HIGH_LIMIT, &["--upstream", &quick.url]);
    let _waiting = send(&server, POST).await;
    let _unanswered = slow.next_request().await;
    let mut open = Vec::new();
    for _ in 0..10 {
        let mut client = send(&server, POST).await;
        assert_eq!(read_status(&mut client).await, 200);
        read_through(&mut client, "\n").await;
        open.push(client);
    }
}

#[tokio::test]
async fn idle_upstreams_take_turns_and_each_gets_its_own_name() {
    let apps = [App::start().await, App::start().await];
    let both = format!("{},{}", apps[0].url, apps[1].url);
    let server = proxy(&both, HIGH_LIMIT, &["--workers", "1", "--upstream-host", "upstream"]);
    for app in apps.iter().cycle().take(6) {
        let seen: serde_json::Value = get(&server, "/").await.json().await.unwrap();
        assert_eq!(seen["headers"]["host"], app.url["http://".len()..]);
    }
}

#[tokio::test]
async fn an_upstream_that_is_down_is_tried_once_and_loses_nothing() {
    let (port, app) = (Port::reserve(), App::start().await);
    let down = format!("http://{}", port.address());
    let server = proxy(&down, HIGH_LIMIT, &["--upstream", &app.url]);
    for _ in 0..10 {
        assert_eq!(post(&server, "/", "payload").await.1["body"], "payload");
    }
    let failed = [("failures_total", r#",cause="connect""#, 1), ("addresses", r#",state="resting""#, 1)];
    expect_metrics(&server, &down, &failed).await;
    let answered = [("responses_total", r#",status="200""#, 10), ("duration_seconds_count", "", 10)];
    expect_metrics(&server, &app.url, &answered).await;
}

#[tokio::test]
async fn a_request_that_may_have_run_is_not_sent_elsewhere() {
    for request in [POST, "DELETE / HTTP/1.1\r\nHost: a\r\n\r\n", "GET / HTTP/1.1\r\nHost: a\r\n\r\n"] {
        let (crashing, spare) = (ScriptedUpstream::start().await, App::start().await);
        let server = proxy(&crashing.url, HIGH_LIMIT, &["--upstream", &spare.url]);
        let mut client = send(&server, request).await;
        drop(crashing.next_request().await);
        assert_eq!((read_status(&mut client).await, spare.connections()), (502, 0), "{request}");
        expect_metrics(&server, &crashing.url, &[("failures_total", r#",cause="exchange""#, 1)]).await;
    }
}

#[tokio::test]
async fn a_resting_upstream_is_used_when_there_is_no_other() {
    let ports = [Port::reserve(), Port::reserve()];
    let server = proxy(&format!("http://{},http://{}", ports[0].address(), ports[1].address()), HIGH_LIMIT, &[]);
    assert_eq!(get(&server, "/").await.status(), 502);
    answer_with_address(TcpListener::bind(ports[1].address()).await.unwrap());
    assert_eq!(get(&server, "/").await.status(), 200);
}

fn answer_with_address(listener: TcpListener) {
    let address = listener.local_addr().unwrap().ip().to_string();
    let app = axum::Router::new().fallback(async move || address);
    tokio::spawn(async { axum::serve(listener, app).await });
}

#[tokio::test]
async fn the_addresses_of_a_name_are_followed() {
    let (port, hosts) = (Port::reserve(), NamedTempFile::new().unwrap());
    for address in ["127.0.0.2", "127.0.0.3"] {
        answer_with_address(TcpListener::bind((address, port.number())).await.unwrap());
    }
    // Nothing listens on the first address, which also makes the name be looked up again sooner.
    std::fs::write(&hosts, "127.0.0.1 app.test\n127.0.0.2 app.test\n").unwrap();
    let mut command = weirgate!("proxy", "--limit", "1000000/s", "--upstream", format!("http://app.test:{port}"));
    command.env("LD_PRELOAD", "libnss_wrapper.so").env("NSS_WRAPPER_HOSTS", hosts.path());
    let server = Server::start(command);
    let answer = async || get(&server, "/").await.text().await.unwrap();
    for _ in 0..5 {
        assert_eq!(answer().await, "127.0.0.2");
    }
    let replacement = NamedTempFile::new().unwrap();
    std::fs::write(&replacement, "127.0.0.2 app.test\n127.0.0.3 app.test\n").unwrap();
    // nss_wrapper reads the file again only if its time, in whole seconds, differs.
    replacement.as_file().set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1)).unwrap();
    replacement.persist(&hosts).unwrap();
    for address in ["127.0.0.3", "127.0.0.2"] {
        timeout(WAIT_LIMIT, async { while answer().await != address {} }).await.expect(address);
    }
}

#[test]
fn a_list_of_upstreams_that_makes_no_sense_is_refused() {
    for (list, cause) in [
        ("http://127.0.0.1:1,https://127.0.0.1:2", "either all are https://"),
        ("http://127.0.0.1:1,http://127.0.0.1:1/", "given twice"),
    ] {
        let mut process = Process::spawn(&mut weirgate!("proxy", "--upstream", list));
        assert!(!process.wait_for_exit().success() && process.log().contains(cause), "{}", process.log());
    }
}
