//! Closes the limiters that are still open when the process exits, such as those in statics.

use std::{
    sync::{Arc, Weak, mpsc},
    time::Duration,
};

use parking_lot::Mutex;
use weirgate_core::MILLISECOND;

use crate::{fork::PerProcess, store::CLOSE_TIMEOUT, weak_list::WeakList};

/// A store's runtime, which has work to finish before the process ends.
pub(super) trait Close: Send + Sync {
    fn close(&self);

    /// Closes all but the slots of running requests.
    fn leave(&self);
}

/// A forked child closes only what it has opened.
static OPEN: PerProcess<Mutex<WeakList<dyn Close>>> = PerProcess::new();

fn with_open<T>(work: impl FnOnce(&mut WeakList<dyn Close>) -> T) -> T {
    OPEN.get_or_init(Mutex::default, |open| work(&mut open.lock()))
}

pub(super) fn close_at_exit(item: Weak<dyn Close>) {
    with_open(|open| open.push(item));
    #[cfg(unix)]
    #[allow(unsafe_code, reason = "the standard library has no exit handlers")]
    {
        use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

        unsafe extern "C" {
            safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
        }
        extern "C" fn at_exit() {
            close_all();
        }
        static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
        if !IS_REGISTERED.swap(true, Relaxed) {
            atexit(at_exit);
        }
    }
}

/// Does what [`Limiter::close`](crate::Limiter::close) does, for every limiter of this process at once.
///
/// On Unix this is called when `main` returns, and by [`std::process::exit`].
pub fn close_all() {
    close_together(with_open(std::mem::take).alive(), |item| item.close());
}

/// Like [`close_all`], for a process that is about to finish its requests: those keep their slots.
pub fn leave_all() {
    close_together(with_open(|open| open.alive()), |item| item.leave());
}

/// Each closes on a thread of its own. So the wait is bounded whatever they meet, and they do not need the caller's
/// thread-local values, which an exiting thread has already lost.
pub(super) fn close_together(items: impl IntoIterator<Item = Arc<dyn Close>>, close: fn(&dyn Close)) {
    let (running, all_done) = mpsc::channel::<()>();
    for item in items {
        let running = running.clone();
        let _ = std::thread::Builder::new().name("weirgate-close".into()).spawn(move || {
            close(&*item);
            drop(running);
        });
    }
    drop(running);
    // A store gives up first, and logs why.
    let _ = all_done.recv_timeout(Duration::from_micros(CLOSE_TIMEOUT + 100 * MILLISECOND));
}
