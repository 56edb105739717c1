//! A copy, in this process, of the store's records of one kind. Requests read the copy, and never wait for the store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use serde::{Serialize, de::DeserializeOwned};
use weirgate_core::Micros;

use crate::store::{RecordKind, Store, StoreReply};

pub(super) trait Record: Clone + Serialize + DeserializeOwned {
    fn expires_at(&self) -> Micros;
}

pub(super) struct Replica<T> {
    store: Arc<dyn Store>,
    kind: RecordKind,
    is_empty: AtomicBool,
    table: RwLock<Table<T>>,
    /// The version that was last listed. Its lock lets one thread refresh at a time.
    version: Mutex<Option<u64>>,
}

struct Table<T> {
    records: HashMap<u128, T>,
    /// What this process has changed while a listing is on its way, and so may be missing from it.
    changes: Option<Vec<(u128, Option<T>)>>,
    len_after_sweep: usize,
    all_expire_at: Micros,
}

impl<T: Record> Table<T> {
    fn change(&mut self, key: u128, record: Option<T>) {
        if let Some(changes) = &mut self.changes {
            changes.push((key, record.clone()));
        }
        match record {
            Some(record) => {
                self.all_expire_at = self.all_expire_at.max(record.expires_at());
                self.records.insert(key, record)
            }
            None => self.records.remove(&key),
        };
    }
}

impl<T: Record> Replica<T> {
    pub fn new(store: Arc<dyn Store>, kind: RecordKind) -> Self {
        let table = Table { records: HashMap::default(), changes: None, len_after_sweep: 0, all_expire_at: 0 };
        Self { store, kind, is_empty: AtomicBool::new(true), table: RwLock::new(table), version: Mutex::new(None) }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.is_empty.load(Relaxed)
    }

    /// The records, of which some may have expired.
    #[inline]
    pub fn read<R>(&self, read: impl FnOnce(&HashMap<u128, T>) -> R) -> R {
        read(&self.table.read().records)
    }

    /// Writes or removes a record, here at once and then in the store.
    pub fn write(&self, key: u128, record: Option<T>) -> StoreReply<()> {
        let written = match &record {
            Some(record) => {
                let value = serde_json::to_vec(record).expect("a record is plain data");
                self.store.put(self.kind, key, &value, record.expires_at().saturating_sub(self.store.now()).max(1))
            }
            None => self.store.take(self.kind, key).map(|taken| taken.map(drop)),
        };
        self.edit(|table| table.change(key, record));
        written
    }

    /// Lists the store's records, and says whether they had changed. While the store fails, the copy stays as it is.
    pub fn refresh(&self) -> bool {
        let mut version = self.version.lock();
        self.edit(|table| table.changes = Some(Vec::new()));
        let listing = self.store.list(self.kind, *version).wait().ok().flatten();
        let listed: Option<HashMap<u128, T>> = listing.map(|listing| {
            *version = Some(listing.version);
            let read = |(key, value): (u128, Vec<u8>)| Some((key, serde_json::from_slice(&value).ok()?));
            listing.records.into_iter().filter_map(read).collect()
        });
        let all_expire_at = listed.iter().flat_map(HashMap::values).map(T::expires_at).max().unwrap_or(0);
        // The old table is freed outside the lock.
        let old = self.edit(|table| {
            let changes = table.changes.take().unwrap_or_default();
            let old = std::mem::replace(&mut table.records, listed?);
            (table.all_expire_at, table.len_after_sweep) = (all_expire_at, table.records.len());
            changes.into_iter().for_each(|(key, record)| table.change(key, record));
            Some(old)
        });
        old.is_some()
    }

    /// Drops what has expired, but only when all have, or their number has doubled since the last sweep.
    pub fn sweep(&self) {
        if !self.is_empty() {
            let now = self.store.now();
            self.edit(|table| {
                if now >= table.all_expire_at || table.records.len() > 2 * table.len_after_sweep {
                    table.records.retain(|_, record| record.expires_at() > now);
                    table.records.shrink_to_fit();
                    table.len_after_sweep = table.records.len();
                }
            });
        }
    }

    fn edit<R>(&self, edit: impl FnOnce(&mut Table<T>) -> R) -> R {
        let mut table = self.table.write();
        let result = edit(&mut table);
        self.is_empty.store(table.records.is_empty(), Relaxed);
        result
    }
}
