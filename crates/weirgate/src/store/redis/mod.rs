//! Counters in Redis or Valkey: one server, a primary that Sentinels watch, or a cluster.
//!
//! A call passes from [`RedisStore`] to the `queue` of one server's `endpoint` (chosen by `cluster`, in a cluster).
//! There the `connection` encodes it as part of a `batch`, for the scripts in `lua/`. Replies are read by the
//! endpoint's `io_loop`, which runs on the `io_thread`, or by a `lone_caller` itself.

mod batch;
mod call;
mod cluster;
mod connection;
mod connector;
mod cross_slot;
mod durable;
mod endpoint;
mod eviction;
mod fault;
mod io_loop;
mod io_thread;
mod keys;
mod last_writes;
mod lone_caller;
mod probe;
mod queue;
mod records;
mod script;
mod search;
mod seeds;
mod sentinel;
mod socket;
mod stream;
mod tls;
mod upkeep;
pub(super) mod url;

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use parking_lot::Mutex;
use redis::Value;
use weirgate_core::{Counter, Micros, Outcome, Plan};

use self::{
    call::{Answer, CallError, CallResult, Context, Operation, Patience, Response, true_result},
    connector::Connector,
    durable::is_kept,
    io_thread::IoThread,
    keys::{Group, Keys},
    records::RecordCall,
    upkeep::{Submit, Upkeep},
    url::{Deployment, RedisUrl},
};
use super::{
    interface::{
        Attempt, Changes, Cursor, LastWrite, ListId, Listing, Page, RecordKind, Store, StoreError, StoreReply,
        StoreStatus,
    },
    settings::{StoreSettings, split_scheme},
};
use crate::{Reply, clock::Clock, fork::PerProcess, key::KeyHasher};

/// Redis alone: every call goes to Redis, and fails if Redis does. [`open`](crate::store::open) adds leases and
/// `on_store_failure`.
pub struct RedisStore {
    url: RedisUrl,
    context: Arc<Context>,
    io_thread: PerProcess<IoThread>,
    upkeep: PerProcess<Mutex<Upkeep>>,
}

impl RedisStore {
    /// Fails if Redis rejects the settings, such as the password, but not if it is down.
    ///
    /// Redis's own clock is used, unless `clock` is a manual one.
    pub fn open(settings: &StoreSettings, clock: Clock) -> Result<Self, StoreError> {
        let (scheme, rest) = split_scheme(settings.url.as_deref().unwrap_or_default());
        let url = RedisUrl::parse(&scheme, rest).unwrap_or(Err("a Redis URL starts with redis:// or rediss://"));
        let url = url.map_err(|cause| StoreError(cause.into()))?;
        let cannot_use = |cause: &str| StoreError(format!("cannot use {url}: {cause}"));
        let context = Arc::new(Context {
            name: url.to_string(),
            connector: Connector::new(&url).map_err(|cause| cannot_use(&cause))?,
            keys: Keys::new(settings.prefix.as_deref(), url.deployment == Deployment::Sharded).map_err(cannot_use)?,
            timeout: settings.timeout.max(1),
            local: Clock::system(),
            injected: clock.is_manual().then_some(clock),
            offset: 0.into(),
            keeps_durable: true.into(),
        });
        let io_thread = PerProcess::new();
        io_thread.with(|_| IoThread::start(&url, &context), |_| ()).map_err(|cause| cannot_use(&cause))?;
        let store = Self { url, context, io_thread, upkeep: PerProcess::new() };
        store.with_upkeep(Upkeep::start);
        Ok(store)
    }

    fn with_upkeep<T>(&self, work: impl FnOnce(&mut Upkeep, Submit<'_>) -> T) -> T {
        let make = |_: Option<&_>| Ok::<_, Infallible>(Mutex::new(Upkeep::new(self.context.clone())));
        let Ok(result) =
            self.upkeep.with(make, |upkeep| work(&mut upkeep.lock(), &|call| self.submit_record(call, Ok)));
        result
    }

    fn with_io_thread<T>(&self, work: impl FnOnce(&IoThread) -> T) -> Result<T, StoreError> {
        let started = self.io_thread.with(|_| IoThread::start(&self.url, &self.context), work);
        started.map_err(|cause| self.context.error(&cause))
    }

    fn submit<T: Send + 'static>(
        &self,
        operation: Operation,
        patience: Patience,
        convert: impl FnOnce(Answer) -> T + Send + 'static,
    ) -> Reply<T> {
        let failed = |error| Answer::Finished(Err(CallError::Store(error)));
        match self.with_io_thread(|thread| thread.submit(operation, patience)) {
            Ok(Ok((pending, endpoint))) => {
                Reply::later(async move { convert(lone_caller::wait(pending, endpoint).await) })
            }
            Ok(Err(error)) | Err(error) => Reply::now(convert(failed(error))),
        }
    }

