//! A client's limits under one rule, for an operator who may not have said what plan it is on.
//!
//! A store notes the limit that each counter was last written under, which tells the plan.

use smallvec::SmallVec;
use weirgate_core::{Counter, CounterId, Limit, Plan};

use super::{
    reports::{AppliedLimit, rate_in_words},
    target::{ResolvedTarget, counters_of},
};
use crate::{
    Error, Rule,
    limiter::{planner::Selection, usage::Tracker},
    policy::template::{OptionTemplate, longest_quota},
    store::Store,
};

/// A rule's counters and options under one plan.
#[derive(Clone, Default)]
pub(super) struct Limits {
    /// Empty if the client is unlimited.
    pub counters: Vec<Counter>,
    pub options: Vec<OptionTemplate>,
    /// The tier or override that gives them.
    pub terms: Option<AppliedLimit>,
}

impl Limits {
    fn of(selection: Option<Selection<'_>>, terms: Option<AppliedLimit>) -> Self {
        let options = selection.map(|selection| selection.template.options.clone()).unwrap_or_default();
        Self { counters: selection.iter().flat_map(Selection::counters).collect(), options, terms }
    }

    /// How many of the `noted` counters it has, if all of those have its limits.
    fn agreement(&self, noted: &[Counter]) -> Option<usize> {
        let mut shared =
            noted.iter().filter_map(|noted| Some((noted, self.counters.iter().find(|it| it.key == noted.key)?)));
        shared.try_fold(0, |count, (noted, own)| (noted.limit == own.limit).then_some(count + 1))
    }

    /// Takes the limits of the `noted` counters, and adds those that it lacks.
    fn follow(&mut self, noted: &[Counter]) {
        for counter in noted {
            if let Some(own) = self.counters.iter_mut().find(|own| own.key == counter.key) {
                own.limit = counter.limit;
            } else {
                self.options.iter_mut().for_each(|option| option.charges.push((self.counters.len(), false)));
                self.counters.push(*counter);
            }
        }
        let is_noted = |own: &&Counter| noted.iter().any(|noted| noted.key == own.key);
        self.terms =
            Some(last_applied(self.counters.iter().filter(is_noted).map(rate_in_words).collect::<Vec<_>>().join(", ")));
    }
}

fn last_applied(limit: String) -> AppliedLimit {
    AppliedLimit { source: "last", limit, expires_ms: None }
}

/// What the client's plan may be.
struct Guess {
    tiers: Vec<Limits>,
    /// Every counter that it may have.
    counters: Vec<Counter>,
    /// Whether it may have terms of its own, which can add to those of any tier.
    has_terms: bool,
}

pub(super) struct ClientLimits {
    pub limits: Limits,
    /// The totals of its credits.
    pub reserves: SmallVec<[Counter; 1]>,
    /// Present while the limits are only those of a client with no plan.
    guess: Option<Guess>,
}

impl ClientLimits {
    pub fn new<'a>(
        target: &ResolvedTarget<'a>,
        rule: &'a Rule,
        subject: u128,
        selection: Option<Selection<'_>>,
    ) -> Self {
        let limits = Limits::of(selection, target.applied_limit(rule, subject));
        let guess = selection.filter(|_| limits.terms.is_none() && target.may_hide_limit(rule)).map(|own| {
            let tier = |adjusted| {
                let selection = Selection::new(rule, subject, Some(adjusted), target.evaluation.scale(rule));
                let template = |it: &Selection<'a>| if rule.classes.is_empty() { it.template } else { own.template };
                let selection = selection.map(|it| Selection { template: template(&it), anchor: own.anchor, ..it });
                Limits::of(selection, Some(last_applied(adjusted.adjustment.to_string())))
            };
            let mut counters: Vec<_> = limits.counters.clone();
            if rule.classes.is_empty() {
                for counter in counters_of(rule, subject) {
                    if counters.iter().all(|known| known.key != counter.key) {
                        counters.push(Counter {
                            anchor: own.anchor.filter(|_| counter.limit.period.calendar.is_some()),
                            ..counter
                        });
                    }
                }
            }
            Guess { tiers: rule.tiers.values().map(tier).collect(), counters, has_terms: rule.terms.is_some() }
        });
        Self { limits, reserves: target.evaluation.tracker().reserves(rule, subject), guess }
    }

    /// For a request that has said all that there is to know.
    pub fn take_as_known(&mut self) {
        self.guess = None;
    }

    /// Whether a tier or an override may apply that is not known.
    pub fn is_assumed(&self) -> bool {
        self.guess.is_some()
    }

    /// Replaces limits that were assumed with those that last applied, if the client has lately been counted.
    pub async fn recall(&mut self, store: &dyn Store) -> Result<(), Error> {
        let Some(guess) = &self.guess else { return Ok(()) };
        let writes = store.last_writes(&guess.counters).await?;
        let with_limit = |counter: &Counter, limit: Limit| Counter { limit, ..*counter };
        let noted: Vec<_> =
            guess.counters.iter().zip(writes).filter_map(|(it, last)| Some(with_limit(it, last?.limit))).collect();
        if noted.is_empty() {
            return Ok(());
        }
        // Of plans that agree equally well, `max_by_key` takes the last, which is the rule's own.
        let plans = guess.tiers.iter().chain([&self.limits]).filter_map(|plan| Some((plan.agreement(&noted)?, plan)));
        match plans.max_by_key(|(agreement, _)| *agreement) {
            Some((count, plan)) if count == noted.len() || (count > 0 && !guess.has_terms) => {
                self.limits = plan.clone()
            }
            _ => self.limits.follow(&noted),
        }
        self.guess = None;
        Ok(())
    }

    /// Whether this is the quota that the client's credits extend.
    pub fn has_credits(&self, counter: &Counter) -> bool {
        let quota = longest_quota(&self.limits.counters, |it| &it.limit);
        !self.reserves.is_empty() && quota.is_some_and(|quota| quota.key == counter.key)
    }

    /// Adds one of the counters to a plan, with the credits if they are behind it.
    pub fn add_to(&self, plan: &mut Plan, counter: &Counter) -> CounterId {
        match self.has_credits(counter) {
            true => Tracker::add_quota(plan, *counter, &self.reserves),
            false => plan.counter(Counter { lease: false, ..*counter }),
        }
    }
}
