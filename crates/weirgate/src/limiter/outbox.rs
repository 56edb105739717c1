//! Sends settlements to the store, and sends again those that did not reach it.
//!
//! Each has a guard, so it takes effect once however often it is sent, and by however many nodes.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use weirgate_core::{Charge, Choice, Counter, END_OF_TIME, Group, Label, MILLISECOND, Micros, Outcome, Plan, Role};

use super::{
    reputation::ReputationTracker,
    tasks::{Spawner, resends_per_tick},
    ticket::not_a_ticket,
};
use crate::{
    Error, Reply,
    key::random,
    store::{Store, StoreError},
};

/// How many settlements may wait for the store, and how many past ones are remembered.
const MAX_WAITING: usize = 100_000;

/// The first pause before looking again for a ticket that its issuer has yet to tell the store of. It doubles 7 times.
const FIRST_PAUSE: Micros = 250 * MILLISECOND;

/// What is done to one item of a ticket, if it is open.
#[derive(Clone)]
pub(super) struct Step {
    /// The guard, at a cost of 1 if this closes the item, and then the corrections.
    pub charges: SmallVec<[(Counter, i64); 2]>,
    /// A client, and the points to add to its score.
    pub points: Option<(u128, u64)>,
    /// What is charged once the store has said that the item was open.
    pub overrun: Option<Box<Plan>>,
    /// When the item will have lapsed by itself.
    pub expires_at: Micros,
    /// The limiter that issued it without the store's answer.
    pub issuer: Option<u32>,
}

pub(super) type Steps = SmallVec<[Step; 2]>;

impl Step {
    /// Frees or renews the slot of a counter's holder.
    pub fn for_slot(slot: Counter, frees: bool, issuer: Option<u32>, now: Micros) -> Self {
        // A slot that was taken during an outage starts a new timeout on recovery.
        let expires_at = now + 2 * slot.limit.period.micros;
        let charges = smallvec![(Counter { role: Role::Guard, ..slot }, i64::from(frees))];
        Self { charges, points: None, overrun: None, expires_at, issuer }
    }

    fn id(&self) -> u128 {
        let (guard, _) = &self.charges[0];
        guard.key ^ u128::from(guard.holder)
    }

    fn closes(&self) -> bool {
        self.charges[0].1 > 0
    }

    /// Whether it closes an item or renews a slot. Any other step only asks whether its item is open.
    fn has_effect(&self) -> bool {
        self.closes() || !self.charges[0].0.is_marker()
    }

    /// A slot's renewal and its release can both be waiting.
    fn place(&self) -> (u128, bool) {
        (self.id(), self.closes())
    }
}

struct Waiting {
    step: Step,
    /// When to send it; never, while it is on its way.
    due: Micros,
    /// How often the store has said that it has no such item.
    misses: u32,
}

#[derive(Default)]
struct Backlog {
    waiting: HashMap<(u128, bool), Waiting>,
    /// Items that were issued or settled during an outage, and have since been closed. The store has no marker for them,
    /// just as for an item that it has yet to be told of, so without this a repeated settlement would be kept and retried.
    closed: HashSet<u128>,
}

pub(super) struct Outbox {
    /// Names this limiter in the tickets that it issues without the store's answer.
    pub id: u32,
    store: Arc<dyn Store>,
    reputation: Arc<ReputationTracker>,
    spawner: Spawner,
    /// Whether there has ever been a backlog, so that a healthy store's settlements need not take its lock.
    has_backlog: AtomicBool,
    backlog: Mutex<Backlog>,
}

impl Outbox {
    pub fn new(store: Arc<dyn Store>, reputation: Arc<ReputationTracker>, spawner: Spawner) -> Self {
        let (has_backlog, backlog) = Default::default();
        Self { id: random() as u32, store, reputation, spawner, has_backlog, backlog }
    }

    /// Sends the steps in one call. Says whether any of their items was open, or may turn out to be.
    pub fn send(self: &Arc<Self>, steps: &mut Steps) -> Reply<Result<bool, Error>> {
        if self.has_backlog.load(Relaxed) {
            let Backlog { waiting, closed } = &*self.backlog.lock();
            steps.retain(|step| !waiting.contains_key(&(step.id(), true)) && !closed.contains(&step.id()));
        }
        self.apply(steps, false)
    }

    /// Like [`Self::send`], for a caller that does not wait.
    pub fn post(self: &Arc<Self>, steps: &mut Steps) {
        self.spawner.spawn(self.send(steps).map(drop));
    }

    /// Sends some of the steps that are waiting.
    pub fn resend(self: &Arc<Self>) {
        if self.has_backlog.load(Relaxed) {
            let most = resends_per_tick(&*self.store);
            self.resend_due(self.store.now(), most).into_iter().for_each(|reply| self.spawner.spawn(reply));
        }
    }

