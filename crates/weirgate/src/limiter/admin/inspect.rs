//! Explains a request and reads a client's counters, charging nothing.

use std::sync::Arc;

use weirgate_core::{Choice, Counter, Group, MAX_USE, MILLISECOND, Micros, Plan, report};

use super::{
    client_limits::ClientLimits,
    directory::Directory,
    outage::{apply_without_fallback, read_counters},
    reports::{Balance, Explanation, Inspection, RecentRefusal, RuleUsage, Standing, rate_in_words},
    target::{ResolvedTarget, Target},
};
use crate::{
    Error, Reply, Request, Rule,
    limiter::{
        plan_builder::PlanBuilder,
        planner::{Planner, Selection},
        usage::credits_left,
    },
    observe::{Activity, DecisionKind},
    policy::template::OptionTemplate,
    store::Store,
};

/// A rule's usage without its balances, and what they will be worked out from.
pub(super) struct UnreadUsage {
    pub usage: RuleUsage,
    client: ClientLimits,
    /// What is left of the client's credits.
    credits: u64,
    /// The cost of a request of which nothing more is known.
    usual_cost: u64,
    /// The cost of the request that the rule last refused.
    refused_cost: Option<u64>,
    /// The limit that last refused the client, and when.
    last_refusal: Option<(String, Micros)>,
}

impl UnreadUsage {
    pub fn new<'a>(
        target: &ResolvedTarget<'a>,
        rule: &'a Rule,
        subject: u128,
        selection: Option<Selection<'_>>,
    ) -> Self {
        let client = ClientLimits::new(target, rule, subject, selection);
        let usage = RuleUsage {
            rule: rule.name(),
            client: target.labeller.pseudonym_under(rule, subject),
            name: target.labeller.name(&target.client(rule, &rule.key, subject)),
            key: target.describe_key(rule),
            assumed: client.is_assumed(),
            terms: None,
            scale: target.evaluation.scale(rule).scale(1_000_000) as f64 / 1e6,
            cost: None,
            outcome: None,
            retry_after_ms: Some(0),
            limits: Vec::new(),
        };
        Self {
            usage,
            client,
            credits: 0,
            usual_cost: target.evaluation.cost(rule).map_or(1, |cost| cost.amount),
            refused_cost: None,
            last_refusal: None,
        }
    }

    /// Notes the rule's last refusal of the client, which a retry will repeat.
    fn recall(&mut self, activity: &Activity) {
        let rules = activity.refused.iter().flat_map(|client| &client.rules).filter(|it| it.rule == self.usage.rule);
        if let Some(last) = rules.filter_map(|rule| rule.last_refusal.as_ref()).max()
            && let Some((limit, cost)) = &last.limit
        {
            self.last_refusal = Some((limit.clone(), last.at));
            // A slot is taken whole, whatever the request costs.
            let is_slots = |counter: &Counter| counter.label.name == limit && counter.limit.is_slots();
            self.refused_cost = (!self.client.limits.counters.iter().any(is_slots)).then_some(*cost);
        }
    }

    fn credits_for(&self, counter: &Counter) -> Option<u64> {
        self.client.has_credits(counter).then_some(self.credits)
    }

    /// The cost of the last refused request, if it is too large for every option of the rule, however long it waits.
    fn oversized_cost(&self) -> Option<u64> {
        let (cost, limits) = (self.refused_cost?, &self.client.limits);
        let is_too_small = |option: &OptionTemplate| {
            let mut conditions = option.charges.iter().filter(|(_, forced)| !forced).peekable();
            // The last option of a shadow rule has no conditions, and stands for a refusal.
            conditions.peek().is_none() || conditions.any(|&(index, _)| !self.can_hold(&limits.counters[index], cost))
        };
        limits.options.iter().all(is_too_small).then_some(cost)
    }

    /// The cost that waits are worked out for. An oversized request says nothing of when the client's others will pass.
    fn retry_cost(&self) -> u64 {
        self.refused_cost.filter(|_| self.oversized_cost().is_none()).unwrap_or(self.usual_cost)
    }

    fn can_hold(&self, counter: &Counter, cost: u64) -> bool {
        self.cost_for(counter, cost).is_none_or(|cost| counter.limit.can_hold(cost))
    }

    /// The part of the cost that the counter itself must have room for; `None` if credits can pay it all.
    fn cost_for(&self, counter: &Counter, cost: u64) -> Option<u64> {
        match self.credits_for(counter) {
            _ if counter.limit.is_slots() => Some(1),
            Some(credits @ 1..) => cost.min(MAX_USE).checked_sub(credits).filter(|rest| *rest > 0),
            _ => Some(cost.min(MAX_USE)),
        }
    }

    /// A rule has room as soon as any of its options has.
    fn complete(self, limits: Vec<Balance>) -> RuleUsage {
        let wait = |option: &OptionTemplate| {
            let conditions = option.charges.iter().filter(|(_, forced)| !forced);
            conditions.map(|&(index, _)| limits[index].retry_after_ms.unwrap_or(u64::MAX)).max().unwrap_or(0)
        };
        let soonest = self.client.limits.options.iter().map(wait).min().unwrap_or(0);
        let (assumed, terms) = (self.client.is_assumed(), self.client.limits.terms);
        RuleUsage { assumed, terms, retry_after_ms: (soonest < u64::MAX).then_some(soonest), limits, ..self.usage }
    }
}

