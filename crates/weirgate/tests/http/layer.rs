use std::cell::Cell;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router, body::Body, routing};
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tower::{Layer, ServiceExt, service_fn};
use weirgate::http::RateLimitLayer;
use weirgate::{Decision, Hold, Limiter, Peer};

use crate::support::*;

#[tokio::test]
async fn a_real_axum_server_limits_by_the_peer_address() {
    let limiter = limiter("{rules: [{limit: 2/minute}], docs_url: 'https://example.com/limits'}");
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(
        axum::serve(listener, app(&limiter).into_make_service_with_connect_info::<SocketAddr>()).into_future(),
    );
    let mut answers = Vec::new();
    for _ in 0..3 {
        let (mut socket, mut answer) = (tokio::net::TcpStream::connect(address).await.unwrap(), String::new());
        socket.write_all(b"GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n").await.unwrap();
        socket.read_to_string(&mut answer).await.unwrap();
        answers.push(answer);
    }
    assert!(answers[1].starts_with("HTTP/1.1 200") && answers[1].contains("content-length: 5\r\n"), "{}", answers[1]);
    let (head, body) = answers[2].split_once("\r\n\r\n").unwrap();
    for part in ["HTTP/1.1 429", "retry-after: 30\r\n", "content-type: application/problem+json\r\n"] {
        assert!(head.contains(part), "{head}");
    }
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(body).unwrap(),
        serde_json::json!({
            "type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
            "title": "Too Many Requests",
            "status": 429,
            "detail": "The rate limit is exceeded. Try again in 30 seconds.",
            "violated-policies": ["default"],
            "retry_after_ms": 30_000,
            "docs_url": "https://example.com/limits",
        })
    );
    let peek = |ip| limiter.peek(&weirgate::Request::new().with("ip", ip)).wait().unwrap().allowed;
    assert!(!peek("127.0.0.1") && peek("127.0.0.2"));
}

