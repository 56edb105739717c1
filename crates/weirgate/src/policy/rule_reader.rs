//! From a rule as written to a rule that runs, refusing what cannot be meant.

use crate::setting::{Located, percentage};
use weirgate_core::{
    Algorithm, Factor, Fallback, Group, Limit, MILLISECOND, Micros, Rate, SECOND, Unit, parse_amount, parse_duration,
};

use super::{
    attribute::{Attribute, Source},
    calendar::QuotaCalendar,
    classes::ClassReader,
    context::Context,
    matcher::Matcher,
    metering::Metering,
    refusal::CustomRefusal,
    rule::{AdjustedLimits, Cost, Direction, Rule},
    spec::RuleSpec,
    statuses::Statuses,
    template::{Adjustment, Degrade, RuleLimits, intern_label},
    terms::TermsSource,
    values::{Pairs, Scalar, Scalars, optional, read_burst},
};
use crate::{load::FULL_LOAD, setting::Mistake, store::namespace_id};

const MAX_SYNC: Micros = 60 * SECOND;

pub(super) fn read_fallback(word: &Option<Scalar>, default: Fallback) -> Result<Fallback, Mistake> {
    let choices = [("local", Fallback::Local), ("allow", Fallback::Allow), ("deny", Fallback::Deny)];
    word.as_ref().map_or(Ok(default), |word| word.choose("`on_store_failure`", &choices))
}

pub(super) fn read_slot_timeout(word: &Option<Scalar>, default: Micros) -> Result<Micros, Mistake> {
    let Some(word) = word else { return Ok(default) };
    match word.read(parse_duration)? {
        ..SECOND => Err(word.mistake("`slot_timeout` must be at least 1s, so that slots can be renewed in time")),
        timeout => Ok(timeout),
    }
}

/// In microseconds; 0 if it is off.
pub(super) fn read_sync(word: &Option<Scalar>, default: u32) -> Result<u32, Mistake> {
    let Some(word) = word else { return Ok(default) };
    match parse_duration(word.text()) {
        _ if is_off(word) => Ok(0),
        Ok(interval @ MILLISECOND..=MAX_SYNC) => Ok(interval as u32),
        _ => Err(word.mistake("`sync` is a time from 1ms to 60s, such as 250ms, or off")),
    }
}

fn is_off(word: &Scalar) -> bool {
    word.is("off") || word.is("false")
}

/// `name` is the rule's own, or the default one.
pub(super) fn read_rule(located: &Located<RuleSpec>, name: &str, context: &mut Context<'_>) -> Result<Rule, Mistake> {
    let spec = &located.value;
    let in_rule = |cause: String| Mistake::at(located, format!("rule `{name}`: {cause}"));
    let matcher = spec.matches.as_ref().map(|matches| Matcher::new(matches, None, context)).transpose()?;
    if matcher.as_ref().is_some_and(|matcher| matcher.clauses.is_empty()) {
        return Err(in_rule("`match` is an empty list, so the rule would never apply".into()));
    }
    let named = [&spec.cost, &spec.anchor, &spec.timezone, &spec.distinct].into_iter().flatten();
    for word in named.chain(spec.key.as_deref().unwrap_or_default()) {
        matcher.as_ref().unwrap_or(&Matcher::default()).check_capture(word)?;
    }
    let count = Statuses::counted(spec.count.as_deref(), spec.success.as_deref())?;
    let counts_failures = spec.clear_on_success || count.as_ref().is_some_and(Statuses::are_failures);
    let mut key = context.names.key(spec.key.as_deref())?;
    let names_account = |attribute: &Attribute| &*attribute.name == "account" || attribute.source == Source::Body;
    key.iter_mut().for_each(|attribute| attribute.is_folded = counts_failures && names_account(attribute));
    let rates = spec.limit.iter().flat_map(|words| words.iter()).map(|word| word.read(str::parse));
    let rates = rates.collect::<Result<Vec<Rate>, _>>()?;
    let cost = read_cost(spec, unit_of(&rates), context)?;
    let distinct = spec.distinct.as_ref().map(|word| context.names.resolve(word)).transpose()?;
    let limits = read_limits(spec, name, rates, &key, &cost, distinct.as_ref(), context)?;
    check_combinations(spec, &limits).map_err(|cause| in_rule(cause.into()))?;
    let template = limits.template(&[]).map_err(in_rule)?;

    let mut classes = ClassReader { limits: &limits, rule_match: matcher.as_ref(), context };
    let mut rule = Rule {
        classes: spec
            .classes
            .as_ref()
            .map(|specs| classes.read(specs, template.counters[0]))
            .transpose()?
            .unwrap_or_default(),
        group: Group {
            shadow: spec.shadow,
            fallback: read_fallback(&spec.on_store_failure, context.fallback)?,
            ..Group::new(limits.name)
        },
        unless: spec.unless.as_ref().map(|matches| Matcher::new(matches, matcher.as_ref(), context)).transpose()?,
        matcher,
        key,
        key_number: 0,
        cost,
        template,
        tiers: Default::default(),
        overrides: Default::default(),
        override_family: limits.family("override", &[]),
        credit_family: limits.family("credits", &[]),
        metering: Metering::read(spec.history, spec.notify.as_ref(), &limits)?.map(Box::new),
        load: read_load(spec.load.as_ref())?,
        calendar: QuotaCalendar::read(spec, context)?.map(Box::new),
        terms: spec.limit_from.as_ref().map(|word| read_terms_source(word, context)).transpose()?,
        distinct,
        count,
        clear_on_success: spec.clear_on_success,
        lease: spec.lease,
        refusal: spec.refusal.as_ref().map(|spec| CustomRefusal::new(Some(spec), &context.refusal)).transpose()?,
        sync: read_sync(&spec.sync, context.sync)?,
        namespace: namespace_id(context.namespace),
        limits,
    };
    for (tier, words) in spec.tiers.iter().flat_map(|pairs| &pairs.0) {
        context.names.known("tier");
        rule.tiers.insert(tier.text().into(), read_adjusted(&rule, words)?);
    }
    for (subject, words) in spec.overrides.iter().flat_map(|pairs| &pairs.0) {
        let lead =
            rule.key.first().ok_or_else(|| subject.mistake("a rule with `key: global` has no keys to override"))?;
        let text = lead.in_key(subject.text().into());
        let part = subject.read(|_| lead.part_of(&text, context.ipv6_prefix))?;
        if rule.overrides.insert(context.hasher.hash(&[part]), read_adjusted(&rule, words)?).is_some() {
            return Err(subject.mistake("this key already has an override"));
        }
    }
    for (setting, word) in [("anchor", &spec.anchor), ("timezone", &spec.timezone)] {
        if let Some(word) = word.as_ref().filter(|_| !rule.may_have_quota()) {
            return Err(
                word.mistake(format!("`{setting}` needs a calendar quota: a limit per day, week, month or year"))
            );
        }
    }
    match metering_fault(&rule) {
        Some(cause) => Err(in_rule(cause)),
        None => Ok(rule),
    }
}

