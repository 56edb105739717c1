//! A rule's counters and options, worked out at load so that planning a request only fills in its key.

use std::{collections::HashSet, fmt, sync::LazyLock};

use parking_lot::Mutex;
use weirgate_core::{Algorithm, Factor, Label, Limit, MAX_COUNT, Micros, Period, Rate, SECOND, Unit};

use crate::key::{Family, Part};

/// A stream waits for a window up to this long. A longer one is a quota, which only refuses the next request.
const LONGEST_PACED_WINDOW: Micros = 60 * SECOND;

/// Labels live for ever, so that a decision can name them without counting references. Reloads reuse them.
pub fn intern_label(name: &str, unit: Unit) -> &'static Label {
    static LABELS: LazyLock<Mutex<HashSet<&'static str>>> = LazyLock::new(Mutex::default);
    static WITH_UNITS: LazyLock<Mutex<HashSet<&'static Label>>> = LazyLock::new(Mutex::default);
    let label = Label { name: intern(&LABELS, name, || String::from(name).leak()), unit };
    intern(&WITH_UNITS, &label, || Box::leak(Box::new(label)))
}

fn intern<T: Eq + std::hash::Hash + ?Sized>(
    known: &Mutex<HashSet<&'static T>>,
    value: &T,
    leak: impl FnOnce() -> &'static T,
) -> &'static T {
    let mut known = known.lock();
    let interned = known.get(value).copied().unwrap_or_else(leak);
    known.insert(interned);
    interned
}

/// One counter of a rule, for any key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CounterTemplate {
    pub family: Family,
    pub limit: Limit,
    pub label: &'static Label,
}

impl CounterTemplate {
    #[inline]
    pub(crate) fn is_calendar_quota(&self) -> bool {
        self.limit.period.calendar.is_some()
    }

    #[inline]
    pub(crate) fn is_slots(&self) -> bool {
        self.limit.is_slots()
    }

    pub(crate) fn is_paced(&self) -> bool {
        self.limit.algorithm.is_bucket() || self.limit.period.micros <= LONGEST_PACED_WINDOW
    }
}

/// One option: the counters that it charges, by index, and whether each charge is forced.
#[derive(Clone, Debug, Default)]
pub(crate) struct OptionTemplate {
    pub charges: Vec<(usize, bool)>,
    pub degraded: bool,
}

/// A rule's group in a plan, for any key.
#[derive(Clone, Debug, Default)]
pub(crate) struct GroupTemplate {
    pub counters: Vec<CounterTemplate>,
    pub options: Vec<OptionTemplate>,
}

impl GroupTemplate {
    #[inline]
    pub(crate) fn longest_quota(&self) -> Option<&CounterTemplate> {
        longest_quota(&self.counters, |it| &it.limit)
    }

    /// Whether it is one rate and nothing else.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        matches!((&self.counters[..], &self.options[..]), ([counter], [_]) if !counter.is_slots())
    }
}

/// Of a rule's calendar quotas, the first with the longest period. The counter of `degrade` comes after its rate's.
#[inline]
pub(crate) fn longest_quota<T>(counters: &[T], limit: impl Fn(&T) -> &Limit) -> Option<&T> {
    counters.iter().filter(|it| limit(it).period.calendar.is_some()).rev().max_by_key(|it| limit(it).period.micros)
}

/// What a tier or an override does to a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Adjustment {
    /// Scales every limit.
    Multiplier(Factor),
    /// Each replaces the rule's rate of the same window, or else is added.
    Rates(Vec<Rate>),
    /// The rule does not apply.
    Unlimited,
}

