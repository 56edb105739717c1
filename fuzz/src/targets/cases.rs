//! A file of cases for `weirgate test`.

use std::fs;

use clap::Parser;
use serde_json::Value;
use tempfile::TempDir;
use weirgate::policy::read_yaml;
use weirgate_replay::TestArgs;

use crate::support::files;

const POLICY: &str = "{attributes: [tokens, account, team], slot_timeout: 6h, rules: [
    {name: requests, limit: 5/minute, concurrency: 2, tiers: {pro: 2x}},
    {name: queue, match: {path: /queue}, algorithm: leaky_bucket, limit: 1/s},
    {name: logins, match: {path: /login}, key: account, limit: 5/day, count: failures},
    {name: tokens, match: {path: /v1/**}, cost: tokens, estimate: 5, limit: 1000/month}]}";

/// A case may ask for a million requests, which is slow and no fault.
const MOST_REPEATS: u64 = 200;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: TestArgs,
}

fn is_slow(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_slow),
        Value::Object(fields) => {
            let repeats = fields.get("repeat").map_or(Some(1), Value::as_u64);
            repeats.is_none_or(|count| count > MOST_REPEATS) || fields.values().any(is_slow)
        }
        _ => false,
    }
}

pub fn run(input: &[u8]) {
    if read_yaml(&String::from_utf8_lossy(input), &|_| None).is_ok_and(|document| is_slow(&document)) {
        return;
    }
    let folder = TempDir::new().unwrap();
    let [policy, cases] = ["policy", "cases"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&policy, POLICY).and_then(|()| fs::write(&cases, input)).unwrap();
    // With `--policy`, the file that the input names is not opened.
    let _ = weirgate_replay::test(&Command::parse_from(["test", "--policy", &policy, &cases]).args);
}

pub fn seeds() -> Vec<Vec<u8>> {
    const EVERY_KEY: &str = "
start: 2027-01-31T12:00:00Z
cases:
  - request: {user: 'ann-{n}', ip: 192.0.2.1, path: /v1/a}
    steps:
      - {repeat: 6, every: 1s, duration: 3s, response: {status: 200, tokens: 9}, expect: {allowed: 6}}
      - wait: 1m
      - {at: 2h, load: 85%, download: 1 MB, expect: allowed}
      - {at: '2027-02-02T00:00:00Z', request: {path: /login, account: a}, response: 401, expect: allowed}";
    files("examples/policies", ".cases.yaml").into_iter().chain([EVERY_KEY.into()]).map(Vec::from).collect()
}
