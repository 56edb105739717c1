//! What every store offers.

use std::{any::Any, sync::Arc};

use weirgate_core::{
    Counter, DAY, Limit, Micros, Outcome, Plan, Reading, SECOND, Shape, State,
    shape::{Entries, Holders},
};

use crate::{
    Reply,
    key::{KeyHasher, Part},
};

/// The longest that closing waits for a store.
pub(crate) const CLOSE_TIMEOUT: Micros = 2 * SECOND;

/// No counter with a shorter period than this is [durable](weirgate_core::Counter::durable).
pub(crate) const DURABLE_PERIOD: Micros = DAY;

/// Why a store could not be opened, or a call to it failed. It never holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// The result of a call to a store, which can be awaited or blocked on.
pub type StoreReply<T> = Reply<Result<T, StoreError>>;

/// How a plan stands when its caller can wait no longer.
pub enum Attempt {
    /// The store has decided it, or has failed.
    Finished(Result<Outcome, StoreError>),
    /// The call is still under way, and may yet be applied. The reply gives its true result.
    Late(StoreReply<Outcome>),
}

impl Attempt {
    /// The true result, however late it comes.
    pub fn into_result(self) -> StoreReply<Outcome> {
        match self {
            Self::Finished(result) => Reply::now(result),
            Self::Late(reply) => reply,
        }
    }
}

/// Keeps this node among those of a namespace, until it is dropped.
#[derive(Clone, Debug, Default)]
pub struct Presence(#[expect(dead_code, reason = "the store holds a weak reference")] pub(super) Arc<()>);

/// The number by which a [`Counter`] names its namespace. That of the default namespace is 0.
pub fn namespace_id(name: &str) -> u64 {
    if name.is_empty() { 0 } else { KeyHasher::STABLE.hash(&[Part::Text(name)]) as u64 }
}

/// What a record is for. Each kind has its own keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RecordKind {
    /// Something that is only looked up by its key, and cannot be listed.
    Note = 0,
    /// An operator's ban on a client. It is never evicted.
    Ban = 1,
    /// An operator's change to one client's limit. It is never evicted.
    Override = 2,
    /// A running node's heartbeat.
    Node = 3,
    /// A client's score, or a ban that its score brought. Strangers can create these, so a full store may evict them.
    Reputation = 4,
    /// A short-lived message to every node, such as that a customer's cached answers are out of date.
    Notice = 5,
    /// What a running node tells the others of its traffic and policy.
    Report = 6,
    /// Credits that a client was given. It is never evicted.
    Grant = 7,
    /// An entry of a list that may be long, and is read through [`Store::scan`]. The top 48 bits of its key name the
    /// list. It is never evicted, and like a [total](Limit::total) it is outside a store's cap.
    Entry = 8,
}

impl RecordKind {
    /// The kinds that can be followed through [`Store::changes`].
    #[cfg(any(feature = "file", feature = "redis"))]
    pub(super) const FOLLOWED: [Self; 5] = [Self::Ban, Self::Override, Self::Reputation, Self::Notice, Self::Grant];
}

/// The live records of one kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    /// Changes with every `put` and `take` of the kind, but need not when a record expires.
    pub version: u64,
    /// Each record's key and value.
    pub records: Vec<(u128, Vec<u8>)>,
}

/// How far a reader has got through [`Store::changes`]. Only the store knows what the numbers mean. A new reader starts
/// with the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursor(pub Vec<u64>);

/// One page of changes to the records of a kind. A record that merely expires need not be among them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Where the next page starts.
    pub cursor: Cursor,
    /// Whether the store could not go on from the reader's cursor, and has begun to list every record. A record is
    /// gone if it is on none of the pages from this one to the first without `has_more`.
    pub is_restart: bool,
    /// Whether another page is ready.
    pub has_more: bool,
    /// Each record's key, and its value unless it has been removed.
    pub records: Vec<(u128, Option<Vec<u8>>)>,
}

impl Changes {
    /// About how many records a page holds, so that reading one keeps a store busy for a few milliseconds at most.
    pub const PER_PAGE: usize = 1000;
}

/// Names a list of [entries](RecordKind::Entry).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ListId(u64);

impl ListId {
    pub(super) const ENTRY_BITS: u32 = 80;

    /// The list that an entry with this key is in.
    #[inline]
    pub fn of(key: u128) -> Self {
        Self((key >> Self::ENTRY_BITS) as u64)
    }

    /// The key of the entry that is named by the low 80 bits of `name`.
    #[inline]
    pub fn key(self, name: u128) -> u128 {
        u128::from(self.0) << Self::ENTRY_BITS | name & ((1 << Self::ENTRY_BITS) - 1)
    }
}

/// What a write does if its key already has a live record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfPresent {
    Replace,
    Keep,
}

/// The error for reading entries in any other way than by their key or list.
pub(super) fn only_by_list() -> StoreError {
    StoreError("entries are read list by list".into())
}

