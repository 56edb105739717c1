//! Three nodes that get requests at a steady rate, whether or not the earlier ones have been answered.
//!
//! `sync_load REDIS_PORT LIMIT even|skewed ROUND_TRIP_MS KEYS REQUESTS_PER_MS MILLISECONDS` counts under `LIMIT` a month,
//! with `sync: 250ms`. It prints the decisions, how many were admitted, how many were on a key that their node had seen
//! and that was below half its limit, and how many of those waited for Redis.

use std::{cell::RefCell, collections::HashSet, error::Error, rc::Rc, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc,
    task::{JoinSet, LocalSet},
    time::{Instant, interval, sleep, sleep_until},
};
use weirgate::{Limiter, Policy, Request};

const NODES: usize = 3;

/// Passes bytes on after `delay`, however many are already under way.
async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (send, mut chunks) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let _ = send.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    while let Some((due, chunk)) = chunks.recv().await {
        sleep_until(due).await;
        if to.write_all(&chunk).await.is_err() {
            return;
        }
    }
}

async fn relay(listener: TcpListener, port: u16, round_trip: Duration) -> std::io::Result<()> {
    loop {
        let (client, server) = (listener.accept().await?.0, TcpStream::connect(("127.0.0.1", port)).await?);
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
        tokio::spawn(carry(from_client, to_server, round_trip / 2));
        tokio::spawn(carry(from_server, to_client, round_trip / 2));
    }
}

#[derive(Default)]
struct Tally {
    /// Each node and key for which a reply has come.
    seen: HashSet<(usize, usize)>,
    admitted: u64,
    far: u64,
    far_that_waited: u64,
}

#[tokio::main(worker_threads = 1)]
pub async fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let numbers: Vec<usize> = arguments.iter().filter_map(|number| number.parse().ok()).collect();
    let [port, limit, round_trip, keys, per_milli, millis] = numbers[..] else {
        return Err("see the top of sync_load.rs".into());
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let text =
        format!("{{store: 'redis://{}', sync: 250ms, rules: [{{limit: {limit}/month}}]}}", listener.local_addr()?);
    tokio::spawn(relay(listener, port.try_into()?, Duration::from_millis(round_trip as u64)));
    let nodes =
        (0..NODES).map(|_| Ok(Limiter::new(Policy::parse(&text)?)?)).collect::<Result<Vec<_>, Box<dyn Error>>>()?;
    // Nodes decide nothing by themselves until they have counted each other.
    sleep(Duration::from_secs(3)).await;

    // Under Zipf's law, the key of rank n gets 1/n as many requests as the first.
    let (mut sum, mut rng) = (0.0, fastrand::Rng::with_seed(1));
    let mut add_rank = |rank| {
        sum += 1.0 / rank as f64;
        sum
    };
    let weights: Vec<f64> = (1..=keys).map(&mut add_rank).collect();
    let mut key_of = |turn: usize| match &*arguments[2] {
        "even" => turn / NODES % keys,
        _ => {
            let point = rng.f64() * weights[keys - 1];
            weights.partition_point(|weight| *weight < point)
        }
    };

    let (tally, mut asked) = (Rc::new(RefCell::new(Tally::default())), vec![0; keys]);
    let (thread, mut waiting, mut pace) = (LocalSet::new(), JoinSet::new(), interval(Duration::from_millis(1)));
    let send = async {
        for turn in 0..millis * per_milli {
            if turn % per_milli == 0 {
                pace.tick().await;
            }
            let (node, key) = (turn % NODES, key_of(turn));
            let reply = nodes[node].check(&Request::new().with("user", format!("user-{key}"))).ready();
            let mut counts = tally.borrow_mut();
            asked[key] += 1;
            if asked[key] <= limit / 2 && counts.seen.contains(&(node, key)) {
                counts.far += 1;
                counts.far_that_waited += u64::from(reply.is_err());
            }
            match reply {
                Ok(decision) => counts.admitted += u64::from(decision.expect("the request is valid").allowed),
                Err(reply) => {
                    let tally = tally.clone();
                    waiting.spawn_local(async move {
                        let allowed = reply.await.expect("the request is valid").allowed;
                        let mut counts = tally.borrow_mut();
                        counts.admitted += u64::from(allowed);
                        counts.seen.insert((node, key));
                    });
                }
            }
        }
        waiting.join_all().await;
    };
    thread.run_until(send).await;
    weirgate::close_all();

    if nodes.iter().map(|node| node.store().status()).any(|status| status.errors + status.late > 0) {
        return Err("not every call reached the store in time".into());
    }
    let Tally { admitted, far, far_that_waited, .. } = tally.take();
    println!("{} {admitted} {far} {far_that_waited}", millis * per_milli);
    Ok(())
}
