//! Commands that end by themselves, and start-up.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use weirgate_testkit::{Process, Server, weirgate};

/// The exit code, and all that was printed.
fn run(mut command: Command) -> (Option<i32>, String) {
    command.env("WEIRGATE_LISTEN", "127.0.0.1:0").env("WEIRGATE_ADMIN_LISTEN", "127.0.0.1:0");
    let mut process = Process::spawn(&mut command);
    (process.wait_for_exit().code(), process.log())
}

#[test]
fn validate_lists_the_rules_of_a_good_policy() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("good.yaml");
    fs::write(&file, "rules:\n  - {name: api, limit: 100/minute}\n  - {name: trial, limit: 5/s, shadow: true}\n")
        .unwrap();
    let (code, output) = run(weirgate!("validate", "--policy", &file));
    assert_eq!(code, Some(0), "{output}");
    assert!(output.contains("good.yaml is valid") && output.contains("api: 100/minute"), "{output}");
    assert!(output.contains("(shadow)"), "{output}");
}

#[test]
fn validate_and_serve_name_the_same_mistake() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("bad.yaml");
    fs::write(&file, "rules:\n  - name: api\n    limit: 100/fortnite\n").unwrap();
    let (code, output) = run(weirgate!("validate", "--policy", &file));
    assert_eq!(code, Some(1));
    assert!(output.contains("bad.yaml:3") && output.contains("fortnite"), "{output}");
    assert_eq!(run(weirgate!("serve", "--policy", &file)), (code, output));
}

#[test]
fn bad_flags_name_their_cause() {
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = busy.local_addr().unwrap().to_string();
    for (command, cause) in [
        (weirgate!("serve", "--limit", "lots"), "lots"),
        (weirgate!("serve", "--policy", "missing.yaml"), "missing.yaml"),
        (weirgate!("serve", "--policy", "a.yaml", "--limit", "5/s"), "cannot be used with"),
        (weirgate!("serve", "--store", "floppy://a"), "memory"),
        (weirgate!("serve", "--workers", "0"), "--workers"),
        (weirgate!("serve", "--client-timeout", "soon"), "30s"),
        (weirgate!("serve", "--listen", "0.0.0.0:0"), "--token"),
        (weirgate!("serve", "--token", " "), "--token is empty"),
        (weirgate!("serve", "--listen", &taken), taken.as_str()),
        (weirgate!("serve", "--admin-listen", &taken), "--admin-listen"),
        (weirgate!("proxy"), "--upstream"),
        (weirgate!("proxy", "--upstream", "localhost:3000"), "http://HOST:PORT"),
        (weirgate!("proxy", "--upstream", "https://127.0.0.1", "--upstream-ca", "missing.pem"), "missing.pem"),
    ] {
        let (code, output) = run(command);
        assert!(matches!(code, Some(1 | 2)) && output.contains(cause), "{cause}: {code:?} {output}");
    }
}

#[test]
fn a_busy_default_admin_port_is_survived() {
    // If this fails, something else has the port, which does as well.
    let _busy = TcpListener::bind("127.0.0.1:9090");
    let mut process = Process::spawn(&mut weirgate!("serve", "--listen", "127.0.0.1:0", "--workers", "1"));
    process.wait_for_log("running without the admin listener");
    process.wait_for_log("Weirgate is ready");
}

#[tokio::test]
async fn variables_stand_in_for_flags() {
    let mut command = weirgate!("serve");
    command.env("WEIRGATE_LIMIT", "7/hour").env("WEIRGATE_LOG_FORMAT", "json").env("WEIRGATE_NO_AUTH", "1");
    let server = Server::start(command);
    assert_eq!(crate::support::post(&server, "/v1/check", "{}").await.1["limits"][0]["limit"], 7);
    for line in server.log().lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["message"].is_string());
    }
}

#[test]
fn help_has_examples_and_no_secrets() {
    for name in ["serve", "proxy", "validate"] {
        let mut command = weirgate!(name, "--help");
        command.env("WEIRGATE_TOKEN", "s3cret").env("WEIRGATE_STORE", "redis://:s3cret@127.0.0.1");
        let (_, help) = run(command);
        assert!(help.contains(&format!("  weirgate {name} --")) && !help.contains("s3cret"), "{help}");
    }
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(weirgate!("completions", shell)).1.contains("upstream-timeout"), "{shell}");
    }
}

#[test]
fn the_published_schema_is_current() {
    let published = fs::read_to_string(weirgate_testkit::in_repository("docs/policy.schema.json")).unwrap();
    assert!(run(weirgate!("schema")).1 == published, "run: cargo run -- schema > docs/policy.schema.json");
}
