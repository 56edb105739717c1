//! Writes this process's reports, and agrees with the other nodes on the secret of pseudonyms.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use weirgate_core::{END_OF_TIME, Micros, SECOND};

use super::{
    member::{LocalNode, Member},
    report::NodeReport,
};
use crate::{
    Reply,
    key::{KeyHasher, Part, random},
    limiter::tasks::Spawner,
    observe::{HISTORY_SECONDS, PseudonymKey, Pseudonyms, TOP_PERIOD},
    secret::has_secret,
    store::{RecordKind, Store, StoreReply, namespace_id},
    weak_list::WeakList,
};

/// A node with news reports this often.
pub(super) const REPORT_INTERVAL: Micros = 2 * SECOND;

/// A node with none reports this often. In a file, a long interval keeps idle processes from writing to the disk.
const IDLE_INTERVAL: Micros = 5 * SECOND;
const IDLE_INTERVAL_IN_FILE: Micros = 30 * SECOND;

/// A node counts as running until it has missed this many reports.
const MISSED_REPORTS: u64 = 3;

/// A report outlasts its node, whose traffic is still part of the last five minutes.
const REPORT_TTL: Micros = (HISTORY_SECONDS + 30) * SECOND;

/// The secret is offered again this often, in case the store has lost it.
const SECRET_INTERVAL: Micros = 30 * SECOND;

pub(in crate::limiter) struct Reporter {
    store: Arc<dyn Store>,
    spawner: Spawner,
    pub pseudonyms: Arc<Pseudonyms>,
    /// `None` if no other process can use the store.
    idle_interval: Option<Micros>,
    id: u128,
    started_at: Micros,
    members: Mutex<WeakList<Member>>,
    state: Mutex<State>,
    /// Whether a write has failed, so that all must be written again.
    has_failed: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    /// By namespace.
    sent: BTreeMap<String, Sent>,
    secret_offered_at: Micros,
    has_left: bool,
}

struct Sent {
    report: NodeReport,
    progress: Progress,
}

/// Changes whenever a node has something new to report.
#[derive(Clone, Copy, Default, PartialEq)]
struct Progress {
    requests: u64,
    last_busy_second: u64,
    top_period: u64,
    reloads: u64,
}

impl Reporter {
    pub fn new(store: Arc<dyn Store>, spawner: Spawner) -> Self {
        let idle_interval = match store.status().name.as_str() {
            "memory" => None,
            name if name.starts_with("file") => Some(IDLE_INTERVAL_IN_FILE),
            _ => Some(IDLE_INTERVAL),
        };
        let (id, started_at) = (u128::from(random()) << 64 | u128::from(random()), store.now());
        let (pseudonyms, (members, state, has_failed)) = (Arc::new(Pseudonyms::new()), Default::default());
        Self { store, spawner, pseudonyms, idle_interval, id, started_at, members, state, has_failed }
    }

    pub fn add(&self, member: &Arc<Member>) {
        self.members.lock().push(Arc::downgrade(member));
    }

    pub(super) fn is_shared(&self) -> bool {
        self.idle_interval.is_some()
    }

    /// The key of this process's report and traffic.
    pub(super) fn key(&self, namespace: &str) -> u128 {
        self.id ^ u128::from(namespace_id(namespace))
    }

    /// This process, once for each namespace that it uses.
    pub(super) fn nodes(&self) -> BTreeMap<String, LocalNode> {
        let (mut nodes, members) = (BTreeMap::new(), self.members.lock().alive());
        for member in members {
            let namespace = member.policy.get().namespace.clone();
            let node = LocalNode { namespace: namespace.clone(), members: Vec::new(), started_at: self.started_at };
            nodes.entry(namespace).or_insert(node).members.push(member);
        }
        nodes
    }

    /// Takes the store's secret, or gives it this process's if it has none. An operator's own secret wins.
    pub fn agree_on_secret(&self) -> Reply<()> {
        if !self.is_shared() || has_secret() {
            return Reply::now(());
        }
        self.state.lock().secret_offered_at = self.store.now();
        let (key, pseudonyms) = (KeyHasher::STABLE.hash(&[Part::Text("pseudonym secret")]), self.pseudonyms.clone());
        let offered = self.store.put_if_absent(RecordKind::Note, key, &pseudonyms.key().0, END_OF_TIME);
        self.noting_failure(offered.map(move |standing| {
            let standing = standing?.and_then(|bytes| bytes.try_into().ok());
            standing.into_iter().for_each(|secret| pseudonyms.set_key(PseudonymKey(secret)));
            Ok(())
        }))
    }

