//! Which store to open, and how.

use std::path::PathBuf;

use weirgate_core::{MILLISECOND, Micros};

/// The default of `max_memory`, in bytes.
pub(crate) const DEFAULT_MAX_MEMORY: usize = 256_000_000;

/// The default of `store_timeout`.
pub(crate) const DEFAULT_STORE_TIMEOUT: Micros = 250 * MILLISECOND;

/// The store settings of a policy or a command line.
#[derive(Clone, PartialEq, Eq)]
pub struct StoreSettings {
    /// `memory`, `file:FOLDER` or a Redis URL.
    pub url: Option<String>,
    /// With no URL, whether to use the default file store rather than memory.
    pub durable: bool,
    /// What the default folder is named after. Without it, that is the working folder.
    pub policy_path: Option<PathBuf>,
    /// Where the number of nodes is kept between runs, for a node that starts while Redis is down.
    pub state_folder: Option<PathBuf>,
    /// What Redis keys start with.
    pub prefix: Option<String>,
    /// The cap on a memory or file store, in bytes.
    pub max_memory: usize,
    /// The longest that a call waits for Redis, or for a lock of the file store.
    pub timeout: Micros,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            url: None,
            durable: false,
            policy_path: None,
            state_folder: None,
            prefix: None,
            max_memory: DEFAULT_MAX_MEMORY,
            timeout: DEFAULT_STORE_TIMEOUT,
        }
    }
}

/// The scheme in lower case, and what follows its colon.
pub(super) fn split_scheme(url: &str) -> (String, &str) {
    let (scheme, rest) = url.trim().split_once(':').unwrap_or((url.trim(), ""));
    (scheme.to_ascii_lowercase(), rest)
}
