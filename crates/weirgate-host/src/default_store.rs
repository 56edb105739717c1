//! Where counts are kept when no store is named.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{fs, io};

use parking_lot::Mutex;
use weirgate::Policy;
use weirgate::deployment::{default_folder, default_folder_in};

use crate::error::Error;
use crate::options::must_last;

static USABLE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// The default folder. If it cannot be written, short limits use a temporary folder, or else memory.
pub(crate) fn url(policy: &Policy) -> Result<String, Error> {
    let lasting = default_folder(policy.path()).map_err(|error| error.to_string()).and_then(|folder| {
        prepare(&folder).map_err(|error| format!("cannot write to {}: {error}", folder.display())).map(|()| folder)
    });
    let cause = match lasting {
        Ok(folder) => return Ok(file_url(&folder)),
        Err(cause) => cause,
    };
    if must_last(policy) {
        return Err(Error::Store(format!(
            "a limit of a day or longer must survive a restart, but {cause}. Set `store` to Redis (`redis://HOST`), to \
             a folder that lasts (`file:FOLDER`, or set $STATE_DIRECTORY), or to `memory` to count in each process \
             alone until it ends"
        )));
    }
    let temporary = [std::env::temp_dir(), "/dev/shm".into()].into_iter().find_map(|parent| {
        let folder = default_folder_in(&private_folder(&parent).ok()?, policy.path()).ok()?;
        prepare(&folder).ok().map(|()| file_url(&folder))
    });
    Ok(temporary.unwrap_or_else(|| {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| tracing::warn!("each process counts alone, in memory, because {cause}"));
        "memory".into()
    }))
}

pub(crate) fn is_default_folder(url: &str, policy: &Path) -> bool {
    default_folder(Some(policy)).is_ok_and(|folder| file_url(&folder) == url)
}

pub(crate) fn file_url(folder: &Path) -> String {
    format!("file:{}", folder.display())
}

fn prepare(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // A forked worker that has given up root cannot write here, but it can use the store that its parent opened.
    let mut usable = USABLE.lock();
    if !usable.contains(folder) {
        tempfile::tempfile_in(folder)?;
        usable.insert(folder.to_owned());
    }
    Ok(())
}

/// A folder that is this user's alone, inside one where anybody may have made one of the same name.
#[cfg(unix)]
fn private_folder(parent: &Path) -> io::Result<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    let user = tempfile::tempfile_in(parent)?.metadata()?.uid();
    let folder = parent.join(format!("weirgate-{user}"));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let found = fs::symlink_metadata(&folder)?;
    let is_private = found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0;
    if is_private { Ok(folder) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

/// On Windows, each user has a temporary folder of their own.
#[cfg(not(unix))]
fn private_folder(parent: &Path) -> io::Result<PathBuf> {
    fs::metadata(parent).map(|_| parent.join("weirgate"))
}
