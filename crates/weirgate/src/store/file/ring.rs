//! A ring buffer for each shard, with the keys of its latest changes to the kinds of record that nodes follow.

use std::sync::atomic::Ordering::Relaxed;

use super::{
    layout::{BlockId, FIRST_RING, RING_BLOCKS, SHARDS, shard, shard_of},
    table::Table,
    transaction::Transaction,
};
use crate::store::interface::RecordKind;

const KEYS_IN_BLOCK: u64 = 8;
pub(super) const KEYS_IN_RING: u64 = KEYS_IN_BLOCK * RING_BLOCKS as u64;

/// How many changes a shard's ring has been given.
pub(super) fn ring_end(table: &Table, shard: u32) -> u64 {
    let version = |kind: &RecordKind| table.shard(shard)[shard::VERSIONS + *kind as usize].load(Relaxed);
    RecordKind::FOLLOWED.iter().map(version).fold(0, u64::wrapping_add)
}

/// The block and the first word of the key of a shard's change with this number.
fn place(shard: u32, change: u64) -> (BlockId, usize) {
    let index = change % KEYS_IN_RING;
    (FIRST_RING + shard * RING_BLOCKS + (index / KEYS_IN_BLOCK) as u32, 2 * (index % KEYS_IN_BLOCK) as usize)
}

/// The top bits of a key only say which shard it is in, so in a ring they say its kind instead.
const TOP_BITS_SHIFT: u32 = 128 - SHARDS.ilog2();

fn with_top_bits(key: u128, bits: u32) -> u128 {
    key & ((1 << TOP_BITS_SHIFT) - 1) | u128::from(bits) << TOP_BITS_SHIFT
}

/// Notes a record that is about to be counted as a change.
pub(super) fn note(transaction: &Transaction<'_>, kind: u8, key: u128) {
    let shard = shard_of(key);
    let key = with_top_bits(key, kind.into());
    let (id, word) = place(shard, ring_end(transaction.table, shard));
    let is_followed = RecordKind::FOLLOWED.iter().any(|followed| *followed as u8 == kind);
    if let Some(block) = is_followed.then(|| transaction.edit(id)).flatten() {
        block[word].store(key as u64, Relaxed);
        block[word + 1].store((key >> 64) as u64, Relaxed);
    }
}

/// The key of a change, if it was to this kind of record.
pub(super) fn noted_key(table: &Table, shard: u32, change: u64, kind: u8) -> Option<u128> {
    let (id, word) = place(shard, change);
    let [low, high] = [word, word + 1].map(|word| u128::from(table.block(id)[word].load(Relaxed)));
    let noted = high << 64 | low;
    (noted >> TOP_BITS_SHIFT == kind.into()).then(|| with_top_bits(noted, shard))
}
