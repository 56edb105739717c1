use serde_json::{Value as Json, json};
use weirgate_host::{
    Completion, Engine, Error, HttpDecision, KEY, RequestHead, Setup, Spelling, decode_decision, encode_decision,
};

fn open(mut options: Json, setup: Setup<'_>) -> Result<Engine, Error> {
    options.as_object_mut().unwrap().entry("store").or_insert("memory".into());
    Engine::new(&options.to_string(), &setup)
}

fn named(name: &str, mut options: Json) -> Engine {
    options["name"] = name.into();
    open(options, Setup::default()).unwrap()
}

fn mistake(options: Json, spelling: Spelling) -> String {
    match open(options, Setup { spelling, ..Setup::default() }) {
        Err(Error::Option(message)) => message,
        other => panic!("{:?}", other.map(|_| "it opened")),
    }
}

fn admit(engine: &Engine, head: RequestHead<'_>) -> HttpDecision {
    engine.admit(&head, [], None).wait().unwrap()
}

fn refusal(engine: &Engine, refused: &HttpDecision) -> String {
    engine.refusal(&refused.merged.decision, Default::default()).unwrap().body
}

fn allows(engine: &Engine) -> bool {
    engine.check([]).wait().unwrap().allowed
}

#[test]
fn a_bad_option_names_itself_as_its_language_spells_it() {
    for (options, expected) in [
        (json!({"limit": 100}), "option `limit`: "),
        (json!({"limit": ["1/s", "5/fortnight"]}), "option `limit`: "),
        (json!({"limt": "5/s"}), "`limt`: did you mean `limit`?"),
        (json!({"key": "org"}), "list it in `attributeNames`"),
        (json!({"name": "a b"}), "option `name`: "),
        (json!({"tiers": 3}), "option `tiers`: "),
        (json!({"ipv6_prefix": 200}), "option `ipv6Prefix`: `ipv6Prefix` is"),
        (json!({"clear-on-success": true, "concurrency": 1}), "`clearOnSuccess` need a `limit`"),
        (json!({"trustedProxies": true}), "option `trustedProxies`: trusting every address"),
        (json!({"docs_url": "/a", "docsUrl": "/b"}), "option `docsUrl`: it is given twice"),
        (json!({"enabled": "perhaps"}), "option `enabled`: "),
        (json!({"enabled": false, "limit": "fast"}), "option `limit`: "),
        (json!({"testing": "on"}), "option `testing` is `off` or `memory`"),
        (json!({"store": "postgres://db"}), "option `store`: "),
        (json!({"policy": "missing.yaml"}), "missing.yaml"),
        (json!({"policy": "a.yaml", "limit": "1/s"}), "option `limit`: it cannot stand beside `policy`"),
        (json!({"rules": [{"limit": "1/s"}], "key": "ip"}), "option `key`: it cannot stand beside `rules`"),
    ] {
        let message = mistake(options.clone(), Spelling::Camel);
        assert!(message.contains(expected), "{options}: {message}");
    }
    assert!(mistake(json!({"storeTimeout": "soon"}), Spelling::Kebab).starts_with("option `store-timeout`: "));
}

#[test]
fn numbers_and_flags_may_come_as_text_and_null_is_absent() {
    let options = json!({"limit": "1/hour", "burst": "3", "shadow": "false", "enabled": "true", "key": null});
    let limit = named("text", options).check([]).wait().unwrap().limits[0];
    assert_eq!((limit.name, limit.limit, limit.shadow), ("text", 3, false));
}

#[test]
fn an_option_is_never_read_from_the_environment() {
    let engine = named("literal", json!({"limit": "1/hour", "overrides": {"${PATH}": "7/hour"}}));
    assert_eq!(engine.check([("user", "${PATH}".into())]).wait().unwrap().limits[0].limit, 7);
}

