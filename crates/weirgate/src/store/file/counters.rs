//! Runs a plan on the rows of its counters.

use bytes::{Buf, BufMut};
use smallvec::SmallVec;
use weirgate_core::{
    Algorithm, Calendar, Counter, Label, Limit, Micros, Outcome, Period, Plan, Reading, Readings, Role, Shape, State,
    decide,
    shape::{Bucket, History, Window},
};

use super::{
    log::StoredLog,
    slots::StoredSlots,
    table::{Fault, Table},
};

const CALENDARS: [Option<Calendar>; 5] =
    [None, Some(Calendar::Day), Some(Calendar::Week), Some(Calendar::Month), Some(Calendar::Year)];

/// A counter's own row.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Row {
    body: Body,
    /// Whether it has refused a request since it was last as good as new.
    pub refused: bool,
}

/// Logs and slots can be large, so they are changed in place and never read whole.
#[derive(Clone, PartialEq, Eq)]
enum Body {
    Whole(State),
    Log(Limit, StoredLog),
    Slots(Limit, StoredSlots),
}

struct Loaded {
    row: Row,
    stored: bool,
    must_write: bool,
}

pub(super) fn apply(table: &mut Table<'_>, plan: &Plan, now: Micros) -> Result<Outcome, Fault> {
    let counters = plan.counters();
    let (mut loaded, mut before) = (SmallVec::<[Loaded; 4]>::new(), Readings::new());
    for counter in counters {
        let stored = table.counter(counter.key)?.map(Row::decode).transpose()?;
        let (stored, mut row) = (stored.is_some(), stored.unwrap_or_else(|| Row::new(counter.limit)));
        let mut must_write = false;
        if counter.limit.is_closed() {
            before.push(Reading::Closed);
        } else {
            row.refused = row.refused && row.expires_at() > now;
            must_write = plan.commit && row.advance(table, counter, now)?;
            before.push(row.read(table, counter, now)?);
        }
        loaded.push(Loaded { row, stored, must_write });
    }

    let outcome = decide(plan, &before, now);
    if !plan.commit {
        return Ok(outcome);
    }
    if outcome.admitted() {
        for charge in outcome.chosen(plan) {
            let (counter, loaded) = (&counters[charge.counter.index()], &mut loaded[charge.counter.index()]);
            if !counter.limit.is_closed() {
                loaded.row.charge(table, counter, charge.cost, now)?;
                loaded.must_write = true;
            }
        }
    } else {
        for charge in outcome.refusing(plan) {
            let loaded = &mut loaded[charge.counter.index()];
            loaded.must_write |= !std::mem::replace(&mut loaded.row.refused, true);
        }
    }
    for (counter, Loaded { row, stored, must_write }) in counters.iter().zip(&loaded) {
        if *must_write && (*stored || row.expires_at() > 0) {
            table.put_counter(counter.key, !stored, &row.encode())?;
        }
    }
    Ok(outcome)
}

impl Row {
    fn new(limit: Limit) -> Self {
        let body = match limit.algorithm {
            Algorithm::SlidingLog => Body::Log(limit, StoredLog::default()),
            Algorithm::Concurrency => Body::Slots(limit, StoredSlots::default()),
            _ => Body::Whole(State::new(limit)),
        };
        Self { body, refused: false }
    }

    fn limit(&self) -> &Limit {
        let (Body::Whole(State { limit, .. }) | Body::Log(limit, _) | Body::Slots(limit, _)) = &self.body;
        limit
    }

    fn expires_at(&self) -> Micros {
        match &self.body {
            Body::Whole(state) => state.expires_at(),
            Body::Log(limit, log) => log.clears_at(limit.period.micros),
            Body::Slots(_, slots) => slots.clears_at,
        }
    }

    /// Says whether the row must now be written. The mere passing of time can be worked out again, so a flood of
    /// refusals writes nothing.
    fn advance(&mut self, table: &mut Table<'_>, counter: &Counter, now: Micros) -> Result<bool, Fault> {
        if counter.role.is_settling() {
            return Ok(false);
        }
        let limit_changed = *self.limit() != counter.limit;
        let forgot = match &mut self.body {
            Body::Whole(state) => {
                state.advance(counter, now);
                false
            }
            Body::Log(limit, log) => {
                *limit = counter.limit;
                log.forget_expired(table, counter, now)?
            }
            Body::Slots(limit, slots) => {
                *limit = counter.limit;
                slots.forget_expired(table, counter, now)?
            }
        };
        Ok(limit_changed || forgot)
    }

