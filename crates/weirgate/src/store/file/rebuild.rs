//! What the first process to open a table does: it checks every row, and works out the rest of the file from them.
//!
//! After a power cut the file's pages may date from different moments, and its locks name processes that are gone.
//! Nothing tells such a file from a sound one, so it is always done. If it is cut short, the next process starts again.

use std::{
    fs,
    io::{self, Seek},
    path::PathBuf,
    sync::atomic::Ordering::Relaxed,
};

use foldhash::HashMap;
use weirgate_core::{SECOND, Shape, State, shape::Entries};

use super::{
    cleanup::{owner, peek},
    counters::{self, Detached},
    encoding::decode,
    fault::Fault,
    index,
    layout::{
        BLOCK_BYTES, BlockId, CHECKSUM, FIRST_ROW, FORMAT, FREE, Flag, Header, Kind, LINKS, MAGIC, Name, Row, SHARDS,
        add, format_word, shard, shard_of,
    },
    lock::Wait,
    log::LogRows,
    os, records,
    slots::holder_of,
    table::Table,
    transaction::{Transaction, push_free},
    undo,
};
use crate::key::random;

/// Fails if a newer version has written the file. It reads through the file, which may be too short to map.
pub(super) fn check_format(table: &Table) -> Result<(), Fault> {
    let mut words = [[0; 8]; 2];
    os::read_start(&table.file, words.as_flattened_mut())?;
    match words.map(u64::from_ne_bytes) {
        [MAGIC, word] if word == format_word(word as u32) && word as u32 != FORMAT => {
            Err(Fault::OtherFormat(word as u32))
        }
        _ => Ok(()),
    }
}

/// A name for a damaged file that is kept.
pub(super) fn path_for_damaged(table: &Table, path: &std::path::Path) -> PathBuf {
    path.with_added_extension(format!("damaged-{}", table.system_clock.wall() / SECOND))
}

/// What a rebuild found wrong.
#[derive(Default)]
struct Damage {
    header: bool,
    /// Rows that were in the file, and are past its end.
    missing_rows: u64,
    unreadable_rows: u64,
    /// Logs and slots that lost some of their entries.
    incomplete: u64,
    lost_records: u64,
    /// Where the file was copied before it was changed.
    copy: Option<io::Result<PathBuf>>,
}

impl Damage {
    fn set_copy_aside(&mut self, table: &Table) {
        self.copy.get_or_insert_with(|| {
            let (path, mut original) = (path_for_damaged(table, &table.path), &table.file);
            // Not `fs::copy`: closing a second descriptor would release this process's locks.
            let copied = original.rewind().and_then(|()| io::copy(&mut original, &mut os::open(&path)?));
            copied.inspect_err(|_| drop(fs::remove_file(&path))).map(|_| path)
        });
    }

    fn log(&self, table: &Table) {
        let copy = match &self.copy {
            None => return,
            Some(Ok(path)) => format!("A copy of the damaged file is in {}", path.display()),
            Some(Err(error)) => format!("No copy of the damaged file could be made: {error}"),
        };
        tracing::error!(
            "{} was damaged{}, and is repaired. Kept: {} counters. Lost: {} unreadable rows, {} rows cut off its end, \
             {} records, and some entries of {} logs or slots. A lost counter starts afresh. {copy}",
            table.path.display(),
            if self.header { " in its header" } else { "" },
            table.total(shard::COUNTERS),
            self.unreadable_rows,
            self.missing_rows,
            self.lost_records,
            self.incomplete,
        );
    }
}

/// The caller holds the opening lock, is alone, and has joined. `existed` says whether the folder has had a table.
pub(super) fn rebuild(table: &Table, existed: bool, wait: &Wait) -> Result<(), Fault> {
    let mut damage = Damage::default();
    if existed && table.length()? < FIRST_ROW {
        damage.header = true;
        damage.set_copy_aside(table);
    }
    let length = table.length()?;
    table.grow(length.max(FIRST_ROW))?;
    let header = |word| table.header(word).load(Relaxed);
    let (mut identity, mut cap) = (random(), 0);
    if (header(Header::Magic), header(Header::Format)) == (MAGIC, format_word(FORMAT)) {
        (identity, cap) = (header(Header::Identity), table.cap());
        damage.missing_rows = table.first_new_row().saturating_sub(length.max(FIRST_ROW)).into();
    } else {
        damage.header |= existed;
    }
    undo::all().for_each(|log| undo::roll_back(table, log));

    let is_unreadable = |id: &BlockId| table.block(*id)[CHECKSUM].load(Relaxed) != FREE && peek(table, *id).is_none();
    let unreadable: Vec<BlockId> = (FIRST_ROW..table.mapped()).filter(is_unreadable).collect();
    damage.unreadable_rows = unreadable.len() as u64;
    if damage.header || damage.missing_rows + damage.unreadable_rows > 0 {
        damage.set_copy_aside(table);
    }
    for run in unreadable.chunk_by(|id, next| id + 1 == *next) {
        table.write_free(run[0]..run[0] + run.len() as BlockId)?;
    }

    reset_header(table, identity, cap)?;
    let to_check = index_rows(table);
    // A smaller cap takes effect only as far as the file has not outgrown it, so that it evicts nothing.
    table.header(Header::Cap).store(cap.min(table.rows().len() as u64).max(table.used_rows()), Relaxed);
    repair(table, &to_check, &mut damage, wait)?;
    damage.log(table);
    Ok(())
}

