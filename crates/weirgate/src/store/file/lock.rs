//! Locks that cost no system call, and outlive a holder that dies.
//!
//! A lock is the first word of a block. It holds the name of its holder, and a count of how often it has been released.
//! A name is a random number, and its process holds the operating system's lock on the file's byte of that number.
//! So a waiter can ask whether the holder lives, whatever PID namespace it is in. A lock is never taken from a live
//! holder: the waiter gives up.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::*},
    time::Duration,
};

use weirgate_core::{MILLISECOND, Micros};

use super::{
    fault::Fault,
    layout::{BlockId, GROWTH_LOCK, RECOVERY_LOCK, SHARD_BLOCKS},
    os,
    table::Table,
    undo,
};
use crate::{fork, key::random};

/// Few enough for the file offsets of a 32-bit system.
const NAME_BITS: u32 = 30;
const NAME_MASK: u64 = (1 << NAME_BITS) - 1;

/// The byte that a process locks while it opens the table. Those of the names follow it. Only on Windows does a
/// lock keep others from writing its bytes, so there they are past the end of any table.
const OPENING_BYTE: u64 = if cfg!(windows) { 1 << 48 } else { 0 };

/// A few microseconds, which is longer than a holder that is running needs.
const SPINS: u32 = 200;
const FIRST_PAUSE: Micros = 20;

/// How long one call may wait, for all its locks together.
pub(super) struct Wait {
    timeout: Micros,
    /// The clock is read only once a call has to wait.
    started_at: Cell<Option<Micros>>,
}

impl Wait {
    pub fn up_to(timeout: Micros) -> Self {
        Self { timeout, started_at: Cell::new(None) }
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_micros(self.timeout)
    }

    /// Sleeps for a part of the time waited so far, or fails if none is left.
    fn pause(&self, table: &Table) -> Result<(), Fault> {
        let now = table.system_clock.now();
        let started_at = self.started_at.get().unwrap_or(now);
        self.started_at.set(Some(started_at));
        let waited = now.saturating_sub(started_at);
        let left @ 1.. = self.timeout.saturating_sub(waited) else { return Err(Fault::Stalled) };
        #[expect(clippy::disallowed_methods, reason = "there is no portable way for another process to wake this one")]
        std::thread::sleep(Duration::from_micros((waited / 4).clamp(FIRST_PAUSE, MILLISECOND).min(left)));
        Ok(())
    }
}

/// Keeps other processes from opening the table while it lives. It does not keep out this process's other threads.
pub(super) struct Opening<'t>(&'t Table);

impl<'t> Opening<'t> {
    pub fn lock(table: &'t Table, wait: &Wait) -> Result<Self, Fault> {
        while !os::try_lock(&table.file, OPENING_BYTE)? {
            wait.pause(table)?;
        }
        Ok(Self(table))
    }

    /// Whether no other process is using the table. Then none can begin to until this is dropped.
    pub fn is_alone(&self) -> Result<bool, Fault> {
        Ok(!os::is_locked(&self.0.file, OPENING_BYTE + 1..OPENING_BYTE + 1 + NAME_MASK)?)
    }

    /// Makes this process a user of the table.
    pub fn join(&self) -> Result<Holder<'t>, Fault> {
        Ok(Holder::adopt(self.0, claim_name(self.0)?, 0))
    }
}

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        let _ = os::unlock(&self.0.file, OPENING_BYTE);
    }
}

fn claim_name(table: &Table) -> Result<u64, Fault> {
    loop {
        let name = random() & NAME_MASK;
        if name != 0 && os::try_lock(&table.file, OPENING_BYTE + name)? {
            return Ok(name);
        }
    }
}

/// This process, as one who takes a table's locks.
#[derive(Clone, Copy)]
pub(super) struct Holder<'t> {
    table: &'t Table,
    name: u64,
}

impl<'t> Holder<'t> {
    #[inline]
    pub fn of(table: &'t Table, wait: &Wait) -> Result<Self, Fault> {
        match table.holder.load(Acquire) {
            word if word >> NAME_BITS == u64::from(fork::generation()) => Ok(Self { table, name: word & NAME_MASK }),
            inherited => Self::after_fork(table, inherited, wait),
        }
    }

    #[cold]
    fn after_fork(table: &'t Table, inherited: u64, wait: &Wait) -> Result<Self, Fault> {
        let name = claim_name(table)?;
        // If the parent has ended, a process that opened the table before the name was claimed may be rebuilding it.
        while os::is_locked(&table.file, OPENING_BYTE..OPENING_BYTE + 1)? {
            wait.pause(table).inspect_err(|_| drop(os::unlock(&table.file, OPENING_BYTE + name)))?;
        }
        Ok(Self::adopt(table, name, inherited))
    }

