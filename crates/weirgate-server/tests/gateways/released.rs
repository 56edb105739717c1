//! The gateways' files of release 0.1.0, in front of today's server.

use weirgate_testkit::Server;
use weirgate_testkit::manual::Released;

use crate::programs::{Gateway, Program, TOKEN};
use crate::support::{command, header};

async fn still_limits(program: Program) {
    let (released, mut command) = (Released::extract(), command("serve"));
    command.arg("--policy").arg(released.root().join("examples/gateways/weirgate.yaml")).args(["--token", TOKEN]);
    let server = Server::start(command);
    let gateway = Gateway::start_from(released.root(), program, server.address(), &[]).await;
    let log_in = async |client| gateway.request(client, "POST", "/login").send().await.unwrap();
    for _ in 0..5 {
        assert_eq!(log_in(2).await.status(), 200);
    }
    let refusal = log_in(2).await;
    assert_eq!((refusal.status().as_u16(), header(&refusal, "x-ratelimit-limit")), (429, Some("5")));
    assert!(header(&refusal, "retry-after").is_some());
    assert_eq!(log_in(3).await.status(), 200, "another client");
}

#[tokio::test]
async fn caddy() {
    still_limits(Program::Caddy).await;
}

#[tokio::test]
async fn envoy() {
    still_limits(Program::Envoy).await;
}

#[tokio::test]
async fn nginx() {
    still_limits(Program::Nginx).await;
}

#[tokio::test]
async fn traefik() {
    still_limits(Program::Traefik).await;
}
