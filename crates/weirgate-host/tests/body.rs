//! Middleware reads no body, so the application supplies the fields that a rule needs.

use serde_json::json;
use weirgate_host::{Engine, Error, NULL, RequestHead, Setup};

#[test]
fn a_field_that_the_application_leaves_out_is_an_error() {
    let policy = weirgate_testkit::in_repository("examples/policies/login.yaml");
    let engine = Engine::new(&json!({"policy": policy, "store": "memory"}).to_string(), &Setup::default()).unwrap();
    let head = |target| RequestHead { method: "POST", target, peer: "192.0.2.1", ..RequestHead::default() };
    let limits = |target, attributes: &[(&'static str, &'static str)]| {
        let attributes = attributes.iter().map(|&(name, value)| (name, value.into()));
        engine.admit(&head(target), attributes, None).wait().map(|admitted| admitted.merged.decision.limits.len())
    };
    for supplied in [("account", "ann"), ("body.email", "ann"), ("account", ""), (NULL, "account")] {
        assert_eq!(limits("/login", &[supplied]), Ok(2));
    }
    assert_eq!(limits("/other", &[]), Ok(0));
    for supplied in [&[][..], &[(NULL, "user")]] {
        assert!(matches!(limits("/login", supplied), Err(Error::Input(cause)) if cause.contains("needs `account`")));
    }
}
