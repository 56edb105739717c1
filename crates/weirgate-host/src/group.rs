//! An application's actions on all of its limits at once: its own, and those of its routes.

use std::collections::HashSet;

use serde_json::Value as Json;
use weirgate::policy::is_built_in;
use weirgate::{PolicyRef, Value};

use crate::attributes::{KEY, address_attribute, without_nulls};
use crate::engine::Engine;
use crate::error::Error;
use crate::pending::MaybeReady;

/// The actions that concern one limit, and must not be repeated on another.
const FOR_ONE_LIMIT: [&str; 3] = ["refund", "grant", "usage"];

/// [`Engine::call`] for an application that has several engines.
///
/// The action goes to each engine that has its `rule` or, with no rule, that counts by the attributes, and the answers
/// are joined. A bare value with no rule is a user or an address. `refund`, `grant` and `usage` go to one engine, so
/// they need a `rule` if there is a choice.
pub fn call_group<'a>(
    engines: &[&Engine],
    action: &str,
    attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    options: &str,
) -> MaybeReady<String> {
    if let [only] = engines {
        return only.call(action, attributes, options);
    }
    match ask_each(engines, action, without_nulls(attributes), options) {
        Ok(answers) => MaybeReady::all(answers, join),
        Err(error) => MaybeReady::Ready(Err(error)),
    }
}

struct Member<'a> {
    engine: &'a Engine,
    policy: PolicyRef,
}

fn ask_each(
    engines: &[&Engine],
    action: &str,
    mut attributes: Vec<(&str, Value<'_>)>,
    options: &str,
) -> Result<Vec<MaybeReady<String>>, Error> {
    let mut members = distinct(engines)?;
    let given: Json = serde_json::from_str(options).unwrap_or_default();
    let rule = given["rule"].as_str();
    if let Some(rule) = rule.filter(|_| !members.is_empty()) {
        let known = rule_names(&members);
        members.retain(|member| member.policy.rule(rule).is_some());
        if members.is_empty() {
            return Err(Error::Input(format!("there is no limit named {rule:?}: the limits are {known}")));
        }
    }
    if FOR_ONE_LIMIT.contains(&action) {
        if rule.is_none() && members.iter().filter(|member| member.has_rules()).count() > 1 {
            let known = rule_names(&members);
            return Err(Error::Input(format!("cannot {action} without a `rule`: the limits are {known}")));
        }
        members.truncate(1);
    } else if let ([(name @ KEY, value)], None) = (&mut attributes[..], rule)
        && members.iter().filter(|member| member.has_rules()).count() > 1
    {
        // Each engine would take it for its own key, and a user may have chosen the name of an organisation.
        *name = address_attribute(value).unwrap_or("user");
    }
    // An attribute that no engine knows is left in, to be refused.
    let is_for = |member: &Member<'_>, name: &str| member.knows(name) || !members.iter().any(|it| it.knows(name));
    let ask = |member: &Member<'_>| {
        member.engine.call(action, attributes.iter().filter(|(name, _)| is_for(member, name)).cloned(), options)
    };
    Ok(members.iter().map(ask).collect())
}

/// The engines that are switched on, without those that repeat another's counters. Those that have rules come first.
fn distinct<'a>(engines: &[&'a Engine]) -> Result<Vec<Member<'a>>, Error> {
    let (mut members, mut seen) = (Vec::new(), HashSet::new());
    for &engine in engines {
        let Some(policy) = engine.policy()? else { continue };
        let rules: Vec<_> = policy.rules().map(|it| (it.name(), it.key().collect::<Vec<_>>(), it.rates())).collect();
        let place = (engine.store(), &policy.store_settings().prefix, policy.namespace());
        if seen.insert(format!("{place:?} {rules:?}")) {
            members.push(Member { engine, policy });
        }
    }
    members.sort_by_key(|member| !member.has_rules());
    Ok(members)
}

impl Member<'_> {
    fn has_rules(&self) -> bool {
        self.policy.rules().next().is_some()
    }

    fn knows(&self, name: &str) -> bool {
        is_built_in(name) || self.policy.attributes().any(|known| known == name)
    }
}

fn rule_names(members: &[Member<'_>]) -> String {
    let names = members.iter().flat_map(|member| member.policy.rules()).map(|rule| format!("`{}`", rule.name()));
    names.take(20).collect::<Vec<_>>().join(", ")
}

/// An engine that does not count by the attributes finds fault with them, which matters only if every engine does.
fn join(answers: Vec<Result<String, Error>>) -> Result<String, Error> {
    let (mut parsed, mut joined, mut mistake) = (Vec::<Json>::new(), None, None);
    for answer in answers {
        match answer.map(|text| serde_json::from_str(&text).expect("an engine answers in JSON")) {
            Ok(answer) => parsed.push(answer),
            Err(error @ Error::Input(_)) => mistake = mistake.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    // A name has matched if it has under any limit, and then it is no news that it matches nothing under another.
    let has_matched = parsed.iter().any(|answer| answer["matched"] == true);
    for mut answer in parsed {
        if has_matched && answer["matched"] == false {
            (answer["matched"], answer["notes"]) = (true.into(), Json::Array(Vec::new()));
        }
        match &mut joined {
            Some(joined) => merge(joined, answer),
            None => joined = Some(answer),
        }
    }
    match (joined, mistake) {
        (None, Some(mistake)) => Err(mistake),
        (joined, _) => Ok(joined.unwrap_or_default().to_string()),
    }
}

/// Lists are joined without repeats, as engines on one store report the same bans. Of other values the first stands.
fn merge(into: &mut Json, other: Json) {
    match (into, other) {
        (Json::Array(items), Json::Array(others)) => {
            for other in others {
                if !items.contains(&other) {
                    items.push(other);
                }
            }
        }
        (Json::Object(members), Json::Object(others)) => {
            for (name, other) in others {
                merge(members.entry(name).or_insert_with(|| other.clone()), other);
            }
        }
        _ => {}
    }
}
