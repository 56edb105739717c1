//! Idle, slow and broken clients, and shutting down.

use std::os::unix::net::UnixListener;

use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UnixStream};
use weirgate_testkit::redis::Redis;
use weirgate_testkit::{Process, Server, command, weirgate};

use crate::support::*;
use crate::upstream::{App, ScriptedUpstream};

const HEALTH: &str = "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n";
const HALF_A_HEAD: &str = "POST /v1/check HTTP/1.1\r\nHo";
pub const HALF_A_BODY: &str = "POST /v1/check HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\n{";
const HTTP2_PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
pub const STALLERS: [&str; 5] = ["", HEALTH, HALF_A_HEAD, HALF_A_BODY, HTTP2_PREFACE];

async fn stall(server: &Server, count: usize) -> Vec<TcpStream> {
    let mut streams = Vec::new();
    for bytes in STALLERS.iter().cycle().take(count) {
        streams.push(send(server, bytes).await);
    }
    streams
}

#[tokio::test]
async fn idle_and_slow_clients_are_timed_out() {
    let server = serve(HIGH_LIMIT, &["--client-timeout", "1s"]);
    for (sent, mut stream) in STALLERS.into_iter().zip(stall(&server, STALLERS.len()).await) {
        let answer = read_until_closed(&mut stream).await;
        assert_eq!(answer.starts_with("HTTP/1.1 408"), sent == HALF_A_BODY, "{sent:?}: {answer:?}");
    }
}

#[tokio::test]
async fn idle_and_slow_clients_make_way_for_others() {
    let server = serve(HIGH_LIMIT, &["--max-connections", "20", "--client-timeout", "1h"]);
    let mut stalled = stall(&server, 50).await;
    assert_eq!(post(&server, "/v1/check", "{}").await.0, 200);
    for oldest in &mut stalled[..STALLERS.len()] {
        read_until_closed(oldest).await;
    }
}

