//! Decides a call by the files of envoyproxy/ratelimit. It makes one plan for the limiter, with a group for each
//! descriptor that has a limit.

use std::borrow::Cow;
use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::HashSet;
use smallvec::SmallVec;
use weirgate::key::Part;
use weirgate::{
    Algorithm, Anchor, Counter, CounterId, Decision, Fallback, Group, Label, Limit, LimitStatus, Limiter, MILLISECOND,
    Micros, Plan, Rate,
};

use super::call::{Call, Descriptor, text};
use super::config::{Config, Rule};
use super::metadata;
use super::response::{self, DescriptorStatus, RateLimitResponse};
use super::settings::Settings;
use super::stats::{Event, Hits, Stats};
use super::unit::Unit;
use crate::net::problem::Problem;

pub struct Planner {
    pub config: ArcSwap<Config>,
    pub settings: Settings,
    pub stats: Arc<Stats>,
}

/// What a descriptor has matched.
#[derive(Default)]
struct Match<'a> {
    /// `None` if there is no limit, or the descriptor brought its own.
    rule: Option<&'a Rule>,
    /// The rule's index in the config.
    tag: u32,
    /// `None` if nothing is counted.
    counter: Option<Counter>,
    /// The name of its statistics, if that depends on the call.
    stat_name: Option<String>,
}

type Matches<'a> = SmallVec<[Match<'a>; 2]>;

impl Planner {
    pub async fn decide(
        &self,
        call: &Call,
        limiter: &Limiter,
        patience: Option<Micros>,
    ) -> Result<RateLimitResponse, Problem> {
        let config = self.config.load();
        let mut matches: Matches<'_> =
            call.descriptors.iter().map(|descriptor| self.find(&config, call, descriptor, limiter)).collect();
        drop_replaced(&mut matches);
        let decision = limiter.check_plan(self.plan(call, &mut matches, limiter, patience)).await?;
        // A failed file store refuses whatever the groups say, and SHADOW_MODE must never refuse.
        let over = !decision.allowed && !self.settings.shadow_mode;
        self.count_hits(call, &matches, &decision);
        let mut response = response::new(over, statuses(&matches, &decision));
        self.settings.add_headers(&mut response);
        if self.settings.dynamic_metadata {
            let passed =
                matches.iter().zip(&response.statuses).filter(|(_, status)| status.code == response::code(false));
            let passed = passed.filter_map(|(found, _)| found.counter.and(found.rule)?.metadata.as_ref());
            response.dynamic_metadata = Some(metadata::describe(call, passed));
        }
        Ok(response)
    }

    fn plan(&self, call: &Call, matches: &mut Matches<'_>, limiter: &Limiter, patience: Option<Micros>) -> Plan {
        let mut plan = Plan::new();
        plan.patience = patience;
        let (fallback, sync) = (limiter.policy().on_store_failure(), limiter.policy().sync());
        matches.iter_mut().flat_map(|found| &mut found.counter).for_each(|counter| counter.sync = sync);
        for (descriptor, found) in call.descriptors.iter().zip(&*matches) {
            let hits = call.stated_hits(descriptor).unwrap_or(1) as i64;
            self.add_group(&mut plan, found, if descriptor.is_negative_hits { -hits } else { hits }, fallback);
        }
        plan
    }

