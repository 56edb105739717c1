//! A real ticket with its bytes altered and its checksum made right again, and a settlement in JSON. No ticket gives a
//! client more than it had before its requests.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use weirgate::{Grant, Limiter, Policy, Request};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    input::Input,
    support::{policy, simulated},
};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    policy(
        "{attributes: [tokens], reputation: {ban_at: 30}, rules: [
          {name: quota, cost: tokens, estimate: 60, limit: 100/month, timezone: Europe/Berlin, history: true},
          {name: slots, concurrency: 5},
          {name: log, cost: tokens, estimate: 60, algorithm: sliding_log, limit: 1000/hour},
          {name: failures, limit: 5/hour, count: failures, clear_on_success: true}]}",
    )
});

const CHECKSUM_BYTES: usize = 4;

fn remaining(limiter: &Limiter) -> Vec<u64> {
    let decision = limiter.peek(&Request::new().with("user", "ann").with("tokens", 0)).wait().unwrap();
    decision.limits.iter().map(|limit| limit.remaining).collect()
}

pub fn run(input: &[u8]) {
    let (mut input, limiter) = (Input(input), simulated(&POLICY));
    let settlement = serde_json::from_slice(input.until(b'\n')).unwrap_or_default();
    limiter.grant("quota", "ann", Grant { amount: "100", ..Grant::default() }).wait().unwrap();
    let before = remaining(&limiter);
    // The second draws on both the quota and the credits.
    let [_, ticket] = [(); 2].map(|()| limiter.check(&Request::new().with("user", "ann")).wait().unwrap().ticket);

    let mut bytes = URL_SAFE_NO_PAD.decode(ticket.unwrap()).unwrap();
    bytes.truncate(bytes.len() - CHECKSUM_BYTES);
    while !input.is_empty() {
        let start = input.number(2) as usize % (bytes.len() + 1);
        let (removed, added) = (usize::from(input.byte() % 16), usize::from(input.byte() % 16));
        bytes.splice(start..bytes.len().min(start + removed), input.bytes(added).iter().copied());
    }
    bytes.extend((xxh3_64(&bytes) as u32).to_be_bytes());
    let altered = URL_SAFE_NO_PAD.encode(bytes);

    let _ = limiter.renew(&altered).wait();
    let _ = limiter.settle(&altered, &settlement).wait();
    let after = remaining(&limiter);
    assert!(after.iter().zip(&before).all(|(after, before)| after <= before), "{before:?} became {after:?}");
    let _ = limiter.settle(&altered, &settlement).wait();
    assert_eq!(remaining(&limiter), after, "it settled twice");
}

pub fn seeds() -> Vec<Vec<u8>> {
    let settlements = [r#"{"status": 200, "tokens": 0}"#, r#"{"success": false, "tokens": "$0.25"}"#];
    let changes: [&[u8]; 2] = [b"", &[40, 0, 1, 1, 9]];
    settlements.iter().flat_map(|text| changes.map(|change| [text.as_bytes(), b"\n", change].concat())).collect()
}
