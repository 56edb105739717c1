//! The middleware over real connections.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::put;
use http::StatusCode;
use parking_lot::Mutex;
use reqwest_middleware::ClientBuilder;
use tokio::net::TcpListener;
use weirgate_client::{RetryMiddleware, RetryOptions};

#[tokio::test]
async fn survives_a_dropped_connection_and_a_refusal_with_the_same_body() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let seen = bodies.clone();
    let handler = move |body: String| async move {
        seen.lock().push(body);
        let status = if seen.lock().len() == 1 { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK };
        (status, [("retry-after", "0.01")])
    };
    tokio::spawn(async move {
        drop(listener.accept().await);
        axum::serve(listener, axum::Router::new().route("/", put(handler))).await
    });

    let retry = RetryMiddleware::new(RetryOptions { base_delay: Duration::from_millis(1), ..RetryOptions::default() });
    let client = ClientBuilder::new(reqwest::Client::builder().no_proxy().build().unwrap()).with(retry).build();
    let body = "x".repeat(1024);
    assert_eq!(client.put(url).body(body.clone()).send().await.unwrap().status(), 200);
    assert_eq!(*bodies.lock(), [body.clone(), body]);
}
