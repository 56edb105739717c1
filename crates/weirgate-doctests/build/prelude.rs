// What every doctest starts with.

/// Where a block's server listens.
static ADDRESS: std::sync::LazyLock<&str> = std::sync::LazyLock::new(|| {
    let port = Box::leak(Box::new(weirgate_testkit::Port::reserve()));
    port.address().to_string().leak()
});

const READERS_POLICY: &str = "
store: memory
attributes: [tokens]
rules:
  - {name: api, limit: 3/24h, tiers: {pro: 10x}}
  - {name: chat, match: {path: /v1/chat}, cost: tokens, estimate: 2000, limit: 10000/year}
";

/// Runs a block in a folder that has a weirgate.yaml, until it or `meanwhile` ends.
fn run(block: impl Future<Output = Result<(), Box<dyn std::error::Error>>>, meanwhile: impl Future<Output = ()>) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("weirgate.yaml"), READERS_POLICY).unwrap();
    std::env::set_current_dir(&folder).unwrap();
    let either = async {
        tokio::select! { ended = block => ended.unwrap(), () = meanwhile => {} }
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async { tokio::time::timeout(weirgate_testkit::WAIT_LIMIT, either).await.unwrap() });
}

/// The statuses of that many requests to the block's server, once it listens.
async fn statuses(path: &str, count: usize) -> Vec<u16> {
    while tokio::net::TcpStream::connect(*ADDRESS).await.is_err() {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    let (client, mut statuses) = (reqwest::Client::builder().no_proxy().build().unwrap(), Vec::new());
    for _ in 0..count {
        statuses.push(client.get(format!("http://{}{path}", *ADDRESS)).send().await.unwrap().status().as_u16());
    }
    statuses
}

/// Starts a server, and returns its URL.
async fn serve(app: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind(*ADDRESS).await.unwrap();
    tokio::spawn(axum::serve(listener, app.into_make_service_with_connect_info::<std::net::SocketAddr>()).into_future());
    format!("http://{}/", *ADDRESS)
}

/// Checks that a client gets past an API that refuses its first attempt.
async fn assert_retries(client: reqwest_middleware::ClientWithMiddleware) {
    static HAS_REFUSED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    let answer = async || {
        let status = if HAS_REFUSED.swap(true, std::sync::atomic::Ordering::Relaxed) { 200 } else { 429 };
        (axum::http::StatusCode::from_u16(status).unwrap(), [("retry-after", "0")])
    };
    let url = serve(axum::Router::new().fallback(answer)).await;
    assert_eq!(client.get(url).send().await.unwrap().status(), 200);
}
