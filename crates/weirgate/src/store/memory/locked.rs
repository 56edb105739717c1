//! Runs a plan on the shards that hold its counters.

use arrayvec::ArrayVec;
use parking_lot::MutexGuard;
use smallvec::SmallVec;
use weirgate_core::{Counter, Micros, Outcome, Plan, Reading, State};

use super::{Padded, SHARDS, packed::SplitKey, shard::Shard, shard_of};

/// The most counters of a plan that is decided without unpacking them.
const IN_PLACE: usize = 8;

pub(super) struct Locked<'a> {
    guards: ArrayVec<MutexGuard<'a, Shard>, SHARDS>,
    /// Where each shard's guard is.
    places: [u8; SHARDS],
}

impl<'a> Locked<'a> {
    #[inline]
    pub(super) fn none() -> Self {
        Self { guards: ArrayVec::new(), places: [0; SHARDS] }
    }

    /// Locks in the order of the shards, which rules out deadlock. Returns the time before which they must not go.
    #[inline]
    pub(super) fn acquire(&mut self, shards: &'a [Padded; SHARDS], counters: &[Counter]) -> Micros {
        let (mut wanted, mut swept_at) = (counters.iter().fold(0u64, |mask, it| mask | 1 << shard_of(it.key)), 0);
        while wanted != 0 {
            let index = wanted.trailing_zeros() as usize;
            let shard = shards[index].0.lock();
            (swept_at, self.places[index]) = (swept_at.max(shard.swept_at), self.guards.len() as u8);
            self.guards.push(shard);
            wanted &= wanted - 1;
        }
        swept_at
    }

    /// Unlocks the shards. Returns by how many bytes they have grown, and whether the table of one is about to.
    #[inline]
    pub(super) fn release(&mut self) -> (isize, bool) {
        let (mut growth, mut crowded) = (0, false);
        while let Some(mut shard) = self.guards.pop() {
            crowded |= shard.is_crowded();
            growth += shard.growth();
        }
        (growth, crowded)
    }

    #[inline]
    fn shard(&mut self, counter: &Counter) -> &mut Shard {
        &mut self.guards[usize::from(self.places[shard_of(counter.key)])]
    }

    /// The reading of a bucket or window is all of its state, so most plans need no [`State`] to be unpacked.
    #[inline]
    pub(super) fn run(&mut self, plan: &Plan, now: Micros, outcome: &mut Outcome) {
        let counters = plan.counters();
        if counters.len() > IN_PLACE {
            return self.run_on_states(plan, now, outcome);
        }
        let mut entries = ArrayVec::<_, IN_PLACE>::new();
        for (index, counter) in counters.iter().enumerate() {
            outcome.readings.push(Reading::Unknown);
            match self.shard(counter).read_packed(counter, now, &mut outcome.readings[index]) {
                Some(entry) => entries.push(entry),
                None => return self.run_on_states(plan, now, outcome),
            }
        }
        outcome.decide(plan, now);
        if plan.commit {
            // Placing a counter may move others, so from then on none is written by its index.
            let mut unmoved = true;
            for ((counter, entry), reading) in counters.iter().zip(&entries).zip(&outcome.readings) {
                let shard = self.shard(counter);
                let is_written = unmoved && entry.is_some_and(|entry| shard.write_packed(entry, counter, reading));
                if !is_written && !shard.write_total(counter, reading) {
                    shard.put_reading(counter, reading);
                    unmoved = false;
                }
            }
            if !outcome.admitted() {
                self.mark_refusals(plan, outcome);
            }
        }
    }

    #[inline(never)]
    fn run_on_states(&mut self, plan: &Plan, now: Micros, outcome: &mut Outcome) {
        let mut states = SmallVec::<[State; 4]>::new();
        for counter in plan.counters() {
            states.push(self.shard(counter).check_out(counter));
        }
        outcome.readings.clear();
        outcome.run(plan, &mut states, now);
        for (counter, state) in plan.counters().iter().zip(states.drain(..)) {
            self.shard(counter).put_back(counter, state);
        }
        if plan.commit && !outcome.admitted() {
            self.mark_refusals(plan, outcome);
        }
    }

    #[inline(never)]
    fn mark_refusals(&mut self, plan: &Plan, outcome: &Outcome) {
        outcome.refusing(plan).for_each(|charge| {
            let counter = &plan.counters()[charge.counter.index()];
            self.shard(counter).mark_refused(SplitKey::new(counter.key));
        });
    }
}