fn reset_header(table: &Table, identity: u64, cap: u64) -> io::Result<()> {
    table.write_free(1..FIRST_ROW)?;
    // Block 0 is never blank, so that being killed here does not look like damage.
    let words = [MAGIC, format_word(FORMAT), identity, 0, cap, random()].map(u64::to_ne_bytes);
    let mut first_block = [0; BLOCK_BYTES as usize];
    first_block[..8 * words.len()].copy_from_slice(words.as_flattened());
    os::write_at(&table.file, &first_block, 0)?;
    let sequence = random();
    undo::all().for_each(|log| undo::initialize(table, log, sequence.wrapping_add(u64::from(log) << 48)));
    Ok(())
}

/// Puts each row in the index or on a free list. Returns the rows that must agree with others.
fn index_rows(table: &Table) -> Vec<BlockId> {
    let last = (FIRST_ROW..table.mapped()).rfind(|id| table.block(*id)[CHECKSUM].load(Relaxed) != FREE);
    table.header(Header::Allocated).store(last.map_or(FIRST_ROW, |last| last + 1).into(), Relaxed);
    let (reader, mut to_check) = (Transaction::unlocked(table), Vec::new());
    for id in table.rows() {
        let block = table.block(id);
        block[LINKS].store(0, Relaxed);
        let Some(row) = peek(table, id).filter(|row| index::restore(table, id, row.name())) else {
            push_free(table.shard(id % SHARDS), block, id);
            continue;
        };
        let (name, totals) = (row.name(), table.shard(shard_of(row.name().key)));
        add(&totals[shard::USED_ROWS], i64::from(!row.is_outside_cap()));
        if name.kind == Kind::COUNTER {
            add(&totals[shard::COUNTERS], 1);
        } else if !name.kind.is_part() {
            records::count(totals, &row, 1);
        }
        let stands_alone =
            name.kind == Kind::COUNTER && matches!(decode(&reader, &row).shape, Shape::Bucket(..) | Shape::Window(_));
        if !stands_alone || row.has(Flag::Carried) {
            to_check.push(id);
        }
    }
    to_check
}

/// Makes each log, set of slots and record agree with its parts.
fn repair(table: &Table, ids: &[BlockId], damage: &mut Damage, wait: &Wait) -> Result<(), Fault> {
    let reader = Transaction::unlocked(table);
    let (mut slots, mut owners, mut orphans) = (HashMap::<u128, Vec<Row>>::default(), Vec::new(), Vec::new());
    for (id, row) in ids.iter().filter_map(|id| Some((*id, peek(table, *id)?))) {
        match row.name() {
            name if !name.kind.is_part() => owners.push(id),
            name if owner(&reader, &row).is_none() => orphans.push(name),
            Name { key, kind: Kind::SLOT, .. } => slots.entry(key).or_default().push(row),
            _ => {}
        }
    }
    let change = |name: Name, work: &mut dyn FnMut(&Transaction<'_>)| {
        let transaction = Transaction::begin(table, 1 << shard_of(name.key), wait)?;
        work(&transaction);
        transaction.commit()
    };
    for name in orphans {
        change(name, &mut |transaction| index::remove(transaction, name))?;
    }
    for id in owners {
        let Some(mut row) = peek(table, id) else { continue };
        let name = row.name();
        if row.has(Flag::Carried) {
            row.set(Flag::Carried, false);
            change(name, &mut |transaction| transaction.write(id, &row))?;
        }
        let own_slots = slots.get(&name.key).map_or(&[][..], Vec::as_slice);
        if name.kind != Kind::COUNTER {
            if records::whole_value(&reader, &row).is_none() {
                damage.set_copy_aside(table);
                damage.lost_records += 1;
                change(name, &mut |transaction| records::remove(transaction, &row))?;
            }
        } else if let Some(salvaged) = salvage(&reader, &row, own_slots) {
            damage.set_copy_aside(table);
            damage.incomplete += 1;
            change(name, &mut |transaction| {
                own_slots.iter().for_each(|slot| index::remove(transaction, slot.name()));
                counters::remove_own_row(transaction, name.key);
                counters::import(transaction, &salvaged);
            })?;
        }
    }
    Ok(())
}

/// What can be kept of a counter that does not agree with its parts, or `None` if it does.
fn salvage(reader: &Transaction<'_>, row: &Row, slots: &[Row]) -> Option<Detached> {
    let stored = decode(reader, row);
    let mut state = State::new(stored.limit);
    match (&stored.shape, &mut state.shape) {
        (Shape::Log(log), Shape::Log(copy)) => {
            **copy = Some(LogRows::salvage(log)).filter(|copy| copy.storage.count() != log.storage.count())?;
        }
        (Shape::Slots(held), Shape::Slots(copy)) if !held.storage.is_whole(slots) => {
            slots.iter().map(holder_of).for_each(|(holder, expiry)| copy.hold(holder, expiry));
        }
        _ => return None,
    }
    Some(Detached { key: row.name().key, state, refused: row.has(Flag::Refused), rule: row.rule() })
}
