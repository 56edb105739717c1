//! Changing the policy of a limiter that runs.

use std::{fs, os::unix::fs::symlink};

use weirgate::{Limiter, Policy, Reloaded};

use crate::support::{Harness, request};

#[test]
fn a_reload_says_which_counters_start_afresh() {
    let harness = Harness::new(
        "rules: [{name: a, limit: 1/h}, {name: b, limit: 1/h}, {name: c, limit: 1/h}, {name: d, limit: 1/h}]",
    );
    let changes = harness.replace(
        "rules: [{name: e, limit: 1/h}, {name: c, key: ip, limit: 1/h}, {name: b, limit: 1/m}, {name: a, limit: 2/h}]",
    );
    assert_eq!(changes, Reloaded { added: vec!["e"], removed: vec!["d"], restarted: vec!["c", "b"] });
}

#[test]
fn a_reload_that_would_change_the_store_is_refused() {
    let limiter = Limiter::new(Policy::from_limit("1/hour").unwrap()).unwrap();
    for policy in
        ["{store: 'file:elsewhere', rules: [{limit: 1/h}]}", "rules: [{limit: 1/day}]", "{max_memory: 9 MB, rules: []}"]
    {
        let error = limiter.replace(Policy::parse(policy).unwrap()).unwrap_err().to_string();
        assert!(error.contains("needs a restart"), "{error}");
    }
    assert_eq!((limiter.reloads().failed, limiter.policy().rules().count()), (3, 1));
    limiter.replace(Policy::parse("{store: memory, rules: [{limit: 1/day}]}").unwrap()).unwrap();
}

#[test]
fn the_watcher_follows_a_file_however_it_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let policy = |limit: u64| format!("block: {{ip: 'file:blocked.txt'}}\nrules: [{{limit: {limit}/hour}}]");
    fs::write(at("blocked.txt"), "").unwrap();
    fs::write(at("policy.yaml"), policy(1)).unwrap();
    let limiter = Limiter::builder(Policy::load(at("policy.yaml")).unwrap()).watch(true).build().unwrap();
    let peek = || limiter.peek(&request("ip=192.0.2.1")).wait().unwrap();
    let becomes = |limit| weirgate_testkit::wait_until("the reload", || peek().limits[0].limit == limit);

    fs::write(at("policy.yaml"), policy(2)).unwrap();
    becomes(2);

    fs::write(at("policy.yaml"), "rules: [{limit: often}]").unwrap();
    weirgate_testkit::wait_until("the error", || {
        limiter.reloads().error.is_some_and(|error| error.contains("policy.yaml:1:"))
    });
    assert_eq!(peek().limits[0].limit, 2);

    // As Kubernetes does it: the file is a link through a folder's link, which is swapped.
    for limit in [3, 4] {
        fs::create_dir(at(&format!("v{limit}"))).unwrap();
        fs::write(at(&format!("v{limit}/policy.yaml")), policy(limit)).unwrap();
        symlink(format!("v{limit}"), at("next")).unwrap();
        fs::rename(at("next"), at("data")).unwrap();
        if limit == 3 {
            symlink("data/policy.yaml", at("next")).unwrap();
            fs::rename(at("next"), at("policy.yaml")).unwrap();
        }
        becomes(limit);
    }
    assert_eq!(limiter.reloads().error, None);

    fs::write(at("blocked.txt"), "192.0.2.0/24\n").unwrap();
    weirgate_testkit::wait_until("the block", || peek().status() == 403);
}
