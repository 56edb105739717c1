//! Calls Envoy's `ShouldRateLimit` on loopback: `grpc_load PORT SECONDS [CALLS_PER_SECOND]`.
//!
//! Without a rate it keeps 32 calls open on each of 8 connections. With one, calls start on a schedule and their time
//! counts from that, so a stall is not hidden. It prints the calls, those not admitted, and the p99 in microseconds.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::{RateLimitDescriptor, rate_limit_descriptor::Entry};
use envoy_types::pb::envoy::service::ratelimit::v3::RateLimitRequest;
use h2::client::SendRequest;
use http::{HeaderValue, Request};
use prost::Message;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

const CONNECTIONS: usize = 8;
const STREAMS: usize = 32;
const USERS: usize = 10_000;
const TICK: Duration = Duration::from_millis(1);

/// How long a call took, and whether it was admitted.
type Call = (Duration, bool);

struct Load {
    head: Request<()>,
    connections: Vec<SendRequest<Bytes>>,
    messages: Vec<Bytes>,
}

fn message(user: usize) -> Bytes {
    let entries = vec![Entry { key: "user".into(), value: format!("user-{user}") }];
    let descriptors = vec![RateLimitDescriptor { entries, ..Default::default() }];
    let message = RateLimitRequest { domain: "bench".into(), descriptors, hits_addend: 0 }.encode_to_vec();
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat().into()
}

impl Load {
    async fn connect(port: u16, timeout: &'static str) -> Result<Self, Box<dyn Error>> {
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
            .header("grpc-timeout", HeaderValue::from_static(timeout))
            .body(())?;
        Ok(Self { head, connections, messages: (0..USERS).map(message).collect() })
    }

    async fn call(&self, connection: usize, user: usize, due: Instant) -> Result<Call, h2::Error> {
        let mut sender = self.connections[connection % CONNECTIONS].clone().ready().await?;
        let (response, mut stream) = sender.send_request(self.head.clone(), false)?;
        stream.send_data(self.messages[user % USERS].clone(), true)?;
        let (mut body, mut start) = (response.await?.into_body(), Vec::new());
        while let Some(data) = body.data().await.transpose()? {
            body.flow_control().release_capacity(data.len())?;
            start.extend(data.iter().take(7));
        }
        let succeeded =
            body.trailers().await?.is_some_and(|end| end.get("grpc-status").is_some_and(|code| code == "0"));
        // After the five bytes of framing comes the overall code: field 1, with 1 for OK.
        Ok((due.elapsed(), succeeded && start.get(5..7) == Some(&[8, 1])))
    }

    async fn flat_out(self: Arc<Self>, time: Duration) -> Result<Vec<Call>, h2::Error> {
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
        Ok(callers.join_all().await.into_iter().collect::<Result<Vec<_>, h2::Error>>()?.concat())
    }

    async fn paced(self: Arc<Self>, time: Duration, rate: f64) -> Result<Vec<Call>, h2::Error> {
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
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [port, seconds, rate @ ..] = &arguments[..] else {
        return Err("usage: grpc_load PORT SECONDS [CALLS_PER_SECOND]".into());
    };
    // With Envoy's own 20 ms, a slow store would be answered for locally, and the figures would not show it.
    let load = Arc::new(Load::connect(port.parse()?, "2000m").await?);
    let time = Duration::try_from_secs_f64(seconds.parse()?)?;
    let mut calls = match rate.first() {
        Some(rate) => load.paced(time, rate.parse()?).await?,
        None => load.flat_out(time).await?,
    };
    calls.sort_unstable();
    let p99 = calls.get(calls.len() * 99 / 100).ok_or("no call was made")?.0;
    println!("{} {} {}", calls.len(), calls.iter().filter(|(_, admitted)| !admitted).count(), p99.as_micros());
    Ok(())
}
