//! Works out which rules apply to a request, to whose counters, and on what terms.

use std::cell::{Cell, OnceCell};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use weirgate_core::{Counter, END_OF_TIME, Factor, Micros, SECOND};

use super::{Live, Shared};
use crate::{
    Error, Request, Value,
    policy::{
        Adjustment, Rule,
        attribute::{Attribute, Source},
        classes::Class,
        facts::Facts,
        index::Candidates,
        recipe::{Meter, Recipe},
        rule::{Cost, Terms},
    },
};

/// How one rule applies to one client.
#[derive(Clone, Copy)]
pub(super) struct Selection<'a> {
    pub rule: &'a Rule,
    pub recipe: &'a Recipe,
    /// The hash of whose counters they are.
    pub subject: u128,
    /// From the tier or override.
    pub granted: Factor,
    /// `granted`, times the factors of load and reputation.
    pub factor: Factor,
    pub anchor: Option<Micros>,
}

impl<'a> Selection<'a> {
    /// Returns `None` if the terms are unlimited.
    #[inline(always)]
    pub(super) fn new(rule: &'a Rule, subject: u128, terms: Option<&'a Terms>, pressure: Factor) -> Option<Self> {
        let (granted, recipe) = match terms {
            None => (Factor::ONE, &rule.recipe),
            Some(Terms { adjustment: Adjustment::Unlimited, .. }) => return None,
            Some(Terms { adjustment: Adjustment::Multiplier(factor), .. }) => (*factor, &rule.recipe),
            Some(Terms { recipe, .. }) => (Factor::ONE, recipe.as_ref().unwrap_or(&rule.recipe)),
        };
        Some(Self { rule, recipe, subject, granted, factor: granted * pressure, anchor: None })
    }

    /// The subject, unless the rule is global.
    #[inline(always)]
    pub(super) fn own_subject(&self) -> Option<u128> {
        (!self.rule.key.is_empty()).then_some(self.subject)
    }

    #[inline(always)]
    pub(super) fn counter(&self, meter: &Meter) -> Counter {
        let is_quota = meter.is_calendar_quota();
        let limit = meter.limit.scaled(if is_quota { self.granted } else { self.factor });
        Counter {
            anchor: self.anchor.filter(|_| is_quota),
            lease: self.rule.lease,
            ..Counter::new(meter.family.key(self.subject), limit, meter.label)
        }
    }
}

/// What a request costs under one rule.
#[derive(Clone, Copy)]
pub(super) struct Price {
    pub amount: u64,
    /// Whether it stands in for a cost that is not yet known.
    pub estimated: bool,
}

impl Price {
    fn of_unknown(estimate: Option<u64>) -> Self {
        Self { amount: estimate.unwrap_or(1), estimated: estimate.is_some() }
    }
}

pub(super) struct Planner<'a> {
    pub shared: &'a Shared,
    pub live: &'a Live,
    pub facts: Facts<'a>,
    /// What the client's reputation does to its limits.
    pub standing: Factor,
    /// Neighbouring rules often have the same key.
    last_subject: Cell<Option<(u32, u128)>>,
    load: OnceCell<u32>,
}

impl<'a> Planner<'a> {
    #[inline(always)]
    pub(super) fn new(shared: &'a Shared, live: &'a Live, request: &'a Request<'a>) -> Self {
        let facts = Facts::new(request, &live.policy, &shared.clock, &shared.node);
        Self { shared, live, facts, standing: Factor::ONE, last_subject: Cell::new(None), load: OnceCell::new() }
    }

