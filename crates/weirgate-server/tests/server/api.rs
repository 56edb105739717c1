//! The decision API.

use serde_json::{Value, json};
use weirgate_testkit::{Server, weirgate};

use crate::support::*;

const FIVE: &str = "rules: [{name: api, limit: 5/hour}]";
const ANN: &str = r#"{"user": "ann"}"#;

async fn remaining(server: &Server) -> Value {
    post(server, "/v1/check", ANN).await.1["limits"][0]["remaining"].clone()
}

#[tokio::test]
async fn the_sixth_check_is_refused_with_its_headers() {
    let server = Server::start(weirgate!("serve", "--limit", "5/hour"));
    for left in (0..5).rev() {
        assert_eq!(remaining(&server).await, left);
    }
    let request = http1().post(server.url("/v1/check")).header("content-type", "application/x-www-form-urlencoded");
    let refused = request.body(ANN).send().await.unwrap();
    assert_eq!(refused.status(), 429);
    let headers = refused.headers().clone();
    let decision: Value = refused.json().await.unwrap();
    assert_eq!(headers["content-type"], "application/json");
    assert_eq!(headers["x-ratelimit-limit"], "5");
    assert_eq!(headers["x-ratelimit-remaining"], "0");
    assert_eq!(headers["retry-after"], decision["retry_after_ms"].as_u64().unwrap().div_ceil(1000).to_string());
    assert!(headers.contains_key("ratelimit") && headers.contains_key("ratelimit-policy"));
    assert_eq!(decision["allowed"], false);
    assert_eq!(decision["denied_by"], json!([decision["limits"][0]["rule"]]));
    assert_eq!(post(&server, "/v1/check", json!({"user": "bob"})).await.0, 200);
}

#[tokio::test]
async fn peek_charges_nothing() {
    let server = serve(FIVE, &[]);
    for _ in 0..10 {
        assert_eq!(post(&server, "/v1/peek", ANN).await.1["allowed"], true);
    }
    assert_eq!(remaining(&server).await, 4);
}

#[tokio::test]
async fn a_blocked_client_gets_403() {
    let server = serve("block: [{ip: 192.0.2.0/24}]\nrules: [{limit: 5/hour}]", &[]);
    let (status, decision) = post(&server, "/v1/check", json!({"ip": "192.0.2.7"})).await;
    assert_eq!((status, &decision["retry_after_ms"]), (403, &Value::Null));
}

#[tokio::test]
async fn workers_and_protocols_share_one_exact_count() {
    let server = serve("rules: [{limit: 100/1000h}]", &["--workers", "4"]);
    let clients = [http1(), http2(), http2(), http2()];
    let asked = clients.iter().cycle().take(300).map(|client| client.post(server.url("/v1/check")).body(ANN).send());
    let answers = asked.collect::<tokio::task::JoinSet<_>>().join_all().await;
    let count = |status| answers.iter().filter(|answer| answer.as_ref().unwrap().status() == status).count();
    assert_eq!((count(200), count(429)), (100, 200));
}

#[tokio::test]
async fn a_batch_is_decided_in_order() {
    let server = serve(FIVE, &[]);
    let batch = json!([{"user": "ann", "cost": 4}, {"user": "ann", "cost": 2}, {"user": "bob"}, {"user": "ann"}]);
    let (status, decisions) = post(&server, "/v1/batch", batch).await;
    let allowed: Vec<_> = decisions.as_array().unwrap().iter().map(|decision| &decision["allowed"]).collect();
    assert_eq!((status, json!(allowed)), (200, json!([true, false, true, true])));
    assert_eq!(post(&server, "/v1/batch", "[]").await, (200, json!([])));
}

#[tokio::test]
async fn a_bad_cost_in_a_batch_fails_alone() {
    let server = serve(FIVE, &[]);
    let batch = json!([{"user": "ann"}, {"user": "ann", "cost": "lots"}, {"user": "ann"}]);
    let (_, decisions) = post(&server, "/v1/batch", batch).await;
    assert_eq!(decisions[1]["allowed"], false);
    assert!(decisions[1]["error"].as_str().unwrap().contains("cost"), "{decisions}");
    assert_eq!(decisions[2]["limits"][0]["remaining"], 3);
}

#[tokio::test]
async fn a_batch_takes_ten_thousand_requests_and_no_more() {
    let server = serve(FIVE, &[]);
    let (status, problem) = post(&server, "/v1/batch", json!(vec![json!({"user": "ann"}); 10_001])).await;
    assert_eq!(status, 400);
    assert!(problem["detail"].as_str().unwrap().contains("10000"), "{problem}");
    assert_eq!(remaining(&server).await, 4);
    let (_, decisions) = post(&server, "/v1/batch", json!(vec![json!({"user": "bob"}); 10_000])).await;
    assert_eq!(decisions.as_array().unwrap().len(), 10_000);
}

#[tokio::test]
async fn a_slot_is_renewed_and_freed_by_its_ticket() {
    let server = serve(ONE_AT_A_TIME, &[]);
    let ticket = json!({"ticket": post(&server, "/v1/check", ANN).await.1["ticket"]});
    assert_eq!(post(&server, "/v1/check", ANN).await.0, 429);
    assert_eq!(post(&server, "/v1/renew", &ticket).await, (200, json!({"renewed": true})));
    assert_eq!(post(&server, "/v1/settle", &ticket).await, (200, json!({"settled": true})));
    assert_eq!(post(&server, "/v1/check", ANN).await.0, 200);
    assert_eq!(post(&server, "/v1/settle", &ticket).await.0, 404);
    assert_eq!(post(&server, "/v1/renew", &ticket).await.0, 404);
    assert_eq!(post(&server, "/v1/check", ANN).await.0, 429);
}