#[test]
fn a_bare_value_is_the_value_of_the_key() {
    let setup = Setup { custom_attributes: true, ..Setup::default() };
    for key in [json!("user"), json!("ip"), json!("org"), json!("header.x-org"), json!(["org", "session"])] {
        let engine = open(json!({"name": "bare", "limit": "1/hour", "key": key}), setup).unwrap();
        let allows = |value: &'static str| engine.check([(KEY, value.into())]).wait().unwrap().allowed;
        assert_eq!(["192.0.2.1", "192.0.2.2", "192.0.2.1"].map(allows), [true, true, false], "{key}");
    }
    let rules = json!({"rules": [{"limit": "1/s", "key": "ip"}, {"limit": "1/s", "key": "session"}]});
    let error = open(rules, setup).unwrap().check([(KEY, "ann".into())]).wait().unwrap_err();
    assert!(error.to_string().contains("`ip` and `session`, so a bare value is ambiguous"), "{error}");
}

#[test]
fn an_attribute_that_would_be_ignored_is_an_error() {
    let engine = named("unknown", json!({"key": "ip", "attribute_names": ["org"]}));
    let check = |names: &[&'static str]| engine.check(names.iter().map(|&name| (name, "192.0.2.1".into()))).wait();
    assert!(matches!(check(&["userId"]), Err(Error::Input(cause)) if cause.contains(r#"unknown attribute "userId""#)));
    assert_eq!(check(&["user"]), Err(Error::Input("the limit counts by `ip`, but only `user` was given".into())));
    assert!(check(&["ip", "user", "org"]).is_ok() && check(&[]).is_ok());
}

#[test]
fn an_application_may_count_by_its_own_attribute_but_not_by_a_typo() {
    let engine = |key| open(json!({"key": key}), Setup { custom_attributes: true, ..Setup::default() });
    assert_eq!(["org", "usr", "IP", "headr.x"].map(|key| engine(key).is_ok()), [true, false, false, false]);
    let rules =
        json!({"rules": [{"name": "a", "limit": "1/s", "key": "org"}, {"name": "b", "limit": "1/s", "cost": "pages"}]});
    assert!(open(rules, Setup { custom_attributes: true, ..Setup::default() }).is_ok());
}

#[test]
fn testing_switches_limits_off_or_into_memory() {
    let options = |mode| json!({"limit": "1/hour", "store": "file:/dev/null/unusable", "testing": mode});
    let (off, memory) = (named("off", options("off")), named("in-memory", options("memory")));
    assert_eq!([allows(&off), allows(&off), allows(&memory), allows(&memory)], [true, true, true, false]);
    admit(&off, RequestHead::default()).merged.each_header(|name, _| panic!("{name} was written"));
}

#[test]
fn the_policys_proxies_win_over_the_frameworks() {
    let headers = [("x-forwarded-for", "192.0.2.1")];
    let forwarded = RequestHead { peer: "10.0.0.1:80", headers: &headers, ..RequestHead::default() };
    let resolved = RequestHead { client: Some("192.0.2.1"), ..forwarded };
    let blocked = |trusted: Json, proxies, head| {
        let options = json!({"block": {"ip": "192.0.2.1"}, "trusted_proxies": trusted});
        admit(&open(options, Setup { proxies, ..Setup::default() }).unwrap(), head).merged.decision.status() == 403
    };
    let one_hop = Some(("NUM_PROXIES", "1"));
    assert!(!blocked(Json::Null, None, forwarded));
    assert!(blocked(Json::Null, None, resolved) && blocked(Json::Null, one_hop, forwarded));
    assert!(!blocked(json!("loopback"), one_hop, resolved));
    assert!(blocked(json!("unix"), None, RequestHead { peer: "", ..forwarded }));

    assert!(named("open", json!({})).refuse_open_proxy("trust proxy").is_err());
    assert!(named("open", json!({"trusted_proxies": 1})).refuse_open_proxy("trust proxy").is_ok());
    assert!(open(json!({}), Setup { proxies: Some(("PROXIES", "0.0.0.0/0")), ..Setup::default() }).is_err());
}

#[test]
fn a_routes_limit_inherits_the_applications_settings_but_not_its_limits() {
    let folder = tempfile::tempdir().unwrap();
    let policy = folder.path().join("policy.yaml");
    let text = "
        store: file:counts
        trusted_proxies: [${WEIRGATE_UNSET:-10.0.0.0/8}]
        identity: {headers: {org: x-org}, api_keys: keys.yaml}
        docs_url: /from-the-file
        slot_timeout: 5s
        block: {ip: 192.0.2.1}
        rules: [{limit: 0/hour}]";
    std::fs::write(&policy, text).unwrap();
    std::fs::write(folder.path().join("keys.yaml"), "[]").unwrap();
    let defaults = json!({"policy": policy}).to_string();
    let setup = Setup { defaults: Some(&defaults), ..Setup::default() };
    let engine = Engine::new(r#"{"limit": "1/hour", "key": ["ip", "org"], "docs_url": "/own"}"#, &setup).unwrap();
    let send = |client, org| {
        let headers = [("x-forwarded-for", client), ("x-org", org)];
        admit(&engine, RequestHead { peer: "10.0.0.1", headers: &headers, ..RequestHead::default() })
    };
    let requests = [("192.0.2.1", "a"), ("192.0.2.2", "a"), ("192.0.2.1", "b"), ("192.0.2.1", "a")];
    assert_eq!(requests.map(|(client, org)| send(client, org).merged.decision.status()), [200, 200, 200, 429]);
    assert!(refusal(&engine, &send("192.0.2.1", "a")).contains("/own"));
    assert!(folder.path().join("counts").is_dir());

    let off = Setup { defaults: Some(r#"{"enabled": false, "limit": "1/s", "namespace": "a"}"#), ..Setup::default() };
    assert!(!Engine::new(&defaults, &off).unwrap().enabled());
}

#[test]
fn a_path_fits_with_or_without_its_mount() {
    let rule = |path: &str| json!({"match": {"path": path}, "limit": "0/s"});
    let exempt = json!({"limit": "0/s", "exempt": {"path": "/health"}});
    for (options, target, allowed) in [
        (rule("/shop/api/a"), "/shop/api/a", false),
        (rule("/api/a"), "/shop/api/a", false),
        (rule("/a"), "/%73hop/./api;x=1/a?b", false),
        (rule("/"), "/shop/api", false),
        (rule("/a"), "/shop/api/b/a", true),
        (exempt.clone(), "/shop/api/health", true),
        (exempt.clone(), "/shop/api/a/../health", false),
        (exempt, "/shop/api/a/health", false),
    ] {
        let head = RequestHead { target, mount: "/shop/api", ..RequestHead::default() };
        assert_eq!(
            admit(&named("mounted", options.clone()), head).merged.decision.allowed,
            allowed,
            "{options} {target}"
        );
    }
}

#[test]
fn a_policy_may_come_as_text() {
    let application = json!({"policy": "classpath:limits.yaml"});
    let text = |text| Setup { policy_text: Some(text), ..Setup::default() };
    let policy = text("{trusted_proxies: 1, rules: [{limit: 0/s}]}");
    assert!(!allows(&open(application.clone(), policy).unwrap()));
    let route = open(json!({}), Setup { defaults: Some(&application.to_string()), ..policy }).unwrap();
    assert!(allows(&route) && route.needs().own_proxies);
    let error = open(application, text("rules: [{limit: fast}]")).err().unwrap();
    assert!(error.to_string().contains("classpath:limits.yaml: line 1"), "{error}");
}

#[test]
fn needs_list_only_what_the_policy_reads() {
    let needs = named("needs", json!({"key": "ip"})).needs();
    assert_eq!((needs.user, needs.method, needs.target), (false, false, false));
    assert!(!named("needs", json!({"key": "ip", "match": {"query.role": "user"}})).needs().user);
    assert!(named("needs", json!({"key": "ip", "tiers": {"anonymous": "0.5x"}})).needs().user);
    assert!(named("needs", json!({"key": "ip", "exempt": {"user": "root"}})).needs().user);
    let needs =
        named("needs", json!({"key": ["header.X-Org", "cookie.sid", "host"], "match": {"method": "POST"}})).needs();
    assert_eq!(needs.headers, ["cookie", "host", "x-forwarded-for", "x-org"]);
    assert!(needs.method && needs.target);
}

#[test]
fn a_hold_frees_its_slot_and_reports_its_completion() {
    let engine = named("hold", json!({"limit": "1/hour", "count": "failures", "concurrency": 1}));
    let hold = || admit(&engine, RequestHead::default()).hold;
    let first = hold().unwrap();
    assert!(hold().is_none());
    first.finish(Completion { status: Some(200), ..Completion::default() }).unwrap();
    hold().unwrap().finish(Completion { status: Some(200), success: Some(false), ..Completion::default() }).unwrap();
    let refused = admit(&engine, RequestHead::default());
    assert_eq!(serde_json::from_str::<Json>(&refusal(&engine, &refused)).unwrap()["status"], 429);
}

#[test]
fn a_hold_charges_the_bytes_that_were_sent() {
    let engine = named("bytes", json!({"limit": "1000/2400h", "cost": "response_bytes"}));
    let hold = admit(&engine, RequestHead::default()).hold.unwrap();
    assert!(hold.counts_bytes());
    hold.finish(Completion { request_bytes: Some(5), response_bytes: Some(300), ..Completion::default() }).unwrap();
    assert_eq!(admit(&engine, RequestHead::default()).merged.decision.limits[0].remaining, 700);
}

#[test]
#[cfg(debug_assertions)]
fn a_panic_becomes_an_error_and_the_engine_still_works() {
    let engine = named("panic", json!({}));
    assert_eq!(engine.check([("weirgate_panic", "".into())]).wait(), Err(Error::Panic("as asked".into())));
    assert!(allows(&engine));
}

#[test]
fn stacked_headers_list_every_limit_and_describe_the_tightest() {
    let headers = |earlier: &Engine, later: &Engine| {
        let first = admit(earlier, RequestHead::default()).merged;
        let decoded = decode_decision(&encode_decision(&first.decision, &first.hidden, ())).unwrap();
        assert_eq!(decoded.decision, first.decision);
        let mut values = Vec::new();
        later.admit(&RequestHead::default(), [], Some(&decoded)).wait().unwrap().merged.each_header(|name, value| {
            if ["RateLimit", "X-RateLimit-Remaining"].contains(&name) {
                let without_times = value.split(", ").map(|item| item.split(";t=").next().unwrap());
                values.insert(0, without_times.collect::<Vec<_>>().join(", "));
            }
        });
        values
    };
    let (app, route) = (named("app", json!({"limit": "4/hour"})), named("route", json!({"limit": "10/hour"})));
    assert_eq!(headers(&app, &route), [r#""app";r=3, "route";r=9"#, "3"]);
    let app = named("app", json!({"limit": "4/hour", "namespace": "twice"}));
    assert_eq!(headers(&app, &app), [r#""app";r=2"#, "2"]);
    let hidden = named("hidden", json!({"limit": "1/hour", "headers": "none"}));
    assert_eq!(headers(&hidden, &route), [r#""route";r=8"#, "8"]);
}

#[test]
fn an_application_can_reset_inspect_and_ban_by_the_key_that_it_checks() {
    let engine = named("unlock", json!({"limit": "1/hour", "key": "org", "attribute_names": ["org"]}));
    let call = |action, options| engine.call(action, [(KEY, "acme".into())], options).wait();
    let status = || engine.check([(KEY, "acme".into())]).wait().unwrap().status();
    assert_eq!([status(), status()], [200, 429]);
    assert!(call("inspect", r#"{"rule": null}"#).unwrap().contains(r#""remaining":0"#));
    call("reset", "{}").unwrap();
    assert_eq!([status(), status()], [200, 429]);
    assert!(matches!(call("reset", r#"{"rule": "other"}"#), Err(Error::Input(_))));
    assert!(matches!(call("ban", r#"{"for": -1}"#), Err(Error::Input(_))));

    let from = |action, options| engine.call(action, [(KEY, "192.0.2.1".into())], options).wait().unwrap();
    let head = || RequestHead { method: "GET", target: "/", peer: "192.0.2.1", ..RequestHead::default() };
    from("ban", r#"{"for": "10m"}"#);
    assert_eq!(admit(&engine, head()).merged.decision.status(), 403);
    from("unban", "{}");
    assert_eq!(admit(&engine, head()).merged.decision.status(), 200);
}

#[test]
fn a_waiter_sleeps_through_a_pause_unless_the_engine_is_off() {
    let step = |engine: &Engine| {
        engine.pause([(KEY, "api".into())], std::time::Duration::from_secs(60)).wait().unwrap();
        engine.waiter([(KEY, "api".into())], None).unwrap().step().wait().unwrap()
    };
    assert!(matches!(step(&named("paused", json!({}))), weirgate_host::Step::Sleep(_)));
    assert!(matches!(step(&named("off", json!({"enabled": false}))), weirgate_host::Step::Done(it) if it.allowed));
}
