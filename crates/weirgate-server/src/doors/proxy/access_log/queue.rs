//! The lines that wait to be written, in bounded memory.

use std::io;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;

/// About 20,000 lines. The writer may hold as much again.
const MAX_BYTES: usize = 4 << 20;
/// The writer is woken by this much, or else by the time, so that most requests cost no system call.
const BATCH_BYTES: usize = 64 << 10;
const BATCH_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    has_work: Condvar,
    is_written: Condvar,
    pub dropped: Counter,
}

#[derive(Default)]
struct State {
    text: Vec<u8>,
    /// The lines in `text`, and those that the writer holds.
    unwritten: u64,
    must_reopen: bool,
    unreported: u64,
    error: Option<io::Error>,
}

impl Queue {
    /// Drops the line if there is no room.
    pub fn push(&self, line: &[u8]) {
        let mut state = self.state.lock();
        if state.text.len() + line.len() > MAX_BYTES {
            return self.count_dropped(&mut state, 1);
        }
        state.text.extend_from_slice(line);
        state.unwritten += 1;
        if state.text.len() >= BATCH_BYTES {
            self.has_work.notify_one();
        }
    }

    pub fn ask_to_reopen(&self) {
        self.state.lock().must_reopen = true;
        self.has_work.notify_one();
    }

    /// Replaces `batch` with the next lines, which may be none. Returns whether to reopen the file first.
    pub fn take(&self, batch: &mut Vec<u8>) -> bool {
        let mut state = self.state.lock();
        if state.text.len() < BATCH_BYTES && !state.must_reopen {
            self.has_work.wait_for(&mut state, BATCH_INTERVAL);
        }
        batch.clear();
        std::mem::swap(batch, &mut state.text);
        std::mem::take(&mut state.must_reopen)
    }

    /// Records what became of lines that were taken.
    pub fn finish(&self, lines: u64, outcome: io::Result<()>) {
        let mut state = self.state.lock();
        state.unwritten = state.unwritten.saturating_sub(lines);
        if let Err(error) = outcome {
            state.error = Some(error);
            self.count_dropped(&mut state, lines);
        }
        self.is_written.notify_one();
    }

    /// Waits for every line to be written. Those that are left after `timeout` count as dropped.
    pub fn close(&self, timeout: Duration) {
        let mut state = self.state.lock();
        self.has_work.notify_one();
        self.is_written.wait_while_for(&mut state, |state| state.unwritten > 0, timeout);
        let left = std::mem::take(&mut state.unwritten);
        self.count_dropped(&mut state, left);
    }

    /// The lines dropped since the last call, and the last error if one was the cause.
    pub fn take_unreported(&self) -> (u64, Option<io::Error>) {
        let mut state = self.state.lock();
        (std::mem::take(&mut state.unreported), state.error.take())
    }

    fn count_dropped(&self, state: &mut State, lines: u64) {
        state.unreported += lines;
        self.dropped.inc_by(lines);
    }
}
