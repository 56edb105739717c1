//! Counters in Redis or Valkey: one server, a primary that Sentinels watch, or a cluster.

mod batch;
mod call;
mod cluster;
mod connect;
mod driver;
mod keys;
mod lane;
mod link;
mod records;
mod script;
mod sentinel;
mod spread;
mod url;

use std::sync::Arc;

use arc_swap::ArcSwap;
use redis::Value;
use weirgate_core::{Micros, Outcome, Plan};

pub(super) use self::url::RedisUrl;
use self::{
    call::{Answer, Context, Work},
    connect::Connector,
    driver::Driver,
    keys::Keys,
    records::{Operation, RecordCall},
};
use super::{Listing, RecordKind, Store, StoreError, StoreReply, StoreSettings, StoreStatus, open::split_scheme};
use crate::{Reply, clock::Clock, key::KeyHasher};

/// The bare Redis store: every call goes to Redis, and fails if Redis does. [`open`](super::open) adds leases and
/// `on_store_failure`.
pub struct RedisStore {
    url: RedisUrl,
    context: Arc<Context>,
    driver: ArcSwap<Driver>,
}

impl RedisStore {
    /// Fails if Redis objects to the settings, as to a wrong password, but not if it is down.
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
        let driver = Driver::start(&url, &context).map_err(|cause| cannot_use(&cause))?;
        Ok(Self { url, context, driver: ArcSwap::from_pointee(driver) })
    }

    /// A fork leaves the driver's thread behind, so a child starts its own.
    fn driver(&self) -> Result<arc_swap::Guard<Arc<Driver>>, StoreError> {
        let driver = self.driver.load();
        if driver.is_in_this_process() {
            return Ok(driver);
        }
        let started = Driver::start(&self.url, &self.context).map_err(|cause| self.context.error(&cause))?;
        self.driver.compare_and_swap(&driver, Arc::new(started));
        Ok(self.driver.load())
    }

    fn ask<T: Send + 'static>(
        &self,
        work: Work,
        patience: Option<Micros>,
        read: impl FnOnce(Answer) -> Result<T, &'static str> + Send + 'static,
    ) -> StoreReply<T> {
        let answer = match self.driver().and_then(|driver| driver.submit(work, self.context.deadline(patience))) {
            Ok(answer) => answer,
            Err(error) => return Reply::now(Err(error)),
        };
        Reply::later(async move {
            match answer.await {
                Ok(Ok(answer)) => read(answer).map_err(|cause| StoreError(cause.into())),
                Ok(Err(call::Failure::Store(error))) => Err(error),
                Ok(Err(_)) => Err(StoreError("a slot of the Redis cluster is moving".into())),
                Err(_) => Err(StoreError("the connection to Redis is closed".into())),
            }
        })
    }

    fn record<T: Send + 'static>(
        &self,
        call: RecordCall,
        read: impl FnOnce(Vec<Value>) -> Result<T, &'static str> + Send + 'static,
    ) -> StoreReply<T> {
        self.ask(Work::Record(Arc::new(call)), None, |answer| match answer {
            Answer::Record(values) => read(values),
            Answer::Outcome(_) => Err(script::MALFORMED),
        })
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
        self.ask(Work::Plan(Arc::new(plan.clone())), plan.patience, |answer| match answer {
            Answer::Outcome(outcome) => Ok(outcome),
            Answer::Record(_) => Err(script::MALFORMED),
        })
    }

    fn put(&self, kind: RecordKind, key: u128, value: &[u8], ttl: Micros) -> StoreReply<()> {
        self.record(RecordCall { kind, key, operation: Operation::Put { value: value.into(), ttl } }, |_| Ok(()))
    }

    fn get(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        self.record(RecordCall { kind, key, operation: Operation::Get }, records::value)
    }

    fn take(&self, kind: RecordKind, key: u128) -> StoreReply<Option<Vec<u8>>> {
        self.record(RecordCall { kind, key, operation: Operation::Take }, records::value)
    }

    fn list(&self, kind: RecordKind, seen: Option<u64>) -> StoreReply<Option<Listing>> {
        if kind == RecordKind::Ticket {
            return Reply::now(Err(self.context.error("tickets cannot be listed")));
        }
        let call = RecordCall { kind, key: 0, operation: Operation::List { seen } };
        self.record(call, move |answer| records::listing(&answer, seen))
    }

    /// Redis expires its keys by itself.
    fn maintain(&self) {}

    fn status(&self) -> StoreStatus {
        let (errors, outage) = self.driver().map_or_else(|error| (0, Some(error)), |driver| driver.health());
        StoreStatus {
            name: self.context.name.clone(),
            errors,
            outage: outage.map(|error| error.0),
            ..Default::default()
        }
    }
}
