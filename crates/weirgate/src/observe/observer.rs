//! Counts each decision.
//!
//! That takes no lock and writes nothing that another thread writes. Counts are exact, and kept by each thread for
//! itself; whatever costs more is done for a sample.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashSet;
use thread_local::ThreadLocal;
use weirgate_core::{Choice, Decision, Micros, Outcome, Plan};

use super::counts::{Registry, RequestCounts, RuleCounts, RuleCountsIndex, add_decisions, register};
use super::decision_kind::DecisionKind;
use super::pseudonym::{ClientKey, RuleKeys};
use super::refusal_log::{RefusalEvent, RefusalLog};
use super::sampler::Sampler;
use super::sketch::heaviest;
use super::snapshot::{LATENCY_BOUNDS, REMAINING_BOUNDS, Traffic};
use super::top::{MAX_TOP_CLIENTS, RowKey, TopClient, TopClients, TopList};
use crate::{Clock, Policy};

/// The subject of each group of a plan, or `None` where the key is `global`.
type Subjects = [Option<u128>];

/// Counts a limiter's decisions.
pub(crate) struct Observer {
    enabled: bool,
    /// Absent for the memory store, which answers in about the time that it takes to read a clock twice.
    latency_clock: Option<Clock>,
    threads: ThreadLocal<ThreadState>,
    requests: Registry<RequestCounts>,
    rules: Registry<RuleCounts>,
    admitted: TopList,
    refused: TopList,
    log: RefusalLog,
    keys: RuleKeys,
}

/// A thread's own part. When the thread ends, a later one takes it over.
#[repr(align(128))]
struct ThreadState {
    number: usize,
    requests: Arc<RequestCounts>,
    rules: RefCell<RuleCountsIndex>,
    admissions: Sampler,
    refusals: Sampler,
}

impl Observer {
    pub fn new(enabled: bool, latency_clock: Option<Clock>) -> Self {
        Self {
            enabled,
            latency_clock: latency_clock.filter(|_| enabled),
            threads: ThreadLocal::new(),
            requests: Registry::default(),
            rules: Registry::default(),
            admitted: TopList::default(),
            refused: TopList::default(),
            log: RefusalLog::default(),
            keys: RuleKeys::new(),
        }
    }

    /// The `started` of [`record`](Self::record). Call it just before a plan goes to the store.
    #[inline]
    pub fn start(&self) -> Micros {
        self.latency_clock.as_ref().map_or(0, Clock::now)
    }

    /// Counts a decision that a plan made.
    #[inline]
    pub fn record(&self, started: Micros, plan: &Plan, outcome: &Outcome, decision: &Decision, subjects: &Subjects) {
        if !self.enabled {
            return;
        }
        let (local, kind) = (self.local(), DecisionKind::of(decision));
        local.requests.decisions[kind as usize].add(1);
        if let Some(clock) = &self.latency_clock {
            local.requests.store_latency.add(&LATENCY_BOUNDS, clock.now().saturating_sub(started), 1);
        }
        if kind == DecisionKind::Allowed && outcome.choices.iter().all(|choice| *choice == Choice::Option(0)) {
            let mut rules = local.rules.borrow_mut();
            plan.groups().for_each(|(group, _)| rules.count(group.rule, group.tag, DecisionKind::Allowed, &self.rules));
        } else {
            self.count_rules(local, plan, outcome, decision, subjects);
        }
        if decision.allowed
            && let Some(weight) = local.admissions.weight(decision.now)
        {
            self.sample_admission(local, plan, decision, weight, subjects);
        }
    }

