//! A fault in a policy, found after its YAML was read.

use serde_saphyr::{Location, Spanned};

/// What is wrong and, if known, where. The policy's loader adds the file's name.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    /// The place in the policy's text.
    pub at: Option<Location>,
    /// The cause, and the likely fix.
    pub message: String,
}

impl Mistake {
    /// A mistake that belongs to no one place.
    pub fn new(message: impl Into<String>) -> Self {
        Self { at: None, message: message.into() }
    }

    /// A mistake in `value`.
    pub fn at<T>(value: &Spanned<T>, message: impl Into<String>) -> Self {
        Self { at: Some(value.referenced).filter(|at| *at != Location::UNKNOWN), message: message.into() }
    }
}
