//! Clients of the proxy that have stopped sending, and clients that have gone.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;
use crate::upstream::{App, ScriptedUpstream};

const REQUESTS: [&str; 3] = [
    "GET / HTTP/1.1\r\nHost: a\r\n\r\n",
    "GET / HTTP/1.0\r\n\r\n",
    "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody",
];

#[tokio::test]
async fn a_client_that_has_closed_its_half_gets_the_whole_answer() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, HIGH_LIMIT, &[]);
    for request in REQUESTS {
        let mut client = send(&server, request).await;
        client.shutdown().await.unwrap();
        let mut app = upstream.next_request().await;
        // These bytes are probes, so the proxy has seen the half-close before the upstream answers.
        read_through(&mut client, "HTT").await;
        let answer =
            "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\ndone";
        app.write_all(answer.as_bytes()).await.unwrap();
        let rest = read_until_closed(&mut client).await;
        let has_interim = request.contains("HTTP/1.1");
        let start = if has_interim { "P/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n" } else { "P/1.0 200 OK\r\n" };
        assert!(rest.starts_with(start) && rest.ends_with("\r\n\r\ndone"), "{rest}");
    }
}

#[tokio::test]
async fn pipelined_requests_are_all_answered_after_a_half_close() {
    let app = App::start().await;
    let server = proxy(&app.url, HIGH_LIMIT, &[]);
    for _ in 0..20 {
        let mut client = send(&server, [REQUESTS[0], REQUESTS[2]].concat()).await;
        client.write_all(REQUESTS[0].as_bytes()).await.unwrap();
        client.shutdown().await.unwrap();
        let answers = read_until_closed(&mut client).await;
        assert_eq!(answers.split_inclusive('\n').filter(|&line| line == "HTTP/1.1 200 OK\r\n").count(), 3, "{answers}");
    }
}

#[tokio::test]
async fn a_client_that_goes_after_a_half_close_ends_its_upstream_request() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, HIGH_LIMIT, &["--upstream-timeout", "1h"]);
    for request in REQUESTS {
        let mut client = send(&server, request).await;
        client.shutdown().await.unwrap();
        let mut app = upstream.next_request().await;
        assert_eq!(client.read_u8().await.unwrap(), b'H');
        drop(client);
        read_until_closed(&mut app).await;
    }
}

#[tokio::test]
async fn a_client_that_goes_during_a_quiet_response_ends_its_upstream_request() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, HIGH_LIMIT, &["--upstream-timeout", "1h"]);
    let mut client = send(&server, REQUESTS[0]).await;
    let mut app = upstream.next_request().await;
    app.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nhalf").await.unwrap();
    read_through(&mut client, "half").await;
    drop(client);
    read_until_closed(&mut app).await;
}
