//! Starting Weirgate and talking to it.

use std::net::SocketAddr;
use std::process::Command;

use envoy_types::pb::envoy::extensions::common::ratelimit::v3::RateLimitDescriptor;
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::rate_limit_descriptor::Entry;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_service_client::RateLimitServiceClient;
use envoy_types::pb::envoy::service::ratelimit::v3::{RateLimitRequest, RateLimitResponse};
use reqwest::{Client, ClientBuilder, Response};
use tonic::transport::Channel;
use weirgate_testkit::{Server, WAIT_LIMIT, weirgate};

pub use weirgate_testkit::{Folder, in_repository};

/// `weirgate`, which the variables that it shares with other programs do not reach.
pub fn command(subcommand: &str) -> Command {
    let mut command = weirgate!(subcommand);
    command.env_clear().env("USE_STATSD", "false");
    command
}

pub fn serve(policy: &str, flags: &[&str]) -> (Server, Folder) {
    let (folder, mut command) = (Folder::new(), command("serve"));
    command.arg("--policy").arg(folder.write("policy.yaml", policy)).args(flags);
    (Server::start(command), folder)
}

/// What a command that must fail says.
pub fn failure(command: &mut Command) -> String {
    let mut process = weirgate_testkit::Process::spawn(command);
    assert!(!process.wait_for_exit().success());
    process.log()
}

pub fn builder() -> ClientBuilder {
    Client::builder().no_proxy().tls_certs_only([]).timeout(WAIT_LIMIT)
}

pub fn http() -> Client {
    builder().build().unwrap()
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    let mut lines = response.headers().get_all(name).iter();
    let first = lines.next().map(|line| line.to_str().unwrap());
    assert_eq!(lines.next(), None, "{name} is repeated");
    first
}

pub async fn channel(address: SocketAddr) -> Channel {
    Channel::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap()
}

/// A call in the domain `shop`. Spaces separate its descriptors, and commas their entries: `a=1,b=2 c=3`.
pub fn call(descriptors: &str) -> RateLimitRequest {
    let descriptor = |entries: &str| {
        let entries = entries.split(',').filter_map(|entry| entry.split_once('='));
        let entries = entries.map(|(key, value)| Entry { key: key.into(), value: value.into() }).collect();
        RateLimitDescriptor { entries, ..Default::default() }
    };
    let descriptors = descriptors.split_whitespace().map(descriptor).collect();
    RateLimitRequest { domain: "shop".into(), descriptors, hits_addend: 0 }
}

/// The client that is generated from Envoy's own definitions.
#[derive(Clone)]
pub struct Service(pub RateLimitServiceClient<Channel>);

impl Service {
    pub async fn at(address: SocketAddr) -> Self {
        Self(RateLimitServiceClient::new(channel(address).await))
    }

    pub async fn answer(&mut self, call: RateLimitRequest) -> RateLimitResponse {
        self.0.should_rate_limit(call).await.unwrap().into_inner()
    }

    /// The overall code, and each descriptor's code and remainder: `OVER_LIMIT: OVER_LIMIT 0, OK 7`.
    pub async fn brief(&mut self, call: RateLimitRequest) -> String {
        let answer = self.answer(call).await;
        let statuses =
            answer.statuses.iter().map(|one| format!("{} {}", one.code().as_str_name(), one.limit_remaining));
        format!("{}: {}", answer.overall_code().as_str_name(), statuses.collect::<Vec<_>>().join(", "))
    }

    pub async fn ask(&mut self, descriptors: &str) -> String {
        self.brief(call(descriptors)).await
    }
}
