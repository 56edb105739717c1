//! The proxy in front of gunicorn.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tempfile::NamedTempFile;
use tokio::time::{sleep, timeout};
use weirgate_testkit::{Port, Process, WAIT_LIMIT};

use crate::support::*;

struct Gunicorn(Process);

impl Gunicorn {
    fn start(port: &Port, posts: &Path) -> Self {
        let mut command = Command::new("gunicorn");
        command.args(["--threads", "2", "--no-control-socket", "--bind", &port.address().to_string(), "wsgi_app:app"]);
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server"));
        let mut process = Process::spawn(command.env("POSTS", posts).env("PYTHONDONTWRITEBYTECODE", "1"));
        process.wait_for_log("Booting worker");
        Self(process)
    }
}

/// Killing it would leave its worker running.
impl Drop for Gunicorn {
    fn drop(&mut self) {
        self.0.signal("TERM");
        self.0.wait_for_exit();
    }
}

fn url(port: &Port) -> String {
    format!("http://{}", port.address())
}

#[tokio::test]
async fn a_connection_is_given_up_long_before_gunicorn_closes_it() {
    let (port, posts) = (Port::reserve(), NamedTempFile::new().unwrap());
    let _app = Gunicorn::start(&port, posts.path());
    let server = proxy(&url(&port), HIGH_LIMIT, &["--workers", "1"]);
    let peer_port = async || http1().post(server.url("/")).send().await.unwrap().headers()["x-peer-port"].clone();
    let first = peer_port().await;
    // The age of a real connection is the subject. gunicorn keeps one for 2 s, and a longer sleep passes too.
    sleep(Duration::from_secs(1)).await;
    assert_ne!(peer_port().await, first);
}

#[tokio::test]
async fn early_hints_reach_a_client_that_can_take_them() {
    let (port, posts) = (Port::reserve(), NamedTempFile::new().unwrap());
    let _app = Gunicorn::start(&port, posts.path());
    let server = proxy(&url(&port), HIGH_LIMIT, &[]);
    let mut client = send(&server, "GET /hints HTTP/1.1\r\nHost: a\r\n\r\n").await;
    assert_eq!(read_head(&mut client).await, "HTTP/1.1 103 Early Hints\r\nlink: </a.css>; rel=preload\r\n\r\n");
    assert_eq!(read_status(&mut client).await, 200);
    assert_eq!(read_status(&mut send(&server, "GET /hints HTTP/1.0\r\n\r\n").await).await, 200);
    assert_eq!(http2().get(server.url("/hints")).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn restarting_each_of_two_loses_and_repeats_no_post() {
    let (ports, posts) = ([Port::reserve(), Port::reserve()], NamedTempFile::new().unwrap());
    let mut apps = ports.each_ref().map(|port| Some(Gunicorn::start(port, posts.path())));
    let server = proxy(&url(&ports[0]), HIGH_LIMIT, &["--upstream", &url(&ports[1])]);
    let (client, mut sent) = (http1(), String::new());
    let mut answering_port = async || {
        let body = sent.len().to_string();
        sent += &format!("{body}\n");
        let response = client.post(server.url("/")).body(body).send().await.unwrap();
        assert_eq!(response.status(), 200);
        response.text().await.unwrap()
    };
    for (restarted, other) in [(0, 1), (1, 0)] {
        apps[restarted] = None;
        for _ in 0..10 {
            assert_eq!(answering_port().await, ports[other].to_string());
        }
        apps[restarted] = Some(Gunicorn::start(&ports[restarted], posts.path()));
        let returning = async {
            while answering_port().await != ports[restarted].to_string() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(WAIT_LIMIT, returning).await.expect("the restarted server got no request");
    }
    assert_eq!(std::fs::read_to_string(posts.path()).unwrap(), sent);
}
