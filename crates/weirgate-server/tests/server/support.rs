//! Starting servers and talking to them.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use weirgate_testkit::{Folder, Server, WAIT_LIMIT, weirgate};

pub const HIGH_LIMIT: &str = "rules: [{name: api, limit: 1000000/hour}]";
pub const ONE_AT_A_TIME: &str = "rules: [{name: work, concurrency: 1, slot_timeout: 1h}]";
pub const WEBSOCKET: &str = "GET /socket HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";

/// A server, and the folder that holds its policy.
pub struct Running {
    pub server: Server,
    _folder: Folder,
}

impl std::ops::Deref for Running {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

fn start(arguments: &[&str], policy: &str, flags: &[&str]) -> Running {
    let folder = Folder::new();
    let file = folder.write("policy.yaml", policy);
    let mut command = weirgate!();
    command.args(arguments).arg("--policy").arg(file).args(flags);
    Running { server: Server::start(command), _folder: folder }
}

pub fn serve(policy: &str, flags: &[&str]) -> Running {
    start(&["serve"], policy, flags)
}

pub fn proxy(upstream: &str, policy: &str, flags: &[&str]) -> Running {
    start(&["proxy", "--upstream", upstream], policy, flags)
}

fn builder() -> ClientBuilder {
    Client::builder().no_proxy().tls_certs_only([]).timeout(WAIT_LIMIT)
}

pub fn http1() -> Client {
    builder().build().unwrap()
}

pub fn http2() -> Client {
    builder().http2_prior_knowledge().build().unwrap()
}

pub async fn get(server: &Server, path: &str) -> Response {
    http1().get(server.url(path)).send().await.unwrap()
}

/// The status and the JSON of the answer.
pub async fn post(server: &Server, path: &str, body: impl ToString) -> (u16, Value) {
    let response = http1().post(server.url(path)).body(body.to_string()).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

/// Waits until a GET of `path` gets `status`.
pub async fn wait_for_status(server: &Server, path: &str, status: u16) {
    let polling = async {
        while get(server, path).await.status() != status {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(WAIT_LIMIT, polling).await.unwrap_or_else(|_| panic!("{path} never answered {status}"));
}

/// Opens a connection and sends exactly these bytes.
pub async fn send(server: &Server, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(server.address()).await.unwrap();
    stream.write_all(bytes.as_ref()).await.unwrap();
    stream
}

/// Reads up to and including `end`.
pub async fn read_through(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut text = Vec::new();
    while !text.ends_with(end.as_bytes()) {
        let byte = timeout(WAIT_LIMIT, stream.read_u8()).await.expect("the peer went quiet");
        text.push(byte.unwrap_or_else(|error| panic!("{error} after {:?}", String::from_utf8_lossy(&text))));
    }
    String::from_utf8(text).unwrap()
}

pub async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> String {
    read_through(stream, "\r\n\r\n").await
}

pub async fn read_status(stream: &mut (impl AsyncRead + Unpin)) -> u16 {
    read_head(stream).await[9..12].parse().unwrap()
}

/// What arrives until the server closes the connection.
pub async fn read_until_closed(stream: &mut TcpStream) -> String {
    let mut bytes = Vec::new();
    let _ = timeout(WAIT_LIMIT, stream.read_to_end(&mut bytes)).await.expect("the connection stayed open");
    String::from_utf8_lossy(&bytes).into_owned()
}
