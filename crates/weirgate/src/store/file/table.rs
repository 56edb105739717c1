//! The open file, and its mapping.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::atomic::{
        AtomicBool, AtomicU32, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use once_cell::race::OnceBox;
use zerocopy::IntoBytes;

use super::{
    layout::{BLOCK_BYTES, BlockId, CHECKSUM, Condition, FIRST_ROW, FREE, Header, MAGIC, SHARD_BLOCKS, shard},
    os::{self, Block, FileId, SEGMENT_BLOCKS, Segment},
};
use crate::{clock::Clock, fork};

/// 64 GiB in all.
const MAX_SEGMENTS: usize = 1 << 14;
const MAX_BLOCKS: u32 = (MAX_SEGMENTS * SEGMENT_BLOCKS) as u32;

/// The file grows by 64 KiB, which takes well under a millisecond. Windows maps only what the file covers.
const GROWTH_BLOCKS: u32 = if cfg!(windows) { SEGMENT_BLOCKS as u32 } else { 512 };

/// One process's view of a table. A forked child goes on using its parent's.
pub(super) struct Table {
    pub path: PathBuf,
    /// The folder before links were resolved, which is all that a process knows of it once it may not look there.
    pub given_folder: PathBuf,
    pub file: File,
    pub file_id: FileId,
    /// The fork generation that opened it.
    pub opened_by: u32,
    /// For waits, which take real time whatever the store's clock says.
    pub system_clock: Clock,
    /// This process's name in lock words, and above it the fork generation that took the name.
    pub holder: AtomicU64,
    /// For each lock, the word that it held when a wait for it ran out; 0 if none has.
    pub stalls: [AtomicU64; SHARD_BLOCKS.end as usize],
    segments: Box<[OnceBox<Segment>]>,
    /// How many blocks are both mapped and within the file.
    mapped: AtomicU32,
    mapping_failed: AtomicBool,
    /// Stands in for a block that is out of range. It is no valid row, so the reader takes it for damage.
    nowhere: Block,
}

impl Table {
    pub fn open(path: &Path, given_folder: PathBuf) -> io::Result<Self> {
        let file = os::open(path)?;
        Ok(Self {
            path: path.into(),
            given_folder,
            file_id: FileId::of(&file)?,
            file,
            opened_by: fork::generation(),
            system_clock: Clock::system(),
            holder: AtomicU64::new(0),
            stalls: std::array::from_fn(|_| AtomicU64::new(0)),
            segments: (0..MAX_SEGMENTS).map(|_| OnceBox::new()).collect(),
            mapped: AtomicU32::new(0),
            mapping_failed: AtomicBool::new(false),
            nowhere: Block::default(),
        })
    }

    #[inline]
    pub fn block(&self, id: BlockId) -> &Block {
        let is_mapped = id < self.mapped.load(Acquire) || self.map_up_to(id);
        match self.segments.get(id as usize / SEGMENT_BLOCKS).and_then(OnceBox::get) {
            Some(segment) if is_mapped => &segment.blocks()[id as usize % SEGMENT_BLOCKS],
            _ => &self.nowhere,
        }
    }

    /// Another process may have grown the file.
    #[cold]
    fn map_up_to(&self, id: BlockId) -> bool {
        let mapped = self.map_all();
        self.mapping_failed.store(mapped.is_err(), Relaxed);
        mapped.is_ok_and(|blocks| id < blocks)
    }

    /// Maps the whole file, and returns how many blocks it has.
    pub fn map_all(&self) -> io::Result<u32> {
        let length = self.length()?;
        let blocks = if cfg!(windows) { length - length % GROWTH_BLOCKS } else { length };
        for (index, segment) in self.segments[..(blocks as usize).div_ceil(SEGMENT_BLOCKS)].iter().enumerate() {
            segment.get_or_try_init(|| Segment::map(&self.file, index).map(Box::new))?;
        }
        self.mapped.fetch_max(blocks, Release);
        Ok(blocks)
    }

    pub fn mapped(&self) -> u32 {
        self.mapped.load(Acquire)
    }

    /// Whether what looks like damage may only be a part of the file that this process could not map.
    pub fn mapping_failed(&self) -> bool {
        self.mapping_failed.load(Relaxed)
    }

