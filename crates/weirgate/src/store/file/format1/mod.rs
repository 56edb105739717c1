//! Migrates a folder from format 1, which was an LMDB file and a journal.
//!
//! 1. Under LMDB's lock, the file is marked as format 2. Workers of the old version stop writing to it.
//! 2. Its rows are written to the table, which nobody else can open yet, and the table is flushed.
//! 3. The file is replaced by one that holds only the mark, so that the old version still refuses the folder.
//!
//! Whatever step a process is killed in, the next one can do all three again.

mod journal;
mod pages;
mod rows;

use std::{
    convert::Infallible,
    fs::{self, File},
    io,
    path::Path,
};

use bytes::Buf;
use heed::{CommitOrAbort, EnvFlags, EnvOpenOptions, types::Bytes};

use self::rows::{COUNTERS, OpenCounter, TICKETS, decode_record};
use super::{
    counters,
    fault::Fault,
    layout::{FORMAT, shard, shard_of},
    lock::Wait,
    rebuild::path_for_damaged,
    records,
    table::Table,
    transaction::Transaction,
};

const DATA: &str = "data.mdb";
const JOURNAL: &str = "journal";
const LOCK: &str = "lock.mdb";
const NEW_DATA: &str = "data.mdb.new";

/// Its value starts with the format. Step 1 follows that with the transaction that the journal's frames wait for.
const MARK_KEY: &[u8] = &[0];

/// What an LMDB file holds.
struct Survey {
    mark: Vec<u8>,
    is_whole: bool,
    /// The transaction that the journal's frames wait for.
    next_transaction: u64,
}

fn survey(path: &Path) -> Result<Survey, Fault> {
    let mut mark = Vec::new();
    let summary = pages::walk(&File::open(path)?, |key, value| {
        if key == MARK_KEY {
            mark = value.to_vec();
        }
    })?;
    let mut fields = &mark[..];
    let next_transaction = match fields.try_get_u32() {
        Ok(FORMAT) => fields.try_get_u64().unwrap_or(0),
        Ok(format) if format > FORMAT && summary.is_whole => return Err(Fault::OtherFormat(format)),
        _ => summary.transaction.wrapping_add(1),
    };
    Ok(Survey { mark, is_whole: summary.is_whole, next_transaction })
}

/// Whether the folder has nothing left of format 1 but the mark.
pub(super) fn is_migrated(folder: &Path) -> Result<bool, Fault> {
    let path = folder.join(DATA);
    Ok(path.try_exists()? && survey(&path).map(|found| found.is_whole && found.mark == FORMAT.to_be_bytes())?)
}

pub(super) fn migrate(folder: &Path, table: &Table, wait: &Wait) -> Result<(), Fault> {
    let path = folder.join(DATA);
    if path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
        let found = stop_old_workers(folder)?;
        let journal = fs::read(folder.join(JOURNAL)).or_else(|error| ignore_missing(error).map(|()| Vec::new()))?;
        let undecodable = import(&path, journal::rows(&journal, found.next_transaction), table, wait)?;
        table.raise_cap(table.used_rows());
        let kept = table.total(shard::COUNTERS);
        if found.is_whole && undecodable == 0 {
            tracing::info!("{kept} counters in {} were migrated from format 1 to format {FORMAT}", folder.display());
        } else {
            let aside = path_for_damaged(table, &path);
            fs::copy(&path, &aside)?;
            tracing::error!(
                "{} was damaged. {kept} counters were kept, and those in its damaged pages are lost and start afresh. \
                 A copy of the damaged file is in {}",
                path.display(),
                aside.display()
            );
        }
    }
    table.flush()?;
    sync_folder(folder)?;

    let new = folder.join(NEW_DATA);
    fs::remove_file(&new).or_else(ignore_missing)?;
    write_mark(&new, EnvFlags::NO_SUB_DIR | EnvFlags::NO_LOCK, || Ok(Some(FORMAT.to_be_bytes().to_vec())))?;
    // A lock file describes one data file, so it goes first.
    fs::remove_file(folder.join(LOCK)).or_else(ignore_missing)?;
    fs::rename(&new, &path)?;
    sync_folder(folder)?;
    Ok(fs::remove_file(folder.join(JOURNAL)).or_else(ignore_missing)?)
}

