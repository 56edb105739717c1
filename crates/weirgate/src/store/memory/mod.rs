//! Counters in this process, in locked shards and under a cap on their size.

mod locked;
mod packed;
mod records;
mod shard;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use weirgate_core::{Counter, Limit, Micros, Outcome, Plan, SECOND, shape::Bucket};

use self::{locked::Locked, packed::Slot, records::Records, shard::Shard};
use super::{DEFAULT_MAX_MEMORY, Listing, RecordKind, Store, StoreReply, StoreStatus};
use crate::{Reply, clock::Clock, key::KeyHasher};

/// One for each bit of the mask that says which to lock.
const SHARDS: usize = 64;

/// Traffic visits the shards in turn, one in this time, so that sweeping needs no thread.
const SWEEP_STEP: Micros = 4 * SECOND / SHARDS as Micros;

/// On a cache line of its own, so that threads on different shards do not slow each other.
#[repr(align(128))]
#[derive(Default)]
struct Padded(Mutex<Shard>);

/// The store for one process.
pub struct MemoryStore {
    shards: Box<[Padded; SHARDS]>,
    records: [Mutex<Records>; 5],
    hasher: KeyHasher,
    clock: Clock,
    /// The step of sweeping that was last taken, counted from the epoch.
    swept_step: AtomicU64,
    max_bytes: usize,
    usage: Box<Usage>,
}

/// Apart from the store's other fields, which every check reads and nothing writes.
#[repr(align(128))]
#[derive(Default)]
struct Usage {
    bytes: AtomicUsize,
    /// How many counters were evicted. Its lock lets one thread evict at a time.
    evicted: Mutex<u64>,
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
            hasher: KeyHasher::seeded(),
            swept_step: AtomicU64::new(clock.now() / SWEEP_STEP),
            clock,
            max_bytes,
            usage: Box::default(),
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
        if self.account(locked.release()) {
            self.make_room(plan.counters(), now);
        }
    }

    /// Charges a bucket without a plan, in a store where every counter has this one limit.
    ///
    /// Returns whether the cost fitted, the bucket and the time; or `None`, having changed nothing, if the bucket is not
    /// yet in the store or is too large to pack.
    #[inline]
    pub(crate) fn charge_known_bucket(&self, key: u128, limit: &Limit, cost: u64) -> Option<(bool, Bucket, Micros)> {
        let (slot, now) = (Slot::new(key), self.read_clock());
        let mut shard = self.shards[shard_of(key)].0.lock();
        shard.warm(slot);
        let entry = shard.packed.find_mut(slot.hash(), |entry| entry.slot == slot)?;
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
        growth > 0 && self.is_over()
    }

    fn is_over(&self) -> bool {
        // Threads account in any order, so the sum may dip below zero for an instant.
        self.usage.bytes.load(Relaxed) as isize > self.max_bytes as isize
    }

    /// Evicts until the store is within its cap, starting in the shard that grew and sparing what was just charged.
    #[cold]
    fn make_room(&self, spared: &[Counter], now: Micros) {
        let mut evicted = self.usage.evicted.lock();
        let first = spared.first().map_or(*evicted as usize, |counter| shard_of(counter.key));
        for refused_too in [false, true] {
            loop {
                let before = *evicted;
                for offset in 0..SHARDS {
                    if !self.is_over() {
                        return;
                    }
                    let mut shard = self.shards[(first + offset) % SHARDS].0.lock();
                    let bytes = shard.bytes();
                    // A table gives memory back only when it halves.
                    while shard.bytes() >= bytes
                        && let dropped @ 1.. = shard.evict(refused_too, spared, now)
                    {
                        *evicted += dropped as u64;
                    }
                    self.account(shard.growth());
                }
                if *evicted == before {
                    break;
                }
            }
        }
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

    fn put(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<()> {
        // Counters make room for records, but a flood of tickets or bans must leave some for counters.
        let budget = match kind {
            RecordKind::Ticket => self.max_bytes / 4,
            RecordKind::Ban | RecordKind::Reputation => self.max_bytes / 2,
            RecordKind::Override | RecordKind::Node => usize::MAX,
        };
        let now = self.now();
        self.with_records(kind as usize, |records| records.put(key, value, now.saturating_add(ttl), budget));
        if self.is_over() {
            self.make_room(&[], now);
        }
        Reply::now(Ok(()))
    }

    fn get(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        Reply::now(Ok(self.with_records(kind as usize, |records| records.get(key, self.now()))))
    }

    fn take(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        Reply::now(Ok(self.with_records(kind as usize, |records| records.take(key, self.now()))))
    }

    fn list(&self, kind: RecordKind, seen: Option<u64>) -> StoreReply<Option<Listing>> {
        Reply::now(Ok(self.with_records(kind as usize, |records| records.list(seen, self.now()))))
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
            evicted: *self.usage.evicted.lock(),
            ..StoreStatus::default()
        }
    }
}