#[tokio::test]
async fn an_estimate_is_settled_at_its_true_cost() {
    let server = serve("attributes: [tokens]\nrules: [{limit: 1000/10000h, cost: tokens, estimate: 500}]", &[]);
    let ticket = post(&server, "/v1/check", ANN).await.1["ticket"].clone();
    assert_eq!(post(&server, "/v1/settle", json!({"ticket": ticket, "tokens": "many"})).await.0, 400);
    assert_eq!(post(&server, "/v1/settle", json!({"ticket": ticket, "tokens": 100})).await.0, 200);
    let (_, decision) = post(&server, "/v1/check", json!({"user": "ann", "tokens": 1})).await;
    assert_eq!(decision["limits"][0]["remaining"], 899);
}

#[tokio::test]
async fn reported_load_scales_a_limit() {
    let server = serve("load_source: reported\nrules: [{limit: 100/hour, load: {80%: 0.2x}}]", &[]);
    assert_eq!(post(&server, "/v1/load", json!({"load": 0.9})).await.0, 200);
    assert_eq!(post(&server, "/v1/peek", ANN).await.1["limits"][0]["limit"], 20);
    let measuring = serve("load_source: cpu\nrules: [{limit: 100/hour, load: {80%: 0.2x}}]", &[]);
    assert_eq!(post(&measuring, "/v1/load", json!({"load": 0.9})).await.0, 409);
}

#[tokio::test]
async fn bad_input_names_its_cause_and_costs_nothing() {
    let server = serve(FIVE, &[]);
    assert_eq!(remaining(&server).await, 4);
    for (path, body, status, cause) in [
        ("/v1/check", String::new(), 400, "empty"),
        ("/v1/check", "user=ann".into(), 400, "not JSON"),
        ("/v1/check", "{\"user\": \"ann\",\n}".into(), 400, "line 2"),
        ("/v1/check", format!("[{ANN}]"), 400, "an object"),
        ("/v1/check", json!({"user": {"id": 1}}).to_string(), 400, "user"),
        ("/v1/check", json!({"user": "ann", "cost": -1}).to_string(), 400, "cost"),
        ("/v1/check", json!({"user": "a".repeat(20_000)}).to_string(), 400, "bytes long"),
        ("/v1/check", "[".repeat(100_000), 400, "an object"),
        ("/v1/check", " ".repeat(300_000), 413, "262144 bytes"),
        ("/v1/batch", ANN.into(), 400, "an array"),
        ("/v1/batch", format!("[{ANN}, 7]"), 400, "column 19"),
        ("/v1/batch", " ".repeat(5 << 20), 413, "4194304 bytes"),
        ("/v1/settle", ANN.into(), 400, "ticket"),
        ("/v1/settle", json!({"ticket": "made-up"}).to_string(), 400, "ticket"),
        ("/v1/load", json!({"load": 80}).to_string(), 400, "from 0"),
        ("/check", ANN.into(), 404, "/v1/check"),
    ] {
        let (answered, problem) = post(&server, path, &body).await;
        assert!(answered == status && problem["detail"].as_str().unwrap().contains(cause), "{path} {cause}: {problem}");
    }
    let fetched = get(&server, "/v1/check").await;
    assert_eq!((fetched.status().as_u16(), fetched.headers()["allow"].to_str().unwrap()), (405, "POST"));
    assert_eq!(remaining(&server).await, 3);
}

#[tokio::test]
async fn a_body_reads_the_same_however_it_is_saved_or_sent() {
    let server = serve(FIVE, &[]);
    assert_eq!(post(&server, "/v1/check", "\u{feff}{\r\n\t\"user\": \"ann\"\r\n}\r\n").await.0, 200);
    let head = "POST /v1/check HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";
    let mut stream = send(&server, format!("{head}8\r\n{{\"user\":\r\n6\r\n\"ann\"}}\r\n0\r\n\r\n")).await;
    assert_eq!(read_status(&mut stream).await, 200);
    assert_eq!(remaining(&server).await, 2);
    let mut endless = send(&server, format!("{head}100000\r\n{}", " ".repeat(300_000))).await;
    assert_eq!(read_status(&mut endless).await, 413);
}

#[tokio::test]
async fn a_web_page_cannot_spend_quota() {
    let server = serve(FIVE, &[]);
    for origin in ["https://page.example", "null", &server.url("")] {
        for path in ["/v1/check", "/v1/batch", "/v1/settle", "/v1/load"] {
            let response = http1().post(server.url(path)).header("origin", origin).body(ANN).send().await.unwrap();
            assert_eq!(response.status(), 403);
        }
    }
    assert_eq!(remaining(&server).await, 4);
}

#[tokio::test]
async fn a_token_is_needed_for_all_but_health() {
    let server = serve(FIVE, &["--token", "s3cret\n"]);
    for (authorization, status) in
        [("", 401), ("Bearer s3cre", 401), ("Bearer s3crett", 401), ("Basic  s3cret", 401), ("bearer s3cret", 200)]
    {
        let request = http1().post(server.url("/v1/check")).header("authorization", authorization);
        let response = request.body(ANN).send().await.unwrap();
        assert_eq!(response.status(), status, "{authorization}");
        assert_eq!(response.headers().contains_key("www-authenticate"), status == 401);
        assert!(!response.headers().contains_key("authorization"));
    }
    assert_eq!(get(&server, "/healthz").await.status(), 200);
    assert_eq!(http1().get(server.admin_url("/healthz")).send().await.unwrap().status(), 200);
    assert!(!server.log().contains("s3cret"));
}
