//! Reads the environment as envoyproxy/ratelimit does.

use std::collections::HashMap;

use anyhow::{Context, bail};

/// An empty variable counts as unset.
#[derive(Default)]
pub struct Environment(HashMap<String, String>);

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Environment {
    pub fn of_this_process() -> Self {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// False unless it is set.
    pub fn flag(&self, name: &str) -> anyhow::Result<bool> {
        match self.text(name).map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "t" | "1") => Ok(true),
            Some("false" | "f" | "0") | None => Ok(false),
            Some(other) => bail!("{name} is {other:?}: set it to true or false"),
        }
    }

    /// Which of `words` it is, in any letter case. The first is the default.
    pub fn choice(&self, name: &str, words: &[&str]) -> anyhow::Result<usize> {
        let Some(value) = self.text(name) else { return Ok(0) };
        let index = words.iter().position(|word| word.eq_ignore_ascii_case(value));
        index.with_context(|| format!("{name} is {value:?}: set it to one of {}", words.join(", ")))
    }
}
