//! The usual counter in 32 bytes, key included: two to a cache line.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use weirgate_core::{
    Algorithm, Counter, Limit, Micros, Reading, Shape, State,
    shape::{Bucket, History, Window},
};

const TIME_BITS: u32 = 53;
const TIME_MASK: u64 = (1 << TIME_BITS) - 1;
const REFUSED: u64 = 1 << 63;
const MAX_LIMITS: usize = 1 << (63 - TIME_BITS);

/// A key in halves, which unlike a `u128` needs no 16-byte alignment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SplitKey {
    high: u64,
    low: u64,
}

impl SplitKey {
    #[inline]
    pub(super) fn new(key: u128) -> Self {
        Self { high: (key >> 64) as u64, low: key as u64 }
    }

    /// A key is already a hash. Its high half chose the shard, so the low half places it there.
    #[inline]
    pub(super) fn hash(self) -> u64 {
        self.low
    }
}

#[derive(Clone, Copy)]
pub(super) struct Packed {
    pub key: SplitKey,
    /// A bucket's level, a fixed window's count, or a sliding window's two counts.
    amount: u64,
    /// The time, then the limit's place in [`Limits`], then whether the key was ever refused.
    rest: u64,
}

impl Packed {
    /// Returns `None` if the state is too large to pack.
    #[inline]
    pub(super) fn new(key: SplitKey, state: &State, limit_index: impl FnOnce() -> Option<usize>) -> Option<Self> {
        let reading = match state.shape {
            Shape::Bucket(bucket, history) if history.is_empty() => Reading::Bucket(bucket),
            Shape::Window(window) => Reading::Window(window),
            _ => return None,
        };
        let mut packed = Self { key, amount: 0, rest: 0 };
        packed.write(state.limit.algorithm, &reading).then_some(())?;
        packed.rest |= (limit_index()? as u64) << TIME_BITS;
        Some(packed)
    }

    #[inline]
    pub(super) fn unpack(&self, limits: &Limits) -> State {
        let (limit, _) = *limits.of(self);
        let shape =
            self.window(limit.algorithm).map_or(Shape::Bucket(self.bucket(), History::default()), Shape::Window);
        State { limit, shape }
    }

    /// Sets `reading` to how it stands at `now`. It must have been written under the counter's limit.
    #[inline]
    pub(super) fn read(&self, counter: &Counter, now: Micros, reading: &mut Reading) {
        match self.window(counter.limit.algorithm) {
            Some(window) => *reading = Reading::Window(window.rolled(&counter.limit, counter.anchor, now)),
            None => *reading = Reading::Bucket(self.bucket().drained(&counter.limit, now)),
        }
    }

    /// Returns false, and changes nothing, if the reading is too large to pack.
    #[inline]
    pub(super) fn write(&mut self, algorithm: Algorithm, reading: &Reading) -> bool {
        match reading {
            Reading::Bucket(bucket) => self.set_bucket(*bucket),
            Reading::Window(window) if algorithm == Algorithm::FixedWindow => {
                window.start == 0 && self.set(window.current, window.end)
            }
            Reading::Window(Window { end, current, previous, .. }) => {
                current | previous <= u32::MAX.into() && self.set(current << 32 | previous, *end)
            }
            _ => false,
        }
    }

    #[inline]
    fn window(&self, algorithm: Algorithm) -> Option<Window> {
        let (current, previous) = match algorithm {
            Algorithm::FixedWindow => (self.amount, 0),
            Algorithm::SlidingWindow => (self.amount >> 32, self.amount & u64::from(u32::MAX)),
            _ => return None,
        };
        Some(Window { end: self.time(), current, previous, start: 0 })
    }

    #[inline]
    pub(super) fn bucket(&self) -> Bucket {
        Bucket { level: self.amount.into(), at: self.time() }
    }

    /// Returns false, and changes nothing, if the bucket is too large to pack.
    #[inline]
    pub(super) fn set_bucket(&mut self, bucket: Bucket) -> bool {
        bucket.level.try_into().is_ok_and(|level| self.set(level, bucket.at))
    }

    #[inline]
    fn set(&mut self, amount: u64, time: Micros) -> bool {
        if time <= TIME_MASK {
            (self.amount, self.rest) = (amount, self.rest & !TIME_MASK | time);
        }
        time <= TIME_MASK
    }

    #[inline]
    fn time(&self) -> Micros {
        self.rest & TIME_MASK
    }

    #[inline]
    pub(super) fn limit_index(&self) -> usize {
        (self.rest >> TIME_BITS) as usize % MAX_LIMITS
    }

    #[inline]
    pub(super) fn refused(&self) -> bool {
        self.rest & REFUSED != 0
    }

    #[inline]
    pub(super) fn mark_refused(&mut self, refused: bool) {
        self.rest |= if refused { REFUSED } else { 0 };
    }
}

/// The limits that a shard's packed counters were written under, each with its rule. They are few, so a counter holds
/// only an index.
#[derive(Default)]
pub(super) struct Limits {
    all: Vec<(Limit, u32)>,
    index: HashTable<u16>,
}

impl Limits {
    #[inline]
    pub(super) fn of(&self, entry: &Packed) -> &(Limit, u32) {
        &self.all[entry.limit_index()]
    }

    /// Finds or adds a limit, trying the `likely` place first. Returns `None` if the table is full.
    #[inline]
    pub(super) fn index_of(&mut self, limit: &(Limit, u32), likely: usize) -> Option<usize> {
        if self.all.get(likely) == Some(limit) { Some(likely) } else { self.search(limit) }
    }

    fn search(&mut self, limit: &(Limit, u32)) -> Option<usize> {
        let hash = |limit: &(Limit, u32)| FixedState::default().hash_one(limit);
        if let Some(&index) = self.index.find(hash(limit), |&index| self.all[usize::from(index)] == *limit) {
            return Some(index.into());
        }
        if self.is_full() {
            return None;
        }
        self.all.push(*limit);
        let index = self.all.len() - 1;
        self.index.insert_unique(hash(limit), index as u16, |&index| hash(&self.all[usize::from(index)]));
        Some(index)
    }

    pub(super) fn is_full(&self) -> bool {
        self.all.len() == MAX_LIMITS
    }

    /// Forgets the limits that none of `entries` uses.
    pub(super) fn keep_only<'a>(&mut self, entries: impl Iterator<Item = &'a mut Packed>) {
        let old = std::mem::take(self);
        for entry in entries {
            let index = self.index_of(&old.all[entry.limit_index()], 0).expect("there are no more limits than before");
            entry.rest = entry.rest & (TIME_MASK | REFUSED) | (index as u64) << TIME_BITS;
        }
    }
}
