//! Opens the store that a URL names.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use weirgate_core::{MILLISECOND, Micros};

#[cfg(any(feature = "file", feature = "redis"))]
use super::guarded::{Guarded, Reach};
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

enum Location {
    Memory,
    #[cfg(feature = "file")]
    File(PathBuf),
    #[cfg(feature = "redis")]
    Redis,
}

/// The scheme in lower case, and what follows its colon.
pub(super) fn split_scheme(url: &str) -> (String, &str) {
    let (scheme, rest) = url.trim().split_once(':').unwrap_or((url.trim(), ""));
    (scheme.to_ascii_lowercase(), rest)
}

/// `file:/var/lib/x` and `file:///var/lib/x` are the same.
fn folder_of(rest: &str) -> &Path {
    Path::new(rest.strip_prefix("//").unwrap_or(rest).trim_start())
}

/// The error never quotes the URL, which may hold a password.
fn locate(url: &str) -> Result<Location, String> {
    let (scheme, rest) = split_scheme(url);
    #[cfg(feature = "redis")]
    if let Some(parsed) = super::redis::RedisUrl::parse(&scheme, rest) {
        return parsed.map(|_| Location::Redis).map_err(Into::into);
    }
    match scheme.as_str() {
        "memory" if folder_of(rest) == "" => Ok(Location::Memory),
        "file" if folder_of(rest) == "" => Err("the file store needs a folder: write it like file:./state".into()),
        #[cfg(feature = "file")]
        "file" => Ok(Location::File(folder_of(rest).into())),
        #[cfg(not(feature = "file"))]
        "file" => Err(lacks("file")),
        #[cfg(not(feature = "redis"))]
        _ if scheme.starts_with("redis") || scheme.starts_with("valkey") => Err(lacks("redis")),
        _ => Err("a store is memory, file:FOLDER, or a URL that starts with redis://, rediss://, redis+unix://, \
                  redis+sentinel:// or redis+cluster://"
            .into()),
    }
}

#[cfg(not(all(feature = "file", feature = "redis")))]
fn lacks(feature: &str) -> String {
    format!("this store needs the `{feature}` feature of the weirgate crate: turn it on, or choose `store: memory`")
}

/// Checks the syntax of a store's URL, and touches nothing.
pub fn check_url(url: &str) -> Result<(), StoreError> {
    locate(url).map(drop).map_err(StoreError)
}

/// Makes the relative folder of a `file:` URL start from `base`. Other URLs stay as they are.
pub fn rebase_url(url: &str, base: &Path) -> String {
    match split_scheme(url) {
        (scheme, rest) if scheme == "file" => format!("file:{}", base.join(folder_of(rest)).display()),
        _ => url.into(),
    }
}

/// Opens a store.
pub fn open(settings: &StoreSettings, clock: Clock) -> Result<Arc<dyn Store>, StoreError> {
    let location = match &settings.url {
        Some(url) => locate(url).map_err(StoreError)?,
        None if settings.durable => return open_default_folder(settings, clock),
        None => Location::Memory,
    };
    Ok(match location {
        Location::Memory => Arc::new(MemoryStore::new(clock, settings.max_memory)),
        #[cfg(feature = "file")]
        Location::File(folder) => open_folder(&folder, settings, clock)?,
        #[cfg(feature = "redis")]
        Location::Redis => {
            Arc::new(Guarded::new(super::RedisStore::open(settings, clock)?, Reach::Network, settings.max_memory))
        }
    })
}

#[cfg(feature = "file")]
fn open_folder(folder: &Path, settings: &StoreSettings, clock: Clock) -> Result<Arc<dyn Store>, StoreError> {
    let store = super::FileStore::open(folder, clock, settings.max_memory)?;
    Ok(Arc::new(Guarded::new(store, Reach::Host, settings.max_memory)))
}

#[cfg(feature = "file")]
fn open_default_folder(settings: &StoreSettings, clock: Clock) -> Result<Arc<dyn Store>, StoreError> {
    let folder = super::file::default_folder(settings.policy_path.as_deref());
    folder.and_then(|folder| open_folder(&folder, settings, clock)).map_err(|error| {
        StoreError(format!(
            "{error}. Name a folder that can be written (`store: file:FOLDER`, or $STATE_DIRECTORY), or Redis \
             (`store: redis://HOST`), or count in each process alone until it ends (`store: memory`)"
        ))
    })
}

#[cfg(not(feature = "file"))]
fn open_default_folder(_: &StoreSettings, _: Clock) -> Result<Arc<dyn Store>, StoreError> {
    Err(StoreError(lacks("file")))
}