#[derive(Clone)]
pub(crate) struct Inspector {
    store: Arc<dyn Store>,
    planner: Arc<Planner>,
    directory: Arc<Directory>,
}

impl Inspector {
    pub(in crate::limiter) fn new(store: Arc<dyn Store>, planner: Arc<Planner>, directory: Arc<Directory>) -> Self {
        Self { store, planner, directory }
    }

    pub fn explain(&self, request: &Request<'_>) -> Reply<Result<Explanation, Error>> {
        let policy = self.planner.policy();
        let mut evaluation = self.planner.evaluate(&policy, request);
        let screened = evaluation.screen();
        let exempt = screened.as_ref().is_some_and(|decision| decision.allowed);
        let labeller = self.directory.labeller();
        let target = ResolvedTarget { request, evaluation, known: None, range: None, bare: None, labeller };
        let (evaluation, mut builder, mut rules) = (&target.evaluation, PlanBuilder::default(), Vec::new());
        builder.plan.commit = false;
        let planned = evaluation.each_rule(|rule| {
            if !exempt {
                let (selection, cost) = (evaluation.select(rule)?, evaluation.cost(rule)?);
                selection.iter().for_each(|selection| builder.add(evaluation, selection, cost));
                let mut unread = UnreadUsage::new(&target, rule, evaluation.subject(rule), selection);
                let (cost, outcome) = (Some(cost.amount), Some(DecisionKind::Allowed));
                unread.usage = RuleUsage { cost, outcome, ..unread.usage };
                unread.client.take_as_known();
                rules.push(unread);
            }
            Ok(())
        });
        if let Err(error) = planned {
            return Reply::now(Err(error));
        }
        let plan = builder.plan;
        let tier = evaluation.view.tier().map(|tier| tier.into_text().into_owned());
        let (bans, rules) = (labeller.bans(self.directory.bans_of(&target)), self.read_balances(rules));
        let outcome = apply_without_fallback(&self.store, &plan);
        Reply::eager(async move {
            let (mut state, outcome) = (Standing { bans, rules: rules.await? }, outcome.await?);
            // A rule under which the client is unlimited has no group in the plan.
            let limited = state.rules.iter_mut().filter(|usage| !usage.limits.is_empty());
            for (usage, (_, kind)) in limited.zip(DecisionKind::of_groups(&plan, &outcome)) {
                usage.outcome = Some(kind);
            }
            let decision = screened.unwrap_or_else(|| report(&plan, &outcome));
            Ok(Explanation { outcome: DecisionKind::of(&decision), decision, exempt, tier, state })
        })
    }

    pub fn inspect(&self, target: &Target<'_>, rule: Option<&str>) -> Reply<Result<Inspection, Error>> {
        let inspector = self.clone();
        self.directory.with_target(target, rule, move |target, named| {
            let (rules, bans) = (target.rules(named)?, target.labeller.bans(inspector.directory.bans_of(target)));
            let no_rule = (rules.is_empty() && target.range.is_none()).then(|| target.no_rule());
            let is_listed = target.known.is_some() && target.range.is_none();
            let is_known =
                is_listed || !bans.is_empty() || rules.iter().any(|it| target.admin_override(it.0).is_some());
            let survey = inspector.directory.survey(target, &rules, named)?.known_if(is_known);
            let unread = |&(rule, subject)| Ok(UnreadUsage::new(target, rule, subject, target.select(rule, subject)?));
            let mut rules = rules.iter().map(unread).collect::<Result<Vec<_>, Error>>()?;
            let findings = inspector.directory.search(survey);
            Ok(Reply::eager(async move {
                let findings = findings.await?;
                // A client that no rule counts by itself may still be banned, or flood a global rule.
                no_rule.filter(|_| !findings.interpretation.matched).map_or(Ok(()), Err)?;
                rules.iter_mut().for_each(|rule| rule.recall(&findings.activity));
                let rules = inspector.read_balances(rules).await?;
                let (since_ms, refusals) = (findings.activity.since / MILLISECOND, refusals(findings.activity));
                Ok(Inspection { bans, rules, refusals, since_ms, interpretation: findings.interpretation })
            }))
        })
    }

