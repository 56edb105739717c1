//! Counters in an LMDB file, shared by the processes of one host.
//!
//! Each call is one write transaction, so LMDB's lock makes it atomic across processes, and a process that dies leaves
//! the last commit, or frame of the journal, in place.

mod counters;
mod default_folder;
mod environment;
mod journal;
mod log;
mod records;
mod slots;
mod sweep;
mod table;
mod verify;

use std::path::Path;

use weirgate_core::{Counter, Micros, Outcome, Plan, Reading, SECOND};

pub(super) use self::default_folder::default_folder;
use self::{
    environment::Folder,
    table::{Fault, Space, Table},
};
use super::{DEFAULT_MAX_MEMORY, Listing, RecordKind, Store, StoreError, StoreReply, StoreStatus, health::Health};
use crate::{Reply, clock::Clock, key::KeyHasher};

/// Each row of the journal may make the next commit copy a page, which takes time under the lock and room in the file.
const CAP_FOR_A_JOURNALLED_ROW: u64 = 128 << 10;

/// The store for the processes of one host. Its counts survive a restart.
pub struct FileStore {
    folder: Folder,
    name: String,
    clock: Clock,
    max_bytes: u64,
    health: Health,
}

impl FileStore {
    /// Opens the store in `folder`, which is created if need be. It may be open already, here or in another process.
    pub fn open(folder: &Path, clock: Clock, max_bytes: usize) -> Result<Self, StoreError> {
        let title = format!("the file store in {}", folder.display());
        Ok(Self {
            folder: Folder::open(folder).map_err(|fault| StoreError(format!("cannot open {title}: {fault}")))?,
            name: format!("file:{}", folder.display()),
            clock,
            max_bytes: max_bytes as u64,
            health: Health::new(title),
        })
    }

    /// Runs `work` in a transaction, with the store's time.
    fn transact<T>(&self, mut work: impl FnMut(&mut Table<'_>, Micros) -> Result<T, Fault>) -> Result<T, StoreError> {
        let result = self.folder.environment().and_then(|environment| {
            environment.transact(|table| {
                let now = self.clock.wall().max(table.summary.swept_to);
                Ok((work(table, now)?, table.is_changed()))
            })
        });
        let (value, wrote) = result.map_err(|fault| self.health.failed(&fault.to_string()))?;
        // A full disk can still be read.
        if wrote {
            self.health.succeeded();
        }
        Ok(value)
    }

    fn sweep_and_flush(&self) -> Result<(), Fault> {
        let environment = self.folder.environment()?;
        // Every limiter of this process that uses the folder comes here, and one visit does for all.
        let Some(elapsed) = environment.claim_upkeep(self.clock.wall(), SECOND / 2) else { return Ok(()) };
        for space in Space::ALL {
            let mut due = environment.transact(|table| Ok(sweep::rows_due(table, space, elapsed)))?;
            while due > 0 {
                due = due.saturating_sub(environment.transact(|table| sweep::step(table, space, self.clock.wall()))?);
            }
        }
        environment.flush()
    }
}

impl Store for FileStore {
    fn hasher(&self) -> &KeyHasher {
        &KeyHasher::STABLE
    }

    fn now(&self) -> Micros {
        self.clock.wall()
    }

    fn apply(&self, plan: &Plan) -> StoreReply<Outcome> {
        Reply::now(self.transact(|table, now| {
            let outcome = counters::apply(table, plan, now)?;
            if table.is_changed()
                && table.journal().len() as u64
                    >= self.max_bytes.min(DEFAULT_MAX_MEMORY as u64) / CAP_FOR_A_JOURNALLED_ROW
            {
                table.absorb_journal()?;
            }
            sweep::make_room(table, self.max_bytes, plan.counters(), now)?;
            Ok(outcome)
        }))
    }

    /// A full disk can still be read.
    fn last_known(&self, counter: &Counter) -> Option<Reading> {
        let mut peek = Plan::new();
        peek.counter(*counter);
        peek.commit = false;
        Some(self.apply(&peek).wait().ok()?.readings[0])
    }

    fn put(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<()> {
        Reply::now(self.transact(|table, now| {
            sweep::make_room_for_record(table, kind, self.max_bytes)?;
            records::put(table, kind, key, value, now.saturating_add(ttl))?;
            sweep::make_room(table, self.max_bytes, &[], now)
        }))
    }

    fn get(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        Reply::now(self.transact(|table, now| records::get(table, kind, key, now)))
    }

    fn take(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        Reply::now(self.transact(|table, now| records::take(table, kind, key, now)))
    }

    fn list(&self, kind: RecordKind, seen: Option<u64>) -> StoreReply<Option<Listing>> {
        Reply::now(self.transact(|table, now| records::list(table, kind, seen, now)))
    }

    fn maintain(&self) {
        if let Err(fault) = self.sweep_and_flush() {
            self.health.failed(&fault.to_string());
        }
    }

    fn status(&self) -> StoreStatus {
        let sizes = self.transact(|table, _| Ok((table.summary, table.size()?.bytes))).ok();
        StoreStatus {
            name: self.name.clone(),
            keys: sizes.map(|(summary, _)| summary.of(Space::COUNTERS).rows),
            bytes: sizes.map(|(_, bytes)| bytes),
            evicted: sizes.map_or(0, |(summary, _)| summary.evicted),
            errors: self.health.errors(),
            late: 0,
            outage: self.health.outage().map(|error| error.0),
        }
    }
}
