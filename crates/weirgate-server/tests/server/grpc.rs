//! gRPC calls that share the proxy's HTTP/2 connections.

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::server::{Builder, SendResponse};
use h2::{Reason, RecvStream, SendStream};
use http::{Request, Response};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::timeout;
use weirgate_testkit::{Port, Server, WAIT_LIMIT};

use crate::support::*;
use crate::upstream::App;

const ONE_WORKER: &[&str] = &["--workers", "1"];

async fn soon<T>(work: impl Future<Output = T>) -> T {
    timeout(WAIT_LIMIT, work).await.expect("the call stalled")
}

/// A client whose own window for the connection cannot run out.
async fn connect(server: &Server) -> SendRequest<Bytes> {
    let socket = TcpStream::connect(server.address()).await.unwrap();
    let handshake = h2::client::Builder::new().initial_connection_window_size(1 << 30).handshake(socket);
    let (client, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    client
}

async fn call(client: &SendRequest<Bytes>, path: &str, message: Vec<u8>) -> (ResponseFuture, SendStream<Bytes>) {
    let request = Request::post(format!("http://a{path}")).header("content-type", "application/grpc");
    let (response, mut body) =
        client.clone().ready().await.unwrap().send_request(request.body(()).unwrap(), false).unwrap();
    body.send_data(message.into(), true).unwrap();
    (response, body)
}

async fn read(mut body: RecvStream) -> Vec<u8> {
    let mut whole = Vec::new();
    while let Some(data) = soon(body.data()).await {
        let data = data.unwrap();
        body.flow_control().release_capacity(data.len()).unwrap();
        whole.extend(data);
    }
    whole
}

async fn expect_echo(client: &SendRequest<Bytes>, bytes: usize) {
    let (response, _body) = call(client, "/echo", vec![7; bytes]).await;
    assert!(read(soon(response).await.unwrap().into_body()).await == vec![7; bytes]);
}

/// An upstream that hands each call to the test.
async fn scripted(max_streams: u32) -> (String, mpsc::UnboundedReceiver<(Request<RecvStream>, SendResponse<Bytes>)>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, (sender, calls)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let sender = sender.clone();
            tokio::spawn(async move {
                let mut builder = Builder::new();
                builder.max_concurrent_streams(max_streams).initial_connection_window_size(1 << 30);
                let mut connection = builder.handshake(socket).await.unwrap();
                while let Some(Ok(call)) = connection.accept().await {
                    let _ = sender.send(call);
                }
            });
        }
    });
    (url, calls)
}

#[tokio::test]
async fn paused_readers_hold_up_no_other_call() {
    let app = App::start().await;
    let server = proxy(&app.url, HIGH_LIMIT, ONE_WORKER);
    let (client, mut paused) = (connect(&server).await, Vec::new());
    for _ in 0..120 {
        paused.push(soon(call(&client, "/flood", Vec::new()).await.0).await.unwrap());
    }
    for _ in 0..3 {
        expect_echo(&connect(&server).await, 3 << 20).await;
    }
    assert_eq!(app.connections(), 2);
}

#[tokio::test]
async fn uploads_that_the_upstream_does_not_read_hold_up_no_other_call() {
    let (url, mut calls) = scripted(100).await;
    let server = proxy(&url, HIGH_LIMIT, ONE_WORKER);
    let (client, mut open) = (connect(&server).await, Vec::new());
    for _ in 0..8 {
        open.push((call(&client, "/", vec![0; 2 << 20]).await, soon(calls.recv()).await));
    }
    let _last = call(&client, "/", vec![7; 4 << 20]).await;
    let (request, _respond) = soon(calls.recv()).await.unwrap();
    assert_eq!(read(request.into_body()).await.len(), 4 << 20);
}

#[tokio::test]
async fn the_upstreams_limit_on_streams_does_not_cap_the_calls() {
    let (url, mut calls) = scripted(2).await;
    let server = proxy(&url, HIGH_LIMIT, ONE_WORKER);
    let (client, mut responses, mut open) = (connect(&server).await, Vec::new(), Vec::new());
    for _ in 0..15 {
        responses.push(call(&client, "/", Vec::new()).await);
    }
    for _ in 0..15 {
        open.push(soon(calls.recv()).await.unwrap());
    }
    for (_, respond) in &mut open {
        respond.send_response(Response::new(()), true).unwrap();
    }
    for (response, _) in responses {
        assert_eq!(soon(response).await.unwrap().status(), 200);
    }
}

#[tokio::test]
async fn only_a_call_that_the_upstream_refused_is_sent_again() {
    let (url, mut calls) = scripted(100).await;
    let port = Port::reserve();
    let server = proxy(&format!("http://{},{url}", port.address()), HIGH_LIMIT, ONE_WORKER);
    let (response, _body) = call(&connect(&server).await, "/a.B/C", b"message".into()).await;
    for reason in [Reason::REFUSED_STREAM, Reason::INTERNAL_ERROR] {
        let (request, mut respond) = soon(calls.recv()).await.unwrap();
        assert_eq!(request.uri(), "http://a/a.B/C");
        assert_eq!(read(request.into_body()).await, b"message");
        respond.send_reset(reason);
    }
    assert_eq!(soon(response).await.unwrap().status(), 502);
    assert!(calls.is_empty());
}