    /// Visits the rules that match, in the policy's order.
    #[inline(always)]
    pub(super) fn each_rule(&self, mut visit: impl FnMut(&'a Rule) -> Result<(), Error>) -> Result<(), Error> {
        let (policy, mut room) = (&*self.live.policy, Candidates::new());
        for &number in policy.index.candidates(&self.facts, &mut room) {
            let rule = &policy.rules[number as usize];
            if rule.matcher.as_ref().is_none_or(|matcher| matcher.may_fit(&self.facts, None))
                && rule.unless.as_ref().is_none_or(|unless| !unless.must_fit(&self.facts, rule.matcher.as_ref()))
            {
                visit(rule)?;
            }
        }
        if self.facts.has_bad_address() { Err(Error::Input("`ip` is not an IP address".into())) } else { Ok(()) }
    }

    /// Returns `None` if the client is unlimited under this rule.
    #[inline(always)]
    pub(super) fn select(&self, rule: &'a Rule) -> Result<Option<Selection<'a>>, Error> {
        let subject = self.subject(rule);
        let terms = self.override_terms(rule, subject).or_else(|| self.tier_terms(rule));
        let Some(mut selection) = Selection::new(rule, subject, terms, self.pressure(rule)) else { return Ok(None) };
        if !rule.classes.is_empty()
            && let Some(class) = Class::find(&rule.classes, &self.facts, rule.matcher.as_ref())
        {
            selection.recipe = &class.recipe;
        }
        if let Some(attribute) = &rule.anchor {
            selection.anchor = self.value(rule, attribute).map(|value| read_anchor(attribute, &value)).transpose()?;
        }
        Ok(Some(selection))
    }

    #[inline(always)]
    pub(super) fn subject(&self, rule: &Rule) -> u128 {
        match self.last_subject.get() {
            _ if rule.key.is_empty() => self.shared.everyone,
            Some((number, subject)) if number == rule.key_number => subject,
            _ => {
                let subject = self.facts.subject(&rule.key, &[rule.matcher.as_ref()], &self.shared.hasher);
                self.last_subject.set(Some((rule.key_number, subject)));
                subject
            }
        }
    }

    /// An operator's override wins over the policy's. Both go by the first part of the key.
    #[inline(always)]
    pub(super) fn override_terms(&self, rule: &'a Rule, subject: u128) -> Option<&'a Terms> {
        if self.live.overrides.is_empty() && rule.overrides.is_empty() {
            return None;
        }
        self.find_override(rule, subject)
    }

    fn find_override(&self, rule: &'a Rule, subject: u128) -> Option<&'a Terms> {
        let lead = self.facts.key_part(rule.key.first()?, &[rule.matcher.as_ref()]);
        let lead_subject = if rule.key.len() == 1 { subject } else { self.shared.hasher.hash(&[lead.part()]) };
        let operators = self.live.overrides.get(rule, lead_subject, &*self.shared.store);
        operators.or_else(|| rule.overrides.get(&self.live.policy.hasher.hash(&[lead.part()])))
    }

    #[inline(always)]
    pub(super) fn tier_terms(&self, rule: &'a Rule) -> Option<&'a Terms> {
        if rule.tiers.is_empty() { None } else { self.facts.tier()?.with_text(|tier| rule.tiers.get(tier)) }
    }

    /// The factor of load and reputation. One client's reputation must not shrink a counter that all share.
    #[inline(always)]
    pub(super) fn pressure(&self, rule: &Rule) -> Factor {
        let standing = if rule.key.is_empty() { Factor::ONE } else { self.standing };
        if !rule.follows_load() {
            return standing;
        }
        standing * rule.load_factor(*self.load.get_or_init(|| self.shared.load.level()))
    }

    #[inline(always)]
    pub(super) fn price(&self, rule: &Rule) -> Result<Price, Error> {
        let (attribute, estimate) = match &rule.cost {
            Cost::Fixed(amount) => return Ok(Price { amount: *amount, estimated: false }),
            Cost::Of { attribute, estimate, .. } => (attribute, *estimate),
        };
        if attribute.source == Source::Cost && self.facts.cost().is_none() {
            return Ok(Price::of_unknown(estimate));
        }
        self.given_price(rule, attribute, estimate)
    }

    fn given_price(&self, rule: &Rule, attribute: &Attribute, estimate: Option<u64>) -> Result<Price, Error> {
        // A client that repeats a header or parameter pays the highest value.
        let (mut highest, mut is_bad) = (None, false);
        self.facts.each_value(attribute, &[rule.matcher.as_ref()], |value| match value.number() {
            None => is_bad |= value.with_text(|text| !text.is_empty()),
            number => highest = highest.max(number),
        });
        match highest {
            _ if is_bad => Err(Error::Input(format!("`{}` must be a whole number, 0 or more", attribute.name))),
            Some(amount) => Ok(Price { amount, estimated: false }),
            None => Ok(Price::of_unknown(estimate)),
        }
    }

    /// The slot of a rule with `distinct` belongs to a value, not to a request.
    pub(super) fn distinct_holder(&self, rule: &Rule) -> Option<u64> {
        let value = self.facts.key_part(rule.distinct.as_ref()?, &[rule.matcher.as_ref()]);
        Some(self.shared.hasher.hash(&[value.part()]) as u64)
    }

    fn value(&self, rule: &Rule, attribute: &Attribute) -> Option<Value<'_>> {
        self.facts.value(attribute, &[rule.matcher.as_ref()])
    }
}

fn read_anchor(attribute: &Attribute, value: &Value<'_>) -> Result<Micros, Error> {
    let from_date = |text: &str| {
        let in_utc = |_| text.parse::<DateTime>().and_then(|time| TimeZone::UTC.to_timestamp(time));
        text.parse::<Timestamp>().or_else(in_utc).ok()?.as_microsecond().try_into().ok()
    };
    let anchor = match value.number() {
        // January has every day of the month.
        Some(day @ 1..=31) => Some((day - 1) * 86_400 * SECOND),
        Some(seconds) => seconds.checked_mul(SECOND),
        None => value.with_text(|text| from_date(text.trim())),
    };
    anchor.filter(|&time| time < END_OF_TIME).ok_or_else(|| {
        let name = &attribute.name;
        Error::Input(format!("`{name}` must be a date such as 2027-01-31, a day of the month, or Unix seconds"))
    })
}
