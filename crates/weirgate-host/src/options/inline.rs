//! Limits that are given as options. They are put in the shape of a policy, so that one reader checks both.

use std::fmt::Write;

use serde_json::Value as Json;
use weirgate::Policy;
use weirgate::policy::is_built_in;

use super::names::{ATTRIBUTE_NAMES, Given, option_of, options, policy_keys};
use super::setup::Setup;
use crate::error::Error;

const DEFAULT_LIMIT: &str = "100/minute";
/// Leaves room for a hash in a rule's name.
const LONGEST_NAME: usize = 180;

pub(crate) fn policy(given: &Given, setup: &Setup<'_>) -> Result<Policy, Error> {
    let has_rules = given.contains_key("rules");
    let is_for_rule = |option: &str| policy_keys().all(|key| option_of(key) != option);
    let (mut rule, mut top): (Given, Given) = given.clone().into_iter().partition(|(option, _)| is_for_rule(option));
    if let Some(option) = rule.keys().next().filter(|_| has_rules) {
        return Err(setup.spelling.mistake(option, "it cannot stand beside `rules`: put it in a rule"));
    }
    if !has_rules {
        if !rule.contains_key("concurrency") {
            rule.entry("limit").or_insert(DEFAULT_LIMIT.into());
        }
        let name =
            setup.name.map_or_else(|| format!("limit-{}", hash(&serde_json::json!(rule).to_string())), valid_name);
        rule.entry("name").or_insert(name.into());
    }
    let lone = [serde_json::json!(rule)];
    let rules = given.get("rules").and_then(Json::as_array).map_or(&lone[..], Vec::as_slice);
    if let Json::Array(names) = top.entry(ATTRIBUTE_NAMES).or_insert(Json::Array(Vec::new())) {
        names.extend(rules.iter().flat_map(|rule| own_attributes(rule, setup)).map(Json::from));
    }
    top.entry("rules").or_insert(lone.to_vec().into());
    let names = top.remove(ATTRIBUTE_NAMES);
    top.extend(names.map(|names| ("attributes", names)));

    Policy::from_value(&serde_json::json!(top)).map_err(|error| {
        let cause = respell(error.message(), setup);
        let option = match error.keys() {
            [key, in_rules @ ..] if key == "rules" && !has_rules => in_rules.get(1).map(String::as_str),
            keys => keys.first().map(|key| option_of(key)),
        };
        option.map_or_else(|| Error::Option(cause.clone()), |option| setup.spelling.mistake(option, &cause))
    })
}

fn respell(message: &str, setup: &Setup<'_>) -> String {
    let message = message.replace("`attributes:`", &format!("`{ATTRIBUTE_NAMES}`"));
    options().fold(message, |message, option| {
        message.replace(&format!("`{option}`"), &format!("`{}`", setup.spelling.spell(option)))
    })
}

/// The attributes that a rule counts by and the application must supply. A likely slip is left for the policy to refuse.
fn own_attributes<'a>(rule: &'a Json, setup: &Setup<'_>) -> impl Iterator<Item = &'a str> {
    let options: &[&str] = match setup.custom_attributes {
        true => &["key", "cost", "distinct", "anchor"],
        false if rule.get("estimate").is_some() => &["cost"],
        false => &[],
    };
    let values = options.iter().filter_map(|option| rule.get(option));
    let names = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    names.filter_map(Json::as_str).filter(|name| {
        let lower = name.to_ascii_lowercase();
        let is_slip = ["user", "global"].iter().any(|known| strsim::damerau_levenshtein(known, &lower) <= 1);
        let is_word =
            name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        is_word && !is_slip && !is_built_in(&lower)
    })
}

/// Distinct names stay distinct.
fn valid_name(name: &str) -> String {
    let tidy = |c: char| if c.is_ascii_alphanumeric() || "-_.:/".contains(c) { c } else { '_' };
    let mut valid: String = name.chars().take(LONGEST_NAME).map(tidy).collect();
    if valid != name || name.is_empty() {
        write!(valid, "-{}", hash(name)).expect("a string takes any text");
    }
    valid
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..12].to_owned()
}

pub(crate) fn store_settings(given: &Given) -> String {
    format!("{:?}", ["store_prefix", "store_timeout", "max_memory"].map(|option| given.get(option)))
}
