use weirgate_core::ParseError;

use crate::{policy::PolicyError, store::StoreError};

/// Why a limiter could not do what was asked. A refusal is not an error, and neither is an outage during a check.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy does not load.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// The store cannot be opened, or did not answer.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The caller passed something that cannot be used, such as a cost that is not a number.
    #[error("{0}")]
    Input(String),
}

impl From<ParseError> for Error {
    fn from(error: ParseError) -> Self {
        Self::Input(error.to_string())
    }
}
