//! The configuration files of envoyproxy/ratelimit.

mod reader;
mod spec;
#[cfg(test)]
mod tests;
mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tracing::warn;
use weirgate::policy::MAX_POLICY_MIB;
use weirgate::watch::Stamp;
use weirgate::{PolicyError, read_text};

use self::reader::Reader;
pub use self::spec::Metadata;
pub use self::tree::{Config, Rule};

/// This limit also stops a loop of symbolic links.
const MAX_FOLDER_DEPTH: usize = 8;
const MAX_FILES: usize = 10_000;

/// A file, or a folder of them.
#[derive(Clone)]
pub struct Source {
    pub path: PathBuf,
    /// Whether several files may share a domain.
    pub merge: bool,
}

impl Source {
    /// Reads every file, and logs what in them has no effect.
    pub fn load(&self) -> anyhow::Result<Config> {
        let mut reader = Reader::new(self.merge);
        for file in self.files()? {
            let text = read_text(&file, MAX_POLICY_MIB).map_err(anyhow::Error::msg)?;
            let in_file = |mistake| PolicyError::new(Some(&file), mistake);
            for warning in reader.read(&text).map_err(in_file)? {
                warn!("{}", in_file(warning));
            }
        }
        Ok(reader.finish())
    }

    /// The present stamp of each file, by which a change is noticed.
    pub fn stamps(&self) -> Vec<Stamp> {
        self.files().unwrap_or_default().iter().map(|file| Stamp::of(file)).collect()
    }

    fn files(&self) -> anyhow::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        collect(&self.path, 0, &mut files)?;
        ensure!(!files.is_empty(), "{} holds no files, so nothing would be limited", self.path.display());
        files.sort();
        Ok(files)
    }
}

fn collect(path: &Path, depth: usize, files: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    let name = path.display();
    if !path.is_dir() {
        ensure!(files.len() < MAX_FILES, "{name} is past the limit of {MAX_FILES} files");
        files.push(path.into());
        return Ok(());
    }
    ensure!(depth < MAX_FOLDER_DEPTH, "{name} is past the limit of {MAX_FOLDER_DEPTH} nested folders");
    for entry in path.read_dir().with_context(|| format!("cannot read {name}"))? {
        let entry = entry.with_context(|| format!("cannot read {name}"))?;
        // Kubernetes keeps a second copy of each file in a hidden folder, and editors keep theirs beside it.
        if !matches!(entry.file_name().as_encoded_bytes(), [b'.', ..] | [.., b'~'] | [b'#', .., b'#']) {
            collect(&entry.path(), depth + 1, files)?;
        }
    }
    Ok(())
}

#[cfg(test)]
pub fn parse(text: &str) -> Result<Config, weirgate::Mistake> {
    let mut reader = Reader::new(false);
    reader.read(text)?;
    Ok(reader.finish())
}
