//! Checks a file's trees before LMDB reads them.
//!
//! LMDB trusts its map: a short file or a bad page, as a power cut or a botched copy can leave, would crash the
//! process. This reads the pages through the file instead, and follows the layout of LMDB's data format 1.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
};

use super::table::Fault;

const WORD: usize = size_of::<usize>();
const PAGE_HEADER: usize = WORD + 8;
const NODE_HEADER: usize = 8;
/// Where a meta page describes its two trees, and how long each description is.
const TREES: usize = PAGE_HEADER + 8 + 2 * WORD;
const TREE: usize = 8 + 5 * WORD;

const BRANCH: usize = 1;
const LEAF: usize = 2;
const OVERFLOW: usize = 4;
/// The flag of a node whose value is on overflow pages.
const BIG_VALUE: usize = 1;

fn ensure(sound: bool) -> Result<(), Fault> {
    if sound { Ok(()) } else { Err(Fault::Damaged) }
}

struct Page(Vec<u8>);

impl Page {
    fn read(mut file: &File, offset: u64, length: usize) -> Result<Self, Fault> {
        let mut bytes = vec![0; length];
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
        Ok(Self(bytes))
    }

    fn bytes<const N: usize>(&self, at: usize) -> Result<[u8; N], Fault> {
        self.0.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(Fault::Damaged)
    }

    fn short(&self, at: usize) -> Result<usize, Fault> {
        Ok(u16::from_ne_bytes(self.bytes(at)?).into())
    }

    fn long(&self, at: usize) -> Result<usize, Fault> {
        Ok(u32::from_ne_bytes(self.bytes(at)?) as usize)
    }

    fn word(&self, at: usize) -> Result<usize, Fault> {
        Ok(usize::from_ne_bytes(self.bytes(at)?))
    }
}

/// The caller holds the write lock.
pub(super) fn verify(file: &File) -> Result<(), Fault> {
    let (meta_length, transaction) = (TREES + 2 * TREE + 2 * WORD, TREES + 2 * TREE + WORD);
    let first = Page::read(file, 0, meta_length)?;
    let page_size = first.long(TREES)?;
    ensure(page_size.is_power_of_two() && page_size <= 1 << 16)?;
    let second = Page::read(file, page_size as u64, meta_length)?;
    let meta = if first.word(transaction)? < second.word(transaction)? { second } else { first };

    let mut walk = Walk { file, page_size, seen: vec![false; (file.metadata()?.len() / page_size as u64) as usize] };
    for tree in [TREES, TREES + TREE] {
        let (depth, entries) = (meta.short(tree + 6)?, meta.word(tree + 8 + 3 * WORD)?);
        let root = meta.word(tree + 8 + 4 * WORD)?;
        ensure(depth <= 32 && entries == if root == usize::MAX { 0 } else { walk.entries_under(root, depth)? })?;
    }
    Ok(())
}

struct Walk<'a> {
    file: &'a File,
    page_size: usize,
    seen: Vec<bool>,
}

impl Walk<'_> {
    fn page(&mut self, number: usize, kind: usize) -> Result<Page, Fault> {
        ensure(self.seen.get_mut(number).is_some_and(|seen| !std::mem::replace(seen, true)))?;
        let page = Page::read(self.file, number as u64 * self.page_size as u64, self.page_size)?;
        ensure(page.word(0)? == number && page.short(WORD + 2)? & (BRANCH | LEAF | OVERFLOW) == kind)?;
        Ok(page)
    }

    fn entries_under(&mut self, number: usize, depth: usize) -> Result<usize, Fault> {
        let page = self.page(number, if depth > 1 { BRANCH } else { LEAF })?;
        let (pointers_end, nodes_start) = (page.short(WORD + 4)?, page.short(WORD + 6)?);
        ensure(PAGE_HEADER < pointers_end && pointers_end <= nodes_start)?;
        let mut entries = 0;
        for pointer in (PAGE_HEADER..pointers_end).step_by(2) {
            let node = page.short(pointer)?;
            let (size_or_child, flags) = (page.long(node)?, page.short(node + 4)?);
            let value = node + NODE_HEADER + page.short(node + 6)?;
            ensure(node >= nodes_start && value <= self.page_size)?;
            if depth > 1 {
                entries += self.entries_under(size_or_child, depth - 1)?;
                continue;
            }
            if flags == BIG_VALUE {
                let first = page.word(value)?;
                self.page(first, OVERFLOW)?;
                ensure(first + (PAGE_HEADER + size_or_child).div_ceil(self.page_size) <= self.seen.len())?;
            } else {
                ensure(flags == 0 && value + size_or_child <= self.page_size)?;
            }
            entries += 1;
        }
        Ok(entries)
    }
}
