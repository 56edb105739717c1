use axum::Router;
use axum::body::Body;
use axum::response::Response;
use http::{Method, Version};
use tower::ServiceExt;
use weirgate::{Client, Policy};

use crate::support::*;

const PAGE: (&str, &str) = ("origin", "https://app.example.com");
const ASKS: (&str, &str) = ("access-control-request-method", "POST");
const CHROMIUM: (&str, &str) = ("accept", "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8");

async fn options(app: &Router, target: &str, headers: &[(&str, &str)]) -> Response {
    let mut request = request(target, headers);
    *request.method_mut() = Method::OPTIONS;
    app.clone().oneshot(request).await.unwrap()
}

fn mistake(policy: &str) -> String {
    Policy::parse(&format!("{policy}\nrules: [{{limit: 1/s}}]")).unwrap_err().to_string()
}

#[tokio::test]
async fn any_page_may_read_any_refusal_without_cookies() {
    let app = app(&limiter("block: {path: /blocked}\nrules: [{limit: 0/s, cost: query.n}]"));
    for (target, status) in [("/", 429), ("/blocked", 403), ("/?n=many", 400)] {
        let response = get(&app, target, &[PAGE]).await;
        assert_eq!((response.status().as_u16(), header(&response, "access-control-allow-origin")), (status, "*"));
        assert_eq!(header(&response, "access-control-allow-credentials"), "absent");
    }
    assert!(header(&get(&app, "/", &[PAGE]).await, "access-control-expose-headers").contains("Retry-After"));
}

#[tokio::test]
async fn only_listed_origins_may_read_a_refusal_with_cookies() {
    let app = app(&limiter("cors: [HTTPS://App.example.com:443/, 'http://localhost:3000']\nrules: [{limit: 0/s}]"));
    for (origin, allowed, credentials) in [
        ("https://app.example.com", "https://app.example.com", "true"),
        ("http://localhost:3000", "http://localhost:3000", "true"),
        ("https://app.example.com.evil.test", "*", "absent"),
        ("null", "*", "absent"),
    ] {
        let response = get(&app, "/", &[("origin", origin)]).await;
        assert_eq!(header(&response, "access-control-allow-origin"), allowed);
        assert_eq!(header(&response, "access-control-allow-credentials"), credentials);
    }
    assert!(mistake("cors: '*'").contains("list each origin"));
    assert!(mistake("cors: [example.com]").contains("a scheme and a host"));
    assert!(mistake("cors: [https://example.com/app]").contains("a scheme and a host"));
}

#[tokio::test]
async fn an_admitted_response_gets_no_permission_from_the_limiter() {
    let response = get(&app(&limiter("rules: [{limit: 1/s}]")), "/", &[PAGE]).await;
    assert_eq!(header(&response, "access-control-allow-origin"), "absent");
}

#[tokio::test]
async fn a_preflight_spends_no_quota_and_needs_no_credential() {
    let limiter = limiter("identity: {required: true}\nblock: {tier: anonymous}\nrules: [{key: ip, limit: 1/hour}]");
    let app = app(&limiter);
    for _ in 0..600 {
        assert_eq!(options(&app, "/", &[PAGE, ASKS, ("content-length", "0")]).await.status(), 200);
    }
    let refused = options(&app, "/", &[PAGE, ASKS]).await;
    assert_eq!((refused.status().as_u16(), header(&refused, "ratelimit-policy")), (429, "\"preflight\";q=600;w=60"));
    let signed_in = weirgate::Request::new().with("ip", "10.0.0.1").with("user", "ann");
    assert!(limiter.check(&signed_in).wait().unwrap().allowed);
}

#[tokio::test]
async fn an_options_request_that_is_not_a_preflight_meets_the_rules() {
    let app = app(&limiter("rules: [{limit: 0/s}]"));
    let (length, chunked) = (("content-length", "2"), ("transfer-encoding", "chunked"));
    for headers in [
        &[PAGE][..],
        &[ASKS],
        &[PAGE, ASKS, length],
        &[PAGE, ASKS, chunked],
        &[PAGE, ASKS, ("authorization", "Basic YTpi")],
    ] {
        assert_eq!(options(&app, "/", headers).await.status(), 429, "{headers:?}");
    }
    assert_eq!(status(&app, "/", &[PAGE, ASKS]).await, 429);

    let mut unannounced = request("/", &[PAGE, ASKS]).map(|_| Body::from("{}"));
    (*unannounced.method_mut(), *unannounced.version_mut()) = (Method::OPTIONS, Version::HTTP_2);
    assert_eq!(app.oneshot(unannounced).await.unwrap().status(), 429);
}

