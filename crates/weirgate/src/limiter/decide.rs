//! The one path of every request: screen, plan, apply, report.

use std::fmt::Write;

use weirgate_core::{Decision, MILLISECOND, Outcome, Plan, Refusal, report};

use super::{
    Hold, Limiter,
    draft::Draft,
    hold::HeldSlots,
    planner::Planner,
    ticket::{Due, TicketId},
};
use crate::{Error, Reply, Request, observe::Started, store::StoreError};

/// What a client is told to wait when the store has failed.
const RETRY_AFTER_FAILURE_MS: u64 = 1_000;

/// A decision, and what the request holds while it runs.
#[derive(Debug)]
pub struct Admission {
    pub decision: Decision,
    /// Present if the request has slots, a body to pace or an outcome to report. Keep it until the response has ended.
    pub hold: Option<Hold>,
}

/// The form in which a caller gets its answer.
pub(super) trait Answer: Send + Sized + 'static {
    /// Whether the caller keeps a [`Hold`]. If not, all that is owed goes into a ticket.
    const HOLDS: bool;

    fn new(decision: Decision, hold: Option<Hold>) -> Self;
}

impl Answer for Decision {
    const HOLDS: bool = false;

    #[inline]
    fn new(decision: Decision, _: Option<Hold>) -> Self {
        decision
    }
}

impl Answer for Admission {
    const HOLDS: bool = true;

    #[inline]
    fn new(decision: Decision, hold: Option<Hold>) -> Self {
        Self { decision, hold }
    }
}

/// What comes of a request before any rule is asked.
pub(super) enum Screening {
    Proceed,
    Exempt,
    Blocked,
    /// For this many microseconds more.
    Banned(u64),
}

impl Screening {
    /// The decision, unless the rules must make it.
    #[inline]
    pub(super) fn decision(&self, limiter: &Limiter) -> Option<Decision> {
        let now = || limiter.0.store.now();
        match self {
            Self::Proceed => None,
            Self::Exempt => Some(Decision::allow(now())),
            Self::Blocked => Some(Decision::refuse(Refusal::Blocked, "block", None, now())),
            Self::Banned(wait) => {
                Some(Decision::refuse(Refusal::Banned, "ban", Some(wait.div_ceil(MILLISECOND)), now()))
            }
        }
    }
}

impl Planner<'_> {
    /// Also notes the client's standing, for the rules that follow.
    #[inline]
    pub(super) fn screen(&mut self) -> Screening {
        let policy = &self.live.policy;
        if policy.block.may_fit(&self.facts, None) {
            Screening::Blocked
        } else if policy.exempt.must_fit(&self.facts, None) {
            Screening::Exempt
        } else if self.shared.household.marks.is_empty() {
            Screening::Proceed
        } else {
            self.read_standing().map_or(Screening::Proceed, Screening::Banned)
        }
    }
}

impl Limiter {
    /// Decides a request, and charges it if it is allowed. If the decision has a `ticket`, pass that to
    /// [`settle`](Self::settle) when the request has ended.
    pub fn check(&self, request: &Request<'_>) -> Reply<Result<Decision, Error>> {
        self.decide(request, true)
    }

    /// Answers as [`check`](Self::check) would, and charges nothing.
    pub fn peek(&self, request: &Request<'_>) -> Reply<Result<Decision, Error>> {
        self.decide(request, false)
    }

    /// [`check`](Self::check) for a request that runs in this process: a [`Hold`] renews its slots and frees them.
    pub fn admit(&self, request: &Request<'_>) -> Reply<Result<Admission, Error>> {
        self.decide(request, true)
    }

    /// Decides a plan that the caller has built without the policy's rules, and counts it in the metrics and the top
    /// clients. Each group's first counter stands for its client. Rule names become metric labels, so they must not
    /// come from a request.
    pub fn check_plan(&self, plan: Plan) -> Reply<Result<Decision, Error>> {
        let first_counters = plan.groups().map(|(_, options)| Some(options.iter().next()?.charges.first()?.counter));
        let subjects = first_counters.map(|id| Some(plan.counters()[id?.index()].key)).collect();
        self.submit(&mut Draft { plan, subjects, ..Draft::default() }, None)
    }

