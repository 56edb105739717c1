//! What the admin API answers to GET.

use serde::Serialize;
use serde_json::{Value, json};
use weirgate::observe::Snapshot;
use weirgate::{MILLISECOND, Rule};

use super::{Admin, Operation};
use crate::net::problem::Problem;

/// Caps a listing, because reputation can ban a whole botnet.
const MAX_LISTED: usize = 10_000;

pub fn at(path: &str) -> Option<Operation> {
    Some(match path {
        "/v1/status" => |admin, _| Ok(status(admin)),
        "/v1/policy" => |admin, _| Ok(policy(admin)),
        "/v1/history" => history,
        "/v1/top" => |admin, _| Ok(json!(admin.limiter.top_clients())),
        "/v1/bans" => |admin, _| Ok(listing("bans", &admin.limiter.bans())),
        "/v1/overrides" => |admin, _| Ok(listing("overrides", &admin.limiter.overrides())),
        _ => return None,
    })
}

fn status(admin: &Admin) -> Value {
    let Snapshot { traffic, store, load, reloads } = admin.limiter.snapshot();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "now_ms": admin.limiter.store().now() / MILLISECOND,
        "started_ms": admin.started_ms,
        "metrics": admin.limiter.metrics_enabled(),
        "requests": traffic.requests,
        "load": load,
        "store": {
            "name": store.name,
            "keys": store.keys,
            "bytes": store.bytes,
            "evicted": store.evicted,
            "errors": store.errors,
            "outage": store.outage,
            "latency": traffic.store_latency,
        },
        "reloads": {
            "succeeded": reloads.succeeded,
            "failed": reloads.failed,
            "loaded_ms": reloads.loaded_at / MILLISECOND,
            "error": reloads.error,
        },
    })
}

fn policy(admin: &Admin) -> Value {
    let policy = admin.limiter.policy();
    let rules: Vec<_> = policy.rules().map(Rule::summary).collect();
    json!({"path": policy.path().map(|path| path.to_string_lossy()), "rules": rules})
}

fn history(admin: &Admin, query: &[u8]) -> Result<Value, Problem> {
    let query = String::from_utf8_lossy(query);
    let after = query.split('&').find_map(|pair| pair.strip_prefix("after=")).map_or(Ok(0), str::parse);
    Ok(json!(admin.history.after(after.map_err(|_| Problem::bad_request("`after` is a time in Unix milliseconds"))?)))
}

fn listing(name: &str, all: &[impl Serialize]) -> Value {
    json!({name: all[..all.len().min(MAX_LISTED)], "total": all.len()})
}
