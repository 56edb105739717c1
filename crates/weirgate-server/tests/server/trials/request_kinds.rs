//! The ways in which a proxied request can go, good and bad.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::support::*;

/// Short enough that a stall ends within a trial.
pub const SHORT_TIMEOUTS: [&str; 4] = ["--upstream-timeout", "2s", "--client-timeout", "2s"];
pub const REQUEST_KINDS: usize = 10;

/// Makes one request as `user`, of the kind with this number.
pub async fn send_kind(kind: usize, proxy: SocketAddr, http2: &reqwest::Client, user: &str) {
    let open = async |line: &str, rest: &str| {
        let mut stream = TcpStream::connect(proxy).await.unwrap();
        let request = format!("{line} HTTP/1.1\r\nHost: a\r\nX-User: {user}\r\n{rest}");
        stream.write_all(request.as_bytes()).await.unwrap();
        stream
    };
    let moment = Duration::from_millis(20);
    match kind % REQUEST_KINDS {
        0 => drop(open("GET /", "\r\n").await),
        1 => drop(timeout(moment, open("GET /silent", "\r\n").await.read_u8()).await),
        2 => drop(read_head(&mut open("GET /halting", "\r\n").await).await),
        3 => drop(timeout(moment, http2.get(format!("http://{proxy}/silent")).header("x-user", user).send()).await),
        4 => drop(http2.get(format!("http://{proxy}/halting")).header("x-user", user).send().await.unwrap()),
        5 => {
            let status = read_status(&mut open("GET /silent", "\r\n").await).await;
            assert!(matches!(status, 504 | 429), "a silent upstream gave {status}");
        }
        6 => {
            let status = read_status(&mut open("POST /", "Content-Length: 100\r\n\r\nhalf").await).await;
            assert!(matches!(status, 408 | 429), "a stalled upload gave {status}");
        }
        7 => drop(read_until_closed(&mut open("GET /halting", "Connection: close\r\n\r\n").await).await),
        8 => {
            let mut socket = open("GET /socket", "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello").await;
            if read_status(&mut socket).await == 101 {
                read_through(&mut socket, "hello").await;
            }
        }
        _ => {
            let _unread = open("GET /flood", "\r\n").await;
            sleep(moment).await;
        }
    }
}
