//! `plain_door library|tower POLICY KEYS`: one caller's microseconds for each decision.
//!
//! The `previous` suite sets it beside the program `door` of release 0.1.0, so its loops must stay the same as those.

use std::{convert::Infallible, error::Error, fs};

use bytes::Bytes;
use http_body_util::Empty;
use tower::{Layer, ServiceExt, service_fn};
use weirgate::{Clock, Limiter, MILLISECOND, Peer, Policy, Request, http::RateLimitLayer};

/// The figure of the second of two rounds.
async fn time(keys: &str, decide: impl AsyncFn(&str)) -> f64 {
    let (clock, mut keys, mut figure) = (Clock::system(), keys.lines().cycle(), 0.0);
    for _ in 0..2 {
        let (started, mut calls) = (clock.now(), 0);
        while clock.now() < started + 150 * MILLISECOND {
            for key in keys.by_ref().take(50) {
                decide(key).await;
            }
            calls += 50;
        }
        figure = (clock.now() - started) as f64 / f64::from(calls);
    }
    figure
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let [door, policy, keys] = arguments else { return Err("see the usage".into()) };
    let (limiter, keys) = (Limiter::new(Policy::load(policy)?)?, fs::read_to_string(keys)?);
    let answer = service_fn(async |_| Ok::<_, Infallible>(http::Response::new(Empty::<Bytes>::new())));
    let service = RateLimitLayer::new(limiter.clone()).layer(answer);
    let through_layer = async |key: &str| {
        let request = http::Request::builder().header("x-user", key).extension(Peer::Ip([127, 0, 0, 1].into()));
        drop(service.clone().oneshot(request.body(Empty::<Bytes>::new()).unwrap()).await);
    };
    let directly = async |key: &str| drop(limiter.check(&Request::new().with("user", key)).await.unwrap());
    println!("{}", if door == "tower" { time(&keys, through_layer).await } else { time(&keys, directly).await });
    Ok(())
}
