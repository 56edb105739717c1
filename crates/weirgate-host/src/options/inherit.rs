//! What a route's limit takes from the application's settings, so that it counts in the same store and believes the
//! same proxies.

use serde_json::Value as Json;

use super::names::{Given, known_options, option_of, policy_keys};
use super::setup::Setup;
use crate::error::Error;

const SWITCHES: [&str; 4] = ["store", "enabled", "testing", "watch"];
/// The keys of a policy that say which requests are limited.
const NOT_INHERITED: [&str; 4] = ["rules", "exempt", "block", "reputation"];
/// The options that show an application to have a limit of its own.
const OWN_LIMIT: [&str; 5] = ["policy", "limit", "concurrency", "rules", "exempt"];

pub(crate) fn inherit(given: &mut Given, defaults: &str, setup: &Setup<'_>) -> Result<(), Error> {
    let spelling = setup.spelling;
    let mut defaults = known_options(defaults, spelling)?;
    let document = |options: &Given| {
        let path = options.get("policy").and_then(Json::as_str);
        path.map(|path| setup.policy_document(path)).transpose().map_err(|error| spelling.mistake("policy", error))
    };
    let own_file = document(given)?;
    let settings = || policy_keys().filter(|key| !NOT_INHERITED.contains(key));
    if let Some(file) = document(&defaults)? {
        for (key, value) in settings().filter_map(|key| Some((key, file.get(key).filter(|value| !value.is_null())?))) {
            defaults.entry(option_of(key)).or_insert_with(|| value.clone());
        }
    }
    // The application's own limit demands the credential, and knows which requests need none.
    if OWN_LIMIT.iter().any(|option| defaults.contains_key(option))
        && let Some(Json::Object(identity)) = defaults.get_mut("identity")
    {
        identity.remove("required");
    }
    if setup.formerly_alone && given.contains_key("store") {
        // These say where in the application's store its counts are. In this one they would hide what 0.1.0 counted.
        defaults.retain(|option, _| !["namespace", "store_prefix"].contains(option));
    }
    let is_inherited = |option: &str| match &own_file {
        Some(file) => SWITCHES.contains(&option) && file.get(option).is_none_or(Json::is_null),
        None => SWITCHES.contains(&option) || settings().any(|key| option_of(key) == option),
    };
    for (option, value) in defaults.into_iter().filter(|(option, _)| is_inherited(option)) {
        given.entry(option).or_insert(value);
    }
    Ok(())
}
