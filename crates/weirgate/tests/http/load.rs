use std::task::{Context, ready};
use std::time::Duration;

use axum::extract::Path;
use axum::{Router, body::Body, routing};
use bytes::Bytes;
use http::StatusCode;
use tokio::time::sleep;
use tower::ServiceExt;
use weirgate::http::RateLimitLayer;
use weirgate::load::{FULL_LOAD, LoadMeter};
use weirgate::{Limiter, Policy};

use crate::support::*;

fn with_source(source: &str) -> Limiter {
    limiter(&format!(
        "load_source: {source}\nexempt: {{path: /poll/**}}\nrules: [{{limit: 10000/s, load: {{50%: 0.5x}}}}]"
    ))
}

fn percent(limiter: &Limiter) -> u32 {
    (limiter.load().level() + 5_000) / 10_000
}

fn pass(limiter: &Limiter, ticks: u32) {
    for _ in 0..ticks {
        limiter.clock().advance(Duration::from_millis(250));
        limiter.tick();
    }
}

#[test]
fn a_reported_rise_applies_at_once_and_a_fall_after_the_smoothing() {
    let limiter = with_source("reported");
    assert!(limiter.load().report(0.9));
    assert_eq!(percent(&limiter), 90);
    limiter.load().report(0.1);
    pass(&limiter, 20);
    assert_eq!(percent(&limiter), 90);
    pass(&limiter, 2);
    assert_eq!(percent(&limiter), 10);
}

#[test]
fn a_load_that_hovers_at_a_threshold_changes_the_limit_once() {
    let limiter = with_source("reported");
    let mut limits: Vec<u64> = (0..200)
        .map(|step| {
            limiter.load().report(if step % 3 == 2 { 0.52 } else { 0.47 });
            pass(&limiter, 2);
            limiter.peek(&weirgate::Request::new()).wait().unwrap().limits[0].limit
        })
        .collect();
    limits.dedup();
    assert_eq!(limits, [10_000, 5_000]);
}

#[test]
fn each_relapse_holds_the_level_twice_as_long_until_a_calm() {
    let limiter = with_source("reported");
    let seconds_held = || {
        pass(&limiter, 1);
        limiter.load().report(0.9);
        limiter.load().report(0.1);
        let is_held = |_: &u32| {
            pass(&limiter, 4);
            percent(&limiter) == 90
        };
        (0..60).take_while(is_held).count()
    };
    assert_eq!([(); 5].map(|()| seconds_held()), [5, 10, 20, 40, 40]);
    pass(&limiter, 4 * 21);
    assert_eq!(seconds_held(), 5);
}

#[test]
fn reports_are_clamped_and_ignored_unless_wanted() {
    let limiter = with_source("{from: reported, smoothing: 0s}");
    for (load, level) in [(7.0, FULL_LOAD), (f64::NAN, FULL_LOAD), (-1.0, 0), (0.5, FULL_LOAD / 2)] {
        limiter.load().report(load);
        assert_eq!(limiter.load().level(), level);
    }
    assert!(!with_source("cpu").load().report(0.5));
    assert!(with_source("[cpu, reported]").load().report(0.5));
    assert!(LoadMeter::new().report(0.5));
}

#[test]
fn a_pin_wins_and_a_reload_forgets_nothing() {
    let limiter = with_source("reported");
    limiter.load().report(0.6);
    limiter.load().pin(0.2);
    pass(&limiter, 4);
    assert_eq!(percent(&limiter), 20);
    limiter.load().unpin();
    limiter.reload().unwrap();
    assert_eq!(percent(&limiter), 60);
}

#[cfg(target_os = "linux")]
#[test]
fn a_busy_thread_shows_as_cpu_load() {
    let (meter, clock) = (LoadMeter::new(), weirgate::Clock::system());
    weirgate_testkit::wait_until("the CPU to be seen busy", || {
        let start = clock.now();
        while clock.now() < start + 50_000 {}
        meter.tick(clock.now());
        meter.level() > 0
    });
}

