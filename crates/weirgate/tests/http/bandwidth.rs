use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::extract::Path;
use axum::{Router, body::Body, routing};
use bytes::Bytes;
use http_body::Body as _;
use http_body_util::BodyExt;
use tower::ServiceExt;
use weirgate::{Limiter, Policy, http::RateLimitLayer};

use crate::support::*;

const DOWNLOADS: &str = "rules: [{cost: response_bytes, limit: 100 kB/s}]";
static CHUNK: [u8; 16_384] = [0; 16_384];

fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

fn app(limiter: &Limiter) -> Router {
    let endless = async || Body::new(Polled(|_: &mut Context<'_>| Poll::Ready(Some(Bytes::from_static(&CHUNK)))));
    Router::new()
        .route("/file/{length}", routing::get(async |Path(length)| pattern(length)))
        .route("/upload", routing::get(async |body: Bytes| (body == pattern(body.len())).to_string()))
        .fallback(endless)
        .layer(RateLimitLayer::new(limiter.clone()))
}

#[track_caller]
fn assert_near(measured: f64, expected: f64) {
    assert!((measured / expected - 1.0).abs() <= 0.02, "{measured} is not within 2% of {expected}");
}

#[tokio::test(start_paused = true)]
async fn a_download_arrives_whole_at_the_limit() {
    let limiter = limiter(DOWNLOADS);
    let response = get(&app(&limiter), "/file/1100000", &[]).await;
    assert_eq!(response.body().size_hint().exact(), Some(1_100_000));
    let (body, took) = timed(&limiter, response.into_body().collect()).await;
    assert!(body.unwrap().to_bytes() == pattern(1_100_000));
    assert_near(took.as_secs_f64(), 10.0);
}

#[tokio::test(start_paused = true)]
async fn an_upload_arrives_whole_at_the_limit() {
    let limiter = limiter("rules: [{cost: request_bytes, limit: 100 kB/s}]");
    let upload = request("/upload", &[]).map(|_| Body::from(pattern(600_000)));
    let (response, took) = timed(&limiter, app(&limiter).oneshot(upload)).await;
    assert_eq!(text(response.unwrap()).await, "true");
    assert_near(took.as_secs_f64(), 5.0);
}

#[tokio::test(start_paused = true)]
async fn no_more_than_one_frame_is_read_ahead() {
    let (limiter, produced) = (limiter(DOWNLOADS), Arc::new(AtomicUsize::new(0)));
    let counter = produced.clone();
    let endless = async move || {
        Body::new(Polled(move |_: &mut Context<'_>| {
            counter.fetch_add(CHUNK.len(), Relaxed);
            Poll::Ready(Some(Bytes::from_static(&CHUNK)))
        }))
    };
    let mut body =
        get(&Router::new().fallback(endless).layer(RateLimitLayer::new(limiter.clone())), "/", &[]).await.into_body();
    let read = async {
        let mut received = 0;
        while received < 1_000_000 {
            received += body.frame().await.unwrap().unwrap().into_data().unwrap().len();
            assert!(produced.load(Relaxed) - received < CHUNK.len());
        }
    };
    timed(&limiter, read).await;
}

/// The bytes a second of an endless download, from its 10th second to its 40th.
async fn speed(app: &Router, target: &str) -> f64 {
    let (start, mut body, mut received) = (tokio::time::Instant::now(), get(app, target, &[]).await.into_body(), 0);
    while let Ok(frame) = tokio::time::timeout_at(start + Duration::from_secs(40), body.frame()).await {
        let length = frame.unwrap().unwrap().into_data().unwrap().len();
        received += if start.elapsed() > Duration::from_secs(10) { length } else { 0 };
    }
    received as f64 / 30.0
}

#[tokio::test(start_paused = true)]
async fn classes_get_their_guarantees_and_borrow_what_is_idle() {
    let limiter = limiter(
        "rules:
          - key: global
            cost: response_bytes
            limit: 1 MB/s
            classes:
              - {name: gold, match: {path: /gold}, limit: 600 kB/s, ceiling: 1 MB/s}
              - {name: silver, match: {path: /silver}, limit: 300 kB/s, ceiling: 1 MB/s}
              - {name: free, limit: 100 kB/s, ceiling: 400 kB/s}",
    );
    let app = app(&limiter);
    let all = async { tokio::join!(speed(&app, "/gold"), speed(&app, "/silver"), speed(&app, "/free")) };
    let ((gold, silver, free), _) = timed(&limiter, all).await;
    [(gold, 6e5), (silver, 3e5), (free, 1e5)].into_iter().for_each(|(speed, share)| assert_near(speed, share));
    assert_near(timed(&limiter, speed(&app, "/free")).await.0, 4e5);
}

#[tokio::test(start_paused = true)]
async fn streams_of_one_client_take_turns() {
    let limiter = limiter(DOWNLOADS);
    let app = app(&limiter);
    let all = async { tokio::join!(speed(&app, "/"), speed(&app, "/"), speed(&app, "/")) };
    let (speeds, _) = timed(&limiter, all).await;
    assert_near(speeds.0 + speeds.1 + speeds.2, 1e5);
    assert!([speeds.0, speeds.1, speeds.2].iter().all(|speed| *speed > 2e4), "{speeds:?}");
}

#[tokio::test(start_paused = true)]
async fn a_limit_reloaded_as_zero_ends_a_download_with_an_error() {
    let limiter = limiter("rules: [{cost: response_bytes, limit: 100 kB/s, concurrency: 1}]");
    let mut body = get(&app(&limiter), "/", &[]).await.into_body();
    body.frame().await.unwrap().unwrap();
    limiter.replace(Policy::parse("rules: [{cost: response_bytes, limit: 0 kB/s}]").unwrap()).unwrap();
    assert_eq!(body.frame().await.unwrap().unwrap_err().to_string(), "the bandwidth limit is 0");
    assert!(body.frame().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_response_costs_what_it_sent_whatever_the_estimate() {
    for length in [0, 1_000] {
        let limiter = limiter("rules: [{cost: response_bytes, estimate: 50000, limit: 1 MB/hour}]");
        get(&app(&limiter), &format!("/file/{length}"), &[]).await.into_body().collect().await.unwrap();
        let probe = weirgate::Request::new().with("ip", "10.0.0.1").with("response_bytes", 0);
        assert_eq!(limiter.peek(&probe).wait().unwrap().limits[0].remaining, 1_000_000 - length);
    }
}
