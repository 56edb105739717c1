//! What several targets need.

use std::{fs, path::Path};

use weirgate::{Algorithm, Clock, Counter, Group, Label, Limit, Limiter, Micros, Plan, Policy, SECOND};

pub const START: Micros = 1_800_000_000 * SECOND;

pub fn policy(text: &str) -> Policy {
    Policy::parse(text).unwrap()
}

pub fn simulated(policy: &Policy) -> Limiter {
    Limiter::simulated(policy.clone(), Clock::manual(START))
}

/// Counters with neighbouring numbers have different algorithms, and are in different shards.
pub fn counter(number: u64) -> Counter {
    let key = u128::from(number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    let limit = Limit::new(Algorithm::ALL[number as usize % Algorithm::ALL.len()], "100/30d".parse().unwrap());
    Counter::new(key, limit, &Label::DEFAULT)
}

pub fn plan(counter: Counter) -> Plan {
    let mut plan = Plan::new();
    let id = plan.counter(counter);
    plan.group(Group::new("rule")).option().charge(id, 1);
    plan
}

/// The text of each file whose name has this ending, in a folder of the repository.
pub fn files(folder: &str, ending: &str) -> Vec<String> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path()).filter(|path| path.to_string_lossy().ends_with(ending));
    paths.map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// The raw strings in a folder of tests, which is where they keep their sample input.
pub fn samples(folder: &str) -> Vec<String> {
    let sources = files(folder, ".rs");
    let starts = sources.iter().flat_map(|source| source.split("r#\"").skip(1));
    starts.filter_map(|start| Some(start.split_once("\"#")?.0.to_owned())).collect()
}
