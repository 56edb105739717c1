//! Reads what was last written to counters, in one call for each hash tag that needs its own.

use std::collections::HashMap;

use redis::Value;
use weirgate_core::{Algorithm, Counter, Limit, Micros};

use super::{
    batch::decode,
    keys::{Keys, tag_of},
    records::RecordCall,
    script::{FORMAT, UPKEEP, take_stored_number},
};
use crate::{
    Reply,
    store::interface::{LastWrite, StoreReply},
};

/// Where the capacity is in a window, and in each entry of a log. What 0.1.0 wrote ends before it.
const CAPACITY_AT: usize = 25;

pub(super) fn read(
    keys: &Keys,
    has_shards: bool,
    counters: &[Counter],
    now: Micros,
    submit: impl Fn(RecordCall) -> StoreReply<Vec<Value>>,
) -> StoreReply<Vec<Option<LastWrite>>> {
    let mut parts = HashMap::<u16, Vec<usize>>::new();
    for (index, counter) in counters.iter().enumerate().filter(|(_, it)| !it.limit.is_slots()) {
        parts.entry(if has_shards { keys.group(tag_of(counter.key)) } else { 0 }).or_default().push(index);
    }
    let send = |part: Vec<usize>| {
        let name = |index: &usize| {
            let mut name = Vec::new();
            keys.write(counters[*index].key, &mut name);
            name
        };
        let arguments = vec![part.iter().map(|index| counters[*index].limit.algorithm as u8).collect()];
        let (tag, keys) = (tag_of(counters[part[0]].key), part.iter().map(name).collect());
        (submit(RecordCall { script: &UPKEEP, tag, keys, operation: "read", ttl: 0, arguments }), part)
    };
    let calls: Vec<_> = parts.into_values().map(send).collect();
    let limits: Vec<Limit> = counters.iter().map(|counter| counter.limit).collect();
    Reply::eager(async move {
        let mut all = vec![None; limits.len()];
        for (reply, part) in calls {
            for (value, index) in reply.await?.into_iter().zip(part) {
                if let Value::BulkString(bytes) = value {
                    all[index] = parse(&bytes, limits[index], now);
                }
            }
        }
        Ok(all)
    })
}

fn parse(bytes: &[u8], limit: Limit, now: Micros) -> Option<LastWrite> {
    let number_at = |position: usize| take_stored_number(&mut bytes.get(position..)?);
    let limit = match limit.algorithm {
        _ if bytes.first() != Some(&FORMAT) => return None,
        Algorithm::TokenBucket | Algorithm::LeakyBucket => limit,
        _ if limit.is_total() => Limit::total(number_at(CAPACITY_AT)?),
        _ => number_at(CAPACITY_AT).map(|count| Limit { capacity: count, count, ..limit })?,
    };
    if limit.algorithm == Algorithm::SlidingLog {
        return (number_at(1)? + limit.period.micros > now).then_some(LastWrite { limit, count: 0 });
    }
    LastWrite::of(&decode(bytes, limit)?, now)
}