impl Adjustment {
    /// Reads `3x`, `unlimited`, or one or more rates.
    pub fn parse<T: AsRef<str>>(words: &[T]) -> Result<Self, String> {
        let words: Vec<&str> = words.iter().map(|word| word.as_ref().trim()).collect();
        match words[..] {
            [] => Err("give a multiplier such as 3x, a rate such as 500/minute, or unlimited".into()),
            [word] if word.eq_ignore_ascii_case("unlimited") => Ok(Self::Unlimited),
            [word] if word.ends_with(['x', 'X', '×']) => {
                word.parse().map(Self::Multiplier).map_err(|error| error.to_string())
            }
            [word] if word.parse::<f64>().is_ok() => {
                Err(format!("{word} is ambiguous: write {word}x, or a rate such as {word}/minute"))
            }
            _ => words
                .iter()
                .map(|word| word.parse::<Rate>())
                .collect::<Result<_, _>>()
                .map(Self::Rates)
                .map_err(|error| error.to_string()),
        }
    }

    /// The words that [`parse`](Self::parse) reads back.
    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Multiplier(factor) => vec![factor.to_string()],
            Self::Rates(rates) => rates.iter().map(Rate::to_string).collect(),
            Self::Unlimited => vec!["unlimited".into()],
        }
    }
}

impl fmt::Display for Adjustment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words().join(", "))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Degrade {
    By(u64),
    Unlimited,
}

/// The settings that a rule's templates are made from.
#[derive(Clone, Debug)]
pub(super) struct RuleLimits {
    pub name: &'static str,
    /// The namespace, the rule's name and its key's attributes.
    pub identity: Vec<String>,
    pub rates: Vec<Rate>,
    pub algorithm: Option<Algorithm>,
    /// `burst` or `queue`.
    pub capacity: Option<u64>,
    pub degrade: Option<Degrade>,
    /// The limit of `concurrency`, and the attribute that it counts the values of, if any.
    pub slots: Option<(Limit, String)>,
    pub unit: Unit,
}

impl RuleLimits {
    pub(super) fn family(&self, role: &str, details: &[Part<'_>]) -> Family {
        let identity = self.identity.iter().map(|text| Part::Text(text));
        Family::new(&[Part::Text(role)].into_iter().chain(details.iter().copied()).chain(identity).collect::<Vec<_>>())
    }

    /// `role` tells the counter from others of its rule, and `suffix` tells its label.
    pub(super) fn counter(&self, role: &str, suffix: &str, limit: Limit, rate: Rate) -> CounterTemplate {
        // A bucket can move from `0.5/s` to `2/s`, but a window's length is what it counts in.
        let is_bucket = limit.algorithm.is_bucket();
        let window = if is_bucket { rate.window } else { rate.period };
        let calendar = window.calendar.map_or(0, |unit| unit as u128 + 1);
        let details = [limit.algorithm as u128, window.micros.into(), calendar].map(Part::Number);
        let unit = if rate.unit == Unit::Bytes { Unit::Bytes } else { self.unit };
        // What was used of a count must not be taken for money if the rule changes.
        let role = if unit == Unit::Money { &format!("{role} in money") } else { role };
        CounterTemplate { family: self.family(role, &details), limit, label: self.label(suffix, unit) }
    }

    /// Reads a rate of one of the rule's classes.
    pub(super) fn read_rate(&self, text: &str) -> Result<Rate, String> {
        let rate = text.parse::<Rate>().map_err(|error| error.to_string())?;
        self.unit.check_kind(rate.unit)?;
        Ok(rate)
    }

    fn label(&self, suffix: &str, unit: Unit) -> &'static Label {
        intern_label(&if suffix.is_empty() { self.name.into() } else { format!("{}:{suffix}", self.name) }, unit)
    }

    pub(super) fn slots_counter(&self) -> Option<CounterTemplate> {
        let (limit, distinct) = self.slots.as_ref()?;
        let label = self.label(if self.rates.is_empty() { "" } else { "concurrency" }, Unit::Slots);
        Some(CounterTemplate { family: self.family("slots", &[Part::Text(distinct)]), limit: *limit, label })
    }

