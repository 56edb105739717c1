//! The names that options may have.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value as Json;
use weirgate::Policy;

use super::setup::Spelling;
use crate::error::Error;

/// Stands for the policy's `attributes`, which in a binding is a function.
pub(super) const ATTRIBUTE_NAMES: &str = "attribute_names";
/// The options that are not keys of a rule or a policy.
const OWN: [&str; 5] = ["policy", "store", "enabled", "watch", "testing"];

/// The options by their names in a policy, without those that are null.
pub(crate) type Given = BTreeMap<&'static str, Json>;

struct Keys {
    rule: Vec<String>,
    policy: Vec<String>,
}

static KEYS: LazyLock<Keys> = LazyLock::new(|| {
    let schema = Policy::schema();
    let keys = |of: &Json| of["properties"].as_object().expect("the schema has properties").keys().cloned().collect();
    Keys { rule: keys(&schema["$defs"]["Rule"]), policy: keys(&schema) }
});

/// Every key of a rule or a policy.
pub(crate) fn options() -> impl Iterator<Item = &'static str> {
    KEYS.rule.iter().map(String::as_str).chain(policy_keys().map(option_of))
}

pub(crate) fn policy_keys() -> impl Iterator<Item = &'static str> {
    KEYS.policy.iter().map(String::as_str)
}

pub(crate) fn option_of(policy_key: &str) -> &str {
    if policy_key == "attributes" { ATTRIBUTE_NAMES } else { policy_key }
}

pub(crate) fn known_options(json: &str, spelling: Spelling) -> Result<Given, Error> {
    let pairs: BTreeMap<String, Json> = serde_json::from_str(json)
        .map_err(|error| Error::Option(format!("the options must be a map of names to values: {error}")))?;
    let bare = |name: &str| name.replace(['_', '-'], "").to_ascii_lowercase();
    let known = || OWN.into_iter().chain(options());
    let mut given = Given::new();
    for (name, value) in pairs {
        let distances = known().map(|option| (strsim::damerau_levenshtein(&bare(option), &bare(&name)), option));
        let (distance, option) = distances.min().expect("there are options");
        if distance > option.len().div_ceil(3) {
            return Err(Error::Option(format!("unknown option `{name}`")));
        } else if distance > 0 {
            return Err(Error::Option(format!("unknown option `{name}`: did you mean `{}`?", spelling.spell(option))));
        } else if !value.is_null() && given.insert(option, value).is_some() {
            return Err(spelling.mistake(option, "it is given twice"));
        }
    }
    Ok(given)
}

/// The texts of a value that is one text or a list of them.
pub(crate) fn texts(value: &Json) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Json::as_str)
}