    /// Appends the values of a rule's key, as they are in this request. Returns false if there is no such rule.
    pub fn write_subject(&self, rule: &str, request: &Request<'_>, text: &mut String) -> bool {
        let live = self.0.live.load();
        let Some(rule) = live.policy.rule(rule) else { return false };
        let facts = Planner::new(&self.0, &live, request).facts;
        for (index, attribute) in rule.key.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            let _ = write!(text, "{separator}{}", facts.key_part(attribute, &[rule.matcher.as_ref()]).part());
        }
        true
    }

    #[inline(always)]
    fn decide<A: Answer>(&self, request: &Request<'_>, commit: bool) -> Reply<Result<A, Error>> {
        let live = self.0.live.load();
        let mut planner = Planner::new(&self.0, &live, request);
        if let Some(decision) = planner.screen().decision(self) {
            if commit {
                self.0.observer.record_unplanned(&decision, || planner.caller());
            }
            return Reply::now(Ok(A::new(decision, None)));
        }
        let mut draft = Draft::default();
        draft.plan.commit = commit;
        let planned = planner.each_rule(|rule| {
            if let Some(selection) = planner.select(rule)? {
                draft.add(&planner, &selection, planner.price(rule)?);
            }
            Ok(())
        });
        if let Err(error) = planned {
            return Reply::now(Err(error));
        }
        draft.client = planner.reputed_client();
        let has_stream = A::HOLDS && draft.unsettled.iter().any(|(_, charged)| charged.stream.is_some());
        self.submit(&mut draft, has_stream.then(|| Box::new(planner.facts.snapshot())))
    }

    /// `stream` is the request, if its body is to be paced.
    #[inline(always)]
    pub(super) fn submit<A: Answer>(
        &self,
        draft: &mut Draft,
        stream: Option<Box<Request<'static>>>,
    ) -> Reply<Result<A, Error>> {
        if draft.subjects.is_empty() && draft.client.is_none() {
            let decision = Decision::allow(self.0.store.now());
            if draft.plan.commit {
                self.0.observer.record_unplanned(&decision, || None);
            }
            return Reply::now(Ok(A::new(decision, None)));
        }
        // If the caller gives up while the store is being asked, dropping this frees the slots.
        let slots = draft.slots.take().filter(|_| draft.plan.commit).map(|slots| HeldSlots::new(self, slots));
        let started = self.0.observer.start();
        let Some(memory) = &self.0.memory else { return self.ask_store(started, draft, slots, stream) };
        let mut outcome = Outcome::default();
        memory.run_into(&draft.plan, &mut outcome);
        self.conclude(started, draft, Ok(&outcome), slots, stream)
    }

    #[inline(never)]
    fn ask_store<A: Answer>(
        &self,
        started: Started,
        draft: &mut Draft,
        slots: Option<HeldSlots>,
        stream: Option<Box<Request<'static>>>,
    ) -> Reply<Result<A, Error>> {
        match self.0.store.apply(&draft.plan).ready() {
            Ok(ref outcome) => self.conclude(started, draft, outcome.as_ref(), slots, stream),
            Err(pending) => {
                let (limiter, mut draft) = (self.clone(), std::mem::take(draft));
                Reply::later(async move {
                    let outcome = pending.await;
                    limiter.conclude(started, &mut draft, outcome.as_ref(), slots, stream).await
                })
            }
        }
    }

    #[inline(always)]
    fn conclude<A: Answer>(
        &self,
        started: Started,
        draft: &mut Draft,
        outcome: Result<&Outcome, &StoreError>,
        slots: Option<HeldSlots>,
        stream: Option<Box<Request<'static>>>,
    ) -> Reply<Result<A, Error>> {
        let Ok(outcome) = outcome else {
            let refusal =
                Decision::refuse(Refusal::Unavailable, "store", Some(RETRY_AFTER_FAILURE_MS), self.0.store.now());
            if draft.plan.commit {
                self.0.observer.record_unplanned(&refusal, || None);
            }
            return Reply::now(Ok(A::new(refusal, None)));
        };
        let decision = report(&draft.plan, outcome);
        if draft.plan.commit {
            self.0.observer.record(started, &draft.plan, outcome, &decision, |group| draft.subjects[group]);
        }
        if !draft.plan.commit || (slots.is_none() && draft.unsettled.is_empty() && draft.client.is_none()) {
            return Reply::now(Ok(A::new(decision, None)));
        }
        self.follow_up(decision, draft, outcome, slots, stream)
    }

    /// Scores a refusal, or records what an admitted request has yet to settle.
    #[inline(never)]
    fn follow_up<A: Answer>(
        &self,
        mut decision: Decision,
        draft: &mut Draft,
        outcome: &Outcome,
        slots: Option<HeldSlots>,
        stream: Option<Box<Request<'static>>>,
    ) -> Reply<Result<A, Error>> {
        if !decision.allowed {
            slots.into_iter().for_each(HeldSlots::disarm);
            // Being refused by a limit that everyone shares is no fault of the client's.
            let own_limit = decision
                .limits
                .iter()
                .any(|limit| limit.refused && !limit.shadow && draft.subjects[limit.group as usize].is_some());
            if let Some(client) = draft.client.filter(|_| own_limit && decision.refusal == Some(Refusal::Limited)) {
                self.score(client, |reputation| reputation.points_for_refusal);
            }
            return Reply::now(Ok(A::new(decision, None)));
        }
        let mut dues = draft.take_dues(outcome);
        let watches_statuses = || self.policy().reputation.as_ref().is_some_and(|it| it.watches_statuses());
        dues.extend(draft.client.filter(|_| watches_statuses()).map(Due::Reputation));
        if dues.is_empty() && slots.is_none() {
            return Reply::now(Ok(A::new(decision, None)));
        }
        let (stored, kept): (Vec<Due>, Vec<Due>) = if A::HOLDS {
            dues.into_iter().partition(Due::outlives_response)
        } else {
            (slots.iter().map(HeldSlots::due).chain(dues).collect(), Vec::new())
        };
        let ticket = (!stored.is_empty()).then(|| TicketId::new(stored.len()));
        decision.ticket = ticket.map(|ticket| ticket.to_string());
        let written = ticket.map_or(Reply::now(()), |ticket| self.write_ticket(ticket, &stored));
        if A::HOLDS {
            let hold = Hold::new(self, slots, ticket.into_iter().flat_map(TicketId::keys).zip(stored), kept, stream);
            return written.map(move |()| Ok(A::new(decision, Some(hold))));
        }
        written.map(move |()| {
            slots.into_iter().for_each(HeldSlots::disarm);
            Ok(A::new(decision, None))
        })
    }
}
