//! History and events, while nodes die and restart under load.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Duration, sleep};
use weirgate_testkit::receiver::Receiver;
use weirgate_testkit::redis::{Cluster, Redis};
use weirgate_testkit::{trial::sized, wait_until, weirgate};

use crate::support::{Running, http1, serve};

const CALLERS: u64 = 12;
const QUOTA: u64 = 20;

#[derive(Default)]
struct Load {
    /// Empty once the callers are to stop.
    urls: Vec<String>,
    admitted: BTreeMap<String, u64>,
    total: u64,
    /// Requests that were sent and got no answer.
    cut_off: u64,
}

/// Clients come and go as the load runs, so that thresholds are crossed throughout, some by a client's last request.
async fn call(load: Arc<Mutex<Load>>, seed: u64) {
    let (client, mut rng) = (http1(), fastrand::Rng::with_seed(seed));
    loop {
        let Some(url) = rng.choice(load.lock().urls.clone()) else { return };
        let user = format!("customer-{}", load.lock().total / QUOTA + rng.u64(..20));
        let answer = client.post(url).body(json!({"user": user}).to_string()).send().await;
        let mut load = load.lock();
        match answer {
            Ok(response) if response.status() == 200 => {
                *load.admitted.entry(user).or_default() += 1;
                load.total += 1;
            }
            Ok(response) => assert_eq!(response.status(), 429),
            Err(error) => load.cut_off += u64::from(!error.is_connect()),
        }
    }
}

async fn admit_more(load: &Mutex<Load>, count: u64) {
    let target = load.lock().total + count;
    while load.lock().total < target {
        sleep(Duration::from_millis(2)).await;
    }
}

fn export(node: &Running) -> BTreeMap<String, u64> {
    let admin = node.listener("admin").to_string();
    let listed: Value =
        serde_json::from_slice(&weirgate!("usage", "api", "--json", "--admin", admin).output().unwrap().stdout)
            .unwrap();
    let mut used = BTreeMap::new();
    for row in listed["rows"].as_array().unwrap() {
        *used.entry(row["client"].as_str().unwrap().to_owned()).or_default() += row["used"].as_u64().unwrap();
    }
    used
}

/// In each round one node is killed and another is stopped, and both are started again.
async fn lose_nodes(store: &str, rounds: usize, requests: u64) {
    let receiver = Receiver::start();
    let rule =
        format!("name: api, limit: {QUOTA}/year, degrade: unlimited, history: true, {}", receiver.setting("80%, 100%"));
    let policy = format!("{{store: '{store}', store_timeout: 30s, rules: [{{{rule}}}]}}");
    let mut nodes = [(); 3].map(|()| serve(&policy, &[]));
    let load =
        Arc::new(Mutex::new(Load { urls: nodes.iter().map(|it| it.url("/v1/check")).collect(), ..Load::default() }));
    let callers: Vec<_> = (0..CALLERS).map(|seed| tokio::spawn(call(load.clone(), seed))).collect();
    for (place, signal) in (0..rounds).flat_map(|round| [(round % 3, "KILL"), ((round + 1) % 3, "TERM")]) {
        admit_more(&load, requests).await;
        nodes[place].signal(signal);
        nodes[place].server.wait_for_exit();
        nodes[place] = serve(&policy, &[]);
        load.lock().urls[place] = nodes[place].url("/v1/check");
    }
    admit_more(&load, requests).await;
    load.lock().urls.clear();
    for caller in callers {
        caller.await.unwrap();
    }

    let (Load { admitted, total, cut_off, .. }, used) = (std::mem::take(&mut *load.lock()), export(&nodes[0]));
    assert!(admitted.iter().all(|(user, count)| used.get(user) >= Some(count)), "the export lacks something");
    let extra = used.values().sum::<u64>() - total;
    assert!(extra <= cut_off, "{extra} more than were admitted, with {cut_off} cut off");

    let reached =
        |(user, count): (&String, &u64)| [80, 100].map(|it| (count * 100 >= QUOTA * it).then(|| (user.clone(), it)));
    let due: BTreeSet<_> = used.iter().flat_map(reached).flatten().collect();
    let mut ids = BTreeMap::<_, BTreeSet<String>>::new();
    wait_until("every threshold's event", || {
        for delivery in receiver.deliveries() {
            let data = &serde_json::from_str::<Value>(&delivery.body).unwrap()["data"];
            let event = (data["client"].as_str().unwrap().to_owned(), data["threshold"].as_u64().unwrap());
            ids.entry(event).or_default().insert(delivery.id().into());
        }
        due.iter().all(|event| ids.contains_key(event))
    });
    assert!(!due.is_empty() && ids.len() == due.len() && ids.values().all(|ids| ids.len() == 1));
    let repeats = receiver.deliveries().len() - due.len();
    println!(
        "{total} admitted, {extra} more in the export, {cut_off} cut off; {} events, {repeats} sent again",
        due.len()
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_export_and_the_events_survive_a_killed_node() {
    lose_nodes(&Redis::start().url(), 1, 600).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "a trial: run scripts/trials"]
async fn trial_usage_while_nodes_are_killed_and_restarted() {
    let (folder, requests) = (tempfile::TempDir::new().unwrap(), sized(3_000, 400));
    lose_nodes(&Redis::start().url(), sized(10, 1), requests).await;
    lose_nodes(&Cluster::start().url(), sized(5, 1), requests).await;
    lose_nodes(&format!("file:{}", folder.path().display()), sized(10, 1), requests).await;
}
