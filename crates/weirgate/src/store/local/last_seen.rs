//! The state of each counter when this node last saw it in the store.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use quick_cache::sync::Cache;
use weirgate_core::{Counter, Limit, Micros, Outcome, Plan, Reading, Readings, SECOND, decide};

const MAX_KEYS: usize = 100_000;
const STRIPES: usize = 256;

/// How long a refusal may be repeated without asking. Another node's refund goes unseen for that long.
const REFUSAL_TTL: Micros = SECOND;

#[derive(Clone, Copy)]
struct Snapshot {
    /// The order in which its plan was sent, since callers may read their replies in any order.
    sequence: u64,
    at: Micros,
    limit: Limit,
    need: u64,
    reading: Reading,
    refused: bool,
    /// Whether this node's share in an outage has already been set from it.
    seeded_share: bool,
}

pub(super) struct LastSeen {
    snapshots: Cache<u128, Snapshot>,
    next_sequence: AtomicU64,
    /// The sequence number of the last refund. Keys share the entries, which only costs an extra call to the store.
    refunds: Box<[AtomicU64; STRIPES]>,
    /// When the newest refusal expires. After that, plans skip the search for one.
    refusals_until: AtomicU64,
}

/// A reading as it would be at `now`, with no other traffic.
pub(super) fn advanced(reading: Reading, limit: &Limit, anchor: Option<Micros>, now: Micros) -> Reading {
    match reading {
        Reading::Bucket(bucket) => Reading::Bucket(bucket.drained(limit, now)),
        Reading::Window(window) => Reading::Window(window.rolled(limit, anchor, now)),
        Reading::Log(log) if log.clears_at <= now => Reading::Log(Default::default()),
        Reading::Slots(slots) if slots.clears_at <= now => Reading::Slots(Default::default()),
        _ => reading,
    }
}

/// The units in use. Unlike [`Reading::used`], it counts the one that is leaving a queue.
pub(super) fn units_in_use(reading: Reading, limit: &Limit, now: Micros) -> u64 {
    match reading {
        Reading::Bucket(bucket) => bucket.level.div_ceil(limit.period.micros.into()) as u64,
        _ => reading.used(limit, now),
    }
}

impl LastSeen {
    pub fn new() -> Self {
        Self {
            snapshots: Cache::new(MAX_KEYS),
            next_sequence: AtomicU64::new(0),
            refunds: Box::new([const { AtomicU64::new(0) }; STRIPES]),
            refusals_until: AtomicU64::new(0),
        }
    }

    fn last_refund(&self, counter: &Counter) -> &AtomicU64 {
        &self.refunds[counter.key as usize % STRIPES]
    }

    /// Numbers a plan that is about to be sent. If it refunds a counter, earlier refusals of that one are not repeated.
    pub fn next_sequence(&self, plan: &Plan) -> u64 {
        let sequence = self.next_sequence.fetch_add(1, Relaxed);
        let charges = plan.groups().flat_map(|(_, options)| options.iter()).flat_map(|option| option.charges);
        for refund in charges.filter(|charge| charge.cost < 0) {
            self.last_refund(&plan.counters()[refund.counter.index()]).fetch_max(sequence, Relaxed);
        }
        sequence
    }

    pub fn record(&self, sequence: u64, plan: &Plan, outcome: &Outcome) {
        if !plan.commit {
            return;
        }
        let (at, admitted) = (outcome.now, outcome.admitted());
        for (counter, &reading) in plan.counters().iter().zip(&outcome.readings) {
            if self.snapshots.get(&counter.key).is_none_or(|known| known.sequence < sequence) {
                let (limit, need) = (counter.limit, counter.need);
                let refused = !admitted && !reading.fits(&limit, need as i64, at);
                self.snapshots
                    .insert(counter.key, Snapshot { sequence, at, limit, need, reading, refused, seeded_share: false });
            }
        }
        if !admitted {
            self.refusals_until.fetch_max(at + REFUSAL_TTL, Relaxed);
        }
    }

    /// The outcome of a plan that the store refused a moment ago, and would refuse again.
    pub fn repeat_refusal(&self, plan: &Plan, now: Micros) -> Option<Outcome> {
        if now >= self.refusals_until.load(Relaxed) {
            return None;
        }
        let (mut readings, mut refused) = (Readings::new(), false);
        for counter in plan.counters() {
            let seen = self.snapshots.get(&counter.key)?;
            let is_fresh = (seen.at..seen.at + REFUSAL_TTL).contains(&now)
                && seen.limit == counter.limit
                && seen.sequence >= self.last_refund(counter).load(Relaxed);
            readings.push(match seen.reading {
                _ if !is_fresh => return None,
                // Slots come free at any moment, and a log's reading tells only when one cost will fit.
                Reading::Slots(_) if seen.refused => return None,
                Reading::Log(log) if seen.need != counter.need || (1..=now).contains(&log.fits_at) => return None,
                reading => advanced(reading, &counter.limit, counter.anchor, now),
            });
            let blocks = !readings[readings.len() - 1].fits(&counter.limit, counter.need as i64, now);
            if blocks && !seen.refused {
                return None;
            }
            refused |= blocks;
        }
        refused.then(|| decide(plan, &readings, now)).filter(|outcome| !outcome.admitted())
    }

    /// What the counter had in use when last seen, less what has recovered since.
    pub fn used(&self, counter: &Counter, now: Micros) -> Option<u64> {
        let seen = self.snapshots.get(&counter.key)?;
        Some(units_in_use(advanced(seen.reading, &seen.limit, counter.anchor, now), &seen.limit, now))
    }

    /// As [`used`](Self::used), but only once for each snapshot.
    pub fn used_once(&self, counter: &Counter, now: Micros) -> Option<u64> {
        let seen = self.snapshots.get(&counter.key).filter(|seen| !seen.seeded_share)?;
        self.snapshots.insert(counter.key, Snapshot { seeded_share: true, ..seen });
        self.used(counter, now)
    }
}
