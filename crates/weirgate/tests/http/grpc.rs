use axum::Router;
use http_body::Frame;
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic::{Code, Status};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use weirgate::{Limiter, http::RateLimitLayer};

use crate::support::*;

async fn serve(limiter: &Limiter) -> HealthClient<Channel> {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let (_, health) = tonic_health::server::health_reporter();
    let server = Server::builder().layer(RateLimitLayer::new(limiter.clone())).add_service(health);
    tokio::spawn(server.serve_with_incoming(incoming));
    HealthClient::new(Channel::from_shared(url).unwrap().connect().await.unwrap())
}

async fn check(client: &mut HealthClient<Channel>, service: &str) -> Result<String, Status> {
    let response = client.check(HealthCheckRequest { service: service.into() }).await?;
    Ok(response.metadata().get("x-ratelimit-remaining").unwrap().to_str().unwrap().to_owned())
}

#[tokio::test]
async fn a_real_tonic_server_refuses_with_resource_exhausted() {
    let mut client = serve(&limiter("rules: [{match: {path: /grpc.health.v1.Health/Check}, limit: 2/minute}]")).await;
    assert_eq!([check(&mut client, "").await.unwrap(), check(&mut client, "").await.unwrap()], ["1", "0"]);
    let refusal = check(&mut client, "").await.unwrap_err();
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    assert_eq!(refusal.message(), "The rate limit is exceeded. Try again in 30 seconds.");
    assert_eq!(refusal.metadata().get("grpc-retry-pushback-ms").unwrap(), "30000");
}

#[tokio::test]
async fn the_peer_comes_from_tonic() {
    let refusal = check(&mut serve(&limiter("block: [{ip: 127.0.0.1}]")).await, "").await.unwrap_err();
    assert_eq!(refusal.code(), Code::PermissionDenied);
    assert_eq!(refusal.metadata().get("grpc-retry-pushback-ms").unwrap(), "-1");
}

#[tokio::test]
async fn the_grpc_status_is_the_outcome() {
    let mut client = serve(&limiter("rules: [{limit: 1/hour, count: [404]}]")).await;
    for _ in 0..3 {
        check(&mut client, "").await.unwrap();
    }
    assert_eq!(check(&mut client, "missing").await.unwrap_err().code(), Code::NotFound);
    assert_eq!(check(&mut client, "").await.unwrap_err().code(), Code::ResourceExhausted);
}

#[tokio::test]
async fn a_stream_that_fails_in_its_trailers_is_a_failure() {
    let limiter = limiter("rules: [{limit: 5/hour, count: failures}]");
    let stream = async || {
        ([("content-type", "application/grpc")], frames([Frame::data("message".into()), trailers("grpc-status", "16")]))
    };
    text(get(&Router::new().fallback(stream).layer(RateLimitLayer::new(limiter.clone())), "/", &[]).await).await;
    assert_eq!(remaining(&limiter), 4);
}
