//! Reads the changes to one kind of record from the shards' rings. A reader that is further behind than they reach lists
//! every record again, a few shards in each page.

use std::sync::atomic::Ordering::Relaxed;

use weirgate_core::Micros;

use super::{
    fault::Fault,
    index,
    layout::{Header, Name, Row, SHARDS},
    lock::Wait,
    records,
    ring::{KEYS_IN_RING, noted_key, ring_end},
    table::Table,
    transaction::Transaction,
};
use crate::store::interface::{Changes, Cursor};

/// A cursor is the table's base version and then, for each shard that has been listed, its version of this kind and
/// the end of its ring.
pub(super) fn read(table: &Table, kind: u8, after: &Cursor, now: Micros, wait: &Wait) -> Result<Changes, Fault> {
    let base = table.header(Header::VersionBase).load(Relaxed);
    let mut page = Changes { cursor: after.clone(), ..Changes::default() };
    if after.0.first() != Some(&base) || !read_rings(table, kind, &mut page, now, wait)? {
        page = Changes { cursor: Cursor(vec![base]), is_restart: true, ..Changes::default() };
    }
    for shard in (page.cursor.0.len() / 2) as u32..SHARDS {
        if page.records.len() >= Changes::PER_PAGE {
            page.has_more = true;
            break;
        }
        // A shard that never had such a record needs no lock, which a stopped process might hold.
        if records::version(&Transaction::unlocked(table), shard, kind) == 0 {
            page.cursor.0.extend([0, 0]);
            continue;
        }
        let transaction = Transaction::begin(table, 1 << shard, wait)?;
        let live = index::records(&transaction, shard, kind).filter(|row| records::expires_at(row) > now);
        page.records.extend(live.map(|row| (row.name().key, Some(records::export(&transaction, &row).value))));
        page.cursor.0.extend([records::version(&transaction, shard, kind), ring_end(table, shard)]);
        transaction.commit()?;
    }
    Ok(page)
}

/// Adds the changes in the shards that have been listed. Returns false if a ring has lost some.
fn read_rings(table: &Table, kind: u8, page: &mut Changes, now: Micros, wait: &Wait) -> Result<bool, Fault> {
    for (shard, [version, position]) in (0..SHARDS).zip(page.cursor.0[1..].as_chunks_mut().0) {
        if records::version(&Transaction::unlocked(table), shard, kind) == *version {
            continue;
        }
        let transaction = Transaction::begin(table, 1 << shard, wait)?;
        let end = ring_end(table, shard);
        let (first, own_changes) = (end.saturating_sub(KEYS_IN_RING), records::version(&transaction, shard, kind));
        let noted = (first.max(*position)..end).filter_map(|change| noted_key(table, shard, change, kind));
        let mut keys: Vec<u128> = noted.collect();
        let is_whole = own_changes.checked_sub(*version) == Some(keys.len() as u64);
        keys.sort_unstable();
        keys.dedup();
        let value = |row: Row| records::export(&transaction, &row).value;
        let find = |key| (key, records::find_live(&transaction, Name::record(kind, key), now).map(value));
        page.records.extend(keys.into_iter().map(find));
        (*version, *position) = (own_changes, end);
        transaction.commit()?;
        if !is_whole {
            return Ok(false);
        }
    }
    Ok(true)
}
