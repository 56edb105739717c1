//! Writes the array that `RawDecision.java` reads.

use jni::Env;
use jni::errors::Result;
use jni::objects::JObject;
use weirgate_host::{Decision, Hold, HttpDecision, encode_decision};

use crate::handle;

/// The size of the numbers at the start.
const NUMBERS_SIZE: usize = size_of::<[u64; 9]>();

/// What only an HTTP request has.
#[derive(Default)]
struct HttpParts {
    wait_ms: u64,
    hold: Option<Hold>,
}

pub fn plain<'local>(env: &mut Env<'local>, decision: Decision) -> Result<JObject<'local>> {
    let bytes = write(&decision, &[], HttpParts::default(), |_| ());
    Ok(env.byte_array_from_slice(&bytes)?.into())
}

pub fn http<'local>(env: &mut Env<'local>, decided: HttpDecision) -> Result<JObject<'local>> {
    let HttpDecision { merged, wait_ms, hold, .. } = decided;
    let bytes = write(&merged.decision, &merged.hidden, HttpParts { wait_ms, hold }, |bytes| {
        merged.each_header(|name, value| {
            [name, "\n", value, "\n"].iter().for_each(|text| bytes.extend_from_slice(text.as_bytes()));
        });
    });
    Ok(env.byte_array_from_slice(&bytes)?.into())
}

#[inline]
fn write(decision: &Decision, hidden: &[usize], http: HttpParts, headers: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(768);
    bytes.resize(NUMBERS_SIZE, 0);
    headers(&mut bytes);
    let numbers = [
        decision.status().into(),
        decision.degraded.into(),
        decision.delay_ms,
        decision.binding().map_or(u64::MAX, |limit| limit.remaining),
        http.wait_ms,
        http.hold.as_ref().is_some_and(Hold::counts_bytes).into(),
        http.hold.map_or(0, handle::give).cast_unsigned(),
        bytes.len() as u64,
        decision.ticket.is_some().into(),
    ];
    bytes[..NUMBERS_SIZE].copy_from_slice(numbers.map(u64::to_le_bytes).as_flattened());
    bytes.extend_from_slice(&encode_decision(decision, hidden, ()));
    bytes
}
