//! How much of the cap records may take.

use crate::store::interface::{RecordKind, StoreError};

/// The part of the cap that a record counts against. Counters make room for records, but no flood of records may take
/// it all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::store) enum Share {
    /// An operator's bans, overrides and grants. They are never evicted: past their share, a new one is refused.
    Operator = 0,
    /// What traffic creates, such as automatic bans. Past their share, those nearest to expiry go.
    Automatic = 1,
}

impl Share {
    /// `kind` is the number of a [`RecordKind`]. Nodes are few, so their records need no share. Entries are outside the cap.
    pub fn of(kind: u8) -> Option<Self> {
        match kind {
            _ if kind == RecordKind::Node as u8 || kind == RecordKind::Report as u8 => None,
            _ if kind == RecordKind::Entry as u8 => None,
            _ if [RecordKind::Ban, RecordKind::Override, RecordKind::Grant].iter().any(|it| *it as u8 == kind) => {
                Some(Self::Operator)
            }
            _ => Some(Self::Automatic),
        }
    }

    /// How much of the cap each share is.
    pub fn size(cap: u64) -> u64 {
        cap / 4
    }
}

/// How many kinds of record there are, apart from entries, which are kept by list.
pub(in crate::store) const RECORD_KINDS: u8 = 8;

/// The error for an operator's record that does not fit in its share.
pub(in crate::store) fn no_room() -> StoreError {
    let cause = "operators' bans, overrides and grants fill their quarter of `max_memory`, and none is evicted";
    StoreError(format!("{cause}: lift some, or raise `max_memory`"))
}
