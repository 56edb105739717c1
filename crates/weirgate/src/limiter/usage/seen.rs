//! Remembers what this node has already told the store, so that it need not do so with every request.

use foldhash::HashSet;
use parking_lot::Mutex;

const SHARDS: usize = 64;

/// All the shards together hold about 3,600,000 keys in 40 MB.
/// A full shard starts afresh, and the store is told again.
const MAX_PER_SHARD: usize = 57_000;

/// On a cache line of its own, so that threads on different shards do not slow each other.
#[repr(align(128))]
#[derive(Default)]
struct Shard(Mutex<HashSet<u64>>);

pub(super) struct Seen(Box<[Shard; SHARDS]>);

impl Seen {
    pub fn new() -> Self {
        Self(Box::new(std::array::from_fn(|_| Shard::default())))
    }

    /// Returns whether the key is new.
    #[inline]
    pub fn insert(&self, key: u128) -> bool {
        let (shard, short) = self.place(key);
        let mut keys = shard.lock();
        if keys.len() >= MAX_PER_SHARD {
            keys.clear();
        }
        keys.insert(short)
    }

    #[inline]
    pub fn contains(&self, key: u128) -> bool {
        let (shard, short) = self.place(key);
        shard.lock().contains(&short)
    }

    pub fn remove(&self, key: u128) {
        let (shard, short) = self.place(key);
        shard.lock().remove(&short);
    }

    #[inline]
    fn place(&self, key: u128) -> (&Mutex<HashSet<u64>>, u64) {
        let short = key as u64 ^ (key >> 64) as u64;
        (&self.0[short as usize % SHARDS].0, short)
    }
}