#[test]
fn a_bad_source_names_its_line_and_cause() {
    for (source, cause) in [
        ("memory", "expected cpu, upstream or reported"),
        ("[]", "name a load source"),
        ("{from: cpu, latency: 1s}", "add `upstream`"),
        ("{latency: 500}", "length of time"),
        ("{errors: 0.2}", "like 20%"),
        ("{smoothing: 2h}", "at most 1h"),
        ("{latncy: 1s}", "did you mean `latency`"),
    ] {
        let error = Policy::parse(&format!("rules: [{{limit: 1/s}}]\nload_source: {source}")).unwrap_err().to_string();
        assert!(error.starts_with("line 2") && error.contains(cause), "{source}: {error}");
    }
}

fn upstream(limiter: &Limiter) -> Router {
    let answer = async |Path((millis, status)), _: Bytes| {
        sleep(Duration::from_millis(millis)).await;
        StatusCode::from_u16(status).unwrap()
    };
    let routes = Router::new()
        .route("/{millis}/{status}", routing::get(answer))
        .route("/poll/{millis}/{status}", routing::get(answer));
    routes.layer(RateLimitLayer::new(limiter.clone()))
}

/// The load after `seconds` in which eight clients each send one request after another.
async fn load_after(limiter: &Limiter, seconds: u64, next: impl Fn() -> axum::extract::Request) -> u32 {
    let app = upstream(limiter);
    let client = async || {
        loop {
            app.clone().oneshot(next()).await.unwrap();
        }
    };
    let ticks = async {
        for _ in 0..seconds * 4 {
            sleep(Duration::from_millis(250)).await;
            limiter.tick();
        }
    };
    let clients =
        async { tokio::join!(client(), client(), client(), client(), client(), client(), client(), client()) };
    timed(limiter, async {
        tokio::select! { () = ticks => {}, _ = clients => {} }
    })
    .await;
    percent(limiter)
}

#[tokio::test(start_paused = true)]
async fn upstream_load_follows_latency_up_and_down() {
    let limiter = with_source("{latency: 500ms}");
    assert_eq!(load_after(&limiter, 10, || request("/50/200", &[])).await, 10);
    assert_eq!(load_after(&limiter, 15, || request("/400/404", &[])).await, 80);
    assert_eq!(load_after(&limiter, 15, || request("/100/200", &[])).await, 20);
    pass(&limiter, 100);
    assert_eq!(percent(&limiter), 0);
}

#[tokio::test(start_paused = true)]
async fn upstream_load_counts_errors_and_silence() {
    assert_eq!(load_after(&with_source("upstream"), 2, || request("/100/503", &[])).await, 100);
    assert_eq!(load_after(&with_source("{errors: off}"), 2, || request("/100/503", &[])).await, 10);
    assert_eq!(load_after(&with_source("upstream"), 2, || request("/60000/200", &[])).await, 100);
}

#[tokio::test(start_paused = true)]
async fn slow_uploads_and_exempt_polls_are_not_load() {
    let slow_upload = || {
        let mut timer = Box::pin(sleep(Duration::from_secs(1)));
        let body = Polled(move |context: &mut Context<'_>| {
            ready!(timer.as_mut().poll(context));
            None.into()
        });
        request("/100/200", &[]).map(|_| Body::new(body))
    };
    assert_eq!(load_after(&with_source("upstream"), 10, slow_upload).await, 10);
    assert_eq!(load_after(&with_source("upstream"), 10, || request("/poll/3000/200", &[])).await, 0);
}

#[test]
fn one_failure_in_a_lull_is_not_half_load() {
    let limiter = with_source("upstream");
    limiter.load().probe(limiter.clock()).finish(true);
    pass(&limiter, 1);
    assert_eq!(percent(&limiter), 40);
}