    /// How many whole blocks the file has.
    pub fn length(&self) -> io::Result<u32> {
        Ok((self.file.metadata()?.len() / BLOCK_BYTES).min(MAX_BLOCKS.into()) as u32)
    }

    /// Grows the file to at least `blocks`. The caller keeps other processes from doing the same.
    pub fn grow(&self, blocks: u32) -> io::Result<()> {
        if blocks > MAX_BLOCKS {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.write_free(self.length()?..blocks.next_multiple_of(GROWTH_BLOCKS))?;
        self.map_all().map(drop)
    }

    /// Writes unused blocks through the file. That reserves their space, so a full disk is an error here rather than a
    /// SIGBUS when they are first written through the mapping.
    pub fn write_free(&self, blocks: std::ops::Range<BlockId>) -> io::Result<()> {
        // Linux caches a larger write as one large page, all of which is written out when one row in it changes.
        const BLOCKS_AT_ONCE: u32 = 32;
        let mut free = [[0u64; 16]; BLOCKS_AT_ONCE as usize];
        for start in blocks.clone().step_by(BLOCKS_AT_ONCE as usize) {
            let batch = &mut free[..(blocks.end - start).min(BLOCKS_AT_ONCE) as usize];
            batch
                .iter_mut()
                .zip(start..)
                .for_each(|(block, id)| block[CHECKSUM] = if id < FIRST_ROW { 0 } else { FREE });
            os::write_at(&self.file, batch.as_bytes(), u64::from(start) * BLOCK_BYTES)?;
        }
        Ok(())
    }

    pub fn flush(&self) -> io::Result<()> {
        self.map_all()?;
        self.segments.iter().map_while(OnceBox::get).try_for_each(Segment::start_flush)?;
        self.file.sync_data()
    }

    #[inline]
    pub fn header(&self, word: Header) -> &AtomicU64 {
        &self.block(word as u32 / 16)[word as usize % 16]
    }

    pub fn condition(&self) -> Condition {
        match self.header(Header::Condition).load(Acquire) {
            word if word == Condition::Replaced as u64 => Condition::Replaced,
            word if word == Condition::Ready as u64 && self.header(Header::Magic).load(Relaxed) == MAGIC => {
                Condition::Ready
            }
            _ => Condition::Damaged,
        }
    }

    pub fn set_condition(&self, condition: Condition) {
        self.header(Header::Condition).store(condition as u64, Release);
    }

    /// False once the file has been deleted or replaced. A process that may not look assumes that it is still there.
    pub fn is_at_its_path(&self) -> bool {
        match FileId::at(&self.path) {
            Ok(found) => found == self.file_id,
            Err(error) => !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
        }
    }

    #[inline]
    pub fn shard(&self, shard: u32) -> &Block {
        self.block(SHARD_BLOCKS.start + shard)
    }

    /// The sum of one word of every shard. It takes no lock, so it may include a change that is then undone.
    pub fn total(&self, word: usize) -> u64 {
        SHARD_BLOCKS.map(|id| self.block(id)[word].load(Relaxed)).fold(0, u64::wrapping_add)
    }

    pub fn used_rows(&self) -> u64 {
        self.total(shard::USED_ROWS)
    }

    /// The first row that has never been in use. Only damage puts it past the end of the file.
    pub fn first_new_row(&self) -> BlockId {
        self.header(Header::Allocated).load(Relaxed).clamp(FIRST_ROW.into(), MAX_BLOCKS.into()) as u32
    }

    /// The rows of the file that may be in use.
    pub fn rows(&self) -> std::ops::Range<BlockId> {
        let end = self.first_new_row();
        FIRST_ROW..if end <= self.mapped() || self.map_up_to(end - 1) { end } else { self.mapped() }
    }

    pub fn cap(&self) -> u64 {
        self.header(Header::Cap).load(Relaxed)
    }

    /// The largest cap of any process holds, so that one with a smaller cap evicts nobody's keys for it.
    pub fn raise_cap(&self, rows: u64) {
        self.header(Header::Cap).fetch_max(rows, Relaxed);
    }
}
