//! Waiting for another process.

use std::time::{Duration, Instant};

/// How long a test waits for something that should take milliseconds: long enough for a heavily loaded machine.
pub const WAIT_LIMIT: Duration = Duration::from_secs(60);

/// Polls until `probe` gives a value, or `WAIT_LIMIT` runs out.
#[expect(clippy::disallowed_methods, reason = "other processes run on the real clock")]
fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < WAIT_LIMIT {
        if let Some(found) = probe() {
            return Some(found);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    None
}

/// Blocks until `probe` gives a value, and returns it. `what` completes "timed out waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(probe) {
        Some(found) => found,
        None => panic!("timed out waiting for {what}"),
    }
}

/// Blocks until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
