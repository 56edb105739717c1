//! Runs tests/cases.json through the reqwest middleware.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::{Extensions, HeaderMap};
use parking_lot::Mutex;
use reqwest::{Body, Request, Response};
use reqwest_middleware::{Middleware, Next};
use serde::Deserialize;
use tokio::time::Instant;
use weirgate_client::{RetryMiddleware, RetryOptions};

const BODY: &str = "the same bytes";

#[derive(Deserialize)]
struct File {
    unix_ms: u64,
    cases: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    random: f64,
    options: Options,
    requests: Vec<Exchange>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    retries: Option<u32>,
    base_delay_ms: Option<u64>,
    max_delay_ms: Option<u64>,
    deadline_ms: Option<u64>,
    pace: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Exchange {
    method: Option<String>,
    origin: Option<String>,
    headers: HashMap<String, String>,
    body: Option<String>,
    attempts: Vec<Attempt>,
}

#[derive(Clone, Deserialize)]
struct Attempt {
    at: u64,
    status: Option<u16>,
    #[serde(default)]
    headers: HashMap<String, String>,
}

struct Script {
    name: String,
    start: Instant,
    attempts: Mutex<std::vec::IntoIter<Attempt>>,
}

#[async_trait::async_trait]
impl Middleware for Script {
    async fn handle(&self, request: Request, _: &mut Extensions, _: Next<'_>) -> reqwest_middleware::Result<Response> {
        let attempt = self.attempts.lock().next().unwrap_or_else(|| panic!("{}: one attempt too many", self.name));
        let at = self.start.elapsed().as_millis() as u64;
        assert!(at.abs_diff(attempt.at) <= 2, "{}: sent at {at}, not {}", self.name, attempt.at);
        assert!(request.body().and_then(Body::as_bytes).is_none_or(|bytes| bytes == BODY.as_bytes()));
        let Some(status) = attempt.status else { return Err(network_error().await.into()) };
        let mut response = http::Response::builder().status(status).body("").unwrap();
        *response.headers_mut() = HeaderMap::try_from(&attempt.headers).unwrap();
        Ok(response.into())
    }
}

/// reqwest's errors have no constructor, so this has a lookup fail.
async fn network_error() -> reqwest::Error {
    struct NoNames;
    impl reqwest::dns::Resolve for NoNames {
        fn resolve(&self, _: reqwest::dns::Name) -> reqwest::dns::Resolving {
            Box::pin(async { Err("no such name".into()) })
        }
    }
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).dns_resolver(NoNames).build().unwrap();
    client.get("http://a.test").send().await.unwrap_err()
}

async fn run(case: Case, unix_ms: u64) {
    let (usual, given) = (RetryOptions::default(), case.options);
    let options = RetryOptions {
        retries: given.retries.unwrap_or(usual.retries),
        base_delay: given.base_delay_ms.map_or(usual.base_delay, Duration::from_millis),
        max_delay: given.max_delay_ms.map_or(usual.max_delay, Duration::from_millis),
        deadline: given.deadline_ms.map_or(usual.deadline, Duration::from_millis),
        pace: given.pace.unwrap_or(usual.pace),
    };
    let start = Instant::now();
    let retry = RetryMiddleware::new(options)
        .with_sources(move || Duration::from_millis(unix_ms) + start.elapsed(), move || case.random);
    let script = Arc::new(Script { name: case.name.clone(), start, attempts: Mutex::default() });
    let client = crate::client(retry, script.clone());
    for exchange in case.requests {
        let expected = exchange.attempts.last().unwrap().status;
        *script.attempts.lock() = exchange.attempts.into_iter();
        let method = exchange.method.as_deref().unwrap_or("GET").parse().unwrap();
        let request = client.request(method, exchange.origin.as_deref().unwrap_or("http://a.test"));
        let request = request.headers(HeaderMap::try_from(&exchange.headers).unwrap());
        let request = match exchange.body.as_deref() {
            Some("stream") => request.body(Body::wrap(BODY.to_owned())),
            Some(_) => request.body(BODY),
            None => request,
        };
        let status = request.send().await.ok().map(|response| response.status().as_u16());
        assert_eq!((status, script.attempts.lock().len()), (expected, 0), "{}", case.name);
    }
}

#[tokio::test(start_paused = true)]
async fn passes_the_shared_cases() {
    let file: File = serde_json::from_str(include_str!("../cases.json")).unwrap();
    for case in file.cases {
        run(case, file.unix_ms).await;
    }
}