    /// The template of the rule, with `replacements` in place of its rates of the same window.
    pub(super) fn template(&self, replacements: &[Rate]) -> Result<GroupTemplate, String> {
        for rate in self.rates.iter().chain(replacements) {
            self.unit.check_kind(rate.unit).map_err(|cause| format!("{rate}: {cause}"))?;
        }
        check_windows(&self.rates)?;
        check_windows(replacements)?;
        let replaced = |own: &Rate| *replacements.iter().find(|rate| rate.window == own.window).unwrap_or(own);
        let added = replacements.iter().filter(|rate| self.rates.iter().all(|own| own.window != rate.window));
        let rates: Vec<Rate> = self.rates.iter().map(replaced).chain(added.copied()).collect();
        if self.algorithm == Some(Algorithm::LeakyBucket) && rates.len() > 1 {
            return Err("a leaky bucket has one rate: put the others in a rule of their own".into());
        }

        let mut counters = Vec::new();
        for (index, &rate) in rates.iter().enumerate() {
            let mut limit = Limit::new(self.algorithm.unwrap_or(Algorithm::default_for(rate)), rate);
            if let Some(capacity) = self.capacity.filter(|_| index == 0) {
                limit = limit.with_capacity(in_proportion(capacity, self.rates[0], rate));
            }
            let suffix = if index == 0 && self.rates.len() == 1 { String::new() } else { rate.window.to_string() };
            counters.push(self.counter("limit", &suffix, limit, rate));
        }
        counters.extend(self.slots_counter());

        let all = |forced: bool| (0..counters.len()).map(|index| (index, forced)).collect();
        let mut options = vec![OptionTemplate { charges: all(false), degraded: false }];
        match self.degrade {
            None => {}
            Some(Degrade::Unlimited) => {
                // The shortest limit is left alone, or a burst would keep a key degraded long after it had ended.
                let shortest = shortest(&rates[..self.rates.len()]);
                let charges = (0..counters.len()).filter(|&index| Some(index) != shortest).map(|index| (index, true));
                options.push(OptionTemplate { charges: charges.collect(), degraded: true });
            }
            Some(Degrade::By(allowance)) => {
                let index = shortest(&self.rates).ok_or("`degrade: N` needs a `limit`")?;
                let rate = Rate {
                    unit: rates[index].unit,
                    ..Rate::new(in_proportion(allowance, self.rates[index], rates[index]), rates[index].window)
                };
                let algorithm = match counters[index].limit.algorithm {
                    Algorithm::LeakyBucket => Algorithm::TokenBucket,
                    algorithm => algorithm,
                };
                let mut option = OptionTemplate { charges: all(false), degraded: true };
                option.charges[index].0 = counters.len();
                counters.push(self.counter("degrade", "degraded", Limit::new(algorithm, rate), rate));
                options.push(option);
            }
        }
        Ok(GroupTemplate { counters, options })
    }
}

fn shortest(rates: &[Rate]) -> Option<usize> {
    (0..rates.len()).min_by_key(|&index| rates[index].window.micros)
}

fn check_windows(rates: &[Rate]) -> Result<(), String> {
    let mut seen = HashSet::<(Period, bool)>::new();
    match rates.iter().find(|rate| !seen.insert((rate.window, true)) | !seen.insert((rate.period, false))) {
        Some(rate) => Err(format!("{rate} has the same window as another rate of this rule: keep one")),
        None => Ok(()),
    }
}

/// Scales a burst or an allowance as its rate was scaled by being replaced.
fn in_proportion(amount: u64, old: Rate, new: Rate) -> u64 {
    let per_window = |rate: Rate| u128::from(rate.within(rate.window.micros));
    match (u128::from(amount) * per_window(new)).checked_div(per_window(old)) {
        Some(scaled) if amount > 0 && new.count > 0 => scaled.clamp(1, MAX_COUNT.into()) as u64,
        Some(_) => 0,
        None => amount,
    }
}
