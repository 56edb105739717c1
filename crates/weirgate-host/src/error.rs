use std::panic::{AssertUnwindSafe, catch_unwind};

/// What a binding raises. Each variant suits a different exception class.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A bad option or policy.
    #[error("{0}")]
    Option(String),
    /// A bad attribute or settlement.
    #[error("{0}")]
    Input(String),
    /// The store cannot be opened or reached.
    #[error("{0}")]
    Store(String),
    /// A fault in Weirgate. The engine can still be used.
    #[error("Weirgate panicked: {0}")]
    Panic(String),
}

impl From<weirgate::Error> for Error {
    fn from(error: weirgate::Error) -> Self {
        match error {
            weirgate::Error::Policy(error) => Self::Option(error.to_string()),
            weirgate::Error::Store(error) => Self::Store(error.to_string()),
            other => Self::Input(other.to_string()),
        }
    }
}

/// Runs `work`, turning a panic into an error so that it never unwinds into another language.
#[inline]
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Err(Error::Panic(message.unwrap_or("no message").to_owned()))
    })
}