#[tokio::test]
async fn blocks_and_bans_of_addresses_apply_to_preflights() {
    let blocked = app(&limiter("block: {ip: 10.0.0.0/8}"));
    assert_eq!(options(&blocked, "/", &[PAGE, ASKS]).await.status(), 403);
    let limiter = limiter("rules: [{limit: 1/s}]");
    limiter.ban(Client::Address([10, 0, 0, 1].into()), weirgate::SECOND).wait().unwrap();
    assert_eq!(options(&app(&limiter), "/", &[PAGE, ASKS]).await.status(), 403);
}

#[tokio::test]
async fn the_limit_on_preflights_can_be_changed() {
    for (limit, second) in [("1/day", 429), ("unlimited", 200)] {
        let app = app(&limiter(&format!("preflight: {limit}\nrules: [{{limit: 0/s}}]")));
        assert_eq!(options(&app, "/", &[PAGE, ASKS]).await.status(), 200);
        assert_eq!(options(&app, "/", &[PAGE, ASKS]).await.status(), second);
    }
    assert!(mistake("preflight: often").starts_with("line 1, column 12"));
}

#[tokio::test]
async fn a_browser_gets_a_page_and_a_program_gets_json() {
    let app = app(&limiter("docs_url: /limits?a=1&b=2\nrules: [{limit: 1/minute}]"));
    get(&app, "/", &[]).await;
    let page = get(&app, "/", &[CHROMIUM]).await;
    assert_eq!((page.status().as_u16(), header(&page, "content-type")), (429, "text/html; charset=utf-8"));
    let page = text(page).await;
    assert!(
        page.contains("<h1>Too Many Requests</h1><p>The rate limit is exceeded. Try again in 60 seconds."),
        "{page}"
    );
    assert!(page.contains(r#"href="/limits?a=1&amp;b=2""#), "{page}");
    for accept in ["*/*", "application/json, text/html", "text/html;q=0.5, application/problem+json", "text/html;q=0"] {
        assert_eq!(header(&get(&app, "/", &[("accept", accept)]).await, "content-type"), "application/problem+json");
    }
}

#[tokio::test]
async fn a_policy_or_a_rule_sets_its_own_refusal() {
    let app = app(&limiter(
        r#"
        refusal: {status: 503, body: "Wait {wait} s for {rule}."}
        block: {path: /blocked}
        rules:
          - {name: site, match: {path: /site}, limit: 1/minute}
          - {name: paid, match: {path: /paid}, limit: 1/hour, refusal: {status: 402}}
          - {name: api, match: {path: /api}, limit: 0/s, refusal: {type: application/json, body: '{"wait": {wait}}'}}"#,
    ));
    for (target, status, content_type, body) in [
        ("/site", 503, "text/plain; charset=utf-8", "Wait 60 s for site."),
        ("/paid", 402, "text/plain; charset=utf-8", "Wait 3600 s for paid."),
        ("/api", 503, "application/json", r#"{"wait": null}"#),
    ] {
        get(&app, target, &[]).await;
        let response = get(&app, target, &[CHROMIUM]).await;
        assert_eq!((response.status().as_u16(), header(&response, "content-type")), (status, content_type));
        assert_eq!(text(response).await, body);
    }
    assert_eq!(status(&app, "/blocked", &[]).await, 403);
}

#[tokio::test]
async fn problem_details_give_the_status_that_was_sent() {
    let response = get(&app(&limiter("refusal: {status: 420}\nrules: [{limit: 0/s}]")), "/", &[]).await;
    assert_eq!(response.status(), 420);
    assert!(text(response).await.contains(r#""status":420"#));
}

#[test]
fn a_refusal_that_cannot_be_meant_stops_the_load() {
    for (refusal, cause) in [
        ("{status: 200}", "from 400 to 599"),
        ("{body: 'in {wiat} s'}", "unknown placeholder {wiat}"),
        ("{type: text/html}", "`type` describes a `body`"),
        ("{type: json, body: '1'}", "a media type"),
        ("{type: \"text/html\\r\\nx: y\", body: a}", "a media type"),
        ("{type: application/json, body: '{\"rule\": {rule}}'}", "not JSON"),
        (&format!("{{body: {}}}", "x".repeat(3000)), "at most 2048 bytes"),
    ] {
        let message = mistake(&format!("refusal: {refusal}"));
        assert!(message.starts_with("line 1") && message.contains(cause), "{message}");
    }
}
