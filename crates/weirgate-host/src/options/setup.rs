//! What a binding passes beside the user's options.

use crate::error::Error;

/// What a binding knows about an engine, beside the user's options.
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
    /// The application-wide options, as JSON. Unless its own options say otherwise, the engine takes from them, and from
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
