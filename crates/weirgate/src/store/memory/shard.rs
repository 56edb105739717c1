//! The counters behind one lock.

use allocator_api2::alloc::System;
use hashbrown::HashTable;
use weirgate_core::{
    Algorithm, Counter, Limit, Micros, Reading, Role, Shape, State,
    shape::{History, Window},
};

use super::{
    packed::{Limits, Packed, SplitKey},
    totals::Totals,
};
use crate::store::{
    eviction::{Candidate, Dropped, choose, rule_of},
    interface::LastWrite,
};

/// What the allocator adds to the blocks of one large counter.
const ALLOCATOR_BYTES: usize = 48;

/// A table with room for fewer counters than this may double during the next plan. Smaller tables may do so freely.
const SPARE_PLACES: usize = 4;
const SMALL_TABLE: usize = 16;

/// The system's allocator gives a large block back as soon as it is freed. The application's may keep it, and the tables
/// that were outgrown would then take a third as much again as the cap.
type Table<T> = HashTable<T, System>;

/// A log, a set of slots, or a bucket or window that does not fit in a [`Packed`].
struct Large {
    key: SplitKey,
    state: Box<State>,
    rule: u32,
    refused: bool,
}

fn bytes_of(state: &State) -> usize {
    size_of::<State>() + ALLOCATOR_BYTES + state.heap_bytes()
}

#[derive(Default)]
pub(super) struct Shard {
    pub packed: Table<Packed>,
    /// The time of the last sweep. Counters that it dropped are gone, so the shard's time never goes back before it.
    pub swept_at: Micros,
    large: Table<Large>,
    totals: Totals,
    limits: Limits,
    large_bytes: usize,
    /// Whether `bytes` may have changed since it was last accounted for.
    resized: bool,
    accounted: usize,
    /// A sweep is due when a quarter of what survived the last one has expired, or enough keys are new.
    sweep_due: Micros,
    added: usize,
}

impl Shard {
    /// Starts to fetch the place where a key most likely is. A search would first wait for the table's control bytes,
    /// and in a large table each of the two is a trip to main memory.
    #[inline]
    pub(super) fn prefetch(&self, key: SplitKey) {
        if let Some(entry) = self.packed.get_bucket(key.hash() as usize & (self.packed.num_buckets() - 1)) {
            std::hint::black_box(entry.refused());
        }
    }

    /// Sets `reading` without unpacking a [`State`], or returns `None` if that cannot be done. The inner value is the
    /// counter's index in `packed`, which a total or a new counter lacks.
    ///
    /// Returning the reading too would copy it, which costs a twentieth of a decision.
    #[inline]
    pub(super) fn read_packed(&self, counter: &Counter, now: Micros, reading: &mut Reading) -> Option<Option<usize>> {
        if counter.role != Role::Limit {
            return None;
        }
        let key = SplitKey::new(counter.key);
        if counter.limit.is_total() {
            let window = self.totals.get(key).map_or_else(Window::default, |(window, _)| window);
            *reading = Reading::Window(window.rolled(&counter.limit, counter.anchor, now));
            return Some(None);
        }
        self.prefetch(key);
        let Some(index) = self.packed.find_bucket_index(key.hash(), |entry| entry.key == key) else {
            *reading = self.read_new(counter, now)?;
            return Some(None);
        };
        let entry = self.packed.get_bucket(index).filter(|entry| self.limits.of(entry).0 == counter.limit)?;
        entry.read(counter, now, reading);
        Some(Some(index))
    }

    #[inline(never)]
    fn read_new(&self, counter: &Counter, now: Micros) -> Option<Reading> {
        let key = SplitKey::new(counter.key);
        let packs = !matches!(counter.limit.algorithm, Algorithm::SlidingLog | Algorithm::Concurrency);
        (packs && !counter.limit.is_closed() && self.large.find(key.hash(), |entry| entry.key == key).is_none())
            .then(|| State::new(counter.limit).read(counter, now))
    }

    /// Returns false, and changes nothing, if the reading has grown too large to pack.
    #[inline]
    pub(super) fn write_packed(&mut self, index: usize, counter: &Counter, reading: &Reading) -> bool {
        self.packed.get_bucket_mut(index).is_some_and(|entry| entry.write(counter.limit.algorithm, reading))
    }

    /// Stores a total's reading, which moves no other counter. Returns false for any other counter.
    #[inline]
    pub(super) fn write_total(&mut self, counter: &Counter, reading: &Reading) -> bool {
        let (true, Reading::Window(window)) = (counter.limit.is_total(), reading) else { return false };
        self.totals.put(SplitKey::new(counter.key), &counter.limit, window);
        true
    }

