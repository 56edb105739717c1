//! Adds a client's credits, and the total of its period, to a rule's group in a plan.

use std::sync::LazyLock;

use weirgate_core::{CounterId, Plan};

use super::{
    planner::{Evaluation, Selection},
    usage::{Tracker, Watch},
    verified_key::is_verified,
};
use crate::{
    Error, Rule,
    policy::template::{CounterTemplate, GroupTemplate, OptionTemplate},
};

/// The group of a client that is unlimited, and whose use is counted all the same.
static UNLIMITED: LazyLock<GroupTemplate> =
    LazyLock::new(|| GroupTemplate { counters: Vec::new(), options: vec![OptionTemplate::default()] });

impl<'a> Evaluation<'a> {
    /// [`select`](Self::select) for a plan that charges. An unlimited client is visited only if its use is counted, and
    /// then with no counters.
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn select_to_charge<'s>(
        &'s self,
        rule: &'a Rule,
        visit: impl FnOnce(&Selection<'s>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut selection = Selection::unadjusted(rule, self.subject(rule));
        if !self.fit_to_client(rule, &mut selection)? {
            if rule.metering.is_none() || !is_verified(rule, &self.view) {
                return Ok(());
            }
            (selection.template, selection.anchor) = (&UNLIMITED, self.anchor(rule)?);
        }
        visit(&selection)
    }

    /// Whether the client has been granted credits that extend one of the selection's limits.
    #[inline]
    pub fn has_credits(&self, selection: &Selection<'_>) -> bool {
        let tracker = self.tracker();
        tracker.has_credits()
            && selection.quota().is_some()
            && !tracker.reserves(selection.rule, selection.subject).is_empty()
    }
}

impl Selection<'_> {
    pub fn is_unlimited(&self) -> bool {
        self.template.counters.is_empty()
    }

    /// The quota that credits extend and history follows. For an unlimited client, it is the rule's own.
    #[inline]
    pub fn quota(&self) -> Option<&CounterTemplate> {
        if self.is_unlimited() { self.rule.template.longest_quota() } else { self.template.longest_quota() }
    }
}

/// Adds the quota with its reserves, if the client has credits. Call it before the rule's counters are added.
#[inline]
pub(super) fn add_credits(
    plan: &mut Plan,
    evaluation: &Evaluation<'_>,
    selection: &Selection<'_>,
) -> Option<CounterId> {
    let tracker = Some(evaluation.tracker()).filter(|tracker| tracker.has_credits())?;
    let quota = selection.template.longest_quota()?;
    let reserves = tracker.reserves(selection.rule, selection.subject);
    let id = (!reserves.is_empty()).then(|| Tracker::add_quota(plan, selection.counter(quota), &reserves))?;
    Some(id).filter(|id| !plan.reserves_of(*id).is_empty())
}

/// Adds the total, if the rule keeps one for this client. Call it after the rule's counters have been added.
#[inline]
pub(super) fn add_total(
    plan: &mut Plan,
    evaluation: &Evaluation<'_>,
    selection: &Selection<'_>,
    cost: i64,
) -> Option<Watch> {
    let rule = selection.rule;
    let metering = rule.metering.as_deref().filter(|_| plan.commit && is_verified(rule, &evaluation.view))?;
    let template = selection.quota()?;
    let quota = plan.find(template.family.key(selection.subject)).filter(|_| !selection.is_unlimited());
    let limit = quota.map(|quota| plan.counters()[quota.index()].limit.capacity);
    let name = || evaluation.client_name(rule).filter(|_| !rule.key.is_empty()).map(|name| name.text);
    let terms = (template.limit, selection.anchor, limit);
    let mut watch = evaluation.tracker().add_total(plan, (rule, metering), selection.subject, terms, name)?;
    // A leased quota also counts what nodes hold and have yet to spend.
    (watch.quota, watch.cost) = (quota.filter(|_| !rule.lease), cost);
    Some(watch)
}