fn metering_fault(rule: &Rule) -> Option<String> {
    rule.metering.as_ref()?;
    if !rule.may_have_quota() {
        Some("`history` and `notify` need a calendar quota: a limit per day, week, month or year".into())
    } else if rule.is_sign_in() {
        Some("`history` and `notify` are not for a rule that counts failed sign-ins, as anyone can type a name".into())
    } else {
        Metering::fault_of_key(&rule.key)
    }
}

fn read_terms_source(word: &Scalar, context: &mut Context<'_>) -> Result<Box<TermsSource<AdjustedLimits>>, Mistake> {
    if Adjustment::parse(&[word.text()]).is_ok() {
        return Err(word.mistake("`limit_from` names the attribute that holds a client's terms, not the terms"));
    }
    let attribute = context.names.resolve(word)?;
    if attribute.may_be_clients_choice() {
        return Err(word.mistake(format_args!(
            "a client may choose its own `{}`, so `limit_from` cannot take it: name an attribute that `identity:` \
             or the application gives",
            attribute.name
        )));
    }
    Ok(Box::new(TermsSource::new(attribute)))
}

fn read_adjusted(rule: &Rule, words: &Scalars) -> Result<AdjustedLimits, Mistake> {
    let texts: Vec<&str> = words.iter().map(Scalar::text).collect();
    Adjustment::parse(&texts).and_then(|adjustment| rule.adjusted(adjustment)).map_err(|cause| words[0].mistake(cause))
}

/// The unit of a rule's amounts, such as its `burst` and `estimate`.
fn unit_of(rates: &[Rate]) -> Unit {
    if rates.iter().any(|rate| rate.unit == Unit::Money) { Unit::Money } else { Unit::Requests }
}

fn read_cost(spec: &RuleSpec, unit: Unit, context: &mut Context<'_>) -> Result<Cost, Mistake> {
    let amount = |text: &str| unit.parse(text);
    let attribute = match &spec.cost {
        Some(word) if word.text().starts_with(|c: char| c.is_ascii_digit() || "-.$".contains(c)) => {
            if let Some(estimate) = &spec.estimate {
                return Err(estimate.mistake("`estimate` stands in for an attribute, but `cost` is a number"));
            }
            return word.read(amount).map(Cost::Fixed);
        }
        Some(word) => context.names.resolve(word)?,
        None => context.names.known("cost"),
    };
    let stream = [Direction::Upload, Direction::Download].into_iter().find(|body| body.attribute() == &*attribute.name);
    Ok(Cost::Of { attribute, estimate: optional(&spec.estimate, amount)?.or(stream.and(Some(0))), stream })
}