#[tokio::test]
async fn a_block_is_403_with_no_wait() {
    let response = get(&app(&limiter("block: [{ip: 10.0.0.0/8}]")), "/", &[]).await;
    assert_eq!((response.status().as_u16(), header(&response, "retry-after")), (403, "absent"));
    assert!(text(response).await.contains(r#""retry_after_ms":null"#));
}

#[tokio::test]
async fn requests_with_no_peer_share_one_counter() {
    let app = app(&limiter("rules: [{limit: 1/minute}]"));
    for expected in [200, 429] {
        assert_eq!(app.clone().oneshot(http::Request::new(Body::empty())).await.unwrap().status(), expected);
    }
}

#[tokio::test]
async fn the_application_gives_attributes_and_may_skip() {
    let layer = RateLimitLayer::new(limiter("rules: [{limit: 3/minute}]"))
        .attributes(|head, request| {
            for name in ["user", "cost"] {
                if let Some(value) = head.headers.get(name) {
                    request.set(name, value.to_str().unwrap());
                }
            }
        })
        .skip(|head| head.uri == "/free");
    let app = Router::new().fallback(async || ()).layer(layer);
    assert_eq!(status(&app, "/", &[("user", "ann"), ("cost", "3")]).await, 200);
    assert_eq!(status(&app, "/", &[("user", "ann")]).await, 429);
    assert_eq!(status(&app, "/", &[("user", "bob")]).await, 200);
    let skipped = get(&app, "/free", &[("user", "ann")]).await;
    assert_eq!((skipped.status().as_u16(), header(&skipped, "ratelimit")), (200, "absent"));
    let unreadable = get(&app, "/", &[("cost", "many")]).await;
    assert_eq!(unreadable.status(), 400);
    assert!(text(unreadable).await.contains("cost"));
}

#[tokio::test(start_paused = true)]
async fn a_leaky_bucket_releases_in_order_of_arrival() {
    let limiter = limiter("rules: [{limit: 1/10s, algorithm: leaky_bucket, queue: 4}]");
    let (app, start) = (app(&limiter), tokio::time::Instant::now());
    let call = async |at| {
        tokio::time::sleep(Duration::from_secs(at)).await;
        (status(&app, "/", &[]).await, start.elapsed().as_secs())
    };
    let (done, _) = timed(&limiter, async { tokio::join!(call(0), call(1), call(2), call(3), call(4), call(5)) }).await;
    assert_eq!(done, ((200, 0), (200, 10), (200, 20), (200, 30), (200, 40), (429, 5)));
}

#[tokio::test]
async fn a_slot_is_held_until_the_body_ends_or_is_dropped() {
    let app = app(&limiter("rules: [{concurrency: 1}]"));
    let unread = get(&app, "/", &[]).await;
    assert_eq!(status(&app, "/", &[]).await, 429);
    drop(unread);
    let mut kept = get(&app, "/", &[]).await;
    assert_eq!((kept.status().as_u16(), status(&app, "/", &[]).await), (200, 429));
    kept.body_mut().frame().await.unwrap().unwrap();
    assert_eq!(status(&app, "/", &[]).await, 200);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_request_frees_its_slot_whether_running_or_queued() {
    let limiter =
        limiter("rules: [{name: a, concurrency: 1}, {name: b, algorithm: leaky_bucket, limit: 1/m, queue: 9}]");
    let app = Router::new().fallback(std::future::pending::<()>).layer(RateLimitLayer::new(limiter.clone()));
    for _ in 0..3 {
        assert!(tokio::time::timeout(Duration::from_secs(1), get(&app, "/", &[])).await.is_err());
    }
}

#[tokio::test]
async fn a_handler_may_keep_its_slot_past_a_101() {
    let (sender, mut holds) = tokio::sync::mpsc::unbounded_channel();
    let upgrade = async move |Extension(hold): Extension<Arc<Hold>>| {
        sender.send(hold).unwrap();
        StatusCode::SWITCHING_PROTOCOLS
    };
    let app = Router::new().fallback(upgrade).layer(RateLimitLayer::new(limiter("rules: [{concurrency: 1}]")));
    assert_eq!([status(&app, "/", &[]).await, status(&app, "/", &[]).await], [101, 429]);
    drop(holds.recv().await);
    assert_eq!(status(&app, "/", &[]).await, 101);
}

async fn show_degraded(decision: Option<Extension<Decision>>, headers: HeaderMap) -> String {
    let names: Vec<_> = headers.iter().map(|(name, _)| name.as_str()).collect();
    format!("{:?} {names:?}", decision.map(|decision| decision.degraded))
}

#[tokio::test]
async fn a_handler_sees_degradation_that_no_client_can_forge() {
    let layer = RateLimitLayer::new(limiter("{rules: [{limit: 1/minute, degrade: 1}], exempt: {path: /exempt}}"));
    let app = Router::new().fallback(show_degraded).layer(layer.skip(|head| head.uri == "/skipped"));
    let forged = [
        ("Weirgate-Degraded", "true"),
        ("weirgate-degraded", "1"),
        ("weirgate_degraded", "true"),
        ("weirgate-ticket", "x"),
    ];
    assert_eq!(text(get(&app, "/skipped", &forged).await).await, "None []");
    assert_eq!(text(get(&app, "/exempt", &forged).await).await, "Some(false) []");
    assert_eq!(text(get(&app, "/", &forged).await).await, "Some(false) []");
    assert_eq!(text(get(&app, "/", &forged).await).await, r#"Some(true) ["weirgate-degraded"]"#);
    assert_eq!(status(&app, "/", &[]).await, 429);
}

fn stacked(outer: &Limiter, inner: &Limiter) -> Router {
    let route = routing::get(show_degraded).layer(RateLimitLayer::new(inner.clone()));
    Router::new().route("/", route).layer(RateLimitLayer::new(outer.clone()))
}

#[tokio::test]
async fn an_application_limit_and_a_route_limit_are_each_charged_once() {
    let app = stacked(
        &limiter("rules: [{name: app, limit: 4/minute}]"),
        &limiter("rules: [{name: route, limit: 10/minute}]"),
    );
    for left in [3, 2, 1, 0] {
        let response = get(&app, "/", &[]).await;
        assert_eq!(header(&response, "x-ratelimit-remaining"), left.to_string());
        assert_eq!(header(&response, "ratelimit-policy"), r#""app";q=4;w=60, "route";q=10;w=60"#);
        assert_eq!(response.headers().get_all("access-control-expose-headers").iter().count(), 1);
    }
    assert_eq!(status(&app, "/", &[]).await, 429);
}

#[tokio::test]
async fn one_limiter_mounted_twice_counts_once() {
    let limiter = limiter("rules: [{limit: 2/minute}]");
    let app = stacked(&limiter, &limiter);
    assert_eq!(header(&get(&app, "/", &[]).await, "ratelimit"), r#""default";r=1;t=30;a=1;w=30"#);
    assert_eq!([status(&app, "/", &[]).await, status(&app, "/", &[]).await], [200, 429]);
}

#[tokio::test]
async fn an_inner_layer_keeps_the_outer_flag_and_its_own_refusal() {
    let app = stacked(&limiter("rules: [{limit: 1/minute, degrade: 5}]"), &limiter("rules: [{limit: 2/hour}]"));
    assert_eq!(text(get(&app, "/", &[]).await).await, "Some(false) []");
    assert_eq!(text(get(&app, "/", &[]).await).await, r#"Some(true) ["weirgate-degraded"]"#);
    let refusal = get(&app, "/", &[]).await;
    assert_eq!([header(&refusal, "retry-after"), header(&refusal, "x-ratelimit-limit")], ["1800", "2"]);
}

#[tokio::test(start_paused = true)]
async fn the_delays_of_two_layers_are_each_waited_once_and_add_up() {
    let [outer, inner] = ["1/10s", "1/3s"]
        .map(|rate| limiter(&format!("rules: [{{limit: {rate}, algorithm: leaky_bucket, queue: 4}}]")));
    let route = routing::get(async |Extension(decision): Extension<Decision>| decision.delay_ms.to_string());
    let app = Router::new().route("/", route.layer(RateLimitLayer::new(inner))).layer(RateLimitLayer::new(outer));
    assert_eq!(text(get(&app, "/", &[]).await).await, "0");
    let start = tokio::time::Instant::now();
    assert_eq!(text(get(&app, "/", &[]).await).await, "13000");
    assert_eq!(start.elapsed().as_secs(), 13);
}

#[tokio::test]
async fn two_layers_list_their_limits_under_unique_names_and_hide_what_their_policies_hide() {
    for (outer, inner, policies, remaining) in [
        ("[x-ratelimit, ietf]", "[x-ratelimit, ietf]", r#""default+";q=2;w=60, "default";q=5;w=60"#, "1"),
        ("none", "[x-ratelimit, ietf]", r#""default";q=5;w=60"#, "4"),
        ("[x-ratelimit, ietf]", "none", r#""default";q=2;w=60"#, "1"),
    ] {
        let with = |headers, count| limiter(&format!("{{headers: {headers}, rules: [{{limit: {count}/minute}}]}}"));
        let response = get(&stacked(&with(outer, 2), &with(inner, 5)), "/", &[]).await;
        assert_eq!(header(&response, "ratelimit-policy"), policies);
        assert_eq!(header(&response, "x-ratelimit-remaining"), remaining);
    }
}

#[tokio::test]
async fn it_stacks_with_middleware_that_wants_axums_body() {
    let pass = async |request, next: axum::middleware::Next| next.run(request).await;
    let stack = tower::ServiceBuilder::new()
        .layer(RateLimitLayer::new(limiter("rules: [{limit: 1/minute}]")))
        .map_request(|request: http::Request<_>| request.map(Body::new))
        .layer(axum::middleware::from_fn(pass));
    let app = Router::new().fallback(async || ()).layer(stack);
    assert_eq!([status(&app, "/", &[]).await, status(&app, "/", &[]).await], [200, 429]);
}

#[tokio::test]
async fn the_inner_service_need_not_be_send() {
    let (layer, calls) = (RateLimitLayer::new(limiter("rules: [{limit: 2/minute}]")), Rc::new(Cell::new(0)));
    let inner = service_fn(|request: http::Request<_>| {
        let calls = calls.clone();
        async move {
            calls.set(calls.get() + 1);
            Ok::<_, Infallible>(Response::new(request.extensions().len().to_string()))
        }
    });
    let bare = || http::Request::new(String::new());
    let response = layer.run(bare(), Peer::Unix, inner).await.unwrap();
    assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), "0");
    assert_eq!(layer.layer(inner).oneshot(bare()).await.unwrap().status(), 200);
    assert_eq!((layer.run(bare(), Peer::Unix, inner).await.unwrap().status().as_u16(), calls.get()), (429, 2));
}
