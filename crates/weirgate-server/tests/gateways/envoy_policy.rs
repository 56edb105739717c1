//! Envoy's service, decided by a Weirgate policy.

use envoy_types::pb::envoy::config::core::v3::HeaderValue;
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::rate_limit_descriptor::RateLimitOverride;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::RateLimit;
use envoy_types::pb::google::protobuf::UInt64Value;
use serde_json::{Value, json};
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::support::{Service, call, channel, http, serve};

const POLICY: &str = "
attributes: [tokens]
block: [{ip: 192.0.2.0/24}]
rules:
  - {name: user, match: {user: '*'}, limit: 2/24h}
  - {name: site, match: {domain: shop}, key: global, limit: 10/100d}
  - {name: llm, match: {tokens: '*'}, cost: tokens, limit: 100/24h}
";

fn value_of<'a>(headers: &'a [HeaderValue], name: &str) -> Option<&'a str> {
    headers.iter().find(|header| header.key.eq_ignore_ascii_case(name)).map(|header| header.value.as_str())
}

#[tokio::test]
async fn descriptors_are_decided_together_and_each_gets_a_status() {
    let (server, _folder) = serve(POLICY, &[]);
    let mut service = Service::at(server.address()).await;
    assert_eq!(service.ask("user=ann other=1").await, "OK: OK 1, OK 9", "the site's counter is charged once");
    assert_eq!(service.ask("user=ann").await, "OK: OK 0");
    assert_eq!(service.ask("user=bob user=ann").await, "OVER_LIMIT: OK 2, OVER_LIMIT 0");
    assert_eq!(service.ask("user=bob other=1").await, "OK: OK 1, OK 7", "the refusal used up nothing");

    let refusal = service.answer(call("user=ann other=1")).await;
    let limits: Vec<_> = refusal.statuses.iter().map(|status| status.current_limit.clone().unwrap()).collect();
    let limit = |name: &str, requests_per_unit, unit| RateLimit { name: name.into(), requests_per_unit, unit };
    assert_eq!(limits, [limit("user", 2, 4), limit("site", 10, 0)]);
    let wait: u64 = value_of(&refusal.response_headers_to_add, "retry-after").unwrap().parse().unwrap();
    assert!((43_000..=43_200).contains(&wait), "{wait}");
    assert_eq!(value_of(&refusal.response_headers_to_add, "content-type"), Some("application/problem+json"));
    assert_eq!(serde_json::from_slice::<Value>(&refusal.raw_body).unwrap()["violated-policies"], json!(["user"]));
}

#[tokio::test]
async fn hits_refunds_and_overrides_are_honoured() {
    let (server, _folder) = serve("rules: [{limit: 10/24h}]", &[]);
    let mut service = Service::at(server.address()).await;
    let mut asked = call("user=ann user=bob");
    asked.hits_addend = 4;
    asked.descriptors[1].hits_addend = Some(UInt64Value { value: 0 });
    assert_eq!(service.brief(asked.clone()).await, "OK: OK 6, OK 10");
    asked.hits_addend = 3;
    asked.descriptors[0].is_negative_hits = true;
    assert_eq!(service.brief(asked).await, "OK: OK 9, OK 10");

    let mut own = call("user=cy");
    own.descriptors[0].limit = Some(RateLimitOverride { requests_per_unit: 1, unit: 3 });
    assert_eq!(service.brief(own.clone()).await, "OK: OK 0");
    assert_eq!(service.brief(own).await, "OVER_LIMIT: OVER_LIMIT 0");
}

#[tokio::test]
async fn a_block_or_an_unusable_value_refuses_and_does_not_fail_the_call() {
    let (server, _folder) = serve(POLICY, &[]);
    let mut service = Service::at(server.address()).await;
    assert_eq!(service.ask("user=ann remote_address=192.0.2.7").await, "OVER_LIMIT: OK 0, OVER_LIMIT 0");
    let refusal = service.answer(call("tokens=many")).await;
    assert_eq!(refusal.overall_code().as_str_name(), "OVER_LIMIT");
    assert!(String::from_utf8(refusal.raw_body).unwrap().contains("tokens"));
}

