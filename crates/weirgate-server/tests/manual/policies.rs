//! Every YAML block loads as a policy, unless its fence says that it is something else.

use std::fs;

use regex_lite::Regex;
use tempfile::TempDir;
use weirgate_testkit::manual::{self, Block, Page, Released};
use weirgate_testkit::{Port, weirgate};

/// The files that a reader would have beside the manual's policies. All are made up, the database of one country too.
pub const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/manual/files");

/// The value of every `${VAR}`. A webhook's secret must have this form, and any other secret may.
const SECRET: &str = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWYw";

/// The words that a fence may have for a part of a policy.
const PARTS: [&str; 2] = ["rule", "settings"];

fn whole_policy(text: &str, part: Option<&str>) -> String {
    match part {
        Some("rule") => format!("rules:\n  - {}", text.replace('\n', "\n    ")),
        Some(_) => format!("{text}rules: [{{limit: 100/minute}}]\n"),
        None => text.into(),
    }
}

fn fault(block: &Block) -> Option<String> {
    fault_as(block, PARTS.into_iter().find(|part| block.has(part)))
}

fn fault_as(block: &Block, part: Option<&str>) -> Option<String> {
    let folder = TempDir::new().unwrap();
    for file in fs::read_dir(FILES).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    // `validate` fetches a `jwks` URL, so each host becomes a loopback port on which nothing listens.
    let (policy, closed) = (whole_policy(&block.text, part), Port::reserve());
    let hosts = Regex::new(r"(https?)://[\w.:-]+").unwrap();
    let policy = hosts.replace_all(&policy, format!("$1://{}", closed.address()));
    fs::write(folder.path().join("weirgate.yaml"), &*policy).unwrap();

    let mut command = weirgate!("validate", "--policy", "weirgate.yaml");
    let variables = policy.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let output = command.envs(variables.map(|name| (name, SECRET))).current_dir(&folder).output().unwrap();
    (!output.status.success()).then(|| format!("{}: {}", block.place, String::from_utf8_lossy(&output.stderr)))
}

#[test]
fn every_policy_loads() {
    let blocks = manual::examples(&["yaml"]);
    let faults: String = blocks.iter().filter(|block| !block.has("other")).filter_map(fault).collect();
    assert!(faults.is_empty(), "{faults}\nMend each, or mark its fence: `yaml settings`, `yaml rule` or `yaml other`.");
    assert!(blocks.len() > 30, "only {} blocks were found", blocks.len());
}

#[test]
fn a_misspelling_is_found_in_each_kind_of_block() {
    let markdown = "```yaml\nrules: [{limt: 1/s}]\n```\n```yaml rule\nlimt: 1/s\n```\n```yaml settings\nlimt: 1/s\n```";
    let faults: Vec<_> = Page::parse("a.md", markdown).blocks.iter().filter_map(fault).collect();
    assert_eq!(faults.iter().filter(|fault| fault.contains("limt")).count(), 3, "{faults:?}");
}

/// Its fences have no words, so a block may be any part of a policy.
#[test]
fn every_policy_in_the_manual_of_the_last_release_loads() {
    let mut blocks = Released::extract().examples(&["yaml"]);
    blocks.retain(|block| !["scrape_configs:", "- {sha256:"].iter().any(|other| block.text.starts_with(other)));
    assert_eq!(blocks.len(), 15);
    for block in &blocks {
        let faults = [None].into_iter().chain(PARTS.map(Some)).map(|part| fault_as(block, part));
        assert_eq!(faults.collect::<Option<Vec<_>>>(), None);
    }
}
