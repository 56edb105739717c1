//! The error of a policy that does not load.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use crate::setting::{Mistake, Place};

/// Why a policy does not load: the place, the cause and the likely fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct PolicyError {
    file: Option<PathBuf>,
    place: Option<Place>,
    message: String,
}

impl PolicyError {
    /// A mistake in `file`, or in settings that have no file.
    pub fn new(file: Option<&Path>, Mistake { at: place, message }: Mistake) -> Self {
        Self { file: file.map(Path::to_owned), place, message }
    }

    /// An error that belongs to no one place.
    pub(super) fn unplaced(cause: impl fmt::Display) -> Self {
        Self::new(None, Mistake::new(cause.to_string()))
    }

    /// The line of the policy's text, counted from 1.
    pub fn line(&self) -> Option<usize> {
        if let Some(Place::Text(line, _)) = self.place { Some(line as usize) } else { None }
    }

    /// For [`Policy::from_value`](crate::Policy::from_value), the keys and indexes that lead to the faulty value.
    pub fn keys(&self) -> &[String] {
        if let Some(Place::Path(keys)) = &self.place { keys } else { &[] }
    }

    /// The cause, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, &self.place) {
            (Some(file), Some(Place::Text(line, column))) => write!(f, "{}:{line}:{column}: ", file.display())?,
            (Some(file), _) => write!(f, "{}: ", file.display())?,
            (None, Some(Place::Text(line, column))) => write!(f, "line {line}, column {column}: ")?,
            (None, Some(Place::Path(keys))) if !keys.is_empty() => write!(f, "{}: ", keys.join("."))?,
            (None, _) => {}
        }
        f.write_str(&self.message)
    }
}