    /// Stores what came of [`read_packed`](Self::read_packed), wherever it now belongs.
    #[inline(never)]
    pub(super) fn put_reading(&mut self, counter: &Counter, reading: &Reading) {
        let shape = match *reading {
            Reading::Bucket(bucket) => Shape::Bucket(bucket, History::default()),
            Reading::Window(window) => Shape::Window(window),
            _ => unreachable!("only buckets and windows are packed"),
        };
        self.put_back(counter, State { limit: counter.limit, shape });
    }

    pub(super) fn mark_refused(&mut self, key: SplitKey) {
        if let Some(entry) = self.packed.find_mut(key.hash(), |entry| entry.key == key) {
            entry.mark_refused(true);
        } else if let Some(entry) = self.large.find_mut(key.hash(), |entry| entry.key == key) {
            entry.refused = true;
        }
    }

    pub(super) fn last_write(&self, counter: &Counter, now: Micros) -> Option<LastWrite> {
        let key = SplitKey::new(counter.key);
        let packed = || self.packed.find(key.hash(), |entry| entry.key == key).map(|it| it.unpack(&self.limits));
        match self.totals.state(key).or_else(packed) {
            Some(state) => LastWrite::of(&state, now),
            None => LastWrite::of(&*self.large.find(key.hash(), |entry| entry.key == key)?.state, now),
        }
    }

    /// Lends out a counter's state, which must come back through [`put_back`](Self::put_back).
    #[inline]
    pub(super) fn check_out(&mut self, counter: &Counter) -> State {
        let key = SplitKey::new(counter.key);
        if counter.limit.is_total() {
            return self.totals.state(key).unwrap_or_else(|| State::new(counter.limit));
        }
        if let Some(entry) = self.packed.find(key.hash(), |entry| entry.key == key) {
            return entry.unpack(&self.limits);
        }
        match self.large.find_mut(key.hash(), |entry| entry.key == key) {
            Some(entry) => {
                self.large_bytes -= bytes_of(&entry.state);
                let stand_in = Limit { algorithm: Algorithm::FixedWindow, ..counter.limit };
                std::mem::replace(&mut entry.state, State { limit: stand_in, shape: Shape::Window(Window::default()) })
            }
            None => State::new(counter.limit),
        }
    }

    #[inline]
    pub(super) fn put_back(&mut self, counter: &Counter, state: State) {
        let key = SplitKey::new(counter.key);
        if let Some(entry) = self.packed.find_mut(key.hash(), |entry| entry.key == key)
            && !counter.limit.is_total()
            && state.expires_at() > 0
            && let Some(mut packed) = Packed::new(key, &state, || {
                self.limits.index_of(&(state.limit, self.limits.of(entry).1), entry.limit_index())
            })
        {
            packed.mark_refused(entry.refused());
            *entry = packed;
        } else {
            self.place(counter, state);
        }
    }

