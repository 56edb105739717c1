//! TLS to one server and to a cluster.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use tempfile::TempDir;
use weirgate::{Clock, store::Store};
use weirgate_testkit::{Port, redis::Redis, wait_until};

use crate::{
    deployments::{counts, startup_error},
    support::*,
};

struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        Self { issuer, folder: TempDir::new().unwrap() }
    }

    fn save(&self, pem: &str) -> String {
        let path = self.folder.path().join(format!("{}.pem", fastrand::u64(..)));
        fs::write(&path, pem).unwrap();
        path.to_str().unwrap().to_owned()
    }

    fn file(&self) -> String {
        self.save(&self.issuer.pem())
    }

    /// The files of a certificate that lasts until `year`, and of its key.
    fn certify(&self, name: &str, year: i32) -> [String; 2] {
        let (mut params, key) = (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
        params.not_after = date_time_ymd(year, 1, 1);
        [self.save(&params.signed_by(&key, &self.issuer).unwrap().pem()), self.save(&key.serialize_pem())]
    }

    fn server(&self, name: &str, year: i32, options: &[&str]) -> (Redis, Port) {
        let ([cert, key], ca, port) = (self.certify(name, year), self.file(), Port::reserve());
        let files = ["--tls-cert-file", &cert, "--tls-key-file", &key, "--tls-ca-cert-file", &ca];
        (Redis::with(&[&["--tls-port", &port.to_string()], &files[..], options].concat()), port)
    }

    /// A cluster of one node, which announces its IP address.
    fn cluster(&self, name: &str) -> (Redis, Port) {
        let cluster = ["--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-announce-ip", "127.0.0.1"];
        let (node, port) = self.server(name, 3000, &[&cluster[..], &NO_CLIENT_CERTIFICATE].concat());
        node.ask(&["cluster", "addslotsrange", "0", "16383"]);
        wait_until("the cluster to form", || node.ask(&["cluster", "info"]).contains("cluster_state:ok"));
        (node, port)
    }
}

const NO_CLIENT_CERTIFICATE: [&str; 2] = ["--tls-auth-clients", "no"];

#[test]
fn both_ends_are_checked_and_a_bad_certificate_stops_start_up() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let (_server, port) = authority.server("127.0.0.1", 3000, &[]);
    let (_expired, expired_port) = authority.server("127.0.0.1", 2001, &NO_CLIENT_CERTIFICATE);
    let (ca, identity) = (authority.file(), authority.certify("client", 3000));
    let url = |ca: &str, [cert, key]: &[String; 2]| format!("rediss://127.0.0.1:{port}?ca={ca}&cert={cert}&key={key}");
    assert!(counts(&url(&ca, &identity)));
    let from_windows = authority.save(&format!("\u{feff}{}", authority.issuer.pem().replace('\n', "\r\n")));
    assert!(counts(&url(&from_windows, &identity)));
    let indented = authority.save(&format!("\n{}", authority.issuer.pem()).replace('\n', "\n    "));
    assert!(counts(&url(&indented, &identity)));
    for (url, cause) in [
        (url(&stranger.file(), &identity), "its certificate is not from a trusted authority"),
        (url(&ca, &identity).replace("127.0.0.1", "localhost"), "not valid for name \"localhost\""),
        (format!("rediss://127.0.0.1:{expired_port}?ca={ca}"), "expired"),
        (format!("rediss://127.0.0.1:{port}?ca={ca}"), "needs a client certificate"),
        (url(&ca, &stranger.certify("client", 3000)), "rejects the client certificate"),
        (url(&authority.save(""), &identity), ".pem holds no PEM certificate"),
    ] {
        let error = startup_error(&settings(&url));
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_cluster_that_announces_addresses_needs_a_certificate_for_them_or_for_its_name() {
    let authority = Authority::new();
    let url = |port: &Port| format!("rediss+cluster://localhost:{port}?ca={}", authority.file());
    let (node, port) = authority.cluster("localhost");
    assert!(counts(&url(&port)));

    // The same node now sends its clients to other servers.
    for (name, is_accepted) in [("127.0.0.1", true), ("elsewhere.example", false)] {
        let (_other, other_port) = authority.server(name, 3000, &NO_CLIENT_CERTIFICATE);
        node.ask(&["config", "set", "cluster-announce-tls-port", &other_port.to_string()]);
        if is_accepted {
            assert!(counts(&url(&port)));
        } else {
            assert!(startup_error(&settings(&url(&port))).contains("elsewhere.example"));
        }
    }
}

#[test]
fn more_than_a_socket_holds_passes_both_ways() {
    let authority = Authority::new();
    let (server, port) = authority.server("localhost", 3000, &NO_CLIENT_CERTIFICATE);
    for url in [format!("rediss://localhost:{port}?ca={}", authority.file()), server.url()] {
        let store = bare(&url, &Clock::system());
        let counters: Vec<_> = (0..1000).map(|index| bucket(&format!("{url} {index}"), "1/hour")).collect();
        let plan = plan(&counters, 1);
        server.freeze();
        let replies: Vec<_> = (0..100).map(|_| store.apply(&plan)).collect();
        server.thaw();
        assert_eq!(replies.into_iter().map(|reply| reply.wait().unwrap()).filter(|each| each.admitted()).count(), 1);
    }
}

#[test]
fn the_name_alone_can_go_unchecked() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let (_server, port) = authority.server("elsewhere.test", 3000, &NO_CLIENT_CERTIFICATE);
    let (_expired, expired_port) = authority.server("elsewhere.test", 2001, &NO_CLIENT_CERTIFICATE);
    let url = |port: &Port, ca: &Authority| format!("rediss://127.0.0.1:{port}?ca={}&verify_name=false", ca.file());
    assert!(counts(&url(&port, &authority)));
    assert!(
        startup_error(&settings(&url(&port, &authority).replace("=false", "=true"))).contains("not valid for name")
    );
    assert!(startup_error(&settings(&url(&port, &stranger))).contains("not from a trusted authority"));
    assert!(startup_error(&settings(&url(&expired_port, &authority))).contains("expired"));
}