#[tokio::test]
async fn a_trickled_upload_makes_way_for_others() {
    let app = App::start().await;
    let server = proxy(&app.url, HIGH_LIMIT, &["--max-connections", "1", "--upstream-timeout", "1h"]);
    let mut trickling = send(&server, HALF_A_BODY.replace("100", "100000")).await;
    let trickle = async {
        while trickling.write_all(b" ").await.is_ok() {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    assert_eq!(tokio::join!(trickle, get(&server, "/")).1.status(), 200);
}

#[tokio::test]
async fn running_out_of_descriptors_is_survived() {
    let mut limited = command("sh");
    limited.args(["-c", r#"ulimit -n 64 && exec "$0" serve --max-connections 1000"#, env!("CARGO_BIN_EXE_weirgate")]);
    let mut server = Server::start(limited);
    let _stalled = stall(&server, 80).await;
    server.wait_for_log("cannot accept connections");
    assert_eq!(post(&server, "/v1/check", "{}").await.0, 200);
}

#[tokio::test]
async fn a_request_in_progress_is_neither_idle_nor_made_to_give_way() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, HIGH_LIMIT, &["--client-timeout", "1s", "--max-connections", "2"]);
    let mut patient = send(&server, HEALTH).await;
    let mut app = upstream.next_request().await;
    for mut idle in [send(&server, "").await, send(&server, "").await] {
        read_until_closed(&mut idle).await;
    }
    app.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
    assert_eq!(read_status(&mut patient).await, 204);
}

#[tokio::test]
async fn a_caller_that_has_closed_its_half_of_the_connection_is_answered() {
    let server = serve(HIGH_LIMIT, &[]);
    for _ in 0..20 {
        let mut stream = send(&server, format!("{}}}", HALF_A_BODY.replace("100", "2"))).await;
        stream.shutdown().await.unwrap();
        assert_eq!(read_status(&mut stream).await, 200);
    }
}

#[tokio::test]
async fn what_is_not_http_is_refused() {
    let server = serve(HIGH_LIMIT, &[]);
    let huge = format!("GET /healthz HTTP/1.1\r\nHost: a\r\nX-Pad: {}\r\n\r\n", "a".repeat(200_000));
    for (bytes, status) in [("\x16\x03\x01 hello\r\n\r\n", 400), (&huge, 431), (HEALTH, 200)] {
        assert_eq!(read_status(&mut send(&server, bytes).await).await, status);
    }
}

#[tokio::test]
async fn a_unix_socket_replaces_a_stale_one_and_is_removed_on_exit() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("weirgate.sock");
    let listen = format!("unix:{}", path.display());
    let mut killed = Server::start(weirgate!("serve", "--listen", &listen));
    killed.kill();
    let mut server = Server::start(weirgate!("serve", "--listen", &listen));
    let mut stream = UnixStream::connect(&path).await.unwrap();
    stream.write_all(HEALTH.as_bytes()).await.unwrap();
    assert_eq!(read_status(&mut stream).await, 200);
    server.signal("INT");
    assert!(server.wait_for_exit().success());
    assert!(!path.exists());
}

#[test]
fn a_live_socket_or_another_file_is_left_alone() {
    let folder = TempDir::new().unwrap();
    let (socket, file) = (folder.path().join("live.sock"), folder.path().join("notes"));
    let _live = UnixListener::bind(&socket).unwrap();
    std::fs::write(&file, "keep").unwrap();
    for path in [socket, file] {
        let mut process = Process::spawn(&mut weirgate!("serve", "--listen", format!("unix:{}", path.display())));
        assert_eq!(process.wait_for_exit().code(), Some(1));
        assert!(path.exists());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn shutdown_finishes_requests_in_progress() {
    let upstream = ScriptedUpstream::start().await;
    let Running { server, .. } = &mut proxy(&upstream.url, HIGH_LIMIT, &["--shutdown-timeout", "1h"]);
    let mut idle = send(server, "").await;
    let mut first = send(server, HEALTH).await;
    let mut first_app = upstream.next_request().await;
    let second = tokio::spawn(http2().get(server.url("/")).send());
    let mut second_app = upstream.next_request().await;

    server.signal("TERM");
    assert_eq!(read_until_closed(&mut idle).await, "");
    for app in [&mut first_app, &mut second_app] {
        app.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ndone").await.unwrap();
    }
    assert!(read_until_closed(&mut first).await.ends_with("done"));
    assert_eq!(second.await.unwrap().unwrap().text().await.unwrap(), "done");
    assert!(tokio::task::block_in_place(|| server.wait_for_exit()).success());
}

#[tokio::test]
async fn shutdown_hands_back_slots_and_unreported_charges() {
    let (app, redis) = (App::start().await, Redis::start());
    let rules =
        "[{name: work, match: {path: /socket}, concurrency: 1, slot_timeout: 1h}, {name: all, limit: 1000/365d}]";
    let policy = format!("{{store: '{}', store_timeout: 30s, sync: 60s, rules: {rules}}}", redis.url());
    for round in 0..2 {
        let Running { server, .. } = &mut proxy(&app.url, &policy, &["--shutdown-timeout", "100ms"]);
        let mut socket = send(server, WEBSOCKET).await;
        assert_eq!(read_status(&mut socket).await, 101);
        for used in 2..=10 {
            let remaining = (1000 - 10 * round - used).to_string();
            assert_eq!(get(server, "/").await.headers()["x-ratelimit-remaining"], remaining);
        }
        server.signal("TERM");
        assert!(server.wait_for_exit().success());
        assert_eq!(redis.ask(&["hkeys", "weirgate:{0003}nodes"]).trim(), "version");
    }
}

#[tokio::test]
async fn shutdown_cuts_what_does_not_finish() {
    let app = App::start().await;
    for (timeout, signals) in [("200ms", 1), ("1h", 2)] {
        let Running { server, .. } = &mut proxy(&app.url, HIGH_LIMIT, &["--shutdown-timeout", timeout]);
        let mut socket = send(server, WEBSOCKET).await;
        assert_eq!(read_status(&mut socket).await, 101);
        for _ in 0..signals {
            server.signal("TERM");
            server.wait_for_log("stopping");
        }
        assert!(server.wait_for_exit().success());
        assert!(server.log().contains("not finished"));
    }
}