/// Some of the entries of a list, in no particular order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// Each entry's key and value. There may be none, even if the list goes on.
    pub entries: Vec<(u128, Vec<u8>)>,
    /// Where the next page starts, unless this is the last.
    pub next: Option<u128>,
}

impl Page {
    /// About how many entries a page holds, so that reading one keeps a store busy for about a millisecond.
    pub const SIZE: usize = 250;
}

/// What a store has noted of a counter that is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastWrite {
    /// The limit that it was last written under.
    pub limit: Limit,
    /// What a window has counted in its current period. For any other counter, 0.
    pub count: u64,
}

impl LastWrite {
    /// Returns `None` if the counter is as good as new.
    pub(super) fn of<E: Entries, H: Holders>(state: &State<E, H>, now: Micros) -> Option<Self> {
        let count = match &state.shape {
            Shape::Window(window) if now < window.end => window.current,
            _ => 0,
        };
        (state.expires_at() > now).then_some(Self { limit: state.limit, count })
    }
}

/// How a store is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoreStatus {
    /// Its kind and place, without credentials.
    pub name: String,
    /// How many counters it holds, where that is known.
    pub keys: Option<u64>,
    /// The size of those counters, where that is known.
    pub bytes: Option<u64>,
    /// Counters that were dropped at the cap before they had recovered. For Redis, every key that it has evicted since
    /// this process connected.
    pub evicted: u64,
    /// Calls that failed or ran out of time.
    pub errors: u64,
    /// Calls whose callers could not wait for the reply, and were answered by this node.
    pub late: u64,
    /// The cause of the present outage, if there is one.
    pub outage: Option<String>,
}

/// A place for counters and records.
///
/// Calls take effect in the order in which they are made, whether or not their replies are awaited: dropping a reply
/// does not cancel its call.
pub trait Store: Any + Send + Sync {
    /// How the subjects of this store's keys must be hashed.
    fn hasher(&self) -> &KeyHasher;

    /// The store's time. For a remote store it is an estimate, which needs no round trip.
    fn now(&self) -> Micros;

    /// Decides a plan and commits it, in one atomic step.
    fn apply(&self, plan: &Plan) -> StoreReply<Outcome>;

    /// Like [`apply`](Self::apply), for a caller that wants the result even if it comes after the call's deadline.
    /// Only the store itself decides it: `on_store_failure` is not followed.
    fn attempt(&self, plan: &Plan) -> Reply<Attempt> {
        self.apply(plan).map(Attempt::Finished)
    }

    /// [`attempt`](Self::attempt), for a caller that keeps the plan too. It saves a remote store its own copy.
    #[doc(hidden)]
    fn attempt_shared(&self, plan: &Arc<Plan>) -> Reply<Attempt> {
        self.attempt(plan)
    }

    /// The counter as it stands now, if the store can tell that with no wait even while it fails.
    fn last_known(&self, _counter: &Counter) -> Option<Reading> {
        None
    }

    /// For each counter, what was last written to it. Redis does not note the limit of a set of slots.
    fn last_writes(&self, counters: &[Counter]) -> StoreReply<Vec<Option<LastWrite>>>;

    /// Writes a record that lasts for `ttl`, which may be as long as [`END_OF_TIME`](weirgate_core::END_OF_TIME).
    fn put(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<()>;

    /// Like [`put`](Self::put), unless the key has a live record, which is then returned and left as it is.
    fn put_if_absent(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<Option<Vec<u8>>>;

    /// Reads a record, unless it has expired.
    fn get(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>>;

    /// Removes a record and returns it. Of several callers, only one gets it.
    fn take(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>>;

    /// Lists the nodes or their reports, unless the version is still `seen`.
    fn list(&self, kind: RecordKind, seen: Option<u64>) -> StoreReply<Option<Listing>>;

    /// The bans, overrides, reputations, notices or grants that have changed since `after`.
    fn changes(&self, kind: RecordKind, after: &Cursor) -> StoreReply<Changes>;

    /// A page of a list. The first starts `from` 0. An entry that is there throughout is on exactly one page, unless
    /// others are being removed.
    fn scan(&self, list: ListId, from: u128) -> StoreReply<Page>;

    /// Counts this node among those that share the counters of a namespace, given as its [`namespace_id`].
    fn join(&self, _namespace: u64) -> Presence {
        Presence::default()
    }

    /// Hands back this node's leases, reports what it has admitted by itself, and takes it off the list of nodes. It
    /// blocks for two seconds at most. Later calls still work, and each goes to the store.
    fn close(&self) {}

    /// False if it is known to hold no counter. It blocks, and may search the whole store.
    fn may_hold_counters(&self) -> Result<bool, StoreError> {
        Ok(self.status().keys != Some(0))
    }

    /// Does periodic work, such as removing expired keys. A limiter calls it about once a second.
    fn maintain(&self);

    /// The store's size and health, as this node knows them.
    fn status(&self) -> StoreStatus;
}
