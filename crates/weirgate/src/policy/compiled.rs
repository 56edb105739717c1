//! A policy that is ready to run.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use weirgate_core::{Fallback, Micros, Rate};

use super::{
    attribute::Attribute, body::BodyPolicy, error::PolicyError, index::RuleIndex, llm::Llm, matcher::Matcher,
    naming::Naming, redaction::Redaction, refusal::CustomRefusal, reputation::Reputation, rule::Rule,
    template::RuleLimits, view::ClientSettings,
};
use crate::{
    header_forms::HeaderForms,
    key::{Family, KeyHasher},
    load::LoadSpec,
    request::{Identified, Request},
    setting::unknown,
    store::StoreSettings,
    trusted_proxies::TrustedProxies,
    watch::Stamp,
};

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
    /// The only rule that a CORS preflight meets.
    pub(crate) preflight: Option<Rule>,
    pub(crate) index: RuleIndex,
    pub(crate) llm: Option<Llm>,
    /// `None` if no rule depends on a body.
    pub(crate) body: Option<BodyPolicy>,
    #[cfg_attr(not(feature = "tower"), expect(dead_code, reason = "only the layer reads bodies"))]
    pub(crate) max_body: usize,
    pub(crate) exempt: Matcher,
    pub(crate) block: Matcher,
    pub(crate) reputation: Option<Reputation>,
    pub(crate) namespace: String,
    pub(crate) address_bans: Family,
    pub(crate) user_bans: Family,
    pub(crate) clients: ClientSettings,
    pub(crate) naming: Naming,
    pub(crate) ticket_ttl: Micros,
    pub(crate) store: StoreSettings,
    pub(crate) load_source: Option<LoadSpec>,
    /// Hashes the keys of `overrides:`.
    pub(crate) hasher: KeyHasher,
    /// The policy's file and those that it names, as they stood when they were read.
    pub(crate) files: Vec<Stamp>,
    pub(crate) origin: Origin,
    pub(super) fallback: Fallback,
    pub(super) sync: u32,
    pub(super) headers: HeaderForms,
    pub(super) refusal: CustomRefusal,
    pub(super) rule_refusals: foldhash::HashMap<&'static str, CustomRefusal>,
    /// The origins whose pages may read the refusal of a request with cookies.
    pub(crate) cors: Vec<String>,
    pub(super) docs_url: Option<String>,
    pub(super) attributes: Vec<String>,
    pub(super) application_attributes: Vec<String>,
    pub(super) limits_by_user: bool,
    /// Worked out when an access log first needs it.
    pub(super) redaction: OnceLock<Redaction>,
    /// What it was read from, unless that was a value.
    pub(super) text: Arc<str>,
    /// Worked out when it is first needed, as that takes about as long as reading the policy.
    pub(super) fingerprint: OnceLock<String>,
}

/// Where a reload reads a policy from.
#[derive(Clone)]
pub(crate) enum Origin {
    File(PathBuf),
    Text(Arc<str>),
    Value(Arc<serde_json::Value>),
}

