//! The records that nodes keep in a store: bans, overrides, scores, grants, history, notices and reports. One node
//! writes them, with the input in place of those of one kind, and another starts and reads them.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use weirgate::{
    Adjustment, Client, Clock, Counter, Grant, Limiter, Micros, Outcome, Plan, Policy, Request, SECOND, UsageQuery,
    key::KeyHasher,
    store::{
        Changes, Cursor, LastWrite, ListId, Listing, MemoryStore, Page, RecordKind, Store, StoreReply, StoreStatus,
    },
};

use crate::support::{START, policy};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    policy("{reputation: {ban_at: 2, ban_for: [1m, 1h]}, rules: [{name: api, limit: 1/month, history: true}]}")
});

struct Altered {
    store: MemoryStore,
    /// The number of a kind of record, and the value that each of that kind is given.
    input: Vec<u8>,
    /// What was to be written, in the form of `input`.
    written: Mutex<Vec<Vec<u8>>>,
}

impl Altered {
    fn value<'a>(&'a self, kind: RecordKind, value: &'a [u8]) -> &'a [u8] {
        self.written.lock().push([&[kind as u8], value].concat());
        self.input.strip_prefix(&[kind as u8]).unwrap_or(value)
    }
}

macro_rules! unaltered {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($argument: $type),*) -> $result { self.store.$name($($argument),*) })*
    };
}

impl Store for Altered {
    fn put(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<()> {
        self.store.put(kind, key, self.value(kind, value), ttl)
    }

    fn put_if_absent(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<Option<Vec<u8>>> {
        self.store.put_if_absent(kind, key, self.value(kind, value), ttl)
    }

    /// Nodes tell each other nothing through a store that is called `memory`.
    fn status(&self) -> StoreStatus {
        StoreStatus { name: "altered".into(), ..self.store.status() }
    }

    unaltered! {
        fn hasher() -> &KeyHasher;
        fn now() -> Micros;
        fn apply(plan: &Plan) -> StoreReply<Outcome>;
        fn last_writes(counters: &[Counter]) -> StoreReply<Vec<Option<LastWrite>>>;
        fn get(kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>>;
        fn take(kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>>;
        fn list(kind: RecordKind, seen: Option<u64>) -> StoreReply<Option<Listing>>;
        fn changes(kind: RecordKind, after: &Cursor) -> StoreReply<Changes>;
        fn scan(list: ListId, from: u128) -> StoreReply<Page>;
        fn maintain() -> ();
    }
}

fn write_and_read(input: &[u8]) -> Vec<Vec<u8>> {
    let clock = Clock::manual(START);
    let store = MemoryStore::new(clock.clone(), 1_000_000);
    let store = Arc::new(Altered { store, input: input.into(), written: Mutex::default() });
    let nodes = [(); 2].map(|()| {
        let node = Limiter::builder(POLICY.clone()).store(store.clone()).clock(clock.clone()).build().unwrap();
        for user in ["banned", "raised", "granted", "refused", "refused", "refused", "refused"] {
            let _ = node.check(&Request::new().with("user", user).with("ip", "192.0.2.1")).wait();
            let _ = node.inspect(user, None).wait();
        }
        let _ = node.ban(Client::User("banned"), 60 * SECOND).wait();
        let _ = node.set_override("api", "raised", Adjustment::parse(&["5/month"]).unwrap(), Some(SECOND)).wait();
        let _ = node.grant("api", "granted", Grant { amount: "5", id: Some("a"), ..Grant::default() }).wait();
        node.tick();
        let _ = (node.bans(), node.overrides(), node.usage("api", &UsageQuery::default()).wait(), node.fleet().wait());
        node
    });
    nodes.iter().for_each(Limiter::close);
    store.written.lock().clone()
}

pub fn run(input: &[u8]) {
    write_and_read(input);
}

pub fn seeds() -> Vec<Vec<u8>> {
    write_and_read(&[])
}
