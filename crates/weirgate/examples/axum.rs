//! An axum service behind the tower layer.
//!
//! ```sh
//! cargo run -p weirgate --example axum
//! curl -i localhost:3000/search     # three full answers, two cheap ones, then 429
//! curl -i localhost:3000/complete   # charged 100 tokens, then settled at 420
//! ```

use std::net::SocketAddr;

use axum::{Extension, Router, response::IntoResponse, routing::get};
use weirgate::{Decision, Limiter, Policy, http::RateLimitLayer};

const POLICY: &str = "
attributes: [tokens]
rules:
  - {name: search, match: {path: /search}, limit: 3/minute, degrade: 2}
  - {name: tokens, match: {path: /complete}, limit: 1000/minute, cost: tokens, estimate: 100, concurrency: 2}
";

async fn search(Extension(decision): Extension<Decision>) -> &'static str {
    if decision.degraded { "cached results\n" } else { "fresh results\n" }
}

async fn complete() -> impl IntoResponse {
    ([("weirgate-cost-tokens", "420")], "a completion\n")
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let app = Router::new()
        .route("/search", get(search))
        .route("/complete", get(complete))
        .layer(RateLimitLayer::new(Limiter::new(Policy::parse(POLICY)?)?));

    let listener =
        tokio::net::TcpListener::bind(std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:3000")).await?;
    println!("listening on http://{}", listener.local_addr()?);
    // Without connect info the layer has no address to tell clients apart by.
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?;
    Ok(())
}
