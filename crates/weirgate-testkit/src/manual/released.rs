//! The pages and examples of release 0.1.0, which must still work.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Block, ROOT, examples_of, pages_in};

/// A copy of that release's files, from the repository's history.
#[derive(Debug)]
pub struct Released(TempDir);

impl Released {
    /// What the [place](Block::place) of each of its blocks starts with.
    pub const PREFIX: &str = "0.1.0:";

    /// Makes the copy.
    #[track_caller]
    pub fn extract() -> Self {
        let (folder, script) = (TempDir::new().expect("a folder"), Path::new(ROOT).join("scripts/released-files"));
        let output = Command::new(script).arg(folder.path()).output().expect("scripts/released-files runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Self(folder)
    }

    /// The root of the copy.
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Its manual's blocks in these languages.
    pub fn examples(&self, languages: &[&str]) -> Vec<Block> {
        examples_of(pages_in(self.root(), Self::PREFIX), languages)
    }
}

/// Checks that the changelog gives an upgrade step for a break. `what` is from the first column of its table.
#[track_caller]
pub fn assert_listed(what: &str) {
    let changelog = fs::read_to_string(Path::new(ROOT).join("CHANGELOG.md")).expect("the changelog");
    let mut breaks = changelog.lines().filter_map(|line| Some(line.strip_prefix("| ")?.split_once(" | ")?.0));
    assert!(breaks.any(|listed| listed.contains(what)), "the changelog has no upgrade step for {what}");
}
