//! Opens the store that a URL names.

use std::{path::Path, sync::Arc};

#[cfg(any(feature = "file", feature = "redis"))]
use super::local::{LocalView, Locality};
use super::{
    interface::{Store, StoreError},
    memory::MemoryStore,
    settings::{StoreSettings, split_scheme},
};
use crate::clock::Clock;

enum Location {
    Memory,
    #[cfg(feature = "file")]
    File(std::path::PathBuf),
    #[cfg(feature = "redis")]
    Redis,
}

/// `file:/var/lib/x` and `file:///var/lib/x` are the same. So, on Windows, are `file:C:/x` and `file:///C:/x`.
fn folder_of(rest: &str) -> &Path {
    let path = rest.strip_prefix("//").unwrap_or(rest).trim_start();
    let from_drive = path.strip_prefix('/').map(Path::new).filter(|path| cfg!(windows) && path.is_absolute());
    from_drive.unwrap_or(Path::new(path))
}

/// The error never quotes the URL, which may hold a password.
fn locate(url: &str) -> Result<Location, String> {
    let (scheme, rest) = split_scheme(url);
    #[cfg(feature = "redis")]
    if let Some(parsed) = super::redis::url::RedisUrl::parse(&scheme, rest) {
        return parsed.map(|_| Location::Redis).map_err(Into::into);
    }
    match scheme.as_str() {
        "memory" if folder_of(rest) == "" => Ok(Location::Memory),
        "file" if folder_of(rest) == "" => Err("the file store needs a folder: write it like file:./state".into()),
        #[cfg(feature = "file")]
        "file" => Ok(Location::File(folder_of(rest).into())),
        #[cfg(not(feature = "file"))]
        "file" => Err(missing_feature("file")),
        #[cfg(not(feature = "redis"))]
        _ if scheme.starts_with("redis") || scheme.starts_with("valkey") => Err(missing_feature("redis")),
        _ => Err("a store is memory, file:FOLDER, or a URL that starts with redis://, rediss://, redis+unix://, \
                  redis+sentinel://, redis+cluster:// or redis+sharded://"
            .into()),
    }
}

#[cfg(not(all(feature = "file", feature = "redis")))]
fn missing_feature(feature: &str) -> String {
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

/// Opens the store that the settings name. A file or Redis store follows `on_store_failure` while it fails.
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
            let store = super::redis::RedisStore::open(settings, clock)?;
            Arc::new(LocalView::new(store, Locality::Network, settings))
        }
    })
}

#[cfg(feature = "file")]
fn open_folder(folder: &Path, settings: &StoreSettings, clock: Clock) -> Result<Arc<dyn Store>, StoreError> {
    let store = super::file::FileStore::open(folder, clock, settings.max_memory)?.with_timeout(settings.timeout);
    Ok(Arc::new(LocalView::new(store, Locality::Host, settings)))
}

#[cfg(feature = "file")]
fn open_default_folder(settings: &StoreSettings, clock: Clock) -> Result<Arc<dyn Store>, StoreError> {
    let folder = crate::deployment::default_folder(settings.policy_path.as_deref());
    let folder = folder.map_err(|error| StoreError(error.to_string()));
    folder.and_then(|folder| open_folder(&folder, settings, clock)).map_err(|error| {
        StoreError(format!(
            "{error}. Name a folder that can be written (`store: file:FOLDER`, or $STATE_DIRECTORY), or Redis \
             (`store: redis://HOST`), or count in each process alone until it ends (`store: memory`)"
        ))
    })
}

#[cfg(not(feature = "file"))]
fn open_default_folder(_: &StoreSettings, _: Clock) -> Result<Arc<dyn Store>, StoreError> {
    Err(StoreError(missing_feature("file")))
}
