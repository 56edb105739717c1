//! Counters in Redis or Valkey: one server, a primary that Sentinels watch, or a cluster.
//!
//! A call passes from [`RedisStore`] to the `io_thread`, which queues it at the `endpoint` of one server (chosen by
//! `cluster`, in a cluster). There the `connection` encodes it as part of a `batch`, for the scripts in `lua/`.

mod batch;
mod call;
mod cluster;
mod connection;
mod connector;
mod cross_slot;
mod endpoint;
mod io_thread;
mod keys;
mod records;
mod script;
mod seeds;
mod sentinel;
pub(super) mod url;

use std::sync::Arc;

use redis::Value;
use weirgate_core::{Micros, Outcome, Plan};

use self::{
    call::{CallError, Context, Operation, Response},
    connector::Connector,
    io_thread::IoThread,
    keys::Keys,
    records::RecordCall,
    url::RedisUrl,
};
use super::{
    interface::{Listing, RecordKind, Store, StoreError, StoreReply, StoreStatus},
    settings::{StoreSettings, split_scheme},
};
use crate::{Reply, clock::Clock, fork::PerProcess, key::KeyHasher};

/// Redis alone: every call goes to Redis, and fails if Redis does. [`open`](crate::store::open) adds leases and
/// `on_store_failure`.
pub struct RedisStore {
    url: RedisUrl,
    context: Arc<Context>,
    io_thread: PerProcess<IoThread>,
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
            connector: Connector::new(url.login.clone(), url.tls.as_ref()).map_err(|cause| cannot_use(&cause))?,
            keys: Keys::new(settings.prefix.as_deref()).map_err(cannot_use)?,
            timeout: settings.timeout.max(1),
            local: Clock::system(),
            injected: clock.is_manual().then_some(clock),
            offset: 0.into(),
        });
        let io_thread = PerProcess::new();
        io_thread.with(|_| IoThread::start(&url, &context), |_| ()).map_err(|cause| cannot_use(&cause))?;
        Ok(Self { url, context, io_thread })
    }

    fn with_io_thread<T>(&self, work: impl FnOnce(&IoThread) -> T) -> Result<T, StoreError> {
        let started = self.io_thread.with(|_| IoThread::start(&self.url, &self.context), work);
        started.map_err(|cause| self.context.error(&cause))
    }

    fn submit<T: Send + 'static>(
        &self,
        operation: Operation,
        timeout: Option<Micros>,
        parse: impl FnOnce(Response) -> Result<T, &'static str> + Send + 'static,
    ) -> StoreReply<T> {
        let pending = match self.with_io_thread(|thread| thread.submit(operation, self.context.deadline(timeout))) {
            Ok(Ok(pending)) => pending,
            Ok(Err(error)) | Err(error) => return Reply::now(Err(error)),
        };
        Reply::later(async move {
            match pending.await.unwrap_or_else(CallError::closed) {
                Ok(response) => parse(response).map_err(|cause| StoreError(cause.into())),
                Err(CallError::Store(error)) => Err(error),
                Err(_) => Err(StoreError("a slot of the Redis cluster is moving".into())),
            }
        })
    }

    fn submit_record<T: Send + 'static>(
        &self,
        call: RecordCall,
        parse: impl FnOnce(Vec<Value>) -> Result<T, &'static str> + Send + 'static,
    ) -> StoreReply<T> {
        self.submit(Operation::Record(Arc::new(call)), None, |response| parse(response.into_values()))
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
        if plan.counters().is_empty() {
            return Reply::now(Ok(weirgate_core::decide(plan, &[], self.now())));
        }
        self.submit(Operation::Plan(Arc::new(plan.clone())), plan.patience, |response| Ok(response.into_outcome()))
    }

    fn put(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<()> {
        self.submit_record(RecordCall { value: value.into(), ttl, ..RecordCall::new("put", kind, key) }, |_| Ok(()))
    }

    fn get(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        self.submit_record(RecordCall::new("get", kind, key), records::parse_value)
    }

    fn take(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        self.submit_record(RecordCall::new("take", kind, key), records::parse_value)
    }

    fn list(&self, kind: RecordKind, seen: Option<u64>) -> StoreReply<Option<Listing>> {
        if kind == RecordKind::Ticket {
            return Reply::now(Err(self.context.error("tickets cannot be listed")));
        }
        let value = seen.map(|version| version.to_string().into_bytes()).unwrap_or_default();
        let call = RecordCall { value, ..RecordCall::new("list", kind, 0) };
        self.submit_record(call, move |values| records::parse_listing(&values, seen))
    }

    /// Redis expires its keys by itself.
    fn maintain(&self) {}

    fn status(&self) -> StoreStatus {
        let (errors, outage) = self.with_io_thread(IoThread::health).unwrap_or_else(|error| (0, Some(error)));
        let outage = outage.map(|error| error.0);
        StoreStatus { name: self.context.name.clone(), errors, outage, ..Default::default() }
    }
}