    fn find<'a>(&self, config: &'a Config, call: &Call, descriptor: &Descriptor, limiter: &Limiter) -> Match<'a> {
        let domain_name = text(&call.domain);
        let Some(domain) = config.domain(&domain_name) else {
            self.stats.add("unknown", Some(&domain_name), &Hits { domain_not_found: 1, ..Hits::default() });
            return Match::default();
        };
        let texts: SmallVec<[[Cow<'_, str>; 2]; 4]> =
            descriptor.entries.iter().map(|entry| [text(&entry.key), text(&entry.value)]).collect();
        let mut entries: SmallVec<[[&str; 2]; 4]> = texts.iter().map(|[key, value]| [&**key, &**value]).collect();
        let own_limit = descriptor.own_limit().map(|rate| (rate, domain.override_label));
        let index = if own_limit.is_some() { None } else { domain.find_rule(&mut entries) };
        let rule = index.map(|index| &config.rules()[index]);
        let limit = own_limit.or_else(|| Some((rule?.rate?, rule?.label)));
        let counter = limit.map(|(rate, label)| self.counter(&domain_name, &entries, rate, label, limiter));
        let stat_name = match rule {
            Some(rule) if rule.stat_parts.is_empty() => None,
            Some(rule) => Some(self.stat_name(&domain_name, &entries, &rule.stat_parts)),
            // Nothing says that the values of a descriptor with its own limit are fit to be shown.
            None => own_limit.map(|_| entries.iter().fold(domain_name.to_string(), |name, [key, _]| name + "." + key)),
        };
        Match { rule, tag: index.unwrap_or(config.rules().len()) as u32, counter, stat_name }
    }

    fn stat_name(&self, domain: &str, entries: &[[&str; 2]], parts: &[Option<String>]) -> String {
        entries.iter().zip(parts).fold(domain.to_owned(), |name, ([key, value], part)| match part {
            Some(part) => name + "." + part,
            None if value.is_empty() => name + "." + key,
            None if self.settings.replaces_dots => name + "." + &[*key, value].join("_").replace('.', "_"),
            None => name + "." + key + "_" + value,
        })
    }

    fn count_hits(&self, call: &Call, matches: &[Match<'_>], decision: &Decision) {
        let mut limits = decision.limits.iter().peekable();
        let counted = call.descriptors.iter().zip(matches).filter_map(|(it, found)| Some((it, found, found.counter?)));
        for ((descriptor, found, counter), group) in counted.zip(0..) {
            let total = call.stated_hits(descriptor).unwrap_or(1);
            let hits = match limits.next_if(|limit| limit.group == group) {
                _ if descriptor.is_negative_hits => Hits { negative: total, ..Hits::default() },
                None => Hits { total, ..Hits::default() },
                Some(limit) if limit.refused => {
                    let shadow_mode = if found.rule.is_some_and(|rule| rule.shadow_mode) { total } else { 0 };
                    Hits { total, over_limit: total, shadow_mode, ..Hits::default() }
                }
                Some(limit) => {
                    let near_from = (limit.limit as f32 * self.settings.near_limit_ratio) as u64;
                    let near_limit = limit.limit.saturating_sub(limit.remaining).saturating_sub(near_from).min(total);
                    Hits { total, within_limit: total, near_limit, ..Hits::default() }
                }
            };
            self.stats.add(counter.label.name, found.stat_name.as_deref(), &hits);
        }
        if self.settings.shadow_mode && decision.limits.iter().any(|limit| limit.refused) {
            self.stats.count(Event::GlobalShadowMode);
        }
    }

    /// The key is made of the entries and the window but not the count, so a counter keeps its use when its limit changes.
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
        let namespace = self.settings.namespace_id;
        let anchor = anchor.map(Anchor::at);
        Counter { anchor, namespace, ..Counter::new(limiter.store().hasher().hash(&parts), limit, label) }
    }

    /// The group's first option is for hits within the limit. A second one says what becomes of those beyond it.
    fn add_group(&self, plan: &mut Plan, found: &Match<'_>, hits: i64, fallback: Fallback) {
        let Some(counter) = found.counter else { return };
        let id = add_counter(plan, counter);
        let shadow = self.settings.shadow_mode || found.rule.is_some_and(|rule| rule.shadow_mode);
        let is_quota = self.settings.quota_mode || found.rule.is_some_and(|rule| rule.quota_mode);
        let counts_excess = self.settings.counts_refused_hits || shadow;
        plan.group(Group { rule: counter.label.name, tag: found.tag, shadow, fallback }).option().charge(id, hits);
        match (is_quota, counts_excess) {
            (true, true) => plan.over_quota_option().force(id, hits),
            (true, false) => plan.over_quota_option(),
            (false, true) => plan.over_limit_option().force(id, hits),
            (false, false) => plan,
        };
    }
}

/// Each descriptor's status. A group has one limit in the decision, or none if it was not decided during an outage.
fn statuses(matches: &[Match<'_>], decision: &Decision) -> Vec<DescriptorStatus> {
    let (mut groups, mut limits) = (0.., decision.limits.iter().peekable());
    let status = |found: &Match<'_>| {
        let Some(counter) = &found.counter else {
            let is_unlimited = found.rule.is_some_and(|rule| rule.rate.is_none());
            let limit_remaining = if is_unlimited { u32::MAX } else { 0 };
            return DescriptorStatus { limit_remaining, ..response::without_limit(false) };
        };
        let group = groups.next();
        match limits.next_if(|limit| Some(limit.group) == group) {
            Some(limit) => limited_status(found.rule, counter, limit, decision.now),
            None => response::without_limit(decision.denied_by.contains(&counter.label.name)),
        }
    };
    matches.iter().map(status).collect()
}

/// The status under a limit, with the three conventions in which envoyproxy/ratelimit differs from a policy.
fn limited_status(rule: Option<&Rule>, counter: &Counter, limit: &LimitStatus, now: Micros) -> DescriptorStatus {
    let (_, window_end) = counter.limit.period.window(now, counter.anchor);
    let shown = LimitStatus {
        // Even an unused counter reports the end of its window.
        reset_ms: (window_end - now).div_ceil(MILLISECOND),
        remaining: if limit.refused { 0 } else { limit.remaining },
        // A rule's `shadow_mode` makes its status OK, but SHADOW_MODE changes only the overall code.
        shadow: rule.is_some_and(|rule| rule.shadow_mode),
        ..*limit
    };
    response::with_limit(&shown, rule.map_or("", |rule| &rule.name))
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

/// A counter has one limit in a plan. If a call sets two for the same entries, the second gets a counter of its own.
fn add_counter(plan: &mut Plan, counter: Counter) -> CounterId {
    let id = plan.counter(counter);
    if plan.counters()[id.index()].limit == counter.limit {
        return id;
    }
    plan.counter(Counter { key: counter.key ^ u128::from(counter.limit.count + 1), ..counter })
}
