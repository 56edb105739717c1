//! Finds rows by name.
//!
//! A name's hash picks a root, and its further bits pick a child at each row on the way down: a digital search tree.
//! Unlike a hash table it never has to be resized, so the store grows without a pause, and rows never move. At the
//! default cap a row is under three steps from its root, on average.

use std::sync::atomic::Ordering::Relaxed;

use super::{
    fault::Fault,
    layout::{BlockId, FIRST_ROOTS, Kind, Name, ROOT_BLOCKS, ROOTS_IN_BLOCK, Row, SHARED_ROOT_BLOCKS, shard_of},
    os::Block,
    table::Table,
    transaction::Transaction,
};
use crate::store::interface::{ListId, Page};

/// Only damage, or a change under a reader without locks, makes a path this long.
const MAX_DEPTH: usize = 256;

/// Half of a word, which holds the number of a row: a root, or one of a row's two children.
#[derive(Clone, Copy)]
struct Link {
    block: BlockId,
    half: u32,
}

impl Link {
    #[inline]
    fn get(self, table: &Table) -> BlockId {
        self.get_in(table.block(self.block))
    }

    #[inline]
    fn get_in(self, block: &Block) -> BlockId {
        (block[self.half as usize / 2 % 16].load(Relaxed) >> (self.half % 2 * 32)) as BlockId
    }

    fn set_in(self, block: &Block, id: BlockId) {
        let (word, shift) = (&block[self.half as usize / 2 % 16], self.half % 2 * 32);
        word.store(word.load(Relaxed) & !(0xffff_ffff << shift) | u64::from(id) << shift, Relaxed);
    }

    fn set(self, transaction: &Transaction<'_>, id: BlockId) {
        if let Some(block) = transaction.edit(self.block) {
            self.set_in(block, id);
        }
    }

    fn children(block: BlockId) -> [Self; 2] {
        [0, 1].map(|half| Self { block, half })
    }
}

fn record_roots(shard: u32, kind: u8) -> BlockId {
    FIRST_ROOTS + shard * ROOT_BLOCKS + SHARED_ROOT_BLOCKS + u32::from(kind)
}

#[inline]
fn root(name: Name, hash: u64) -> Link {
    let shard = shard_of(name.key);
    let block = match name.kind.record_kind() {
        Some(kind) if !name.kind.is_part() && name.kind != Kind::ENTRY => record_roots(shard, kind),
        _ => FIRST_ROOTS + shard * ROOT_BLOCKS + hash as u32 / ROOTS_IN_BLOCK % SHARED_ROOT_BLOCKS,
    };
    Link { block, half: hash as u32 % ROOTS_IN_BLOCK }
}

/// The link that leads to a name, and the row there; or the empty link where it belongs, and 0.
#[inline]
fn search(table: &Table, name: Name) -> Option<(Link, BlockId)> {
    let mut hash = name.hash();
    let mut link = root(name, hash);
    let mut id = link.get(table);
    for _ in 0..MAX_DEPTH {
        if id == 0 {
            return Some((link, 0));
        }
        let row = table.block(id);
        if name.matches(row) {
            return Some((link, id));
        }
        hash = hash.rotate_left(1);
        link = Link { block: id, half: hash as u32 % 2 };
        id = link.get_in(row);
    }
    None
}

#[inline]
fn search_or_fail(transaction: &Transaction<'_>, name: Name) -> Option<(Link, BlockId)> {
    let found = search(transaction.table, name);
    if found.is_none() {
        transaction.fail(Fault::Damaged);
    }
    found
}

#[inline]
pub(super) fn find(transaction: &Transaction<'_>, name: Name) -> Option<(BlockId, Row)> {
    let mut row = Row::BLANK;
    find_into(transaction, name, &mut row).map(|id| (id, row))
}

/// [`find`], with no copy of the row.
#[inline]
pub(super) fn find_into(transaction: &Transaction<'_>, name: Name, row: &mut Row) -> Option<BlockId> {
    let (_, id @ 1..) = search_or_fail(transaction, name)? else { return None };
    transaction.read_into(id, row).then_some(id)
}

