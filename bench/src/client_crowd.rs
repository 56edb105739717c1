//! `client_crowd URL CLIENTS REQUESTS_EACH`: prints the seconds taken, the successes and the refusals.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use reqwest::{Request, Response, StatusCode};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use tokio::task::JoinSet;
use tokio::time::Instant;
use weirgate_client::{RetryMiddleware, RetryOptions};

/// Sits below the retries, so that it sees every attempt.
#[derive(Default)]
struct Tally {
    succeeded: AtomicU32,
    refused: AtomicU32,
}

#[async_trait::async_trait]
impl Middleware for Tally {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let response = next.run(request, extensions).await?;
        self.succeeded.fetch_add(response.status().is_success().into(), Relaxed);
        self.refused.fetch_add((response.status() == StatusCode::TOO_MANY_REQUESTS).into(), Relaxed);
        Ok(response)
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: &[String]) -> Result<(), Box<dyn std::error::Error>> {
    let [url, clients, each] = arguments else {
        return Err("usage: client_crowd URL CLIENTS REQUESTS_EACH".into());
    };
    let (clients, each): (u32, u32) = (clients.parse()?, each.parse()?);
    let (http, tally) = (reqwest::Client::builder().no_proxy().build()?, Arc::new(Tally::default()));

    let (start, mut tasks) = (Instant::now(), JoinSet::new());
    for _ in 0..clients {
        let retry = RetryMiddleware::new(RetryOptions::default());
        let (client, url) = (ClientBuilder::new(http.clone()).with(retry).with_arc(tally.clone()).build(), url.clone());
        tasks.spawn(async move {
            for _ in 0..each {
                let request =
                    client.post(&url).header("content-type", "application/json").body(r#"{"user": "reqwest"}"#);
                request.send().await?.bytes().await?;
            }
            Ok::<(), reqwest_middleware::Error>(())
        });
    }
    tasks.join_all().await.into_iter().collect::<Result<(), _>>()?;
    println!("{} {} {}", start.elapsed().as_secs_f64(), tally.succeeded.load(Relaxed), tally.refused.load(Relaxed));
    Ok(())
}