#[tokio::test]
async fn a_bad_call_is_told_why() {
    let (server, _folder) = serve(POLICY, &[]);
    let mut service = Service::at(server.address()).await;
    let (mut nameless, mut unitless, mut huge) = (call("a=1"), call("a=1"), call("a=1"));
    nameless.domain.clear();
    unitless.descriptors[0].limit = Some(RateLimitOverride { requests_per_unit: 1, unit: 0 });
    huge.domain = "x".repeat(5 << 20);
    for (asked, code, cause) in [
        (nameless, Code::InvalidArgument, "the domain is empty"),
        (call(""), Code::InvalidArgument, "descriptors is empty"),
        (unitless, Code::InvalidArgument, "needs a unit"),
        (call(&"a=1 ".repeat(1_001)), Code::InvalidArgument, "at most 1000 descriptors"),
        (call(&"a=1,".repeat(101)), Code::InvalidArgument, "at most 100 entries"),
        (huge, Code::ResourceExhausted, "over the limit"),
    ] {
        let status = service.0.should_rate_limit(asked).await.unwrap_err();
        assert!(status.code() == code && status.message().contains(cause), "{status}");
    }
    assert_eq!(service.ask("other=1").await, "OK: OK 9");
}

#[tokio::test]
async fn a_decision_needs_the_token_and_health_does_not() {
    let (server, _folder) = serve(POLICY, &["--token", "secret"]);
    let mut service = Service::at(server.address()).await;
    assert_eq!(service.0.should_rate_limit(call("a=1")).await.unwrap_err().code(), Code::Unauthenticated);
    let mut signed = tonic::Request::new(call("a=1"));
    signed.metadata_mut().insert("authorization", "Bearer secret".parse().unwrap());
    assert_eq!(service.0.should_rate_limit(signed).await.unwrap().get_ref().statuses[0].limit_remaining, 9);
    assert_eq!(http().post(server.url("/json")).body("{}").send().await.unwrap().status(), 401);

    let mut health = HealthClient::new(channel(server.address()).await);
    let about = |service: &str| HealthCheckRequest { service: service.into() };
    for name in ["", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"] {
        assert_eq!(health.check(about(name)).await.unwrap().get_ref().status(), ServingStatus::Serving);
    }
    assert_eq!(health.check(about("other")).await.unwrap_err().code(), Code::NotFound);
    assert_eq!(health.watch(about("")).await.unwrap_err().code(), Code::Unimplemented);
}

#[tokio::test]
async fn a_request_that_cannot_wait_for_its_turn_is_refused() {
    let (server, _folder) = serve("rules: [{algorithm: leaky_bucket, limit: 1/hour, queue: 5}]", &[]);
    let mut service = Service::at(server.address()).await;
    for expected in ["OK", "OVER_LIMIT", "OVER_LIMIT"] {
        let mut request = tonic::Request::new(call("user=ann"));
        request.set_timeout(std::time::Duration::from_secs(60));
        let answer = service.0.should_rate_limit(request).await.unwrap().into_inner();
        assert_eq!(answer.overall_code().as_str_name(), expected);
    }
}

#[tokio::test]
async fn one_descriptor_with_a_credential_is_enough() {
    let (server, _folder) = serve("identity: {required: true}\nrules: [{key: ip, limit: 9/24h}]", &[]);
    let mut service = Service::at(server.address()).await;
    assert_eq!(service.ask("remote_address=192.0.2.1 remote_address=192.0.2.1,user=ann").await, "OK: OK 8, OK 8");
    assert!(service.ask("remote_address=192.0.2.1").await.starts_with("OVER_LIMIT"));
}
