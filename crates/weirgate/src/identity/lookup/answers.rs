//! The application's latest answers.
//!
//! Customers' keys and unknown ones have a cache each, so that made-up keys push out no customer.

use std::{
    hash::{Hash, Hasher},
    sync::atomic::{
        AtomicU64,
        Ordering::{Acquire, Release},
    },
};

use foldhash::{HashMap, fast::RandomState};
use parking_lot::Mutex;
use quick_cache::{Equivalent, OptionsBuilder, Weighter, sync::Cache};
use weirgate_core::Micros;

use super::Lookup;
use crate::{
    identity::credential::Credential,
    key::{KeyHasher, Part},
    request::{Answer, Fields},
};

const CUSTOMER_BYTES: u64 = 64 << 20;
const UNKNOWN_BYTES: u64 = 8 << 20;
const TYPICAL_ENTRY_BYTES: u64 = 400;
/// Once so many names have been forgotten, all answers are, and the list starts again.
const MAX_FORGOTTEN: usize = 1 << 16;

/// An application may take a key in one header and not in another, so each way of sending it has its own answer.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Key {
    place: Box<str>,
    scheme: Option<&'static str>,
    text: Box<str>,
}

impl Key {
    pub fn of(credential: &Credential<'_>) -> Self {
        Self { place: credential.place.into(), scheme: credential.scheme, text: credential.key.into() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.text.as_bytes());
    }
}

/// A [`Key`] that copies nothing.
struct BorrowedKey<'a>(&'a Credential<'a>);

impl Hash for BorrowedKey<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.0.key.as_bytes());
    }
}

impl Equivalent<Key> for BorrowedKey<'_> {
    #[inline]
    fn equivalent(&self, key: &Key) -> bool {
        *key.text == *self.0.key && *key.place == *self.0.place && key.scheme == self.0.scheme
    }
}

#[derive(Clone)]
pub(super) struct Entry {
    /// `Missing` once it has been forgotten. The entry stays, since its key is still likely to be a customer's.
    answer: Answer,
    answered_at: Micros,
    edition: u64,
    /// The `forget_count` up to which it is known not to have been forgotten.
    forget_count: u64,
    /// When a question last failed, unless one has been answered since.
    pub failed_at: Option<Micros>,
}

impl Entry {
    /// How long it has been in use, unless it is due to be asked for again.
    #[inline]
    pub fn age_if_fresh(&self, lookup: &Lookup, now: Micros) -> Option<Micros> {
        let age = now.saturating_sub(self.answered_at);
        (age < lookup.cache && self.edition == lookup.edition && !matches!(self.answer, Answer::Missing)).then_some(age)
    }

    /// The answer, unless it is too old to stand even while the application is down.
    pub fn into_standing(self, lookup: &Lookup, now: Micros) -> Answer {
        if now.saturating_sub(self.answered_at) < lookup.lifetime() { self.answer } else { Answer::Missing }
    }
}

#[derive(Clone)]
struct Size;

impl Weighter<Key, Entry> for Size {
    fn weight(&self, key: &Key, entry: &Entry) -> u64 {
        let values = entry.answer.fields().into_iter().flat_map(|fields| fields.iter());
        (200 + key.text.len() + values.map(|(_, value)| 48 + value.len()).sum::<usize>()) as u64
    }
}

#[derive(Default)]
struct ForgottenNames {
    /// By the hash of a name: what `forget_count` became when it was last forgotten.
    names: HashMap<u128, u64>,
    /// What `forget_count` was when all names were last forgotten at once.
    everyone: u64,
}

pub(super) struct Answers {
    customers: Cache<Key, Entry, Size, RandomState>,
    unknown: Cache<Key, Entry, Size, RandomState>,
    hasher: KeyHasher,
    /// Forgetting a name only notes it, and each entry is checked when it is next used: a search would take too long.
    forget_count: AtomicU64,
    /// Its lock is held for each change to a cache.
    forgotten: Mutex<ForgottenNames>,
}

