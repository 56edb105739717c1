//! The include must leave the rest of an nginx site as it is.

use reqwest::Response;
use weirgate_testkit::Server;

use crate::programs::{Gateway, Program::Nginx};
use crate::support::{Folder, header, serve};

const POLICY: &str = "exempt: {path: /healthz}\nrules: [{key: ip, limit: 3/24h, concurrency: 100}]";
const PASSWORD: &str = "auth_basic staff; auth_basic_user_file passwords;";
const APP: &str = "proxy_pass http://127.0.0.1:3000;";

/// The example site, with more at the `http` level and in its `server`.
async fn site(in_http: &str, in_server: &str) -> (Gateway, Server, Folder) {
    let (server, folder) = serve(POLICY, &[]);
    let (http, inner) = (format!("{in_http}\nserver {{"), format!("{in_server}\nlocation / {{"));
    let gateway = Gateway::start(Nginx, server.address(), &[("server {", &http), ("location / {", &inner)]).await;
    (gateway, server, folder)
}

async fn get(gateway: &Gateway, client: u8, target: &str, password: Option<&str>) -> Response {
    let request = gateway.request(client, "GET", target);
    let request = if password.is_some() { request.basic_auth("ann", password) } else { request };
    request.send().await.unwrap()
}

#[tokio::test]
async fn being_within_the_limit_never_stands_in_for_a_password() {
    let either = format!("satisfy any; allow 127.0.0.9; deny all; {PASSWORD} {APP}");
    let locations = format!(
        "location /apart {{ {either} }}
         location /outer {{ include weirgate.conf; {APP} location /outer/nested {{ {either} }} }}
         location /first {{ include weirgate.conf; try_files /none @second; }} location @second {{ {either} }}"
    );
    let (gateway, _server, _folder) = site("", &locations).await;
    for target in ["/apart", "/outer/nested", "/first"] {
        assert_eq!(get(&gateway, 2, target, None).await.status(), 401, "{target}");
        assert_eq!(get(&gateway, 2, target, Some("sesame")).await.status(), 200, "{target}");
        assert_eq!(get(&gateway, 9, target, None).await.status(), 200, "{target}");
    }
    assert_eq!(get(&gateway, 2, "/first", Some("guess")).await.status(), 401);
    assert_eq!(get(&gateway, 2, "/first", Some("sesame")).await.status(), 429);

    let (inherited, _server, _folder) = site(&format!("satisfy any; {PASSWORD}"), "").await;
    assert_eq!(get(&inherited, 2, "/", None).await.status(), 401);
}

#[tokio::test]
async fn nginx_does_not_start_where_the_include_would_be_unsafe() {
    let (server, _folder) = serve(POLICY, &[]);
    for (edit, cause) in [
        (("location / {", "location / { satisfy any;"), "\"satisfy\" directive is duplicate"),
        (("location / {", "include weirgate.conf; location / {"), "is not allowed here"),
        (("include weirgate-server.conf;", ""), "unknown \"weirgate_server\" variable"),
    ] {
        let log = Gateway::failure(Nginx, server.address(), &[edit]).await;
        assert!(log.contains(cause), "{log}");
    }
}

#[tokio::test]
async fn a_nested_location_says_what_it_lacks() {
    let nested = format!(
        "location /a {{ include weirgate.conf; {APP} location /a/lacking {{ {APP} }}
         location /a/limited {{ include weirgate.conf; {APP} }} location /a/free {{ auth_request off; {APP} }} }}"
    );
    let (gateway, _server, _folder) = site("", &nested).await;
    assert!(get(&gateway, 2, "/a/lacking", None).await.text().await.unwrap().contains("must include weirgate.conf"));
    assert_eq!(header(&get(&gateway, 2, "/a/limited", None).await, "x-ratelimit-remaining"), Some("2"));
    assert_eq!(get(&gateway, 2, "/a/free", None).await.status(), 200);
}

#[tokio::test]
async fn wrong_passwords_are_limited_and_a_refusal_does_not_tell_the_right_one() {
    for (in_http, in_server) in
        [(PASSWORD, ""), ("", &*format!("location /in {{ include weirgate.conf; {PASSWORD} {APP} }}"))]
    {
        let (gateway, _server, _folder) = site(in_http, in_server).await;
        assert_eq!(get(&gateway, 3, "/in", Some("sesame")).await.status(), 200);
        for _ in 0..3 {
            let response = get(&gateway, 2, "/in", Some("guess")).await;
            let challenges: Vec<_> = response.headers().get_all("www-authenticate").iter().collect();
            assert_eq!((response.status().as_u16(), challenges.len()), (401, 1));
            assert_eq!(challenges[0], "Basic realm=\"staff\"");
        }
        let (wrong, right) =
            (get(&gateway, 2, "/in", Some("guess")).await, get(&gateway, 2, "/in", Some("sesame")).await);
        assert_eq!([wrong.status(), right.status()], [429, 429]);
        assert_eq!(wrong.headers().keys().collect::<Vec<_>>(), right.headers().keys().collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn the_sites_cache_and_error_pages_do_not_reach_the_limiter() {
    let cache = "proxy_cache_path cache keys_zone=site:1m; proxy_cache site; proxy_cache_valid any 1h;
        proxy_cache_key $request_uri; proxy_intercept_errors on;";
    let (gateway, mut server, _folder) = site(cache, "error_page 502 =200 /up; location /up { return 200; }").await;
    for expected in [200, 200, 200, 429] {
        let response = get(&gateway, 2, "/page", None).await;
        assert_eq!(response.status(), expected);
        assert!(response.text().await.unwrap().starts_with('{'));
    }
    assert_eq!(get(&gateway, 3, "/page", None).await.status(), 200);
    server.kill();
    assert_eq!(get(&gateway, 4, "/page", None).await.status(), 500);
}

#[tokio::test]
async fn the_sites_own_headers_stay() {
    const HSTS: &str = "add_header Strict-Transport-Security max-age=600 always;";
    for (in_http, in_server) in [(HSTS, ""), ("", &*format!("{HSTS} include weirgate-headers.conf;"))] {
        let (gateway, _server, _folder) = site(in_http, in_server).await;
        for remaining in ["2", "1", "0", "0"] {
            let response = get(&gateway, 2, "/", None).await;
            assert_eq!(header(&response, "strict-transport-security"), Some("max-age=600"));
            assert_eq!(response.headers().get_all("x-ratelimit-remaining").iter().collect::<Vec<_>>(), [remaining]);
        }
        assert!(!gateway.process.log().contains("uninitialized"), "{}", gateway.process.log());
    }
}
