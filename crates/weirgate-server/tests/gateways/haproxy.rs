//! The proxy behind HAProxy, which passes TLS through and names the client by the PROXY protocol.

use std::process::Command;

use reqwest::Certificate;
use serde_json::Value;
use weirgate_testkit::{Port, Process, Server};

use crate::support::{Folder, builder, command};

#[tokio::test]
async fn each_client_of_haproxy_has_its_own_counter() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let app = Server::start(command("serve"));
    for version in ["send-proxy", "send-proxy-v2 proxy-v2-options crc32c,unique-id"] {
        let (folder, port, mut weirgate) = (Folder::new(), Port::reserve(), command("proxy"));
        let log = folder.path().join("access.log");
        weirgate.args(["--proxy-protocol", "--limit", "1/hour", "--upstream", &app.url("")]);
        weirgate.arg("--tls-cert").arg(folder.write("tls.pem", made.cert.pem() + &made.signing_key.serialize_pem()));
        weirgate.arg("--access-log").arg(&log);
        let mut proxy = Server::start(weirgate);
        let settings = format!(
            "defaults
               mode tcp
               timeout connect 30s
               timeout client 30s
               timeout server 30s
             listen site
               bind {}
               unique-id-format %ci:%cp
               option log-health-checks
               option httpchk GET /healthz
               server weirgate {} {version} check inter 1h check-ssl check-send-proxy verify none\n",
            port.address(),
            proxy.address()
        );
        let settings = folder.write("haproxy.cfg", format!("global\n maxconn 100\n{settings}"));
        let mut haproxy = Process::spawn(Command::new("haproxy").arg("-db").arg("-f").arg(settings));
        haproxy.wait_for_log("succeeded, reason: Layer7 check passed");
        for (client, status) in [(2, 200), (2, 429), (3, 200)] {
            let client = builder().local_address(Some([127, 0, 0, client].into()));
            let client = client.tls_certs_only([Certificate::from_der(made.cert.der()).unwrap()]).build().unwrap();
            let response = client.get(format!("https://{}/healthz", port.address())).send().await.unwrap();
            assert_eq!(response.status(), status, "{version}");
        }
        haproxy.kill();
        proxy.signal("TERM");
        proxy.wait_for_exit();
        let peer = |line| serde_json::from_str::<Value>(line).unwrap()["remote_addr"].as_str().unwrap().to_owned();
        let text = std::fs::read_to_string(log).unwrap();
        let mut peers: Vec<_> = text.lines().map(peer).collect();
        peers.sort();
        assert_eq!(peers, ["127.0.0.1", "127.0.0.2", "127.0.0.2", "127.0.0.3"]);
        assert!(!proxy.log().contains("closed a connection"), "{}", proxy.log());
    }
}