    /// Of several threads that each claimed a name, the first decides the process's.
    fn adopt(table: &'t Table, name: u64, previous: u64) -> Self {
        let word = u64::from(fork::generation()) << NAME_BITS | name;
        let adopted = table.holder.compare_exchange(previous, word, AcqRel, Acquire).err().unwrap_or(word);
        Self { table, name: adopted & NAME_MASK }
    }

    /// Locks this process's byte again, in case other code in it has opened and closed the file, as a backup would.
    pub fn renew(self) -> Result<(), Fault> {
        Ok(os::try_lock(&self.table.file, OPENING_BYTE + self.name).map(drop)?)
    }

    #[inline]
    pub fn try_lock(self, lock: BlockId) -> bool {
        let word = word_of(self.table, lock);
        let seen = word.load(Relaxed);
        seen & NAME_MASK == 0 && word.compare_exchange(seen, seen | self.name, Acquire, Relaxed).is_ok()
    }

    /// Gives up where the holder seems not to be running.
    #[inline]
    pub fn spin_lock(self, lock: BlockId) -> bool {
        (0..SPINS).any(|_| {
            self.try_lock(lock) || {
                std::hint::spin_loop();
                false
            }
        })
    }

    pub fn lock(self, lock: BlockId, wait: &Wait) -> Result<(), Fault> {
        while !self.spin_lock(lock) {
            self.wait_for(lock, wait)?;
        }
        Ok(())
    }

    /// Waits a little for a lock that was found taken, or releases it if its holder is dead.
    ///
    /// Once a wait has run out, later ones fail at once until the lock changes hands.
    #[cold]
    pub fn wait_for(self, lock: BlockId, wait: &Wait) -> Result<(), Fault> {
        let (seen, stall) = (word_of(self.table, lock).load(Relaxed), &self.table.stalls[lock as usize]);
        match seen & NAME_MASK {
            0 => Ok(()),
            name if !self.is_alive(name)? => self.recover(lock, seen, wait),
            _ if stall.load(Relaxed) == seen => Err(Fault::Stalled),
            _ => wait.pause(self.table).inspect_err(|_| {
                if wait.timeout > 0 {
                    stall.store(seen, Relaxed);
                }
            }),
        }
    }

    fn is_alive(self, name: u64) -> Result<bool, Fault> {
        Ok(name == self.name || os::is_locked(&self.table.file, OPENING_BYTE + name..OPENING_BYTE + name + 1)?)
    }

    /// Undoes what a dead process had begun, and releases all its locks. They bear its name until then, so if this
    /// process dies too, the next waiter starts again.
    fn recover(self, lock: BlockId, seen: u64, wait: &Wait) -> Result<(), Fault> {
        let table = self.table;
        if lock == RECOVERY_LOCK {
            let _ = word_of(table, lock).compare_exchange(seen, released(seen), AcqRel, Relaxed);
            return Ok(());
        }
        self.lock(RECOVERY_LOCK, wait)?;
        let was_held = |lock: &BlockId| word_of(table, *lock).load(Acquire) & NAME_MASK == seen & NAME_MASK;
        for log in undo::all().filter(was_held) {
            undo::roll_back(table, log);
            unlock(table, log);
        }
        SHARD_BLOCKS.chain([GROWTH_LOCK]).filter(was_held).for_each(|lock| unlock(table, lock));
        unlock(table, RECOVERY_LOCK);
        Ok(())
    }

    /// Whether a lock that a wait ran out on is still with the same live holder.
    pub fn is_stalled(self) -> bool {
        self.table.stalls.iter().zip(0..).any(|(stall, lock)| {
            let seen = stall.load(Relaxed);
            seen != 0
                && seen == word_of(self.table, lock).load(Relaxed)
                && self.is_alive(seen & NAME_MASK).unwrap_or(true)
        })
    }
}

#[inline]
fn word_of(table: &Table, lock: BlockId) -> &AtomicU64 {
    &table.block(lock)[0]
}

fn released(word: u64) -> u64 {
    (word | NAME_MASK).wrapping_add(1)
}

#[inline]
pub(super) fn unlock(table: &Table, lock: BlockId) {
    let word = word_of(table, lock);
    word.store(released(word.load(Relaxed)), Release);
}
