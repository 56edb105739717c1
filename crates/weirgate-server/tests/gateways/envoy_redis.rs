//! Standing in for envoyproxy/ratelimit, on Redis.

use std::time::Duration;

use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_service_client::RateLimitServiceClient;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use weirgate_testkit::redis::Redis;
use weirgate_testkit::{Port, Process, Server};

use crate::envoy_config::{config, with_config};
use crate::support::{Folder, Service, call, channel, command, http};

async fn post_json(url: String, body: &str) -> (u16, Value) {
    let response = http().post(url).body(body.to_owned()).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

const ANN: &str = r#"{"domain": "shop", "descriptors": [{"entries": [{"key": "user", "value": "ann"}]}]}"#;

#[tokio::test]
async fn a_deployments_variables_are_enough() {
    let (folder, redis, [http_port, grpc_port]) = (Folder::new(), Redis::start(), [(); 2].map(|()| Port::reserve()));
    folder.write("ratelimit/config/shop.yaml", config(2));
    let mut command = command("serve");
    command.env("WEIRGATE_ADMIN_LISTEN", "127.0.0.1:0").env("RUNTIME_ROOT", folder.path()).envs([
        ("RUNTIME_SUBDIRECTORY", "ratelimit"),
        ("RUNTIME_WATCH_ROOT", "false"),
        ("USE_STATSD", "false"),
        ("LOG_FORMAT", "json"),
        ("REDIS_SOCKET_TYPE", "tcp"),
        ("REDIS_URL", redis.url().trim_start_matches("redis://")),
        ("PORT", &http_port.to_string()),
        ("GRPC_PORT", &grpc_port.to_string()),
    ]);
    let url = |path| format!("http://{}{path}", http_port.address());
    let mut first = Process::spawn(&mut command);
    assert!(first.wait_for_log("Weirgate is ready").starts_with('{'));
    assert_eq!(http().get(url("/healthcheck")).send().await.unwrap().text().await.unwrap(), "OK");
    let (status, answer) = post_json(url("/json"), ANN).await;
    assert_eq!((status, &answer["statuses"][0]["currentLimit"]), (200, &json!({"requestsPerUnit": 2, "unit": "YEAR"})));
    assert_eq!(Service::at(grpc_port.address()).await.ask("user=ann other=1").await, "OK: OK 0, OK 0");
    assert_eq!(post_json(url("/v1/check"), "{}").await.0, 404, "there is no policy to ask");

    first.kill();
    let mut second = Process::spawn(&mut command);
    second.wait_for_log("Weirgate is ready");
    let (status, answer) = post_json(url("/json"), ANN).await;
    assert_eq!((status, &answer["overallCode"]), (429, &json!("OVER_LIMIT")), "the count is in Redis");
    for bad in
        ["", "{", "{}", r#"{"domain": "shop", "descriptor": []}"#, &ANN.replace("]}]", r#"], "hitsAddend": -1}]"#)]
    {
        assert_eq!(post_json(url("/json"), bad).await.0, 400, "{bad}");
    }
}

#[tokio::test]
async fn two_servers_on_one_redis_admit_exactly_the_limit() {
    let (folder, redis) = (Folder::new(), Redis::start());
    let policy = folder.write("policy.yaml", format!("{{store: '{}', store_timeout: 30s, rules: []}}", redis.url()));
    let servers = [(); 2].map(|()| {
        let mut command = with_config("serve", &folder.write("shop.yaml", config(100)));
        command.arg("--policy").arg(&policy);
        Server::start(command)
    });
    let mut calls = JoinSet::new();
    for server in &servers {
        let service = Service::at(server.address()).await;
        for mut service in vec![service; 150] {
            calls.spawn(async move { service.ask("user=ann").await });
        }
    }
    assert_eq!(calls.join_all().await.iter().filter(|answer| answer.starts_with("OK")).count(), 100);
}

#[tokio::test]
async fn an_outage_follows_on_store_failure() {
    for (setting, expected) in [("local", ["OK", "OVER_LIMIT"]), ("allow", ["OK"; 2]), ("deny", ["OVER_LIMIT"; 2])] {
        let (folder, redis) = (Folder::new(), Redis::start());
        let policy = format!("{{store: '{}', on_store_failure: {setting}, rules: []}}", redis.url());
        let mut command = with_config("serve", &folder.write("shop.yaml", config(1)));
        command.arg("--policy").arg(folder.write("policy.yaml", policy));
        let server = Server::start(command);
        drop(redis);
        let mut service = Service::at(server.address()).await;
        for code in expected {
            assert_eq!(service.ask("user=ann").await, format!("{code}: {code} 0"), "{setting}");
        }
    }
}

#[tokio::test]
async fn calls_that_redis_answers_too_late_are_reported_and_charged_once() {
    let (folder, redis) = (Folder::new(), Redis::start());
    let policy = format!("{{store: '{}', store_timeout: 30s, rules: []}}", redis.url());
    let mut command = with_config("serve", &folder.write("shop.yaml", config(5)));
    command.arg("--policy").arg(folder.write("policy.yaml", policy)).args(["--admin-listen", "127.0.0.1:0"]);
    let mut server = Server::start(command);
    let mut service = RateLimitServiceClient::new(channel(server.address()).await);
    redis.freeze();
    let mut hurried = tonic::Request::new(call("user=ann"));
    hurried.set_timeout(Duration::from_secs(3));
    assert_eq!(service.should_rate_limit(hurried).await.unwrap().into_inner().statuses[0].limit_remaining, 4);
    redis.thaw();
    assert_eq!(Service::at(server.address()).await.ask("user=ann").await, "OK: OK 3");
    server.wait_for_log("calls are late");
    let metrics = http().get(server.admin_url("/metrics")).send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains("weirgate_store_late_calls_total 1\n") && metrics.contains("weirgate_store_up 1\n"));
}
