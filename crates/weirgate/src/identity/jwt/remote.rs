//! A key set at a URL, refreshed in the background.
//!
//! Requests start each refresh, on a thread that then ends. So nothing runs while a server is idle, and a forked worker
//! refreshes as its parent does.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use weirgate_core::{Micros, SECOND};

use super::keys::{self, Key, MAX_KEYS_MIB};
use crate::{Clock, deployment::remote_url::RemoteUrl, fork, identity::source::KeySetFetches, weak_list::WeakList};

const REFRESH_EVERY: Micros = 300 * SECOND;
/// However many unknown keys are named, the provider is asked no more often than this.
const RETRY_EVERY: Micros = 10 * SECOND;
const TIMEOUT: Duration = Duration::from_secs(5);

/// A reload finds its keys here, so that it neither waits nor loses them while the provider is down.
static IN_USE: Mutex<WeakList<RemoteKeys>> = Mutex::new(WeakList::new());

pub(super) struct RemoteKeys {
    url: RemoteUrl,
    fetches: KeySetFetches,
    keys: ArcSwap<Vec<Key>>,
    text: Mutex<String>,
    /// Goes up after the keys change.
    edition: AtomicU64,
    asked: AtomicU64,
    /// The fork generation that is fetching, or 0. A flag would stay set for ever in a child forked meanwhile.
    fetcher: AtomicU32,
}

impl RemoteKeys {
    /// A provider that is down does not stop a server from starting.
    pub(super) fn shared(url: &str, fetches: KeySetFetches) -> Result<Arc<Self>, &'static str> {
        let url = RemoteUrl::parse(url).ok_or("`jwks` is an https:// URL or a file's name")?;
        let is_same = |known: &Arc<Self>| known.url == url && known.fetches == fetches;
        if let Some(known) = IN_USE.lock().alive().into_iter().find(is_same) {
            return Ok(known);
        }
        let remote = Arc::new(Self {
            url,
            fetches,
            keys: ArcSwap::default(),
            text: Mutex::default(),
            edition: AtomicU64::new(0),
            asked: AtomicU64::new(Clock::system().now()),
            fetcher: AtomicU32::new(0),
        });
        if remote.url.is_exposed() {
            tracing::warn!("{} is plain HTTP: whoever can alter that traffic can pose as any user", remote.url);
        }
        if fetches != KeySetFetches::Never {
            remote.refresh();
        }
        IN_USE.lock().push(Arc::downgrade(&remote));
        Ok(remote)
    }

    pub(super) fn keys(&self) -> Arc<Vec<Key>> {
        self.keys.load_full()
    }

    /// Also starts a refresh, if one is due.
    #[inline]
    pub(super) fn edition(self: &Arc<Self>, now: Micros) -> u64 {
        self.refresh_if_older(REFRESH_EVERY, now);
        self.edition.load(Acquire)
    }

    pub(super) fn refresh_soon(self: &Arc<Self>, now: Micros) {
        self.refresh_if_older(RETRY_EVERY, now);
    }

    #[inline]
    fn refresh_if_older(self: &Arc<Self>, age: Micros, now: Micros) {
        if now.abs_diff(self.asked.load(Relaxed)) < age
            || self.fetches != KeySetFetches::AsNeeded
            || self.fetcher.swap(fork::generation(), Acquire) == fork::generation()
        {
            return;
        }
        self.asked.store(now, Relaxed);
        let remote = self.clone();
        let refresh = move || {
            remote.refresh();
            remote.fetcher.store(0, Release);
        };
        if std::thread::Builder::new().name("weirgate-jwks".into()).spawn(refresh).is_err() {
            self.fetcher.store(0, Release);
        }
    }

    fn refresh(&self) {
        match self.fetch().map_err(|error| error.to_string()).and_then(|text| Ok((keys::from_set(&text)?, text))) {
            Ok((keys, text)) => {
                let mut known = self.text.lock();
                if *known != text {
                    *known = text;
                    self.keys.store(Arc::new(keys));
                    self.edition.fetch_add(1, Release);
                }
            }
            Err(cause) => {
                let effect =
                    if self.keys().is_empty() { "its tokens count as anonymous" } else { "the last ones stay" };
                tracing::warn!("cannot get the keys at {}: {cause}; meanwhile {effect}", self.url);
            }
        }
    }

    fn fetch(&self) -> Result<String, ureq::Error> {
        let mut response = self.url.agent_config(TIMEOUT).build().new_agent().get(&self.url.0).call()?;
        response.body_mut().with_config().limit(MAX_KEYS_MIB << 20).read_to_string()
    }
}