impl Answers {
    pub fn new(hasher: KeyHasher) -> Self {
        let cache = |bytes: u64| {
            let mut options = OptionsBuilder::new();
            let options =
                options.estimated_items_capacity((bytes / TYPICAL_ENTRY_BYTES) as usize).weight_capacity(bytes);
            Cache::with_options(
                options.build().expect("both sizes are set"),
                Size,
                Default::default(),
                Default::default(),
            )
        };
        let (forget_count, forgotten) = Default::default();
        Self { customers: cache(CUSTOMER_BYTES), unknown: cache(UNKNOWN_BYTES), hasher, forget_count, forgotten }
    }

    /// A customer's attributes, if they are less than `max_age` old and nothing else calls for a closer look.
    #[inline]
    pub fn recent(&self, credential: &Credential<'_>, lookup: &Lookup, max_age: Micros, now: Micros) -> Option<Fields> {
        let entry = self.customers.get(&BorrowedKey(credential))?;
        let is_recent = entry.age_if_fresh(lookup, now)? < max_age && entry.forget_count == self.forget_count();
        if let (true, Answer::Known(fields)) = (is_recent, entry.answer) { Some(fields) } else { None }
    }

    pub fn get(&self, key: &Key) -> Option<Entry> {
        let read = || self.customers.get(key).or_else(|| self.unknown.get(key));
        read().filter(|entry| entry.forget_count == self.forget_count()).or_else(|| self.update(key, |_| {}))
    }

    /// Whether the last answer about a key, however old, was that it is a customer's.
    pub fn is_customer(&self, key: &Key) -> bool {
        self.customers.contains_key(key)
    }

    /// Keeps an answer, unless one of its names has been forgotten since `forget_count` was read. Returns whether it did.
    pub fn put(&self, key: &Key, answer: Answer, lookup: &Lookup, forget_count: u64, now: Micros) -> bool {
        let forgotten = self.forgotten.lock();
        let (own, other) =
            if answer.fields().is_some() { (&self.customers, &self.unknown) } else { (&self.unknown, &self.customers) };
        let mut entry = Entry { answer, answered_at: now, edition: lookup.edition, forget_count, failed_at: None };
        self.apply(&forgotten, key, &mut entry);
        let is_kept = !matches!(entry.answer, Answer::Missing);
        own.insert(key.clone(), entry);
        other.remove(key);
        is_kept
    }

    pub fn note_failure(&self, key: &Key, now: Micros) {
        self.update(key, |entry| entry.failed_at = Some(now));
    }

    fn update(&self, key: &Key, change: impl FnOnce(&mut Entry)) -> Option<Entry> {
        let forgotten = self.forgotten.lock();
        let caches = [&self.customers, &self.unknown];
        let (cache, mut entry) = caches.into_iter().find_map(|cache| Some((cache, cache.get(key)?)))?;
        self.apply(&forgotten, key, &mut entry);
        change(&mut entry);
        cache.insert(key.clone(), entry.clone());
        Some(entry)
    }

    /// An entry's names are its key and the value of each of its attributes.
    fn apply(&self, forgotten: &ForgottenNames, key: &Key, entry: &mut Entry) {
        let since = std::mem::replace(&mut entry.forget_count, self.forget_count());
        let is_forgotten =
            |name: &str| forgotten.names.get(&self.hasher.hash(&[Part::from_text(name)])).is_some_and(|at| *at > since);
        let mut values = entry.answer.fields().into_iter().flat_map(|fields| fields.iter());
        if since < entry.forget_count
            && (forgotten.everyone > since || is_forgotten(&key.text) || values.any(|(_, value)| is_forgotten(value)))
        {
            (entry.answer, entry.failed_at) = (Answer::Missing, None);
        }
    }

    #[inline]
    pub fn forget_count(&self) -> u64 {
        self.forget_count.load(Acquire)
    }

    /// `name` is a hash, as the store's hasher makes it of a key of one part.
    pub fn forget(&self, name: u128) {
        let mut forgotten = self.forgotten.lock();
        let count = self.forget_count.fetch_add(1, Release) + 1;
        forgotten.names.insert(name, count);
        if forgotten.names.len() > MAX_FORGOTTEN {
            *forgotten = ForgottenNames { names: HashMap::default(), everyone: count };
        }
    }
}
