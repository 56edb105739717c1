//! The memory stores that engines share, and what an application's tests can do to them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use weirgate::fork::PerProcess;
use weirgate::{Builder, Clock, Limiter, StoreRuntime};

use crate::error::Error;

/// A set of memory stores with one clock. Their counts outlive an engine, as they would in any other store.
pub struct Memory {
    /// How many times [`forget`](Self::forget) has been called.
    resets: AtomicU32,
    clock: ArcSwap<Clock>,
    /// By their settings.
    stores: PerProcess<Mutex<HashMap<String, Arc<StoreRuntime>>>>,
    /// Whether an engine has been started in memory, and whether one has been started on another store.
    is_used: AtomicBool,
    is_bypassed: AtomicBool,
}

/// [`Memory::forget`] for the process's memory stores.
pub fn forget_memory() {
    Memory::of_process().forget();
}

/// [`Memory::advance_clock`] for the process's memory stores.
pub fn advance_clock(by: Duration) -> Result<(), Error> {
    Memory::of_process().advance_clock(by)
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            resets: AtomicU32::new(0),
            clock: ArcSwap::from_pointee(Clock::adjustable()),
            stores: PerProcess::new(),
            is_used: AtomicBool::new(false),
            is_bypassed: AtomicBool::new(false),
        }
    }
}

impl Memory {
    /// The set that engines use unless their [`Setup`](crate::Setup) names another.
    pub fn of_process() -> Arc<Self> {
        static MEMORY: LazyLock<Arc<Memory>> = LazyLock::new(Arc::default);
        MEMORY.clone()
    }

    /// Gives every engine an empty store, and puts the clock back to the true time.
    pub fn forget(&self) {
        self.with_stores(|stores| {
            stores.clear();
            self.clock.store(Arc::new(Clock::adjustable()));
            self.resets.fetch_add(1, Relaxed);
        });
    }

    /// Moves the clock forward. It fails if the engines are all on stores that keep their own time.
    pub fn advance_clock(&self, by: Duration) -> Result<(), Error> {
        if self.is_bypassed.load(Relaxed) && !self.is_used.load(Relaxed) {
            return Err(Error::Input(
                "only the clock of a memory store can be moved, and no limit uses one: set WEIRGATE_TESTING=memory"
                    .into(),
            ));
        }
        self.clock.load().advance(by);
        Ok(())
    }

    #[inline]
    pub(crate) fn resets(&self) -> u32 {
        self.resets.load(Relaxed)
    }

    pub(crate) fn note_other_store(&self) {
        self.is_bypassed.store(true, Relaxed);
    }

    /// Builds a limiter on the store with these settings.
    pub(crate) fn build(&self, builder: Builder, settings: &str) -> Result<Limiter, Error> {
        self.is_used.store(true, Relaxed);
        self.with_stores(|stores| {
            let builder = builder.clock(Clock::clone(&self.clock.load()));
            if let Some(runtime) = stores.get(settings) {
                return Ok(builder.runtime(runtime.clone()).build()?);
            }
            let limiter = builder.build()?;
            stores.insert(settings.to_owned(), limiter.runtime().clone());
            Ok(limiter)
        })
    }

    fn with_stores<R>(&self, work: impl FnOnce(&mut HashMap<String, Arc<StoreRuntime>>) -> R) -> R {
        self.stores.get_or_init(Mutex::default, |stores| work(&mut stores.lock()))
    }
}

impl std::fmt::Debug for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Memory").finish_non_exhaustive()
    }
}
