//! Finds the few rules that might match a request, so that a decision takes no longer under a thousand rules.

use foldhash::HashMap;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::{
    attribute::{Attribute, Source},
    matcher::{Condition, Matcher},
    path::{Pattern, Segment, segments, without_suffix},
    view::RequestView,
};

/// Up to this many rules with a `match`, trying each is faster than looking them up.
const SCAN_LIMIT: usize = 4;

pub(crate) type Candidates = SmallVec<[u32; 8]>;

#[derive(Clone, Debug, Default)]
pub(crate) struct RuleIndex {
    always: Vec<u32>,
    by_path: Option<Node>,
    by_value: Vec<(Attribute, RulesByValue)>,
}

type RulesByValue = HashMap<Box<str>, Vec<u32>>;

/// A tree of path segments.
#[derive(Clone, Debug, Default)]
struct Node {
    literals: HashTable<(Box<str>, Node)>,
    capture: Option<Box<Node>>,
    ending_here: Vec<u32>,
    covering_below: Vec<u32>,
}

impl RuleIndex {
    pub(super) fn new(matchers: &[Option<&Matcher>]) -> Self {
        let mut index = Self::default();
        let is_worthwhile = matchers.iter().flatten().count() > SCAN_LIMIT;
        for (rule, matcher) in (0..).zip(matchers) {
            let matcher = matcher.filter(|_| is_worthwhile);
            match matcher
                .and_then(|matcher| matcher.clauses.iter().map(|clause| indexable(clause)).collect::<Option<Vec<_>>>())
            {
                Some(conditions) => conditions.into_iter().for_each(|condition| index.insert(condition, rule)),
                None => index.always.push(rule),
            }
        }
        index
    }

    fn insert(&mut self, condition: &Condition, rule: u32) {
        match condition {
            Condition::Path(patterns) => {
                patterns.iter().for_each(|pattern| self.by_path.get_or_insert_default().insert(pattern, rule));
            }
            Condition::Text(attribute, texts) => {
                let position = self.by_value.iter().position(|(known, _)| known == attribute).unwrap_or_else(|| {
                    self.by_value.push((attribute.clone(), HashMap::default()));
                    self.by_value.len() - 1
                });
                texts
                    .exact
                    .iter()
                    .for_each(|text| self.by_value[position].1.entry(text.clone()).or_default().push(rule));
            }
            Condition::Present(_) | Condition::Address(_) => unreachable!("a clause is never found by these"),
        }
    }

    /// The rules that might match, in the policy's order. `found` is a buffer for the result.
    #[inline]
    pub(crate) fn candidates<'a>(&'a self, request: &RequestView<'_>, found: &'a mut Candidates) -> &'a [u32] {
        if let Some((root, path)) = self.by_path.as_ref().and_then(|root| Some((root, request.path()?))) {
            for reading in path.all_readings() {
                root.find(reading, found);
                without_suffix(reading).into_iter().for_each(|stem| root.find(stem, found));
            }
        }
        for (attribute, rules) in &self.by_value {
            request.each(attribute, &[], |text| found.extend(rules.get(text).into_iter().flatten().copied()));
        }
        if found.is_empty() {
            return &self.always;
        }
        found.extend_from_slice(&self.always);
        if found.len() > 1 {
            found.sort_unstable();
            found.dedup();
        }
        found
    }
}

/// The condition by which a clause can be looked up.
fn indexable(clause: &[Condition]) -> Option<&Condition> {
    let is_exact = |condition: &&Condition| {
        matches!(condition, Condition::Text(attribute, texts)
            if texts.wildcards.is_empty() && !texts.fold_case && attribute.source != Source::Capture && !attribute.in_body)
    };
    clause.iter().find(|condition| matches!(condition, Condition::Path(_))).or_else(|| clause.iter().find(is_exact))
}

/// Ignores letter case. Only a policy's author chooses what is stored, so it needs no seed.
#[inline]
fn hash(segment: &str) -> u64 {
    let sum = segment.bytes().fold(0u64, |sum, byte| sum.rotate_left(7).wrapping_add(u64::from(byte | 0x20)));
    let mixed = u128::from(sum) * 0x9e37_79b9_7f4a_7c15;
    mixed as u64 ^ (mixed >> 64) as u64
}

impl Node {
    fn insert(&mut self, pattern: &Pattern, rule: u32) {
        let node = pattern.segments.iter().fold(self, |node, segment| match segment {
            Segment::Capture(_) => node.capture.get_or_insert_default(),
            Segment::Literal(text) => {
                let entry = node.literals.entry(
                    hash(text),
                    |(known, _)| known.eq_ignore_ascii_case(text),
                    |(known, _)| hash(known),
                );
                &mut entry.or_insert_with(|| (text.clone(), Self::default())).into_mut().1
            }
        });
        if pattern.open { &mut node.covering_below } else { &mut node.ending_here }.push(rule);
    }

    fn find(&self, path: &str, found: &mut Candidates) {
        // The lists are mostly empty or of one rule, where `extend` is slower.
        self.covering_below.iter().for_each(|rule| found.push(*rule));
        let path = path.trim_start_matches('/');
        let Some(segment) = segments(path).next() else {
            return self.ending_here.iter().for_each(|rule| found.push(*rule));
        };
        let literal = self.literals.find(hash(segment), |(known, _)| known.eq_ignore_ascii_case(segment));
        if let Some((_, child)) = literal {
            child.find(&path[segment.len()..], found);
        }
        if let Some(child) = &self.capture {
            child.find(&path[segment.len()..], found);
        }
    }
}
