use std::net::SocketAddr;

use axum::extract::ConnectInfo;
use axum::{Router, body::Body};
use http::HeaderMap;
use http_body_util::BodyExt;
use serde_json::json;
use tower::ServiceExt;
use weirgate::Policy;
use weirgate::http::RateLimitLayer;

use crate::support::*;

const POLICY: &str = "
    identity: {jwt: {secret: sesame, claims: {tier: plan}}, required: true}
    exempt: {path: /healthz}
    rules: [{limit: 100/s}]";

/// The response of an application that lists the headers of Weirgate's that it gets.
async fn send(policy: &str, target: &str, headers: &[(&str, &str)]) -> (http::response::Parts, String) {
    let list = async |headers: HeaderMap| {
        let ours = headers.iter().filter(|(name, _)| name.as_str().starts_with("weirgate"));
        ours.map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap())).collect::<String>()
    };
    let app = Router::new().fallback(list).layer(RateLimitLayer::new(simulate(Policy::parse(policy).unwrap())));
    let request = http::Request::get(target).extension(ConnectInfo(SocketAddr::from(([192, 0, 2, 1], 40000))));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let (head, body) = app.oneshot(request.body(Body::empty()).unwrap()).await.unwrap().into_parts();
    (head, String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap())
}

#[tokio::test]
async fn a_missing_or_bad_credential_gets_401() {
    let (forged, expired) = (signed("guess", json!({"sub": "ann"})), signed("sesame", json!({"sub": "ann", "exp": 1})));
    for headers in [&[][..], &[("authorization", &*forged)], &[("authorization", &*expired)]] {
        let (head, body) = send(POLICY, "/", headers).await;
        assert_eq!((head.status.as_u16(), head.headers["www-authenticate"].to_str().unwrap()), (401, "Bearer"));
        assert!(body.contains("needs a valid API key or token"), "{body}");
    }
    assert_eq!(send(POLICY, "/healthz", &[]).await.0.status, 200);
    assert_eq!(send(POLICY, "/", &[("authorization", &signed("sesame", json!({})))]).await.0.status, 200);
}

#[tokio::test]
async fn the_application_is_told_who_was_verified_and_no_one_else() {
    let token = signed("sesame", json!({"sub": "zoë\r\nx: 100%", "plan": ["free", "a,b"]}));
    let told = send(POLICY, "/", &[("authorization", &token), ("weirgate-user", "root")]).await.1;
    assert_eq!(told, "weirgate-user: zo%C3%AB%0D%0Ax:%20100%25\nweirgate-tier: free, a%2Cb\n");

    let forged = ["Weirgate-User", "Weirgate_Tier", "weirgate.degraded", "WEIRGATE~TICKET", "weirgate-cost-tokens"];
    let forged = forged.map(|name| (name, "true"));
    assert_eq!(send(POLICY, "/healthz", &forged).await.1, "");
    assert_eq!(send("rules: [{limit: 1/s}]", "/", &forged).await.1, "");
}
