//! Answers that come before the request's body has.

use tokio::io::AsyncWriteExt;
use weirgate_testkit::Server;

use crate::support::*;
use crate::upstream::{App, ScriptedUpstream};

const UNFINISHED: [&str; 4] = [
    "Content-Length: 8\r\n\r\n",
    "Content-Length: 8\r\n\r\nhalf",
    "Content-Length: 8\r\nExpect: 100-continue\r\n\r\n",
    "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
];
const WHOLE: [&str; 2] = ["Content-Length: 2\r\n\r\n{}", "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"];
const CLOSE: &str = "connection: close\r\n";

fn post_to(path: &str, rest: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nHost: a\r\n{rest}")
}

async fn expect_close_only_with_a_body_left(server: &Server, path: &str, status: u16) {
    let status = format!("HTTP/1.1 {status}");
    for rest in UNFINISHED {
        let head = read_head(&mut send(server, post_to(path, rest)).await).await;
        assert!(head.starts_with(&status) && head.contains(CLOSE), "{rest:?}: {head}");
    }
    let mut stream = send(server, "").await;
    for rest in WHOLE.repeat(2) {
        stream.write_all(post_to(path, rest).as_bytes()).await.unwrap();
        read_through(&mut stream, &status).await;
        assert!(!read_head(&mut stream).await.contains(CLOSE), "{rest:?}");
    }
}

#[tokio::test]
async fn a_refusal_says_when_it_closes_the_connection() {
    let app = App::start().await;
    expect_close_only_with_a_body_left(&proxy(&app.url, "rules: [{limit: 0/hour}]", &[]), "/", 429).await;
}

#[tokio::test]
async fn an_error_of_the_server_says_when_it_closes_the_connection() {
    expect_close_only_with_a_body_left(&serve(HIGH_LIMIT, &["--token", "a-long-enough-secret"]), "/v1/check", 401)
        .await;
    let server = serve(HIGH_LIMIT, &[]);
    expect_close_only_with_a_body_left(&server, "/nothing", 404).await;
    let head = read_head(&mut send(&server, post_to("/v1/check", "Content-Length: 9999999\r\n\r\n{")).await).await;
    assert!(head.starts_with("HTTP/1.1 413") && head.contains(CLOSE), "{head}");
}

#[tokio::test]
async fn an_early_answer_of_the_upstream_says_that_it_closes_the_connection() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, HIGH_LIMIT, &[]);
    for rest in [UNFINISHED[1], UNFINISHED[3]] {
        let mut client = send(&server, post_to("/", rest)).await;
        let mut app = upstream.next_request().await;
        app.write_all(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n").await.unwrap();
        let head = read_head(&mut client).await;
        assert!(head.starts_with("HTTP/1.1 401") && head.contains(CLOSE), "{head}");
    }
}

#[tokio::test]
async fn a_body_that_was_passed_on_whole_leaves_the_connection_open() {
    let app = App::start().await;
    let server = proxy(&app.url, HIGH_LIMIT, &[]);
    for rest in WHOLE {
        assert!(!read_head(&mut send(&server, post_to("/", rest)).await).await.contains(CLOSE), "{rest:?}");
    }
}
