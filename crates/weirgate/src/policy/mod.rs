//! Policies: which requests are limited, by what key, and how much.

pub(crate) mod attribute;
pub(crate) mod classes;
mod context;
mod document;
mod error;
pub(crate) mod facts;
pub(crate) mod index;
pub(crate) mod matcher;
mod path;
mod reader;
pub(crate) mod recipe;
pub(crate) mod reputation;
pub(crate) mod rule;
mod rule_reader;
mod spec;
pub(crate) mod statuses;
mod summary;
mod values;
mod yaml;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use weirgate_core::{Fallback, Micros, Rate};

pub use self::{
    attribute::is_built_in,
    error::PolicyError,
    recipe::{Adjustment, intern_label},
    rule::{Direction, Rule},
    summary::RuleSummary,
    yaml::explain as explain_yaml,
};
use self::{index::RuleIndex, matcher::Matcher, recipe::Blueprint, reputation::Reputation};
pub use crate::watch::Stamp; // TEMPORARY
use crate::{
    Error,
    header_forms::HeaderForms,
    identity::Identity,
    key::{Family, KeyHasher},
    load::LoadSpec,
    setting::{from_json, unknown},
    store::StoreSettings,
    text_file::read_text,
    trusted_proxies::TrustedProxies,
};

/// The largest policy, in MiB.
pub const MAX_POLICY_MIB: u64 = 4;

/// The most rules in a policy.
pub const MAX_RULES: usize = 10_000;

/// A policy that has been read and checked.
///
/// ```
/// let policy = weirgate::Policy::parse("
///     rules:
///       - {name: api, limit: [10/second, 300/minute]}
///       - {name: login, match: {path: /login}, key: ip, limit: 5/15m}
/// ")?;
/// assert_eq!(policy.rules().count(), 2);
/// # Ok::<(), weirgate::PolicyError>(())
/// ```
#[derive(Clone)]
pub struct Policy {
    pub(crate) rules: Vec<Rule>,
    pub(crate) index: RuleIndex,
    pub(crate) exempt: Matcher,
    pub(crate) block: Matcher,
    pub(crate) reputation: Option<Reputation>,
    pub(crate) namespace: String,
    pub(crate) address_bans: Family,
    pub(crate) user_bans: Family,
    pub(crate) ipv6_prefix: u8,
    pub(crate) ticket_ttl: Micros,
    pub(crate) store: StoreSettings,
    pub(crate) load_source: Option<LoadSpec>,
    /// Hashes the keys of `overrides:`.
    pub(crate) hasher: KeyHasher,
    /// The policy's file and those that it names, as they stood when they were read.
    pub(crate) files: Vec<Stamp>,
    pub(crate) origin: Origin,
    fallback: Fallback,
    trusted_proxies: TrustedProxies,
    identity: Option<Arc<Identity>>,
    headers: HeaderForms,
    docs_url: Option<String>,
    attributes: Vec<String>,
    limits_by_user: bool,
}

/// Where a reload reads a policy from.
#[derive(Clone)]
pub(crate) enum Origin {
    File(PathBuf),
    Text(Arc<str>),
    Value(Arc<serde_json::Value>),
}

