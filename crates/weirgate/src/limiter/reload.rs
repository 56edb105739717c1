//! Changes the policy of a running limiter.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::Arc,
};

use weirgate_core::{Micros, SECOND};

use super::{Limiter, builder::StoreChoice};
use crate::{
    Error, Mistake, Policy, PolicyError,
    policy::{Rule, Stamp},
    store::StoreSettings,
};

/// A policy that failed is tried again this often, because a file that it names may have been missing.
const RETRY_EVERY: Micros = SECOND;

/// The rules that a reload changed. All others keep what their keys have used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reloaded {
    pub added: Vec<&'static str>,
    pub removed: Vec<&'static str>,
    /// Rules with a counter that starts afresh, because its namespace, key, algorithm or window is new.
    pub restarted: Vec<&'static str>,
}

/// How reloading has gone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reloads {
    pub succeeded: u64,
    pub failed: u64,
    /// When the policy in force was loaded.
    pub loaded_at: Micros,
    /// Why the latest reload failed, if it did.
    pub error: Option<String>,
}

pub(super) struct Reloader {
    choice: StoreChoice,
    store: Option<StoreSettings>,
    reloads: Reloads,
}

impl Reloader {
    pub(super) fn new(choice: StoreChoice, policy: &Policy, now: Micros) -> Self {
        Self { store: choice.settings(policy), choice, reloads: Reloads { loaded_at: now, ..Reloads::default() } }
    }

    fn check_store(&self, policy: &Policy) -> Result<(), PolicyError> {
        let Some((old, new)) = self.store.as_ref().zip(self.choice.settings(policy)) else { return Ok(()) };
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
        let Some((_, cause)) = changes.into_iter().find(|(changed, _)| *changed) else { return Ok(()) };
        Err(PolicyError::new(policy.path(), Mistake::new(format!("{cause}: that needs a restart"))))
    }
}

impl Reloaded {
    fn between(old: &Policy, new: &Policy) -> Self {
        let families = |rule: &Rule| rule.meters().into_iter().map(|meter| meter.family).collect::<HashSet<_>>();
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

impl Limiter {
    /// Reads the policy again from where it came. If that fails, the old one stays in force. Both results are logged.
    pub fn reload(&self) -> Result<Reloaded, Error> {
        self.change_policy(Policy::reread, false)
    }

    /// Puts another policy in force. It is refused if it would need another store.
    pub fn replace(&self, policy: Policy) -> Result<Reloaded, Error> {
        self.change_policy(|_| Ok(policy), false)
    }

    pub fn reloads(&self) -> Reloads {
        self.0.reloader.lock().reloads.clone()
    }

    /// A retry that fails as before is neither logged nor counted.
    fn change_policy(
        &self,
        next: impl FnOnce(&Policy) -> Result<Policy, PolicyError>,
        is_retry: bool,
    ) -> Result<Reloaded, Error> {
        let mut reloader = self.0.reloader.lock();
        let old = self.0.live.load().policy.clone();
        match next(&old).and_then(|new| reloader.check_store(&new).map(|()| new)) {
            Ok(new) => {
                let changes = Reloaded::between(&old, &new);
                self.0.load.configure(new.load_source.as_ref());
                self.publish(Arc::new(new));
                let (succeeded, loaded_at) = (reloader.reloads.succeeded + 1, self.0.clock.now());
                reloader.reloads = Reloads { succeeded, loaded_at, error: None, ..reloader.reloads };
                tracing::info!("{changes}");
                Ok(changes)
            }
            Err(error) => {
                let message = error.to_string();
                if !is_retry || reloader.reloads.error.as_ref() != Some(&message) {
                    tracing::error!("the old policy stays in force: {message}");
                    reloader.reloads.failed += 1;
                    reloader.reloads.error = Some(message);
                }
                Err(error.into())
            }
        }
    }
}

/// Notices when the policy's files change.
#[derive(Default)]
pub(super) struct Watcher {
    seen: Vec<Stamp>,
    /// How the files stood when they last failed to load, and when that was.
    failed: Option<(Vec<Stamp>, Micros)>,
}

impl Watcher {
    /// Reloads files that have changed, but not since the last look: an editor may be halfway through writing one.
    pub(super) fn look(&mut self, limiter: &Limiter, now: Micros) {
        let policy = limiter.0.live.load().policy.clone();
        let stamps: Vec<Stamp> = policy.files.iter().map(Stamp::renewed).collect();
        if stamps != self.seen {
            self.seen = stamps;
            return;
        }
        let failed_at = self.failed.as_ref().filter(|(failed, _)| *failed == stamps).map(|(_, at)| *at);
        if stamps != policy.files && failed_at.is_none_or(|at| now >= at + RETRY_EVERY) {
            self.failed = limiter.change_policy(Policy::reread, failed_at.is_some()).is_err().then_some((stamps, now));
        }
    }
}
