//! Files for a test: its own, and those of the repository.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A temporary folder, which is removed on drop.
#[derive(Debug)]
pub struct Folder(TempDir);

impl Folder {
    /// An empty one.
    pub fn new() -> Self {
        Self(TempDir::new().expect("a temporary folder"))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file in one step, so that no reload can see half of it, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (path, temporary) = (self.path().join(name), self.path().join(".temporary"));
        fs::create_dir_all(path.parent().expect("it is inside the folder")).expect("the file's folder");
        fs::write(&temporary, content).and_then(|()| fs::rename(temporary, &path)).expect("the file is written");
        path
    }
}

impl Default for Folder {
    fn default() -> Self {
        Self::new()
    }
}

/// The path of one of the repository's files, such as `examples/policies/login.yaml`.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}
