//! Rows that have been written since LMDB's last commit.
//!
//! A commit rewrites five pages or so, which is ten times the work of appending a row to a file. So buckets and windows
//! are appended here, under LMDB's lock, and every process keeps the journal's rows in memory. The next commit takes
//! them all into the tree. Frames name the transaction that they wait for, so that commit also makes them void.
//!
//! A frame is the transaction's number (8 bytes), the length of its rows (4), a checksum (8), and the rows of one
//! decision. A row is its key (16), whether it is new (1), the length of its value (2), and the value. The checksum also
//! covers the one before it, so the journal ends at the first frame that is torn or left over.

use std::{fs::File, io, path::Path};

use bytes::{Buf, BufMut};
use foldhash::HashMap;
use smallvec::SmallVec;

const HEAD_BYTES: usize = 20;
const MAX_BYTES: u64 = 256 << 10;

/// Enough to see that no one else has written, or what a few others have.
const FIRST_READ_BYTES: usize = 1024;

type Value = SmallVec<[u8; 96]>;

pub(super) struct Journal {
    file: File,
    transaction: u64,
    end: u64,
    checksum: u64,
    rows: HashMap<u128, Value>,
    /// How many of the rows are not in the tree.
    added: u64,
    /// What the transaction in hand has written: a frame, with room left for its head.
    frame: Vec<u8>,
    buffer: Vec<u8>,
}

fn checksum(previous: u64, rows: &[u8]) -> u64 {
    let hash = blake3::Hasher::new().update(&previous.to_be_bytes()).update(rows).finalize();
    (&hash.as_bytes()[..]).get_u64()
}

/// Each row's key, whether it is new, and its value.
fn rows_of(mut bytes: &[u8]) -> impl Iterator<Item = (u128, bool, &[u8])> {
    std::iter::from_fn(move || {
        let (key, is_new, length) = (bytes.try_get_u128().ok()?, bytes.try_get_u8().ok()?, bytes.try_get_u16().ok()?);
        Some((key, is_new == 1, bytes.split_off(..usize::from(length))?))
    })
}

impl Journal {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        let (rows, frame, buffer) = Default::default();
        Ok(Self { file, transaction: 0, end: 0, checksum: 0, rows, added: 0, frame, buffer })
    }

    /// Cuts off what is void. If the tree was replaced or rolled back, it might yet reach the number of those frames.
    pub fn trim(&self) -> io::Result<()> {
        self.file.set_len(self.end)
    }

    /// Reads what other processes have appended. The caller holds LMDB's lock, for this `transaction`.
    pub fn begin(&mut self, transaction: u64) -> io::Result<()> {
        if transaction != self.transaction {
            (self.transaction, self.end, self.checksum, self.added) = (transaction, 0, transaction, 0);
            self.rows.clear();
        }
        self.frame.clear();
        self.frame.resize(HEAD_BYTES, 0);
        let (mut buffer, mut wanted) = (std::mem::take(&mut self.buffer), FIRST_READ_BYTES);
        loop {
            buffer.resize(wanted, 0);
            let length = read_at(&self.file, &mut buffer, self.end)?;
            if !self.accept_frames(&buffer[..length]) || length < wanted {
                self.buffer = buffer;
                return Ok(());
            }
            wanted = (wanted * 8).min(2 * MAX_BYTES as usize);
        }
    }

    /// Returns whether the journal may go on past these bytes.
    fn accept_frames(&mut self, mut bytes: &[u8]) -> bool {
        while let Some(mut head) = bytes.split_off(..HEAD_BYTES) {
            let (transaction, length, stated) = (head.get_u64(), head.get_u32(), head.get_u64());
            if transaction != self.transaction || u64::from(length) > MAX_BYTES {
                return false;
            }
            match bytes.split_off(..length as usize) {
                None => return true,
                Some(rows) if checksum(self.checksum, rows) == stated => self.accept(rows, stated),
                Some(_) => return false,
            }
        }
        true
    }

    fn accept(&mut self, rows: &[u8], checksum: u64) {
        for (key, is_new, value) in rows_of(rows) {
            self.rows.insert(key, Value::from_slice(value));
            self.added += u64::from(is_new);
        }
        (self.end, self.checksum) = (self.end + (HEAD_BYTES + rows.len()) as u64, checksum);
    }

    /// A row as it stood when the transaction began.
    pub fn get(&self, key: u128) -> Option<&[u8]> {
        self.rows.get(&key).map(Value::as_slice)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn added(&self) -> u64 {
        self.added
    }

    pub fn stage(&mut self, key: u128, is_new: bool, value: &[u8]) {
        self.frame.put_u128(key);
        self.frame.put_u8(is_new.into());
        self.frame.put_u16(value.len() as u16);
        self.frame.put_slice(value);
    }

    pub fn has_staged(&self) -> bool {
        self.frame.len() > HEAD_BYTES
    }

    pub fn has_room(&self) -> bool {
        self.end + self.frame.len() as u64 <= MAX_BYTES
    }

    /// Every row, with those that are staged last.
    pub fn all(&self) -> impl Iterator<Item = (u128, &[u8])> {
        let staged = rows_of(&self.frame[HEAD_BYTES..]).map(|(key, _, value)| (key, value));
        self.rows.iter().map(|(key, value)| (*key, value.as_slice())).chain(staged)
    }

    /// Writes the staged rows as one frame.
    pub fn append(&mut self) -> io::Result<()> {
        let mut frame = std::mem::take(&mut self.frame);
        let (mut head, rows) = frame.split_at_mut(HEAD_BYTES);
        let checksum = checksum(self.checksum, rows);
        head.put_u64(self.transaction);
        head.put_u32(rows.len() as u32);
        head.put_u64(checksum);
        write_at(&self.file, &frame, self.end)?;
        self.accept(&frame[HEAD_BYTES..], checksum);
        self.frame = frame;
        Ok(())
    }
}

