//! The ways to make a [`Policy`].

use std::path::Path;

use weirgate_core::Rate;

use super::yaml;
use super::{
    compiled::{Origin, Policy},
    error::PolicyError,
    reader::{self, MAX_POLICY_MIB},
    rule::Direction,
    spec,
};
use crate::{identity::KeySetFetches, setting::from_json, text_file::read_text, watch::Stamp};

impl Policy {
    /// Reads a policy file. The files that it names are found from its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        Self::load_fetching(path.as_ref(), KeySetFetches::AsNeeded)
    }

    /// [`load`](Self::load) for the commands that only try a policy out.
    #[doc(hidden)]
    pub fn load_fetching(path: &Path, fetches: KeySetFetches) -> Result<Self, PolicyError> {
        // A reload must find it again after the working folder has changed.
        let absolute = std::path::absolute(path)
            .map_err(|error| PolicyError::unplaced(format!("cannot read {path:?}: {error}")))?;
        let stamp = Stamp::of(&absolute);
        let text = read_text(path, MAX_POLICY_MIB).map_err(PolicyError::unplaced)?;
        let policy = reader::read(&text, Origin::File(absolute), &yaml::process_variable, fetches);
        let mut policy = policy.map_err(|mistake| PolicyError::new(Some(path), mistake))?;
        policy.files.push(stamp);
        Ok(policy)
    }

    /// Reads a policy from YAML or JSON. The files that it names are found from the working folder.
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        Self::parse_with(text, yaml::process_variable)
    }

    /// [`parse`](Self::parse), with `${NAME}` read from `variables` and not from the environment.
    pub fn parse_with(text: &str, variables: impl Fn(&str) -> Option<String>) -> Result<Self, PolicyError> {
        reader::read(text, Origin::Text(text.into()), &variables, KeySetFetches::AsNeeded)
            .map_err(|mistake| PolicyError::new(None, mistake))
    }

    /// Reads a policy from a value with the shape of a policy file. `${NAME}` in it is plain text.
    pub fn from_value(value: &serde_json::Value) -> Result<Self, PolicyError> {
        let compile = |spec| reader::compile(spec, Origin::Value(value.clone().into()), KeySetFetches::AsNeeded);
        from_json(value.clone()).and_then(compile).map_err(|mistake| PolicyError::new(None, mistake))
    }

    /// One rule, `default`, that gives each client `rate`.
    pub fn from_limit(rate: &str) -> Result<Self, PolicyError> {
        let mut rule = serde_json::json!({ "limit": rate });
        if rate.parse::<Rate>().map_err(PolicyError::unplaced)?.unit == weirgate_core::Unit::Bytes {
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
    pub(crate) fn reread(&self) -> Result<Self, PolicyError> {
        match &self.origin {
            Origin::File(path) => Self::load(path),
            Origin::Text(text) => Self::parse(text),
            Origin::Value(value) => Self::from_value(value),
        }
    }
}

/// 100 requests a minute for each client.
impl Default for Policy {
    fn default() -> Self {
        Self::from_limit("100/minute").expect("the default limit is valid")
    }
}
