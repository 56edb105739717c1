//! One caller's microseconds for each request, from its decision to the end of its settlement.
//!
//! `door CALL POLICY REQUESTS OUTCOME WARM_UP_MS MILLISECONDS ENDING...`, where `OUTCOME` is `admitted` or `any`.
//!
//! - For the calls `check` and `wait`, each line of `REQUESTS` has names and values with tabs between them. `ENDING` is
//!   the names and numbers with which a ticket is settled.
//! - For `layer`, `REQUESTS` has HTTP requests that each end in NUL. `ENDING` is a file with the application's response.
//!
//! bench/node/door.mjs, bench/python/door.py and bench/java/src/door do the same for `check` and `wait`.

use std::{convert::Infallible, error::Error, fs};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, Uri};
use http_body_util::{BodyExt, Full};
use tower::{Layer, ServiceExt, service_fn};
use weirgate::http::{Body, RateLimitLayer};
use weirgate::{Clock, Limiter, MILLISECOND, Micros, Peer, Policy, Request, Settlement};

/// So many requests are made before any is timed, however long they take, so that each client's lookup is cached.
const FIRST_REQUESTS: usize = 1_000;
const CALLS_BETWEEN_CLOCK_READS: usize = 20;

/// The names and values of one line of a file of requests.
pub fn attributes(line: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut words = line.split('\t');
    std::iter::from_fn(move || words.next().zip(words.next()))
}

struct Timer {
    must_admit: bool,
    rounds: [Micros; 2],
}

impl Timer {
    /// The figure of the last round. `admits` makes one request.
    async fn time<R>(&self, requests: &[R], admits: impl AsyncFn(&R) -> bool) -> f64 {
        let send = async |request| assert!(admits(request).await || !self.must_admit, "a request was refused");
        for request in requests.iter().take(FIRST_REQUESTS) {
            send(request).await;
        }
        let (clock, mut requests, mut figure) = (Clock::system(), requests.iter().cycle(), 0.0);
        for length in self.rounds {
            let (started, mut calls) = (clock.now(), 0);
            while clock.now() < started + length {
                for request in requests.by_ref().take(CALLS_BETWEEN_CLOCK_READS) {
                    send(request).await;
                }
                calls += CALLS_BETWEEN_CLOCK_READS;
            }
            figure = (clock.now() - started) as f64 / calls as f64;
        }
        figure
    }
}

/// The first line, the headers and the body of a request or a response.
fn message(text: &str) -> (&str, HeaderMap, Bytes) {
    let (head, body) = text.split_once("\r\n\r\n").expect("a head ends in an empty line");
    let mut lines = head.lines();
    let first = lines.next().unwrap_or_default();
    let fields = lines.filter_map(|line| line.split_once(": "));
    let headers = fields.map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())).collect();
    (first, headers, body.to_owned().into())
}

async fn drain(body: impl BodyExt) {
    let mut body = std::pin::pin!(body);
    while body.frame().await.is_some() {}
}

async fn through_layer(limiter: Limiter, timer: &Timer, requests: &str, response: &str) -> f64 {
    let (_, headers, body) = &message(response);
    let application = service_fn(move |request: http::Request<Body<Full<Bytes>>>| async move {
        drain(request.into_body()).await;
        let mut response = http::Response::new(Full::new(body.clone()));
        response.headers_mut().clone_from(headers);
        Ok::<_, Infallible>(response)
    });
    let service = RateLimitLayer::new(limiter).layer(application);
    let parse = |text| {
        let (first, headers, body) = message(text);
        let words: Vec<&str> = first.split(' ').collect();
        let mut request = http::Request::new(Full::new(body));
        *request.method_mut() = words[0].parse::<Method>().unwrap();
        *request.uri_mut() = words[1].parse::<Uri>().unwrap();
        *request.headers_mut() = headers;
        request.extensions_mut().insert(Peer::Ip([127, 0, 0, 1].into()));
        request
    };
    let admits = async |request: &http::Request<Full<Bytes>>| {
        let Ok(response) = service.clone().oneshot(request.clone()).await;
        let admitted = response.status().is_success();
        drain(response.into_body()).await;
        admitted
    };
    timer.time(&requests.split_terminator('\0').map(parse).collect::<Vec<_>>(), admits).await
}

async fn directly(limiter: Limiter, timer: &Timer, requests: &str, waits: bool, ending: &[String]) -> f64 {
    let settlement = ending.chunks(2).fold(Settlement::new(), |settlement, pair| match pair[0].as_str() {
        "status" => settlement.status(pair[1].parse().unwrap()),
        name => settlement.cost(name, pair[1].parse().unwrap()),
    });
    let admits = async |pairs: &Vec<(&str, &str)>| {
        let mut request = Request::new();
        pairs.iter().for_each(|&(name, value)| request.set(name, value));
        let decision = if waits { limiter.wait(&request, 1, None).await } else { limiter.check(&request).await };
        let decision = decision.expect("the request is valid");
        if let Some(ticket) = &decision.ticket {
            assert!(limiter.settle(ticket, &settlement).await.expect("the ticket is valid"));
        }
        decision.allowed
    };
    timer.time(&requests.lines().map(|line| attributes(line).collect()).collect::<Vec<_>>(), admits).await
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let [call, policy, requests, outcome, warm_up, length, ending @ ..] = arguments else {
        return Err("see the top of door.rs".into());
    };
    let (limiter, requests) = (Limiter::new(Policy::load(policy)?)?, fs::read_to_string(requests)?);
    let rounds = [warm_up.parse::<Micros>()?, length.parse()?].map(|millis| millis * MILLISECOND);
    let timer = Timer { must_admit: outcome == "admitted", rounds };
    let figure = match (call.as_str(), ending) {
        ("layer", [response]) => through_layer(limiter, &timer, &requests, &fs::read_to_string(response)?).await,
        _ => directly(limiter, &timer, &requests, call == "wait", ending).await,
    };
    println!("{figure}");
    Ok(())
}