fn ignore_missing(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

/// Makes new names in a folder last through a power cut. Windows has no such call.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Marks the file, unless it is marked already or too damaged for LMDB to write to.
fn stop_old_workers(folder: &Path) -> Result<Survey, Fault> {
    let (path, mut found) = (folder.join(DATA), None);
    let marked = write_mark(folder, EnvFlags::empty(), || {
        let found = found.insert(survey(&path)?);
        let is_marked = found.mark.starts_with(&FORMAT.to_be_bytes());
        let mark = [&FORMAT.to_be_bytes()[..], &found.next_transaction.to_be_bytes()].concat();
        Ok((found.is_whole && !is_marked).then_some(mark))
    });
    match (marked, found) {
        (Ok(()), Some(found)) => Ok(found),
        (Ok(()) | Err(Fault::Damaged), _) => Ok(Survey { is_whole: false, ..survey(&path)? }),
        (Err(fault), _) => Err(fault),
    }
}

/// Calls `mark` under LMDB's write lock, and commits what it returns.
fn write_mark(
    path: &Path,
    flags: EnvFlags,
    mark: impl FnOnce() -> Result<Option<Vec<u8>>, Fault>,
) -> Result<(), Fault> {
    let fault = |error| match error {
        heed::Error::Io(error) => error.into(),
        heed::Error::Mdb(heed::MdbError::Invalid | heed::MdbError::VersionMismatch) => Fault::Damaged,
        error => Fault::Io(io::Error::other(error)),
    };
    // Old workers may grow the file until the lock is taken.
    let length = path.join(DATA).metadata().map_or(0, |metadata| metadata.len());
    let map_bytes = (length as usize).next_multiple_of(1 << 20) + (64 << 20);
    #[expect(unsafe_code, reason = "LMDB maps its file")]
    // SAFETY: only LMDB writes the file, and `mark` checks its pages before any is read through the map. The file that
    // is opened without a lock is known to no other process.
    let env = unsafe { EnvOpenOptions::new().map_size(map_bytes).flags(flags).open(path) }.map_err(fault)?;
    let transaction = env.write_txn().map_err(fault)?;
    let Some(mark) = mark()? else { return Ok(()) };
    let written = env.create_databases_and_commit(transaction, |opener, transaction| {
        let database = opener.create_database::<Bytes, Bytes>(transaction, None)?;
        database.put(transaction, MARK_KEY, &mark).map(|()| CommitOrAbort::<_, Infallible>::Commit(database))
    });
    written.map(drop).map_err(fault)
}

/// Writes every counter and record to the table, and returns how many rows could not be decoded.
fn import(path: &Path, journal: foldhash::HashMap<u128, &[u8]>, table: &Table, wait: &Wait) -> Result<u64, Fault> {
    let (mut result, mut undecodable, mut open) = (Ok(()), 0, None::<OpenCounter>);
    let mut write = |key: u128, work: &dyn Fn(&Transaction<'_>)| {
        if result.is_ok() {
            result = Transaction::begin(table, 1 << shard_of(key), wait).and_then(|transaction| {
                work(&transaction);
                transaction.commit()
            });
        }
    };
    let mut visit = |space: u8, key: u128, part: &[u8], value: &[u8]| {
        if !part.is_empty() {
            return open.as_mut().filter(|open| open.counter.key == key)?.add_part(part, value);
        }
        if let Some(OpenCounter { counter, .. }) = open.take() {
            write(counter.key, &|transaction| counters::import(transaction, &counter));
        }
        match space {
            COUNTERS => open = Some(OpenCounter::decode(key, journal.get(&key).copied().unwrap_or(value))?),
            TICKETS => {}
            _ => decode_record(space, key, value)
                .map(|it| write(key, &|transaction| records::import(transaction, &it)))?,
        }
        Some(())
    };
    // The journal's counters go first, so that those which are also in the tree are written again, with their parts.
    journal.iter().for_each(|(key, value)| undecodable += u64::from(visit(COUNTERS, *key, &[], value).is_none()));
    pages::walk(&File::open(path)?, |mut key, value| {
        if key != MARK_KEY {
            let named = key.try_get_u8().ok().zip(key.try_get_u128().ok());
            undecodable += u64::from(named.and_then(|(space, name)| visit(space, name, key, value)).is_none());
        }
    })?;
    if let Some(OpenCounter { counter, .. }) = open {
        write(counter.key, &|transaction| counters::import(transaction, &counter));
    }
    result.map(|()| undecodable)
}
