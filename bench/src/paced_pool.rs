//! `paced_pool URL STORE LIMIT WORKERS REQUESTS_EACH`: one node of a pool whose workers share a limit.

use reqwest_middleware::ClientBuilder;
use tokio::task::JoinSet;
use weirgate::{Limiter, Policy};
use weirgate_client::RetryMiddleware;

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: &[String]) -> Result<(), Box<dyn std::error::Error>> {
    let [url, store, limit, workers, each] = arguments else {
        return Err("usage: paced_pool URL STORE LIMIT WORKERS REQUESTS_EACH".into());
    };
    let (workers, each): (u32, u32) = (workers.parse()?, each.parse()?);
    let limiter = Limiter::builder(Policy::from_limit(limit)?).store_url(store).build()?;
    let (http, mut tasks) = (reqwest::Client::builder().no_proxy().build()?, JoinSet::new());
    for _ in 0..workers {
        let retry = RetryMiddleware::default().with_limiter(limiter.clone(), None);
        let (client, url) = (ClientBuilder::new(http.clone()).with(retry).build(), url.clone());
        tasks.spawn(async move {
            for _ in 0..each {
                client.get(&url).send().await?.error_for_status()?;
            }
            Ok::<(), reqwest_middleware::Error>(())
        });
    }
    Ok(tasks.join_all().await.into_iter().collect::<Result<(), _>>()?)
}
