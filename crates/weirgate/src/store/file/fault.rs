//! Why a call to the file store failed.

use std::io;

use super::layout::FORMAT;
use crate::store::health::other_format;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Io(io::Error),
    #[error("the disk is full ({0})")]
    DiskFull(io::Error),
    #[error("a process that is stopped, or gets no CPU, holds one of its locks")]
    Stalled,
    #[error("a row is damaged")]
    Damaged,
    #[error("{}", other_format(*.0, FORMAT))]
    OtherFormat(u32),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::DiskFull(error),
            _ => Self::Io(error),
        }
    }
}
