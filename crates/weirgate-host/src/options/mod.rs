//! The options that every binding takes.

mod alike;
mod default_name;
mod inherit;
mod inline;
mod names;
mod setup;

use std::sync::Arc;

use serde_json::Value as Json;
use weirgate::{Policy, TrustedProxies, store};

pub(crate) use self::default_name::{DefaultName, is_long};
pub use self::setup::{Kind, Place, Setup, Spelling};
use self::{
    inherit::inherit,
    names::{ATTRIBUTE_NAMES, Given, known_options, texts},
};
use crate::error::Error;
use crate::memory::Memory;

const TESTING_VARIABLE: &str = "WEIRGATE_TESTING";

pub(crate) struct Options {
    pub policy: Policy,
    /// `None` means the default store.
    pub store: Option<String>,
    /// Engines for which this and `store` are equal can use one open store.
    pub store_settings: String,
    pub enabled: bool,
    pub watch: bool,
    pub proxies: Option<TrustedProxies>,
    /// Whether the `user` attribute can make a difference.
    pub reads_user: bool,
    /// The attributes that the policy lists, whether or not it reads them.
    pub declared_attributes: Vec<String>,
    /// The limits that have no `name`.
    pub default_names: Vec<DefaultName>,
    /// Whether counts are meant to survive a restart.
    pub lasts: bool,
    /// Whether version 0.1.0 counted in the default store, and inherited settings now put the counts elsewhere.
    pub has_moved: bool,
    pub memory: Arc<Memory>,
    pub spelling: Spelling,
}

impl Options {
    pub fn read(json: &str, setup: &Setup<'_>) -> Result<Self, Error> {
        let spelling = setup.spelling;
        let mut given = known_options(json, spelling)?;
        let place_of = |given: &Given| ["store", "namespace"].map(|option| given.get(option).cloned());
        let own_place = place_of(&given);
        if let Some(defaults) = setup.defaults {
            inherit(&mut given, defaults, setup)?;
        }
        let has_moved = setup.formerly_alone && own_place[0].is_none() && own_place != place_of(&given);
        let mut text = |option| match given.remove(option) {
            None => Ok(None),
            Some(Json::String(text)) => Ok(Some(text)),
            Some(Json::Bool(flag)) if ["enabled", "watch"].contains(&option) => Ok(Some(flag.to_string())),
            Some(_) if ["enabled", "watch"].contains(&option) => {
                Err(spelling.mistake(option, "expected true or false"))
            }
            Some(_) => Err(spelling.mistake(option, "expected text")),
        };
        let (path, store, testing) = (text("policy")?, text("store")?, text("testing")?);
        let mut flag = |option| {
            let flag = text(option)?.map_or(Ok(true), |flag| flag.trim().to_ascii_lowercase().parse());
            flag.map_err(|_| spelling.mistake(option, "expected true or false"))
        };
        let (mut enabled, watch) = (flag("enabled")?, flag("watch")?);

        let mut store =
            store.map(|url| read_store(&url).map_err(|cause| spelling.mistake("store", cause))).transpose()?;
        let testing = match std::env::var(TESTING_VARIABLE).ok().filter(|mode| !mode.is_empty()) {
            Some(mode) => Some((mode, TESTING_VARIABLE)),
            None => testing.map(|mode| (mode, "option `testing`")),
        };
        let is_testing = testing.is_some();
        match testing {
            None => {}
            Some((mode, _)) if mode == "off" => enabled = false,
            Some((mode, _)) if mode == "memory" => store = Some(mode),
            Some((mode, setting)) => {
                return Err(Error::Option(format!("{setting} is `off` or `memory`, not {mode:?}")));
            }
        }

        let ((policy, default_names), store_settings) = match (&path, given.keys().next()) {
            (Some(_), Some(option)) => {
                return Err(spelling.mistake(option, "it cannot stand beside `policy`: put it in the policy file"));
            }
            (Some(path), None) => {
                let policy = match setup.policy_text {
                    Some(text) => Policy::parse(text).map_err(|error| format!("{path}: {error}")),
                    None => Policy::load(path).map_err(|error| error.to_string()),
                };
                let policy = policy.map_err(|cause| spelling.mistake("policy", cause))?;
                let settings = format!("{:?}", (path, policy.path()));
                ((policy, Vec::new()), settings)
            }
            (None, _) => (inline::policy(&given, setup)?, inline::store_settings(&given)),
        };
        let proxies = setup
            .proxies
            .filter(|_| policy.trusted_proxies().is_empty())
            .map(|(setting, value)| value.parse().map_err(|cause| Error::Option(format!("`{setting}`: {cause}"))));
        // Looking up the user can cost a query, which a limit by address should not pay for. A file may be reloaded.
        let reads_user = path.is_some() || policy.limits_by_user();
        let declared_attributes = declared_attributes(&given, path.as_deref(), setup);
        // A quota that 0.1.0 kept in a file must not follow a burst limit into memory.
        let store = store.filter(|url| !(has_moved && !is_testing && is_memory(url) && must_last(&policy)));
        let store = store.or(policy.store().or(setup.test_run.then_some("memory")).map(str::to_owned));
        let has_moved = has_moved && (store.is_some() || !policy.namespace().is_empty());
        let lasts = enabled && !setup.test_run && !store.as_deref().is_some_and(is_memory);
        default_names.iter().try_for_each(|name| name.confirm(lasts, spelling))?;
        Ok(Self {
            proxies: proxies.transpose()?,
            memory: setup.memory.map_or_else(Memory::of_process, Arc::clone),
            policy,
            store,
            store_settings,
            enabled,
            watch,
            reads_user,
            declared_attributes,
            default_names,
            lasts,
            has_moved,
            spelling,
        })
    }
}

pub(crate) fn must_last(policy: &Policy) -> bool {
    let mut rates = policy.rules().flat_map(|rule| rule.rates());
    policy.store_settings().durable || rates.any(|rate| is_long(rate.window.micros))
}

pub(crate) fn is_memory(url: &str) -> bool {
    url.trim().split(':').next().is_some_and(|scheme| scheme.eq_ignore_ascii_case("memory"))
}

fn declared_attributes(given: &Given, path: Option<&str>, setup: &Setup<'_>) -> Vec<String> {
    let file = path.and_then(|path| setup.policy_document(path).ok());
    let names = file.as_ref().map_or(given.get(ATTRIBUTE_NAMES), |file| file.get("attributes"));
    names.into_iter().flat_map(texts).map(str::to_owned).collect()
}

/// A forked worker must find the same folder, even if it has changed its working folder.
fn read_store(url: &str) -> Result<String, String> {
    store::check_url(url).map_err(|error| error.to_string())?;
    Ok(store::rebase_url(url, &std::env::current_dir().unwrap_or_default()))
}
