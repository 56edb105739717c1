//! Reads the rows of an LMDB file.
//!
//! LMDB trusts its map, so a short file or a bad page, as a power cut can leave, would crash the process. This reads the
//! pages through the file instead, following LMDB's data format 1, and skips those that are damaged.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
};

const WORD: usize = size_of::<usize>();
const PAGE_HEADER: usize = WORD + 8;
const NODE_HEADER: usize = 8;
/// Where a meta page describes its two trees, and how long each description is.
const TREES: usize = PAGE_HEADER + 8 + 2 * WORD;
const TREE: usize = 8 + 5 * WORD;
const TRANSACTION: usize = TREES + 2 * TREE + WORD;

const BRANCH: usize = 1;
const LEAF: usize = 2;
const OVERFLOW: usize = 4;
/// The flag of a node whose value is on overflow pages.
const BIG_VALUE: usize = 1;

struct Page(Vec<u8>);

impl Page {
    fn bytes<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.0.get(at..)?.first_chunk().copied()
    }

    fn short(&self, at: usize) -> Option<usize> {
        Some(u16::from_ne_bytes(self.bytes(at)?).into())
    }

    fn long(&self, at: usize) -> Option<usize> {
        Some(u32::from_ne_bytes(self.bytes(at)?) as usize)
    }

    fn word(&self, at: usize) -> Option<usize> {
        Some(usize::from_ne_bytes(self.bytes(at)?))
    }
}

/// What a walk found besides the rows.
pub(super) struct Summary {
    /// The number of the last commit.
    pub transaction: u64,
    pub is_whole: bool,
}

/// Shows `visit` each key and value, in order. Nobody may be writing the file.
pub(super) fn walk(file: &File, mut visit: impl FnMut(&[u8], &[u8])) -> io::Result<Summary> {
    let mut walk = Walk { file, length: file.metadata()?.len(), page_size: 0, seen: Vec::new(), error: None };
    let summary = walk.trees(&mut visit).unwrap_or(Summary { transaction: 0, is_whole: false });
    walk.error.map_or(Ok(summary), Err)
}

struct Walk<'a> {
    file: &'a File,
    length: u64,
    page_size: usize,
    seen: Vec<bool>,
    error: Option<io::Error>,
}

type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]);

impl Walk<'_> {
    fn read(&mut self, offset: u64, length: usize) -> Option<Page> {
        let mut bytes = (offset + length as u64 <= self.length).then(|| vec![0; length])?;
        let read = self.file.seek(SeekFrom::Start(offset)).and_then(|_| self.file.read_exact(&mut bytes));
        read.map_err(|error| self.error = Some(error)).ok().map(|()| Page(bytes))
    }

    fn trees(&mut self, visit: Visit<'_>) -> Option<Summary> {
        let first = self.read(0, TRANSACTION + WORD)?;
        self.page_size = first.long(TREES).filter(|size| size.is_power_of_two() && (512..=1 << 16).contains(size))?;
        let second = self.read(self.page_size as u64, TRANSACTION + WORD)?;
        let meta = if first.word(TRANSACTION)? < second.word(TRANSACTION)? { second } else { first };
        self.seen = vec![false; (self.length / self.page_size as u64) as usize];
        // The first tree lists the free pages.
        let is_whole = self.tree(&meta, TREES + TREE, visit).and(self.tree(&meta, TREES, &mut |_, _| {})).is_some();
        Some(Summary { transaction: meta.word(TRANSACTION)? as u64, is_whole })
    }

    /// Returns `None` if any of it is damaged.
    fn tree(&mut self, meta: &Page, at: usize, visit: Visit<'_>) -> Option<()> {
        let (depth, entries, root) =
            (meta.short(at + 6)?, meta.word(at + 8 + 3 * WORD)?, meta.word(at + 8 + 4 * WORD)?);
        let found = if root == usize::MAX || depth > 32 { 0 } else { self.entries_under(root, depth, visit)? };
        (found == entries).then_some(())
    }

    fn page(&mut self, number: usize, kind: usize, length: usize) -> Option<Page> {
        self.seen.get_mut(number).filter(|seen| !**seen).map(|seen| *seen = true)?;
        let page = self.read(number as u64 * self.page_size as u64, length)?;
        (page.word(0)? == number && page.short(WORD + 2)? & (BRANCH | LEAF | OVERFLOW) == kind).then_some(page)
    }

    fn entries_under(&mut self, number: usize, depth: usize, visit: Visit<'_>) -> Option<usize> {
        let page = self.page(number, if depth > 1 { BRANCH } else { LEAF }, self.page_size)?;
        let (pointers_end, nodes_start) = (page.short(WORD + 4)?, page.short(WORD + 6)?);
        let nodes = (PAGE_HEADER..pointers_end.min(nodes_start)).step_by(2).filter_map(|pointer| page.short(pointer));
        Some(nodes.filter(|node| *node >= nodes_start).filter_map(|node| self.node(&page, node, depth, visit)).sum())
    }

    fn node(&mut self, page: &Page, node: usize, depth: usize, visit: Visit<'_>) -> Option<usize> {
        let (size_or_child, flags) = (page.long(node)?, page.short(node + 4)?);
        let value = node + NODE_HEADER + page.short(node + 6)?;
        let key = page.0.get(node + NODE_HEADER..value)?;
        match flags {
            _ if depth > 1 => return self.entries_under(size_or_child, depth - 1, visit),
            BIG_VALUE => {
                visit(key, &self.page(page.word(value)?, OVERFLOW, PAGE_HEADER + size_or_child)?.0[PAGE_HEADER..])
            }
            0 => visit(key, page.0.get(value..value + size_or_child)?),
            _ => return None,
        }
        Some(1)
    }
}
