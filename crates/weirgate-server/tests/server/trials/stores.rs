//! The memory store's cap and the file store's locks, through `serve`.

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{Duration, Instant, sleep, timeout};
use weirgate_testkit::{Server, WAIT_LIMIT, trial::sized};

use super::{MB, peak_bytes, resident_bytes};
use crate::support::*;

fn batch(users: impl Iterator<Item = u64>) -> String {
    format!("[{}]", users.map(|user| format!(r#"{{"user":{user}}}"#)).collect::<Vec<_>>().join(","))
}

#[tokio::test]
#[ignore = "a trial: run scripts/trials"]
async fn trial_millions_of_keys_against_the_memory_cap() {
    let (cap, keys) = sized((128, 4_800_000), (1, 30_000));
    for algorithm in ["token_bucket", "sliding_log"] {
        let server =
            serve(&format!("{{max_memory: {cap} MB, rules: [{{algorithm: {algorithm}, limit: 5/24h}}]}}"), &[]);
        let (client, before) = (http1(), resident_bytes(&server));
        for first in (0..keys).step_by(500) {
            let response = client.post(server.url("/v1/batch")).body(batch(first..first + 500)).send().await.unwrap();
            assert_eq!(response.status(), 200);
            response.bytes().await.unwrap();
        }
        let grown = peak_bytes(&server) - before;
        println!("{algorithm}: the process has grown by at most {} MB", grown / MB);
        assert!(grown <= (cap + 24) * MB);
    }
}

async fn check(server: &Server) -> (u16, Value) {
    post(server, "/v1/check", json!({"user": 1})).await
}

#[tokio::test]
#[ignore = "a trial: run scripts/trials"]
async fn trial_a_stopped_process_on_the_file_store() {
    let folder = TempDir::new().unwrap();
    let policy = format!("{{store: 'file:{}', rules: [{{limit: 1000000000/s}}]}}", folder.path().display());
    let (stopped, other) = (serve(&policy, &[]), serve(&policy, &[]));
    let (client, url, body) = (http1(), stopped.url("/v1/batch"), batch(std::iter::repeat_n(1, sized(5000, 500))));
    let load = tokio::spawn(async move {
        while let Ok(response) = client.post(&url).body(body.clone()).send().await {
            let _ = response.bytes().await;
        }
    });
    let (wanted, mut stalls, mut longest) = (sized(5, 1), 0, Duration::ZERO);
    let within = |milliseconds| sized(Duration::from_millis(milliseconds), WAIT_LIMIT);
    for _ in 0..2000 {
        sleep(Duration::from_millis(5)).await;
        stopped.signal("STOP");
        sleep(Duration::from_millis(5)).await;
        let started = Instant::now();
        assert_eq!(check(&other).await.0, 200);
        longest = longest.max(started.elapsed());
        if started.elapsed() >= Duration::from_millis(250) && other.log().contains("a process that is stopped") {
            stalls += 1;
            let answers =
                async { (check(&other).await.0, get(&other, "/healthz").await, get(&other, "/metrics").await) };
            assert_eq!(timeout(within(200), answers).await.expect("only the first call waits").0, 200);
        }
        stopped.signal("CONT");
        if stalls == wanted {
            break;
        }
    }
    load.abort();
    println!("{stalls} stalls, longest wait {longest:.0?}");
    assert!(stalls == wanted && longest < within(350), "{}", other.log());
}
