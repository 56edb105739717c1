//! The counters behind one lock.

use hashbrown::HashTable;
use weirgate_core::{
    Algorithm, Counter, Limit, Micros, Reading, Role, Shape, State,
    shape::{History, Window},
};

use super::packed::{Limits, Packed, Slot};

/// What the allocator adds to the blocks of one large counter.
const ALLOCATOR_BYTES: usize = 48;

/// A log, a set of slots, or a bucket or window that does not fit in a [`Packed`].
struct Large {
    slot: Slot,
    state: Box<State>,
    refused: bool,
}

fn weight(state: &State) -> usize {
    size_of::<State>() + ALLOCATOR_BYTES + state.heap_bytes()
}

#[derive(Default)]
pub(super) struct Shard {
    pub packed: HashTable<Packed>,
    /// The time of the last sweep. Counters that it dropped are gone, so the shard's time never goes back before it.
    pub swept_at: Micros,
    large: HashTable<Large>,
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
    pub(super) fn warm(&self, slot: Slot) {
        if let Some(entry) = self.packed.get_bucket(slot.hash() as usize & (self.packed.num_buckets() - 1)) {
            std::hint::black_box(entry.refused());
        }
    }

    /// Reads a bucket or window that is packed under this very limit, with its index; or one that is new, with none.
    #[inline]
    pub(super) fn read_packed(&self, counter: &Counter, now: Micros) -> Option<(Option<usize>, Reading)> {
        if counter.role != Role::Limit {
            return None;
        }
        let slot = Slot::new(counter.key);
        self.warm(slot);
        let Some(index) = self.packed.find_bucket_index(slot.hash(), |entry| entry.slot == slot) else {
            return self.read_new(counter, now).map(|reading| (None, reading));
        };
        let entry = self.packed.get_bucket(index).filter(|entry| *self.limits.of(entry) == counter.limit)?;
        Some((Some(index), entry.read(counter, now)))
    }

    #[inline(never)]
    fn read_new(&self, counter: &Counter, now: Micros) -> Option<Reading> {
        let slot = Slot::new(counter.key);
        let packs = !matches!(counter.limit.algorithm, Algorithm::SlidingLog | Algorithm::Concurrency);
        (packs && !counter.limit.is_closed() && self.large.find(slot.hash(), |entry| entry.slot == slot).is_none())
            .then(|| State::new(counter.limit).read(counter, now))
    }

    /// Returns false, and changes nothing, if the reading has grown too large to pack.
    #[inline]
    pub(super) fn write_packed(&mut self, index: usize, counter: &Counter, reading: &Reading) -> bool {
        self.packed.get_bucket_mut(index).is_some_and(|entry| entry.write(counter.limit.algorithm, reading))
    }

    /// Stores what came of [`read_packed`](Self::read_packed), wherever it now belongs.
    #[inline(never)]
    pub(super) fn put_reading(&mut self, counter: &Counter, reading: &Reading) {
        let shape = match *reading {
            Reading::Bucket(bucket) => Shape::Bucket(bucket, History::default()),
            Reading::Window(window) => Shape::Window(window),
            _ => unreachable!("only buckets and windows are packed"),
        };
        self.put_back(counter.key, State { limit: counter.limit, shape });
    }

    pub(super) fn mark_refused(&mut self, slot: Slot) {
        if let Some(entry) = self.packed.find_mut(slot.hash(), |entry| entry.slot == slot) {
            entry.mark_refused(true);
        } else if let Some(entry) = self.large.find_mut(slot.hash(), |entry| entry.slot == slot) {
            entry.refused = true;
        }
    }

    /// Lends out a counter's state, which must come back through [`put_back`](Self::put_back).
    #[inline]
    pub(super) fn check_out(&mut self, counter: &Counter) -> State {
        let slot = Slot::new(counter.key);
        if let Some(entry) = self.packed.find(slot.hash(), |entry| entry.slot == slot) {
            return entry.unpack(&self.limits);
        }
        match self.large.find_mut(slot.hash(), |entry| entry.slot == slot) {
            Some(entry) => {
                self.large_bytes -= weight(&entry.state);
                let stand_in = Limit { algorithm: Algorithm::FixedWindow, ..counter.limit };
                std::mem::replace(&mut entry.state, State { limit: stand_in, shape: Shape::Window(Window::default()) })
            }
            None => State::new(counter.limit),
        }
    }