    fn submit_plan<T: Send + 'static>(&self, plan: Arc<Plan>, goes_on: bool, convert: fn(Answer) -> T) -> Reply<T> {
        if plan.counters().is_empty() {
            let outcome = weirgate_core::decide(&plan, &[], self.now());
            return Reply::now(convert(Answer::Finished(Ok(Response::Plan(outcome)))));
        }
        if self.context.keeps_durable.load(Relaxed) && plan.commit && plan.counters().iter().any(is_kept) {
            let groups = plan.counters().iter().filter(|counter| is_kept(counter)).map(Group::of_counter);
            self.with_upkeep(|upkeep, submit| upkeep.note_use(groups, submit));
        }
        let until = plan.patience.map_or(Micros::MAX, |patience| self.context.local.now().saturating_add(patience));
        self.submit(Operation::Plan(plan), Patience { until, goes_on }, convert)
    }

    fn write_record(
        &self,
        operation: &'static str,
        kind: RecordKind,
        key: u128,
        value: &[u8],
        ttl: Micros,
    ) -> StoreReply<Option<Vec<u8>>> {
        if kind == RecordKind::Entry {
            let group = Group::of_list(ListId::of(key));
            self.with_upkeep(|upkeep, submit| upkeep.note_use([group].into_iter(), submit));
        }
        let call = RecordCall::on_record(&self.context.keys, operation, kind, key, value);
        self.submit_record(RecordCall { ttl, ..call }, records::parse_put)
    }

    fn has_shards(&self) -> bool {
        matches!(self.url.deployment, Deployment::Cluster | Deployment::Sharded)
    }

    fn submit_record<T: Send + 'static>(
        &self,
        call: RecordCall,
        parse: impl FnOnce(Vec<Value>) -> Result<T, &'static str> + Send + 'static,
    ) -> StoreReply<T> {
        self.submit(Operation::Record(Arc::new(call)), Patience::UNLIMITED, |answer| {
            parse(timely_response(answer)?.into_values()).map_err(|cause| StoreError(cause.into()))
        })
    }
}

fn response(result: CallResult) -> Result<Response, StoreError> {
    result.map_err(|error| match error {
        CallError::Store(error) => error,
        _ => StoreError("a slot of the Redis cluster is moving".into()),
    })
}

fn timely_response(answer: Answer) -> Result<Response, StoreError> {
    match answer {
        Answer::Finished(result) => response(result),
        Answer::Late(cause, _) => Err(cause),
    }
}

impl Store for RedisStore {
    fn hasher(&self) -> &KeyHasher {
        &KeyHasher::STABLE
    }

    fn now(&self) -> Micros {
        self.context.now()
    }

    fn apply(&self, plan: &Plan) -> StoreReply<Outcome> {
        self.submit_plan(Arc::new(plan.clone()), false, |answer| timely_response(answer).map(Response::into_outcome))
    }

    fn attempt(&self, plan: &Plan) -> Reply<Attempt> {
        self.attempt_shared(&Arc::new(plan.clone()))
    }

    fn attempt_shared(&self, plan: &Arc<Plan>) -> Reply<Attempt> {
        self.submit_plan(plan.clone(), true, |answer| {
            let outcome = |result| response(result).map(Response::into_outcome);
            match answer {
                Answer::Finished(result) => Attempt::Finished(outcome(result)),
                Answer::Late(_, rest) => Attempt::Late(Reply::later(true_result(rest)).map(outcome)),
            }
        })
    }

    fn last_writes(&self, counters: &[Counter]) -> StoreReply<Vec<Option<LastWrite>>> {
        last_writes::read(&self.context.keys, self.has_shards(), counters, self.now(), |call| {
            self.submit_record(call, Ok)
        })
    }

    fn put(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<()> {
        self.write_record("put", kind, key, value, ttl).map(|written| written.map(drop))
    }

    fn put_if_absent(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<Option<Vec<u8>>> {
        self.write_record("add", kind, key, value, ttl)
    }

    fn get(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        self.submit_record(RecordCall::on_record(&self.context.keys, "get", kind, key, &[]), records::parse_value)
    }

    fn take(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        self.submit_record(RecordCall::on_record(&self.context.keys, "take", kind, key, &[]), records::parse_value)
    }

    fn list(&self, kind: RecordKind, seen: Option<u64>) -> StoreReply<Option<Listing>> {
        if !matches!(kind, RecordKind::Node | RecordKind::Report) {
            return Reply::now(Err(self.context.error("only nodes and their reports can be listed at once")));
        }
        let call = RecordCall::list(&self.context.keys, kind, seen);
        self.submit_record(call, move |values| records::parse_listing(&values, seen))
    }

    fn changes(&self, kind: RecordKind, after: &Cursor) -> StoreReply<Changes> {
        if !RecordKind::FOLLOWED.contains(&kind) {
            return Reply::now(Err(self.context.error("that kind of record has no log of changes")));
        }
        self.submit_record(RecordCall::changes(&self.context.keys, kind, after), records::parse_changes)
    }

    fn may_hold_counters(&self) -> Result<bool, StoreError> {
        search::may_hold_counters(&self.context.keys, self.has_shards(), |call| {
            self.submit_record(call, search::parse_step)
        })
    }

    fn scan(&self, list: ListId, from: u128) -> StoreReply<Page> {
        self.submit_record(RecordCall::scan(&self.context.keys, list, from), |values| records::parse_page(&values))
    }

    fn maintain(&self) {
        self.with_upkeep(Upkeep::maintain);
    }

    fn status(&self) -> StoreStatus {
        let (errors, outage) = self.with_io_thread(IoThread::health).unwrap_or_else(|error| (0, Some(error)));
        let outage = outage.map(|error| error.0);
        let evicted = self.with_upkeep(|upkeep, _| upkeep.evicted());
        StoreStatus { name: self.context.name.clone(), evicted, errors, outage, ..Default::default() }
    }
}
