//! The one path of every request: screen, plan, apply, report.

use std::{any::Any, sync::Arc};

use smallvec::SmallVec;
use weirgate_core::{Decision, MILLISECOND, Micros, Outcome, Plan, Refusal, report_into};

use super::{
    background::Background,
    body_batch::plan_batch,
    hold::Hold,
    lookup_wait::{IDENTITY, is_unanswered},
    pacing::Pacer,
    pending::{Item, Pending, SavedCounter},
    plan_builder::{PlanBuilder, Settler},
    planner::{Evaluation, Planner},
    reputation::ReputationTracker,
    senders::{BatchSenders, PlanSenders, SavedSenders},
    slots::SlotKeeper,
    tickets::{HeldItem, Tickets},
    together::{Ask, Batch, Together},
};
use crate::{
    Error, Reply, Request,
    observe::{Observer, Senders},
    store::{MemoryStore, Store},
};

/// What a client is told to wait when the store has failed.
const RETRY_AFTER_FAILURE_MS: u64 = 1_000;

/// A decision, and what the request holds while it runs.
#[derive(Debug)]
pub struct Admission {
    /// Whether the request may run.
    pub decision: Decision,
    /// Present if the request has slots, a body to pace or an outcome to report. Keep it until the response has ended.
    pub hold: Option<Hold>,
}

/// What a caller gets back: a [`Decision`] or an [`Admission`].
pub(super) trait FromDecision: Send + Sized + 'static {
    fn new(decision: Decision, hold: Option<Hold>) -> Self;
}

impl FromDecision for Decision {
    #[inline]
    fn new(decision: Decision, _: Option<Hold>) -> Self {
        decision
    }
}

impl FromDecision for Admission {
    #[inline]
    fn new(decision: Decision, hold: Option<Hold>) -> Self {
        Self { decision, hold }
    }
}

pub(super) struct Decider {
    planner: Arc<Planner>,
    store: Arc<dyn Store>,
    /// The same store, if it is memory: there, passing an outcome through a reply takes as long as working it out.
    memory: Option<Arc<MemoryStore>>,
    observer: Arc<Observer>,
    reputation: Arc<ReputationTracker>,
    tickets: Arc<Tickets>,
    slots: Arc<SlotKeeper>,
    background: Arc<Background>,
}

impl Decider {
    pub fn new(
        planner: Arc<Planner>,
        observer: Arc<Observer>,
        reputation: Arc<ReputationTracker>,
        tickets: Arc<Tickets>,
        slots: Arc<SlotKeeper>,
        background: Arc<Background>,
    ) -> Self {
        let store = background.runtime().store.clone();
        let memory = (store.clone() as Arc<dyn Any + Send + Sync>).downcast().ok();
        Self { planner, store, memory, observer, reputation, tickets, slots, background }
    }

    #[inline]
    pub fn decide<T: FromDecision>(
        self: &Arc<Self>,
        request: &Request<'_>,
        settler: Settler,
    ) -> Reply<Result<T, Error>> {
        let (policy, commit) = (self.planner.policy(), settler != Settler::Nobody);
        let mut evaluation = self.planner.evaluate(&policy, request);
        if let Some(decision) = evaluation.screen() {
            if decision.refusal == Some(Refusal::Unavailable)
                && let Some(request) = evaluation.look_up(None)
            {
                let decider = self.clone();
                return request.then(move |request| decider.decide(&request, settler));
            }
            return Reply::now(Ok(self.without_rules(decision, commit, &evaluation)));
        }
        let mut builder = PlanBuilder::new(settler);
        builder.plan.commit = commit;
        let planned = if evaluation.view.items() > 1 {
            plan_batch(&evaluation, &mut builder)
        } else {
            evaluation.each_rule(|rule| builder.add_rule(&evaluation, rule))
        };
        if let Err(error) = planned {
            return Reply::now(Err(error));
        }
        if let Some(wait) = builder.take_wait() {
            let (decider, request) = (self.clone(), evaluation.view.snapshot());
            return wait.then(move |_| decider.decide(&request, settler));
        }
        // The call checks this too, but copying its result would slow every decision.
        if policy.reputation.is_some() {
            builder.scored_client = evaluation.note_scored_client();
        }
        if settler != Settler::Ticket && builder.has_stream() {
            builder.paced_request = Some(Box::new(evaluation.view.snapshot()));
        }
        self.submit(&mut builder, &evaluation)
    }

