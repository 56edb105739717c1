//! Drops what has expired and, at the cap, what matters least.
//!
//! Keys are hashes, so any run of rows is a fair sample of them all. Both jobs go round the tree a run at a time, which
//! holds the lock briefly and needs no index.

use bytes::Buf;
use weirgate_core::{Counter, Micros, SECOND};

use super::{
    counters::Row,
    table::{Fault, Space, Table},
};
use crate::store::RecordKind;

const RUN: u64 = 512;

/// Every row is visited once in this time.
const ROUND: Micros = 16 * SECOND;

/// A counter's share of a page that is half full. Deleting rows seldom frees a page, so the cap goes by this.
const ENTRY_BYTES: u64 = 200;

/// How many rows to visit after `elapsed`.
pub(super) fn rows_due(table: &Table<'_>, space: Space, elapsed: Micros) -> u64 {
    let rows = table.summary.of(space).rows;
    (rows * elapsed.min(ROUND) / ROUND).max(RUN).min(rows)
}

/// Ranks the next run of rows, and moves on.
fn next_run<R>(
    table: &mut Table<'_>,
    space: Space,
    mut rank: impl FnMut(&Table<'_>, u128, &[u8]) -> Result<R, Fault>,
) -> Result<Vec<(R, u128)>, Fault> {
    table.absorb_journal()?;
    let (mut run, mut next) = (Vec::new(), *table.cursor(space));
    let wanted = table.summary.of(space).rows.min(RUN);
    for _ in 0..2 {
        let stopped = table.scan(space, next, wanted - run.len() as u64, |key, row| {
            run.push((rank(table, key, row)?, key));
            Ok(())
        })?;
        next = stopped.unwrap_or(0);
    }
    *table.cursor(space) = next;
    Ok(run)
}

fn expiry(_: &Table<'_>, _: u128, mut row: &[u8]) -> Result<Micros, Fault> {
    Ok(row.try_get_u64()?)
}

/// Sweeps one run, and returns its greatest length.
pub(super) fn step(table: &mut Table<'_>, space: Space, now: Micros) -> Result<u64, Fault> {
    for (expires_at, key) in next_run(table, space, expiry)? {
        if expires_at <= now {
            table.remove(space, key)?;
            table.summary.swept_to = table.summary.swept_to.max(expires_at);
        }
    }
    Ok(RUN)
}

fn is_over(table: &Table<'_>, max_bytes: u64) -> Result<bool, Fault> {
    let (size, records) = (table.size()?, Space::ALL.iter().map(|space| table.summary.of(*space).bytes).sum::<u64>());
    Ok(size.bytes.max(size.entries * ENTRY_BYTES + records) > max_bytes)
}

/// Evicts counters until the store is within its cap: those that were never refused first, starting with the emptiest.
pub(super) fn make_room(table: &mut Table<'_>, max_bytes: u64, spared: &[Counter], now: Micros) -> Result<(), Fault> {
    while table.is_changed() && is_over(table, max_bytes)? {
        let mut run = next_run(table, Space::COUNTERS, |table, key, bytes| {
            let (row, live) = (Row::decode(bytes)?, expiry(table, key, bytes)? > now);
            // The bits of a positive float sort as its value does.
            Ok((live, live && row.refused, row.fullness(table, key, now)?.to_bits()))
        })?;
        run.retain(|(_, key)| spared.iter().all(|counter| counter.key != *key));
        if run.is_empty() {
            break;
        }
        run.sort_unstable();
        let unrefused = run.partition_point(|((_, refused, _), _)| !refused);
        // Dropping a sliver each time would make every new key pay for a run.
        let eligible = if unrefused * 32 < run.len() { run.len() } else { unrefused };
        for &((live, ..), key) in &run[..run.len().div_ceil(4).min(eligible)] {
            table.remove(Space::COUNTERS, key)?;
            table.summary.evicted += u64::from(live);
        }
    }
    Ok(())
}

/// Counters make room for records, but a flood of tickets or bans must leave some for counters. Past their share, those
/// nearest to expiry go.
pub(super) fn make_room_for_record(table: &mut Table<'_>, kind: RecordKind, max_bytes: u64) -> Result<(), Fault> {
    let share = match kind {
        RecordKind::Ticket => max_bytes / 4,
        RecordKind::Ban | RecordKind::Reputation => max_bytes / 2,
        RecordKind::Override | RecordKind::Node => return Ok(()),
    };
    let (space, tally) = (Space::of(kind), table.summary.of(Space::of(kind)));
    if tally.rows * ENTRY_BYTES + tally.bytes > share {
        let mut run = next_run(table, space, expiry)?;
        run.sort_unstable();
        run[..run.len().div_ceil(4)].iter().try_for_each(|(_, key)| table.remove(space, *key))?;
    }
    Ok(())
}
