//! Stores that release 0.1.0 itself wrote, through its server and its three packages, give the answers that it gave.
//!
//! `bindings/scenarios/release-0.1.0` has them, and says how they were made.

use std::{fs, path::PathBuf, process::Command};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use weirgate::{Clock, Error, Limiter, Micros, Policy, Request, SECOND, Settlement};
use weirgate_testkit::{in_repository, manual, redis::Redis, wait_until};

/// What 0.1.0's server said when the store was complete.
#[derive(Deserialize)]
struct Answers {
    at: Micros,
    peeks: Vec<(Map<String, Value>, Value)>,
    tickets: Vec<String>,
    bans: Vec<Value>,
    overrides: Vec<Value>,
}

fn in_folder(name: &str) -> PathBuf {
    in_repository("bindings/scenarios/release-0.1.0").join(name)
}

fn open(url: &str, clock: &Clock) -> Limiter {
    let policy = Policy::load(in_folder("policy.yaml")).unwrap();
    Limiter::builder(policy).store_url(url).clock(clock.clone()).build().unwrap()
}

fn peek(limiter: &Limiter, attributes: &Map<String, Value>) -> Value {
    let request: Request = attributes.iter().map(|(name, value)| (&**name, value.as_str().unwrap())).collect();
    serde_json::to_value(limiter.peek(&request).wait().unwrap()).unwrap()
}

/// Whether `new` has all that `old` has. Waits may differ by the time that 0.1.0 took to give its answers.
fn keeps(name: &str, old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().all(|(name, old)| keeps(name, old, &new[name])),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| keeps(name, old, new))
        }
        (Value::Number(old), Value::Number(new)) if name.ends_with("_ms") => {
            old.as_u64().unwrap().abs_diff(new.as_u64().unwrap()) < 5_000
        }
        _ => old == new,
    }
}

fn opens_whole(store: &str, url: &str) {
    let answers = fs::read(in_folder(&format!("{store}-answers.json"))).unwrap();
    let answers: Answers = serde_json::from_slice(&answers).unwrap();
    let clock = Clock::manual(answers.at);
    // The second time, the store is as this version has left it.
    for _ in 0..2 {
        let limiter = open(url, &clock);
        wait_until("the bans and overrides", || {
            (limiter.bans().len(), limiter.overrides().len()) == (answers.bans.len(), answers.overrides.len())
        });
        for (attributes, old) in &answers.peeks {
            let new = peek(&limiter, attributes);
            let account = attributes.get("account").and_then(Value::as_str).unwrap_or_default();
            if account == account.to_lowercase() {
                assert!(keeps("", old, &new), "{attributes:?}\nwas {old}\n is {new}");
            } else {
                manual::assert_listed("counts failures by `account`");
                assert_eq!(new["limits"][0]["remaining"], 9);
            }
        }
        for (old, new) in [(&answers.bans, json!(limiter.bans())), (&answers.overrides, json!(limiter.overrides()))] {
            let is_kept = |old| new.as_array().unwrap().iter().any(|new| keeps("", old, new));
            assert!(old.iter().all(is_kept), "were {}\n are {new}", json!(old));
        }
    }

    // An open ticket cannot be settled, so it ends as one does that nobody settles.
    manual::assert_listed("tickets");
    let limiter = open(url, &clock);
    for ticket in &answers.tickets {
        let settled = limiter.settle(ticket, &Settlement::new().cost("tokens", 0)).wait();
        assert!(matches!(settled, Err(Error::Input(_))), "{settled:?}");
    }
    clock.set(answers.at + 3_601 * SECOND);
    for writer in ["server", "node", "python", "java"] {
        let remaining = |path| {
            let request = json!({"user": writer, "path": path, "tokens": "0"});
            peek(&limiter, request.as_object().unwrap())["limits"][0]["remaining"].clone()
        };
        assert_eq!([remaining("/slots"), remaining("/estimate")], [9, 4_000], "{writer}");
    }
}

#[test]
fn its_file_store_opens_whole() {
    let state = TempDir::new().unwrap();
    let mut tar = Command::new("tar");
    tar.args(["--strip-components", "1", "-xzf"]).arg(in_folder("file.tar.gz")).current_dir(&state);
    assert!(tar.status().unwrap().success());
    opens_whole("file", &format!("file:{}", state.path().display()));
}

#[test]
fn its_redis_opens_whole() {
    let server = Redis::start();
    let mut cli = Command::new("redis-cli");
    cli.args(["-u", &server.url()]).stdin(fs::File::open(in_folder("redis.txt")).unwrap());
    assert!(String::from_utf8(cli.output().unwrap().stdout).unwrap().lines().all(|reply| reply == "OK"));
    opens_whole("redis", &server.url());
}
