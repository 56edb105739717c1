//! Decides a call as envoyproxy/ratelimit would: one plan, with a group for each descriptor that has a limit.

use std::borrow::Cow;

use arc_swap::ArcSwap;
use foldhash::HashSet;
use smallvec::SmallVec;
use weirgate::key::Part;
use weirgate::{
    Algorithm, Choice, Counter, CounterId, Decision, Fallback, Group, Label, Limit, LimitStatus, Limiter, MILLISECOND,
    Micros, Outcome, Plan, Rate, Refusal,
};

use super::answer::{self, Answer, DescriptorStatus};
use super::call::{Call, Descriptor, text};
use super::config::{Config, Rule};
use super::metadata;
use super::settings::Settings;
use super::unit::Unit;
use crate::net::problem::Problem;

pub struct Planner {
    pub config: ArcSwap<Config>,
    pub settings: Settings,
}

/// What a descriptor has matched.
#[derive(Clone, Copy, Default)]
struct Match<'a> {
    /// `None` if there is no limit, or the descriptor brought its own.
    rule: Option<&'a Rule>,
    /// The rule's place in the config.
    tag: u32,
    /// `None` if nothing is counted.
    counter: Option<Counter>,
}

type Matches<'a> = SmallVec<[Match<'a>; 2]>;

impl Planner {
    pub async fn decide(&self, call: &Call, limiter: &Limiter, patience: Option<Micros>) -> Result<Answer, Problem> {
        let config = self.config.load();
        let mut matches: Matches<'_> =
            call.descriptors.iter().map(|descriptor| self.find(&config, call, descriptor, limiter)).collect();
        drop_replaced(&mut matches);
        let mut plan = Plan::new();
        plan.patience = patience;
        let fallback = limiter.policy().on_store_failure();
        for (descriptor, found) in call.descriptors.iter().zip(&matches) {
            let hits = call.stated_hits(descriptor).unwrap_or(1) as i64;
            self.add_group(&mut plan, found, if descriptor.is_negative_hits { -hits } else { hits }, fallback);
        }
        let started = limiter.observer().start();
        let mut outcome = limiter.store().apply(&plan).await.map_err(weirgate::Error::Store)?;
        let (mut answer, decision) = self.report(&matches, &plan, &outcome);
        mark_refusals(&plan, &mut outcome);
        let subject = |group| Some(matches.iter().filter_map(|found| found.counter).nth(group)?.key);
        limiter.observer().record(started, &plan, &outcome, &decision, subject);
        self.settings.add_headers(&mut answer);
        if self.settings.dynamic_metadata {
            let passed = matches.iter().zip(&answer.statuses).filter(|(_, status)| status.code == answer::code(false));
            let passed = passed.filter_map(|(found, _)| found.counter.and(found.rule)?.metadata.as_ref());
            answer.dynamic_metadata = Some(metadata::describe(call, passed));
        }
        Ok(answer)
    }

