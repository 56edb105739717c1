//! How each counter stood when this node last saw it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use quick_cache::sync::Cache;
use weirgate_core::{Counter, Limit, Micros, Outcome, Plan, Reading, Readings, SECOND, decide};

const KEYS: usize = 100_000;
const STRIPES: usize = 256;

/// How long a refusal may be repeated without asking. Another node's refund goes unseen for that long.
const REFUSAL_LIFE: Micros = SECOND;

#[derive(Clone, Copy)]
pub(super) struct Sighting {
    /// Of the plan, since replies may be looked at in any order.
    number: u64,
    at: Micros,
    limit: Limit,
    need: u64,
    reading: Reading,
    refused: bool,
    /// Whether an outage has already started from it.
    shared_out: bool,
}

pub(super) struct Recall {
    sightings: Cache<u128, Sighting>,
    next_number: AtomicU64,
    /// By key, roughly: the number of the last plan that gave something back.
    refunds: Box<[AtomicU64; STRIPES]>,
    /// No refusal is remembered past this time, so traffic that is admitted need not look for one.
    refusals_until: AtomicU64,
}

/// A reading as it would be at `now`, with no other traffic.
pub(super) fn aged(reading: Reading, limit: &Limit, anchor: Option<Micros>, now: Micros) -> Reading {
    match reading {
        Reading::Bucket(bucket) => Reading::Bucket(bucket.drained(limit, now)),
        Reading::Window(window) => Reading::Window(window.rolled(limit, anchor, now)),
        Reading::Log(log) if log.clears_at <= now => Reading::Log(Default::default()),
        Reading::Slots(slots) if slots.clears_at <= now => Reading::Slots(Default::default()),
        _ => reading,
    }
}

/// The units in use. Unlike [`Reading::used`], it counts the one that is leaving a queue.
pub(super) fn units(reading: Reading, limit: &Limit, now: Micros) -> u64 {
    match reading {
        Reading::Bucket(bucket) => bucket.level.div_ceil(limit.period.micros.into()) as u64,
        _ => reading.used(limit, now),
    }
}

impl Recall {
    pub fn new() -> Self {
        Self {
            sightings: Cache::new(KEYS),
            next_number: AtomicU64::new(0),
            refunds: Box::new([const { AtomicU64::new(0) }; STRIPES]),
            refusals_until: AtomicU64::new(0),
        }
    }

    fn last_refund(&self, counter: &Counter) -> &AtomicU64 {
        &self.refunds[counter.key as usize % STRIPES]
    }

    /// Numbers a plan that is about to be sent. If it gives something back, earlier refusals are void.
    pub fn number(&self, plan: &Plan) -> u64 {
        let number = self.next_number.fetch_add(1, Relaxed);
        let charges = plan.groups().flat_map(|(_, options)| options.iter()).flat_map(|option| option.charges);
        for refund in charges.filter(|charge| charge.cost < 0) {
            self.last_refund(&plan.counters()[refund.counter.index()]).fetch_max(number, Relaxed);
        }
        number
    }

    pub fn note(&self, number: u64, plan: &Plan, outcome: &Outcome) {
        if !plan.commit {
            return;
        }
        let (at, admitted) = (outcome.now, outcome.admitted());
        for (counter, &reading) in plan.counters().iter().zip(&outcome.readings) {
            if self.sightings.get(&counter.key).is_none_or(|known| known.number < number) {
                let (limit, need) = (counter.limit, counter.need);
                let refused = !admitted && !reading.fits(&limit, need as i64, at);
                self.sightings
                    .insert(counter.key, Sighting { number, at, limit, need, reading, refused, shared_out: false });
            }
        }
        if !admitted {
            self.refusals_until.fetch_max(at + REFUSAL_LIFE, Relaxed);
        }
    }

    /// The outcome of a plan that the store refused a moment ago, and would refuse again.
    pub fn refusal(&self, plan: &Plan, now: Micros) -> Option<Outcome> {
        if now >= self.refusals_until.load(Relaxed) {
            return None;
        }
        let (mut readings, mut refused) = (Readings::new(), false);
        for counter in plan.counters() {
            let seen = self.sightings.get(&counter.key)?;
            let is_fresh = (seen.at..seen.at + REFUSAL_LIFE).contains(&now)
                && seen.limit == counter.limit
                && seen.number >= self.last_refund(counter).load(Relaxed);
            readings.push(match seen.reading {
                _ if !is_fresh => return None,
                // Slots come free at any moment, and a log's reading tells only when one cost will fit.
                Reading::Slots(_) if seen.refused => return None,
                Reading::Log(log) if seen.need != counter.need || (1..=now).contains(&log.fits_at) => return None,
                reading => aged(reading, &counter.limit, counter.anchor, now),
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
        let seen = self.sightings.get(&counter.key)?;
        Some(units(aged(seen.reading, &seen.limit, counter.anchor, now), &seen.limit, now))
    }

    /// As [`used`](Self::used), but only once for each sighting.
    pub fn share_out(&self, counter: &Counter, now: Micros) -> Option<u64> {
        let seen = self.sightings.get(&counter.key).filter(|seen| !seen.shared_out)?;
        self.sightings.insert(counter.key, Sighting { shared_out: true, ..seen });
        self.used(counter, now)
    }
}
