//! Counters in this process, in locked shards and under a cap on their size.

mod lists;
mod locked;
mod packed;
mod records;
mod shard;
mod totals;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use weirgate_core::{Counter, Limit, Micros, Outcome, Plan, SECOND, shape::Bucket};

use self::{
    lists::Lists,
    locked::Locked,
    packed::SplitKey,
    records::Records,
    shard::{Shard, evict},
};
use super::{
    eviction::{Dropped, EvictionLog, RECORD_KINDS, Share, no_room},
    interface::{
        Changes, Cursor, IfPresent, LastWrite, ListId, Listing, Page, RecordKind, Store, StoreError, StoreReply,
        StoreStatus, only_by_list,
    },
    settings::DEFAULT_MAX_MEMORY,
};
use crate::{Reply, clock::Clock, key::KeyHasher};

/// One for each bit of the mask that says which to lock.
const SHARDS: usize = 64;

/// Traffic visits the shards in turn, one in this time, so that sweeping needs no thread.
const SWEEP_STEP: Micros = 4 * SECOND / SHARDS as Micros;

/// How many counters are compared, at least, when some must go.
const LEAST_EVICTION_SAMPLE: usize = 512;

/// On a cache line of its own, so that threads on different shards do not slow each other.
#[repr(align(128))]
#[derive(Default)]
struct Padded(Mutex<Shard>);

/// The store for one process.
pub struct MemoryStore {
    shards: Box<[Padded; SHARDS]>,
    records: [Mutex<Records>; RECORD_KINDS as usize],
    lists: Mutex<Lists>,
    hasher: KeyHasher,
    clock: Clock,
    /// The step of sweeping that was last taken, counted from the epoch.
    swept_step: AtomicU64,
    max_bytes: usize,
    usage: Box<Usage>,
    evictions: EvictionLog,
}

/// Apart from the store's other fields, which every check reads and nothing writes.
#[repr(align(128))]
#[derive(Default)]
struct Usage {
    bytes: AtomicUsize,
    evicted: AtomicU64,
    /// The shard that gives up counters next. Its lock lets one thread make room at a time.
    next_shard: Mutex<usize>,
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new(Clock::system(), DEFAULT_MAX_MEMORY)
    }
}

#[inline]
fn shard_of(key: u128) -> usize {
    (key >> (128 - SHARDS.ilog2())) as usize
}

impl MemoryStore {
    /// Creates a store whose counters and records stay within `max_bytes`.
    pub fn new(clock: Clock, max_bytes: usize) -> Self {
        Self {
            shards: Box::new(std::array::from_fn(|_| Padded::default())),
            records: Default::default(),
            lists: Mutex::default(),
            hasher: KeyHasher::seeded(),
            swept_step: AtomicU64::new(clock.now() / SWEEP_STEP),
            clock,
            max_bytes,
            usage: Box::default(),
            evictions: EvictionLog::new("the memory store".into()),
        }
    }

    /// [`Store::apply`], which here can neither fail nor wait.
    #[inline]
    pub fn run(&self, plan: &Plan) -> Outcome {
        let mut outcome = Outcome::default();
        self.run_into(plan, &mut outcome);
        outcome
    }

    /// `outcome` must be empty.
    pub(crate) fn run_into(&self, plan: &Plan, outcome: &mut Outcome) {
        let (now, mut locked) = (self.read_clock(), Locked::none());
        let now = now.max(locked.acquire(&self.shards, plan.counters()));
        locked.run(plan, now, outcome);
        let (growth, crowded) = locked.release();
        if self.account(growth) || crowded {
            self.make_room(plan.counters(), now);
        }
    }

    /// Charges a bucket without a plan, in a store where every counter has this one limit.
    ///
    /// Returns whether the cost fitted, the bucket and the time; or `None`, having changed nothing, if the bucket is not
    /// yet in the store or is too large to pack.
    #[inline]
    pub(crate) fn charge_known_bucket(&self, key: u128, limit: &Limit, cost: u64) -> Option<(bool, Bucket, Micros)> {
        let (split_key, now) = (SplitKey::new(key), self.read_clock());
        let mut shard = self.shards[shard_of(key)].0.lock();
        shard.prefetch(split_key);
        let entry = shard.packed.find_mut(split_key.hash(), |entry| entry.key == split_key)?;
        let mut bucket = entry.bucket().drained(limit, now);
        let fits = bucket.fits(limit, cost);
        if fits {
            bucket.charge(limit, cost as i64);
        }
        entry.mark_refused(!fits);
        entry.set_bucket(bucket).then_some((fits, bucket, now))
    }

