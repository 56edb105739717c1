//! An engine's limiter in one process, and the files and connections that engines share.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use weirgate::fork::PerProcess;
use weirgate::{Builder, Limiter, Policy, StoreRuntime};

use crate::error::Error;
use crate::options::{Options, is_memory};
use crate::{default_store, upgrade};

/// By their URL and settings. By sharing, a hundred views have one thread and one connection to Redis.
type Stores = HashMap<String, Weak<StoreRuntime>>;

static STORES: PerProcess<Mutex<Stores>> = PerProcess::new();

pub(crate) struct ProcessLimiter {
    pub limiter: Limiter,
    /// A forked worker must find the same store, even if it has changed its working folder or its user.
    url: String,
    /// For a memory store, how many times memory had been forgotten when it was opened.
    resets: Option<u32>,
}

impl ProcessLimiter {
    /// `old` is the limiter from before a fork, or from before memory was forgotten.
    pub fn start(options: &Options, old: Option<&Self>) -> Result<Self, Error> {
        // The file may have been reloaded since start-up.
        let policy = old.map_or_else(|| options.policy.clone(), |old| Policy::clone(&old.limiter.policy()));
        let url = match old.map(|old| &old.url).or(options.store.as_ref()) {
            Some(url) => url.clone(),
            None => default_store::url(&policy)?,
        };
        let is_policys = match policy.path() {
            Some(path) if options.store.is_none() => default_store::is_default_folder(&url, path),
            _ => options.policy.store() == Some(&url),
        };
        let mut builder = Limiter::builder(policy).shared(true).watch(options.watch);
        // A reload can refuse a change to the policy's own store only if no other has been put in its place.
        if !is_policys {
            builder = builder.store_url(&url);
        }
        if is_memory(&url) {
            let resets = Some(options.memory.resets());
            return Ok(Self { limiter: options.memory.build(builder, &options.store_settings)?, url, resets });
        }
        options.memory.note_other_store();
        let key = format!("{url} {}", options.store_settings);
        let limiter = STORES.get_or_init(Mutex::default, |stores| build(builder, key, &mut stores.lock()))?;
        if old.is_none() {
            upgrade::check(options, &limiter)?;
        }
        Ok(Self { limiter, url, resets: None })
    }

    #[inline]
    pub fn is_current(&self, options: &Options) -> bool {
        self.resets.is_none_or(|resets| resets == options.memory.resets())
    }
}

fn build(builder: Builder, key: String, stores: &mut Stores) -> Result<Limiter, Error> {
    if let Some(runtime) = stores.get(&key).and_then(Weak::upgrade) {
        return Ok(builder.runtime(runtime).build()?);
    }
    let limiter = builder.build()?;
    upgrade::mark(limiter.store());
    stores.retain(|_, open| open.strong_count() > 0);
    stores.insert(key, Arc::downgrade(limiter.runtime()));
    Ok(limiter)
}
