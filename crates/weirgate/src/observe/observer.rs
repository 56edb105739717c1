//! What happens for each decision.
//!
//! That path takes no lock and writes nothing that another thread writes. Counts are exact, and kept by each thread
//! for itself; whatever costs more is done for a sample.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;
use thread_local::ThreadLocal;
use weirgate_core::{Choice, Decision, Micros, Outcome, Plan};

use super::figures::add_rulings;
use super::pseudonym::{KeyKind, Pseudonyms};
use super::refusal_log::{Objection, RefusalLog};
use super::sampler::Sampler;
use super::sketch::heaviest;
use super::tally::{LATENCY_BOUNDS, REMAINING_BOUNDS, Register, RequestTally, RuleTallies, RuleTally, enrol};
use super::top::{Sighting, TopList};
use super::{MAX_TOP_CLIENTS, Pseudonym, Ruling, TopClient, TopClients, Traffic};
use crate::{Clock, Policy, Reloads};

/// Gives the subject of a plan's group, by its place, unless the group's key is `global`.
type Subjects<'a> = &'a dyn Fn(usize) -> Option<u128>;

/// When a plan went to the store.
#[derive(Clone, Copy, Debug)]
pub struct Started(Micros);

/// Counts a limiter's decisions.
pub struct Observer {
    enabled: bool,
    /// Absent for the memory store, which answers in about the time that it takes to read a clock twice.
    stopwatch: Option<Clock>,
    threads: ThreadLocal<Local>,
    requests: Register<RequestTally>,
    rules: Register<RuleTally>,
    admitted: TopList,
    refused: TopList,
    log: RefusalLog,
    pseudonyms: Pseudonyms,
    other_reloads: Mutex<Reloads>,
}

/// A thread's own part. When the thread ends, a later one takes it over.
#[repr(align(128))]
struct Local {
    number: usize,
    requests: Arc<RequestTally>,
    rules: RefCell<RuleTallies>,
    admissions: Sampler,
    refusals: Sampler,
}

impl Observer {
    pub(crate) fn new(enabled: bool, stopwatch: Option<Clock>) -> Self {
        Self {
            enabled,
            stopwatch: stopwatch.filter(|_| enabled),
            threads: ThreadLocal::new(),
            requests: Register::default(),
            rules: Register::default(),
            admitted: TopList::default(),
            refused: TopList::default(),
            log: RefusalLog::default(),
            pseudonyms: Pseudonyms::new(),
            other_reloads: Mutex::default(),
        }
    }

    /// Call it just before a plan goes to the store.
    #[inline]
    pub fn start(&self) -> Started {
        Started(self.stopwatch.as_ref().map_or(0, Clock::now))
    }

    /// Counts a decision. `subject` gives the hash of whose counters the group at an index holds, if they are one
    /// client's. Each rule name makes series of its own, so it must not come from a request.
    #[inline]
    pub fn record(
        &self,
        started: Started,
        plan: &Plan,
        outcome: &Outcome,
        decision: &Decision,
        subject: impl Fn(usize) -> Option<u128>,
    ) {
        if !self.enabled {
            return;
        }
        let (local, ruling) = (self.local(), Ruling::of(decision));
        local.requests.rulings[ruling as usize].add(1);
        if let Some(clock) = &self.stopwatch {
            local.requests.store_latency.add(&LATENCY_BOUNDS, clock.now().saturating_sub(started.0), 1);
        }
        if ruling == Ruling::Allowed && outcome.choices.iter().all(|choice| *choice == Choice::Option(0)) {
            let mut rules = local.rules.borrow_mut();
            plan.groups().for_each(|(group, _)| rules.count(group.rule, group.tag, Ruling::Allowed, &self.rules));
        } else {
            self.count_rules(local, plan, outcome, decision, &subject);
        }
        if decision.allowed
            && let Some(weight) = local.admissions.weight(decision.now)
        {
            self.sample_admission(local, plan, decision, weight, &subject);
        }
    }

    /// Counts a decision that took no plan: the request was exempt, blocked or banned, or no rule matched.
    pub fn record_unplanned(&self, decision: &Decision, subject: impl FnOnce() -> Option<u128>) {
        if !self.enabled {
            return;
        }
        let (local, ruling) = (self.local(), Ruling::of(decision));
        local.requests.rulings[ruling as usize].add(1);
        if let Some(&rule) = decision.denied_by.first()
            && let Some(weight) = local.refusals.weight(decision.now)
        {
            self.sample_objection(local, Objection { subject: subject(), rule, ruling }, decision, weight);
        }
    }

    /// Counts a reload of rules that are not the policy's.
    pub fn record_reload(&self, result: Result<(), String>) {
        let mut reloads = self.other_reloads.lock();
        *(if result.is_ok() { &mut reloads.succeeded } else { &mut reloads.failed }) += 1;
        reloads.error = result.err();
    }

