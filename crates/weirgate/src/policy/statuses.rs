use serde::{Deserialize, Serialize};

use super::values::Scalar;
use crate::setting::Mistake;

/// The first status that is a failure.
pub(crate) const FAILURE: u16 = 400;

/// A set of HTTP statuses, as inclusive ranges.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Statuses(Vec<(u16, u16)>);

impl Statuses {
    pub(super) fn new(words: &[Scalar]) -> Result<Self, Mistake> {
        words.iter().map(|word| word.read(range)).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn contains(&self, status: u16) -> bool {
        self.0.iter().any(|&(low, high)| (low..=high).contains(&status))
    }

    /// Whether an outcome that is known only as a success or a failure belongs here.
    pub(crate) fn covers(&self, success: bool) -> bool {
        self.0.iter().any(|&(low, high)| if success { low < FAILURE } else { high >= FAILURE })
    }
}

fn range(text: &str) -> Result<(u16, u16), String> {
    let text = text.trim().to_ascii_lowercase();
    match (text.as_bytes(), text.parse()) {
        (b"failures" | b"failure", _) => Ok((FAILURE, u16::MAX)),
        (b"successes" | b"success", _) => Ok((0, FAILURE - 1)),
        (&[class @ b'1'..=b'5', b'x', b'x'], _) => {
            Ok((u16::from(class - b'0') * 100, u16::from(class - b'0') * 100 + 99))
        }
        (_, Ok(status @ 100..=599)) => Ok((status, status)),
        _ => Err(format!("{text:?} is not an outcome: write failures, successes, a status such as 401, or 5xx")),
    }
}
