//! Follows a folder's table when the file is deleted, replaced or damaged under running processes.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use arc_swap::{ArcSwap, Guard};
use weirgate_core::{Micros, SECOND};

use super::{
    fault::Fault,
    layout::Condition,
    lock::Wait,
    open::{close_unused, open, set_aside},
    table::Table,
    transfer::carry_all,
};

/// How long start-up waits for another process that is checking or migrating the file.
const OPENING_TIMEOUT: Micros = 120 * SECOND;

pub(super) struct Tables {
    pub current: Arc<Table>,
    /// The table that it replaced, until everything has been carried over.
    pub previous: Option<Arc<Table>>,
}

pub(super) struct Folder {
    path: PathBuf,
    tables: ArcSwap<Tables>,
    /// Whether this process has failed to open the file that is now at the path, and so goes on with the old one.
    is_left_behind: AtomicBool,
    /// Last, so that it is dropped after `tables`.
    _closer: Closer,
}

struct Closer;

impl Drop for Closer {
    fn drop(&mut self) {
        close_unused(&Wait::up_to(SECOND));
    }
}

impl Folder {
    pub fn open(path: &Path, cap: u64) -> Result<Self, Fault> {
        let current = open(path, &Wait::up_to(OPENING_TIMEOUT))?;
        current.raise_cap(cap);
        Ok(Self {
            path: current.path.parent().expect("a table is in a folder").into(),
            tables: ArcSwap::from_pointee(Tables { current, previous: None }),
            is_left_behind: AtomicBool::new(false),
            _closer: Closer,
        })
    }

    #[inline]
    pub fn tables(&self) -> Guard<Arc<Tables>> {
        self.tables.load()
    }

    /// Whether another process has moved on from `table`, and this one should [`follow`](Self::follow).
    #[inline]
    pub fn should_leave(&self, table: &Table) -> bool {
        table.condition() == Condition::Replaced && !self.is_left_behind.load(Relaxed)
    }

    /// Moves on to the file that is now at the path.
    #[cold]
    pub fn follow(&self, tables: &Arc<Tables>, wait: &Wait) {
        let old = &tables.current;
        let new = match open(&self.path, wait) {
            Ok(new) if Arc::ptr_eq(&new, old) => return self.is_left_behind.store(true, Relaxed),
            Ok(new) => new,
            Err(fault) => {
                if !self.is_left_behind.swap(true, Relaxed) {
                    tracing::error!(
                        "{} was deleted or replaced, and cannot be opened again: {fault}. Until it can, this process \
                         counts apart from any that start later",
                        old.path.display()
                    );
                }
                return;
            }
        };
        new.raise_cap(old.cap());
        old.set_condition(Condition::Replaced);
        let replaced =
            self.tables.compare_and_swap(tables, Arc::new(Tables { current: new, previous: Some(old.clone()) }));
        self.is_left_behind.store(false, Relaxed);
        if Arc::ptr_eq(&replaced, tables) {
            tracing::warn!(
                "{} was deleted or replaced while in use. This process now uses the new file and carries its counts \
                 there, so all processes count together again",
                old.path.display()
            );
        }
    }

    /// Looks whether the file is still at its path, and finishes any move to a new one.
    pub fn check(&self, now: Micros, timeout: Micros) -> Result<(), Fault> {
        let (tables, wait) = (self.tables.load_full(), Wait::up_to(timeout));
        if tables.current.condition() == Condition::Damaged {
            set_aside(&tables.current, &wait)?;
        }
        if !tables.current.is_at_its_path() || tables.current.condition() == Condition::Replaced {
            self.follow(&tables, &wait);
        }
        drop(tables);
        let tables = self.tables.load_full();
        let Some(previous) = &tables.previous else { return Ok(()) };
        if let lost @ 1.. = carry_all(previous, &tables.current, now, timeout)? {
            tracing::error!("{lost} counters or records in {} were damaged, and are lost", self.path.display());
        }
        self.tables.compare_and_swap(&tables, Arc::new(Tables { current: tables.current.clone(), previous: None }));
        drop(tables);
        close_unused(&wait);
        Ok(())
    }
}
