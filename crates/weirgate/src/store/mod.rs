//! Where counters live. A store applies [`Plan`]s and keeps small records; it knows nothing of policies.

#[cfg(feature = "file")]
mod file;
mod forced;
#[cfg(any(feature = "file", feature = "redis"))]
mod guarded;
#[cfg(any(feature = "file", feature = "redis"))]
mod health;
pub mod memory;
mod open;
#[cfg(feature = "redis")]
mod redis;

use std::any::Any;

use weirgate_core::{Micros, Outcome, Plan};

#[cfg(feature = "file")]
pub use self::file::FileStore;
pub(crate) use self::forced::forced;
#[cfg(feature = "redis")]
pub use self::redis::RedisStore;
pub use self::{memory::MemoryStore, open::*};
use crate::{Reply, key::KeyHasher};

/// The default of `max_memory`, in bytes.
pub const DEFAULT_MAX_MEMORY: usize = 256_000_000;

/// Why a store could not be opened or asked. It never holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

pub type StoreReply<T> = Reply<Result<T, StoreError>>;

/// What a record is for. Each kind has its own keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RecordKind {
    /// What a request has yet to settle. They are many, and never listed.
    Ticket = 0,
    /// A client's bad standing.
    Ban = 1,
    Override = 2,
    /// A node that is alive.
    Node = 3,
}

/// The live records of one kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    /// Changes with every `put` and `take` of the kind, but need not when a record expires.
    pub version: u64,
    pub records: Vec<(u128, Vec<u8>)>,
}

/// How a store is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoreStatus {
    /// Its kind and place, without credentials.
    pub name: String,
    /// The counters that it holds and their size, where that is known.
    pub keys: Option<u64>,
    pub bytes: Option<u64>,
    /// Counters that were dropped at the cap before they had recovered.
    pub evicted: u64,
    /// Calls that failed or ran out of time.
    pub errors: u64,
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

    /// The store's time, as well as it can be known without asking.
    fn now(&self) -> Micros;

    /// Decides a plan and commits it, in one atomic step.
    fn apply(&self, plan: &Plan) -> StoreReply<Outcome>;

    /// Writes a record that lasts for `ttl`, which may be as long as [`END_OF_TIME`](weirgate_core::END_OF_TIME).
    fn put(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<()>;

    fn get(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>>;

    /// Removes a record and returns it. Of several callers, only one gets it.
    fn take(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>>;

    /// Lists a kind of record, unless its version is still `seen`.
    fn list(&self, kind: RecordKind, seen: Option<u64>) -> StoreReply<Option<Listing>>;

    /// Does what is due, such as sweeping. A limiter calls it about once a second, on a thread of its own.
    fn maintain(&self);

    fn status(&self) -> StoreStatus;
}
