//! A copy, in this process, of the store's records of one kind. Requests read the copy, and never wait for the store.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use serde::{Serialize, de::DeserializeOwned};
use weirgate_core::Micros;

use crate::store::{RecordKind, Store, StoreReply};

pub(super) trait Record: Clone + Serialize + DeserializeOwned {
    fn expires_at(&self) -> Micros;
}

pub(super) struct Mirror<T> {
    kind: RecordKind,
    is_empty: AtomicBool,
    copy: RwLock<Copied<T>>,
    /// The version that was last listed. Its lock lets one thread refresh at a time.
    version: Mutex<Option<u64>>,
}

struct Copied<T> {
    records: HashMap<u128, T>,
    /// What this process has changed while a listing is on its way, and so may be missing from it.
    changes: Option<Vec<(u128, Option<T>)>>,
    survivors: usize,
    all_expire_at: Micros,
}

impl<T: Record> Copied<T> {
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

impl<T: Record> Mirror<T> {
    pub(super) fn new(kind: RecordKind) -> Self {
        let copy = Copied { records: HashMap::default(), changes: None, survivors: 0, all_expire_at: 0 };
        Self { kind, is_empty: AtomicBool::new(true), copy: RwLock::new(copy), version: Mutex::new(None) }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.is_empty.load(Relaxed)
    }

    /// The records, of which some may have expired.
    #[inline]
    pub(super) fn read<R>(&self, read: impl FnOnce(&HashMap<u128, T>) -> R) -> R {
        read(&self.copy.read().records)
    }

    /// Writes or removes a record, here at once and then in the store.
    pub(super) fn write(&self, store: &dyn Store, key: u128, record: Option<T>) -> StoreReply<()> {
        let written = match &record {
            Some(record) => {
                let value = serde_json::to_vec(record).expect("a record is plain data");
                store.put(self.kind, key, &value, record.expires_at().saturating_sub(store.now()).max(1))
            }
            None => store.take(self.kind, key).map(|taken| taken.map(drop)),
        };
        self.edit(|copy| copy.change(key, record));
        written
    }

    /// Lists the store's records, and says whether they had changed. While the store fails, the copy stays as it is.
    pub(super) fn refresh(&self, store: &dyn Store) -> bool {
        let mut version = self.version.lock();
        self.edit(|copy| copy.changes = Some(Vec::new()));
        let listing = store.list(self.kind, *version).wait().ok().flatten();
        let listed: Option<HashMap<u128, T>> = listing.map(|listing| {
            *version = Some(listing.version);
            let read = |(key, value): (u128, Vec<u8>)| Some((key, serde_json::from_slice(&value).ok()?));
            listing.records.into_iter().filter_map(read).collect()
        });
        let all_expire_at = listed.iter().flat_map(HashMap::values).map(T::expires_at).max().unwrap_or(0);
        // The old table is freed outside the lock.
        let old = self.edit(|copy| {
            let changes = copy.changes.take().unwrap_or_default();
            let old = std::mem::replace(&mut copy.records, listed?);
            (copy.all_expire_at, copy.survivors) = (all_expire_at, copy.records.len());
            changes.into_iter().for_each(|(key, record)| copy.change(key, record));
            Some(old)
        });
        old.is_some()
    }

    /// Drops what has expired, when that is all or the records have doubled.
    pub(super) fn sweep(&self, now: Micros) {
        if !self.is_empty() {
            self.edit(|copy| {
                if now >= copy.all_expire_at || copy.records.len() > 2 * copy.survivors {
                    copy.records.retain(|_, record| record.expires_at() > now);
                    copy.records.shrink_to_fit();
                    copy.survivors = copy.records.len();
                }
            });
        }
    }

    fn edit<R>(&self, edit: impl FnOnce(&mut Copied<T>) -> R) -> R {
        let mut copy = self.copy.write();
        let result = edit(&mut copy);
        self.is_empty.store(copy.records.is_empty(), Relaxed);
        result
    }
}
