//! Turns the rules that apply to a request into a plan, and notes what it will have to settle if it is admitted.

use smallvec::SmallVec;
use weirgate_core::{
    Charge, Choice, Counter, CounterId, Fallback, Group, Label, MAX_USE, Micros, Outcome, Plan, Reading, Role,
};

use super::{
    metered::{add_credits, add_total},
    pending::{Item, Pending, PendingCharge, SavedCounter, SavedReserves},
    planner::{Evaluation, RuleCost, Selection},
    slots::Slots,
    ticket::Salt,
    tickets::HeldItem,
    usage::Watch,
};
use crate::{
    Error, Reply, Request,
    policy::{Rule, rule::Cost, template::CounterTemplate},
};

/// Who settles what an admitted request leaves open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Settler {
    /// No one: the plan only looks, or charges part of a body.
    Nobody,
    /// Whoever has its ticket.
    Ticket,
    /// A hold in this process. Costs that may be learnt only after the response go into a ticket too.
    Hold,
    /// A hold that may give back every charge.
    ProvisionalHold,
}

pub(super) struct PlanBuilder {
    pub plan: Plan,
    pub settler: Settler,
    /// Whose counters each group has; `None` if they are everyone's.
    pub subjects: SmallVec<[Option<u128>; 4]>,
    /// The slots that the request takes and must free.
    pub slots: Slots,
    /// Present once something has gone into the ticket.
    pub salt: Option<Salt>,
    /// What is left open by each option that may be chosen, in the order of the groups.
    unsettled: Vec<Unsettled>,
    /// The totals of the rules that have `history` or `notify`.
    pub watches: SmallVec<[Watch; 1]>,
    /// The client whose reputation score the request may raise.
    pub scored_client: Option<u128>,
    /// The request, if its body is to be paced.
    pub paced_request: Option<Box<Request<'static>>>,
}

struct Unsettled {
    group: usize,
    option: u32,
    pending: Pending,
    /// Its marker, if it goes into the ticket.
    marker: Option<CounterId>,
}

/// The charges of one rule.
#[derive(Default)]
struct RuleCharges {
    /// To each of its template's counters.
    own: SmallVec<[Option<Charge>; 8]>,
    /// To the total of the client's period, whichever option is taken.
    total: Option<Charge>,
    /// The quota, if the client has credits.
    backed: Option<CounterId>,
}

/// What a rule does to one of its counters.
#[derive(Clone, Copy)]
pub(super) enum Demand {
    /// A cost that must fit.
    Fit(i64),
    /// A cost that is charged even if it does not fit.
    Force(i64),
    /// A slot for this holder.
    Slot(u64),
    /// A slot that the request must free.
    OwnSlot,
    Nothing,
}

impl Default for PlanBuilder {
    fn default() -> Self {
        Self::new(Settler::Nobody)
    }
}

impl PlanBuilder {
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn new(settler: Settler) -> Self {
        Self {
            plan: Plan::new(),
            settler,
            subjects: SmallVec::new(),
            slots: Slots::new(),
            salt: None,
            unsettled: Vec::new(),
            watches: SmallVec::new(),
            scored_client: None,
            paced_request: None,
        }
    }

    /// For a plan that is already complete. The key of each group's first counter is taken as its subject.
    pub fn from_plan(plan: Plan) -> Self {
        let first_counters = plan.groups().map(|(_, options)| Some(options.iter().next()?.charges.first()?.counter));
        let subjects = first_counters.map(|id| Some(plan.counters()[id?.index()].key)).collect();
        Self { plan, subjects, ..Self::default() }
    }

    /// Whether a rule counts the bytes of a body.
    #[inline]
    pub fn has_stream(&self) -> bool {
        self.unsettled.iter().any(|it| matches!(it.pending, Pending::Charged(PendingCharge { stream: Some(_), .. })))
    }

    /// What to wait for before making the plan again, if one of its totals may be of the wrong period.
    #[inline]
    pub fn take_wait(&mut self) -> Option<Reply<Vec<()>>> {
        let is_unsure = self.watches.iter().any(|watch| watch.wait.is_some());
        is_unsure.then(|| Reply::all(self.watches.drain(..).filter_map(|watch| Some(*watch.wait?)).collect()))
    }

