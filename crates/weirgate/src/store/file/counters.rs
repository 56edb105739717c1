//! Runs plans on the rows of their counters.

use smallvec::SmallVec;
use weirgate_core::{
    Counter, Limit, Micros, Outcome, Plan, Reading, Shape, State, run,
    shape::{Bucket, Entries},
};

use super::{
    encoding::{RowState, decode, encode, encode_limit, rest_of_bucket},
    index,
    layout::{BlockId, Flag, Name, Row, add, shard, shard_of},
    log::LogRows,
    transaction::Transaction,
};
use crate::store::eviction::{UNKNOWN_RULE, rule_of};

fn new_row(key: u128, limit: &Limit) -> Row {
    let mut row = Row::new(Name::counter(key));
    encode_limit(limit, &mut row);
    row
}

/// The counter's row, and its number; that is 0 if the counter is new.
#[inline]
fn load(transaction: &Transaction<'_>, counter: &Counter) -> (BlockId, Row) {
    index::find(transaction, Name::counter(counter.key)).unwrap_or_else(|| (0, new_row(counter.key, &counter.limit)))
}

fn count_counters(transaction: &Transaction<'_>, key: u128, change: i64) {
    if let Some(totals) = transaction.edit_shard(shard_of(key)) {
        add(&totals[shard::COUNTERS], change);
    }
}

fn insert(transaction: &Transaction<'_>, row: &Row) {
    index::insert(transaction, row);
    count_counters(transaction, row.name().key, 1);
}

pub(super) fn apply(transaction: &Transaction<'_>, plan: &Plan, now: Micros) -> Outcome {
    let counters = plan.counters();
    let (mut rows, mut states) = (SmallVec::<[(BlockId, Row); 4]>::new(), SmallVec::<[RowState<'_>; 4]>::new());
    for counter in counters {
        let (id, mut row) = load(transaction, counter);
        let state = decode(transaction, &row);
        if row.has(Flag::Refused) && state.expires_at() <= now {
            row.set(Flag::Refused, false);
        }
        rows.push((id, row));
        states.push(state);
    }
    let outcome = run(plan, &mut states, now);
    if !plan.commit {
        return outcome;
    }
    if !outcome.admitted() {
        outcome.refusing(plan).for_each(|charge| rows[charge.counter.index()].1.set(Flag::Refused, true));
    }
    for (((id, row), state), counter) in rows.iter_mut().zip(&states).zip(counters) {
        // An emptied bucket goes at once, since one that marks an open ticket is never used again.
        let may_be_unused = *id == 0 || matches!(state.shape, Shape::Bucket(Bucket { level: 0, .. }, _));
        if may_be_unused && state.expires_at() == 0 {
            if *id != 0 {
                remove(transaction, row);
            }
            continue;
        }
        if row.rule() == UNKNOWN_RULE {
            row.set_rule(rule_of(counter));
        }
        encode(transaction, state, row);
        match *id {
            0 => insert(transaction, row),
            id => transaction.write(id, row),
        }
    }
    outcome
}

pub(super) fn read(transaction: &Transaction<'_>, counter: &Counter, now: Micros) -> Reading {
    decode(transaction, &load(transaction, counter).1).read(counter, now)
}

/// Removes a counter, with its log or slots.
pub(super) fn remove(transaction: &Transaction<'_>, row: &Row) {
    match decode(transaction, row).shape {
        Shape::Log(mut log) => log.storage.keep_oldest(0),
        Shape::Slots(mut slots) => slots.forget_expired(Micros::MAX),
        Shape::Bucket(..) if row.has(Flag::HasRest) => index::remove(transaction, rest_of_bucket(row.name().key)),
        Shape::Bucket(..) | Shape::Window(_) => {}
    }
    remove_own_row(transaction, row.name().key);
}

pub(super) fn remove_own_row(transaction: &Transaction<'_>, key: u128) {
    index::remove(transaction, Name::counter(key));
    count_counters(transaction, key, -1);
}

/// A counter outside any table.
pub(super) struct Detached {
    pub key: u128,
    pub state: State,
    pub refused: bool,
    pub rule: u32,
}

pub(super) fn export(transaction: &Transaction<'_>, row: &Row) -> Detached {
    let State { limit, shape } = decode(transaction, row);
    let mut state = State::new(limit);
    match (shape, &mut state.shape) {
        (Shape::Log(log), Shape::Log(copy)) => **copy = LogRows::salvage(&log),
        (Shape::Slots(slots), Shape::Slots(copy)) => {
            slots.holders().for_each(|(holder, until)| copy.hold(holder, until))
        }
        (Shape::Bucket(bucket, history), copy) => *copy = Shape::Bucket(bucket, history),
        (Shape::Window(window), copy) => *copy = Shape::Window(window),
        _ => unreachable!("the algorithm decides the shape"),
    }
    Detached { key: row.name().key, state, refused: row.has(Flag::Refused), rule: row.rule() }
}

/// Writes a counter, in place of any with its key.
pub(super) fn import(transaction: &Transaction<'_>, counter: &Detached) {
    if let Some((_, old)) = index::find(transaction, Name::counter(counter.key)) {
        remove(transaction, &old);
    }
    let mut row = new_row(counter.key, &counter.state.limit);
    let mut state = decode(transaction, &row);
    match (&counter.state.shape, &mut state.shape) {
        (Shape::Log(log), Shape::Log(copy)) => log.entries().for_each(|(at, cost)| copy.push(at, cost)),
        (Shape::Slots(slots), Shape::Slots(copy)) => {
            slots.holders().for_each(|(holder, until)| copy.hold(holder, until))
        }
        (Shape::Bucket(bucket, history), copy) => *copy = Shape::Bucket(*bucket, *history),
        (Shape::Window(window), copy) => *copy = Shape::Window(*window),
        _ => unreachable!("the algorithm decides the shape"),
    }
    encode(transaction, &state, &mut row);
    row.set(Flag::Refused, counter.refused);
    row.set_rule(counter.rule);
    insert(transaction, &row);
}
