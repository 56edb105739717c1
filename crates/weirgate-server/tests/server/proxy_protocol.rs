//! `--proxy-protocol`, with headers that the tests write.

use tokio::io::AsyncWriteExt;
use weirgate_testkit::weirgate;

use crate::support::*;
use crate::upstream::App;

const REQUEST: &str = "GET /healthz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";

fn from(address: &str) -> String {
    format!("PROXY TCP4 {address} 10.0.0.1 1234 80\r\n{REQUEST}")
}

#[tokio::test]
async fn a_bad_header_closes_the_connection_and_its_cause_is_logged_once() {
    let mut server = serve(HIGH_LIMIT, &["--proxy-protocol", "--no-auth", "--client-timeout", "1s"]);
    drop(send(&server, "").await);
    let endless = format!("PROXY UNKNOWN {}", "a".repeat(200));
    for (sent, cause) in [
        (REQUEST.as_bytes(), "did not start with a PROXY protocol header"),
        (b"POST / HTTP/1.1\r\n", "did not start with a PROXY protocol header"),
        (b"\x16\x03\x01", "did not start with a PROXY protocol header"),
        (from("192.0.2.999").as_bytes(), "is malformed"),
        (endless.as_bytes(), "is malformed"),
        (b"\r\n\r\n\0\r\nQUIT\n\x21\x11\xff\xff", "is over the limit of 16384 bytes"),
        (b"PROXY TCP4 192", "did not arrive in time"),
    ] {
        assert_eq!(read_until_closed(&mut send(&server, sent).await).await, "");
        assert_eq!(server.log().matches(cause).count(), 1, "{}", server.log());
    }
    assert!(!server.log().contains("it ended"));
    send(&server, "PROXY ").await.shutdown().await.unwrap();
    server.server.wait_for_log("from 127.0.0.1: it ended in the middle");
    assert_eq!(read_status(&mut send(&server, from("192.0.2.1")).await).await, 200);
    assert_eq!(http1().get(server.admin_url("/healthz")).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn only_a_trusted_proxy_may_name_another_address() {
    let policy = format!("trusted_proxies: [10.0.0.0/8]\n{HIGH_LIMIT}");
    let mut server = serve(&policy, &["--proxy-protocol", "--no-auth"]);
    assert_eq!(read_until_closed(&mut send(&server, from("10.0.0.2")).await).await, "");
    server.server.wait_for_log("add it to `trusted_proxies`");
    for harmless in [from("127.0.0.1"), format!("PROXY UNKNOWN\r\n{REQUEST}")] {
        assert_eq!(read_status(&mut send(&server, harmless).await).await, 200);
    }
}

#[tokio::test]
async fn forwarding_headers_are_believed_by_the_address_in_the_header() {
    let (app, policy) = (App::start().await, format!("trusted_proxies: [loopback, 10.0.0.0/8]\n{HIGH_LIMIT}"));
    let proxy = proxy(&app.url, &policy, &["--proxy-protocol"]);
    for (address, seen) in [("192.0.2.1", r#""192.0.2.1""#), ("10.0.0.2", r#""198.51.100.7, 10.0.0.2""#)] {
        let sent = from(address).replace("Host", "X-Forwarded-For: 198.51.100.7\r\nHost");
        let answer = read_until_closed(&mut send(&proxy, sent).await).await;
        assert!(answer.contains(seen), "{answer}");
    }
}

#[test]
fn a_loopback_listener_behind_a_balancer_is_not_private() {
    let failed = weirgate!("serve", "--proxy-protocol", "--listen", "127.0.0.1:0").output().unwrap();
    assert!(!failed.status.success() && String::from_utf8_lossy(&failed.stderr).contains("set --token"));
}
