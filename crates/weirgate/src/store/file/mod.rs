//! Counters in a table that the processes of one host map from one file.
//!
//! A call locks the shards of its keys, copies each block to an undo log before changing it, and runs the core's
//! arithmetic on the rows. It makes no system call unless it has to wait or the file has to grow.

mod changes;
mod cleanup;
mod counters;
mod encoding;
mod fault;
mod folder;
mod format1;
mod index;
mod layout;
mod lock;
mod log;
mod open;
mod os;
mod rebuild;
mod records;
mod ring;
mod slots;
mod table;
mod transaction;
mod transfer;
mod undo;

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use weirgate_core::{Counter, Micros, Outcome, Plan, Reading, SECOND};

use self::{
    fault::Fault,
    folder::{Folder, Tables},
    layout::{BLOCK_BYTES, Header, Name, SHARDS, shard, shard_of},
    lock::{Holder, Wait},
    records::Record,
    table::Table,
    transaction::{Transaction, reserve_new_rows},
};
use super::{
    eviction::EvictionLog,
    health::Health,
    interface::{
        Changes, Cursor, IfPresent, LastWrite, ListId, Listing, Page, RecordKind, Store, StoreError, StoreReply,
        StoreStatus, only_by_list,
    },
    settings::DEFAULT_STORE_TIMEOUT,
};
use crate::{Reply, clock::Clock, key::KeyHasher};

/// After a full disk, the store is back once it has this many rows to spare.
const ROWS_FOR_RECOVERY: u32 = 8192;

/// The store for the processes of one host. Its counts survive a restart.
pub struct FileStore {
    folder: Folder,
    name: String,
    clock: Clock,
    timeout: Micros,
    health: Health,
    disk_is_full: AtomicBool,
    evictions: EvictionLog,
}

impl FileStore {
    /// Opens the store in `folder`, which is created if need be. It may be open already, here or in another process.
    pub fn open(folder: &Path, clock: Clock, max_bytes: usize) -> Result<Self, StoreError> {
        let title = format!("the file store in {}", folder.display());
        let opened = Folder::open(folder, max_bytes as u64 / BLOCK_BYTES);
        Ok(Self {
            folder: opened.map_err(|fault| StoreError(format!("cannot open {title}: {fault}")))?,
            name: format!("file:{}", folder.display()),
            clock,
            timeout: DEFAULT_STORE_TIMEOUT,
            evictions: EvictionLog::new(title.clone()),
            health: Health::new(title),
            disk_is_full: AtomicBool::new(false),
        })
    }

