//! Many clients that waste the server's time, beside one that must still be served.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use weirgate_testkit::{Server, WAIT_LIMIT, trial::sized};

use super::request_kinds::{REQUEST_KINDS, SHORT_TIMEOUTS, send_kind};
use super::{MB, descriptors, peak_bytes, wait_for_descriptors};
use crate::connections::{HALF_A_BODY, STALLERS};
use crate::support::*;
use crate::upstream::App;

fn crowd() -> usize {
    sized(10_000, 500)
}

/// Runs `clients`, while another client asks on a new connection every 20 ms. Also returns its longest wait.
async fn beside_a_normal_client<T>(server: &Server, clients: impl Future<Output = T>) -> (T, Duration) {
    let (url, (finish, mut finished)) = (server.url("/v1/check"), tokio::sync::oneshot::channel());
    let normal = tokio::spawn(async move {
        let mut longest = Duration::ZERO;
        loop {
            let (is_last, start) = (finished.try_recv().is_ok(), Instant::now());
            let response = http1().post(&url).header("x-user", "polite").body(r#"{"user": "polite"}"#).send().await;
            assert_eq!(response.unwrap().status(), 200);
            longest = longest.max(start.elapsed());
            if is_last {
                return longest;
            }
            sleep(Duration::from_millis(20)).await;
        }
    });
    let outcome = clients.await;
    let _ = finish.send(());
    let longest = normal.await.unwrap();
    // Far above the usual, since the clients and the server share a machine.
    assert!(longest < sized(Duration::from_secs(10), WAIT_LIMIT), "the polite client waited {longest:?}");
    (outcome, longest)
}

async fn flood(name: &str, server: &Server, openings: &[&str]) {
    let (at_rest, bytes_at_rest, address) = (descriptors(server), peak_bytes(server), server.address());
    let clients = async {
        let mut clients = Vec::new();
        for opening in openings.iter().cycle().take(crowd()) {
            let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
            stream.write_all(opening.as_bytes()).await.unwrap();
            clients.push((stream, *opening == HALF_A_BODY));
        }
        for _ in 0..sized(3, 1) {
            sleep(Duration::from_secs(1)).await;
            for (stream, _) in clients.iter().filter(|(_, trickles)| *trickles) {
                let _ = stream.try_write(b" ");
            }
        }
        clients
    };
    let (clients, longest) = beside_a_normal_client(server, clients).await;
    let (open, peak) = (descriptors(server), peak_bytes(server));
    println!("{name}: {open} descriptors, {} MB at most, longest wait {longest:.0?}", peak / MB);
    // The growth includes the pages of code that have run, and a debug build has many.
    assert!(peak - bytes_at_rest < 50_000 * crowd() as u64 + sized(0, 30 * MB));
    drop(clients);
    wait_for_descriptors(server, at_rest).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a trial: run scripts/trials"]
async fn trial_ten_thousand_idle_or_slow_connections() {
    let files = rlimit::increase_nofile_limit(20_000).unwrap();
    let needed = crowd() as u64 * 8 / 5;
    assert!(files >= needed, "this trial needs `ulimit -Hn` of at least {needed}");
    let [ample, tight] = [crowd() * 6 / 5, crowd() / 5].map(|room| room.to_string());
    let app = App::start().await;
    for room in [&ample, &tight] {
        let flags = ["--max-connections", room, "--client-timeout", "1h"];
        flood(&format!("serve, room for {room}"), &serve(HIGH_LIMIT, &flags), &STALLERS).await;
        flood(&format!("proxy, room for {room}"), &proxy(&app.url, HIGH_LIMIT, &flags), &STALLERS).await;
    }
    let flags = ["--max-connections", &tight, "--client-timeout", "1h"];
    flood("serve, slow bodies only", &serve(HIGH_LIMIT, &flags), &[HALF_A_BODY]).await;
    flood("proxy, slow bodies only", &proxy(&app.url, HIGH_LIMIT, &flags), &[HALF_A_BODY]).await;
}

/// Waits until a request from one of the many clients is told that this much remains.
async fn wait_for_remaining(server: &Server, expected: &[&str]) {
    let start = Instant::now();
    loop {
        let request = http1().post(server.url("/v1/peek")).header("x-user", "crowd").body(r#"{"user": "crowd"}"#);
        let response = request.send().await.unwrap();
        let state = response.headers()["ratelimit"].to_str().unwrap();
        if expected.iter().all(|limit| state.contains(limit)) {
            return;
        }
        assert!(start.elapsed() < WAIT_LIMIT, "{state} never became {expected:?}");
        sleep(Duration::from_millis(200)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a trial: run scripts/trials"]
async fn trial_cancelled_requests_and_a_stalled_upstream_leak_nothing() {
    // Slots last an hour, so one that comes back was freed and did not expire.
    let policy = "rules:
      - {name: slots, key: header.x-user, concurrency: 300, slot_timeout: 1h}
      - {name: queue, key: header.x-user, algorithm: leaky_bucket, limit: 500/s, queue: 100}";
    let app = App::start().await;
    let server = proxy(&app.url, policy, &SHORT_TIMEOUTS);
    let (at_rest, address) = (descriptors(&server), server.address());
    let at_once = sized(400, 250);
    let clients = (0..at_once).map(|client| async move {
        let http2 = http2();
        for round in 0..crowd() / at_once {
            send_kind(client + round, address, &http2, "crowd").await;
        }
    });
    let (_, longest) = beside_a_normal_client(&server, clients.collect::<JoinSet<_>>().join_all()).await;
    wait_for_remaining(&server, &[r#""slots";r=299;"#, r#""queue";r=100;"#]).await;
    wait_for_descriptors(&server, at_rest).await;
    let peak = peak_bytes(&server) / MB;
    println!("{} requests of {REQUEST_KINDS} kinds: {peak} MB at most, longest wait {longest:.0?}", crowd());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a trial: run scripts/trials"]
async fn trial_abandoned_tickets_expire() {
    let policy = "{ticket_ttl: 3s, attributes: [tokens], rules: [
      {name: slots, concurrency: 10000, slot_timeout: 3s},
      {name: tokens, cost: tokens, estimate: 10, limit: 1000000/s}]}";
    let server = serve(policy, &[]);
    let (_, decisions) = post(&server, "/v1/batch", json!(vec![json!({"user": "crowd"}); crowd()])).await;
    let tickets: Vec<&Value> = decisions.as_array().unwrap().iter().map(|decision| &decision["ticket"]).collect();
    assert!(tickets.iter().all(|ticket| ticket.is_string()));
    wait_for_remaining(&server, &[r#""slots";r=9999;"#]).await;
    for ticket in tickets.iter().step_by(100) {
        let start = Instant::now();
        // Settling nothing but the slot would leave an open ticket's cost open.
        while post(&server, "/v1/settle", json!({"ticket": ticket})).await.0 != 404 {
            assert!(start.elapsed() < WAIT_LIMIT, "{ticket} never expired");
            sleep(Duration::from_millis(200)).await;
        }
    }
}
