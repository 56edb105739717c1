//! `/v1/batch`: many decisions in one round trip.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error as _, SeqAccess, Visitor};
use weirgate::{Decision, Error, Limiter, Request};

use super::decision;
use crate::net::json::parse;
use crate::net::problem::Problem;

pub const MAX_BYTES: usize = 4 << 20;
const MAX_REQUESTS: usize = 10_000;

struct Batch<'a>(Vec<Request<'a>>);

impl<'de> Deserialize<'de> for Batch<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Batch(Vec::with_capacity(128)))
    }
}

impl<'de> Visitor<'de> for Batch<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of requests")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut requests: A) -> Result<Self, A::Error> {
        while let Some(request) = requests.next_element()? {
            if self.0.len() == MAX_REQUESTS {
                return Err(A::Error::custom(format_args!("the batch is over the limit of {MAX_REQUESTS} requests")));
            }
            self.0.push(request);
        }
        Ok(self)
    }
}

/// The whole batch is read before anything is charged, so a malformed one costs nothing.
pub async fn decide(limiter: &Limiter, body: &[u8]) -> Result<Vec<u8>, Problem> {
    let Batch(requests) = parse(body)?;
    let mut out = Vec::with_capacity(192 * requests.len() + 3);
    out.push(b'[');
    // A remote store gets every request, in order, before the first reply is awaited.
    let mut waiting = Vec::new();
    for request in &requests {
        let reply = limiter.check(request);
        match if waiting.is_empty() { reply.ready() } else { Err(reply) } {
            Ok(result) => write_item(&mut out, &result),
            Err(reply) => waiting.push(reply),
        }
    }
    for reply in waiting {
        write_item(&mut out, &reply.await);
    }
    out.extend_from_slice(b"]\n");
    Ok(out)
}

/// An error goes in its own item and does not fail the batch, because the requests before it are already charged.
fn write_item(out: &mut Vec<u8>, result: &Result<Decision, Error>) {
    if out.len() > 1 {
        out.push(b',');
    }
    match result {
        Ok(decision) => decision::write(out, decision),
        Err(error) => out.extend(serde_json::json!({"allowed": false, "error": error.to_string()}).to_string().bytes()),
    }
}
