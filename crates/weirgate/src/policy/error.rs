use std::{
    fmt,
    path::{Path, PathBuf},
};

use crate::mistake::Mistake;

/// Why a policy does not load: the place, the cause and the likely fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct PolicyError {
    file: Option<PathBuf>,
    place: Option<(u64, u64)>,
    message: String,
}

impl PolicyError {
    pub fn new(file: Option<&Path>, mistake: Mistake) -> Self {
        let place = mistake.at.map(|at| (at.line(), at.column()));
        Self { file: file.map(Path::to_owned), place, message: mistake.message }
    }

    /// The line of the policy's text, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.place.map(|(line, _)| line as usize)
    }

    /// The cause, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.place) {
            (Some(file), Some((line, column))) => write!(f, "{}:{line}:{column}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, Some((line, column))) => write!(f, "line {line}, column {column}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)
    }
}

/// The candidate that `word` is most likely a slip for.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.chars().take(64).flat_map(char::to_lowercase).collect();
    let scored = candidates.into_iter().map(|known| (strsim::damerau_levenshtein(&word, known), known));
    scored.min().filter(|(distance, known)| *distance <= known.len().div_ceil(3)).map(|(_, known)| known)
}

/// Says that `word` is not one of `known`, and what was probably meant.
pub(crate) fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    match nearest(word, known.iter().copied()) {
        Some(likely) => format!("unknown {what} {word:?}: did you mean `{likely}`?"),
        None => format!("unknown {what} {word:?}: expected one of {}", known.join(", ")),
    }
}
