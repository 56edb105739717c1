//! The proxy as a limiter: refusals, and slots that always come back.

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use weirgate_testkit::{Server, weirgate};

use crate::support::*;
use crate::upstream::{App, ScriptedUpstream};

const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
const HALF_A_RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf";

#[tokio::test]
async fn the_sixth_request_is_refused_before_it_reaches_the_application() {
    let app = App::start().await;
    let server = Server::start(weirgate!("proxy", "--upstream", &app.url, "--limit", "5/hour"));
    for left in (0..5).rev() {
        // A client cannot name itself.
        let request = http1().get(server.url("/")).header("x-forwarded-for", format!("192.0.2.{left}"));
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["x-ratelimit-remaining"], left.to_string());
    }
    let refused = get(&server, "/").await;
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["content-type"], "application/problem+json");
    assert!((600..=720).contains(&refused.headers()["retry-after"].to_str().unwrap().parse::<u32>().unwrap()));
    assert_eq!(refused.json::<Value>().await.unwrap()["status"], 429);
    assert_eq!(http1().get(server.admin_url("/healthz")).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn every_spelling_of_a_path_and_a_host_is_counted() {
    let app = App::start().await;
    let server = proxy(&app.url, "rules: [{match: {host: shop.example, path: /login}, limit: 3/hour}]", &[]);
    for (line, host, status) in [
        ("/login", "shop.example", 200),
        ("//LOGIN/", "shop.example", 200),
        ("http://shop.example/login", "other.example", 200),
        ("/x/../login", "shop.example\r\nConnection: host", 429),
        ("/login", "other.example", 200),
    ] {
        let mut stream = send(&server, format!("GET {line} HTTP/1.1\r\nHost: {host}\r\n\r\n")).await;
        assert_eq!(read_status(&mut stream).await, status, "{line} {host}");
    }
}

#[tokio::test]
async fn a_client_refused_during_an_upload_still_gets_its_answer() {
    let app = App::start().await;
    let server = proxy(&app.url, "rules: [{limit: 0/hour}]", &[]);
    let head = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 20000000\r\n";
    let mut eager = send(&server, format!("{head}\r\n{}", "x".repeat(20_000_000))).await;
    assert_eq!(read_status(&mut eager).await, 429);
    assert_eq!(read_status(&mut send(&server, format!("{head}Expect: 100-continue\r\n\r\n")).await).await, 429);
}

/// Passes once a request gets through to the upstream again.
async fn expect_a_free_slot(server: &Server, upstream: &ScriptedUpstream) {
    let answering = async {
        let answer = b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n";
        upstream.next_request().await.write_all(answer).await.unwrap();
    };
    tokio::join!(answering, wait_for_status(server, "/", 204));
}

#[tokio::test]
async fn a_cancelled_request_frees_its_slot_and_its_upstream_connection() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, ONE_AT_A_TIME, &["--upstream-timeout", "1h"]);
    for client in [http1(), http2()] {
        for answer in [&b""[..], HALF_A_RESPONSE] {
            let request = client.get(server.url("/")).send();
            let fetching = tokio::spawn(async { request.await.unwrap().text().await });
            let mut app = upstream.next_request().await;
            app.write_all(answer).await.unwrap();
            assert_eq!(get(&server, "/").await.status(), 429);
            fetching.abort();
            read_until_closed(&mut app).await;
            expect_a_free_slot(&server, &upstream).await;
        }
    }
}

#[tokio::test]
async fn a_stalled_upstream_frees_its_slot() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, ONE_AT_A_TIME, &["--upstream-timeout", "1s"]);
    let mut client = send(&server, GET).await;
    let _silent = upstream.next_request().await;
    assert_eq!(read_status(&mut client).await, 504);
    expect_a_free_slot(&server, &upstream).await;

    let mut client = send(&server, GET).await;
    let mut halting = upstream.next_request().await;
    halting.write_all(HALF_A_RESPONSE).await.unwrap();
    assert!(read_until_closed(&mut client).await.ends_with("half"));
    expect_a_free_slot(&server, &upstream).await;
}

#[tokio::test]
async fn a_stalled_upload_frees_its_slot() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, ONE_AT_A_TIME, &["--upstream-timeout", "1s"]);
    let mut client = send(&server, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\nhalf").await;
    let _waiting = upstream.next_request().await;
    assert_eq!(read_status(&mut client).await, 408);
    expect_a_free_slot(&server, &upstream).await;
}

#[tokio::test]
async fn a_client_that_stops_reading_frees_its_slot() {
    let app = App::start().await;
    let server = proxy(&app.url, ONE_AT_A_TIME, &["--client-timeout", "1s", "--upstream-timeout", "1h"]);
    for client in [http1(), http2()] {
        let unread = client.get(server.url("/flood")).send().await.unwrap();
        assert_eq!(unread.status(), 200);
        wait_for_status(&server, "/", 200).await;
    }
}

#[tokio::test]
async fn a_quiet_websocket_stays_open_and_holds_its_slot_until_it_closes() {
    let app = App::start().await;
    let server = proxy(&app.url, ONE_AT_A_TIME, &["--client-timeout", "1s", "--upstream-timeout", "1s"]);
    let mut socket = send(&server, WEBSOCKET).await;
    assert_eq!(read_status(&mut socket).await, 101);
    read_until_closed(&mut send(&server, "").await).await;
    assert_eq!(read_status(&mut send(&server, WEBSOCKET).await).await, 429);
    socket.write_all(b"still here").await.unwrap();
    read_through(&mut socket, "still here").await;
    drop(socket);
    wait_for_status(&server, "/", 200).await;
}

#[tokio::test]
async fn a_websocket_that_the_upstream_never_closes_frees_its_slot_when_the_client_leaves() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, ONE_AT_A_TIME, &[]);
    let mut socket = send(&server, WEBSOCKET).await;
    let mut app = upstream.next_request().await;
    app.write_all(b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nhello").await.unwrap();
    read_through(&mut socket, "hello").await;
    drop(socket);
    expect_a_free_slot(&server, &upstream).await;
}