    fn find<'a>(&self, config: &'a Config, call: &Call, descriptor: &Descriptor, limiter: &Limiter) -> Match<'a> {
        let domain_name = text(&call.domain);
        let Some(domain) = config.domain(&domain_name) else { return Match::default() };
        let texts: SmallVec<[[Cow<'_, str>; 2]; 4]> =
            descriptor.entries.iter().map(|entry| [text(&entry.key), text(&entry.value)]).collect();
        let mut entries: SmallVec<[[&str; 2]; 4]> = texts.iter().map(|[key, value]| [&**key, &**value]).collect();
        let own_limit = descriptor.own_limit().map(|rate| (rate, domain.override_label));
        let place = if own_limit.is_some() { None } else { domain.walk(&mut entries) };
        let rule = place.map(|place| &config.rules()[place]);
        let limit = own_limit.or_else(|| Some((rule?.rate?, rule?.label)));
        let counter = limit.map(|(rate, label)| self.counter(&domain_name, &entries, rate, label, limiter));
        Match { rule, tag: place.unwrap_or(config.rules().len()) as u32, counter }
    }

    /// A counter is known by its values and its window, so it keeps its count when its limit changes.
    fn counter(
        &self,
        domain: &str,
        entries: &[[&str; 2]],
        (count, unit): (u32, Unit),
        label: &'static Label,
        limiter: &Limiter,
    ) -> Counter {
        let (period, anchor) = self.settings.window(unit);
        let window = u128::from(anchor.unwrap_or(0)) << 8 | u128::from(period.calendar.is_some()) << 7 | unit as u128;
        let mut parts = SmallVec::<[Part<'_>; 11]>::new();
        parts.extend_from_slice(&[Part::Text(&self.settings.namespace), Part::Number(window), Part::Text(domain)]);
        parts.extend(entries.iter().flatten().map(|text| Part::Text(text)));
        let limit = Limit::new(Algorithm::FixedWindow, Rate::new(count.into(), period));
        Counter { anchor, ..Counter::new(limiter.store().hasher().hash(&parts), limit, label) }
    }

    /// The group's first option is the hits within the limit. A second one says what becomes of those beyond it.
    fn add_group(&self, plan: &mut Plan, found: &Match<'_>, hits: i64, fallback: Fallback) {
        let Some(counter) = found.counter else { return };
        let id = add_counter(plan, counter);
        let is_shadow = self.is_shadow(found);
        let fallback = if is_shadow && fallback == Fallback::Deny { Fallback::Allow } else { fallback };
        plan.group(Group { rule: counter.label.name, tag: found.tag, shadow: is_shadow, fallback });
        plan.option().charge(id, hits);
        if self.settings.counts_refused_hits || is_shadow {
            plan.option().force(id, hits);
        } else if self.is_quota(found) {
            plan.option();
        }
    }

    fn is_shadow(&self, found: &Match<'_>) -> bool {
        self.settings.shadow_mode || found.rule.is_some_and(|rule| rule.shadow_mode)
    }

    fn is_quota(&self, found: &Match<'_>) -> bool {
        self.settings.quota_mode || found.rule.is_some_and(|rule| rule.quota_mode)
    }

    /// The answer for Envoy, and the same as a decision for the metrics.
    fn report(&self, matches: &[Match<'_>], plan: &Plan, outcome: &Outcome) -> (Answer, Decision) {
        let mut decision = Decision::allow(outcome.now);
        let mut statuses = Vec::with_capacity(matches.len());
        let (mut refusing, mut spent_quotas) = (SmallVec::new(), SmallVec::<[&str; 1]>::new());
        let (mut some_quota_has_room, mut refusal) = (false, Refusal::Limited);
        let mut groups = plan.groups().zip(&outcome.choices).zip(0..);
        for found in matches {
            let Some((((group, options), choice), place)) = found.counter.and_then(|_| groups.next()) else {
                let is_unlimited = found.rule.is_some_and(|rule| rule.rate.is_none());
                let limit_remaining = if is_unlimited { u32::MAX } else { 0 };
                statuses.push(DescriptorStatus { limit_remaining, ..answer::without_limit(false) });
                continue;
            };
            let over = !matches!(choice, Choice::Option(0) | Choice::Unchecked);
            // SHADOW_MODE changes the overall code alone, where a rule's `shadow_mode` changes its status too.
            let refuses = over && !found.rule.is_some_and(|rule| rule.shadow_mode);
            if matches!(choice, Choice::Unchecked | Choice::Unavailable) {
                refusal = Refusal::Unavailable;
                statuses.push(answer::without_limit(refuses));
            } else {
                let limit = standing(plan, outcome, options.get(0).charges[0].counter, over);
                let limit = LimitStatus { group: place, shadow: group.shadow, ..limit };
                let status = answer::under(&limit, found.rule.map_or("", |rule| &rule.name));
                statuses.push(DescriptorStatus { code: answer::code(refuses), ..status });
                decision.limits.push(limit);
            }
            match (self.is_quota(found), refuses) {
                (true, true) => spent_quotas.push(group.rule),
                (true, false) => some_quota_has_room = true,
                (false, true) => refusing.push(group.rule),
                (false, false) => {}
            }
        }
        if !some_quota_has_room {
            refusing.append(&mut spent_quotas);
        }
        if !refusing.is_empty() && !self.settings.shadow_mode {
            let wait = decision.binding().and_then(|limit| limit.retry_after_ms);
            (decision.allowed, decision.refusal) = (false, Some(refusal));
            (decision.denied_by, decision.retry_after_ms) = (refusing, wait);
        }
        (Answer { overall_code: answer::code(!decision.allowed), statuses, ..Answer::default() }, decision)
    }
}

/// Switches off the limits that another limit of the same call `replaces`.
fn drop_replaced(matches: &mut [Match<'_>]) {
    let rules = matches.iter().filter_map(|found| found.rule);
    let mut names = rules.flat_map(|rule| &rule.replaces).peekable();
    if names.peek().is_none() {
        return;
    }
    let replaced: HashSet<&String> = names.collect();
    for found in matches.iter_mut().filter(|found| found.rule.is_some_and(|rule| replaced.contains(&rule.name))) {
        found.counter = None;
    }
}

/// A plan holds a counter to one limit. If a call sets two for the same values, the second gets a counter of its own.
fn add_counter(plan: &mut Plan, counter: Counter) -> CounterId {
    let id = plan.counter(counter);
    if plan.counters()[id.index()].limit == counter.limit {
        return id;
    }
    plan.counter(Counter { key: counter.key ^ u128::from(counter.limit.count + 1), ..counter })
}

/// The store admitted the hits beyond a limit in order to count them, but they are refusals.
fn mark_refusals(plan: &Plan, outcome: &mut Outcome) {
    for ((group, _), choice) in plan.groups().zip(&mut outcome.choices) {
        if *choice == Choice::Option(1) && !group.shadow {
            *choice = Choice::Refused;
        }
    }
}

/// How a counter stands once the plan has been applied.
fn standing(plan: &Plan, outcome: &Outcome, id: CounterId, over: bool) -> LimitStatus {
    let (Counter { limit, label, anchor, .. }, now) = (&plan.counters()[id.index()], outcome.now);
    let reset_ms = (limit.period.window(now, *anchor).1 - now).div_ceil(MILLISECOND);
    LimitStatus {
        name: label.name,
        rule: label.name,
        limit: limit.count,
        remaining: if over { 0 } else { outcome.readings[id.index()].remaining(limit, now) },
        reset_ms,
        group: 0,
        shadow: false,
        refused: over,
        retry_after_ms: Some(if over { reset_ms } else { 0 }),
        quota: limit.count,
        window: limit.period.micros,
        unit: label.unit,
    }
}
