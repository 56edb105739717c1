use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

/// How a file stood at one moment. It is looked up by name each time, so it changes however the file is replaced:
/// in place, by a rename, or by swapping a link further up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    path: PathBuf,
    seen: Option<(u64, Option<SystemTime>, [i64; 3])>,
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        let seen = path.metadata().ok().map(|file| (file.len(), file.modified().ok(), identity(&file)));
        Self { path: path.to_owned(), seen }
    }

    /// The same file, as it stands now.
    #[must_use]
    pub fn renewed(&self) -> Self {
        Self::of(&self.path)
    }
}

/// Catches a deploy tool that keeps the time of modification.
#[cfg(unix)]
fn identity(file: &std::fs::Metadata) -> [i64; 3] {
    use std::os::unix::fs::MetadataExt;
    [file.ino() as i64, file.ctime(), file.ctime_nsec()]
}

#[cfg(not(unix))]
fn identity(_: &std::fs::Metadata) -> [i64; 3] {
    [0; 3]
}
