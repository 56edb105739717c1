//! What a store at its cap gives up. The memory store and the file store both follow it.

mod choice;
mod log;
mod share;

#[cfg(feature = "file")]
pub(super) use self::choice::UNKNOWN_RULE;
pub(super) use self::{
    choice::{Candidate, choose, rule_of},
    log::{Dropped, EvictionLog},
    share::{RECORD_KINDS, Share, no_room},
};
