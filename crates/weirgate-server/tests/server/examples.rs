//! The example policies that have files of keys, unchanged, in the proxy.

use serde_json::json;
use tokio::io::AsyncWriteExt;
use weirgate_testkit::{Server, command};

use crate::support::*;
use crate::upstream::{App, ScriptedUpstream};

fn proxy_under(example: &str, upstream: &str) -> Server {
    let policy = format!("{}/../../examples/policies/{example}", env!("CARGO_MANIFEST_DIR"));
    let mut proxy = command(env!("CARGO_BIN_EXE_weirgate"));
    proxy.args(["proxy", "--upstream", upstream, "--policy", &policy, "--store", "memory"]);
    Server::start(proxy)
}

#[tokio::test]
async fn under_the_saas_example_preflights_do_not_hold_back_a_premium_customer() {
    let app = App::start().await;
    let (server, client) = (proxy_under("saas.yaml", &app.url), http1());
    // Were a preflight anonymous, at most 70 would pass: 20 a minute, and 50 degraded.
    for number in 1..=100 {
        let preflight = client.request(http::Method::OPTIONS, server.url("/items"));
        let preflight = preflight.header("origin", "https://a.example").header("access-control-request-method", "GET");
        for request in [preflight, client.get(server.url("/items")).header("x-api-key", "demo-premium")] {
            assert_eq!(request.send().await.unwrap().status(), 200, "request {number}");
        }
    }
}

#[tokio::test]
async fn under_the_llm_example_long_answers_use_up_the_tokens_of_a_minute() {
    const PROMPT: &str = r#"{"model":"small-model"}"#;
    let upstream = ScriptedUpstream::start().await;
    let server = proxy_under("llm.yaml", &upstream.url);
    let head = "POST /v1/chat/completions HTTP/1.1\r\nHost: a\r\nConnection: close\r\nX-Api-Key: demo-search";
    let request = format!("{head}\r\nContent-Length: {}\r\n\r\n{PROMPT}", PROMPT.len());
    let answer = json!({"usage": {"prompt_tokens": 10, "completion_tokens": 149_990}});
    for _ in 0..2 {
        let mut client = send(&server, &request).await;
        let mut served = upstream.next_request().await;
        read_through(&mut served, PROMPT).await;
        served.write_all(format!("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{answer}").as_bytes()).await.unwrap();
        drop(served);
        assert_eq!(read_status(&mut client).await, 200);
        read_until_closed(&mut client).await;
    }
    assert_eq!(read_status(&mut send(&server, &request).await).await, 429);
}
