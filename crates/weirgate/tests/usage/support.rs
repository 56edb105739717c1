//! Limiters that share a store and an injected clock.

use std::{
    any::Any,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tempfile::TempDir;
use weirgate::{
    Clock, Decision, Grant, Granted, Limiter, Micros, Policy, Request, SECOND, Settlement, Usage, UsageQuery,
    store::{RecordKind, Store},
};
use weirgate_testkit::{
    receiver::Delivery,
    redis::{Cluster, Redis},
};

/// 2027-01-01T00:00:00Z.
pub const START: Micros = 1_798_761_600 * SECOND;
pub const DAY: Micros = 86_400 * SECOND;

/// Runs each case on every store.
macro_rules! on_every_store {
    ($($case:ident),* $(,)?) => { on_every_store!(memory file redis cluster; [$($case),*]); };
    ($($store:ident)*; $cases:tt) => { $(on_every_store!($store $cases);)* };
    ($store:ident [$($case:ident),*]) => {
        mod $store {
            $(#[test] fn $case() { super::$case(&crate::support::Place::$store()) })*
        }
    };
}
pub(crate) use on_every_store;

/// A new store.
pub struct Place {
    pub clock: Clock,
    pub url: String,
    prefix: u64,
    /// The memory store lives in its first limiter.
    first: Mutex<Option<Limiter>>,
    /// The store as each node holds it.
    stores: Mutex<Vec<Weak<dyn Store>>>,
    _server: Box<dyn Any>,
}

impl Place {
    pub fn at(url: String, server: impl Any) -> Self {
        let (clock, prefix) = (Clock::manual(START), fastrand::u64(..));
        Self { clock, url, prefix, first: Mutex::default(), stores: Mutex::default(), _server: Box::new(server) }
    }

    pub fn memory() -> Self {
        Self::at("memory".into(), ())
    }

    pub fn file() -> Self {
        let folder = TempDir::new().unwrap();
        Self::at(format!("file:{}", folder.path().display()), folder)
    }

    pub fn redis() -> Self {
        let server = Redis::with(&["--maxmemory-policy", "volatile-lru"]);
        Self::at(server.url(), server)
    }

    pub fn cluster() -> Self {
        let cluster = Cluster::shared();
        Self::at(cluster.url(), cluster)
    }

    /// A node with one rule, named `api`.
    pub fn node(&self, rule: &str) -> Node {
        self.node_with("", rule)
    }

    /// `settings` go at the top of the policy, and `rule` may close its braces to add others.
    pub fn node_with(&self, settings: &str, rule: &str) -> Node {
        let prefix =
            if self.url.starts_with("redis") { format!("store_prefix: '{}:'", self.prefix) } else { String::new() };
        let policy = format!(
            "{prefix}\nstore_timeout: 30s\nattributes: [org, zone, since, terms]\n{settings}\nrules: [{{name: api, {rule}}}]"
        );
        let builder = Limiter::builder(Policy::parse(&policy).unwrap()).clock(self.clock.clone());
        let mut first = self.first.lock();
        let limiter = match &*first {
            Some(first) => builder.runtime(first.runtime().clone()),
            None => builder.store_url(&self.url),
        };
        let limiter = limiter.build().unwrap();
        if self.url == "memory" && first.is_none() {
            let keeper = Limiter::builder(Policy::from_limit("1/s").unwrap()).runtime(limiter.runtime().clone());
            *first = keeper.clock(self.clock.clone()).build().ok();
        }
        self.stores.lock().push(Arc::downgrade(limiter.store()));
        Node(limiter)
    }

    /// Whether a node still holds the claim under which it posted this event.
    pub fn is_claimed(&self, delivery: &Delivery) -> bool {
        let key = u128::from_str_radix(delivery.id().strip_prefix("evt_").unwrap(), 16).unwrap();
        let store = self.stores.lock().iter().rev().find_map(Weak::upgrade).unwrap();
        store.get(RecordKind::Note, key).wait().unwrap().is_some()
    }

    pub fn pass(&self, micros: Micros) {
        self.clock.advance(Duration::from_micros(micros));
    }
}

pub struct Node(Limiter);

impl std::ops::Deref for Node {
    type Target = Limiter;

    fn deref(&self) -> &Limiter {
        &self.0
    }
}

/// A request from `name=value` pairs with spaces between them.
pub fn request(pairs: &str) -> Request<'_> {
    pairs.split_whitespace().map(|pair| pair.split_once('=').unwrap()).collect()
}

impl Node {
    pub fn ask(&self, pairs: &str) -> Decision {
        self.check(&request(pairs)).wait().unwrap()
    }

    pub fn admits(&self, count: usize, pairs: &str) -> usize {
        (0..count).filter(|_| self.ask(pairs).allowed).count()
    }

    /// What is left after an admitted request.
    #[track_caller]
    pub fn spend(&self, pairs: &str) -> u64 {
        let decision = self.ask(pairs);
        assert!(decision.allowed, "{decision:?}");
        decision.limits[0].remaining
    }

    #[track_caller]
    pub fn settle_at(&self, ticket: &str, cost: u64) {
        assert!(self.settle(ticket, &Settlement::new().cost("cost", cost)).wait().unwrap());
    }

    pub fn give(&self, user: &str, amount: &str) -> Granted {
        self.grant("api", user, Grant { amount, ..Grant::default() }).wait().unwrap()
    }

    pub fn rows(&self, client: Option<&str>, period: Option<&str>) -> Vec<Usage> {
        let (mut rows, mut after) = (Vec::new(), None);
        loop {
            let query = UsageQuery { client: client.map(Into::into), period, after: after.as_deref() };
            let page = self.usage("api", &query).wait().unwrap();
            rows.extend(page.rows);
            match page.next {
                None => return rows,
                next => after = next,
            }
        }
    }

    /// Each row, as `ann 2027-01-01 3/10`.
    pub fn history(&self) -> Vec<String> {
        self.rows(None, None).iter().map(brief).collect()
    }
}

pub fn brief(row: &Usage) -> String {
    let limit = row.limit.map_or("unlimited".into(), |limit| limit.to_string());
    format!("{} {} {}/{limit}", row.client.as_deref().unwrap_or("everyone"), &row.start[..10], row.used)
}
