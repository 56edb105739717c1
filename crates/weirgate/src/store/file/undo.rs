//! Undo logs: a copy of each block from before a transaction changed it.
//!
//! A log is a block with its lock and its sequence number, and then a chain of pages. A page is one block of stamps and
//! seven copies. A stamp names the block that was copied and counts only under the sequence number that it was made
//! with, so one increment commits a transaction, however many shards it changed.
//!
//! The header has each log's first pages, and rows are taken for more. These keep the checksum word of free rows, so
//! that a rebuild sees them as free; the copied block's own is kept beside its stamp.

use std::sync::atomic::{Ordering::*, compiler_fence};

use super::{
    layout::{BlockId, CHECKSUM, FIRST_UNDO_LOG, LINKS, UNDO_LOG_BLOCKS, UNDO_LOGS},
    os::Block,
    table::Table,
};

pub(super) const PAGE_BLOCKS: u32 = 8;
const COPIES_IN_PAGE: u32 = PAGE_BLOCKS - 1;
const SEQUENCE: usize = 1;

/// The first block of each undo log.
pub(super) fn all() -> impl Iterator<Item = BlockId> + Clone {
    (0..UNDO_LOGS).map(|index| FIRST_UNDO_LOG + index * UNDO_LOG_BLOCKS)
}

/// Sets up a log in a header that has been zeroed.
pub(super) fn initialize(table: &Table, log: BlockId, sequence: u64) {
    table.block(log)[SEQUENCE].store(sequence, Relaxed);
    for page in (log + 1..log + UNDO_LOG_BLOCKS - PAGE_BLOCKS).step_by(PAGE_BLOCKS as usize) {
        table.block(page)[LINKS].store((page + PAGE_BLOCKS).into(), Relaxed);
    }
}

fn stamp(sequence: u64, target: BlockId) -> u64 {
    (sequence.wrapping_mul(0xd6e8_feb8_6659_fd93) ^ u64::from(target)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32 << 32
        | u64::from(target)
}

/// The word of a page that holds the stamp of its copy number `index`.
fn stamp_word(index: u32) -> usize {
    2 + 2 * index as usize
}

/// The block of a page that holds its copy number `index`. A damaged link can make `page` any number.
fn copy_in(table: &Table, page: BlockId, index: u32) -> &Block {
    table.block(page.saturating_add(1 + index))
}

fn copy_all_but_checksum(from: &Block, to: &Block) {
    for word in (0..from.len()).filter(|word| *word != CHECKSUM) {
        to[word].store(from[word].load(Relaxed), Relaxed);
    }
}

/// Where the holder of a log writes its next copy.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub log: BlockId,
    sequence: u64,
    page: BlockId,
    copies: u32,
}

impl Cursor {
    pub fn start(table: &Table, log: BlockId) -> Self {
        Self { log, sequence: table.block(log)[SEQUENCE].load(Relaxed), page: log + 1, copies: 0 }
    }

    /// Copies a block that is about to change. `new_page` supplies rows if the log is full.
    #[inline]
    pub fn save<E>(
        &mut self,
        table: &Table,
        target: BlockId,
        new_page: impl FnOnce() -> Result<BlockId, E>,
    ) -> Result<(), E> {
        if self.copies == COPIES_IN_PAGE {
            let next = &table.block(self.page)[LINKS];
            if next.load(Relaxed) == 0 {
                let page = new_page()?;
                table.block(page)[LINKS].store(0, Relaxed);
                next.store(page.into(), Release);
            }
            (self.page, self.copies) = (next.load(Relaxed) as BlockId, 0);
        }
        let (original, stamps, word) = (table.block(target), table.block(self.page), stamp_word(self.copies));
        copy_all_but_checksum(original, copy_in(table, self.page, self.copies));
        stamps[word + 1].store(original[CHECKSUM].load(Relaxed), Relaxed);
        // A process can be killed between any two instructions: the copy must precede its stamp, and that the change.
        stamps[word].store(stamp(self.sequence, target), Release);
        compiler_fence(SeqCst);
        self.copies += 1;
        Ok(())
    }
}

/// Makes the log's copies void, and so its transaction final.
pub(super) fn commit(table: &Table, log: BlockId) {
    let sequence = &table.block(log)[SEQUENCE];
    sequence.store(sequence.load(Relaxed).wrapping_add(1), Release);
}

/// A number that changes with every commit.
pub(super) fn commits(table: &Table) -> u64 {
    all().map(|log| table.block(log)[SEQUENCE].load(Relaxed)).fold(0, u64::wrapping_add)
}

/// Restores the blocks of an unfinished transaction. If this is cut short, it can be done again.
pub(super) fn roll_back(table: &Table, log: BlockId) {
    let sequence = table.block(log)[SEQUENCE].load(Relaxed);
    let next = |page: &BlockId| Some(table.block(*page)[LINKS].load(Relaxed) as BlockId).filter(|next| next > page);
    let copies: Vec<_> = std::iter::successors(Some(log + 1), next)
        .flat_map(|page| (0..COPIES_IN_PAGE).map(move |index| (page, index)))
        .map_while(|(page, index)| {
            let found = table.block(page)[stamp_word(index)].load(Relaxed);
            (found != 0 && found == stamp(sequence, found as BlockId)).then_some((found as BlockId, page, index))
        })
        .collect();
    if copies.is_empty() {
        return;
    }
    // A block may have been copied twice, and the earlier copy must win.
    for &(target, page, index) in copies.iter().rev() {
        let original = table.block(target);
        copy_all_but_checksum(copy_in(table, page, index), original);
        original[CHECKSUM].store(table.block(page)[stamp_word(index) + 1].load(Relaxed), Relaxed);
    }
    commit(table, log);
}
