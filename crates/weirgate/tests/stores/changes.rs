//! Following the changes to bans and overrides, on every store.

use std::collections::BTreeMap;

use weirgate::{
    Micros, SECOND,
    store::{
        Changes, Cursor,
        RecordKind::{self, Ban, Override, Reputation},
        Store,
    },
};

use crate::support::*;

const HOUR: Micros = 3600 * SECOND;

/// Follows a store's changes, as a node does.
#[derive(Default)]
pub struct Reader {
    cursor: Cursor,
    pub records: BTreeMap<u128, Vec<u8>>,
    restarts: usize,
}

impl Reader {
    pub fn page(&mut self, store: &dyn Store, kind: RecordKind) -> Changes {
        let page = store.changes(kind, &self.cursor).wait().unwrap();
        if page.is_restart {
            self.records.clear();
            self.restarts += 1;
        }
        self.cursor = page.cursor.clone();
        for (key, value) in page.records.clone() {
            match value {
                Some(value) => self.records.insert(key, value),
                None => self.records.remove(&key),
            };
        }
        page
    }

    /// Returns how many records were sent.
    pub fn catch_up(&mut self, store: &dyn Store, kind: RecordKind) -> usize {
        let mut sent = 0;
        loop {
            let page = self.page(store, kind);
            sent += page.records.len();
            if !page.has_more {
                return sent;
            }
        }
    }

    pub fn keys(&mut self, store: &dyn Store, kind: RecordKind) -> Vec<u128> {
        self.catch_up(store, kind);
        self.records.keys().copied().collect()
    }
}

pub fn put_all(store: &dyn Store, kind: RecordKind, keys: impl Iterator<Item = u128>, value: &[u8], ttl: Micros) {
    for keys in keys.collect::<Vec<_>>().chunks(2000) {
        let replies: Vec<_> = keys.iter().map(|key| store.put(kind, *key, value, ttl)).collect();
        replies.into_iter().for_each(|reply| reply.wait().unwrap());
    }
}

#[test]
fn a_change_costs_its_size() {
    for rig in [Rig::memory(), Rig::file(), Rig::redis()] {
        let (store, keys) = (&*rig.other, || (0..3000).map(|number| key(&number.to_string())));
        let mut readers = [Ban, Override, Reputation].map(|kind| (kind, Reader::default()));
        for (kind, reader) in &mut readers {
            put_all(&*rig.store, *kind, keys(), b"old", HOUR);
            assert_eq!(reader.catch_up(store, *kind), 3000);
        }
        // A flood of one kind must not cost the readers of another.
        put_all(&*rig.store, Reputation, keys().chain(keys()), b"newer", HOUR);
        assert_eq!(readers[2].1.keys(store, Reputation).len(), 3000);
        for (kind, reader) in &mut readers {
            rig.store.put(*kind, key("7"), b"new", HOUR).wait().unwrap();
            rig.store.take(*kind, key("8")).wait().unwrap();
            assert!(reader.catch_up(store, *kind) <= 3);
            assert_eq!((&reader.records[&key("7")][..], reader.records.len()), (&b"new"[..], 2999));
            assert_eq!(reader.catch_up(store, *kind), 0);
        }
    }
}

#[test]
fn readers_agree_with_the_store_however_long_they_are_away() {
    [Rig::memory(), Rig::file(), Rig::redis()].iter().for_each(follow_random_changes);
}

fn follow_random_changes(rig: &Rig) {
    let (mut random, mut model) = (fastrand::Rng::with_seed(13), BTreeMap::new());
    let mut readers: [Reader; 3] = Default::default();
    for step in 0..3000 {
        let key = random.u128(..2) << 127 | random.u128(..20);
        rig.store.put(Reputation, key, b"", SECOND).wait().unwrap();
        match random.u8(..8) {
            0..3 => {
                let expiry = rig.clock.now() + [SECOND, 300 * SECOND, 3 * HOUR][random.usize(..3)];
                rig.store.put(Ban, key, &expiry.to_le_bytes(), expiry - rig.clock.now()).wait().unwrap();
                model.insert(key, expiry.to_le_bytes().to_vec());
            }
            3..6 => {
                rig.store.take(Ban, key).wait().unwrap();
                model.remove(&key);
            }
            _ => rig.pass(random.u64(..200 * SECOND)),
        }
        let live = |records: &BTreeMap<u128, Vec<u8>>| {
            let is_live = |value: &[u8]| u64::from_le_bytes(value.try_into().unwrap()) > rig.clock.now();
            records.clone().into_iter().filter(|(_, value)| is_live(value)).collect::<Vec<_>>()
        };
        for (reader, _) in readers.iter_mut().zip([1, 17, 499]).filter(|(_, every)| step % every == 0) {
            reader.catch_up(&*rig.other, Ban);
            assert_eq!(live(&reader.records), live(&model), "at step {step}");
        }
    }
    assert!(readers[0].restarts < 5 && readers[2].restarts > 3);
}
