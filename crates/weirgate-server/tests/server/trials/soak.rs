//! Mixed traffic for a long time, at a rate that leaves the machine free for other work.

use std::time::Duration;

use reqwest::Client;
use serde_json::{Value, json};
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{Instant, MissedTickBehavior, interval};
use weirgate_testkit::trial::{is_short, sized};

use super::request_kinds::{REQUEST_KINDS, SHORT_TIMEOUTS, send_kind};
use super::{MB, descriptors, resident_bytes, wait_for_descriptors};
use crate::support::*;
use crate::upstream::App;

/// Each round is one exchange with `serve` and one with `proxy`.
const ROUND: Duration = Duration::from_millis(10);
const ROUNDS_BETWEEN_SAMPLES: usize = 100;
const ROUNDS_BETWEEN_RELOADS: usize = 500;
const LEAST_ROUNDS: usize = 6 * ROUNDS_BETWEEN_SAMPLES;

/// Every client is new, and every window short, so what is not forgotten shows as growth.
fn policy(key: &str) -> String {
    format!(
        "{{ticket_ttl: 5s, attributes: [tokens], rules: [
          {{name: bucket, key: {key}, limit: 3/5s, degrade: 1}},
          {{name: fixed, key: {key}, algorithm: fixed_window, limit: 10/5s}},
          {{name: log, key: {key}, algorithm: sliding_log, limit: 10/5s}},
          {{name: sliding, key: {key}, algorithm: sliding_window, limit: 2/5s, shadow: true}},
          {{name: queue, key: {key}, algorithm: leaky_bucket, limit: 100/s}},
          {{name: slots, key: {key}, concurrency: 5, slot_timeout: 5s}},
          {{name: failures, key: {key}, limit: 10/5s, count: failures}},
          {{name: tokens, key: {key}, cost: tokens, estimate: 10, limit: 1000/5s}}]}}"
    )
}

async fn call_the_api(round: usize, base: String, client: Client) {
    let user = json!({"user": round});
    let call = async |path: &str, body: &Value, status: u16| {
        let response = client.post(format!("{base}{path}")).json(body).send().await.unwrap();
        assert_eq!(response.status(), status, "{path}");
        response.json::<Value>().await.unwrap()
    };
    match round % 5 {
        0 => drop(call("/v1/check", &user, 200).await),
        1 => drop(call("/v1/peek", &user, 200).await),
        2 => assert_eq!(call("/v1/batch", &json!(vec![user; 6]), 200).await[5]["allowed"], false),
        3 => drop(call("/v1/check", &json!([round]), 400).await),
        _ => {
            let ticket = &call("/v1/check", &user, 200).await["ticket"];
            call("/v1/renew", &json!({"ticket": ticket}), 200).await;
            call("/v1/settle", &json!({"ticket": ticket, "tokens": 25, "status": 200}), 200).await;
        }
    }
}

async fn fetch(url: String, client: Client, user: usize) {
    let response = client.get(url).header("x-user", user).send().await.unwrap();
    assert_eq!(response.status(), 200);
    response.bytes().await.unwrap();
}

/// The median of the second quarter, by when the tables have filled, and of the last.
fn early_and_late(samples: &[u64]) -> [u64; 2] {
    let quarter = samples.len() / 4;
    [1, 3].map(|number| *samples[number * quarter..][..quarter].to_vec().select_nth_unstable(quarter / 2).1)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a trial: run scripts/trials"]
async fn trial_mixed_traffic_keeps_memory_and_descriptors_flat() {
    let minutes = std::env::var("TRIAL_MINUTES").map_or(20, |text| text.parse().expect("TRIAL_MINUTES is a number"));
    let minutes = sized(minutes, 0);
    let app = App::start().await;
    let servers = [serve(&policy("user"), &[]), proxy(&app.url, &policy("header.x-user"), &SHORT_TIMEOUTS)];
    let at_rest = servers.each_ref().map(|server| descriptors(server));
    let (api, proxy) = (servers[0].url(""), servers[1].address());
    let metrics = servers.each_ref().map(|server| server.admin_url("/metrics"));
    let (mut memory, mut files) = ([vec![], vec![]], [vec![], vec![]]);
    let (mut exchanges, mut clients, mut round) = (JoinSet::new(), [http1(), http2()], 0);
    let (mut ticks, start) = (interval(ROUND), Instant::now());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

    while start.elapsed() < Duration::from_mins(minutes) || round < LEAST_ROUNDS {
        ticks.tick().await;
        round += 1;
        let (client, http2) = (clients[round % 2].clone(), clients[1].clone());
        exchanges.spawn(call_the_api(round, api.clone(), client.clone()));
        match round % 3 {
            0 => exchanges
                .spawn(async move { send_kind(round / 3 % REQUEST_KINDS, proxy, &http2, &round.to_string()).await }),
            _ => exchanges.spawn(fetch(format!("http://{proxy}/"), client, round)),
        };
        if round % ROUNDS_BETWEEN_SAMPLES == 0 {
            clients = [http1(), crate::support::http2()];
            for (number, server) in servers.iter().enumerate() {
                memory[number].push(resident_bytes(server));
                files[number].push(descriptors(server) as u64);
            }
        }
        if round % ROUNDS_BETWEEN_RELOADS == 0 {
            block_in_place(|| servers.iter().for_each(|server| server.signal("HUP")));
            metrics.iter().for_each(|url| drop(exchanges.spawn(fetch(url.clone(), http1(), 0))));
        }
        std::iter::from_fn(|| exchanges.try_join_next()).for_each(Result::unwrap);
    }
    exchanges.join_all().await;
    drop(clients);

    for (number, name) in ["serve", "proxy"].into_iter().enumerate() {
        let (memory, files) = (early_and_late(&memory[number]), early_and_late(&files[number]));
        let [early, late] = memory.map(|bytes| bytes as f64 / MB as f64);
        println!("{name}: {round} exchanges in {minutes} minutes; {early:.1} then {late:.1} MB; descriptors {files:?}");
        let is_flat = memory[1] < memory[0] + memory[0] / 10 + MB && files[1] < files[0] + 20;
        // The short form ends before the tables have filled.
        assert!(is_flat || is_short(), "{name}");
        wait_for_descriptors(&servers[number], at_rest[number]).await;
    }
}
