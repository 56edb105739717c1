//! The metrics of envoyproxy/ratelimit, under its names.

use std::io::Read;
use std::net::{TcpListener, UdpSocket};

use weirgate_testkit::{Server, WAIT_LIMIT};

use crate::envoy_config::with_config;
use crate::support::{Folder, Service, call, http};

const CONFIG: &str = "
domain: shop
descriptors:
  - {key: user, rate_limit: {unit: year, requests_per_unit: 5}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: year, requests_per_unit: 1}}
  - {key: remote_address, detailed_metric: true, rate_limit: {unit: year, requests_per_unit: 9}}
  - key: route
    value_to_metric: true
    descriptors: [{key: user, rate_limit: {unit: year, requests_per_unit: 9}}]
";

fn start(variables: &[(&str, &str)]) -> (Server, Folder) {
    let folder = Folder::new();
    let mut command = with_config("serve", &folder.write("shop.yaml", CONFIG));
    command.args(["--store", "memory"]).envs(variables.iter().copied());
    (Server::start(command), folder)
}

async fn send_traffic(server: &Server) {
    let mut service = Service::at(server.address()).await;
    for _ in 0..7 {
        service.ask("user=ann trial=ann").await;
    }
    service.ask("remote_address=10.0.0.1 route=a\"b:c,user=ann").await;
    assert!(service.0.should_rate_limit(call("")).await.is_err());
}

async fn metrics(server: &Server) -> String {
    http().get(server.admin_url("/metrics")).send().await.unwrap().text().await.unwrap()
}

#[track_caller]
fn assert_has_lines(text: &str, expected: &str) {
    for line in expected.lines().map(str::trim).filter(|line| !line.is_empty()) {
        assert!(text.lines().any(|found| found.strip_suffix(".0").unwrap_or(found) == line), "{line} in\n{text}");
    }
}

#[tokio::test]
async fn prometheus_gets_them_beside_weirgates_own() {
    let (server, _folder) = start(&[]);
    send_traffic(&server).await;
    let text = metrics(&server).await;
    assert_has_lines(
        &text,
        r#"
        ratelimit_service_rate_limit_total_hits{domain="shop",key1="user"} 7
        ratelimit_service_rate_limit_within_limit{domain="shop",key1="user"} 5
        ratelimit_service_rate_limit_near_limit{domain="shop",key1="user"} 1
        ratelimit_service_rate_limit_over_limit{domain="shop",key1="user"} 2
        ratelimit_service_rate_limit_shadow_mode{domain="shop",key1="trial"} 6
        ratelimit_service_rate_limit_total_hits{domain="shop",key1="remote_address_10_0_0_1"} 1
        ratelimit_service_rate_limit_total_hits{domain="shop",key1="route_a\"b_c",key2="user"} 1
        ratelimit_service_should_rate_limit_error{err_type="service_error"} 1
        ratelimit_service_total_requests{grpc_method="ShouldRateLimit"} 9
        ratelimit_service_response_time_seconds_count{grpc_method="ShouldRateLimit"} 9
        ratelimit_service_response_time_seconds_bucket{grpc_method="ShouldRateLimit",le="+Inf"} 9
        ratelimit_service_config_load_success 1"#,
    );
    assert!(text.contains("weirgate_requests_total") && !text.contains("_ann"), "{text}");
}

#[tokio::test]
async fn values_add_a_bounded_number_of_series_and_no_hit_is_lost() {
    let (server, _folder) = start(&[]);
    let mut service = Service::at(server.address()).await;
    for batch in 0..11 {
        service.ask(&(0..1_000).map(|client| format!("remote_address={batch}-{client} ")).collect::<String>()).await;
    }
    let text = metrics(&server).await;
    assert_eq!(text.lines().filter(|line| line.starts_with("ratelimit_service_rate_limit_total_hits")).count(), 10_001);
    let rest = r#"ratelimit_service_rate_limit_total_hits{domain="shop",key1="remote_address"} 1000"#;
    assert!(text.lines().any(|line| line.starts_with(rest)));
}

#[tokio::test]
async fn statsd_gets_what_was_counted_up_to_the_stop() {
    let statsd = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = statsd.local_addr().unwrap().port().to_string();
    let variables = [("USE_STATSD", "true"), ("STATSD_HOST", "127.0.0.1"), ("STATSD_PORT", &port)];
    let (mut server, _folder) =
        start(&[&variables[..], &[("STATS_FLUSH_INTERVAL", "1h"), ("EXTRA_TAGS", "env:prod")]].concat());
    send_traffic(&server).await;
    server.signal("TERM");
    let mut text = String::new();
    tokio::task::spawn_blocking(move || assert!(server.wait_for_exit().success())).await.unwrap();
    statsd.set_nonblocking(true).unwrap();
    statsd.accept().unwrap().0.read_to_string(&mut text).unwrap();
    assert_has_lines(
        &text,
        r#"
        ratelimit.service.rate_limit.shop.user.total_hits.__env=prod:7|c
        ratelimit.service.rate_limit.shop.user.over_limit.__env=prod:2|c
        ratelimit.service.rate_limit.shop.remote_address_10_0_0_1.within_limit.__env=prod:1|c
        ratelimit.service.rate_limit.shop.route_a"b_c.user.total_hits.__env=prod:1|c
        ratelimit.service.config_load_success.__env=prod:1|c
        ratelimit_server.ShouldRateLimit.total_requests.__env=prod:9|c"#,
    );
    assert_eq!(text.lines().filter(|line| line.contains("response_time") && line.ends_with("|ms")).count(), 9);
}

#[tokio::test]
async fn dogstatsd_gets_each_hit_once_with_its_tags() {
    let agent = UdpSocket::bind("127.0.0.1:0").unwrap();
    agent.set_read_timeout(Some(WAIT_LIMIT)).unwrap();
    let port = agent.local_addr().unwrap().port().to_string();
    let variables = [("USE_DOG_STATSD", "true"), ("STATSD_HOST", "127.0.0.1"), ("STATSD_PORT", &port)];
    let (server, _folder) =
        start(&[&variables[..], &[("STATS_FLUSH_INTERVAL", "20ms"), ("EXTRA_TAGS", "a:1,b:2")]].concat());
    let (mut service, mut datagram) = (Service::at(server.address()).await, [0; 2_048]);
    for _ in 0..2 {
        service.ask("user=ann").await;
        let sent = std::iter::repeat_with(|| {
            let length = agent.recv(&mut datagram).unwrap();
            String::from_utf8_lossy(&datagram[..length]).into_owned()
        });
        let text = { sent }.find(|text| text.contains("total_hits")).unwrap();
        assert_has_lines(&text, "ratelimit.service.rate_limit.shop.user.total_hits:1|c|#a:1,b:2");
    }
}
