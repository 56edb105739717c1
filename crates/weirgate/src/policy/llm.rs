//! Reads the `llm` setting, and checks the rules that use what it fills.

use std::collections::HashSet;

use weirgate_core::{Unit, parse_amount};

use super::{
    attribute::{Attribute, Source},
    context::Context,
    error::PolicyError,
    llm_spec::{LlmSpec, PriceSpec},
    matcher::Matcher,
    rule::{Cost, Rule},
    values::{Matches, Pairs, optional},
    yaml,
};
use crate::{
    llm::{MODEL, Measure, Price, Prices},
    setting::{Located, Mistake, Setting},
    text_file::read_text,
};

const MAX_FILE_MIB: u64 = 4;
/// In dollars for a million tokens, apart from 0.
const LOWEST_PRICE: f64 = 0.0001;

/// A policy's `llm:`, with its file of prices read.
#[derive(Clone, Debug)]
pub(crate) struct Llm {
    pub prices: Prices,
    pub estimate: Option<u64>,
    pub unmetered: Matcher,
}

impl LlmSpec {
    /// `None` if the setting is `false`.
    pub(super) fn of(setting: Located<Setting<Self>>) -> Result<Option<Self>, Mistake> {
        let hint = Mistake::at(&setting, "`llm` is true, or a mapping with `prices`, `estimate` or `unmetered`");
        match setting.value {
            Setting::Long(spec) => Ok(Some(spec)),
            Setting::Short(words) => match words.keywords().collect::<String>().as_str() {
                "true" => Ok(Some(Self::default())),
                "false" => Ok(None),
                _ => Err(hint),
            },
        }
    }

    /// The attributes that it fills.
    pub(super) fn fills() -> impl Iterator<Item = &'static str> {
        Measure::ALL.into_iter().map(Measure::attribute).chain([MODEL])
    }

    pub(super) fn read(&self, context: &mut Context<'_>) -> Result<Llm, Mistake> {
        let prices = match self.prices.as_ref().map(|setting| (setting, &setting.value)) {
            None => Prices::default(),
            Some((_, Setting::Long(prices))) => read_prices(prices)?,
            Some((setting, Setting::Short(files))) => match &files.0[..] {
                [file] => read_file(file, context).map_err(|cause| Mistake::at(setting, cause))?,
                _ => {
                    return Err(Mistake::at(setting, "`prices` is a mapping from models to prices, or names one file"));
                }
            },
        };
        Ok(Llm {
            prices,
            estimate: optional(&self.estimate, parse_amount)?,
            unmetered: Matcher::new(self.unmetered.as_ref().unwrap_or(&Matches::default()), None, context)?,
        })
    }
}

fn read_file(name: &str, context: &mut Context<'_>) -> Result<Prices, String> {
    let path = context.watch(name);
    let prices = yaml::read::<Option<Pairs<PriceSpec>>>(&read_text(&path, MAX_FILE_MIB)?, &|_| None);
    match prices.and_then(|prices| read_prices(&prices.unwrap_or_default())) {
        Ok(prices) if prices.is_empty() => Err(format!("{} has no prices", path.display())),
        prices => prices.map_err(|mistake| PolicyError::new(Some(&path), mistake).to_string()),
    }
}

fn read_prices(prices: &Pairs<PriceSpec>) -> Result<Prices, Mistake> {
    let mut names = HashSet::new();
    let entries = prices.0.iter().map(|(model, price)| match model.text().trim() {
        name if names.insert(name) => Ok((name, price.read()?)),
        name => Err(model.mistake(format_args!("{name:?} has two prices: keep one"))),
    });
    entries.collect()
}

impl PriceSpec {
    fn read(&self) -> Result<Price, Mistake> {
        let input = self.input.read(dollars)?;
        Ok(Price {
            input,
            cached_input: optional(&self.cached_input, dollars)?.unwrap_or(input),
            cache_write: optional(&self.cache_write, dollars)?.unwrap_or((input * 5).div_ceil(4)),
            cache_write_1h: optional(&self.cache_write_1h, dollars)?.unwrap_or(input * 2),
            output: optional(&self.output, dollars)?,
        })
    }
}

/// Reads a price, in nanodollars. Many lists give the price of one token, under which a budget would never be spent.
fn dollars(text: &str) -> Result<u64, String> {
    let written = text.replace('$', "");
    let amount = match written.parse::<f64>() {
        Ok(number) if number > 0.0 && number < LOWEST_PRICE => {
            return Err(format!("{text} looks like the price of one token: give that of a million"));
        }
        // A JSON writer may choose an exponent. The shortest decimal of a float is the one that was written.
        Ok(number) if written.contains(['e', 'E']) => format!("${number}"),
        _ if text.contains('$') => text.into(),
        _ => format!("${text}"),
    };
    Unit::Money.parse(&amount).map_err(|error| error.to_string())
}

impl Llm {
    /// Refuses a rule that would not count what its writer meant. `attributes` are those that it needs the body for.
    pub(super) fn check(&self, rule: &Rule, attributes: &[Attribute]) -> Result<(), String> {
        let cost = rule.llm_measure();
        let misused = |it: &&Attribute| measure_of(it).is_some() && (measure_of(it) != cost || rule.key.contains(it));
        if let Some(attribute) = attributes.iter().find(misused) {
            return Err(format!("`{}` is known only after the answer, so it works only as a `cost`", attribute.name));
        }
        match (cost, rule.unit() == Unit::Money) {
            (Some(Measure::Spend), false) => {
                Err("`spend` is money, so write its limit with $, such as $500/month".into())
            }
            (Some(Measure::Spend), true) if self.prices.is_empty() => Err("`spend` needs `prices` under `llm:`".into()),
            (Some(Measure::Spend) | None, _) | (_, false) => Ok(()),
            (Some(_), true) => Err("tokens are not money: for a limit in $, write `cost: spend`".into()),
        }
    }

    /// Which API a request is for, however its path is spelled.
    #[cfg(feature = "tower")]
    pub(crate) fn route(head: &http::request::Parts, has_body: bool) -> crate::llm::Route {
        crate::llm::Route::new(head, has_body, super::path::RequestPath::new(head.uri.path().into(), None).readings())
    }
}

impl Rule {
    /// Its `cost`, if `llm:` fills that.
    #[inline]
    pub(crate) fn llm_measure(&self) -> Option<Measure> {
        if let Cost::Of { attribute, .. } = &self.cost { measure_of(attribute) } else { None }
    }
}

#[inline]
fn measure_of(attribute: &Attribute) -> Option<Measure> {
    (attribute.in_body && attribute.source == Source::Request).then(|| Measure::named(&attribute.name))?
}
