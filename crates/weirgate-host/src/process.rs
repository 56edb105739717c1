//! What belongs to one process: its threads, its open stores and its log.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Once};

use arc_swap::ArcSwapOption;
use tracing::level_filters::LevelFilter;

use crate::Error;

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Differs between a parent and its child. Reading it is far cheaper than asking for the process id.
#[inline]
fn forks() -> u32 {
    FORKS.load(Ordering::Relaxed)
}

/// A value that only the process that made it may drop. In a child, that would join threads that do not exist, and
/// close or free what the parent still uses.
pub(crate) struct Owned<T> {
    forks: u32,
    value: Option<T>,
}

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self { forks: forks(), value: Some(value) }
    }

    #[inline]
    pub fn is_ours(&self) -> bool {
        self.forks == forks()
    }

    #[inline]
    pub fn get(&self) -> &T {
        self.value.as_ref().expect("only `drop` takes the value")
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.is_ours() {
            std::mem::forget(self.value.take());
        }
    }
}

/// A value that a forked child must make again, because threads, file locks and connections do not survive a fork.
pub(crate) struct PerProcess<T>(ArcSwapOption<Owned<T>>);

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(ArcSwapOption::const_empty())
    }

    /// Takes no lock, which a fork could leave held for ever. Threads that race may each `make`; one value wins.
    /// `make` sees the parent's value, if there is one.
    #[inline]
    pub fn with<R>(
        &self,
        make: impl Fn(Option<&T>) -> Result<T, Error>,
        work: impl FnOnce(&T) -> R,
    ) -> Result<R, Error> {
        self.with_current(|_| true, make, work)
    }

    /// [`with`](Self::with), which also replaces a value that is no longer current.
    #[inline]
    pub fn with_current<R>(
        &self,
        is_current: impl Fn(&T) -> bool,
        make: impl Fn(Option<&T>) -> Result<T, Error>,
        work: impl FnOnce(&T) -> R,
    ) -> Result<R, Error> {
        loop {
            let slot = self.0.load();
            match slot.as_deref() {
                Some(made) if made.is_ours() && is_current(made.get()) => return Ok(work(made.get())),
                old => drop(self.0.compare_and_swap(&slot, Some(Arc::new(Owned::new(make(old.map(Owned::get))?))))),
            }
        }
    }
}

/// Starts to notice forks, and sends the library's log to standard error.
pub(crate) fn prepare() -> Result<(), Error> {
    static ONCE: Once = Once::new();
    let level = match std::env::var("WEIRGATE_LOG").ok().filter(|level| !level.is_empty()) {
        None => LevelFilter::INFO,
        Some(level) => level.parse().map_err(|error| Error::Option(format!("WEIRGATE_LOG: {error}")))?,
    };
    ONCE.call_once(|| {
        #[cfg(unix)]
        count_forks();
        // Fails only if a Rust application that embeds a binding has a subscriber already, which is then used.
        let _ =
            tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).with_max_level(level).try_init();
    });
    Ok(())
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn count_forks() {
    type Hook = Option<extern "C" fn()>;
    unsafe extern "C" {
        safe fn pthread_atfork(before: Hook, in_parent: Hook, in_child: Hook) -> std::ffi::c_int;
    }
    // One atomic addition is safe between fork and exec, and no runtime unloads its native modules.
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    assert_eq!(pthread_atfork(None, None, Some(in_child)), 0, "no memory for a fork handler");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_makes_its_own_value_and_never_drops_its_parents() {
        let (slot, parents) = (PerProcess::new(), Arc::new(1));
        let next = |old: Option<&Arc<i32>>| Ok(old.map_or_else(|| parents.clone(), |old| Arc::new(**old + 1)));
        let value = || slot.with(next, |value| **value);
        assert_eq!([value(), value()], [Ok(1), Ok(1)]);
        FORKS.fetch_add(1, Ordering::Relaxed);
        assert_eq!([value(), value()], [Ok(2), Ok(2)]);
        assert_eq!(Arc::strong_count(&parents), 2);
    }
}