impl Policy {
    /// The file that it was read from, if any.
    pub fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(path) => Some(path),
            Origin::Text(_) | Origin::Value(_) => None,
        }
    }

    /// Its rules, in the order written.
    pub fn rules(&self) -> impl ExactSizeIterator<Item = &Rule> {
        self.rules.iter()
    }

    /// The rule with this name.
    pub fn rule(&self, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.name() == name)
    }

    pub(crate) fn named_rule(&self, name: &str) -> Result<&Rule, String> {
        let names = || self.rules().map(Rule::name).take(100).collect::<Vec<_>>();
        self.rule(name).ok_or_else(|| unknown("rule", name, &names()))
    }

    /// An attribute, read as the policy's keys read it. If some of them fold it, it is folded.
    pub(crate) fn attribute(&self, name: &str) -> Attribute {
        let known = self.rules().flat_map(|rule| &rule.key).chain(&self.naming.listed).filter(|it| &*it.name == name);
        known.max_by_key(|it| it.is_folded).cloned().unwrap_or_else(|| Attribute::new(name, false))
    }

    /// Every attribute that a decision may read, in order of name. A front door need pass no others.
    pub fn attributes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.attributes.iter().map(String::as_str)
    }

    /// The attributes that it uses, and that neither a request nor `identity:` gives.
    #[doc(hidden)]
    pub fn application_attributes(&self) -> &[String] {
        &self.application_attributes
    }

    /// The headers, parameters and cookies in which `identity:` looks for a key or a token.
    #[doc(hidden)]
    pub fn credential_attributes(&self) -> impl Iterator<Item = &str> {
        self.clients.identity.iter().flat_map(|identity| identity.credentials())
    }

    /// The names under which a field of the body may be supplied. Some come more than once.
    #[doc(hidden)]
    pub fn body_attributes(&self) -> impl Iterator<Item = &str> {
        self.body.iter().flat_map(BodyPolicy::fields).flat_map(|attribute| [&*attribute.name, attribute.origin()])
    }

    /// Visits the attributes of an HTTP request that a log needs for a replay, with no credential among them. `caller` is
    /// from [`Limiter::identify`](crate::Limiter::identify).
    #[doc(hidden)]
    pub fn each_redacted(&self, request: &Request<'_>, caller: Option<&Identified>, visit: impl FnMut(&str, &str)) {
        let redaction = self.redaction.get_or_init(|| {
            let identity = self.clients.identity.as_deref();
            Redaction::new(&self.attributes, &self.rules, &self.exempt, self.reputation.as_ref(), identity)
        });
        redaction.each(request, caller, visit);
    }

    /// Whether a rule, a match or a reputation depends on `user`. If not, only a ban of the user does.
    #[doc(hidden)]
    pub fn limits_by_user(&self) -> bool {
        self.limits_by_user
    }

    /// The `client_names:` setting.
    pub fn client_names(&self) -> bool {
        self.naming.is_on
    }

    /// The `store:` setting.
    pub fn store(&self) -> Option<&str> {
        self.store.url.as_deref()
    }

    /// All that it says about its store.
    #[doc(hidden)]
    pub fn store_settings(&self) -> &StoreSettings {
        &self.store
    }

    /// The `namespace:` setting, or an empty text.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// What rules do while the store cannot be reached, unless they say otherwise.
    pub fn on_store_failure(&self) -> Fallback {
        self.fallback
    }

    /// Its `sync`, as a [`Counter`](crate::Counter) takes it: in microseconds, and 0 if it is off.
    #[doc(hidden)]
    pub fn sync(&self) -> u32 {
        self.sync
    }

    /// The `trusted_proxies:` setting.
    pub fn trusted_proxies(&self) -> &TrustedProxies {
        &self.clients.trusted_proxies
    }

    /// The `headers:` setting.
    pub fn headers(&self) -> &HeaderForms {
        &self.headers
    }

    /// The `refusal:` setting of a rule, or else the policy's.
    pub(crate) fn custom_refusal(&self, rule: &str) -> &CustomRefusal {
        self.rule_refusals.get(rule).unwrap_or(&self.refusal)
    }

    /// Whether it has `llm:`.
    #[doc(hidden)]
    pub fn meters_llm(&self) -> bool {
        self.llm.is_some()
    }

    /// The `docs_url:` setting.
    pub fn docs_url(&self) -> Option<&str> {
        self.docs_url.as_deref()
    }

    /// A copy in which `rule` has other rates.
    pub fn with_limit(&self, rule: &str, rates: &[Rate]) -> Result<Self, PolicyError> {
        self.with_rule_changed(rule, |limits| {
            if rates.is_empty() || rates.len() != limits.rates.len() {
                return Err(format!("rule `{rule}` takes {} rates", limits.rates.len()));
            }
            limits.rates = rates.to_vec();
            Ok(())
        })
    }

    /// A copy in which `rule` has another `concurrency`.
    pub fn with_concurrency(&self, rule: &str, count: u64) -> Result<Self, PolicyError> {
        self.with_rule_changed(rule, |limits| {
            let (limit, _) = limits.slots.as_mut().ok_or(format!("rule `{rule}` has no `concurrency`"))?;
            (limit.count, limit.capacity) = (count, count);
            Ok(())
        })
    }

    fn with_rule_changed(
        &self,
        name: &str,
        change: impl FnOnce(&mut RuleLimits) -> Result<(), String>,
    ) -> Result<Self, PolicyError> {
        let mut policy = self.clone();
        let rule = policy.rules.iter_mut().find(|rule| rule.name() == name).ok_or(format!("there is no rule `{name}`"));
        rule.and_then(|rule| rule.rebuild(change)).map_err(PolicyError::unplaced)?;
        Ok(policy)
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
