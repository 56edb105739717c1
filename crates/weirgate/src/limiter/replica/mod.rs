//! A copy, in this process, of the store's records of one kind. Requests read the copy, and never wait for the store.
//!
//! The copy follows the store's changes, and takes this process's own writes without waiting for them to come round.
//! Where the two overlap, or a write fails, it is unclear what the store holds, so that record is read again.

mod table;

use std::sync::{Arc, Weak};

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, MutexGuard};
use weirgate_core::Micros;

pub(super) use self::table::Record;
use self::table::Table;
use crate::{
    Reply,
    store::{Changes, Cursor, RecordKind, Store, StoreError, StoreReply},
    weak_list::WeakList,
};

/// Each takes a call of its own.
const REREADS_PER_FETCH: usize = 256;

/// Something that is derived from a replica's records.
pub(super) trait Subscriber: Send + Sync {
    /// Called after these records have been written, removed or swept away.
    fn records_changed(&self, keys: &[u128]);
}

pub(super) struct Replica<T> {
    store: Arc<dyn Store>,
    kind: RecordKind,
    table: Table<T>,
    /// Its lock lets one thread fetch at a time.
    reader: Mutex<Reader>,
    /// Its lock is held for each write to the table.
    writes: Mutex<Writes>,
    subscribers: Mutex<WeakList<dyn Subscriber>>,
}

#[derive(Default)]
struct Reader {
    cursor: Cursor,
    /// Whether the store is part of the way through listing every record.
    is_listing: bool,
}

#[derive(Default)]
struct Writes {
    /// The keys that this process has been writing since the last fetch began, and how many writes are still open.
    recent: HashMap<u128, u32>,
    /// The keys to read again.
    doubtful: HashSet<u128>,
    /// How many full listings have begun.
    listing: u32,
}

impl<T: Record> Replica<T> {
    pub fn new(store: Arc<dyn Store>, kind: RecordKind) -> Arc<Self> {
        let (reader, writes, subscribers) = Default::default();
        Arc::new(Self { store, kind, table: Table::new(), reader, writes, subscribers })
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// Reads a record, which may have expired.
    #[inline]
    pub fn read<R>(&self, key: u128, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.table.read(key, read)
    }

    /// Visits every record, of which some may have expired.
    pub fn for_each(&self, visit: impl FnMut(u128, &T)) {
        self.table.for_each(visit);
    }

    /// The keys of all the records.
    pub fn keys(&self) -> Vec<u128> {
        self.table.keys()
    }

    pub fn subscribe(&self, subscriber: Weak<dyn Subscriber>) {
        self.subscribers.lock().push(subscriber);
    }

    /// Writes or removes a record in the store, and here once the store has it. A removal returns what it removed.
    pub fn write(self: &Arc<Self>, key: u128, record: Option<T>) -> StoreReply<Option<T>> {
        let (open, known, value) = (OpenWrite::new(self, key), self.read(key, T::clone), record.as_ref().map(encode));
        let sent = self.send(key, record.as_ref());
        Reply::eager(async move {
            let removed = match sent.await {
                Ok(removed) => removed.as_deref().and_then(decode),
                Err(error) => open.replica.confirm(key, value, error).await.map(|()| known)?,
            };
            let removed = removed.filter(|_| record.is_none());
            open.replica.set(key, record);
            open.succeed();
            Ok(removed)
        })
    }

    /// Writes a record that is never changed, unless the store has one with its key. Returns that one, if so.
    pub fn add(self: &Arc<Self>, key: u128, record: T) -> StoreReply<Option<T>> {
        let (open, value) = (OpenWrite::new(self, key), encode(&record));
        let sent = self.store.put_if_absent(self.kind, key, &value, self.ttl(&record));
        Reply::eager(async move {
            let earlier = match sent.await {
                Ok(earlier) => earlier.as_deref().and_then(decode),
                Err(error) => match open.replica.store.get(open.replica.kind, key).await {
                    Ok(Some(found)) => decode(&found).filter(|_| found != value),
                    Ok(None) => return Err(StoreError(format!("the change was not made: {error}"))),
                    Err(_) => return Err(StoreError(format!("it is not known whether the change was made: {error}"))),
                },
            };
            open.replica.set(key, Some(earlier.clone().unwrap_or(record)));
            open.succeed();
            Ok(earlier)
        })
    }

    fn ttl(&self, record: &T) -> Micros {
        record.expires_at().saturating_sub(self.store.now()).max(1)
    }

    /// Writes or removes a record here at once, and then in the store. If that fails, the change lasts until the store
    /// is back.
    pub fn write_ahead(self: &Arc<Self>, key: u128, record: Option<T>) -> Reply<()> {
        let (open, sent) = (OpenWrite::new(self, key), self.send(key, record.as_ref()));
        self.set(key, record);
        sent.map(move |result| {
            if result.is_ok() {
                open.succeed();
            }
        })
    }

    fn send(&self, key: u128, record: Option<&T>) -> StoreReply<Option<Vec<u8>>> {
        let Some(record) = record else { return self.store.take(self.kind, key) };
        self.store.put(self.kind, key, &encode(record), self.ttl(record)).map(|result| result.map(|()| None))
    }

    /// A write that failed may have run and lost only its reply. It cannot run later, so a read settles the matter.
    async fn confirm(&self, key: u128, value: Option<Vec<u8>>, error: StoreError) -> Result<(), StoreError> {
        let mut found = self.store.get(self.kind, key).await;
        if found.is_err() {
            found = self.store.get(self.kind, key).await;
        }
        match found {
            Ok(found) if found == value => Ok(()),
            Ok(_) => Err(StoreError(format!("the change was not made: {error}"))),
            Err(_) => Err(unconfirmed(&error.0)),
        }
    }

    fn set(&self, key: u128, record: Option<T>) {
        let writes = self.writes.lock();
        let is_changed = self.table.set(key, record, writes.listing);
        drop(writes);
        if is_changed {
            self.notify(&[key]);
        }
    }

    /// Asks the store for the next page of changes.
    pub fn fetch(&self) -> Fetch<'_, T> {
        let (reader, mut writes) = (self.reader.lock(), self.writes.lock());
        writes.recent.retain(|_, open| *open > 0);
        writes.recent.shrink_to_fit();
        let doubtful: Vec<u128> = writes.doubtful.iter().take(REREADS_PER_FETCH).copied().collect();
        drop(writes);
        // The rereads come second, so that they are no older than the page.
        let page = self.store.changes(self.kind, &reader.cursor);
        let rereads = doubtful.into_iter().map(|key| (key, self.store.get(self.kind, key))).collect();
        Fetch { replica: self, reader, page, rereads }
    }

