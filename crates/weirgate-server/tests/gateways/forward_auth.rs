//! The forward auth endpoints, with the test as the gateway.

use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use weirgate_testkit::Server;

use crate::support::{header, http, serve};

const HEAD: [(&str, &str); 3] =
    [("x-forwarded-method", "GET"), ("x-forwarded-uri", "/"), ("x-forwarded-for", "203.0.113.1")];

/// A gateway's request, with `changes` in place of the usual headers. An empty value leaves a header out.
fn asking(server: &Server, path: &str, changes: &[(&str, &str)]) -> RequestBuilder {
    let usual = HEAD.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    let headers = usual.chain(changes).filter(|(_, value)| !value.is_empty());
    headers.fold(http().get(server.url(path)), |request, (name, value)| request.header(*name, *value))
}

async fn ask(server: &Server, changes: &[(&str, &str)]) -> Response {
    asking(server, "/v1/forward-auth", changes).send().await.unwrap()
}

#[tokio::test]
async fn the_client_is_the_nearest_hop_that_is_not_trusted() {
    let rules = "rules: [{key: ip, limit: 1/24h}]";
    for (trusted, first, same_client, another) in [
        ("[]", "203.0.113.1", "198.51.100.9, 203.0.113.1:443", "203.0.113.1, 10.0.0.1"),
        ("[loopback, 10.0.0.0/8]", "203.0.113.1", "198.51.100.9, 203.0.113.1, 10.0.0.1", "203.0.113.2, 10.0.0.1"),
        ("2", "203.0.113.1, 10.0.0.1", "198.51.100.9, 203.0.113.1, 10.0.0.2", "203.0.113.2, 10.0.0.1"),
    ] {
        let (server, _folder) = serve(&format!("trusted_proxies: {trusted}\n{rules}"), &[]);
        for (hops, status) in [(first, 200), (same_client, 429), (another, 200)] {
            assert_eq!(ask(&server, &[("x-forwarded-for", hops)]).await.status(), status, "{trusted}: {hops}");
        }
    }
}

#[tokio::test]
async fn the_policy_sees_the_clients_request() {
    let matched = "{method: POST, host: shop.test, path: /login, query.v: '2', header.x-app: ios}";
    let (server, _folder) = serve(&format!("rules: [{{match: {matched}, limit: 0/minute}}]"), &[]);
    let head = [
        ("x-forwarded-method", "POST"),
        ("x-forwarded-host", "Shop.Test:8443"),
        ("x-forwarded-uri", "//LOGIN/?v=2"),
        ("x-app", "ios"),
    ];
    assert_eq!(ask(&server, &head).await.status(), 429);
    for changed in 0..head.len() {
        let mut other = head;
        other[changed].1 = "/other";
        assert_eq!(ask(&server, &other).await.status(), 200, "{other:?}");
    }
}

#[tokio::test]
async fn a_gateway_that_is_set_up_wrongly_is_told_how() {
    let (server, _folder) = serve("rules: [{limit: 9/24h}]", &["--token", "secret"]);
    let token = ("weirgate-token", "secret");
    for (changes, cause) in [
        (&[][..], "send the server's token as weirgate-token"),
        (&[("weirgate-token", "wrong"), ("authorization", "Bearer secret")], "weirgate-token"),
        (&[token, ("x-forwarded-uri", "")], "send x-forwarded-uri"),
        (&[token, ("x-forwarded-method", "")], "send x-forwarded-method"),
        (&[token, ("x-forwarded-for", "")], "send x-forwarded-for"),
        (&[token, ("x-forwarded-uri", "/a"), ("x-forwarded-uri", "/b")], "replace any x-forwarded-uri"),
    ] {
        let response = ask(&server, changes).await;
        assert_eq!(response.status(), 400);
        assert!(response.text().await.unwrap().contains(cause), "{cause}");
    }
    assert_eq!(header(&ask(&server, &[token]).await, "x-ratelimit-remaining"), Some("8"));
}

#[tokio::test]
async fn nginx_gets_a_refusal_without_a_body() {
    let (server, _folder) = serve("rules: [{limit: 0/minute}]", &[]);
    let response = asking(&server, "/v1/auth-request", &[]).send().await.unwrap();
    assert_eq!((response.status().as_u16(), response.content_length()), (403, Some(0)));
    assert_eq!(header(&response, "weirgate-status"), Some("429"));
    assert_eq!(serde_json::from_str::<Value>(header(&response, "weirgate-body").unwrap()).unwrap()["status"], 429);
}

#[tokio::test]
async fn a_leaky_bucket_delays_the_response() {
    let (server, _folder) = serve("rules: [{algorithm: leaky_bucket, limit: 5/second}]", &[]);
    let start = tokio::time::Instant::now();
    for _ in 0..3 {
        assert_eq!(ask(&server, &[]).await.status(), 200);
    }
    assert!(start.elapsed().as_millis() >= 390, "{:?}", start.elapsed());
}
