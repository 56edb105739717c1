//! An engine's limiter in one process, and the stores that engines share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use weirgate::fork::PerProcess;
use weirgate::{Limiter, Policy, StoreRuntime};

use crate::error::Error;
use crate::options::Options;

/// How many times [`forget_memory`] has been called.
static RESETS: AtomicU32 = AtomicU32::new(0);
static STORES: PerProcess<Mutex<Stores>> = PerProcess::new();

/// By sharing, limits of one name count together in memory too, and a hundred views have one thread and one
/// connection to Redis.
#[derive(Default)]
struct Stores {
    open: HashMap<String, Weak<StoreRuntime>>,
    /// Counts in memory must outlive an engine, as they would in any other store.
    kept: Vec<Arc<StoreRuntime>>,
    resets: u32,
}

/// Gives every engine on a memory store an empty one, for use between an application's tests.
pub fn forget_memory() {
    RESETS.fetch_add(1, Ordering::Relaxed);
}

pub(crate) struct ProcessLimiter {
    pub limiter: Limiter,
    /// For a memory store, the value of [`RESETS`] when it was opened.
    resets: Option<u32>,
}

impl ProcessLimiter {
    pub fn start(options: &Options, policy: Policy) -> Result<Self, Error> {
        let url = options.store.as_deref().or(policy.store()).map(str::to_owned);
        let resets = (url.as_deref() == Some("memory")).then(|| RESETS.load(Ordering::Relaxed));
        let mut builder = Limiter::builder(policy).shared(true).watch(options.watch);
        if let Some(url) = &options.store {
            builder = builder.store_url(url);
        }
        let key = format!("{} {resets:?} {}", url.unwrap_or_else(default_folder_inputs), options.store_settings);
        let build = |stores: &Mutex<Stores>| {
            let mut stores = stores.lock();
            if let Some(runtime) = stores.open.get(&key).and_then(Weak::upgrade) {
                return builder.runtime(runtime).build();
            }
            let limiter = builder.build()?;
            stores.add(key, limiter.runtime(), resets);
            Ok(limiter)
        };
        Ok(Self { limiter: STORES.with(|_| Ok::<_, Error>(Mutex::default()), build)??, resets })
    }

    #[inline]
    pub fn is_current(&self) -> bool {
        self.resets.is_none_or(|resets| resets == RESETS.load(Ordering::Relaxed))
    }
}

/// What the default folder depends on, beside the policy's path. An application's tests may change any of it.
fn default_folder_inputs() -> String {
    format!("{:?}", (std::env::current_dir().ok(), ["STATE_DIRECTORY", "XDG_STATE_HOME"].map(std::env::var_os)))
}

impl Stores {
    fn add(&mut self, key: String, runtime: &Arc<StoreRuntime>, resets: Option<u32>) {
        if let Some(resets) = resets {
            if std::mem::replace(&mut self.resets, resets) != resets {
                self.kept.clear();
            }
            self.kept.push(runtime.clone());
        }
        self.open.retain(|_, open| open.strong_count() > 0);
        self.open.insert(key, Arc::downgrade(runtime));
    }
}