    pub fn decide_together(
        self: &Arc<Self>,
        asks: &[Ask<'_>],
        timeout: Option<Micros>,
        is_spent: bool,
    ) -> Reply<Result<Together, Error>> {
        let (policy, mut builder) = (self.planner.policy(), PlanBuilder::new(Settler::Ticket));
        let mut evaluations: SmallVec<[_; 2]> =
            asks.iter().map(|ask| self.planner.evaluate(&policy, ask.request)).collect();
        if policy.clients.lookup().is_some()
            && let Some(reply) = self.together_after_lookups(&evaluations, asks, timeout, is_spent)
        {
            return reply;
        }
        // The asks describe one request, and each may have only some of its attributes.
        let is_preflight = evaluations.iter().any(|evaluation| evaluation.view.is_preflight);
        let has_credential = evaluations.iter().any(|evaluation| !evaluation.view.lacks_credential());
        let is_unanswered = !has_credential && evaluations.iter().any(|evaluation| is_unanswered(&evaluation.view));
        let is_overruled = |decision: &Decision| match decision.refusal {
            Some(Refusal::Unauthenticated) => has_credential || is_unanswered,
            _ => has_credential && decision.denied_by[..] == [IDENTITY],
        };
        let mut limited = SmallVec::<[usize; 2]>::new();
        for (index, evaluation) in evaluations.iter_mut().enumerate() {
            let is_preflights_rest = is_preflight && !std::mem::replace(&mut evaluation.view.is_preflight, true);
            match evaluation.screen().filter(|decision| !is_overruled(decision)) {
                None if is_preflights_rest => {}
                None => limited.push(index),
                Some(decision) if decision.allowed => {}
                Some(decision) => {
                    self.observer.record_unplanned(&decision, &*evaluation);
                    let limits_of = vec![SmallVec::new(); asks.len()];
                    return Reply::now(Ok(Together { decision, limits_of, blocked: Some(index) }));
                }
            }
        }
        let mut batch = Batch::default();
        for index in limited {
            let evaluation = &evaluations[index];
            if let Err(error) = batch.add(evaluation, &asks[index], index) {
                return Reply::now(Err(error));
            }
            builder.scored_client = builder.scored_client.or_else(|| evaluation.note_scored_client());
        }
        builder.plan.patience = timeout;
        let spent = is_spent.then(|| Box::new((self.store.clone(), batch.forced_plan(&evaluations))));
        let (asks_of_groups, count) = (batch.plan(&mut builder, &evaluations), asks.len());
        if let Some(wait) = builder.take_wait() {
            let requests = evaluations.iter().map(|evaluation| evaluation.view.snapshot()).collect();
            return self.together_later(wait.map(|_| requests), asks, timeout, is_spent);
        }
        let senders = BatchSenders { evaluations: &evaluations, asks_of_groups: &asks_of_groups };
        self.submit::<Decision>(&mut builder, &senders).map(move |decision| {
            let decision = decision?;
            if let Some((store, plan)) = spent.as_deref().filter(|_| decision.refusal == Some(Refusal::Limited)) {
                drop(store.apply(plan));
            }
            Ok(Together::new(decision, &asks_of_groups, count))
        })
    }

    /// Returns `None` if the application need not be asked about any key.
    fn together_after_lookups(
        self: &Arc<Self>,
        evaluations: &[Evaluation<'_>],
        asks: &[Ask<'_>],
        timeout: Option<Micros>,
        is_spent: bool,
    ) -> Option<Reply<Result<Together, Error>>> {
        let lookups: SmallVec<[_; 2]> = evaluations.iter().map(|evaluation| evaluation.look_up(timeout)).collect();
        lookups.iter().any(Option::is_some).then(|| {
            let or_as_it_is = |(lookup, evaluation): (Option<_>, &Evaluation<'_>)| {
                lookup.unwrap_or_else(|| Reply::now(evaluation.view.snapshot()))
            };
            let requests = Reply::all(lookups.into_iter().zip(evaluations).map(or_as_it_is).collect());
            self.together_later(requests, asks, timeout, is_spent)
        })
    }

    /// Decides the asks once their requests are ready.
    #[cold]
    fn together_later(
        self: &Arc<Self>,
        requests: Reply<Vec<Request<'static>>>,
        asks: &[Ask<'_>],
        timeout: Option<Micros>,
        is_spent: bool,
    ) -> Reply<Result<Together, Error>> {
        let (decider, terms) = (self.clone(), asks.iter().map(|ask| (ask.refund, ask.limit)).collect::<Vec<_>>());
        requests.then(move |requests| {
            let asks = requests.iter().zip(terms).map(|(request, (refund, limit))| Ask { request, refund, limit });
            // The wait may have taken all of `timeout`, which is half of a gateway's deadline.
            decider.decide_together(&asks.collect::<Vec<_>>(), timeout.map(|timeout| timeout / 2), is_spent)
        })
    }

    pub fn decide_plan(self: &Arc<Self>, plan: Plan) -> Reply<Result<Decision, Error>> {
        let mut builder = PlanBuilder::from_plan(plan);
        if !self.reputation.is_empty()
            && let left @ 1.. = self.reputation.plan_ban_left(&builder.subjects)
        {
            let refusal = Decision::refuse(Refusal::Banned, "ban", Some(left.div_ceil(MILLISECOND)), self.store.now());
            return Reply::now(Ok(self.without_rules(refusal, builder.plan.commit, &PlanSenders)));
        }
        self.submit(&mut builder, &PlanSenders)
    }

    /// Returns a decision that no rule made.
    #[inline]
    fn without_rules<T: FromDecision>(&self, decision: Decision, commit: bool, senders: &dyn Senders) -> T {
        if commit {
            self.observer.record_unplanned(&decision, senders);
        }
        T::new(decision, None)
    }

    #[inline(always)] // A call would copy large values, and slow every decision.
    fn submit<T: FromDecision>(
        self: &Arc<Self>,
        builder: &mut PlanBuilder,
        senders: &dyn Senders,
    ) -> Reply<Result<T, Error>> {
        if builder.subjects.is_empty() && builder.scored_client.is_none() {
            return Reply::now(Ok(self.without_rules(Decision::allow(self.store.now()), builder.plan.commit, senders)));
        }
        if let Some(client) = builder.scored_client
            && builder.settler == Settler::Ticket
            && self.reputation.scores_statuses()
        {
            builder.add_reputation_item(client, self.planner.policy().ticket_ttl);
        }
        let started = self.observer.start();
        let Some(memory) = &self.memory else { return self.ask_store(started, builder, senders) };
        let mut outcome = Outcome::default();
        memory.run_into(&builder.plan, &mut outcome);
        self.conclude(started, builder, senders, &outcome)
    }

    #[inline(never)]
    fn ask_store<T: FromDecision>(
        self: &Arc<Self>,
        started: Micros,
        builder: &mut PlanBuilder,
        senders: &dyn Senders,
    ) -> Reply<Result<T, Error>> {
        match self.store.apply(&builder.plan).ready_or_later() {
            Ok(Ok(ref outcome)) => self.conclude(started, builder, senders, outcome),
            Ok(Err(_)) => Reply::now(Ok(self.without_store(builder.plan.commit))),
            Err(pending) => {
                // If the caller gives up while the store is being asked, or the call fails, dropping this frees the slots.
                let slots = self.slots.keep(&builder.slots, self.store.now());
                let is_observed = builder.plan.commit && self.observer.is_enabled();
                let senders =
                    SavedSenders::new(senders, &builder.plan, if is_observed { &builder.subjects } else { &[] });
                let (decider, mut builder) = (self.clone(), std::mem::take(builder));
                Reply::later(async move {
                    let Ok(outcome) = pending.await else { return Ok(decider.without_store(builder.plan.commit)) };
                    if let Some(slots) = slots {
                        slots.disarm();
                    }
                    // It is ready. An await would keep it and the outcome in this future, which is copied into its box.
                    decider.conclude(started, &mut builder, &senders, &outcome).wait()
                })
            }
        }
    }

    #[inline(always)] // A call would copy large values, and slow every decision.
    fn conclude<T: FromDecision>(
        &self,
        started: Micros,
        builder: &mut PlanBuilder,
        senders: &dyn Senders,
        outcome: &Outcome,
    ) -> Reply<Result<T, Error>> {
        let commit = builder.plan.commit;
        if builder.scored_client.is_some() && builder.plan.groups().len() > builder.subjects.len() {
            builder.plan.hide_last_group();
        }
        let mut decision = Decision::allow(outcome.now);
        report_into(&mut decision, &builder.plan, outcome);
        if commit {
            self.observer.record(started, &builder.plan, outcome, &decision, &builder.subjects, senders);
        }
        builder.watches.iter().for_each(|watch| self.planner.tracker().observe(watch, &builder.plan, outcome));
        if !commit || (!builder.leaves_open() && builder.scored_client.is_none()) {
            return Reply::now(Ok(T::new(decision, None)));
        }
        let hold = self.follow_up(&mut decision, builder, outcome);
        Reply::now(Ok(T::new(decision, hold)))
    }

    #[cold]
    fn without_store<T: FromDecision>(&self, commit: bool) -> T {
        let refusal = Decision::refuse(Refusal::Unavailable, "store", Some(RETRY_AFTER_FAILURE_MS), self.store.now());
        self.without_rules(refusal, commit, &PlanSenders)
    }

    /// Scores a refusal, or hands over what an admitted request has yet to settle.
    #[inline(never)]
    fn follow_up(&self, decision: &mut Decision, builder: &mut PlanBuilder, outcome: &Outcome) -> Option<Hold> {
        if !decision.allowed {
            self.score_refusal(decision, builder);
            return None;
        }
        builder.forget_untaken_slots(outcome);
        let item = |pending| Item { pending, at: outcome.now, unconfirmed: outcome.outage, drawn: Vec::new() };
        if builder.settler == Settler::Ticket {
            let mut items: Vec<_> =
                builder.slots.iter().map(|slot| item(Pending::Slot(SavedCounter::of(slot)))).collect();
            items.extend(builder.take_items(outcome).map(|held| held.item));
            decision.ticket = self.tickets.issue(builder.salt, items);
            return None;
        }
        let mut items: Vec<_> = builder.take_items(outcome).collect();
        let in_ticket = items.iter().filter(|held| held.marker.is_some()).map(|held| held.item.clone());
        decision.ticket = self.tickets.issue(builder.salt, in_ticket.collect());
        let scored = builder.scored_client.filter(|_| self.reputation.scores_statuses());
        items.extend(scored.map(|client| HeldItem { item: item(Pending::Reputation(client)), marker: None }));
        let slots = self.slots.keep(&builder.slots, outcome.now);
        if items.is_empty() && slots.is_none() {
            return None;
        }
        let pacer = builder.paced_request.take().map(|request| {
            Box::new(Pacer { planner: self.planner.clone(), store: self.store.clone(), request: *request })
        });
        Some(Hold::new(self.tickets.clone(), self.background.clone(), slots, items, pacer))
    }

    /// Only a client's own limits count against it: being refused by one that everyone shares is not its fault.
    fn score_refusal(&self, decision: &Decision, builder: &PlanBuilder) {
        let mut refusing = decision.limits.iter().filter(|limit| limit.refused && !limit.shadow);
        if let Some(client) = builder.scored_client
            && decision.refusal == Some(Refusal::Limited)
            && refusing.any(|limit| builder.subjects[limit.group as usize].is_some())
        {
            self.reputation.add_points(client, |reputation| reputation.points_for_refusal);
        }
    }
}