    /// Whether it counts decisions.
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub(crate) fn with_other_reloads(&self, own: Reloads) -> Reloads {
        let other = self.other_reloads.lock().clone();
        let (succeeded, failed) = (own.succeeded + other.succeeded, own.failed + other.failed);
        Reloads { succeeded, failed, error: own.error.or(other.error), ..own }
    }

    #[inline]
    fn local(&self) -> &Local {
        self.threads.get_or(|| {
            let requests = enrol(&self.requests, RequestTally::default());
            let number = self.requests.lock().len();
            let (rules, admissions, refusals) = Default::default();
            Local { number, requests, rules, admissions, refusals }
        })
    }

    #[inline(never)]
    fn count_rules(&self, local: &Local, plan: &Plan, outcome: &Outcome, decision: &Decision, subject: Subjects<'_>) {
        let mut objected = false;
        for (group, ruling) in Ruling::of_groups(plan, outcome) {
            objected |= ruling.objects();
            if decision.allowed || ruling.objects() {
                local.rules.borrow_mut().count(group.rule, group.tag, ruling, &self.rules);
            }
        }
        let Some(weight) = objected.then(|| local.refusals.weight(decision.now)).flatten() else { return };
        if !decision.allowed {
            self.sample_remaining(local, decision, weight);
        }
        for (index, (group, ruling)) in Ruling::of_groups(plan, outcome).enumerate() {
            if ruling.objects() {
                let objection = Objection { subject: subject(index), rule: group.rule, ruling };
                self.sample_objection(local, objection, decision, weight);
            }
        }
    }

    #[inline(never)]
    fn sample_admission(&self, local: &Local, plan: &Plan, decision: &Decision, weight: u64, subject: Subjects<'_>) {
        self.sample_remaining(local, decision, weight);
        for (index, (group, _)) in plan.groups().enumerate() {
            if let Some(subject) = subject(index) {
                let sighting = Sighting { subject, rule: group.rule, ruling: Ruling::Allowed };
                self.admitted.add(local.number, sighting, weight, decision.now);
            }
        }
    }

    fn sample_objection(&self, local: &Local, objection: Objection, decision: &Decision, weight: u64) {
        if let Objection { subject: Some(subject), rule, ruling } = objection {
            self.refused.add(local.number, Sighting { subject, rule, ruling }, weight, decision.now);
        }
        self.log.write(objection, decision, &self.pseudonyms);
    }

    fn sample_remaining(&self, local: &Local, decision: &Decision, weight: u64) {
        let mut rules = local.rules.borrow_mut();
        for limits in decision.limits.chunk_by(|one, next| one.rule == next.rule) {
            let shares =
                limits.iter().map(|limit| (limit.remaining as f64 * 1e6 / limit.limit.max(1) as f64).ceil() as u64);
            let least = shares.min().unwrap_or(0);
            rules.named(limits[0].rule, &self.rules).remaining.add(&REMAINING_BOUNDS, least, weight);
        }
    }

    /// The counts so far. `rules` are listed even if they have decided nothing.
    pub(crate) fn traffic(&self, rules: impl Iterator<Item = &'static str>) -> Traffic {
        let mut traffic = Traffic::default();
        traffic.rules.extend(rules.map(|rule| (rule, Default::default())));
        for tally in self.requests.lock().iter() {
            add_rulings(&mut traffic.requests, &tally.rulings);
            tally.store_latency.add_to(&mut traffic.store_latency);
        }
        let tallies = self.rules.lock().clone();
        for tally in tallies {
            let rule = traffic.rules.entry(tally.rule).or_default();
            add_rulings(&mut rule.decisions, &tally.rulings);
            tally.remaining.add_to(&mut rule.remaining);
        }
        traffic
    }

    pub(crate) fn top_clients(&self, now: Micros) -> TopClients {
        let row = |(Sighting { subject, rule, ruling }, count)| {
            let client = self.pseudonym(subject, &self.pseudonyms.kind(rule, ruling));
            TopClient { client, rule, outcome: ruling, count }
        };
        let mut listed = HashSet::default();
        let by_use = heaviest(self.admitted.counts(now), usize::MAX).into_iter().map(row);
        TopClients {
            by_use: by_use.filter(|row| listed.insert(row.client)).take(MAX_TOP_CLIENTS).collect(),
            by_refusals: heaviest(self.refused.counts(now), MAX_TOP_CLIENTS).into_iter().map(row).collect(),
        }
    }

    /// Call it with each policy that comes into force.
    pub(crate) fn learn_keys(&self, policy: &Policy) {
        self.pseudonyms.learn_keys(policy);
    }

    pub(crate) fn pseudonym(&self, subject: u128, kind: &KeyKind) -> Pseudonym {
        self.pseudonyms.of(subject, kind)
    }

    /// Every client that is still remembered. Some come more than once.
    pub(crate) fn recent_clients(&self, now: Micros) -> impl Iterator<Item = (u128, KeyKind)> {
        let sightings = self.refused.counts(now).into_keys().chain(self.admitted.counts(now).into_keys());
        sightings.map(|Sighting { subject, rule, ruling }| (subject, self.pseudonyms.kind(rule, ruling)))
    }
}
