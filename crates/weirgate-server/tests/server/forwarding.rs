//! The proxy as an HTTP intermediary.

use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use weirgate_testkit::{Port, Server};

use crate::support::*;
use crate::upstream::{App, ScriptedUpstream};

const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
const NO_CONTENT: &[u8] = b"HTTP/1.1 204 No Content\r\n\r\n";

/// The request as the application saw it.
async fn seen(server: &Server, request: &str) -> Value {
    let mut stream = send(server, request).await;
    assert_eq!(read_status(&mut stream).await, 200, "{request}");
    serde_json::from_str(&read_through(&mut stream, "\n").await).unwrap()
}

#[tokio::test]
async fn a_request_arrives_without_its_hop_by_hop_headers() {
    let app = App::start().await;
    let server = proxy(&app.url, HIGH_LIMIT, &[]);
    let request = "PUT //a/../%7Eb;c?d=%20 HTTP/1.1\r\nHost: shop.example\r\nConnection: x-hop, Upgrade\r\nX-Hop: 1\r\n\
        Keep-Alive: 5\r\nProxy-Connection: close\r\nUpgrade: h2c\r\nTE: gzip\r\nX-Twice: 1\r\nX-Twice: 2\r\n\
        Content-Length: 2\r\n\r\nhi";
    let headers = json!({
        "host": "shop.example", "x-twice": "1\n2", "content-length": "2", "via": "1.1 weirgate",
        "x-forwarded-for": "127.0.0.1", "x-forwarded-host": "shop.example", "x-forwarded-proto": "http",
    });
    let expected = json!({"method": "PUT", "target": "//a/../%7Eb;c?d=%20", "version": "HTTP/1.1", "headers": headers, "body": "hi"});
    assert_eq!(seen(&server, request).await, expected);
}

#[tokio::test]
async fn forwarding_headers_are_kept_only_from_a_trusted_proxy() {
    let app = App::start().await;
    let request = "GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-For: 192.0.2.2\r\n\
        X-Forwarded-Proto: https\r\nX-Forwarded-Host: b\r\nX-Real-IP: 192.0.2.1\r\nForwarded: for=192.0.2.1\r\n\
        X_Forwarded_For: 192.0.2.1\r\n\r\n";
    let direct = seen(&proxy(&app.url, HIGH_LIMIT, &[]), request).await;
    assert!(!direct.to_string().contains("192.0.2"), "{direct}");
    assert_eq!(direct["headers"]["x-forwarded-proto"], "http");
    assert_eq!(direct["headers"]["x-forwarded-host"], "a");

    let behind = seen(&proxy(&app.url, &format!("trusted_proxies: [127.0.0.1]\n{HIGH_LIMIT}"), &[]), request).await;
    assert_eq!(behind["headers"]["x-forwarded-for"], "192.0.2.1, 192.0.2.2, 127.0.0.1");
    assert_eq!(behind["headers"]["x-forwarded-proto"], "https");
    assert_eq!(behind["headers"]["x-forwarded-host"], "b");
}

#[tokio::test]
async fn the_host_and_the_bodys_length_are_never_in_doubt() {
    let app = App::start().await;
    let server = proxy(&app.url, HIGH_LIMIT, &[]);
    for (request, status) in [
        ("GET / HTTP/1.1\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n", 400),
        ("GET http://ann@a/ HTTP/1.1\r\nHost: a\r\n\r\n", 400),
        ("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400),
        ("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 501),
        ("CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n", 501),
    ] {
        assert_eq!(read_status(&mut send(&server, request).await).await, status, "{request}");
    }
    assert_eq!(app.connections(), 0);

    for (target, path) in [("http://b/x?y", "/x?y"), ("http://b", "/"), ("http://b?y", "/?y")] {
        let absolute = seen(&server, &format!("GET {target} HTTP/1.1\r\nHost: a\r\n\r\n")).await;
        assert_eq!((&absolute["target"], &absolute["headers"]["host"]), (&json!(path), &json!("b")));
    }
    let old = seen(&server, "GET / HTTP/1.0\r\n\r\n").await;
    assert_eq!(old["headers"]["host"], app.url["http://".len()..]);
    let both =
        "GET / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";
    let both = seen(&server, both).await;
    assert_eq!((&both["body"], &both["headers"]["content-length"]), (&json!("hi"), &Value::Null));
}

#[tokio::test]
async fn a_response_arrives_without_its_hop_by_hop_headers() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, HIGH_LIMIT, &[]);
    let fetching = tokio::spawn(http1().get(server.url("/")).send());
    let answer = "HTTP/1.0 418 Teapot\r\nConnection: x-hop\r\nX-Hop: 1\r\nKeep-Alive: 5\r\nSet-Cookie: a=1\r\n\
        Set-Cookie: b=2\r\n\r\nuntil the end";
    upstream.next_request().await.write_all(answer.as_bytes()).await.unwrap();
    let response = fetching.await.unwrap().unwrap();
    assert_eq!((response.status().as_u16(), response.version()), (418, http::Version::HTTP_11));
    assert_eq!(response.headers().get_all("set-cookie").iter().count(), 2);
    assert!(["connection", "x-hop", "keep-alive"].iter().all(|name| !response.headers().contains_key(*name)));
    assert_eq!(response.text().await.unwrap(), "until the end");
}