fn read_limits(
    spec: &RuleSpec,
    name: &str,
    rates: Vec<Rate>,
    key: &[Attribute],
    cost: &Cost,
    distinct: Option<&Attribute>,
    context: &Context<'_>,
) -> Result<RuleLimits, Mistake> {
    let algorithms = Algorithm::ALL.map(|algorithm| (algorithm.name(), algorithm));
    let algorithm = spec.algorithm.as_ref().map(|word| word.choose("algorithm", &algorithms)).transpose()?;
    let slot_timeout = read_slot_timeout(&spec.slot_timeout, context.slot_timeout)?;
    let distinct = distinct.map(|attribute| attribute.name.to_string()).unwrap_or_default();
    let names = [context.namespace, name].into_iter().chain(key.iter().map(|attribute| &*attribute.name));
    let unit = if matches!(cost, Cost::Of { stream: Some(_), .. }) { Unit::Bytes } else { unit_of(&rates) };
    let amount = |text: &str| unit.parse(text);
    let burst = spec.burst.as_ref().map(|word| read_burst(word, unit)).transpose()?;
    Ok(RuleLimits {
        name: intern_label(name, Unit::Requests).name,
        identity: names.map(str::to_owned).collect(),
        rates,
        algorithm,
        capacity: burst.or(optional(&spec.queue, amount)?),
        degrade: match &spec.degrade {
            Some(word) if word.is("unlimited") => Some(Degrade::Unlimited),
            word => optional(word, amount)?.map(Degrade::By),
        },
        slots: optional(&spec.concurrency, parse_amount)?.map(|count| (Limit::slots(count, slot_timeout), distinct)),
        unit,
    })
}

/// Refuses settings that would do nothing, or not what their writer meant.
fn check_combinations(spec: &RuleSpec, limits: &RuleLimits) -> Result<(), &'static str> {
    let RuleLimits { rates, algorithm, slots, .. } = limits;
    let of = |rate: &Rate| algorithm.unwrap_or(Algorithm::default_for(*rate));
    let all_are = |wanted: &[Algorithm]| !rates.is_empty() && rates.iter().all(|rate| wanted.contains(&of(rate)));
    let needs_rate = [&spec.cost, &spec.estimate, &spec.algorithm].into_iter().any(Option::is_some)
        || spec.count.is_some()
        || spec.success.is_some()
        || spec.clear_on_success;
    let faults = [
        (*algorithm == Some(Algorithm::Concurrency), "in place of that `algorithm`, write `concurrency: N`"),
        (rates.is_empty() && slots.is_none(), "it needs a `limit`, such as 100/minute, or a `concurrency`"),
        (
            rates.is_empty() && needs_rate,
            "`algorithm`, `cost`, `estimate`, `count` and `clear_on_success` need a `limit`",
        ),
        (slots.is_none() && spec.distinct.is_some(), "`distinct` needs `concurrency`"),
        (slots.is_none() && spec.slot_timeout.is_some(), "`slot_timeout` needs `concurrency`"),
        (spec.burst.is_some() && rates.len() > 1, "`burst` cannot stand beside several rates: give each its own rule"),
        (
            spec.burst.is_some() && !all_are(&[Algorithm::TokenBucket]),
            "`burst` is for a token bucket; a leaky bucket has `queue`, and a limit per day or longer is a fixed window \
             unless `algorithm` says otherwise",
        ),
        (spec.queue.is_some() && !all_are(&[Algorithm::LeakyBucket]), "`queue` needs `algorithm: leaky_bucket`"),
        (
            spec.lease && (slots.is_some() || !all_are(&[Algorithm::TokenBucket, Algorithm::FixedWindow])),
            "`lease` is for token buckets and fixed windows",
        ),
        (
            spec.sync.as_ref().is_some_and(|word| !is_off(word))
                && (slots.is_some() || *algorithm == Some(Algorithm::LeakyBucket)),
            "`sync` is not for a leaky bucket or `concurrency`, which must ask the store about every request",
        ),
        (
            spec.classes.is_some() && (rates.len() != 1 || !all_are(&[Algorithm::TokenBucket])),
            "`classes` share one `limit`, which must be a token bucket",
        ),
        (spec.classes.is_some() && spec.degrade.is_some(), "`degrade` cannot stand beside `classes`"),
        (
            rates.iter().any(|rate| rate.unit == Unit::Bytes) && spec.cost.is_none(),
            "a limit in bytes needs `cost: response_bytes` or `cost: request_bytes`",
        ),
        (limits.unit == Unit::Money && spec.cost.is_none(), "a limit on money needs a `cost`, such as spend or $0.01"),
    ];
    faults.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, cause)| Err(cause))
}

fn read_load(steps: Option<&Pairs<Scalar>>) -> Result<Vec<(u32, Factor)>, Mistake> {
    let mut load = Vec::new();
    for (level, factor) in steps.iter().flat_map(|pairs| &pairs.0) {
        let percent = percentage::<f64>(level.text()).filter(|percent| (0.0..=100.0).contains(percent));
        let percent = percent.ok_or_else(|| level.mistake("write a level of load from 0% to 100%, such as 50%"))?;
        let above = (percent / 100.0 * f64::from(FULL_LOAD)).round() as u32;
        if load.iter().any(|(known, _)| *known == above) {
            return Err(level.mistake("this level of load is listed twice"));
        }
        load.push((above, factor.read(str::parse)?));
    }
    load.sort_unstable();
    Ok(load)
}
