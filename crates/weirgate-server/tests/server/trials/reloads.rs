//! Reloads, good and bad, while requests arrive.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tempfile::TempDir;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::Instant;
use weirgate_testkit::{Server, WAIT_LIMIT, trial::sized, weirgate};

use super::{MB, peak_bytes};
use crate::support::*;
use crate::upstream::App;

const BASE: u64 = 100_000_000;

/// The counting rules change their limits and their places, and another rule comes and goes.
fn policy(version: u64) -> String {
    let limit = BASE + version;
    let mut rules = [
        format!("{{name: window, algorithm: fixed_window, limit: {limit}/3650d}}"),
        format!("{{name: log, algorithm: sliding_log, limit: {limit}/24h}}"),
        format!("{{name: passing-{}, limit: 1000000000/s}}", version % 7),
    ];
    rules.rotate_left(version as usize % 3);
    format!("rules: [{}]", rules.join(", "))
}

/// Makes one request, which must be admitted, and returns its headers.
async fn ask(client: &reqwest::Client, url: &str) -> http::HeaderMap {
    let response = client.post(url).body("{}").send().await.unwrap();
    assert_eq!(response.status(), 200);
    let headers = response.headers().clone();
    response.bytes().await.unwrap();
    headers
}

async fn reload_under_load(arguments: &[&str]) {
    let folder = TempDir::new().unwrap();
    let (file, aside) = (folder.path().join("policy.yaml"), folder.path().join("next.yaml"));
    fs::write(&file, policy(0)).unwrap();
    let mut command = weirgate!();
    command.args(arguments).arg("--policy").arg(&file);
    let mut server = Server::start(command);
    let (url, done) = (server.url("/v1/check"), Arc::new(AtomicBool::new(false)));
    let load = [http1(), http1(), http2(), http2()].into_iter().map(|client| {
        let (url, done) = (url.clone(), done.clone());
        async move {
            let mut sent = 0;
            while !done.load(Relaxed) {
                ask(&client, &url).await;
                sent += 1;
            }
            sent
        }
    });
    let (load, client, mut sent) = (load.collect::<JoinSet<u64>>(), http1(), 0);

    let reloads = sized(1_000, 50);
    for version in 1..=reloads {
        let mistake = (version % 5 == 2).then(|| format!("fortnite{version}x"));
        let text = mistake.as_ref().map_or_else(|| policy(version), |word| format!("rules: [{{limit: 5/{word}}}]"));
        fs::write(&aside, text).unwrap();
        fs::rename(&aside, &file).unwrap();
        block_in_place(|| server.signal("HUP"));
        if let Some(word) = &mistake {
            block_in_place(|| server.wait_for_log(word));
        }
        let (in_force, start) = ((BASE + version - u64::from(mistake.is_some())).to_string(), Instant::now());
        sent += 1;
        while ask(&client, &url).await["x-ratelimit-limit"] != in_force {
            assert!(start.elapsed() < WAIT_LIMIT, "the limit never became {in_force}");
            sent += 1;
        }
    }

    done.store(true, Relaxed);
    sent += load.join_all().await.iter().sum::<u64>() + 1;
    let headers = ask(&client, &url).await;
    let state = headers["ratelimit"].to_str().unwrap();
    for rule in ["window", "log"] {
        assert!(state.contains(&format!("\"{rule}\";r={};", BASE + reloads - sent)), "{sent} were sent: {state}");
    }
    println!("{}: {sent} requests, all counted; {} MB at most", arguments[0], peak_bytes(&server) / MB);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a trial: run scripts/trials"]
async fn trial_a_thousand_reloads_under_load() {
    reload_under_load(&["serve"]).await;
    reload_under_load(&["proxy", "--upstream", &App::start().await.url]).await;
}