/// Adds a row whose name is not in the table. Returns 0 if the transaction has failed.
pub(super) fn insert(transaction: &Transaction<'_>, row: &Row) -> BlockId {
    let name = row.name();
    let Some((link, _)) = search_or_fail(transaction, name) else { return 0 };
    let Some(id) = transaction.allocate(shard_of(name.key), row) else { return 0 };
    transaction.write(id, row);
    link.set(transaction, id);
    id
}

/// Removes a row, if it is there.
pub(super) fn remove(transaction: &Transaction<'_>, name: Name) {
    let table = transaction.table;
    let Some((link, id @ 1..)) = search_or_fail(transaction, name) else { return };
    // Any leaf below it has a hash that leads here, so it can take the row's place.
    let child = |parent: &Link| Link::children(parent.get(table)).into_iter().find(|child| child.get(table) != 0);
    let mut replacement = 0;
    if let Some(leaf) = std::iter::successors(child(&link), child).take(MAX_DEPTH).last() {
        replacement = leaf.get(table);
        leaf.set(transaction, 0);
        for (old, new) in Link::children(id).into_iter().zip(Link::children(replacement)) {
            new.set(transaction, old.get(table));
        }
    }
    link.set(transaction, replacement);
    transaction.free(shard_of(name.key), id);
}

/// Indexes a row that has no links, in a table that nobody else is using. Returns false if its name is taken.
pub(super) fn restore(table: &Table, id: BlockId, name: Name) -> bool {
    let Some((link, 0)) = search(table, name) else { return false };
    link.set_in(table.block(link.block), id);
    true
}

/// A shard's records of one kind, starting from any of its roots.
pub(super) fn records<'t>(transaction: &'t Transaction<'_>, shard: u32, kind: u8) -> impl Iterator<Item = Row> + 't {
    let (table, block, start) = (transaction.table, record_roots(shard, kind), fastrand::u32(..ROOTS_IN_BLOCK));
    let roots = (start..start + ROOTS_IN_BLOCK).map(|half| Link { block, half: half % ROOTS_IN_BLOCK }.get(table));
    let mut pending: Vec<BlockId> = roots.filter(|id| *id != 0).collect();
    let walk = std::iter::from_fn(move || {
        let id = pending.pop()?;
        pending.extend(Link::children(id).map(|child| child.get(table)).into_iter().filter(|id| *id != 0));
        transaction.read(id)
    });
    // Damage could make a loop.
    walk.take(table.rows().len())
}

/// About a page of a list's entries, whose hashes are at least `from`; and the hash at which the next page starts.
///
/// A row lies somewhere on the path that its hash spells, so a walk from left to right has met every hash that is below
/// the branch which it is about to enter.
pub(super) fn entries(transaction: &Transaction<'_>, list: ListId, from: u64) -> (Vec<Row>, Option<u64>) {
    let (table, any) = (transaction.table, Name { key: list.key(0), kind: Kind::ENTRY, part: 0 });
    // Each branch, with the lowest and the highest hash that it can hold.
    let mut branches = vec![(root(any, any.hash()).get(table), 0, u64::MAX)];
    let (mut found, mut visited) = (Vec::<(u64, Row)>::new(), 0);
    while let Some((id, low, high)) = branches.pop() {
        if id == 0 || high < from {
            continue;
        }
        if visited >= Page::SIZE && low > from {
            return (found.into_iter().filter(|(hash, _)| *hash < low).map(|(_, row)| row).collect(), Some(low));
        }
        visited += 1;
        // Only damage, which could make a loop, leads this far.
        let Some(row) = transaction.read(id).filter(|_| visited < Page::SIZE + MAX_DEPTH) else {
            transaction.fail(Fault::Damaged);
            break;
        };
        let name = row.name();
        if name.kind == Kind::ENTRY && ListId::of(name.key) == list && name.hash() >= from {
            found.push((name.hash(), row));
        }
        let ([left, right], middle) = (Link::children(id).map(|child| child.get(table)), low.midpoint(high));
        branches.extend([(right, middle.saturating_add(1).min(high), high), (left, low, middle)]);
    }
    (found.into_iter().map(|(_, row)| row).collect(), None)
}