    #[inline]
    fn read_clock(&self) -> Micros {
        let now = self.clock.now();
        if now >= (self.swept_step.load(Relaxed) + 1) * SWEEP_STEP {
            self.sweep(now);
        }
        now
    }

    #[cold]
    fn sweep(&self, now: Micros) {
        let step = now / SWEEP_STEP;
        let previous = self.swept_step.fetch_max(step, Relaxed);
        for index in (previous + 1..=step).take(SHARDS).map(|step| step as usize % SHARDS) {
            let mut shard = self.shards[index].0.lock();
            shard.sweep(now);
            self.account(shard.growth());
            drop(shard);
            if index == 0 {
                self.evictions.write_if_due(now);
                self.lists.lock().sweep(now);
            }
            if index < self.records.len() {
                self.with_records(index, |records| records.sweep(now));
            }
        }
    }

    /// Notes a change of size, and says whether it has taken the store past its cap.
    #[inline]
    fn account(&self, growth: isize) -> bool {
        if growth != 0 {
            self.usage.bytes.fetch_add(growth as usize, Relaxed);
        }
        growth > 0 && !self.has_room_for(0)
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        // Threads account in any order, so the sum may dip below zero for an instant.
        (self.usage.bytes.load(Relaxed) as isize).max(0) as usize + bytes <= self.max_bytes
    }

    /// Evicts until the store is within its cap, and the shards of the `charged` counters have room for more.
    #[cold]
    fn make_room(&self, charged: &[Counter], now: Micros) {
        let (mut next_shard, mut dropped) = (self.usage.next_shard.lock(), Dropped::default());
        for counter in charged {
            // At the cap a table is emptied in place. Letting it double and halve would strand memory in the allocator.
            let mut shard = self.shards[shard_of(counter.key)].0.lock();
            while shard.is_nearly_full() {
                if self.has_room_for(shard.packed.allocation_size())
                    || !evict(&mut [&mut shard], charged, now, &mut dropped)
                {
                    shard.grow();
                }
                self.account(shard.growth());
            }
        }
        // Shards take turns, so that each stays a fair sample of the store. Small ones are no sample, and go together.
        let mut fruitless = 0;
        while fruitless < SHARDS && !self.has_room_for(0) {
            let length = self.shards[*next_shard].0.lock().len();
            let count = LEAST_EVICTION_SAMPLE.div_ceil(length.max(1)).next_power_of_two().min(SHARDS);
            let first = *next_shard / count * count;
            *next_shard = (first + count) % SHARDS;
            let mut guards: Vec<_> = self.shards[first..first + count].iter().map(|shard| shard.0.lock()).collect();
            let mut shards: Vec<&mut Shard> = guards.iter_mut().map(|guard| &mut **guard).collect();
            let bytes = |shards: &[&mut Shard]| shards.iter().map(|shard| shard.bytes()).sum::<usize>();
            let before = bytes(&shards);
            // A table gives memory back only when it halves.
            while bytes(&shards) >= before && evict(&mut shards, charged, now, &mut dropped) {}
            fruitless = if bytes(&shards) < before { 0 } else { fruitless + count };
            self.account(shards.iter_mut().map(|shard| shard.growth()).sum());
        }
        self.usage.evicted.fetch_add(dropped.count(), Relaxed);
        self.evictions.note_counters(&dropped, charged, now);
    }

    fn is_full(&self, share: Share) -> bool {
        let kinds = (0..RECORD_KINDS).filter(|kind| Share::of(*kind) == Some(share));
        let bytes: usize = kinds.map(|kind| self.records[usize::from(kind)].lock().bytes()).sum();
        bytes as u64 >= Share::size(self.max_bytes as u64)
    }

