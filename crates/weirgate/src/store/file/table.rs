//! The layout of the file: one tree, so that a commit rewrites as few pages as it can.
//!
//! | Key | Value |
//! |---|---|
//! | 0 | the format's version, then the [`Summary`] |
//! | space, key | when it expires, then a counter or a record |
//! | space, key, more | a part of that counter: an entry of a log, or a slot |
//!
//! Numbers are big-endian.

use std::{
    io,
    ops::Bound::{Excluded, Included, Unbounded},
};

use bytes::{Buf, BufMut, TryGetError};
use heed::{MdbError, RwTxn, types::Bytes};
use smallvec::SmallVec;
use weirgate_core::Micros;

use super::journal::Journal;
use crate::store::{RecordKind, health::other_format};

const FORMAT: u32 = 1;
const SUMMARY_KEY: &[u8] = &[0];
const ROW_KEY_BYTES: usize = 17;

/// What LMDB makes of a write that only partly fitted.
const EIO: i32 = 5;

pub(super) type Database = heed::Database<'static, Bytes, Bytes>;
pub(super) type Key = SmallVec<[u8; 40]>;

/// For each space, where this process's sweep has got to.
pub(super) type Cursors = [u128; Space::ALL.len()];

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Lmdb(heed::Error),
    #[error("the disk is full ({0})")]
    DiskFull(io::Error),
    #[error("the disk is full or failing ({0})")]
    ShortWrite(io::Error),
    #[error(
        "data.mdb is damaged, or not Weirgate's. It was left as it is: restore it, or move it away to count afresh"
    )]
    Damaged,
    #[error("{}", other_format(*.0, FORMAT))]
    OtherFormat(u32),
}

impl From<heed::Error> for Fault {
    fn from(error: heed::Error) -> Self {
        use MdbError::{Corrupted, Invalid, PageNotFound, VersionMismatch};
        match error {
            heed::Error::Io(error) => error.into(),
            heed::Error::Mdb(Corrupted | Invalid | PageNotFound | VersionMismatch) => Self::Damaged,
            _ => Self::Lmdb(error),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull, UnexpectedEof};
        match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::DiskFull(error),
            UnexpectedEof => Self::Damaged,
            _ if cfg!(unix) && error.raw_os_error() == Some(EIO) => Self::ShortWrite(error),
            _ => Self::Lmdb(heed::Error::Io(error)),
        }
    }
}

impl From<TryGetError> for Fault {
    fn from(_: TryGetError) -> Self {
        Self::Damaged
    }
}

/// The counters, or the records of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Space(u8);

impl Space {
    pub const COUNTERS: Self = Self(1);
    pub const ALL: [Self; 5] = [Self(1), Self(2), Self(3), Self(4), Self(5)];

    pub fn of(kind: RecordKind) -> Self {
        // Format 1 keeps all bans in one space.
        Self(2 + if kind == RecordKind::Reputation { RecordKind::Ban } else { kind } as u8)
    }

    fn index(self) -> usize {
        usize::from(self.0 - 1)
    }

