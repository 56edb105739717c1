//! Logs written by real servers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use weirgate_testkit::{Port, Process, wait_until};

use crate::Folder;

const POLICY: &str = r#"
trusted_proxies: [127.0.0.1]
rules:
  - name: login
    match: {method: POST, path: /café/login, query.v: "1", header.user-agent: 'say "hi" \ bye'}
    algorithm: sliding_log
    limit: 2/24h
    count: [401]
"#;

/// Fails three logins from one client and one from another, and expects each log to show just that.
fn check(folder: Folder, mut server: Command, port: &Port, logs: &[&str]) {
    let mut server = Process::spawn(server.current_dir(folder.0.path()));
    server.wait_for_port(port);
    for client in ["192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.1"] {
        let mut connection = TcpStream::connect(port.address()).unwrap();
        let headers = format!("Host: shop.example\r\nUser-Agent: say \"hi\" \\ bye\r\nX-Forwarded-For: {client}");
        write!(connection, "POST /café/login?v=1 HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
        connection.read_to_end(&mut Vec::new()).unwrap();
    }
    let folder = folder.with("policy.yaml", POLICY);
    for log in logs {
        wait_until("four lines in the log", || folder.read(log).matches('\n').count() == 4);
        let run = folder.replay(&format!("--policy policy.yaml --json {log}"));
        assert_eq!(run.totals(), [4, 3, 1, 0], "{}", folder.read(log));
        assert_eq!(run.json()["most_denied"][0]["client"], "192.0.2.1");
    }
}

#[test]
fn nginx_in_columns_and_as_json() {
    let port = Port::reserve();
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;")).concat();
    let configuration = format!(
        r#"daemon off; master_process off; pid pid; events {{}}
        http {{
          {temporary}
          log_format main '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
                          '"$http_referer" "$http_user_agent" "$http_x_forwarded_for"';
          log_format json escape=json '{{"time_iso8601":"$time_iso8601","remote_addr":"$remote_addr",'
            '"remote_user":"$remote_user","request":"$request","status":"$status","request_time":$request_time,'
            '"http_user_agent":"$http_user_agent","http_x_forwarded_for":"$http_x_forwarded_for"}}';
          server {{ listen 127.0.0.1:{port}; access_log main.log main; access_log json.log json; return 401; }}
        }}"#
    );
    let mut nginx = Command::new("nginx");
    nginx.args(["-p", ".", "-c", "nginx.conf", "-e", "stderr"]);
    check(Folder::new().with("nginx.conf", configuration), nginx, &port, &["main.log", "json.log"]);
}

#[test]
fn caddy() {
    let port = Port::reserve();
    let site = format!(":{port} {{\nbind 127.0.0.1\nlog {{\noutput file access.log\n}}\nrespond 401\n}}\n");
    let folder = Folder::new().with("Caddyfile", format!("{{\nadmin off\n}}\n{site}"));
    let mut caddy = Command::new("caddy");
    caddy.arg("run").env("XDG_DATA_HOME", folder.0.path()).env("XDG_CONFIG_HOME", folder.0.path());
    check(folder, caddy, &port, &["access.log"]);
}