    pub(super) fn read_balances(&self, mut rules: Vec<UnreadUsage>) -> Reply<Result<Vec<RuleUsage>, Error>> {
        let inspector = self.clone();
        Reply::eager(async move {
            for rule in &mut rules {
                rule.client.recall(&*inspector.store).await?;
                rule.credits = credits_left(&*inspector.store, &rule.client.reserves).await?;
            }
            inspector.read_counters_of(rules).await
        })
    }

    fn read_counters_of(&self, rules: Vec<UnreadUsage>) -> Reply<Result<Vec<RuleUsage>, Error>> {
        let demands = rules
            .iter()
            .flat_map(|rule| rule.client.limits.counters.iter().map(|it| (*it, rule.cost_for(it, rule.retry_cost()))));
        let demands: Vec<_> = demands.collect();
        let counters: Vec<_> = demands.iter().map(|(counter, _)| *counter).collect();
        let (read, waits) = (read_counters(&self.store, &counters), self.read_waits(demands));
        Reply::eager(async move {
            let ((readings, now), waits) = (read.await?, waits.await?);
            let mut states = readings.into_iter().zip(waits);
            let complete = |rule: UnreadUsage| {
                let limits = rule.client.limits.counters.iter().zip(&mut states).map(|(counter, (reading, wait))| {
                    let Counter { limit, label, .. } = counter;
                    let last_refusal = rule.last_refusal.as_ref().filter(|(name, _)| name == label.name);
                    Balance {
                        name: label.name,
                        rate: rate_in_words(counter),
                        limit: limit.capacity,
                        remaining: reading.remaining(limit, now) + rule.credits_for(counter).unwrap_or(0),
                        credits: rule.credits_for(counter),
                        debt: reading.used(limit, now).checked_sub(limit.capacity).filter(|debt| *debt > 0),
                        reset_ms: reading.reset(limit, now).div_ceil(MILLISECOND),
                        retry_after_ms: wait.map(|wait| wait.div_ceil(MILLISECOND)),
                        oversized_cost: rule
                            .oversized_cost()
                            .filter(|cost| limit.capacity > 0 && !rule.can_hold(counter, *cost)),
                        last_refused_ms: last_refusal.map(|(_, at)| at / MILLISECOND),
                        unit: label.unit,
                    }
                });
                let limits = limits.collect();
                rule.complete(limits)
            };
            Ok(rules.into_iter().map(complete).collect())
        })
    }

    /// How long each cost must wait for room in its counter. Only a plan that asks for the cost learns that of a log.
    fn read_waits(&self, demands: Vec<(Counter, Option<u64>)>) -> Reply<Result<Vec<Option<Micros>>, Error>> {
        let mut plan = Plan::new();
        plan.commit = false;
        for &(counter, cost) in &demands {
            plan.require(Group::new(counter.label.name), Counter { lease: false, ..counter }, cost.unwrap_or(0));
        }
        apply_without_fallback(&self.store, &plan).map(move |outcome| {
            let outcome = outcome?;
            let wait =
                |((counter, cost), choice): (&(Counter, Option<u64>), &Choice)| match plan.find(counter.key).zip(*cost)
                {
                    Some((id, cost)) if *choice == Choice::Refused => {
                        outcome.readings[id.index()].wait(&counter.limit, cost as i64, outcome.now)
                    }
                    _ => Some(0),
                };
            Ok(demands.iter().zip(&outcome.choices).map(wait).collect())
        })
    }
}

/// The latest first.
fn refusals(activity: Activity) -> Vec<RecentRefusal> {
    let rules = activity.refused.into_iter().flat_map(|client| client.rules).map(|it| RecentRefusal {
        rule: it.rule,
        outcome: it.outcome,
        count: it.count,
        last_ms: it.last_refusal.as_ref().map(|last| last.at / MILLISECOND),
        limit: it.last_refusal.and_then(|last| last.limit).map(|(name, _)| name),
    });
    let mut refusals: Vec<_> = rules.collect();
    refusals.sort_by_key(|refusal| std::cmp::Reverse(refusal.last_ms));
    refusals
}
