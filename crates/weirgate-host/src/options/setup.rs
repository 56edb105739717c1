//! What a binding passes beside the user's options.

use std::sync::Arc;

use weirgate::{Policy, PolicyError};

use crate::error::Error;
use crate::memory::Memory;

/// What a binding knows about an engine, beside the user's options.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup<'a> {
    /// The application's name, or else the absolute path of its main script. Without it, the working folder is used.
    pub application: Option<&'a str>,
    /// Whether it limits HTTP requests or any work.
    pub kind: Kind,
    /// Where each rule was declared, in order. It matters only for rules that have no `name`.
    pub places: &'a [Place<'a>],
    /// Whatever tells this engine from another with equal options, such as the names of its functions. Unnamed limits
    /// that are alike in application, view, key and window are one limit if their options and this are equal too.
    pub instance: &'a str,
    /// Whether a test runner runs this very process. With no store named, counts are then in memory.
    pub test_run: bool,
    /// The memory stores to use in place of the process's, for a test runner that runs several files in one process.
    pub memory: Option<&'a Arc<Memory>>,
    /// If true, no store is opened until [`Engine::start`](crate::Engine::start) or the first decision.
    pub lazy: bool,
    /// Whether the application supplies attributes, so that `key` and `cost` may name its own without listing them.
    pub custom_attributes: bool,
    /// How errors spell options. Every spelling is accepted.
    pub spelling: Spelling,
    /// The name and value of a proxy setting that the framework does not apply by itself, such as
    /// `("NUM_PROXIES", "1")`. The value is a hop count or ranges. The policy's `trusted_proxies` wins over it.
    pub proxies: Option<(&'a str, &'a str)>,
    /// The application-wide options, as JSON. Unless its own options say otherwise, the engine takes from them, and from
    /// their policy file as it is now, every setting but the limits: no rule, `exempt`, `block` or `reputation`.
    pub defaults: Option<&'a str>,
    /// Whether version 0.1.0 ran this limit without `defaults`, so that its counts may be in another store.
    pub formerly_alone: bool,
    /// The text of a policy that is not a file, such as one in a jar. The `policy` option, here or in `defaults`, is
    /// then only its name in errors.
    pub policy_text: Option<&'a str>,
}

impl Setup<'_> {
    /// The policy that the `policy` option names, as plain data.
    pub(super) fn policy_document(&self, path: &str) -> Result<serde_json::Value, PolicyError> {
        self.policy_text.map_or_else(|| Policy::document(path), Policy::parse_document)
    }
}

/// What an engine is used as. Unnamed limits of different kinds never count together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// A plain `Limiter`.
    #[default]
    Limiter,
    /// Middleware, a decorator, a throttle or an annotation.
    Middleware,
}

/// Where a limit was declared.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place<'a> {
    /// Its view, method or scope. Any text will do. `None` if it is for the whole application, or that is unknown.
    pub view: Option<&'a str>,
    /// The default name that version 0.1.0 gave it. `None` if that was a hash of its options.
    pub former_name: Option<&'a str>,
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
    /// An option and its value, as they are written in that language.
    pub(crate) fn assign(self, option: &str, value: &str) -> String {
        match self {
            Self::Camel => format!("`{option}: {value:?}`"),
            Self::Snake | Self::Kebab => format!("`{option}={value:?}`"),
        }
    }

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
