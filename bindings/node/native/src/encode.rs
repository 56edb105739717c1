//! Writes a `RawDecision`. V8 parses one JSON text far faster than Node-API builds the same values one by one.

use serde::Serializer;
use serde::ser::{Serialize, SerializeSeq};
use weirgate_host::{Decision, Outcome};

pub fn decision(decision: &Decision) -> String {
    encode(decision, (), "")
}

pub fn outcome(outcome: &Outcome) -> String {
    encode(&outcome.decision, Headers(outcome), outcome.body())
}

fn encode(decision: &Decision, headers: impl Serialize, body: &str) -> String {
    let Decision { degraded, delay_ms, retry_after_ms, denied_by, ticket, limits, .. } = decision;
    let binding = decision.binding().and_then(|binding| limits.iter().position(|limit| std::ptr::eq(limit, binding)));
    let status = decision.status();
    let raw = (status, degraded, delay_ms, retry_after_ms, denied_by, ticket, Limits(decision), binding, headers, body);
    let mut text = Vec::with_capacity(512);
    serde_json::to_writer(&mut text, &raw).expect("numbers and text serialize");
    String::from_utf8(text).expect("JSON is UTF-8")
}

struct Limits<'a>(&'a Decision);

impl Serialize for Limits<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(
            self.0.limits.iter().map(|it| (it.name, it.rule, it.limit, it.remaining, it.reset_ms, it.shadow)),
        )
    }
}

struct Headers<'a>(&'a Outcome);

impl Serialize for Headers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        let mut failure = None;
        self.0.each_header(|name, value| {
            failure =
                failure.take().or(list.serialize_element(name).and_then(|()| list.serialize_element(value)).err());
        });
        failure.map_or_else(|| list.end(), Err)
    }
}
