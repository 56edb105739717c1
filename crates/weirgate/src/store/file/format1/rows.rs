//! Decodes the rows of format 1. Numbers are big-endian.
//!
//! | Key | Value |
//! |---|---|
//! | 1, key | when it expires, whether it was refused, its limit, and its shape |
//! | 1, key, time | a log's running total after that time |
//! | 1, key, 0, holder | when that slot expires |
//! | 2 + kind, key | when the record expires, and its value |

use bytes::Buf;
use weirgate_core::{
    Algorithm, Limit, MAX_USE, Period, Shape, State,
    shape::{Bucket, History, Window},
};

use crate::store::{
    eviction::UNKNOWN_RULE,
    file::{counters::Detached, encoding::CALENDARS, records::Record},
    interface::RecordKind,
};

pub(super) const COUNTERS: u8 = 1;
/// The records of tickets. Format 2 has no such kind, so they are not migrated.
pub(super) const TICKETS: u8 = 2;

fn numbers<const N: usize>(bytes: &mut &[u8]) -> Option<[u64; N]> {
    let mut numbers = bytes.split_off(..8 * N)?;
    Some(std::array::from_fn(|_| numbers.get_u64()))
}

/// A counter whose parts may be still to come.
pub(super) struct OpenCounter {
    pub counter: Detached,
    /// A log's running total so far.
    total: u64,
}

impl OpenCounter {
    pub fn decode(key: u128, value: &[u8]) -> Option<Self> {
        let (&[refused, algorithm, calendar], mut bytes) = value.get(8..)?.split_first_chunk()?;
        let [capacity, count @ 1..=u64::MAX, micros @ 1..=u64::MAX] = numbers(&mut bytes)? else { return None };
        let period = Period { micros, calendar: *CALENDARS.get(usize::from(calendar))? };
        let algorithm = *Algorithm::ALL.get(usize::from(algorithm))?;
        let (mut state, mut total) = (State::new(Limit { algorithm, capacity, count, period }), 0);
        match &mut state.shape {
            Shape::Bucket(bucket, history) => {
                let [high, low, at] = numbers(&mut bytes)?;
                *bucket = Bucket { level: u128::from(high) << 64 | u128::from(low), at };
                let [until, count, period] = numbers(&mut bytes).unwrap_or_default();
                *history = History::from_words([until, count, period, 0, 0, 0, 0, 0]);
            }
            Shape::Window(window) => {
                let [end, current, previous] = numbers(&mut bytes)?;
                *window = Window { end, current, previous, start: 0 };
            }
            Shape::Log(_) => [total] = numbers(&mut bytes)?,
            Shape::Slots(_) => {}
        }
        Some(Self { counter: Detached { key, state, refused: refused != 0, rule: UNKNOWN_RULE }, total })
    }

    /// `part` is what follows the counter's key.
    pub fn add_part(&mut self, mut part: &[u8], mut value: &[u8]) -> Option<()> {
        let ([first], [number]) = (numbers(&mut part)?, numbers(&mut value)?);
        match &mut self.counter.state.shape {
            Shape::Log(log) => {
                log.push(first, number.wrapping_sub(std::mem::replace(&mut self.total, number)).min(MAX_USE))
            }
            Shape::Slots(slots) if first == 0 => slots.hold(part.try_get_u64().ok()?, number),
            // Each slot is also listed by its expiry.
            _ => {}
        }
        Some(())
    }
}

pub(super) fn decode_record(space: u8, key: u128, mut value: &[u8]) -> Option<Record<&[u8]>> {
    let kind = space.checked_sub(TICKETS).filter(|kind| *kind <= RecordKind::Node as u8)?;
    let [expires_at] = numbers(&mut value)?;
    let kind = if kind == RecordKind::Ban as u8 && is_automatic(value) { RecordKind::Reputation as u8 } else { kind };
    Some(Record { kind, key, value, expires_at })
}

/// Format 1 kept automatic bans and scores with operators' bans. Only automatic bans have strikes, and only scores
/// lack `banned_by`.
fn is_automatic(ban: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Value>(ban).is_ok_and(|ban| ban["strikes"] != 0 || ban["banned_by"].is_null())
}
