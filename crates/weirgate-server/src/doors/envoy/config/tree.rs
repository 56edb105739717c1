//! The tree of descriptors, and the search that finds a descriptor's limit.

use foldhash::HashMap;
use weirgate::{Label, Wildcard};

use super::spec::Metadata;
use crate::doors::envoy::unit::Unit;

/// A `rate_limit`, with what its descriptor says about it.
pub struct Rule {
    /// Its path from the domain, such as `shop.path_/login.remote_address`.
    pub label: &'static Label,
    /// `None` if it is unlimited.
    pub rate: Option<(u32, Unit)>,
    pub name: String,
    pub replaces: Vec<String>,
    pub shadow_mode: bool,
    pub quota_mode: bool,
    pub metadata: Option<Metadata>,
    /// What each level of its path gives to the name of its statistics: text, or `None` for the call's own entry. Empty
    /// if no level gives the call's.
    pub stat_parts: Vec<Option<String>>,
}

pub struct Domain {
    pub(super) root: Node,
    /// The label of any limit that a call's descriptor brings with it.
    pub override_label: &'static Label,
}

#[derive(Default)]
pub(super) struct Node {
    /// Its index in [`Config::rules`].
    pub rule: Option<usize>,
    /// With `share_threshold`, the pattern that stands for every value in a counter's key.
    pub shared_as: Option<Box<str>>,
    children: Vec<Node>,
    by_key: HashMap<Box<str>, Siblings>,
}

/// The children that have one key, as indexes in [`Node::children`].
#[derive(Default)]
struct Siblings {
    /// A child with no `value` is stored under the empty string.
    by_value: HashMap<Box<str>, usize>,
    wildcards: Vec<(Wildcard, usize)>,
}

impl Node {
    /// Returns false, and adds nothing, if there is already such a child.
    pub(super) fn add(&mut self, key: &str, value: &str, child: Self) -> bool {
        let (siblings, index) = (self.by_key.entry(key.into()).or_default(), self.children.len());
        if *siblings.by_value.entry(value.into()).or_insert(index) != index {
            return false;
        }
        siblings.wildcards.extend(value.contains('*').then(|| (Wildcard::new(value), index)));
        self.children.push(child);
        true
    }

    /// The exact value, else the first wildcard that matches, else the key alone.
    fn child(&self, key: &str, value: &str) -> Option<&Self> {
        let Siblings { by_value, wildcards } = self.by_key.get(key)?;
        let exact = if value.is_empty() { None } else { by_value.get(value) };
        let wild = || wildcards.iter().find(|(wildcard, _)| wildcard.fits(value)).map(|(_, index)| index);
        exact.or_else(wild).or_else(|| by_value.get("")).map(|index| &self.children[*index])
    }
}

/// Every domain of a set of files.
#[derive(Default)]
pub struct Config {
    pub(super) domains: HashMap<Box<str>, Domain>,
    pub(super) rules: Vec<Rule>,
}

impl Config {
    pub fn domain(&self, name: &str) -> Option<&Domain> {
        self.domains.get(name)
    }

    /// In the order of the files.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Whether it has a limit of a day or longer, which a restart must not reset.
    pub fn needs_durable_store(&self) -> bool {
        self.rules.iter().filter_map(|rule| rule.rate).any(|(_, unit)| unit.period().calendar.is_some())
    }
}

impl Domain {
    /// Descends one level for each entry, without backtracking, and returns the index of the last one's rule.
    /// Values that share one counter are replaced by their pattern.
    pub fn find_rule<'a>(&'a self, entries: &mut [[&'a str; 2]]) -> Option<usize> {
        let mut node = &self.root;
        for [key, value] in entries {
            node = node.child(key, value)?;
            *value = node.shared_as.as_deref().unwrap_or(value);
        }
        node.rule
    }
}
