//! The options that every binding takes.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use weirgate::{Policy, TrustedProxies, store};

use crate::inherit::inherit;
use crate::{Error, inline};

const TESTING_VARIABLE: &str = "WEIRGATE_TESTING";

/// The options that are not keys of a rule or a policy.
const OWN: [&str; 5] = ["policy", "store", "enabled", "watch", "testing"];

/// What a binding knows about a gate, beside the user's options.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup<'a> {
    /// The default name of an inline limit, such as its view's. Any text will do. Without one, the name is made from
    /// the options, so that limiters with equal options count together.
    pub name: Option<&'a str>,
    /// Whether the application supplies attributes, so that `key` and `cost` may name its own without listing them.
    pub custom_attributes: bool,
    /// How errors spell options. Every spelling is accepted.
    pub spelling: Spelling,
    /// The name and value of a proxy setting that the framework does not apply by itself, such as
    /// `("NUM_PROXIES", "1")`. The value is a hop count or ranges. The policy's `trusted_proxies` wins over it.
    pub proxies: Option<(&'a str, &'a str)>,
    /// The application-wide options, as JSON. Unless its own options say otherwise, the gate takes from them, and from
    /// their policy file as it is now, every setting but the limits: no rule, `exempt`, `block` or `reputation`.
    pub defaults: Option<&'a str>,
    /// The text of a policy that is not a file, such as one in a jar. The `policy` option, here or in `defaults`, is
    /// then only its name in errors.
    pub policy_text: Option<&'a str>,
}

/// How a language writes an option's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spelling {
    /// `slot_timeout`
    #[default]
    Snake,
    /// `slotTimeout`
    Camel,
    /// `slot-timeout`
    Kebab,
}

impl Spelling {
    pub(crate) fn spell(self, snake: &str) -> String {
        match self {
            Self::Snake => snake.to_owned(),
            Self::Kebab => snake.replace('_', "-"),
            Self::Camel => {
                let mut words = snake.split('_');
                let first = words.next().unwrap_or_default().to_owned();
                words.fold(first, |name, word| name + &word[..1].to_ascii_uppercase() + &word[1..])
            }
        }
    }

    pub(crate) fn mistake(self, option: &str, cause: impl std::fmt::Display) -> Error {
        Error::Option(format!("option `{}`: {cause}", self.spell(option)))
    }
}

/// The options by their names in a policy, without those that are null.
pub(crate) type Given = BTreeMap<&'static str, Json>;

pub(crate) struct Options {
    pub policy: Policy,
    pub store: Option<String>,
    /// Gates for which this and `store` are equal can use one open store.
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

pub(crate) fn known_options(json: &str, spelling: Spelling) -> Result<Given, Error> {
    let options: BTreeMap<String, Json> = serde_json::from_str(json)
        .map_err(|error| Error::Option(format!("the options must be a map of names to values: {error}")))?;
    let bare = |name: &str| name.replace(['_', '-'], "").to_ascii_lowercase();
    let known = || OWN.into_iter().chain(inline::options());
    let mut given = Given::new();
    for (name, value) in options {
        let distances = known().map(|option| (strsim::damerau_levenshtein(&bare(option), &bare(&name)), option));
        let (distance, option) = distances.min().expect("there are options");
        if distance > option.len().div_ceil(3) {
            return Err(Error::Option(format!("unknown option `{name}`")));
        } else if distance > 0 {
            return Err(Error::Option(format!("unknown option `{name}`: did you mean `{}`?", spelling.spell(option))));
        } else if !value.is_null() && given.insert(option, value).is_some() {
            return Err(spelling.mistake(option, "it is given twice"));
        }
    }
    Ok(given)
}

/// A forked worker must find the same folder, even if it has changed its working folder.
fn read_store(url: &str) -> Result<String, String> {
    store::check_url(url).map_err(|error| error.to_string())?;
    Ok(store::rebase_url(url, &std::env::current_dir().unwrap_or_default()))
}