    /// Sets how long a call waits for a lock that another process holds, as `store_timeout` does.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Micros) -> Self {
        self.timeout = timeout;
        self
    }

    /// Runs `work` in a transaction on the shards of `names`, with the store's time. Then it makes room, if that is
    /// needed, without evicting the `spared`.
    #[inline]
    fn transact<T>(
        &self,
        names: impl Iterator<Item = Name> + Clone,
        spared: &[Counter],
        work: impl FnOnce(&Transaction<'_>, Micros) -> T,
    ) -> Result<T, Fault> {
        let shards = names.clone().fold(0, |shards, name| shards | 1 << shard_of(name.key));
        let (now, wait) = (self.clock.wall(), Wait::up_to(self.timeout));
        loop {
            let tables = self.folder.tables();
            let Tables { current, previous } = &**tables;
            if let Some(previous) = previous {
                for name in names.clone() {
                    match transfer::carry(previous, current, name, now, &wait) {
                        Ok(()) | Err(Fault::Damaged) => {}
                        Err(fault) => return Err(fault),
                    }
                }
            }
            let mut transaction = Transaction::unlocked(current);
            transaction.lock(shards, &wait)?;
            if self.folder.should_leave(current) {
                drop(transaction);
                self.folder.follow(&tables, &wait);
                continue;
            }
            let now = now.max(transaction.swept_to());
            let value = work(&transaction, now);
            transaction.commit()?;
            if transaction.has_grown() && cleanup::is_over_cap(current) {
                self.evictions.note_counters(&cleanup::make_room(current, spared, now), spared, now);
            }
            return Ok(value);
        }
    }

    fn on_record<T>(
        &self,
        kind: RecordKind,
        key: u128,
        work: impl FnOnce(&Transaction<'_>, Name, Micros) -> T,
    ) -> Result<T, StoreError> {
        let name = Name::record(kind as u8, key);
        let result = self.transact(std::iter::once(name), &[], |transaction, now| work(transaction, name, now));
        result.map_err(|fault| self.report(&fault))
    }

    /// Returns the record that is there, if it was kept.
    fn write_record(
        &self,
        kind: RecordKind,
        key: u128,
        value: &[u8],
        ttl: Micros,
        if_present: IfPresent,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        let (old, evicted) = self.on_record(kind, key, |transaction, name, now| {
            if let Some(old) =
                (if_present == IfPresent::Keep).then(|| records::find_live(transaction, name, now)).flatten()
            {
                return Ok((Some(records::export(transaction, &old).value), 0));
            }
            let record = Record { kind: kind as u8, key, value, expires_at: now.saturating_add(ttl) };
            records::put(transaction, &record, now).map(|evicted| (None, evicted))
        })??;
        self.evictions.note_records(evicted, self.now());
        Ok(old)
    }

    fn list_records(&self, kind: u8, seen: Option<u64>) -> Result<Option<Listing>, Fault> {
        let (tables, now) = (self.folder.tables(), self.now());
        let (table, wait) = (&*tables.current, Wait::up_to(self.timeout));
        let base = table.header(Header::VersionBase).load(Relaxed);
        // Until the old table has been carried over, a listing would lack some of its records.
        let is_unchanged = seen == Some(base.wrapping_add(table.total(shard::VERSIONS + usize::from(kind))));
        if is_unchanged || (seen.is_some() && tables.previous.is_some()) {
            return Ok(None);
        }
        let (mut listing, reader) = (Listing { version: base, records: Vec::new() }, Transaction::unlocked(table));
        for shard in (0..SHARDS).filter(|shard| records::version(&reader, *shard, kind) != 0) {
            let transaction = Transaction::begin(table, 1 << shard, &wait)?;
            listing.version = listing.version.wrapping_add(records::version(&transaction, shard, kind));
            let live = index::records(&transaction, shard, kind).filter(|row| records::expires_at(row) > now);
            listing.records.extend(live.map(|row| (row.name().key, records::export(&transaction, &row).value)));
            transaction.commit()?;
        }
        Ok(Some(listing))
    }

    /// One stalled shard or a full disk fails only some calls, so the outage lasts until its cause has gone, whatever
    /// becomes of the others.
    #[cold]
    fn report(&self, fault: &Fault) -> StoreError {
        self.disk_is_full.fetch_or(matches!(fault, Fault::DiskFull(_)), Relaxed);
        self.health.went_down(&fault.to_string())
    }

    fn end_outage_if_over(&self, table: &Table) {
        if self.health.outage().is_some()
            && !self.disk_is_full.load(Relaxed)
            && table.condition() != layout::Condition::Damaged
            && Holder::of(table, &Wait::up_to(0)).is_ok_and(|holder| !holder.is_stalled())
        {
            self.health.succeeded();
        }
    }

    fn sweep_and_flush(&self) -> Result<(), Fault> {
        let (now, wait) = (self.now(), Wait::up_to(self.timeout));
        let followed = self.folder.check(now, self.timeout);
        let table = self.folder.tables().current.clone();
        Holder::of(&table, &wait)?.renew()?;
        if self.disk_is_full.load(Relaxed)
            && (table.total(shard::FREE_ROWS) >= ROWS_FOR_RECOVERY.into()
                || reserve_new_rows(&table, ROWS_FOR_RECOVERY, &wait).is_ok())
        {
            self.disk_is_full.store(false, Relaxed);
        }
        // Every limiter of every process comes here, and one visit does for all.
        let is_due = |last: Micros| (now.abs_diff(last) >= SECOND * 3 / 4).then_some(now);
        if let Ok(last) = table.header(Header::MaintainedAt).try_update(Relaxed, Relaxed, is_due) {
            cleanup::sweep(&table, now.abs_diff(last), now);
            // Taking a lock also changes the file, but an idle store should not write to the disk.
            let (commits, flushed) = (undo::commits(&table), table.header(Header::FlushedCommits));
            if commits != flushed.load(Relaxed) {
                table.flush()?;
                flushed.store(commits, Relaxed);
            }
        }
        self.evictions.write_if_due(now);
        followed.map(|()| self.end_outage_if_over(&table))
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
        let names = plan.counters().iter().map(|counter| Name::counter(counter.key));
        // The outcome is large, so it is worked out inside its reply.
        let mut result = Ok(Outcome::default());
        if let Ok(outcome) = &mut result
            && let Err(fault) = self.transact(names, plan.counters(), |it, now| counters::apply(it, plan, now, outcome))
        {
            result = Err(self.report(&fault));
        }
        Reply::now(result)
    }

    fn last_known(&self, counter: &Counter) -> Option<Reading> {
        let tables = self.folder.tables();
        let reader = Transaction::unlocked(&tables.current);
        let reading = counters::read(&reader, counter, self.now());
        (!reader.has_failed()).then_some(reading)
    }

    fn last_writes(&self, counters: &[Counter]) -> StoreReply<Vec<Option<LastWrite>>> {
        let read = |&Counter { key, .. }: &Counter| {
            self.transact(std::iter::once(Name::counter(key)), &[], |it, now| counters::last_write(it, key, now))
        };
        Reply::now(counters.iter().map(read).collect::<Result<_, _>>().map_err(|fault| self.report(&fault)))
    }

    fn put(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<()> {
        Reply::now(self.write_record(kind, key, value, ttl, IfPresent::Replace).map(drop))
    }

    fn put_if_absent(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<Option<Vec<u8>>> {
        Reply::now(self.write_record(kind, key, value, ttl, IfPresent::Keep))
    }

    fn get(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        Reply::now(self.on_record(kind, key, |transaction, name, now| {
            records::find_live(transaction, name, now).map(|row| records::export(transaction, &row).value)
        }))
    }

    fn take(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        Reply::now(self.on_record(kind, key, |transaction, name, now| {
            let row = records::find_live(transaction, name, now)?;
            let value = records::export(transaction, &row).value;
            records::remove(transaction, &row);
            Some(value)
        }))
    }

    fn list(&self, kind: RecordKind, seen: Option<u64>) -> StoreReply<Option<Listing>> {
        if kind == RecordKind::Entry {
            return Reply::now(Err(only_by_list()));
        }
        Reply::now(self.list_records(kind as u8, seen).map_err(|fault| self.report(&fault)))
    }

    fn changes(&self, kind: RecordKind, after: &Cursor) -> StoreReply<Changes> {
        if kind == RecordKind::Entry {
            return Reply::now(Err(only_by_list()));
        }
        let tables = self.folder.tables();
        // Until the old table has been carried over, a listing would lack some of its records.
        if tables.previous.is_some() && *after != Cursor::default() {
            return Reply::now(Ok(Changes { cursor: after.clone(), ..Changes::default() }));
        }
        let page = changes::read(&tables.current, kind as u8, after, self.now(), &Wait::up_to(self.timeout));
        Reply::now(page.map_err(|fault| self.report(&fault)))
    }

    fn scan(&self, list: ListId, from: u128) -> StoreReply<Page> {
        // Until the old table has been carried over, a page would lack some of its entries.
        if self.folder.tables().previous.is_some() {
            return Reply::now(Err(StoreError(format!("{} is moving to a new file: try again", self.name))));
        }
        Reply::now(self.on_record(RecordKind::Entry, list.key(0), |transaction, _, now| {
            let (rows, next) = index::entries(transaction, list, from as u64);
            let live = rows.iter().filter(|row| records::expires_at(row) > now);
            let entries = live.map(|row| (row.name().key, records::export(transaction, row).value)).collect();
            Page { entries, next: next.map(u128::from) }
        }))
    }

    fn maintain(&self) {
        if let Err(fault) = self.sweep_and_flush() {
            self.report(&fault);
        }
    }

    fn status(&self) -> StoreStatus {
        let table = &self.folder.tables().current;
        self.end_outage_if_over(table);
        StoreStatus {
            name: self.name.clone(),
            keys: Some(table.total(shard::COUNTERS)),
            bytes: Some(table.used_rows().saturating_mul(BLOCK_BYTES)),
            evicted: table.header(Header::Evicted).load(Relaxed),
            errors: self.health.errors(),
            late: 0,
            outage: self.health.outage().map(|error| error.0),
        }
    }
}