    /// Sends all that are waiting, for the last time.
    pub fn flush(self: &Arc<Self>) {
        self.resend_due(END_OF_TIME - 1, MAX_WAITING).into_iter().for_each(Reply::wait);
    }

    fn resend_due(self: &Arc<Self>, until: Micros, most: usize) -> Vec<Reply<()>> {
        let (now, mut backlog) = (self.store.now(), self.backlog.lock());
        backlog.waiting.retain(|_, waiting| waiting.step.expires_at > now);
        let mut due: Vec<_> = backlog.waiting.values_mut().filter(|waiting| waiting.due <= until).collect();
        if due.len() > most {
            due.select_nth_unstable_by_key(most, |waiting| waiting.due);
        }
        let start = |waiting: &mut Waiting| {
            waiting.due = END_OF_TIME;
            waiting.step.clone()
        };
        let steps: Vec<_> = due.into_iter().take(most).map(start).collect();
        drop(backlog);
        steps.into_iter().map(|step| self.apply(&mut smallvec![step], true).map(drop)).collect()
    }

    fn apply(self: &Arc<Self>, steps: &mut Steps, is_resent: bool) -> Reply<Result<bool, Error>> {
        if steps.is_empty() {
            return Reply::now(Ok(false));
        }
        let mut plan = Plan::new();
        if steps.iter().try_for_each(|step| add_group(&mut plan, step)).is_none() {
            return Reply::now(Err(not_a_ticket()));
        }
        match self.store.apply(&plan).ready() {
            Ok(ref outcome) => Reply::now(self.finish(steps, outcome.as_ref().ok(), is_resent)),
            Err(pending) => {
                let (outbox, steps) = (self.clone(), steps.to_vec());
                Reply::later(async move { outbox.finish(&steps, pending.await.as_ref().ok(), is_resent) })
            }
        }
    }

    fn finish(&self, steps: &[Step], outcome: Option<&Outcome>, is_resent: bool) -> Result<bool, Error> {
        let mut any_open = false;
        for (index, step) in steps.iter().enumerate() {
            let choice = outcome.map_or(Choice::Unchecked, |outcome| outcome.choices[index]);
            let (is_open, is_missing) = (choice == Choice::Option(0), choice == Choice::Option(1));
            let may_come = !is_missing || step.issuer.is_some_and(|issuer| issuer != self.id);
            if !is_open && may_come && self.store.now() < step.expires_at {
                let is_first = step.has_effect() && self.keep(step, is_missing, is_resent)?;
                any_open |= is_first || !step.closes();
                continue;
            }
            if is_resent || (step.closes() && step.issuer.is_some()) {
                self.note_done(step);
            }
            if let Some((client, points)) = step.points.filter(|_| is_open) {
                self.reputation.add_points(client, |_| points);
            }
            drop(step.overrun.as_ref().filter(|_| is_open).map(|plan| self.store.apply(plan)));
            any_open |= is_open;
        }
        Ok(any_open)
    }

    /// Keeps a step to send again. Returns false if another settlement of its item came first.
    fn keep(&self, step: &Step, is_missing: bool, is_resent: bool) -> Result<bool, StoreError> {
        self.has_backlog.store(true, Relaxed);
        let (now, waiting) = (self.store.now(), &mut self.backlog.lock().waiting);
        if waiting.contains_key(&step.place()) != is_resent {
            return Ok(false);
        }
        if !is_resent && waiting.len() >= MAX_WAITING {
            return Err(StoreError(format!("{MAX_WAITING} settlements are already waiting for the store: try later")));
        }
        let kept = waiting.entry(step.place()).or_insert_with(|| Waiting { step: step.clone(), due: now, misses: 0 });
        kept.due = now + if is_missing && is_resent { FIRST_PAUSE << kept.misses.min(7) } else { 0 };
        kept.misses += u32::from(is_missing && is_resent);
        Ok(true)
    }

    fn note_done(&self, step: &Step) {
        self.has_backlog.store(true, Relaxed);
        let Backlog { waiting, closed } = &mut *self.backlog.lock();
        if closed.len() >= MAX_WAITING {
            closed.clear();
        }
        closed.extend(step.closes().then(|| step.id()));
        if waiting.remove(&step.place()).is_some() && waiting.is_empty() {
            waiting.shrink_to_fit();
        }
    }
}

/// Returns `None` if the step repeats another's guard, or describes another's counter differently. Such a step would
/// let an item that was added to a ticket act under a true item's guard.
fn add_group(plan: &mut Plan, step: &Step) -> Option<()> {
    plan.group(Group::new(Label::TICKET.name)).option();
    for &(counter, cost) in &step.charges {
        let is_guard = counter.role == Role::Guard;
        if plan.find(counter.key).is_some_and(|known| is_guard || plan.counters()[known.index()] != counter) {
            return None;
        }
        let counter = plan.counter(counter);
        plan.push(Charge { counter, cost, forced: !is_guard });
    }
    plan.option();
    Some(())
}
