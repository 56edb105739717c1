//! The real gateways, run on the files in examples/gateways with only their ports and token filled in.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use axum::extract::Request;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::json;
use weirgate_testkit::{Port, Process};

use crate::support::{Folder, builder, in_repository};

pub const TOKEN: &str = "s3cret-for-the-gateway";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Envoy,
    Nginx,
    Traefik,
    Caddy,
}

pub struct Gateway {
    pub process: Process,
    pub program: Program,
    port: Port,
    _folder: Folder,
}

/// Copies a gateway's example files.
struct Examples<'a> {
    source: PathBuf,
    folder: &'a Folder,
    changes: Vec<(String, String)>,
}

impl Examples<'_> {
    fn copy(&self, file: &str) -> String {
        let text = fs::read_to_string(self.source.join(file)).unwrap();
        let text = self.changes.iter().fold(text, |text, (old, new)| text.replace(old, new));
        let with_token = |line: &str| match line.contains("TOKEN") {
            true => line.replacen("# ", "", 1).replace("TOKEN", TOKEN) + "\n",
            false => format!("{line}\n"),
        };
        let text: String = text.lines().map(with_token).collect();
        self.folder.write(file.rsplit('/').next().unwrap(), text).display().to_string()
    }
}

impl Gateway {
    /// `edits` are replaced in the example's text.
    pub async fn start(program: Program, weirgate: SocketAddr, edits: &[(&str, &str)]) -> Self {
        Self::start_from(&in_repository(""), program, weirgate, edits).await
    }

    /// With the examples of the checkout in `root`.
    pub async fn start_from(root: &Path, program: Program, weirgate: SocketAddr, edits: &[(&str, &str)]) -> Self {
        let mut gateway = Self::spawn(root, program, weirgate, edits).await;
        gateway.process.wait_for_port(&gateway.port);
        gateway.wait_for_routes().await;
        gateway
    }

    /// Why the program refuses to start.
    pub async fn failure(program: Program, weirgate: SocketAddr, edits: &[(&str, &str)]) -> String {
        let mut gateway = Self::spawn(&in_repository(""), program, weirgate, edits).await;
        assert!(!gateway.process.wait_for_exit().success());
        gateway.process.log()
    }

    pub fn url(&self, target: &str) -> String {
        format!("http://{}{target}", self.port.address())
    }

    async fn spawn(root: &Path, program: Program, weirgate: SocketAddr, edits: &[(&str, &str)]) -> Self {
        let (folder, port, app) = (Folder::new(), Port::reserve(), start_app().await);
        let mut changes: Vec<_> = edits.iter().map(|(old, new)| (old.to_string(), new.to_string())).collect();
        for (usual, actual) in [(8000, port.number()), (8080, weirgate.port()), (3000, app.port())] {
            changes
                .extend([":", "port_value: "].map(|before| (format!("{before}{usual}"), format!("{before}0{actual}"))));
        }
        // The leading zero kept a later replacement from matching a new port, such as 30001. Now it is removed.
        changes.extend([(":0", ":"), ("port_value: 0", "port_value: ")].map(|(old, new)| (old.into(), new.into())));
        // On a loaded machine a call can take longer than Envoy's default timeout.
        changes.push(("timeout: 0.02s".into(), "timeout: 60s".into()));
        let examples = Examples { source: root.join("examples/gateways"), folder: &folder, changes };
        let mut command = command(program, &examples, &port);
        command.current_dir(folder.path()).env("HOME", folder.path());
        Self { process: Process::spawn(&mut command), program, port, _folder: folder }
    }

    /// Traefik opens its port before it has read its routes.
    async fn wait_for_routes(&self) {
        let polling = async {
            while self.request(254, "GET", "/healthz").send().await.unwrap().status() == 404 {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(weirgate_testkit::WAIT_LIMIT, polling).await.expect("the gateway has no routes");
    }

    /// A request from the address 127.0.0.`client`.
    pub fn request(&self, client: u8, method: &str, target: &str) -> RequestBuilder {
        let client: Client = builder().local_address(Some([127, 0, 0, client].into())).build().unwrap();
        client.request(method.parse::<Method>().unwrap(), self.url(target))
    }
}

fn command(program: Program, examples: &Examples<'_>, port: &Port) -> Command {
    let name = format!("{program:?}").to_lowercase();
    let installed = in_repository(".tools/bin").join(&name);
    let mut command = Command::new(if installed.exists() { installed } else { name.into() });
    match program {
        Program::Envoy => {
            command.args(["--disable-hot-restart", "--concurrency", "1", "-c", &examples.copy("envoy/envoy.yaml")])
        }
        Program::Nginx => {
            for file in fs::read_dir(examples.source.join("nginx")).unwrap() {
                examples.copy(&format!("nginx/{}", file.unwrap().file_name().display()));
            }
            let site = examples.copy("nginx/site.conf");
            examples.folder.write("passwords", "ann:{PLAIN}sesame\n");
            let scratch =
                ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;"));
            let http = format!("access_log off; {} include {site};", scratch.concat());
            let main =
                format!("daemon off; master_process off; pid pid; error_log stderr; events {{}} http {{ {http} }}");
            command.arg("-p").arg(examples.folder.path()).arg("-c").arg(examples.folder.write("nginx.conf", main))
        }
        Program::Traefik => command.args([
            "--global.checkNewVersion=false".into(),
            "--global.sendAnonymousUsage=false".into(),
            format!("--entryPoints.web.address={}", port.address()),
            format!("--entryPoints.web.forwardedHeaders.trustedIPs=127.0.0.{LOAD_BALANCER}"),
            format!("--providers.file.filename={}", examples.copy("traefik/dynamic.yaml")),
        ]),
        Program::Caddy => {
            let main =
                format!("{{\n\tadmin off\n}}\n{}", fs::read_to_string(examples.copy("caddy/Caddyfile")).unwrap());
            command.env_remove("XDG_CONFIG_HOME").env_remove("XDG_DATA_HOME");
            command.args(["run", "--config"]).arg(examples.folder.write("Caddyfile", main))
        }
    };
    command
}

/// The client whose forwarding headers Traefik is told to trust.
pub const LOAD_BALANCER: u8 = 100;

/// An application that answers with what it was sent.
async fn start_app() -> SocketAddr {
    let echo = async |request: Request| {
        let (head, body) = request.into_parts();
        let own = head.headers.iter().filter(|(name, _)| name.as_str().starts_with("weirgate"));
        let own: Vec<_> = own.map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())).collect();
        let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap().len();
        let seen =
            json!({"method": head.method.as_str(), "target": head.uri.to_string(), "bytes": bytes, "weirgate": own});
        let host = head.headers.get("x-forwarded-host").map_or("", |host| host.to_str().unwrap()).to_owned();
        ([("seen-forwarded-host", host)], seen.to_string())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(echo)).into_future());
    address
}
