//! TLS on the listeners.

use std::net::SocketAddr;
use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::{Certificate, ClientBuilder, Identity, Version};
use weirgate_testkit::Server;

use crate::support::{Folder, builder, command, failure, http};

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate and its key.
    fn issue(&self, name: &str) -> [String; 2] {
        let key = KeyPair::generate().unwrap();
        [CertificateParams::new([name.into()]).unwrap().signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem()]
    }

    fn trusting(&self) -> ClientBuilder {
        builder().tls_certs_only([Certificate::from_pem(self.0.pem().as_bytes()).unwrap()])
    }

    fn identity(&self, name: &str) -> Identity {
        Identity::from_pem(self.issue(name).concat().as_bytes()).unwrap()
    }
}

fn secured(subcommand: &str, folder: &Folder, [certificate, key]: &[String; 2]) -> Command {
    let mut command = command(subcommand);
    command
        .arg("--tls-cert")
        .arg(folder.write("tls.crt", certificate))
        .arg("--tls-key")
        .arg(folder.write("tls.key", key));
    command
}

/// The version of HTTP that a new connection speaks, if it gets through.
async fn connect(client: ClientBuilder, address: SocketAddr) -> Option<Version> {
    let response = client.build().unwrap().get(format!("https://{address}/healthz")).send().await.ok()?;
    Some(response.version())
}

#[tokio::test]
async fn a_certificate_is_served_and_follows_its_files() {
    let (folder, old, new) = (Folder::new(), Authority::new("old"), Authority::new("new"));
    let mut command = secured("serve", &folder, &old.issue("127.0.0.1"));
    command.arg("--admin-tls");
    let mut server = Server::start(command);
    assert_eq!(connect(old.trusting(), server.address()).await, Some(Version::HTTP_2));
    assert_eq!(connect(old.trusting().http1_only(), server.listener("admin")).await, Some(Version::HTTP_11));
    assert!(http().get(server.url("/healthz")).send().await.is_err(), "plain HTTP");

    let [certificate, key] = new.issue("127.0.0.1");
    folder.write("tls.crt", certificate);
    assert!(server.wait_for_log("keeping the old TLS certificate").contains("is not that of the first certificate"));
    assert!(connect(old.trusting(), server.address()).await.is_some());

    folder.write("tls.key", key);
    server.wait_for_log("reloaded the TLS certificate");
    assert!(connect(new.trusting(), server.address()).await.is_some());
    assert!(connect(old.trusting(), server.address()).await.is_none());
}

#[tokio::test]
async fn only_the_named_client_of_the_authority_gets_in() {
    let (folder, ours, theirs) = (Folder::new(), Authority::new("ours"), Authority::new("theirs"));
    let mut command = secured("serve", &folder, &ours.issue("127.0.0.1"));
    command.arg("--tls-client-ca").arg(folder.write("ca.crt", ours.0.pem())).args(["--tls-client-name", "envoy.test"]);
    let mut server = Server::start(command);
    let address = server.address();
    let gets_in = async |issuer: &Authority, name| {
        connect(ours.trusting().identity(issuer.identity(name)), address).await.is_some()
    };
    assert!(connect(ours.trusting(), address).await.is_none());
    assert!(gets_in(&ours, "envoy.test").await);
    assert!(!gets_in(&ours, "other.test").await && !gets_in(&theirs, "envoy.test").await);

    folder.write("ca.crt", theirs.0.pem());
    server.wait_for_log("reloaded the TLS certificate");
    assert!(gets_in(&theirs, "envoy.test").await && !gets_in(&ours, "envoy.test").await);
}

#[tokio::test]
async fn the_proxy_takes_one_file_as_windows_or_yaml_leaves_it() {
    let (folder, authority) = (Folder::new(), Authority::new("ours"));
    let behind = Server::start(command("serve"));
    let pem = format!("\u{feff}subject=ours\r\n  {}", authority.issue("127.0.0.1").concat().replace('\n', "\r\n  "));
    let mut command = command("proxy");
    command.args(["--upstream", &behind.url(""), "--tls-cert"]).arg(folder.write("both.pem", pem));
    let mut proxy = Server::start(command);
    let response = authority.trusting().build().unwrap().get(format!("https://{}/healthz", proxy.address())).send();
    assert_eq!(response.await.unwrap().headers()["x-ratelimit-remaining"], "99");
    proxy.signal("HUP");
    proxy.wait_for_log("reloaded the TLS certificate");
}

#[tokio::test]
async fn the_variables_of_envoys_service_secure_the_grpc_listener() {
    let (folder, ours) = (Folder::new(), Authority::new("ours"));
    let [certificate, key] = ours.issue("127.0.0.1");
    let mut command = command("serve");
    command.arg("--envoy-config").arg(folder.write("shop.yaml", "domain: shop"));
    command.envs([("GRPC_PORT", "0"), ("GRPC_HOST", "127.0.0.1"), ("GRPC_SERVER_USE_TLS", "true")]).envs([
        ("GRPC_SERVER_TLS_CERT", folder.write("tls.crt", certificate)),
        ("GRPC_SERVER_TLS_KEY", folder.write("tls.key", key)),
        ("GRPC_CLIENT_TLS_CACERT", folder.write("ca.crt", ours.0.pem())),
    ]);
    let server = Server::start(command);
    assert!(connect(ours.trusting().identity(ours.identity("any.test")), server.listener("gRPC")).await.is_some());
    assert!(connect(ours.trusting(), server.listener("gRPC")).await.is_none());
    assert_eq!(http().get(server.url("/healthcheck")).send().await.unwrap().status(), 200);
}

#[test]
fn a_bad_file_stops_start_up_by_name_and_shows_no_key() {
    let (folder, authority) = (Folder::new(), Authority::new("ours"));
    let ([certificate, key], [_, other_key]) = (authority.issue("a.test"), authority.issue("a.test"));
    for (files, cause) in [
        ([key.clone(), certificate.clone()], "tls.crt holds no PEM certificate"),
        ([certificate.clone(), certificate.clone()], "tls.key holds no PEM private key"),
        ([certificate.clone(), key.replace("PRIVATE", "ENCRYPTED PRIVATE")], "without a passphrase"),
        ([certificate.clone(), key[..100].into()], "tls.key is not valid PEM"),
        ([certificate.clone(), key.replace('\n', " ")], "tls.key is not valid PEM"),
        ([certificate.clone(), other_key], "is not that of the first certificate"),
    ] {
        let said = failure(secured("serve", &folder, &files).args(["--listen", "127.0.0.1:0"]));
        assert!(said.contains(cause) && !said.contains(key.lines().nth(1).unwrap()), "{said}");
    }
}
