//! The four shapes of counter. Each holds what was used, not what is left, so that use outlives a change of limit.

mod bucket;
mod history;
mod log;
mod slots;
mod window;

pub use bucket::Bucket;
pub use history::History;
pub use log::{Entries, Entry, HeapEntries, Log, LogReading};
pub use slots::{HeapHolders, Holders, Slots, SlotsReading};
pub use window::Window;

/// Adds a signed cost to a count, within its bounds.
#[inline]
fn add_cost(used: u64, cost: i64) -> u64 {
    used.saturating_add_signed(cost).min(crate::MAX_USE)
}