    /// Records each limiter's history, and reports if it is time to. It does not wait for the store.
    pub fn tick(&self) {
        let now = self.store.now();
        let nodes: Vec<_> = self.nodes().into_values().map(|node| (progress(&node, now), node)).collect();
        let Some(idle_interval) = self.idle_interval.filter(|_| !self.state.lock().has_left) else { return };
        if self.store.status().outage.is_some() {
            return self.has_failed.store(true, Relaxed);
        }
        let has_failed = self.has_failed.swap(false, Relaxed);
        if has_failed || now.abs_diff(self.state.lock().secret_offered_at) >= SECRET_INTERVAL {
            self.spawner.spawn(self.agree_on_secret());
        }
        let mut state = self.state.lock();
        if state.sent.is_empty() {
            // A store may drop expired reports only when they are listed, and no operator may ever ask.
            drop(self.store.list(RecordKind::Report, None));
        }
        if has_failed {
            state.sent.values_mut().for_each(|sent| sent.progress = Progress::default());
        }
        for (progress, node) in nodes {
            let is_due = state.sent.get(&node.namespace).is_none_or(|sent| {
                // The first news after a quiet time goes at once.
                let (interval, since) = match sent.progress == progress {
                    true => (idle_interval, sent.report.reported_at),
                    false => (REPORT_INTERVAL, sent.report.edition),
                };
                now.abs_diff(since) >= interval
            });
            if is_due && !state.has_left {
                self.spawner.spawn(self.report(&mut state, &node, progress, now + MISSED_REPORTS * idle_interval));
            }
        }
    }

    /// Reports for the last time. The node is then no longer listed, but its traffic is.
    pub fn leave(&self) -> Reply<()> {
        if !self.is_shared() || self.store.status().outage.is_some() {
            return Reply::now(());
        }
        let (now, mut state, mut writes) = (self.store.now(), self.state.lock(), Vec::new());
        state.has_left = true;
        for node in self.nodes().into_values() {
            // A time one second ahead makes the history include the second that is still under way.
            let progress = progress(&node, now + SECOND);
            if progress.requests > 0 {
                writes.push(self.report(&mut state, &node, progress, 0));
            }
        }
        for Sent { report, .. } in state.sent.values_mut().filter(|sent| sent.report.running_until > 0) {
            report.running_until = 0;
            writes.push(self.write(report));
        }
        Reply::all(writes).map(drop)
    }

    fn report(&self, state: &mut State, node: &LocalNode, progress: Progress, running_until: Micros) -> Reply<()> {
        let (now, sent, mut writes) = (self.store.now(), state.sent.get(&node.namespace), Vec::new());
        let mut edition = sent.map_or(0, |sent| sent.report.edition);
        if sent.is_none_or(|sent| sent.progress != progress) {
            let traffic = node.traffic(now.max(edition + 1), now);
            edition = if traffic.is_empty() { 0 } else { traffic.edition };
            if edition > 0 {
                let put = self.store.put(RecordKind::Note, self.key(&node.namespace), &traffic.encode(), REPORT_TTL);
                writes.push(self.noting_failure(put));
            }
        }
        let report = NodeReport { running_until, edition, ..node.report(now) };
        writes.push(self.write(&report));
        state.sent.insert(node.namespace.clone(), Sent { report, progress });
        Reply::all(writes).map(drop)
    }

    fn write(&self, report: &NodeReport) -> Reply<()> {
        let (key, value) = (self.key(&report.namespace), serde_json::to_vec(report).expect("a report is plain data"));
        match report {
            NodeReport { running_until: 0, edition: 0, .. } => self.store.take(RecordKind::Report, key).map(drop),
            _ => self.noting_failure(self.store.put(RecordKind::Report, key, &value, REPORT_TTL)),
        }
    }

    fn noting_failure(&self, write: StoreReply<()>) -> Reply<()> {
        let has_failed = self.has_failed.clone();
        write.map(move |result| result.unwrap_or_else(|_| has_failed.store(true, Relaxed)))
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        // The calls are made whether or not their replies are awaited.
        drop(self.leave());
    }
}

/// Brings the node's histories up to date, and says how far it has got.
fn progress(node: &LocalNode, now: Micros) -> Progress {
    let mut progress = Progress { top_period: now / TOP_PERIOD, ..Progress::default() };
    for member in &node.members {
        let reloads = member.reloader.reloads();
        progress.requests += member.observer.request_count();
        progress.last_busy_second = progress.last_busy_second.max(member.observer.record_history(now));
        progress.reloads += 1 + reloads.succeeded + reloads.failed;
    }
    progress
}
