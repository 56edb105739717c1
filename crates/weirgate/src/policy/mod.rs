//! Policies: which requests are limited, by what key, and how much.

mod account;
pub(crate) mod attribute;
mod bare_key;
pub(crate) mod body;
pub(crate) mod calendar;
pub(crate) mod classes;
mod compiled;
mod context;
mod declared;
mod document;
mod error;
mod fingerprint;
pub(crate) mod index;
pub(crate) mod llm;
mod llm_spec;
pub(crate) mod matcher;
pub(crate) mod metering;
pub(crate) mod naming;
mod open;
mod path;
mod reader;
pub(crate) mod redaction;
mod refusal;
pub(crate) mod reputation;
pub(crate) mod rule;
mod rule_reader;
mod sourced;
mod spec;
pub(crate) mod statuses;
mod summary;
pub(crate) mod template;
mod terms;
mod value_checks;
mod values;
pub(crate) mod view;
mod yaml;

pub use self::{
    compiled::Policy,
    error::PolicyError,
    rule::{Direction, Rule},
    summary::RuleSummary,
    template::Adjustment,
};

// Shared with Weirgate's own server and bindings. They are no part of the library's interface, and may change.
#[doc(hidden)]
pub use {
    self::{
        attribute::is_built_in,
        reader::MAX_POLICY_MIB,
        redaction::CREDENTIAL_WORDS,
        template::intern_label,
        yaml::{explain as explain_yaml, read as read_yaml},
    },
    crate::setting::unknown,
};
