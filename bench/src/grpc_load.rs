//! Calls Envoy's `ShouldRateLimit` on loopback: `grpc_load PORT SECONDS REQUESTS SETTLEMENT [CALLS_PER_SECOND]`.
//!
//! `REQUESTS` is a file of attributes, as for `door`, and each line is a call's descriptor. `SETTLEMENT` is `none`, or a
//! JSON object that is posted to `/v1/settle` with each answer's ticket, as an application behind Envoy would.
//!
//! Without a rate it keeps 32 calls open on each of 8 connections. With one, calls start on a schedule and their time
//! counts from that, so a stall is not hidden. It prints the calls, those not admitted, and the p99 in microseconds.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::{RateLimitDescriptor, rate_limit_descriptor::Entry};
use envoy_types::pb::envoy::service::ratelimit::v3::{RateLimitRequest, RateLimitResponse};
use h2::client::SendRequest;
use http::{HeaderValue, Request};
use prost::Message;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::door::attributes;

const CONNECTIONS: usize = 8;
const STREAMS: usize = 32;
const TICK: Duration = Duration::from_millis(1);

/// How long a call took, and whether it was admitted.
type Call = (Duration, bool);
type Failure = Box<dyn Error + Send + Sync>;

struct Load {
    head: Request<()>,
    connections: Vec<SendRequest<Bytes>>,
    messages: Vec<Bytes>,
    settler: Option<Settler>,
}

struct Settler {
    client: reqwest::Client,
    url: String,
    settlement: Value,
}

impl Settler {
    async fn settle(&self, answer: &[u8]) -> Result<(), Failure> {
        let headers = RateLimitResponse::decode(answer)?.request_headers_to_add;
        let ticket = headers.into_iter().find(|header| header.key.eq_ignore_ascii_case("weirgate-ticket"));
        let mut settlement = self.settlement.clone();
        settlement["ticket"] = ticket.ok_or("an answer has no ticket")?.value.into();
        self.client.post(&self.url).json(&settlement).send().await?.error_for_status()?.bytes().await?;
        Ok(())
    }
}

fn message(line: &str) -> Bytes {
    let entries = attributes(line).map(|(name, value)| Entry { key: name.into(), value: value.into() }).collect();
    let descriptors = vec![RateLimitDescriptor { entries, ..Default::default() }];
    let message = RateLimitRequest { domain: "bench".into(), descriptors, hits_addend: 0 }.encode_to_vec();
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat().into()
}

impl Load {
    async fn connect(port: u16, requests: &str, settlement: &str) -> Result<Self, Box<dyn Error>> {
        let mut connections = Vec::new();
        for _ in 0..CONNECTIONS {
            let socket = TcpStream::connect(("127.0.0.1", port)).await?;
            socket.set_nodelay(true)?;
            let mut builder = h2::client::Builder::new();
            let (sender, connection) = builder.initial_connection_window_size(1 << 24).handshake(socket).await?;
            tokio::spawn(connection);
            connections.push(sender);
        }
        let head = Request::post("http://weirgate/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit")
            .header("content-type", HeaderValue::from_static("application/grpc"))
            .header("te", HeaderValue::from_static("trailers"))
            // With Envoy's own 20 ms, a slow store would be answered for locally, and the figures would not show it.
            .header("grpc-timeout", HeaderValue::from_static("2000m"))
            .body(())?;
        let settler = match settlement {
            "none" => None,
            json => Some(Settler {
                client: reqwest::Client::builder().no_proxy().build()?,
                url: format!("http://127.0.0.1:{port}/v1/settle"),
                settlement: serde_json::from_str(json)?,
            }),
        };
        Ok(Self { head, connections, messages: requests.lines().map(message).collect(), settler })
    }

    async fn call(&self, connection: usize, user: usize, due: Instant) -> Result<Call, Failure> {
        let mut sender = self.connections[connection % CONNECTIONS].clone().ready().await?;
        let (response, mut stream) = sender.send_request(self.head.clone(), false)?;
        stream.send_data(self.messages[user % self.messages.len()].clone(), true)?;
        let (mut body, mut answer) = (response.await?.into_body(), Vec::new());
        while let Some(data) = body.data().await.transpose()? {
            body.flow_control().release_capacity(data.len())?;
            answer.extend_from_slice(&data);
        }
        let succeeded =
            body.trailers().await?.is_some_and(|end| end.get("grpc-status").is_some_and(|code| code == "0"));
        // After the five bytes of framing comes the overall code: field 1, with 1 for OK.
        let admitted = succeeded && answer.get(5..7) == Some(&[8, 1]);
        if let Some(settler) = self.settler.as_ref().filter(|_| admitted) {
            settler.settle(&answer[5..]).await?;
        }
        Ok((due.elapsed(), admitted))
    }

    async fn flat_out(self: Arc<Self>, time: Duration) -> Result<Vec<Call>, Failure> {
        let (end, mut callers) = (Instant::now() + time, JoinSet::new());
        for caller in 0..CONNECTIONS * STREAMS {
            let load = self.clone();
            callers.spawn(async move {
                let mut calls = Vec::new();
                while let Some(now) = Some(Instant::now()).filter(|now| *now < end) {
                    calls.push(load.call(caller, caller + calls.len() * CONNECTIONS * STREAMS, now).await?);
                }
                Ok(calls)
            });
        }
        Ok(callers.join_all().await.into_iter().collect::<Result<Vec<_>, Failure>>()?.concat())
    }

    async fn paced(self: Arc<Self>, time: Duration, rate: f64) -> Result<Vec<Call>, Failure> {
        let (start, mut open, mut calls, mut started) = (Instant::now(), JoinSet::new(), Vec::new(), 0);
        for tick in 1..=time.div_duration_f64(TICK) as u32 {
            let due = start + TICK * tick;
            sleep_until(due).await;
            // The timer itself fires up to a tick late, which is not the server's doing.
            let due = Instant::now().min(due + TICK);
            while (started as f64) < rate * (TICK * tick).as_secs_f64() {
                let load = self.clone();
                open.spawn(async move { load.call(started, started, due).await });
                started += 1;
            }
            calls.extend(std::iter::from_fn(|| open.try_join_next()).map(|call| call.expect("a call does not panic")));
        }
        calls.into_iter().chain(open.join_all().await).collect()
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let [port, seconds, requests, settlement, rate @ ..] = arguments else {
        return Err("see the top of grpc_load.rs".into());
    };
    let load = Arc::new(Load::connect(port.parse()?, &std::fs::read_to_string(requests)?, settlement).await?);
    let time = Duration::try_from_secs_f64(seconds.parse()?)?;
    let mut calls = match rate.first() {
        Some(rate) => load.paced(time, rate.parse()?).await,
        None => load.flat_out(time).await,
    }
    .map_err(|failure| failure as Box<dyn Error>)?;
    calls.sort_unstable();
    let p99 = calls.get(calls.len() * 99 / 100).ok_or("no call was made")?.0;
    println!("{} {} {}", calls.len(), calls.iter().filter(|(_, admitted)| !admitted).count(), p99.as_micros());
    Ok(())
}
