//! From the text of a file to its part of the tree.

use serde_saphyr::Spanned;
use weirgate::policy::intern_label;
use weirgate::{Label, Mistake};

use super::spec::{self, Level, Section};
use super::tree::{Config, Domain, Node, Rule};
use crate::doors::envoy::unit::Unit;

const MAX_DESCRIPTORS: usize = 100_000;
/// A rule's label is for people, and is cut here. Its counters do not depend on it.
const MAX_LABEL_BYTES: usize = 256;

/// Builds one config from several files.
#[derive(Default)]
pub(super) struct Reader {
    config: Config,
    /// Whether several files may share a domain.
    merge: bool,
    descriptors: usize,
    /// For each descriptor above the one being read, its part of a name, and whether it has `value_to_metric`.
    levels: Vec<(String, bool)>,
    warnings: Vec<Mistake>,
}

impl Reader {
    pub(super) fn new(merge: bool) -> Self {
        Self { merge, ..Self::default() }
    }

    pub(super) fn finish(self) -> Config {
        self.config
    }

    /// Adds a file, and returns what in it has no effect.
    pub(super) fn read(&mut self, text: &str) -> Result<Vec<Mistake>, Mistake> {
        let file = spec::parse(text)?;
        self.warn_of_misplaced_keys(&file, Level::File);
        let name = non_empty(&file.value.domain).ok_or_else(|| Mistake::at(&file, "the file needs a `domain`"))?;
        let path = extend_label("", &[name]);
        let mut domain = match self.config.domains.remove(name) {
            Some(domain) if self.merge => domain,
            Some(_) => {
                let fix = "join the two, or set MERGE_DOMAIN_CONFIG=true";
                return Err(Mistake::at(&file, format!("another file has the domain {path:?}: {fix}")));
            }
            None => Domain { root: Node::default(), override_label: label(&format!("{path}.override")) },
        };
        self.read_children(&file.value, &path, &mut domain.root)?;
        self.config.domains.insert(name.into(), domain);
        Ok(std::mem::take(&mut self.warnings))
    }

    fn read_children(&mut self, parent: &Section, path: &str, node: &mut Node) -> Result<(), Mistake> {
        for descriptor in parent.descriptors.iter().flatten() {
            let mistake = |cause: &str| Mistake::at(descriptor, cause);
            self.descriptors += 1;
            if self.descriptors > MAX_DESCRIPTORS {
                return Err(mistake(&format!("the files have more than the limit of {MAX_DESCRIPTORS} descriptors")));
            }
            self.warn_of_misplaced_keys(descriptor, Level::Descriptor);
            let written = &descriptor.value;
            let key = non_empty(&written.key).ok_or_else(|| mistake("this descriptor needs a `key`"))?;
            let value = non_empty(&written.value).unwrap_or_default();
            let path = extend_label(path, &[".", key, if value.is_empty() { "" } else { "_" }, value]);

            let part = [key, if value.is_empty() { "" } else { "_" }, value].concat();
            self.levels.push((part, written.value_to_metric == Some(true)));
            let mut child = Node::default();
            if written.share_threshold == Some(true) {
                if !value.contains('*') {
                    return Err(mistake("`share_threshold` needs a `value` with a * in it"));
                }
                child.shared_as = Some(value.into());
            }
            if let Some(rate_limit) = &written.rate_limit {
                let rule = self.read_rule(rate_limit, written, &path)?;
                child.rule = Some(self.config.rules.len());
                self.config.rules.push(rule);
            }
            self.read_children(written, &path, &mut child)?;
            self.levels.pop();
            if !node.add(key, value, child) {
                return Err(mistake(&format!("{path:?} is there twice: two descriptors have one key and value")));
            }
        }
        Ok(())
    }

    fn read_rule(&mut self, rate_limit: &Spanned<Section>, descriptor: &Section, path: &str) -> Result<Rule, Mistake> {
        self.warn_of_misplaced_keys(rate_limit, Level::RateLimit);
        let name = rate_limit.value.name.clone().unwrap_or_default();
        let mut replaces = Vec::new();
        for replaced in rate_limit.value.replaces.iter().flatten() {
            self.warn_of_misplaced_keys(replaced, Level::Replaces);
            match non_empty(&replaced.value.name) {
                None => return Err(Mistake::at(replaced, "each item of `replaces` needs a `name`")),
                Some(own) if own == name => return Err(Mistake::at(replaced, "a limit cannot replace itself")),
                Some(other) => replaces.push(other.into()),
            }
        }
        let is_detailed = descriptor.detailed_metric == Some(true);
        let stat_parts = self.levels.iter().map(|(part, has_value)| (!is_detailed && !has_value).then(|| part.clone()));
        Ok(Rule {
            stat_parts: if stat_parts.clone().any(|part| part.is_none()) { stat_parts.collect() } else { Vec::new() },
            label: label(path),
            rate: self.read_rate(rate_limit)?,
            name,
            replaces,
            shadow_mode: descriptor.shadow_mode == Some(true),
            quota_mode: descriptor.quota_mode == Some(true),
            metadata: descriptor.metadata.clone(),
        })
    }

    fn read_rate(&mut self, rate_limit: &Spanned<Section>) -> Result<Option<(u32, Unit)>, Mistake> {
        const UNITS: &str = "second, minute, hour, day, week, month or year";
        let mistake = |cause: &str| Mistake::at(rate_limit, cause);
        let written = &rate_limit.value;
        let word = non_empty(&written.unit);
        match (written.unlimited == Some(true), word.and_then(Unit::from_name), word) {
            (true, None, _) => Ok(None),
            (true, Some(_), _) => Err(mistake("an `unlimited` limit cannot have a `unit`")),
            (false, None, None) => Err(mistake(&format!("this limit needs a `unit`: {UNITS}"))),
            (false, None, Some(word)) => {
                Err(mistake(&format!("unknown unit {:?}: use {UNITS}", extend_label("", &[word]))))
            }
            (false, Some(unit), _) => {
                if written.requests_per_unit.is_none() {
                    self.warnings.push(mistake("this limit has no `requests_per_unit`, so it refuses every request"));
                }
                Ok(Some((written.requests_per_unit.unwrap_or(0), unit)))
            }
        }
    }

    fn warn_of_misplaced_keys(&mut self, section: &Spanned<Section>, level: Level) {
        for (key, proper_level) in section.value.misplaced(level) {
            let warning = format!("`{key}` has no effect {}: it belongs {}", level.place(), proper_level.place());
            self.warnings.push(Mistake::at(section, warning));
        }
    }
}

fn non_empty(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// `path` with as much of `pieces` as a label has room for.
fn extend_label(path: &str, pieces: &[&str]) -> String {
    pieces.iter().fold(path.to_owned(), |path, piece| {
        let room = piece.floor_char_boundary(MAX_LABEL_BYTES.saturating_sub(path.len()));
        path + &piece[..room]
    })
}

fn label(path: &str) -> &'static Label {
    intern_label(path, weirgate::Unit::Requests)
}
