use axum::extract::Path;
use axum::{Extension, Router, routing};
use http::{HeaderMap, Response, StatusCode};
use http_body::Frame;
use tower::{Layer, ServiceExt, service_fn};
use weirgate::http::{RateLimitLayer, TICKET};
use weirgate::{Limiter, Settlement};

use crate::support::*;

const LOGIN: &str = "rules: [{limit: 2/hour, algorithm: sliding_log, count: failures}]";
const TOKENS: &str = "attributes: [tokens]\nrules: [{limit: 1000/hour, cost: tokens, estimate: 100}]";

fn app(limiter: &Limiter) -> Router {
    let stream = async || frames([Frame::data("answer".into()), trailers("weirgate-cost-tokens", "300")]);
    Router::new()
        .route("/status/{code}", routing::get(async |Path(code)| StatusCode::from_u16(code).unwrap()))
        .route("/failed", routing::get(async || Extension(Settlement::new().success(false).cost("tokens", 7))))
        .route("/cost/{name}/{cost}", routing::get(async |Path(field): Path<(String, String)>| [field]))
        .route("/stream", routing::get(stream))
        .route("/ticket", routing::get(async |headers: HeaderMap| headers[TICKET].to_str().unwrap().to_owned()))
        .layer(RateLimitLayer::new(limiter.clone()))
}

#[tokio::test]
async fn only_failures_count() {
    let app = app(&limiter(LOGIN));
    for (target, expected) in [("/status/200", 200), ("/status/302", 302), ("/status/401", 401), ("/status/204", 204)] {
        assert_eq!(status(&app, target, &[]).await, expected);
    }
    assert_eq!(status(&app, "/failed", &[]).await, 200);
    assert_eq!(status(&app, "/status/200", &[]).await, 429);
}

#[tokio::test]
async fn a_service_error_is_a_failure_and_frees_its_slot() {
    let limiter = limiter("rules: [{limit: 2/hour, count: [5xx], concurrency: 1}]");
    let broken = service_fn(async |_| Err::<Response<String>, _>("broken"));
    let service = RateLimitLayer::new(limiter).layer(broken);
    for _ in 0..2 {
        assert_eq!(service.clone().oneshot(request("/", &[])).await.unwrap_err(), "broken");
    }
    assert_eq!(service.oneshot(request("/", &[])).await.unwrap().status(), 429);
}

#[tokio::test]
async fn a_true_cost_comes_from_a_header_a_trailer_or_an_extension() {
    for (target, left) in [
        ("/cost/weirgate-cost-tokens/812", 188),
        ("/cost/Weirgate-Cost-Tokens/0", 1000),
        ("/cost/weirgate-cost-tokens/-5", 900),
        ("/cost/weirgate-cost-tokens/many", 900),
        ("/cost/x-usage/812", 900),
        ("/stream", 700),
        ("/failed", 993),
    ] {
        let limiter = limiter(TOKENS);
        text(get(&app(&limiter), target, &[("weirgate-cost-tokens", "1")]).await).await;
        assert_eq!(remaining(&limiter), left, "{target}");
    }
}

#[tokio::test]
async fn a_policy_may_name_the_header_of_a_cost() {
    let limiter = limiter(&format!("{TOKENS}\nheaders: {{costs: {{tokens: X-Usage}}}}"));
    get(&app(&limiter), "/cost/x-usage/812", &[]).await;
    assert_eq!(remaining(&limiter), 188);
}

#[tokio::test]
async fn the_ticket_settles_after_the_response_has_ended() {
    let limiter = limiter(TOKENS);
    let ticket = text(get(&app(&limiter), "/ticket", &[("weirgate-ticket", "forged")]).await).await;
    assert_eq!(remaining(&limiter), 900);
    assert!(limiter.settle(&ticket, &Settlement::new().cost("tokens", 400)).wait().unwrap());
    assert_eq!(remaining(&limiter), 600);
}