#[tokio::test]
async fn bodies_and_trailers_stream_both_ways() {
    let app = App::start().await;
    let server = proxy(&app.url, HIGH_LIMIT, &[]);
    let head = "POST /echo HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nTE: trailers\r\nTrailer: x-sum\r\n\
        Expect: 100-continue\r\n\r\n";
    let mut stream = send(&server, head).await;
    assert_eq!(read_status(&mut stream).await, 100);
    for word in ["one", "two"] {
        stream.write_all(format!("3\r\n{word}\r\n").as_bytes()).await.unwrap();
        read_through(&mut stream, &format!("{word}\r\n")).await;
    }
    stream.write_all(b"0\r\nX-Sum: 3\r\n\r\n").await.unwrap();
    assert_eq!(read_head(&mut stream).await, "0\r\nx-sum: 3\r\n\r\n");
}

#[tokio::test]
async fn a_large_body_arrives_whole() {
    let app = App::start().await;
    let server = proxy(&app.url, HIGH_LIMIT, &[]);
    let body: String = (0..400_000).map(|number| format!("{number} ")).collect();
    for client in [http1(), http2()] {
        let response = client.post(server.url("/")).body(body.clone()).send().await.unwrap();
        assert!(response.json::<Value>().await.unwrap()["body"] == body);
    }
}

#[tokio::test]
async fn http2_requests_become_http1() {
    let app = App::start().await;
    let server = proxy(&app.url, HIGH_LIMIT, &[]);
    let request = http2().get(server.url("/a?b")).header("cookie", "a=1").header("cookie", "b=2");
    let seen: Value = request.send().await.unwrap().json().await.unwrap();
    assert_eq!((&seen["version"], &seen["target"]), (&json!("HTTP/1.1"), &json!("/a?b")));
    assert_eq!(seen["headers"]["cookie"], "a=1; b=2");
    assert_eq!(seen["headers"]["host"], server.address().to_string());
}

async fn grpc_echo(server: &Server) {
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), "0".parse().unwrap())]);
    let body = Full::<bytes::Bytes>::from("message").with_trailers(std::future::ready(Some(Ok(trailers.clone()))));
    let request = Request::post(server.url("/echo")).header("content-type", "application/grpc+proto");
    let request = request.body(reqwest::Body::wrap(body)).unwrap().try_into().unwrap();
    let echoed = http::Response::from(http2().execute(request).await.unwrap()).into_body().collect().await.unwrap();
    assert_eq!(echoed.trailers(), Some(&trailers));
    assert_eq!(echoed.to_bytes(), "message");
}

#[tokio::test]
async fn grpc_stays_on_one_http2_connection_with_its_trailers() {
    let app = App::start().await;
    let server = proxy(&app.url, HIGH_LIMIT, &["--workers", "1"]);
    tokio::join!(grpc_echo(&server), grpc_echo(&server), grpc_echo(&server));
    let call = http2().post(server.url("/")).header("content-type", "application/grpc");
    let seen: Value = call.send().await.unwrap().json().await.unwrap();
    assert_eq!((&seen["version"], &seen["headers"]["te"]), (&json!("HTTP/2.0"), &json!("trailers")));
    assert_eq!(app.connections(), 1);
}

#[tokio::test]
async fn an_https_upstream_is_verified() {
    let ((app, certificate), (_, stranger)) = (App::with_tls().await, App::with_tls().await);
    let folder = TempDir::new().unwrap();
    let trusting = |pem: String, flags: &[&str]| {
        let file = folder.path().join("ca.pem");
        std::fs::write(&file, pem).unwrap();
        proxy(&app.url, HIGH_LIMIT, &[&["--upstream-ca", file.to_str().unwrap()], flags].concat())
    };
    let server = trusting(format!("\u{feff}{}", certificate.replace('\n', "\r\n")), &[]);
    assert_eq!(seen(&server, GET).await["headers"]["host"], app.url["https://".len()..]);
    grpc_echo(&server).await;
    assert_eq!(read_status(&mut send(&server, WEBSOCKET).await).await, 101);
    assert_eq!(seen(&trusting(certificate, &["--upstream-host", "client"]), GET).await["headers"]["host"], "a");

    let server = trusting(stranger, &[]);
    assert_eq!(get(&server, "/").await.status(), 502);
    assert!(server.log().contains("certificate"));
}

