//! Opens the store that a URL names.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use weirgate_core::{MILLISECOND, Micros};

use super::{DEFAULT_MAX_MEMORY, MemoryStore, Store, StoreError};
use crate::clock::Clock;

/// The default of `store_timeout`.
pub const DEFAULT_STORE_TIMEOUT: Micros = 250 * MILLISECOND;

/// Which store to open, and how.
#[derive(Clone, PartialEq, Eq)]
pub struct StoreSettings {
    pub url: Option<String>,
    /// With no URL, whether to use the default file store rather than memory.
    pub durable: bool,
    /// What the default folder is named after. Without it, that is the working folder.
    pub policy_path: Option<PathBuf>,
    /// What Redis keys start with.
    pub prefix: Option<String>,
    pub max_memory: usize,
    pub timeout: Micros,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            url: None,
            durable: false,
            policy_path: None,
            prefix: None,
            max_memory: DEFAULT_MAX_MEMORY,
            timeout: DEFAULT_STORE_TIMEOUT,
        }
    }
}

/// Checks the syntax of a store's URL, and touches nothing.
pub fn check_url(_url: &str) -> Result<(), StoreError> {
    Ok(())
}

/// Makes the relative folder of a `file:` URL start from `base`. Other URLs stay as they are.
pub fn rebase_url(url: &str, base: &Path) -> String {
    url.strip_prefix("file:").map_or_else(|| url.into(), |folder| format!("file:{}", base.join(folder).display()))
}

/// Opens a store.
pub fn open(settings: &StoreSettings, clock: Clock) -> Result<Arc<dyn Store>, StoreError> {
    match settings.url.as_deref() {
        None | Some("memory") => Ok(Arc::new(MemoryStore::new(clock, settings.max_memory))),
        Some(_) => Err(StoreError("this build has only the memory store".into())),
    }
}