    /// Returns the record that is there, if it was kept.
    fn write_record(
        &self,
        kind: RecordKind,
        key: u128,
        value: &[u8],
        ttl: Micros,
        if_present: IfPresent,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        if kind == RecordKind::Entry {
            let (now, mut lists) = (self.now(), self.lists.lock());
            let old = (if_present == IfPresent::Keep).then(|| lists.get(key, now)).flatten();
            if old.is_none() {
                lists.put(key, value, now.saturating_add(ttl));
            }
            return Ok(old);
        }
        let (now, full_share) = (self.clock.now(), Share::of(kind as u8).filter(|share| self.is_full(*share)));
        let written = self.with_records(kind as usize, |records| {
            if let Some(old) = (if_present == IfPresent::Keep).then(|| records.get(key, now)).flatten() {
                return Ok(Some(old));
            }
            match full_share.filter(|_| !records.contains(key)) {
                Some(Share::Operator) => return Err(no_room()),
                Some(Share::Automatic) => self.evictions.note_records(records.evict(now), now),
                None => {}
            }
            records.put(key, value, now.saturating_add(ttl));
            Ok(None)
        });
        if !self.has_room_for(0) {
            self.make_room(&[], now);
        }
        written
    }

    fn with_records<T>(&self, kind: usize, action: impl FnOnce(&mut Records) -> T) -> T {
        let mut records = self.records[kind].lock();
        let before = records.bytes();
        let result = action(&mut records);
        self.account(records.bytes() as isize - before as isize);
        result
    }
}

impl Store for MemoryStore {
    #[inline]
    fn hasher(&self) -> &KeyHasher {
        &self.hasher
    }

    fn now(&self) -> Micros {
        self.clock.now()
    }

    fn apply(&self, plan: &Plan) -> StoreReply<Outcome> {
        Reply::now(Ok(self.run(plan)))
    }

    fn last_writes(&self, counters: &[Counter]) -> StoreReply<Vec<Option<LastWrite>>> {
        let read = |counter: &Counter| self.shards[shard_of(counter.key)].0.lock().last_write(counter, self.now());
        Reply::now(Ok(counters.iter().map(read).collect()))
    }

    fn put(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<()> {
        Reply::now(self.write_record(kind, key, value, ttl, IfPresent::Replace).map(drop))
    }

    fn put_if_absent(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<Option<Vec<u8>>> {
        Reply::now(self.write_record(kind, key, value, ttl, IfPresent::Keep))
    }

    fn get(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        Reply::now(Ok(match kind {
            RecordKind::Entry => self.lists.lock().get(key, self.now()),
            _ => self.with_records(kind as usize, |records| records.get(key, self.now())),
        }))
    }

    fn take(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        Reply::now(Ok(match kind {
            RecordKind::Entry => self.lists.lock().take(key, self.now()),
            _ => self.with_records(kind as usize, |records| records.take(key, self.now())),
        }))
    }

    fn list(&self, kind: RecordKind, seen: Option<u64>) -> StoreReply<Option<Listing>> {
        if kind == RecordKind::Entry {
            return Reply::now(Err(only_by_list()));
        }
        Reply::now(Ok(self.with_records(kind as usize, |records| records.list(seen, self.now()))))
    }

    fn changes(&self, kind: RecordKind, after: &Cursor) -> StoreReply<Changes> {
        if kind == RecordKind::Entry {
            return Reply::now(Err(only_by_list()));
        }
        Reply::now(Ok(self.with_records(kind as usize, |records| records.changes(after, self.now()))))
    }

    fn scan(&self, list: ListId, from: u128) -> StoreReply<Page> {
        Reply::now(Ok(self.lists.lock().scan(list, from, self.now())))
    }

    fn maintain(&self) {
        self.read_clock();
    }

    fn status(&self) -> StoreStatus {
        let keys = self.shards.iter().map(|shard| shard.0.lock().len() as u64).sum();
        StoreStatus {
            name: "memory".into(),
            keys: Some(keys),
            bytes: Some((self.usage.bytes.load(Relaxed) as isize).max(0) as u64),
            evicted: self.usage.evicted.load(Relaxed),
            ..StoreStatus::default()
        }
    }
}