impl Policy {
    /// Reads a policy file. The files that it names are found from its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        let path = path.as_ref();
        // A reload must find it again after the working folder has changed.
        let absolute = std::path::absolute(path)
            .map_err(|error| PolicyError::unplaced(format!("cannot read {path:?}: {error}")))?;
        let stamp = Stamp::of(&absolute);
        let text = read_text(path, MAX_POLICY_MIB).map_err(PolicyError::unplaced)?;
        let policy = reader::read(&text, Origin::File(absolute), &|name| std::env::var(name).ok());
        let mut policy = policy.map_err(|mistake| PolicyError::new(Some(path), mistake))?;
        policy.files.push(stamp);
        Ok(policy)
    }

    /// Reads a policy from YAML or JSON. The files that it names are found from the working folder.
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        Self::parse_with(text, |name| std::env::var(name).ok())
    }

    /// [`parse`](Self::parse), with `${NAME}` read from `variables` and not from the environment.
    pub fn parse_with(text: &str, variables: impl Fn(&str) -> Option<String>) -> Result<Self, PolicyError> {
        reader::read(text, Origin::Text(text.into()), &variables).map_err(|mistake| PolicyError::new(None, mistake))
    }

    /// Reads a policy from a value with the shape of a policy file. `${NAME}` in it is plain text.
    pub fn from_value(value: &serde_json::Value) -> Result<Self, PolicyError> {
        let compile = |spec| reader::compile(spec, Origin::Value(value.clone().into()));
        from_json(value.clone()).and_then(compile).map_err(|mistake| PolicyError::new(None, mistake))
    }

    /// One rule, `default`, that gives each client `rate`.
    pub fn from_limit(rate: &str) -> Result<Self, PolicyError> {
        let mut rule = serde_json::json!({ "limit": rate });
        if rate.parse::<Rate>().map_err(PolicyError::unplaced)?.bytes {
            rule["cost"] = Direction::Download.attribute().into();
        }
        Self::from_value(&serde_json::json!({ "rules": [rule] }))
            .map_err(|error| PolicyError::unplaced(error.message()))
    }

    /// The JSON Schema of a policy file.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(spec::PolicySpec).into()
    }

    /// Reads the policy again from where it came, with the files that it names.
    pub fn reread(&self) -> Result<Self, PolicyError> {
        match &self.origin {
            Origin::File(path) => Self::load(path),
            Origin::Text(text) => Self::parse(text),
            Origin::Value(value) => Self::from_value(value),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(path) => Some(path),
            Origin::Text(_) | Origin::Value(_) => None,
        }
    }

    pub fn rules(&self) -> impl ExactSizeIterator<Item = &Rule> {
        self.rules.iter()
    }

    pub fn rule(&self, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.name() == name)
    }

    pub(crate) fn named_rule(&self, name: &str) -> Result<&Rule, Error> {
        let names = || self.rules().map(Rule::name).take(100).collect::<Vec<_>>();
        self.rule(name).ok_or_else(|| Error::Input(unknown("rule", name, &names())))
    }

    /// Every attribute that a decision may read, in order of name. A front door need pass no others.
    pub fn attributes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.attributes.iter().map(String::as_str)
    }

    /// Whether a rule, a match or a reputation depends on `user`. If not, only a ban of the user does.
    pub fn limits_by_user(&self) -> bool {
        self.limits_by_user
    }

    /// The `store:` setting.
    pub fn store(&self) -> Option<&str> {
        self.store.url.as_deref()
    }

    pub fn store_settings(&self) -> &StoreSettings {
        &self.store
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// What rules do while the store cannot be reached, unless they say otherwise.
    pub fn on_store_failure(&self) -> Fallback {
        self.fallback
    }

    pub fn trusted_proxies(&self) -> &TrustedProxies {
        &self.trusted_proxies
    }

    pub fn headers(&self) -> &HeaderForms {
        &self.headers
    }

    pub fn docs_url(&self) -> Option<&str> {
        self.docs_url.as_deref()
    }

    /// A copy in which `rule` has other rates.
    pub fn with_limit(&self, rule: &str, rates: &[Rate]) -> Result<Self, PolicyError> {
        self.with_rule_changed(rule, |blueprint| {
            if rates.is_empty() || rates.len() != blueprint.rates.len() {
                return Err(format!("rule `{rule}` takes {} rates", blueprint.rates.len()));
            }
            blueprint.rates = rates.to_vec();
            Ok(())
        })
    }

    /// A copy in which `rule` has another `concurrency`.
    pub fn with_concurrency(&self, rule: &str, count: u64) -> Result<Self, PolicyError> {
        self.with_rule_changed(rule, |blueprint| {
            let (limit, _) = blueprint.slots.as_mut().ok_or(format!("rule `{rule}` has no `concurrency`"))?;
            (limit.count, limit.capacity) = (count, count);
            Ok(())
        })
    }

    fn with_rule_changed(
        &self,
        name: &str,
        change: impl FnOnce(&mut Blueprint) -> Result<(), String>,
    ) -> Result<Self, PolicyError> {
        let mut policy = self.clone();
        let rule = policy.rules.iter_mut().find(|rule| rule.name() == name).ok_or(format!("there is no rule `{name}`"));
        rule.and_then(|rule| rule.rebuild(change)).map_err(PolicyError::unplaced)?;
        Ok(policy)
    }
}

/// 100 requests a minute for each client.
impl Default for Policy {
    fn default() -> Self {
        Self::from_limit("100/minute").expect("the default limit is valid")
    }
}

/// Shows the rules' names alone, because the rest may hold secrets.
impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy")
            .field("rules", &self.rules().map(Rule::name).collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
