//! Notices when files change, and says when to read them again.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use weirgate_core::{Micros, SECOND};

/// Files that failed to load are tried again this often, because another file that they name may have been missing.
const RETRY_EVERY: Micros = SECOND;

/// A file's size, times and inode at one moment. The file is looked up by name each time, so its stamp changes however
/// it is replaced: in place, by a rename, or by swapping a link further up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    path: PathBuf,
    seen: Option<(u64, Option<SystemTime>, [i64; 3])>,
}

impl Stamp {
    /// Looks at the file now. It need not exist.
    pub fn of(path: &Path) -> Self {
        let seen = path.metadata().ok().map(|file| (file.len(), file.modified().ok(), identity(&file)));
        Self { path: path.to_owned(), seen }
    }

    /// Looks at the same file again.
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

/// Decides when a set of files is reloaded. Its owner polls it a few times a second.
#[derive(Default)]
pub struct Watcher {
    /// The stamps at the last poll.
    previous: Vec<Stamp>,
    /// The stamps when the files last failed to load, and when that was.
    failed: Option<(Vec<Stamp>, Micros)>,
}

impl Watcher {
    /// Calls `reload` if the `present` stamps differ from those of what is `loaded`, and are the same as at the last
    /// poll: otherwise an editor may be halfway through writing a file.
    ///
    /// `reload` is told whether the same files have failed before, and returns whether it succeeded.
    pub fn poll(&mut self, loaded: &[Stamp], present: Vec<Stamp>, now: Micros, reload: impl FnOnce(bool) -> bool) {
        if present != self.previous {
            self.previous = present;
            return;
        }
        let failed_at = self.failed.as_ref().filter(|(failed, _)| *failed == present).map(|(_, at)| *at);
        if present != loaded && failed_at.is_none_or(|at| now >= at + RETRY_EVERY) {
            self.failed = (!reload(failed_at.is_some())).then_some((present, now));
        }
    }
}
