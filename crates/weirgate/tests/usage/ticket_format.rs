//! Format 2 of a ticket. The fixture is never changed: a new format gets a new one.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use weirgate::{Clock, Grant, Limiter, Policy, SECOND, Settlement};
use weirgate_testkit::{redis::Redis, wait_until};

use crate::{redis_rows, support::*};

/// A ticket, and then the Redis in which it is open.
const FIXTURE: &str = include_str!("fixtures/ticket-2.txt");

/// Every kind of item, and every field of one.
const POLICY: &str = "
store_timeout: 30s
attributes: [tokens, account]
reputation: {statuses: {401: 5}, ban_at: 5}
rules:
  - {name: llm, cost: tokens, estimate: 60, limit: [1000/hour, 40/month], timezone: Europe/Berlin, history: true}
  - {name: slots, concurrency: 3}
  - {name: login, key: account, limit: 5/15m, degrade: 2, count: [403, 5xx], clear_on_success: true}
";

const REQUEST: &str = "user=ann account=Ann";

fn open(server: &Redis, now: u64) -> Limiter {
    Limiter::builder(Policy::parse(POLICY).unwrap()).store_url(server.url()).clock(Clock::manual(now)).build().unwrap()
}

fn remaining(limiter: &Limiter) -> Vec<u64> {
    let decision = limiter.peek(&request(REQUEST).with("tokens", 0).with("cost", 0)).wait().unwrap();
    decision.limits.iter().map(|limit| limit.remaining).collect()
}

/// Without the random number after the format's byte, and the checksum.
fn steady_bytes(ticket: &str) -> Option<Vec<u8>> {
    let bytes = URL_SAFE_NO_PAD.decode(ticket).ok()?;
    Some([bytes.get(..1)?, bytes.get(13..bytes.len() - 4)?].concat())
}

#[test]
fn it_is_written() {
    let server = Redis::start();
    let limiter = open(&server, START);
    limiter.grant("llm", "ann", Grant { amount: "100", ..Grant::default() }).wait().unwrap();
    let ticket = limiter.check(&request(REQUEST)).wait().unwrap().ticket.unwrap();
    assert!(limiter.renew(&ticket).wait().unwrap());
    let rows = || redis_rows::rows(&server, |key| key.len() == 43 || key.contains("grants"), true);
    let fixture = FIXTURE.lines().next().unwrap_or_default();
    assert!(steady_bytes(&ticket) == steady_bytes(fixture), "the limiter wrote:\n{ticket}\n{}", rows());
}

#[test]
fn it_is_settled() {
    let (server, (ticket, rows)) = (Redis::start(), FIXTURE.split_once('\n').unwrap());
    redis_rows::restore(&server, rows);
    let limiter = open(&server, START + SECOND);
    let credits = || limiter.inspect("ann", Some("llm")).wait().unwrap().rules[0].limits[1].credits;
    assert_eq!((remaining(&limiter), credits()), (vec![940, 80, 1, 4], Some(80)));
    assert!(limiter.settle(ticket, &Settlement::new().cost("tokens", 30)).wait().unwrap());
    assert_eq!((remaining(&limiter), credits()), (vec![970, 110, 2, 4], Some(100)));
    assert!(limiter.settle(ticket, &Settlement::new().status(401)).wait().unwrap());
    wait_until("the ban that its score brings", || limiter.bans().len() == 1);
    limiter.unban_target("ann").wait().unwrap();
    assert_eq!(remaining(&limiter), [970, 110, 2, 5]);
}
