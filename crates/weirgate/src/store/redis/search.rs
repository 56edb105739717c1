//! Finds out whether Redis holds any counter.

use redis::Value;

use super::{
    keys::Keys,
    records::{RecordCall, bytes},
    script::{MALFORMED, UPKEEP, number},
};
use crate::store::interface::{StoreError, StoreReply};

/// Each looks at about 1,000 keys, which takes Redis under a millisecond.
const MAX_STEPS: usize = 500;
/// A call reaches the shard of its hash tag. With this many, it is unlikely that one of a few shards is left out.
const TAGS_IN_A_CLUSTER: u16 = 32;

/// The next cursor, and whether a counter was seen.
type Step = (Vec<u8>, bool);

/// False only if the whole search finds none.
pub(super) fn may_hold_counters(
    keys: &Keys,
    has_shards: bool,
    submit: impl Fn(RecordCall) -> StoreReply<Step>,
) -> Result<bool, StoreError> {
    let (mut tag, mut cursor) = (0, b"0".to_vec());
    for _ in 0..MAX_STEPS {
        let (declared, arguments) = (vec![keys.named(tag, "search")], vec![cursor, keys.counter_pattern().into()]);
        let call = RecordCall { script: &UPKEEP, tag, keys: declared, operation: "search", ttl: 0, arguments };
        let (next, found) = submit(call).wait()?;
        tag += u16::from(next == b"0");
        if found || tag == if has_shards { TAGS_IN_A_CLUSTER } else { 1 } {
            return Ok(found);
        }
        cursor = next;
    }
    Ok(true)
}

pub(super) fn parse_step(mut values: Vec<Value>) -> Result<Step, &'static str> {
    let found = number(values.pop().as_ref())? > 0;
    Ok((bytes(values.pop().ok_or(MALFORMED)?)?.ok_or(MALFORMED)?, found))
}