    /// Counts a decision that took no plan: the request was exempt, blocked or banned, or no rule matched.
    pub fn record_unplanned(&self, decision: &Decision, subject: impl FnOnce() -> Option<u128>) {
        if !self.enabled {
            return;
        }
        let (local, kind) = (self.local(), DecisionKind::of(decision));
        local.requests.decisions[kind as usize].add(1);
        if let Some(&rule) = decision.denied_by.first()
            && let Some(weight) = local.refusals.weight(decision.now)
        {
            self.sample_refusal(local, RefusalEvent { subject: subject(), rule, outcome: kind }, decision, weight);
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    #[inline]
    fn local(&self) -> &ThreadState {
        self.threads.get_or(|| {
            let requests = register(&self.requests, RequestCounts::default());
            let number = self.requests.lock().len();
            let (rules, admissions, refusals) = Default::default();
            ThreadState { number, requests, rules, admissions, refusals }
        })
    }

    #[inline(never)]
    fn count_rules(
        &self,
        local: &ThreadState,
        plan: &Plan,
        outcome: &Outcome,
        decision: &Decision,
        subjects: &Subjects,
    ) {
        let mut any_refusal = false;
        for (group, kind) in DecisionKind::of_groups(plan, outcome) {
            any_refusal |= kind.is_refusal();
            if decision.allowed || kind.is_refusal() {
                local.rules.borrow_mut().count(group.rule, group.tag, kind, &self.rules);
            }
        }
        let Some(weight) = any_refusal.then(|| local.refusals.weight(decision.now)).flatten() else { return };
        if !decision.allowed {
            self.sample_remaining(local, decision, weight);
        }
        for (index, (group, kind)) in DecisionKind::of_groups(plan, outcome).enumerate() {
            if kind.is_refusal() {
                let event = RefusalEvent { subject: subjects[index], rule: group.rule, outcome: kind };
                self.sample_refusal(local, event, decision, weight);
            }
        }
    }

    #[inline(never)]
    fn sample_admission(
        &self,
        local: &ThreadState,
        plan: &Plan,
        decision: &Decision,
        weight: u64,
        subjects: &Subjects,
    ) {
        self.sample_remaining(local, decision, weight);
        for (index, (group, _)) in plan.groups().enumerate() {
            if let Some(subject) = subjects[index] {
                let key = RowKey { subject, rule: group.rule, outcome: DecisionKind::Allowed };
                self.admitted.add(local.number, key, weight, decision.now);
            }
        }
    }

    fn sample_refusal(&self, local: &ThreadState, event: RefusalEvent, decision: &Decision, weight: u64) {
        if let RefusalEvent { subject: Some(subject), rule, outcome } = event {
            self.refused.add(local.number, RowKey { subject, rule, outcome }, weight, decision.now);
        }
        self.log.write(event, decision, &self.keys);
    }

    fn sample_remaining(&self, local: &ThreadState, decision: &Decision, weight: u64) {
        let mut rules = local.rules.borrow_mut();
        for limits in decision.limits.chunk_by(|one, next| one.rule == next.rule) {
            let shares =
                limits.iter().map(|limit| (limit.remaining as f64 * 1e6 / limit.limit.max(1) as f64).ceil() as u64);
            let least = shares.min().unwrap_or(0);
            rules.named(limits[0].rule, &self.rules).remaining.add(&REMAINING_BOUNDS, least, weight);
        }
    }

    /// The counts so far. The policy's rules are listed even if they have decided nothing.
    pub fn traffic(&self, policy: &Policy) -> Traffic {
        let mut traffic = Traffic::default();
        traffic.rules.extend(policy.rules().map(|rule| (rule.name(), Default::default())));
        for counts in self.requests.lock().iter() {
            add_decisions(&mut traffic.requests, &counts.decisions);
            counts.store_latency.add_to(&mut traffic.store_latency);
        }
        let all_counts = self.rules.lock().clone();
        for counts in all_counts {
            let rule = traffic.rules.entry(counts.rule).or_default();
            add_decisions(&mut rule.decisions, &counts.decisions);
            counts.remaining.add_to(&mut rule.remaining);
        }
        traffic
    }

    pub fn top_clients(&self, now: Micros) -> TopClients {
        let row = |(RowKey { subject, rule, outcome }, count)| {
            let client = self.keys.client(subject, rule, outcome).pseudonym();
            TopClient { client, rule, outcome, count }
        };
        let mut listed = HashSet::default();
        let by_use = heaviest(self.admitted.counts(now), usize::MAX).into_iter().map(row);
        TopClients {
            by_use: by_use.filter(|row| listed.insert(row.client)).take(MAX_TOP_CLIENTS).collect(),
            by_refusals: heaviest(self.refused.counts(now), MAX_TOP_CLIENTS).into_iter().map(row).collect(),
        }
    }

    /// Call it with each policy that comes into force.
    pub fn learn_keys(&self, policy: &Policy) {
        self.keys.learn(policy);
    }

    /// Every client that is still remembered. Some come more than once.
    pub fn recent_clients(&self, now: Micros) -> impl Iterator<Item = ClientKey> {
        let keys = self.refused.counts(now).into_keys().chain(self.admitted.counts(now).into_keys());
        keys.map(|RowKey { subject, rule, outcome }| self.keys.client(subject, rule, outcome))
    }
}
