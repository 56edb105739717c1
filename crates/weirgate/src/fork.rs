//! Tells a forked child from its parent. Threads, file locks and connections do not survive a fork, and servers such as
//! gunicorn fork after the application has made its limiters.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arc_swap::ArcSwapOption;

/// 0 until the first call of [`generation`].
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A number, never 0, that is higher in a forked child than in its parent. Unlike the process id, it costs no system
/// call.
#[inline]
pub fn generation() -> u32 {
    match GENERATION.load(Relaxed) {
        0 => count_forks(),
        generation => generation,
    }
}

/// Threads that race here each add a handler, which is harmless. A lock could be inherited while it is held.
#[cold]
fn count_forks() -> u32 {
    #[cfg(unix)]
    #[allow(unsafe_code, reason = "the standard library has no fork handlers")]
    {
        type Handler = Option<extern "C" fn()>;
        unsafe extern "C" {
            safe fn pthread_atfork(before: Handler, in_parent: Handler, in_child: Handler) -> std::ffi::c_int;
        }
        // One atomic addition is safe between fork and exec, and no runtime unloads its native modules.
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Relaxed);
        }
        assert_eq!(pthread_atfork(None, None, Some(in_child)), 0, "no memory for a fork handler");
    }
    GENERATION.fetch_max(1, Relaxed).max(1)
}

/// A value that only the process that made it drops. In a child, dropping it would join threads that do not exist, and
/// close what the parent still uses.
pub struct ProcessOwned<T> {
    generation: u32,
    value: Option<T>,
}

impl<T> ProcessOwned<T> {
    /// Marks `value` as made by this process.
    pub fn new(value: T) -> Self {
        Self { generation: generation(), value: Some(value) }
    }

    /// Whether this process got the value from its parent.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.generation != generation()
    }
}

impl<T> std::ops::Deref for ProcessOwned<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.as_ref().expect("only `drop` takes the value")
    }
}

impl<T> Drop for ProcessOwned<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}

/// A value that is made on first use, and made again in each forked child.
pub struct PerProcess<T>(ArcSwapOption<ProcessOwned<T>>);

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> PerProcess<T> {
    /// Holds no value yet.
    pub const fn new() -> Self {
        Self(ArcSwapOption::const_empty())
    }

    /// Calls `work` with this process's value. If there is none, `make` makes it, and sees the parent's.
    ///
    /// It takes no lock, which a fork could leave held for ever. So threads that race may each `make`; one value wins.
    #[inline]
    pub fn with<R, E>(&self, make: impl Fn(Option<&T>) -> Result<T, E>, work: impl FnOnce(&T) -> R) -> Result<R, E> {
        self.with_current(|_| true, make, work)
    }

    /// [`with`](Self::with), for a value that cannot fail to be made and takes nothing from the parent's.
    #[inline]
    pub fn get_or_init<R>(&self, make: impl Fn() -> T, work: impl FnOnce(&T) -> R) -> R {
        let Ok(result) = self.with(|_| Ok::<_, std::convert::Infallible>(make()), work);
        result
    }

    /// [`with`](Self::with), which also replaces a value that is no longer current.
    #[inline]
    pub fn with_current<R, E>(
        &self,
        is_current: impl Fn(&T) -> bool,
        make: impl Fn(Option<&T>) -> Result<T, E>,
        work: impl FnOnce(&T) -> R,
    ) -> Result<R, E> {
        loop {
            let slot = self.0.load();
            match slot.as_deref() {
                Some(value) if !value.is_inherited() && is_current(value) => return Ok(work(value)),
                old => {
                    let new = ProcessOwned::new(make(old.map(|old| &**old))?);
                    self.0.compare_and_swap(&slot, Some(Arc::new(new)));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_makes_its_own_value_and_never_drops_its_parents() {
        let parents = Arc::new(1);
        let inherited = ProcessOwned { generation: generation() - 1, value: Some(parents.clone()) };
        let slot = PerProcess(ArcSwapOption::from_pointee(inherited));
        let next = |old: Option<&Arc<i32>>| old.map(|old| Arc::new(**old + 1)).ok_or(());
        let value = || slot.with(next, |value| **value);
        assert_eq!([value(), value()], [Ok(2), Ok(2)]);
        assert_eq!(Arc::strong_count(&parents), 2);
    }
}