    /// Whether an admitted request may have something to settle.
    #[inline]
    pub fn leaves_open(&self) -> bool {
        !self.slots.is_empty() || !self.unsettled.is_empty()
    }

    /// Adds a rule as it applies to the request.
    #[inline]
    pub fn add_rule<'a>(&mut self, evaluation: &Evaluation<'a>, rule: &'a Rule) -> Result<(), Error> {
        evaluation.select_to_charge(rule, |selection| {
            self.add(evaluation, selection, evaluation.cost(rule)?);
            Ok(())
        })
    }

    /// Adds a rule at its cost. The plan must not yet have this rule for this subject.
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn add(&mut self, evaluation: &Evaluation<'_>, selection: &Selection<'_>, cost: RuleCost) {
        let rule = selection.rule;
        let may_change = self.may_refund(rule) || cost.estimated || rule.clear_on_success;
        if may_change || !selection.template.is_plain() || rule.group.shadow || evaluation.has_credits(selection) {
            return self.add_with_options(evaluation, selection, cost);
        }
        self.add_plain(selection, cost.amount);
        if rule.metering.is_some() {
            self.force_total(evaluation, selection, cost.amount.min(MAX_USE) as i64);
        }
    }

    /// Adds a rule that is one rate and nothing else.
    #[inline(never)] // After so many conditions the compiler takes this for rare, and would inline nothing that it calls.
    fn add_plain(&mut self, selection: &Selection<'_>, cost: u64) {
        self.subjects.push(selection.own_subject());
        self.plan.require(selection.rule.group, selection.counter(&selection.template.counters[0]), cost);
    }

    #[inline(never)]
    fn force_total(&mut self, evaluation: &Evaluation<'_>, selection: &Selection<'_>, cost: i64) {
        if let Some(total) = self.add_total(evaluation, selection, |_| Demand::Force(cost)) {
            self.plan.push(total);
        }
    }

    /// Whether some requests get a charge of this rule back.
    #[inline]
    fn may_refund(&self, rule: &Rule) -> bool {
        rule.count.is_some()
            || matches!(rule.cost, Cost::Of { estimate: Some(1..), .. })
            || rule.llm_measure().is_some()
            || self.settler == Settler::ProvisionalHold
    }

    #[inline(never)]
    fn add_with_options(&mut self, evaluation: &Evaluation<'_>, selection: &Selection<'_>, cost: RuleCost) {
        let (rule, amount) = (selection.rule, cost.amount.min(MAX_USE));
        let slot = evaluation.distinct_holder(rule).map_or(Demand::OwnSlot, Demand::Slot);
        let demand = |template: &CounterTemplate| if template.is_slots() { slot } else { Demand::Fit(amount as i64) };
        let mut charges = RuleCharges::default();
        self.add_counters(evaluation, selection, demand, &mut charges);
        let stays_open = cost.estimated || rule.count.is_some() || rule.clear_on_success;
        if self.settler == Settler::Nobody || !(stays_open || self.settler == Settler::ProvisionalHold) {
            return self.add_options(selection, &charges, |_, _| {});
        }
        let saved = |plan: &Plan, &(index, _): &(usize, bool)| {
            Some(SavedCounter::of(&plan.counters()[charges.own[index]?.counter.index()]))
                .filter(|saved| !saved.is_slots())
        };
        let (options, ttl) = (&selection.template.options, evaluation.policy.ticket_ttl);
        self.add_options(selection, &charges, |builder, option| {
            let mut charge = pending_charge(rule, amount, cost.estimated);
            let own = options.get(option).into_iter().flat_map(|option| &option.charges);
            charge.counters.extend(own.filter_map(|it| saved(&builder.plan, it)));
            charge.total = charges.total.map(|total| SavedCounter::of(&builder.plan.counters()[total.counter.index()]));
            charge.reserves =
                charges.backed.and_then(|quota| SavedReserves::of(&builder.plan, quota, &charge.counters));
            if rule.clear_on_success {
                let conditions = options.iter().flat_map(|option| &option.charges).filter(|(_, forced)| !forced);
                for saved in conditions.filter_map(|it| saved(&builder.plan, it)) {
                    if !charge.counters.contains(&saved) && !charge.uncharged.contains(&saved) {
                        charge.uncharged.push(saved);
                    }
                }
            }
            charge.spelling = evaluation.spelling(rule);
            charge.is_reservation =
                cost.estimated && rule.llm_measure().is_some() && evaluation.view.llm_demand().is_some();
            if let Some(slot) = charge.spelling_slot() {
                let slot = builder.plan.counter(Counter { label: selection.template.counters[0].label, ..slot });
                builder.plan.force(slot, 1);
            }
            if !charge.counters.is_empty() || !charge.uncharged.is_empty() || charge.total.is_some() {
                let in_ticket = builder.settler == Settler::Ticket
                    || (builder.settler == Settler::Hold && charge.outlives_response());
                builder.leave_open(option, Pending::Charged(charge), in_ticket.then_some(ttl));
            }
        });
    }

    /// Adds a rule that leaves nothing to settle.
    pub fn add_group(
        &mut self,
        evaluation: &Evaluation<'_>,
        selection: &Selection<'_>,
        demand: impl Fn(&CounterTemplate) -> Demand,
    ) {
        let mut charges = RuleCharges::default();
        self.add_counters(evaluation, selection, demand, &mut charges);
        self.add_options(selection, &charges, |_, _| {});
    }

    /// `charges` must be empty. Returning them would copy them, at a tenth of a decision.
    fn add_counters(
        &mut self,
        evaluation: &Evaluation<'_>,
        selection: &Selection<'_>,
        demand: impl Fn(&CounterTemplate) -> Demand,
        charges: &mut RuleCharges,
    ) {
        charges.backed = add_credits(&mut self.plan, evaluation, selection);
        let may_refund = self.may_refund(selection.rule);
        for template in &selection.template.counters {
            let mut counter = selection.counter(template);
            if may_refund && counter.limit.algorithm.is_bucket() {
                counter.role = Role::Refundable;
            }
            let (cost, forced, holder) = match demand(template) {
                Demand::Fit(cost) => (cost, false, 0),
                Demand::Force(cost) => (cost, true, 0),
                Demand::Slot(holder) => (1, false, holder),
                Demand::OwnSlot => (1, false, self.take_slot(&counter, evaluation)),
                Demand::Nothing => {
                    charges.own.push(None);
                    continue;
                }
            };
            counter.holder = holder;
            charges.own.push(Some(Charge { counter: self.plan.counter(counter), cost, forced }));
        }
        charges.total = self.add_total(evaluation, selection, demand);
    }

    #[inline]
    fn add_total(
        &mut self,
        evaluation: &Evaluation<'_>,
        selection: &Selection<'_>,
        demand: impl Fn(&CounterTemplate) -> Demand,
    ) -> Option<Charge> {
        selection.rule.metering.as_ref()?;
        let (Demand::Fit(cost) | Demand::Force(cost)) = demand(selection.quota()?) else { return None };
        let watch = add_total(&mut self.plan, evaluation, selection, cost)?;
        let charge = Charge { counter: watch.total, cost, forced: true };
        self.watches.push(watch);
        Some(charge)
    }

    /// Adds a group, and calls `finish` at the end of each option with its number.
    fn add_options(
        &mut self,
        selection: &Selection<'_>,
        charges: &RuleCharges,
        mut finish: impl FnMut(&mut Self, usize),
    ) {
        let group = selection.rule.group;
        // With no limit to enforce, an outage is no reason to lose count.
        self.plan.group(if selection.is_unlimited() { Group { fallback: Fallback::Local, ..group } } else { group });
        let mut finish = |builder: &mut Self, number| {
            if let Some(total) = charges.total {
                builder.plan.push(total);
            }
            finish(builder, number);
        };
        for (number, option) in selection.template.options.iter().enumerate() {
            if option.degraded {
                self.plan.degraded_option()
            } else {
                self.plan.option()
            };
            for &(index, forced) in &option.charges {
                if let Some(charge) = charges.own[index] {
                    self.plan.push(Charge { forced: forced | charge.forced, ..charge });
                }
            }
            finish(self, number);
        }
        if selection.rule.group.shadow {
            self.plan.option();
            finish(self, selection.template.options.len());
        }
        self.subjects.push(selection.own_subject());
    }

    /// Notes a slot that the request must free, and returns its holder.
    fn take_slot(&mut self, counter: &Counter, evaluation: &Evaluation<'_>) -> u64 {
        if let Some(taken) = self.slots.iter().find(|slot| slot.key == counter.key) {
            return taken.holder;
        }
        let holder = match self.settler {
            Settler::Nobody => return evaluation.new_holder(),
            Settler::Ticket => {
                self.salt(evaluation.policy.ticket_ttl).opener(&Pending::Slot(SavedCounter::of(counter))).holder
            }
            Settler::Hold | Settler::ProvisionalHold => evaluation.new_holder(),
        };
        self.slots.push(Counter { holder, ..*counter });
        holder
    }

    fn salt(&mut self, ttl: Micros) -> &Salt {
        self.salt.get_or_insert_with(|| Salt::random(ttl))
    }

    /// Notes what the latest option leaves open. With a `ticket_ttl`, the option also makes its marker.
    fn leave_open(&mut self, option: usize, pending: Pending, ticket_ttl: Option<Micros>) {
        let marker = ticket_ttl.map(|ttl| {
            // A node that charges the counters by itself makes the marker too, and reports it with them or at once.
            let sync = self.plan.counters().iter().map(|counter| counter.sync.max(counter.lease.into())).max();
            let marker = Counter { sync: sync.unwrap_or(0), ..self.salt(ttl).opener(&pending) };
            let marker = self.plan.counter(marker);
            self.plan.force(marker, 1);
            marker
        });
        self.unsettled.push(Unsettled { group: self.subjects.len(), option: option as u32, pending, marker });
    }

    /// Lets the ticket's outcome raise the client's score. It takes a last group that is no rule's, and has no subject.
    pub fn add_reputation_item(&mut self, client: u128, ticket_ttl: Micros) {
        self.plan.group(Group::new(Label::TICKET.name)).option();
        self.leave_open(0, Pending::Reputation(client), Some(ticket_ttl));
    }

    /// Keeps only the slots that an admitted plan took. After an outage, that is not known yet.
    pub fn forget_untaken_slots(&mut self, outcome: &Outcome) {
        let plan = &self.plan;
        let is_taken = |key| outcome.chosen(plan).any(|charge| plan.counters()[charge.counter.index()].key == key);
        self.slots.retain(|slot| outcome.outage || is_taken(slot.key));
    }

    /// What an admitted plan has left open, apart from its slots.
    pub fn take_items(&mut self, outcome: &Outcome) -> impl Iterator<Item = HeldItem> {
        let plan = &self.plan;
        let chosen = self.unsettled.drain(..).filter(|it| outcome.choices[it.group] == Choice::Option(it.option));
        chosen.map(|Unsettled { pending, marker, group, .. }| {
            let timed = marker.or_else(|| plan.find(pending.client_key()));
            let at = timed.map_or(outcome.now, |id| charged_at(plan, outcome, id));
            let is_unreported = marker.is_some_and(|id| outcome.readings[id.index()] == Reading::Unknown);
            let drawn = pending.drawn(plan, outcome, group);
            let item = Item { pending, at, unconfirmed: outcome.outage || is_unreported, drawn };
            HeldItem { item, marker: marker.map(|id| Counter { sync: 0, ..plan.counters()[id.index()] }) }
        })
    }
}

fn pending_charge(rule: &Rule, amount: u64, estimated: bool) -> PendingCharge {
    let (cost, stream) = match &rule.cost {
        Cost::Of { attribute, stream, .. } if estimated => (Some(attribute.name.clone()), *stream),
        _ => (None, None),
    };
    let (count, clear_on_success) = (rule.count.clone(), rule.clear_on_success);
    PendingCharge { amount, cost, stream, count, clear_on_success, ..PendingCharge::default() }
}

/// When a counter was charged. In a cluster, the parts of a plan are charged at different times.
fn charged_at(plan: &Plan, outcome: &Outcome, counter: CounterId) -> Micros {
    match outcome.readings[counter.index()] {
        Reading::Bucket(bucket) => bucket.at,
        Reading::Log(log) if log.clears_at > 0 => {
            log.clears_at.saturating_sub(plan.counters()[counter.index()].limit.period.micros).min(outcome.now)
        }
        _ => outcome.now,
    }
}