#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::unix::fs::FileExt::read_at(file, buffer, offset)
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::windows::fs::FileExt::seek_read(file, buffer, offset)
}

#[cfg(windows)]
fn write_at(mut file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Write::write_all(&mut file, bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn open(file: &tempfile::NamedTempFile, transaction: u64) -> Journal {
        let mut journal = Journal::open(file.path()).unwrap();
        journal.begin(transaction).and_then(|()| journal.trim()).unwrap();
        journal
    }

    fn write(journal: &mut Journal, transaction: u64, rows: &[(u128, &[u8])]) {
        journal.begin(transaction).unwrap();
        rows.iter().for_each(|(key, value)| journal.stage(*key, journal.get(*key).is_none(), value));
        journal.append().unwrap();
    }

    #[test]
    fn a_journal_in_format_1_is_written_and_read() {
        const FORMAT_1: &str = "00000000000000090000001670485a5fd0de90ce00000000000000000000000000000007010003726f77";
        let file = tempfile::NamedTempFile::new().unwrap();
        write(&mut open(&file, 9), 9, &[(7, b"row")]);
        assert_eq!(hex::encode(fs::read(&file).unwrap()), FORMAT_1);
        assert_eq!(open(&file, 9).get(7), Some(&b"row"[..]));
    }

    #[test]
    fn a_process_sees_all_that_another_has_appended_until_the_next_commit() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let [mut writer, mut reader] = [(); 2].map(|()| open(&file, 1));
        (0..2000).for_each(|key| write(&mut writer, 1, &[(key % 1500, &[key as u8; 70])]));
        reader.begin(1).unwrap();
        assert_eq!((reader.added(), reader.get(499)), (1500, Some(&[1999_u32 as u8; 70][..])));
        write(&mut writer, 2, &[(1, &[0; 70])]);
        reader.begin(2).unwrap();
        assert_eq!((reader.len(), reader.get(2)), (1, None));
    }

    #[test]
    fn a_torn_or_damaged_frame_counts_for_nothing_and_is_written_over() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut journal = open(&file, 1);
        write(&mut journal, 1, &[(1, b"first")]);
        let sound = journal.end as usize;
        write(&mut journal, 1, &[(1, b"second"), (2, b"second")]);
        let whole = fs::read(&file).unwrap();
        for at in sound..whole.len() {
            for bytes in [whole[..at].to_vec(), [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat()] {
                fs::write(&file, bytes).unwrap();
                write(&mut open(&file, 1), 1, &[(3, b"third")]);
                let journal = open(&file, 1);
                assert_eq!([1, 2, 3].map(|key| journal.get(key)), [Some(&b"first"[..]), None, Some(b"third")]);
            }
        }
    }

    #[test]
    fn the_frames_of_another_tree_never_return() {
        let file = tempfile::NamedTempFile::new().unwrap();
        write(&mut open(&file, 9), 9, &[(7, b"row")]);
        let mut journal = open(&file, 1);
        journal.begin(9).unwrap();
        assert_eq!(journal.get(7), None);
    }
}