#[tokio::test]
async fn an_upstream_can_be_a_unix_socket() {
    let folder = TempDir::new().unwrap();
    let app = App::on_socket(&folder.path().join("app.sock"));
    assert_eq!(seen(&proxy(&app.url, HIGH_LIMIT, &[]), GET).await["target"], "/");
}

#[tokio::test]
async fn a_websocket_carries_bytes_both_ways() {
    let app = App::start().await;
    let server = proxy(&app.url, HIGH_LIMIT, &[]);
    let mut socket = send(&server, format!("{WEBSOCKET}early")).await;
    let head = read_head(&mut socket).await;
    assert!(head.starts_with("HTTP/1.1 101") && head.contains("upgrade: websocket"), "{head}");
    assert_eq!(read_through(&mut socket, "early").await, "early");

    let sent: Vec<u8> = (0..3_000_000).map(|number| (number % 251) as u8).collect();
    let mut echoed = vec![0; sent.len()];
    let (mut reader, mut writer) = socket.split();
    tokio::try_join!(writer.write_all(&sent), reader.read_exact(&mut echoed)).unwrap();
    assert!(echoed == sent);
}

#[tokio::test]
async fn only_an_agreed_websocket_becomes_a_tunnel() {
    let app = App::start().await;
    let server = proxy(&app.url, "rules: [{limit: 2/hour}]", &[]);
    let other = WEBSOCKET.replace("websocket", "h2c");
    assert_eq!(read_status(&mut send(&server, other).await).await, 502);

    let mut declined = send(&server, WEBSOCKET.replace("/socket", "/echo")).await;
    assert_eq!(read_status(&mut declined).await, 200);
    declined.write_all(GET.as_bytes()).await.unwrap();
    assert_eq!(read_status(&mut declined).await, 429);
}

#[tokio::test]
async fn upstream_connections_are_reused() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, HIGH_LIMIT, &["--workers", "1"]);
    let mut client = send(&server, GET).await;
    let mut app = upstream.next_request().await;
    for (answer, end) in [
        ("204 No Content\r\n\r\n", "\r\n\r\n"),
        ("200 OK\r\nContent-Length: 4\r\n\r\nbody", "body"),
        ("200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n", "body\r\n0\r\n\r\n"),
    ] {
        app.write_all(format!("HTTP/1.1 {answer}").as_bytes()).await.unwrap();
        read_through(&mut client, end).await;
        client = send(&server, GET).await;
        assert!(read_head(&mut app).await.starts_with("GET /"));
    }
}

#[tokio::test]
async fn only_a_safe_request_is_repeated_when_a_reused_connection_closes() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, HIGH_LIMIT, &["--workers", "1"]);
    let mut client = send(&server, GET).await;
    let mut app = upstream.next_request().await;
    app.write_all(NO_CONTENT).await.unwrap();
    assert_eq!(read_status(&mut client).await, 204);

    client.write_all(GET.as_bytes()).await.unwrap();
    read_head(&mut app).await;
    drop(app);
    let mut app = upstream.next_request().await;
    app.write_all(NO_CONTENT).await.unwrap();
    assert_eq!(read_status(&mut client).await, 204);

    client.write_all(GET.replace("GET", "POST").as_bytes()).await.unwrap();
    read_head(&mut app).await;
    drop(app);
    assert_eq!(read_status(&mut client).await, 502);
}

#[tokio::test]
async fn a_connection_that_the_upstream_closed_while_idle_is_not_used() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, HIGH_LIMIT, &["--workers", "1"]);
    for _ in 0..3 {
        let mut client = send(&server, GET.replace("GET", "POST")).await;
        let mut app = upstream.next_request().await;
        app.write_all(NO_CONTENT).await.unwrap();
        assert_eq!(read_status(&mut client).await, 204);
        drop(app);
    }
}

#[tokio::test]
async fn an_upstream_that_is_down_is_a_502_that_names_no_address() {
    let port = Port::reserve();
    let server = proxy(&format!("http://{}", port.address()), HIGH_LIMIT, &[]);
    let response = get(&server, "/").await;
    assert_eq!(response.status(), 502);
    assert_eq!(response.headers()["content-type"], "application/problem+json");
    assert!(!response.text().await.unwrap().contains("127.0.0.1"));
    assert!(server.log().contains("refused"));
}

#[tokio::test]
async fn a_response_cut_short_is_not_passed_off_as_whole() {
    let upstream = ScriptedUpstream::start().await;
    let server = proxy(&upstream.url, HIGH_LIMIT, &[]);
    for client in [http1(), http2()] {
        let fetching = tokio::spawn(client.get(server.url("/")).send());
        let mut app = upstream.next_request().await;
        app.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n").await.unwrap();
        let response = fetching.await.unwrap().unwrap();
        drop(app);
        assert!(response.text().await.is_err());
    }
}