    fn place(&mut self, counter: &Counter, state: State) {
        let key = SplitKey::new(counter.key);
        if let (true, Shape::Window(window)) = (counter.limit.is_total(), &state.shape) {
            return self.totals.put(key, &state.limit, window);
        }
        self.resized = true;
        if let Some(entry) = self.large.find_mut(key.hash(), |entry| entry.key == key) {
            self.large_bytes += bytes_of(&state);
            *entry.state = state;
            return;
        }
        let outgrown = self.packed.find_entry(key.hash(), |entry| entry.key == key);
        let outgrown = outgrown.ok().map(|entry| entry.remove().0);
        if state.expires_at() == 0 {
            return;
        }
        let refused = outgrown.is_some_and(|entry| entry.refused());
        let rule = outgrown.map_or_else(|| rule_of(counter), |entry| self.limits.of(&entry).1);
        self.added += 1;
        match Packed::new(key, &state, || self.limits.index_of(&(state.limit, rule), 0)) {
            Some(mut packed) => {
                packed.mark_refused(refused);
                self.packed.insert_unique(key.hash(), packed, |entry| entry.key.hash());
            }
            None => {
                self.large_bytes += bytes_of(&state);
                let entry = Large { key, state: Box::new(state), rule, refused };
                self.large.insert_unique(key.hash(), entry, |entry| entry.key.hash());
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.packed.len() + self.large.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.packed.allocation_size() + self.large.allocation_size() + self.large_bytes
    }

    /// By how many bytes the shard has grown since this was last called.
    #[inline]
    pub(super) fn growth(&mut self) -> isize {
        if !std::mem::take(&mut self.resized) {
            return 0;
        }
        let bytes = self.bytes();
        bytes as isize - std::mem::replace(&mut self.accounted, bytes) as isize
    }

    /// Drops the counters for which `keep` is false.
    fn retain(&mut self, mut keep: impl FnMut(&State) -> bool) {
        self.packed.retain(|entry| keep(&entry.unpack(&self.limits)));
        self.large.retain(|entry| {
            let kept = keep(&entry.state);
            self.large_bytes -= if kept { 0 } else { bytes_of(&entry.state) };
            kept
        });
        self.resized = true;
    }

    /// Shrinks the tables to hold `spare` times their keys.
    fn shrink(&mut self, spare: usize) {
        self.packed.shrink_to(self.packed.len() * spare, |entry| entry.key.hash());
        self.large.shrink_to(self.large.len() * spare, |entry| entry.key.hash());
    }

    /// Drops the counters that have recovered, if that is worth a pass over all of them.
    pub(super) fn sweep(&mut self, now: Micros) {
        if self.totals.sweep(now) {
            self.swept_at = self.swept_at.max(now);
        }
        if self.len() == 0 || (now < self.sweep_due && self.added * 4 < self.len()) {
            return;
        }
        let mut by_time_left = [0; 64];
        self.retain(|state| match state.expires_at().saturating_sub(now).checked_ilog2() {
            Some(magnitude) => {
                by_time_left[magnitude as usize] += 1;
                true
            }
            None => false,
        });
        self.shrink(2);
        if self.limits.is_full() {
            self.limits.keep_only(self.packed.iter_mut());
        }
        let mut seen = 0;
        let quartile = by_time_left.iter().position(|count| {
            seen += count;
            seen * 4 >= self.len()
        });
        (self.swept_at, self.sweep_due, self.added) = (self.swept_at.max(now), now + (2 << quartile.unwrap_or(0)), 0);
    }

    /// Whether a counter was just added, and a few more would make the table double.
    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        self.resized && self.is_nearly_full()
    }

    pub(super) fn is_nearly_full(&self) -> bool {
        self.packed.len() > SMALL_TABLE && self.packed.capacity() - self.packed.len() < SPARE_PLACES
    }

    /// Doubles a table that is nearly full, unless clearing the marks of removed counters makes room.
    pub(super) fn grow(&mut self) {
        self.packed.reserve(SPARE_PLACES, |entry| entry.key.hash());
        self.resized = true;
    }

    /// Every counter but the `spared`.
    fn candidates(&self, shard: u8, spared: &[Counter], now: Micros) -> impl Iterator<Item = Candidate<Place>> {
        let candidate = move |place, key, state: &State, rule, bytes, refused| {
            spared.iter().all(|counter| SplitKey::new(counter.key) != key).then(|| match state.expires_at() <= now {
                true => Candidate::expired(place, bytes),
                false => Candidate::live(place, rule, bytes, refused, state.fullness(now)),
            })
        };
        let packed_bytes = self.packed.allocation_size() / self.packed.len().max(1);
        let packed = self.packed.iter_buckets().filter_map(move |index| {
            let entry = self.packed.get_bucket(index)?;
            let (state, rule) = (entry.unpack(&self.limits), self.limits.of(entry).1);
            let place = Place { shard, is_packed: true, index: index as u32 };
            candidate(place, entry.key, &state, rule, packed_bytes, entry.refused())
        });
        packed.chain(self.large.iter_buckets().filter_map(move |index| {
            let Large { key, state, rule, refused } = self.large.get_bucket(index)?;
            let place = Place { shard, is_packed: false, index: index as u32 };
            candidate(place, *key, state, *rule, size_of::<Large>() + bytes_of(state), *refused)
        }))
    }

    fn remove(&mut self, Place { is_packed, index, .. }: Place) {
        if is_packed {
            let _ = self.packed.get_bucket_entry(index as usize).map(|entry| entry.remove());
        } else if let Ok(entry) = self.large.get_bucket_entry(index as usize) {
            self.large_bytes -= bytes_of(&entry.remove().0.state);
        }
    }

    /// A removed counter leaves a mark that still takes its place, and the table would double to be rid of those.
    fn compact(&mut self) {
        self.shrink(1);
        for entry in self.packed.drain().collect::<Vec<_>>() {
            self.packed.insert_unique(entry.key.hash(), entry, |entry| entry.key.hash());
        }
        self.resized = true;
    }
}

/// Where a counter is among some shards.
#[derive(Clone, Copy)]
struct Place {
    shard: u8,
    is_packed: bool,
    index: u32,
}

/// Drops the counters of these shards that matter least, other than the `spared`. Returns false if there are no others.
pub(super) fn evict(shards: &mut [&mut Shard], spared: &[Counter], now: Micros, dropped: &mut Dropped) -> bool {
    let mut candidates = Vec::with_capacity(shards.iter().map(|shard| shard.len()).sum());
    candidates.extend(shards.iter().zip(0..).flat_map(|(shard, number)| shard.candidates(number, spared, now)));
    let victims = choose(&mut candidates);
    drop(candidates);
    for victim in &victims {
        let shard = &mut shards[usize::from(victim.place.shard)];
        shard.remove(victim.place);
        if victim.is_live {
            dropped.add(victim.rule);
        } else {
            shard.swept_at = shard.swept_at.max(now);
        }
    }
    shards.iter_mut().for_each(|shard| shard.compact());
    !victims.is_empty()
}