    /// The key of a row or, with `more`, of one of its parts.
    pub fn key(self, key: u128, more: &[u64]) -> Key {
        let mut bytes = Key::from_slice(&[self.0]);
        bytes.extend_from_slice(&key.to_be_bytes());
        more.iter().for_each(|number| bytes.extend_from_slice(&number.to_be_bytes()));
        bytes
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub rows: u64,
    /// The length of the values, for records.
    pub bytes: u64,
    pub version: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Summary {
    /// The latest expiry that was swept. What was swept is gone, so the store's time never goes back before it.
    pub swept_to: Micros,
    pub evicted: u64,
    tallies: [Tally; Space::ALL.len()],
}

impl Summary {
    pub fn of(&self, space: Space) -> Tally {
        self.tallies[space.index()]
    }

    pub fn of_mut(&mut self, space: Space) -> &mut Tally {
        &mut self.tallies[space.index()]
    }

    fn numbers(&mut self) -> impl Iterator<Item = &mut u64> {
        let tallies = self.tallies.iter_mut().flat_map(|tally| [&mut tally.rows, &mut tally.bytes, &mut tally.version]);
        [&mut self.swept_to, &mut self.evicted].into_iter().chain(tallies)
    }

    fn decode(mut bytes: &[u8]) -> Result<Self, Fault> {
        let (format, mut summary) = (bytes.try_get_u32()?, Self::default());
        if format != FORMAT {
            return Err(Fault::OtherFormat(format));
        }
        for number in summary.numbers() {
            *number = bytes.try_get_u64()?;
        }
        Ok(summary)
    }

    fn encode(mut self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(4 + size_of::<Self>());
        bytes.put_u32(FORMAT);
        self.numbers().for_each(|number| bytes.put_u64(*number));
        bytes
    }
}

pub(super) struct Size {
    /// Rows and their parts.
    pub entries: u64,
    /// The pages in use.
    pub bytes: u64,
}

/// A write transaction.
pub(super) struct Table<'a> {
    txn: RwTxn<'a>,
    database: Database,
    cursors: &'a mut Cursors,
    journal: &'a mut Journal,
    /// How many counters are in the journal alone; `None` once it has been taken into the tree.
    unlisted: Option<u64>,
    pub summary: Summary,
    stored_summary: Option<Summary>,
    written: bool,
}

impl<'a> Table<'a> {
    pub fn begin(
        txn: RwTxn<'a>,
        database: Database,
        cursors: &'a mut Cursors,
        journal: &'a mut Journal,
    ) -> Result<Self, Fault> {
        let stored_summary = database.get(&txn, SUMMARY_KEY)?.map(Summary::decode).transpose()?;
        if stored_summary.is_none() && !database.is_empty(&txn)? {
            return Err(Fault::Damaged);
        }
        journal.begin(txn.id() as u64)?;
        let (mut summary, unlisted) = (stored_summary.unwrap_or_default(), Some(journal.added()));
        summary.of_mut(Space::COUNTERS).rows += journal.added();
        Ok(Self {
            txn,
            database,
            cursors,
            journal,
            unlisted,
            summary,
            stored_summary,
            written: stored_summary.is_none(),
        })
    }

    pub fn is_changed(&self) -> bool {
        self.written || self.journal.has_staged()
    }

    pub fn commit(mut self) -> Result<(), Fault> {
        if !self.written && self.journal.has_room() {
            return Ok(self.journal.append()?);
        }
        self.absorb_journal()?;
        if self.stored_summary != Some(self.summary) {
            self.put(SUMMARY_KEY, &self.summary.encode())?;
        }
        Ok(self.txn.commit()?)
    }

    /// Takes the journal's rows into the tree, as a scan of the counters needs.
    pub fn absorb_journal(&mut self) -> Result<(), Fault> {
        if self.unlisted.take().is_some() {
            for (key, value) in self.journal.all() {
                self.database.put(&mut self.txn, &Space::COUNTERS.key(key, &[]), value)?;
                self.written = true;
            }
        }
        Ok(())
    }

    pub fn journal(&self) -> &Journal {
        self.journal
    }

    /// A counter's own row. It must be read before anything is written.
    pub fn counter(&self, key: u128) -> Result<Option<&[u8]>, Fault> {
        self.journal.get(key).map_or_else(|| self.get(&Space::COUNTERS.key(key, &[])), |row| Ok(Some(row)))
    }

    /// Writes a counter's own row: to the journal, unless that has been taken into the tree.
    pub fn put_counter(&mut self, key: u128, is_new: bool, row: &[u8]) -> Result<(), Fault> {
        self.summary.of_mut(Space::COUNTERS).rows += u64::from(is_new);
        match &mut self.unlisted {
            Some(unlisted) => {
                *unlisted += u64::from(is_new);
                self.journal.stage(key, is_new, row);
                Ok(())
            }
            None => self.put(&Space::COUNTERS.key(key, &[]), row),
        }
    }

