//! A policy. If it loads, it decides some requests in a simulation, which has no store, lookup or webhook of the policy's.
//!
//! Loading opens the files and key sets that a policy names, so no input that could name one is loaded.

use serde_json::{Map, Value};
use weirgate::{Policy, Request, Settlement, policy::read_yaml};
use weirgate_testkit::manual;

use crate::support::{files, simulated};

/// The settings of `identity` that open nothing when they are read.
const SAFE_IDENTITY: [&str; 5] = ["headers", "lookup", "cache", "stale", "required"];

fn may_name_a_file(document: &Map<String, Value>) -> bool {
    let has_own_prices = |llm: &Map<_, _>| llm.get("prices").is_none_or(Value::is_object);
    let is_safe = |identity: &Map<String, _>| identity.keys().all(|key| SAFE_IDENTITY.contains(&key.as_str()));
    serde_json::to_string(document).unwrap().to_lowercase().contains("file")
        || document.get("llm").is_some_and(|llm| !llm.is_boolean() && !llm.as_object().is_some_and(has_own_prices))
        || document.get("identity").is_some_and(|identity| !identity.as_object().is_some_and(is_safe))
}

pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let Ok(mut document) = read_yaml::<Map<String, Value>>(text, &|_| None) else { return };
    // The text has a reader of its own. An escape, a tag or a variable could spell a word that is not seen here.
    if !["file", "identity", "llm", "\\", "!", "${"].iter().any(|word| text.to_lowercase().contains(word)) {
        let _ = Policy::parse_with(text, |_| None);
    }
    if may_name_a_file(&document) {
        return;
    }
    if document.contains_key("identity") {
        let _ = Policy::from_value(&document.clone().into());
        document.remove("identity");
    }
    if let Ok(policy) = Policy::from_value(&document.into()) {
        decide(&policy);
    }
}

fn decide(policy: &Policy) {
    let limiter = simulated(policy);
    let mut request = Request::new();
    policy.attributes().for_each(|name| request.set(name.to_owned(), "1"));
    let request = request.with("ip", "192.0.2.1").with("method", "POST");
    for (path, status) in [("/", 200), ("/login", 401), ("/login", 200), ("/v1/a/1", 500)] {
        if let Ok(Some(ticket)) = limiter.check(&request.clone().with("path", path)).wait().map(|it| it.ticket) {
            limiter.settle(&ticket, &Settlement::new().status(status)).wait().unwrap();
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let shown = manual::examples(&["yaml"]).into_iter().map(|block| block.text);
    shown.chain(files("examples/policies", ".yaml")).map(Vec::from).collect()
}

#[test]
fn no_policy_that_names_a_file_or_a_key_set_is_loaded() {
    for text in [
        r#"block: {ip: "\x66ile:a"}"#,
        "trusted_proxies: ['${A:-fi}le:a']",
        "llm: {prices: a}",
        "llm: [a]",
        "identity: {api_keys: a}",
        "identity: {jwt: {jwks: a}}",
        "identity: [{}, a]",
    ] {
        assert!(may_name_a_file(&read_yaml(text, &|_| None).unwrap()), "{text}");
    }
}
