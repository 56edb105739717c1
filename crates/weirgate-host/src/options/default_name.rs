//! The name of a limit that is given none. It is made of what seldom changes, so that its counts outlive an edit.

use std::fmt::Write;
use std::path::Path;

use serde_json::{Value as Json, json};
use weirgate::deployment::without_release;
use weirgate::{DAY, HOUR, Micros, Period, Rate};

use super::alike::Rank;
use super::names::texts;
use super::setup::{Kind, Place, Setup, Spelling};
use crate::error::Error;

/// Leaves room for a hash in a rule's name.
const LONGEST_NAME: usize = 180;

/// Whether losing the counts of a limit with this window is worth stopping start-up for.
pub(crate) fn is_long(window: Micros) -> bool {
    window >= DAY
}

pub(crate) struct DefaultName {
    pub name: String,
    /// What version 0.1.0 called it.
    pub former_name: String,
    /// The longest window of the limit, or 0 if it has only `concurrency`.
    pub window: Micros,
    /// How errors refer to the limit.
    pub description: String,
    /// The name of the first limit that is alike.
    first_name: String,
    rank: Rank,
}

/// Gives a `name` to each rule that lacks one. What is wrong with a rule is left for the policy's reader to report.
pub(super) fn name_rules(rules: &mut [Json], are_listed: bool, setup: &Setup<'_>) -> Vec<DefaultName> {
    let mut names = Vec::new();
    for (index, rule) in rules.iter_mut().enumerate() {
        if !rule.is_object() || !rule["name"].is_null() {
            continue;
        }
        let place = setup.places.get(index).copied().unwrap_or_default();
        let former_name = match place.former_name {
            Some(name) => valid_name(name),
            None if are_listed => "default".into(),
            None => format!("limit-{}", hash(&rule.to_string())),
        };
        let name = DefaultName::new(rule, place, former_name, setup);
        rule["name"] = name.name.clone().into();
        names.push(name);
    }
    names
}

impl DefaultName {
    fn new(rule: &Json, place: Place<'_>, former_name: String, setup: &Setup<'_>) -> Self {
        let rates = texts(&rule["limit"]).filter_map(|text| Some((text.parse::<Rate>().ok()?.window, text)));
        let (period, rate) = rates.max_by_key(|(period, _)| period.micros).unzip();
        let window = period.map_or(0, |period| period.micros);
        let mut key: Vec<_> = texts(&rule["key"]).map(str::to_ascii_lowercase).collect();
        if key.is_empty() {
            key.push("user".into());
        }
        let is_middleware = setup.kind == Kind::Middleware;
        let identity =
            json!([application(setup), is_middleware, place.view, key, period.as_ref().map(Period::to_string)]);
        let stem = match (place.view, period) {
            (Some(view), _) => tidy(view),
            (None, Some(period)) => format!("per-{period}"),
            (None, None) => "concurrency".into(),
        };
        let first_name = format!("{stem}-{}", &hash(&identity.to_string())[..8]);

        let variant = hash(&json!([rule, setup.instance]).to_string());
        let rank = Rank::take(&first_name, &variant, setup.kind);
        let name = match (setup.kind, rank.number) {
            // Plain limiters are often made on first use, in an order that differs between processes. For a short
            // window it is better to start afresh when an option changes than to depend on that order.
            (Kind::Limiter, number) if number > 1 || window < HOUR => format!("{first_name}-{}", &variant[..6]),
            (_, 1) => first_name.clone(),
            (_, number) => format!("{first_name}-{number}"),
        };
        let on_view = place.view.map(|view| format!(" on {view}")).unwrap_or_default();
        let description = format!("the limit {}{on_view}", rate.unwrap_or("on concurrency"));
        Self { name, former_name, window, description, first_name, rank }
    }

    /// Frees its position among the limits that are alike.
    pub(crate) fn release(&self) {
        self.rank.release();
    }

    /// Called once the limit is known to be valid. It fails if only order tells a long limit from another.
    pub(super) fn confirm(&self, lasts: bool, spelling: Spelling) -> Result<(), Error> {
        if lasts && is_long(self.window) && self.rank.number > 1 {
            return Err(Error::Option(format!(
                "{} has the same key and window as another limit with no name, so an edit could swap their counts. \
                 Add {} to the one that has been running, which keeps its counts, and any other name to the other. \
                 If it ran under 0.1.0, add {} to this one instead, which keeps the counts of that version",
                self.description,
                spelling.assign("name", &self.first_name),
                spelling.assign("name", &self.former_name),
            )));
        }
        self.rank.confirm();
        Ok(())
    }
}

fn application(setup: &Setup<'_>) -> String {
    let path = match setup.application.map(Path::new) {
        Some(name) if !name.is_absolute() => return name.display().to_string(),
        Some(script) => script.to_owned(),
        None => std::env::current_dir().unwrap_or_default(),
    };
    without_release(&path).display().to_string()
}

fn tidy(name: &str) -> String {
    let tidy = |c: char| if c.is_ascii_alphanumeric() || "-_.:/".contains(c) { c } else { '_' };
    name.chars().take(LONGEST_NAME).map(tidy).collect()
}

/// Distinct names stay distinct.
fn valid_name(name: &str) -> String {
    let mut valid = tidy(name);
    if valid != name || name.is_empty() {
        write!(valid, "-{}", hash(name)).expect("a string takes any text");
    }
    valid
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..12].to_owned()
}
