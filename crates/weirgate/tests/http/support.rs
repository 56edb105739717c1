use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::extract::{ConnectInfo, Request};
use axum::response::Response;
use axum::{Router, body::Body};
use bytes::Bytes;
use http_body::Frame;
use http_body_util::BodyExt;
use tower::ServiceExt;
use weirgate::http::RateLimitLayer;
use weirgate::{Clock, Limiter, Micros, Policy};

/// The start of an hour.
pub const START: Micros = 1_800_000_000 * weirgate::SECOND;

pub fn limiter(policy: &str) -> Limiter {
    Limiter::simulated(Policy::parse(policy).unwrap(), Clock::manual(START))
}

/// An application that answers 200 to everything.
pub fn app(limiter: &Limiter) -> Router {
    Router::new().fallback(async || "hello").layer(RateLimitLayer::new(limiter.clone()))
}

pub fn request(target: &str, headers: &[(&str, &str)]) -> Request {
    let mut request = Request::builder().uri(target).extension(ConnectInfo(SocketAddr::from(([10, 0, 0, 1], 40000))));
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    request.body(Body::empty()).unwrap()
}

pub async fn get(app: &Router, target: &str, headers: &[(&str, &str)]) -> Response {
    app.clone().oneshot(request(target, headers)).await.unwrap()
}

pub async fn status(app: &Router, target: &str, headers: &[(&str, &str)]) -> u16 {
    get(app, target, headers).await.status().as_u16()
}

pub async fn text(response: Response) -> String {
    String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().into()).unwrap()
}

pub fn header<'a, B>(response: &'a http::Response<B>, name: &str) -> &'a str {
    response.headers().get(name).map_or("absent", |value| value.to_str().unwrap())
}

/// What the first limit has left for the client of [`request`].
pub fn remaining(limiter: &Limiter) -> u64 {
    let probe = weirgate::Request::new().with("ip", "10.0.0.1").with("cost", 0).with("tokens", 0);
    limiter.peek(&probe).wait().unwrap().limits[0].remaining
}

/// Runs `work` while the limiter's clock follows tokio's paused one, and returns how long it took too.
pub async fn timed<T>(limiter: &Limiter, work: impl Future<Output = T>) -> (T, Duration) {
    let (start, origin, mut work) = (tokio::time::Instant::now(), limiter.clock().now(), pin!(work));
    let output = std::future::poll_fn(|context| {
        limiter.clock().set(origin + start.elapsed().as_micros() as Micros);
        work.as_mut().poll(context)
    });
    (output.await, start.elapsed())
}

/// A body of these frames, whose length is not known in advance.
pub fn frames(frames: impl IntoIterator<Item = Frame<Bytes>>) -> Body {
    struct Frames(VecDeque<Frame<Bytes>>);

    impl http_body::Body for Frames {
        type Data = Bytes;
        type Error = Infallible;

        fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
            Poll::Ready(self.0.pop_front().map(Ok))
        }
    }
    Body::new(Frames(frames.into_iter().collect()))
}

/// A body whose data comes from a function.
pub struct Polled<F>(pub F);

impl<F: FnMut(&mut Context<'_>) -> Poll<Option<Bytes>> + Unpin> http_body::Body for Polled<F> {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        (self.0)(context).map(|data| data.map(|data| Ok(Frame::data(data))))
    }
}

pub fn trailers(name: &'static str, value: &str) -> Frame<Bytes> {
    Frame::trailers([(name.parse().unwrap(), value.parse().unwrap())].into_iter().collect())
}

pub fn cases(count: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases: count, rng_seed, failure_persistence: None, ..Default::default() }
}
