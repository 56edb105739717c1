//! Tickets, bans, overrides and nodes.

use bytes::Buf;
use weirgate_core::Micros;

use super::table::{Fault, Space, Table};
use crate::store::{Listing, RecordKind};

fn live(mut row: &[u8], now: Micros) -> Result<Option<Vec<u8>>, Fault> {
    Ok((row.try_get_u64()? > now).then(|| row.to_vec()))
}

pub(super) fn put(
    table: &mut Table<'_>,
    kind: RecordKind,
    key: u128,
    value: &[u8],
    expires_at: Micros,
) -> Result<(), Fault> {
    let (space, row) = (Space::of(kind), [&expires_at.to_be_bytes(), value].concat());
    table.remove(space, key)?;
    let tally = table.summary.of_mut(space);
    tally.rows += 1;
    tally.bytes += row.len() as u64;
    tally.version += 1;
    table.put(&space.key(key, &[]), &row)
}

pub(super) fn get(table: &Table<'_>, kind: RecordKind, key: u128, now: Micros) -> Result<Option<Vec<u8>>, Fault> {
    table.get(&Space::of(kind).key(key, &[]))?.map_or(Ok(None), |row| live(row, now))
}

pub(super) fn take(table: &mut Table<'_>, kind: RecordKind, key: u128, now: Micros) -> Result<Option<Vec<u8>>, Fault> {
    let value = get(table, kind, key, now)?;
    if value.is_some() {
        table.remove(Space::of(kind), key)?;
        table.summary.of_mut(Space::of(kind)).version += 1;
    }
    Ok(value)
}

pub(super) fn list(
    table: &Table<'_>,
    kind: RecordKind,
    seen: Option<u64>,
    now: Micros,
) -> Result<Option<Listing>, Fault> {
    let mut listing = Listing { version: table.summary.of(Space::of(kind)).version, records: Vec::new() };
    if seen == Some(listing.version) {
        return Ok(None);
    }
    table.scan(Space::of(kind), 0, u64::MAX, |key, row| {
        listing.records.extend(live(row, now)?.map(|value| (key, value)));
        Ok(())
    })?;
    Ok(Some(listing))
}
