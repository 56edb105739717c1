//! Carries counters and records from a table that was deleted or replaced to the one that took its path.
//!
//! Every process that had the old table open helps, and a decision carries its own counters first. A flag on each row
//! makes sure that it is carried once.

use std::sync::atomic::Ordering::Relaxed;

use weirgate_core::{Counter, Label, Micros, Shape, State};

use super::{
    cleanup::peek,
    counters,
    fault::Fault,
    index,
    layout::{Flag, Header, Kind, Name, SHARDS, shard_of},
    lock::Wait,
    records,
    table::Table,
    transaction::Transaction,
};

pub(super) fn carry(old: &Table, new: &Table, name: Name, now: Micros, wait: &Wait) -> Result<(), Fault> {
    let source = Transaction::begin(old, 1 << shard_of(name.key), wait)?;
    let Some((id, mut row)) = index::find(&source, name).filter(|(_, row)| !row.has(Flag::Carried)) else {
        return Ok(());
    };
    let target = Transaction::begin(new, 1 << shard_of(name.key), wait)?;
    // A copy of the old file, such as a backup, knows nothing that the old file does not.
    let is_copy = old.header(Header::Identity).load(Relaxed) == new.header(Header::Identity).load(Relaxed);
    let newer = index::find(&target, name).filter(|_| !is_copy);
    if name.kind == Kind::COUNTER {
        let mut counter = counters::export(&source, &row);
        if let Some((_, newer)) = newer {
            add_use(&mut counter.state, &counters::export(&target, &newer).state, now);
        }
        counters::import(&target, &counter);
    } else if newer.is_none() {
        records::import(&target, &records::export(&source, &row));
    }
    if !source.has_failed() {
        target.commit()?;
    }
    row.set(Flag::Carried, true);
    source.write(id, &row);
    source.commit()
}

/// Adds what was counted in the new table before this counter arrived.
fn add_use(state: &mut State, newer: &State, now: Micros) {
    let counter = Counter::new(0, newer.limit, &Label::DEFAULT);
    state.advance(&counter, now);
    match (&mut state.shape, &newer.shape) {
        (Shape::Slots(slots), Shape::Slots(more)) => {
            more.holders().for_each(|(holder, until)| slots.hold(holder, until))
        }
        // `used` would leave out the unit at the head of a queue, and round up.
        (Shape::Bucket(bucket, _), Shape::Bucket(more, _)) => bucket.level += more.drained(&newer.limit, now).level,
        _ => state.charge(&counter, newer.read(&counter, now).used(&newer.limit, now) as i64, now),
    }
}

/// Carries all that is left, and returns how many counters and records were too damaged to carry.
pub(super) fn carry_all(old: &Table, new: &Table, now: Micros, timeout: Micros) -> Result<u64, Fault> {
    // A transaction that began before the table was marked as replaced may still be adding rows.
    let finish = |shard: u32| Transaction::begin(old, 1 << shard, &Wait::up_to(timeout)).map(drop);
    let mut result = (0..SHARDS).try_for_each(finish).map(|()| 0);
    let rows = old.rows().filter_map(|id| peek(old, id));
    for row in rows.filter(|row| !row.name().kind.is_part() && !row.has(Flag::Carried)) {
        match carry(old, new, row.name(), now, &Wait::up_to(timeout)) {
            Ok(()) => {}
            Err(Fault::Damaged) => result = result.map(|lost| lost + 1),
            Err(fault) => result = Err(fault),
        }
    }
    result
}
