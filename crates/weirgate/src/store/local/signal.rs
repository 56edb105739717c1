//! Wakes the threads that wait for the ledger's calls, or for its next report.

use std::{sync::Arc, task::Wake, time::Duration};

use parking_lot::{Condvar, Mutex};
use weirgate_core::Micros;

#[derive(Default)]
pub(super) struct Signal {
    count: Mutex<u64>,
    raised: Condvar,
}

impl Signal {
    pub fn raise(&self) {
        *self.count.lock() += 1;
        self.raised.notify_all();
    }

    /// Calls `step` until it returns `None`. After each call it waits for the signal, but no longer than `step` said.
    pub fn repeat(&self, mut step: impl FnMut() -> Option<Micros>) {
        loop {
            let before = *self.count.lock();
            let Some(wait) = step() else { return };
            self.raised.wait_while_for(&mut self.count.lock(), |count| *count == before, Duration::from_micros(wait));
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}