    #[inline]
    pub(super) fn put_back(&mut self, key: u128, state: State) {
        let slot = Slot::new(key);
        if let Some(entry) = self.packed.find_mut(slot.hash(), |entry| entry.slot == slot)
            && state.expires_at() > 0
            && let Some(mut packed) =
                Packed::new(slot, &state, || self.limits.index_of(&state.limit, entry.limit_index()))
        {
            packed.mark_refused(entry.refused());
            *entry = packed;
        } else {
            self.place(slot, state);
        }
    }

    fn place(&mut self, slot: Slot, state: State) {
        self.resized = true;
        if let Some(entry) = self.large.find_mut(slot.hash(), |entry| entry.slot == slot) {
            self.large_bytes += weight(&state);
            *entry.state = state;
            return;
        }
        let outgrown = self.packed.find_entry(slot.hash(), |entry| entry.slot == slot);
        let refused = outgrown.is_ok_and(|entry| entry.remove().0.refused());
        if state.expires_at() == 0 {
            return;
        }
        self.added += 1;
        match Packed::new(slot, &state, || self.limits.index_of(&state.limit, 0)) {
            Some(mut packed) => {
                packed.mark_refused(refused);
                self.packed.insert_unique(slot.hash(), packed, |entry| entry.slot.hash());
            }
            None => {
                self.large_bytes += weight(&state);
                let entry = Large { slot, state: Box::new(state), refused };
                self.large.insert_unique(slot.hash(), entry, |entry| entry.slot.hash());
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

    /// Drops the counters for which `keep(key, state, refused)` is false.
    fn retain(&mut self, mut keep: impl FnMut(Slot, &State, bool) -> bool) {
        self.packed.retain(|entry| keep(entry.slot, &entry.unpack(&self.limits), entry.refused()));
        self.large.retain(|entry| {
            let kept = keep(entry.slot, &entry.state, entry.refused);
            self.large_bytes -= if kept { 0 } else { weight(&entry.state) };
            kept
        });
        self.resized = true;
    }

    /// Shrinks the tables to hold `spare` times their keys.
    fn shrink(&mut self, spare: usize) {
        self.packed.shrink_to(self.packed.len() * spare, |entry| entry.slot.hash());
        self.large.shrink_to(self.large.len() * spare, |entry| entry.slot.hash());
    }

    /// Drops the counters that have recovered, if that is worth a pass over all of them.
    pub(super) fn sweep(&mut self, now: Micros) {
        if self.len() == 0 || (now < self.sweep_due && self.added * 4 < self.len()) {
            return;
        }
        let mut by_time_left = [0; 64];
        self.retain(|_, state, _| match state.expires_at().saturating_sub(now).checked_ilog2() {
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

    /// Drops the quarter of the counters that matter least, other than the `spared`, and returns how many that was.
    ///
    /// Those that were never refused go first, starting with the emptiest. Refused ones go only if `refused_too`.
    pub(super) fn evict(&mut self, refused_too: bool, spared: &[Counter], now: Micros) -> usize {
        let before = self.len();
        let unrefused = self.packed.iter().filter(|entry| !entry.refused()).count()
            + self.large.iter().filter(|entry| !entry.refused).count();
        // Dropping a sliver each time would make every new key pay for a pass over the shard.
        if !refused_too && unrefused * 32 < before {
            return 0;
        }
        let rank = |slot: Slot, state: &State, refused: bool| {
            let eligible = (refused_too || !refused) && spared.iter().all(|counter| Slot::new(counter.key) != slot);
            // The bits of a positive float sort as its value does.
            eligible.then(|| u32::from(refused) << 31 | state.fullness(now).to_bits())
        };
        let packed =
            self.packed.iter().filter_map(|entry| rank(entry.slot, &entry.unpack(&self.limits), entry.refused()));
        let large = self.large.iter().filter_map(|entry| rank(entry.slot, &entry.state, entry.refused));
        let mut ranks: Vec<u32> = packed.chain(large).collect();
        let Some(last) = before.div_ceil(4).min(ranks.len()).checked_sub(1) else { return 0 };
        let (lower, &mut cut, _) = ranks.select_nth_unstable(last);
        let mut ties = 1 + lower.iter().filter(|&&rank| rank == cut).count();
        self.retain(|slot, state, refused| match rank(slot, state, refused) {
            Some(rank) if rank == cut && ties > 0 => {
                ties -= 1;
                false
            }
            rank => rank.is_none_or(|rank| rank >= cut),
        });
        self.shrink(1);
        before - self.len()
    }
}
