//! The options that every binding takes.

mod inherit;
mod inline;
mod names;
mod setup;

use serde_json::Value as Json;
use weirgate::{Policy, TrustedProxies, store};

pub use self::setup::{Setup, Spelling};
use self::{inherit::inherit, names::known_options};
use crate::error::Error;

const TESTING_VARIABLE: &str = "WEIRGATE_TESTING";

pub(crate) struct Options {
    pub policy: Policy,
    pub store: Option<String>,
    /// Engines for which this and `store` are equal can use one open store.
    pub store_settings: String,
    pub enabled: bool,
    pub watch: bool,
    pub proxies: Option<TrustedProxies>,
    /// Whether the `user` attribute can make a difference.
    pub reads_user: bool,
}

impl Options {
    pub fn read(json: &str, setup: &Setup<'_>) -> Result<Self, Error> {
        let spelling = setup.spelling;
        let mut given = known_options(json, spelling)?;
        if let Some(defaults) = setup.defaults {
            inherit(&mut given, defaults, setup)?;
        }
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
        match testing {
            None => {}
            Some((mode, _)) if mode == "off" => enabled = false,
            Some((mode, _)) if mode == "memory" => store = Some(mode),
            Some((mode, setting)) => {
                return Err(Error::Option(format!("{setting} is `off` or `memory`, not {mode:?}")));
            }
        }

        let (policy, store_settings) = match (&path, given.keys().next()) {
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
                (policy, settings)
            }
            (None, _) => (inline::policy(&given, setup)?, inline::store_settings(&given)),
        };
        let proxies = setup
            .proxies
            .filter(|_| policy.trusted_proxies().is_empty())
            .map(|(setting, value)| value.parse().map_err(|cause| Error::Option(format!("`{setting}`: {cause}"))));
        // Looking up the user can cost a query, which a limit by address should not pay for. A file may be reloaded.
        let reads_user = path.is_some() || policy.limits_by_user();
        Ok(Self { proxies: proxies.transpose()?, policy, store, store_settings, enabled, watch, reads_user })
    }
}

/// A forked worker must find the same folder, even if it has changed its working folder.
fn read_store(url: &str) -> Result<String, String> {
    store::check_url(url).map_err(|error| error.to_string())?;
    Ok(store::rebase_url(url, &std::env::current_dir().unwrap_or_default()))
}
