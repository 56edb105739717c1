//! What each block of commands takes for granted. Its folder also has `examples`, and the files of `examples/replay`.

use weirgate_testkit::manual::Case;

pub struct Scene {
    piece: &'static str,
    /// The files that the reader was told to save: a name, a page, and a piece of the block.
    pub saved: &'static [(&'static str, &'static str, &'static str)],
    pub before: &'static [&'static str],
    pub output: Output,
    /// Commands that succeed only if the block has had its effect.
    pub after: &'static [&'static str],
}

/// How what a command prints is compared with what its page shows.
#[derive(Clone, Copy)]
pub enum Output {
    Exact,
    /// Less what matches this pattern, and the width of columns.
    Without(&'static str),
    /// Release 0.1.0 printed other text. The changelog's step, `--json`, is taken in place of comparing.
    Changed,
}

impl Case for Scene {
    fn piece(&self) -> &str {
        self.piece
    }
}

const fn scene(piece: &'static str, before: &'static [&'static str], after: &'static [&'static str]) -> Scene {
    Scene { piece, saved: &[], before, output: Output::Exact, after }
}

const fn without(varying: &'static str, scene: Scene) -> Scene {
    Scene { output: Output::Without(varying), ..scene }
}

/// Times, lengths of time and pseudonyms.
const TIMES: &str = r"\d+(ms|[dhms])\b|\d{4}-\d\d-\d\d(T[\d:]+Z)?|c-\w+";

const APP: &str = "python3 -m http.server 3000 --bind 127.0.0.1";
const SERVE: &str = "weirgate serve --policy weirgate.yaml";
const SERVE_ADMIN: &str = "weirgate serve --policy admin.yaml --store file:counts";
const SERVE_USAGE: &str = "weirgate serve --policy usage.yaml";
const IS_PROXIED: &str = "curl -fi http://127.0.0.1:8080/keys.yaml | grep -i ^x-ratelimit-limit";

/// `ask COUNT JSON` asks for that many decisions.
const ASK: &str = r#"ask() { curl -d "$2" "http://127.0.0.1:8080/v1/check?[1-$1]"; }"#;

const ADMIN_TRAFFIC: &[&str] = &[
    SERVE_ADMIN,
    ASK,
    r#"ask 40 '{"ip": "203.0.113.7", "path": "/login"}'"#,
    r#"ask 20 '{"user": "ann", "org": "acme"}'"#,
];

const FLEET: &[&str] = &[
    "export WEIRGATE_NODE=one",
    SERVE_ADMIN,
    "export WEIRGATE_NODE=two",
    "weirgate serve --policy admin.yaml --store file:counts --listen 8081 --admin-listen 9091",
    ASK,
    r#"ask 6 '{"ip": "203.0.113.7", "path": "/login"}'"#,
    "timeout 60 sh -c 'until weirgate top | grep ^two; do sleep 0.2; done'",
];

const USAGE_TRAFFIC: &[&str] = &[
    SERVE_USAGE,
    ASK,
    r#"ask 1 '{"user": "acme", "tier": "pro", "cost": 21}'"#,
    r#"ask 1 '{"user": "ann", "cost": 17}'"#,
    "weirgate grant api acme 500",
];

const LLM_POLICY: &[(&str, &str, &str)] = &[("llm.yaml", "docs/llm.md", "name: budget")];

const CERTIFICATES: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
    -keyout tls.key -out tls.crt && cp tls.crt fullchain.pem && cp tls.crt ca.crt && cp tls.key privkey.pem";

pub const SCENES: &[Scene] = &[
    // The server.
    scene("-- serve --limit 5/minute", &[], &["curl -fi -d {} http://127.0.0.1:8080/v1/check | grep 'limit: 5'"]),
    without(
        r"(?m)^(x-ratelimit-reset|ratelimit(-policy)?):.*\n|retry-after: \d+",
        scene("for i in 1 2 3 4 5 6", &["weirgate serve --limit 5/minute"], &[]),
    ),
    scene("weirgate serve --limit 5/minute &", &[], &[]),
    scene("/v1/batch", &[SERVE], &["weirgate top | grep bob"]),
    scene(
        "/v1/settle",
        &["printf 'attributes: [tokens]\\nrules:\\n  - {name: llm, cost: tokens, estimate: 2000, limit: 10000/24h, \
           concurrency: 4}\\n' > weirgate.yaml"],
        &["weirgate inspect ann | grep ' 91[89]. of 10000'"],
    ),
    scene(
        r#""account": "ann""#,
        &["weirgate serve --policy examples/policies/login.yaml"],
        &["weirgate inspect account=ann | grep '4 of 5'"],
    ),
    scene(
        "8080/json",
        &["weirgate serve --envoy-config examples/gateways/envoy/ratelimit.yaml"],
        &["curl http://127.0.0.1:9090/metrics | grep -E '^weirgate_.*allowed.* 1$'"],
    ),
    scene("serve --policy examples/gateways", &[], &["curl -f http://127.0.0.1:8080/healthz"]),
    scene("--tls-cert", &[CERTIFICATES], &[]),
    // The proxy.
    Scene {
        saved: &[("weirgate.yaml", "docs/body.md", "key: body.to")],
        ..scene("/sms", &[APP], &["curl http://127.0.0.1:8080/sms --data to=%2B15550100 | grep 429"])
    },
    Scene {
        saved: LLM_POLICY,
        ..scene(
            "--policy llm.yaml",
            &["export OPENAI_API_KEY=made-up", APP],
            &["curl -i http://127.0.0.1:8080/v1/models | grep 'HTTP/1.1 401'"],
        )
    },
    scene("$PROVIDER_KEY", &["export PROVIDER_KEY=made-up", APP], &[IS_PROXIED]),
    scene("--proxy-protocol", &[APP], &["curl -f --haproxy-protocol http://127.0.0.1:8080/keys.yaml"]),
    scene("--access-log", &[APP], &[IS_PROXIED]),
    scene("weirgate proxy", &[APP], &[IS_PROXIED]),
    // The admin commands. Their pages show more traffic, nodes and months than a test can make, so rows are left out.
    without(r"(?m)\d+ nodes?|^The last .*|^[a-z\d].*\n", scene("weirgate top", FLEET, &[])),
    without(TIMES, scene("weirgate ban 203.0.113.0/24", ADMIN_TRAFFIC, &["weirgate bans | grep 203.0.113.0/24"])),
    scene("weirgate ban acme", ADMIN_TRAFFIC, &[]),
    without(TIMES, scene("weirgate override orgs", ADMIN_TRAFFIC, &[])),
    scene("/v1/override", &[SERVE_ADMIN], &["weirgate overrides | grep 5000/minute"]),
    scene("weirgate forget", &["weirgate serve --policy lookup.yaml"], &[]),
    scene(
        "weirgate lookup ann",
        &[
            "weirgate serve --policy admin.yaml 2> weirgate.log",
            ASK,
            r#"ask 140 '{"user": "ann"}'"#,
            "timeout 60 sh -c 'until grep c- weirgate.log; do sleep 0.1; done'",
        ],
        &[],
    ),
    Scene {
        saved: LLM_POLICY,
        ..scene("override budget", &["weirgate serve --policy llm.yaml"], &["weirgate overrides | grep -F '$900'"])
    },
    without(r#"(?m)^(\d|\{"client").*\n"#, scene("weirgate usage", USAGE_TRAFFIC, &["grep ^client january.csv"])),
    without(r"\d+(ms|[dhms])\b|c-\w+|\d+ of 200", scene("weirgate inspect acme", USAGE_TRAFFIC, &[])),
    scene("weirgate grant", &[SERVE_USAGE], &["weirgate inspect ann | grep '5500 in credits'"]),
    Scene { output: Output::Changed, ..scene("$ weirgate explain user=ann", &[SERVE_ADMIN], &[]) },
    // Commands that need no server.
    scene("weirgate key", &[], &["grep premium keys.yaml"]),
    scene("weirgate explain --policy", &[], &[]),
    Scene {
        saved: &[("weirgate.yaml", "docs/testing.md", "name: login"), ("cases.yaml", "docs/testing.md", "cases:")],
        ..scene("weirgate test", &[], &[])
    },
    Scene { output: Output::Changed, ..scene("Clients refused most\n", &[], &[]) },
    Scene { output: Output::Changed, ..scene("Clients newly refused\n", &[], &[]) },
    scene("--fail-above", &["cp policy.yaml stricter.yaml"], &[]),
    scene(
        "--line-format",
        &[r#"echo '2026-10-10T12:00:02+00:00 shop.test 192.0.2.1 "GET / HTTP/1.1" 200 0.004' > access.log"#],
        &[],
    ),
    scene("weirgate replay", &[], &[]),
];