    /// Takes what the store said, except of records that this process may have changed since it asked.
    fn accept(&self, records: impl IntoIterator<Item = (u128, Option<Vec<u8>>)>) {
        let mut changed = Vec::new();
        for (key, value) in records {
            let (record, mut writes) = (value.as_deref().and_then(decode), self.writes.lock());
            if writes.recent.contains_key(&key) {
                writes.doubtful.insert(key);
            } else {
                writes.doubtful.remove(&key);
                changed.extend(self.table.set(key, record, writes.listing).then_some(key));
            }
        }
        self.notify(&changed);
    }

    /// For a store that no one else writes to, in place of fetching.
    pub fn forget_writes(&self) {
        let mut writes = self.writes.lock();
        writes.recent.retain(|_, open| *open > 0);
        writes.doubtful.clear();
    }

    /// Drops some of the records that have expired.
    pub fn sweep(&self) {
        if !self.is_empty() {
            self.notify(&self.table.sweep(self.store.now()));
        }
    }

    fn notify(&self, keys: &[u128]) {
        if !keys.is_empty() {
            let subscribers = self.subscribers.lock().alive();
            subscribers.iter().for_each(|subscriber| subscriber.records_changed(keys));
        }
    }
}

/// A page of changes that is on its way.
pub(super) struct Fetch<'a, T> {
    replica: &'a Replica<T>,
    reader: MutexGuard<'a, Reader>,
    page: StoreReply<Changes>,
    rereads: Vec<(u128, StoreReply<Option<Vec<u8>>>)>,
}

impl<T: Record> Fetch<'_, T> {
    /// Waits for the page and applies it. Returns whether another is ready. If the store fails, the copy stays as it is.
    pub fn finish(self) -> bool {
        let Self { replica, mut reader, page, rereads } = self;
        let Ok(Changes { cursor, is_restart, has_more, records }) = page.wait() else { return false };
        let listing = {
            let mut writes = replica.writes.lock();
            writes.listing = writes.listing.wrapping_add(is_restart.into());
            writes.listing
        };
        replica.accept(records);
        replica.accept(rereads.into_iter().filter_map(|(key, reply)| Some((key, reply.wait().ok()?))));
        let is_listing = reader.is_listing || is_restart;
        if is_listing && !has_more {
            replica.accept(replica.table.missing_from(listing).into_iter().map(|key| (key, None)));
        }
        *reader = Reader { cursor, is_listing: is_listing && has_more };
        has_more
    }
}

/// A write that the store has yet to answer. Unless it succeeds, its record is read again.
struct OpenWrite<T> {
    replica: Arc<Replica<T>>,
    key: u128,
    has_succeeded: bool,
}

impl<T> OpenWrite<T> {
    fn new(replica: &Arc<Replica<T>>, key: u128) -> Self {
        *replica.writes.lock().recent.entry(key).or_default() += 1;
        Self { replica: replica.clone(), key, has_succeeded: false }
    }

    fn succeed(mut self) {
        self.has_succeeded = true;
    }
}

impl<T> Drop for OpenWrite<T> {
    fn drop(&mut self) {
        let mut writes = self.replica.writes.lock();
        let open = writes.recent.entry(self.key).or_insert(1);
        *open -= 1;
        // Two writes of one record may be applied here in another order than in the store.
        if *open > 0 || !self.has_succeeded {
            writes.doubtful.insert(self.key);
        }
    }
}

/// The error for a change that the store may or may not have made.
pub(super) fn unconfirmed(cause: &str) -> StoreError {
    StoreError(format!(
        "it is not known whether the change was made: {cause}. Every node will follow what the store holds, and it is \
         safe to repeat the command"
    ))
}

fn encode<T: Record>(record: &T) -> Vec<u8> {
    serde_json::to_vec(record).expect("a record is plain data")
}

fn decode<T: Record>(value: &[u8]) -> Option<T> {
    serde_json::from_slice(value).ok()
}
