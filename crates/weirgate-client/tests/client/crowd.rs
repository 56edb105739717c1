//! Many callers on one key, against a token bucket of 100 a second, in virtual time.

use std::sync::Arc;
use std::time::Duration;

use http::Extensions;
use parking_lot::Mutex;
use reqwest::{Request, Response};
use reqwest_middleware::{Middleware, Next};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use weirgate_client::{RetryMiddleware, RetryOptions};

const REQUESTS: u32 = 1000;
const TOKEN: Duration = Duration::from_millis(10);
const WINDOW: Duration = Duration::from_secs(1);
/// The first 100 are free, and the rest come at 100 a second.
const LEAST: Duration = Duration::from_secs(9);

struct Bucket {
    full_at: Instant,
    refused: u32,
    random: fastrand::Rng,
}

struct Server {
    bucket: Mutex<Bucket>,
    latency_ms: u64,
}

impl Server {
    fn answer(&self) -> Response {
        let (mut bucket, now) = (self.bucket.lock(), Instant::now());
        let mut response = http::Response::builder().header("ratelimit-policy", r#""api";q=100;w=1"#);
        if bucket.full_at + TOKEN > now + WINDOW {
            bucket.refused += 1;
            response = response.status(429).header("retry-after", 1);
        } else {
            bucket.full_at = bucket.full_at.max(now) + TOKEN;
        }
        let remaining = (now + WINDOW - bucket.full_at).as_micros() / TOKEN.as_micros();
        response.header("ratelimit", format!(r#""api";r={remaining};t=1"#)).body("").unwrap().into()
    }

    async fn travel(&self) {
        let millis = self.bucket.lock().random.u64(0..=self.latency_ms);
        sleep(Duration::from_millis(millis)).await;
    }
}

#[async_trait::async_trait]
impl Middleware for Server {
    async fn handle(&self, _: Request, _: &mut Extensions, _: Next<'_>) -> reqwest_middleware::Result<Response> {
        self.travel().await;
        let response = self.answer();
        self.travel().await;
        Ok(response)
    }
}

/// Returns the time that it took for every request to succeed, and how many attempts were refused.
async fn run(clients: u32, tasks_each: u32, latency_ms: u64, options: RetryOptions) -> (Duration, u32) {
    let start = Instant::now();
    let bucket = Mutex::new(Bucket { full_at: start, refused: 0, random: fastrand::Rng::with_seed(latency_ms) });
    let server = Arc::new(Server { bucket, latency_ms });
    let mut tasks = JoinSet::new();
    for seed in 0..clients {
        let random = Mutex::new(fastrand::Rng::with_seed(seed.into()));
        let retry = RetryMiddleware::new(options).with_sources(Duration::default, move || random.lock().f64());
        let client = crate::client(retry, server.clone());
        for _ in 0..tasks_each {
            let client = client.clone();
            tasks.spawn(async move {
                for _ in 0..REQUESTS / clients / tasks_each {
                    assert_eq!(client.get("http://a.test").send().await.unwrap().status(), 200);
                }
            });
        }
    }
    tasks.join_all().await;
    (start.elapsed(), server.bucket.lock().refused)
}

#[tokio::test(start_paused = true)]
async fn callers_that_share_a_key_finish_near_the_least_time_with_few_refusals() {
    for (clients, tasks_each, latency_ms) in [(20, 1, 1), (20, 1, 10), (20, 1, 40), (1, 1, 1), (1, 20, 10), (4, 5, 10)]
    {
        let (time, refused) = run(clients, tasks_each, latency_ms, RetryOptions::default()).await;
        let outcome = format!("{clients} x {tasks_each}, {latency_ms} ms away: {time:?}, {refused} refused");
        println!("{outcome}");
        assert!(time <= LEAST.mul_f64(1.1) && refused < REQUESTS / 20, "{outcome}");
    }
}

#[tokio::test(start_paused = true)]
async fn retrying_alone_is_refused_often() {
    let (_, refused) = run(20, 1, 1, RetryOptions { pace: false, ..RetryOptions::default() }).await;
    assert!(refused > REQUESTS / 10, "{refused}");
}

#[tokio::test(start_paused = true)]
async fn requests_begun_all_at_once_are_refused_once_at_most() {
    let (time, refused) = run(1, REQUESTS, 10, RetryOptions::default()).await;
    assert!(time <= LEAST.mul_f64(1.1) && refused <= 900, "{time:?}, {refused} refused");
}
