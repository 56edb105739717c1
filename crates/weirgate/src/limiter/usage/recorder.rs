//! Lists each client in its period, the first time that this node meets it there.
//!
//! The entry is sent just ahead of the plan that charges the client's total, and nobody waits for it.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use weirgate_core::{Micros, SECOND};

use super::{
    history::Entry,
    periods::{ClientPeriod, retention},
    seen::Seen,
};
use crate::{
    Reply,
    limiter::tasks::{Spawner, resends_per_tick},
    policy::metering::Metering,
    store::{RecordKind, Store},
};

/// How many entries may wait for the store. Past that, one is sent again with its client's next request.
const MAX_WAITING: usize = 200_000;

/// A period is listed again this often while it gets new clients, in case the store has lost its data.
const RELIST_AFTER: Micros = 10 * SECOND;

struct Write {
    key: u128,
    value: Vec<u8>,
    expires_at: Micros,
}

pub(in crate::limiter) struct Recorder {
    store: Arc<dyn Store>,
    spawner: Spawner,
    sent: Seen,
    waiting: Mutex<VecDeque<Write>>,
}

impl Recorder {
    pub fn new(store: Arc<dyn Store>, spawner: Spawner) -> Self {
        Self { store, spawner, sent: Seen::new(), waiting: Mutex::default() }
    }

    /// Returns whether this node has yet to send the entry, which the caller must then [`add`](Self::add).
    #[inline]
    pub(super) fn is_new(&self, entry: u128) -> bool {
        self.sent.insert(entry)
    }

    /// Has an entry sent again with its client's next request.
    pub(super) fn forget(&self, entry: u128) {
        self.sent.remove(entry);
    }

    #[cold]
    pub(super) fn add(
        self: &Arc<Self>,
        metering: &Metering,
        period: &ClientPeriod,
        subject: u128,
        name: Option<String>,
    ) {
        let (key, lasts) = (period.id.key(metering), retention(metering));
        if self.sent.insert(key ^ u128::from(self.store.now() / RELIST_AFTER) << 32) {
            self.post(Write { key, value: Vec::new(), expires_at: period.id.latest_end() + lasts });
        }
        let value = Entry::new(subject, period, name).encode();
        self.post(Write { key: period.id.entry(metering, subject), value, expires_at: period.end + lasts });
    }

    fn post(self: &Arc<Self>, write: Write) {
        self.spawner.spawn(self.send(write));
    }

    fn send(self: &Arc<Self>, write: Write) -> Reply<()> {
        let (recorder, ttl) = (self.clone(), write.expires_at.saturating_sub(self.store.now()));
        self.store.put_if_absent(RecordKind::Entry, write.key, &write.value, ttl).map(move |result| {
            if result.is_err() {
                recorder.keep(write);
            }
        })
    }

    fn keep(&self, write: Write) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < MAX_WAITING { waiting.push_back(write) } else { self.forget(write.key) }
    }

    fn take_waiting(&self, most: usize) -> Vec<Write> {
        let mut waiting = self.waiting.lock();
        let count = most.min(waiting.len());
        waiting.drain(..count).collect()
    }

    /// Sends some of the entries that met an outage.
    pub fn resend(self: &Arc<Self>) {
        if !self.waiting.lock().is_empty() {
            let most = resends_per_tick(&*self.store);
            self.take_waiting(most).into_iter().for_each(|write| self.post(write));
        }
    }

    /// Sends them all, for the last time.
    pub fn flush(self: &Arc<Self>) {
        Reply::all(self.take_waiting(MAX_WAITING).into_iter().map(|write| self.send(write)).collect()).wait();
    }
}
