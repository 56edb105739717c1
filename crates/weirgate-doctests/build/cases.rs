//! What each Rust block takes for granted, and what must be true of it. The code here may use `prelude.rs`.

use weirgate_testkit::manual::Case;

pub struct Run {
    piece: &'static str,
    pub before: &'static str,
    pub after: &'static str,
    /// For a block that serves for ever: what its clients do.
    pub meanwhile: &'static str,
}

impl Case for Run {
    fn piece(&self) -> &str {
        self.piece
    }
}

const fn ends(piece: &'static str, before: &'static str, after: &'static str) -> Run {
    Run { piece, before, after, meanwhile: "std::future::pending().await" }
}

const fn serves(piece: &'static str, before: &'static str, meanwhile: &'static str) -> Run {
    Run { piece, before, after: "", meanwhile }
}

const REFUSES_THE_FOURTH: &str = r#"assert_eq!(statuses("/", 4).await, [200, 200, 200, 429]);"#;

pub const CASES: &[Run] = &[
    Run {
        after: "std::thread::spawn(|| main().unwrap()); std::future::pending::<()>().await;",
        ..serves("#[tokio::main]", "", r#"assert_eq!(statuses("/search", 6).await, [200, 200, 200, 200, 200, 429]);"#)
    },
    ends("fn main()", "", "main()?;"),
    ends("KeyedLimiter", "", r#"assert!((0..1000).any(|_| !limiter.check("ann").is_allowed()));"#),
    ends(
        "limiter.settle(",
        "",
        r#"assert_eq!(limiter.peek(&request.with("tokens", 0)).await?.limits[1].remaining, 10_000 - 812);"#,
    ),
    ends(
        ".with_limiter(",
        "let redis = weirgate_testkit::redis::Redis::start();",
        r#"assert_retries(reqwest_middleware::ClientBuilder::new(reqwest::Client::new()).with(retry).build()).await;
        assert!(redis.ask(&["info", "commandstats"]).contains("cmdstat_setex"));"#,
    ),
    ends("RetryMiddleware", "", "assert_retries(client).await;"),
    serves(
        "get(handler)",
        r#"use {axum::{Router, routing::get}, std::net::SocketAddr, tonic::transport::Server};
        let (handler, greeter) = (async || "hello", tonic_health::server::health_reporter().1);
        let (listener, address) = (tokio::net::TcpListener::bind(*ADDRESS).await?, "127.0.0.1:0".parse()?);"#,
        REFUSES_THE_FOURTH,
    ),
    serves("axum::serve(", "", REFUSES_THE_FOURTH),
    serves(
        "add_service(greeter)",
        r#"use {tonic::transport::Server, weirgate::{Limiter, Policy, http::RateLimitLayer}};
        let limiter = Limiter::new(Policy::load("weirgate.yaml")?)?;
        let (greeter, address) = (tonic_health::server::health_reporter().1, ADDRESS.parse()?);"#,
        r#"statuses("", 0).await;
        let channel = tonic::transport::Channel::from_shared(format!("http://{}", *ADDRESS)).unwrap().connect_lazy();
        let mut client = tonic_health::pb::health_client::HealthClient::new(channel);
        for refusal in [None, None, None, Some(tonic::Code::ResourceExhausted)] {
            let answer = client.check(tonic_health::pb::HealthCheckRequest::default()).await;
            assert_eq!(answer.err().map(|status| status.code()), refusal);
        }"#,
    ),
    ends("struct Account", "", LIMITS_BY_ACCOUNT),
    ends(
        "get::<Account>",
        r#"use weirgate::{Limiter, Policy, http::RateLimitLayer};
        struct Account { id: String, plan: String }
        let limiter = Limiter::new(Policy::load("weirgate.yaml")?)?;"#,
        LIMITS_BY_ACCOUNT,
    ),
];

const LIMITS_BY_ACCOUNT: &str = r#"
    impl Clone for Account {
        fn clone(&self) -> Self { Self { id: self.id.clone(), plan: self.plan.clone() } }
    }
    let signed_in = axum::Extension(Account { id: "ann".into(), plan: "pro".into() });
    serve(axum::Router::new().fallback(async || "hello").layer(layer).layer(signed_in)).await;
    assert_eq!(statuses("/", 31).await[29..], [200, 429]);
    assert_eq!(statuses("/healthz", 1).await, [200]);"#;