    fn read(&self, table: &Table<'_>, counter: &Counter, now: Micros) -> Result<Reading, Fault> {
        Ok(match &self.body {
            Body::Whole(state) => state.read(counter, now),
            Body::Slots(_, slots) if counter.role == Role::Guard && slots.read(table, counter, now)?.holds => {
                Reading::Unknown
            }
            _ if counter.role == Role::Guard => Reading::Closed,
            _ if counter.role == Role::Correction => Reading::Unknown,
            Body::Log(_, log) => Reading::Log(log.read(table, counter, now)?),
            Body::Slots(_, slots) => Reading::Slots(slots.read(table, counter, now)?),
        })
    }

    fn charge(&mut self, table: &mut Table<'_>, counter: &Counter, cost: i64, now: Micros) -> Result<(), Fault> {
        if counter.role == Role::Correction && !matches!(self.body, Body::Whole(_)) {
            self.advance(table, &Counter { role: Role::Limit, ..*counter }, now)?;
        }
        match &mut self.body {
            Body::Slots(_, slots) if counter.role == Role::Guard => slots.charge(table, counter, -cost, now)?,
            Body::Whole(state) => state.charge(counter, cost, now),
            Body::Log(_, log) => log.charge(table, counter, cost, now)?,
            Body::Slots(_, slots) => slots.charge(table, counter, cost, now)?,
        }
        Ok(())
    }

    /// The share of its capacity in use.
    pub fn fullness(&self, table: &Table<'_>, key: u128, now: Micros) -> Result<f32, Fault> {
        if let Body::Whole(state) = &self.body {
            return Ok(state.fullness(now));
        }
        let limit = self.limit();
        let used = self.read(table, &Counter::new(key, *limit, &Label::DEFAULT), now)?.used(limit, now);
        Ok(used as f32 / limit.capacity.max(1) as f32)
    }

    fn encode(&self) -> Vec<u8> {
        let (limit, mut bytes) = (self.limit(), Vec::with_capacity(96));
        let calendar = CALENDARS.iter().position(|unit| *unit == limit.period.calendar).unwrap_or(0);
        bytes.put_u64(self.expires_at());
        bytes.put_slice(&[self.refused.into(), limit.algorithm as u8, calendar as u8]);
        let mut put = |numbers: &[u64]| numbers.iter().for_each(|number| bytes.put_u64(*number));
        put(&[limit.capacity, limit.count, limit.period.micros]);
        match &self.body {
            Body::Whole(State { shape: Shape::Bucket(bucket, history), .. }) => {
                put(&[(bucket.level >> 64) as u64, bucket.level as u64, bucket.at]);
                if !history.is_empty() {
                    put(&history.words());
                }
            }
            Body::Whole(State { shape: Shape::Window(window), .. }) => {
                put(&[window.end, window.current, window.previous]);
            }
            Body::Whole(_) => unreachable!("logs and slots are never held whole"),
            Body::Log(_, log) => put(&[log.base, log.total, log.newest_at]),
            Body::Slots(_, slots) => put(&[slots.count]),
        }
        bytes
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self, Fault> {
        let (expires_at, refused) = (bytes.try_get_u64()?, bytes.try_get_u8()? != 0);
        let algorithm = *Algorithm::ALL.get(usize::from(bytes.try_get_u8()?)).ok_or(Fault::Damaged)?;
        let calendar = *CALENDARS.get(usize::from(bytes.try_get_u8()?)).ok_or(Fault::Damaged)?;
        let mut three = || Ok::<_, Fault>([bytes.try_get_u64()?, bytes.try_get_u64()?, bytes.try_get_u64()?]);
        let [capacity, count @ 1..=u64::MAX, micros @ 1..=u64::MAX] = three()? else { return Err(Fault::Damaged) };
        let limit = Limit { algorithm, capacity, count, period: Period { micros, calendar } };
        let body = match algorithm {
            Algorithm::TokenBucket | Algorithm::LeakyBucket => {
                let [high, low, at] = three()?;
                let history = History::from_words([(); 8].map(|()| bytes.try_get_u64().unwrap_or(0)));
                let bucket = Bucket { level: u128::from(high) << 64 | u128::from(low), at };
                Body::Whole(State { limit, shape: Shape::Bucket(bucket, history) })
            }
            Algorithm::FixedWindow | Algorithm::SlidingWindow => {
                let [end, current, previous] = three()?;
                Body::Whole(State { limit, shape: Shape::Window(Window { end, current, previous }) })
            }
            Algorithm::SlidingLog => {
                let [base, total, newest_at] = three()?;
                Body::Log(limit, StoredLog { base, total, newest_at })
            }
            Algorithm::Concurrency => {
                Body::Slots(limit, StoredSlots { count: bytes.try_get_u64()?, clears_at: expires_at })
            }
        };
        Ok(Self { body, refused })
    }
}
