//! Changes the policy of a running limiter.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::Arc,
};

use parking_lot::Mutex;
use weirgate_core::Micros;

use super::effective::PolicyCell;
use crate::{
    Clock, Error, Mistake, Policy, PolicyError, Rule,
    load::LoadMeter,
    observe::{Observer, Reloads},
    store::StoreSettings,
    watch::{Stamp, Watcher},
};

/// The rules that a reload changed. All others keep what their keys have used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reloaded {
    /// Rules that are new.
    pub added: Vec<&'static str>,
    /// Rules that have gone.
    pub removed: Vec<&'static str>,
    /// Rules with a counter that starts afresh, because its namespace, key, algorithm or window is new.
    pub restarted: Vec<&'static str>,
}

impl Reloaded {
    fn between(old: &Policy, new: &Policy) -> Self {
        let families =
            |rule: &Rule| rule.counters().into_iter().map(|template| template.family).collect::<HashSet<_>>();
        let (mut left, mut changes) =
            (old.rules().map(|rule| (rule.name(), rule)).collect::<HashMap<_, _>>(), Self::default());
        for rule in new.rules() {
            match left.remove(rule.name()) {
                None => changes.added.push(rule.name()),
                Some(old) if !families(rule).is_subset(&families(old)) => changes.restarted.push(rule.name()),
                Some(_) => {}
            }
        }
        changes.removed = old.rules().map(Rule::name).filter(|name| left.contains_key(name)).collect();
        changes
    }
}

impl fmt::Display for Reloaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("reloaded the policy")?;
        let lists = [("added", &self.added), ("removed", &self.removed), ("counters start afresh in", &self.restarted)];
        lists
            .iter()
            .filter(|(_, rules)| !rules.is_empty())
            .try_for_each(|(what, rules)| write!(f, "; {what} {}", rules.join(", ")))
    }
}

/// What the application has said about the store, which wins over the policy.
#[derive(Default)]
pub(super) struct StoreChoice {
    pub url: Option<String>,
    pub shared: bool,
    /// Whether it has opened the store itself, so that the policy's settings are not used.
    pub is_supplied: bool,
}

impl StoreChoice {
    /// The store that `policy` would be given.
    pub fn settings(&self, policy: &Policy) -> StoreSettings {
        let url = self.url.clone().or_else(|| policy.store.url.clone());
        let durable = url.is_none() && (self.shared || policy.store.durable);
        let url = url.or_else(|| (!durable).then(|| "memory".into()));
        StoreSettings { url, durable, ..policy.store.clone() }
    }

    /// A running limiter cannot change its store.
    fn check_same_store(&self, running: &Policy, policy: &Policy) -> Result<(), PolicyError> {
        let (old, new) = (self.settings(running), self.settings(policy));
        let changes = [
            (new.durable && !old.durable, "the store would become the default file, which a calendar quota uses"),
            (
                old.durable && policy.store().is_none() && !new.durable,
                "with no calendar quota, the store would be memory",
            ),
            (old.url != new.url, "`store` has changed"),
            (old.prefix != new.prefix, "`store_prefix` has changed"),
            (old.max_memory != new.max_memory, "`max_memory` has changed"),
            (old.timeout != new.timeout, "`store_timeout` has changed"),
        ];
        let Some((_, cause)) = changes.into_iter().find(|(changed, _)| *changed && !self.is_supplied) else {
            return Ok(());
        };
        Err(PolicyError::new(policy.path(), Mistake::new(format!("{cause}: that needs a restart"))))
    }
}

pub(super) struct Reloader {
    policy: Arc<PolicyCell>,
    load: Arc<LoadMeter>,
    observer: Arc<Observer>,
    clock: Clock,
    store: StoreChoice,
    watcher: Option<Mutex<Watcher>>,
    /// The policy's reloads. The lock is held throughout a reload, so that one runs at a time.
    reloads: Mutex<Reloads>,
    /// The reloads of rules that the caller keeps outside the policy.
    external_reloads: Mutex<Reloads>,
}

impl Reloader {
    pub fn new(
        policy: Arc<PolicyCell>,
        load: Arc<LoadMeter>,
        observer: Arc<Observer>,
        clock: Clock,
        store: StoreChoice,
        watch: bool,
    ) -> Self {
        let reloads = Mutex::new(Reloads { loaded_at: clock.now(), ..Reloads::default() });
        let (watcher, external_reloads) = (watch.then(Mutex::default), Mutex::default());
        let reloader = Self { policy, load, observer, clock, store, watcher, reloads, external_reloads };
        reloader.configure(&reloader.policy.get());
        reloader
    }

    /// Puts the policy that `next` gives in force. A retry that fails as before is neither logged nor counted.
    pub fn change(
        &self,
        next: impl FnOnce(&Policy) -> Result<Policy, PolicyError>,
        is_retry: bool,
    ) -> Result<Reloaded, Error> {
        let mut reloads = self.reloads.lock();
        let old = self.policy.get();
        match next(&old).and_then(|new| self.store.check_same_store(&old, &new).map(|()| new)) {
            Ok(new) => {
                let changes = Reloaded::between(&old, &new);
                self.configure(&new);
                self.policy.set(new);
                reloads.record(Ok(()));
                reloads.loaded_at = self.clock.now();
                tracing::info!("{changes}");
                Ok(changes)
            }
            Err(error) => {
                let message = error.to_string();
                if !is_retry || reloads.error.as_ref() != Some(&message) {
                    tracing::error!("the old policy stays in force: {message}");
                    reloads.record(Err(message));
                }
                Err(error.into())
            }
        }
    }

    /// Reloads the policy if its files are watched and have changed.
    pub fn poll_files(&self, now: Micros) {
        let Some(watcher) = &self.watcher else { return };
        let policy = self.policy.get();
        let present = policy.files.iter().map(Stamp::renewed).collect();
        watcher.lock().poll(&policy.files, present, now, |is_retry| self.change(Policy::reread, is_retry).is_ok());
    }

    pub fn record_external(&self, result: Result<(), String>) {
        self.external_reloads.lock().record(result);
    }

    pub fn reloads(&self) -> Reloads {
        let own = self.reloads.lock().clone();
        let external = self.external_reloads.lock().clone();
        let (succeeded, failed) = (own.succeeded + external.succeeded, own.failed + external.failed);
        Reloads { succeeded, failed, error: own.error.or(external.error), ..own }
    }

    fn configure(&self, policy: &Policy) {
        self.load.configure(policy.load_source.as_ref());
        self.observer.learn_keys(policy);
    }
}