    pub fn size(&self) -> Result<Size, Fault> {
        let stat = self.database.stat(&self.txn)?;
        let pages = stat.branch_pages + stat.leaf_pages + stat.overflow_pages;
        Ok(Size {
            entries: stat.entries as u64 + self.unlisted.unwrap_or(0),
            bytes: pages as u64 * u64::from(stat.page_size),
        })
    }

    pub fn cursor(&mut self, space: Space) -> &mut u128 {
        &mut self.cursors[space.index()]
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<&[u8]>, Fault> {
        Ok(self.database.get(&self.txn, key)?)
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), Fault> {
        self.written = true;
        Ok(self.database.put(&mut self.txn, key, value)?)
    }

    pub fn delete(&mut self, key: &[u8]) -> Result<(), Fault> {
        self.written |= self.database.delete(&mut self.txn, key)?;
        Ok(())
    }

    /// Deletes from `first` to `last`, inclusive.
    pub fn delete_range(&mut self, first: &[u8], last: &[u8]) -> Result<(), Fault> {
        self.written |= self.database.delete_range(&mut self.txn, &(Included(first), Included(last)))? > 0;
        Ok(())
    }

    /// Deletes a row with all its parts.
    pub fn remove(&mut self, space: Space, key: u128) -> Result<(), Fault> {
        let row = space.key(key, &[]);
        let Some(length) = self.get(&row)?.map(<[u8]>::len) else { return Ok(()) };
        let tally = self.summary.of_mut(space);
        tally.rows = tally.rows.saturating_sub(1);
        tally.bytes = tally.bytes.saturating_sub(length as u64);
        self.delete_range(&row, &space.key(key, &[u64::MAX]))
    }

    /// The last numbers of the key and of the value, for a counter's parts from `first` to `last`, inclusive.
    pub fn parts(
        &self,
        first: &[u8],
        last: &[u8],
    ) -> Result<impl Iterator<Item = Result<(u64, u64), Fault>> + use<'_>, Fault> {
        let range = self.database.range(&self.txn, &(Included(first), Included(last)))?;
        Ok(range.map(|found| numbers_of(found?)))
    }

    /// The last of [`parts`](Self::parts).
    pub fn last_part(&self, first: &[u8], last: &[u8]) -> Result<Option<(u64, u64)>, Fault> {
        let found = self.database.get_lower_than_or_equal_to(&self.txn, last)?;
        found.filter(|(key, _)| *key >= first).map(numbers_of).transpose()
    }

    /// Shows `visit` up to `count` rows from `start` on, and returns the key of the next, if the space has more.
    pub fn scan(
        &self,
        space: Space,
        start: u128,
        mut count: u64,
        mut visit: impl FnMut(u128, &[u8]) -> Result<(), Fault>,
    ) -> Result<Option<u128>, Fault> {
        let mut rows = self.database.range(&self.txn, &(Included(&space.key(start, &[])[..]), Unbounded))?;
        while let Some((bytes, value)) = rows.next().transpose()?.filter(|(bytes, _)| bytes[0] == space.0) {
            let key = (&bytes[1..]).try_get_u128()?;
            if bytes.len() > ROW_KEY_BYTES {
                rows = self.database.range(&self.txn, &(Excluded(&space.key(key, &[u64::MAX])[..]), Unbounded))?;
            } else if count == 0 {
                return Ok(Some(key));
            } else {
                count -= 1;
                visit(key, value)?;
            }
        }
        Ok(None)
    }
}

fn numbers_of((key, mut value): (&[u8], &[u8])) -> Result<(u64, u64), Fault> {
    Ok((u64::from_be_bytes(*key.last_chunk().ok_or(Fault::Damaged)?), value.try_get_u64()?))
}
