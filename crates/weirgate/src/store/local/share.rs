//! One node's share of a limit.

use weirgate_core::{
    Algorithm, Counter, Limit, Micros, Period, Reading,
    shape::{Bucket, LogReading, SlotsReading, Window},
};

/// One of `nodes` equal parts of a limit. Counts round down, but not to 0.
pub(super) fn share_of(limit: Limit, nodes: u64) -> Limit {
    let part = |whole: u64| (whole / nodes).max(whole.min(1));
    let slower = Period::fixed(limit.period.micros * nodes);
    match limit.algorithm {
        Algorithm::TokenBucket => Limit { capacity: part(limit.capacity), period: slower, ..limit },
        Algorithm::LeakyBucket => Limit { capacity: part(max_units(&limit)) - 1, period: slower, ..limit },
        _ => Limit { capacity: part(limit.capacity), count: part(limit.count), ..limit },
    }
}

/// How many units fit at once. A queue also holds the one that is leaving.
pub(super) fn max_units(limit: &Limit) -> u64 {
    limit.capacity + u64::from(limit.algorithm == Algorithm::LeakyBucket)
}

/// The units in use. Unlike [`Reading::used`], it counts the one that is leaving a queue.
pub(super) fn units_in_use(reading: Reading, limit: &Limit, now: Micros) -> u64 {
    match reading {
        Reading::Bucket(bucket) => bucket.level.div_ceil(limit.period.micros.into()) as u64,
        _ => reading.used(limit, now),
    }
}

/// The most that one of `nodes` may spend of a limit without asking the store: all together, a tenth of it.
pub(super) fn allowance(limit: &Limit, nodes: u64) -> u64 {
    limit.capacity / (10 * nodes)
}

/// A share's reading in terms of the whole limit, with as much remaining and as long a delay.
pub(super) fn as_whole_limit(reading: Reading, share: &Limit, whole: &Counter, admitted: bool, now: Micros) -> Reading {
    let (limit, period) = (&whole.limit, u128::from(whole.limit.period.micros));
    let used = reading.used(share, now) + limit.capacity - share.capacity;
    match reading {
        _ if limit.is_closed() => Reading::Closed,
        Reading::Bucket(queue) if limit.algorithm == Algorithm::LeakyBucket => {
            let own = if admitted { u128::from(whole.need) * (u128::from(share.period.micros) - period) } else { 0 };
            Reading::Bucket(Bucket { level: queue.level.saturating_sub(own), ..queue })
        }
        Reading::Bucket(bucket) => Reading::Bucket(Bucket { level: u128::from(used) * period, ..bucket }),
        Reading::Window(window) => Reading::Window(Window { current: used, previous: 0, ..window }),
        Reading::Log(log) => Reading::Log(LogReading { used, ..log }),
        Reading::Slots(slots) => Reading::Slots(SlotsReading { held: used, ..slots }),
        Reading::Closed | Reading::Unknown => Reading::Slots(SlotsReading { held: used, ..Default::default() }),
    }
}
