//! Names for clients that give nothing away without the secret.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Serialize, Serializer};

const VARIABLE: &str = "WEIRGATE_PSEUDONYM_SECRET";
const SHORTEST_SECRET: usize = 16;
const PREFIX: &str = "c-";

static CONFIGURED: LazyLock<Result<Option<String>, String>> = LazyLock::new(|| {
    // A secret read from a file usually ends in a newline.
    match std::env::var_os(VARIABLE).map(|secret| secret.to_string_lossy().trim().to_owned()) {
        Some(secret) if secret.len() < SHORTEST_SECRET => {
            Err(format!("{VARIABLE} must have at least {SHORTEST_SECRET} characters: try `openssl rand -hex 16`"))
        }
        secret => Ok(secret),
    }
});

/// Fails if the operator's secret is too easy to guess.
pub(crate) fn check_secret() -> Result<(), String> {
    CONFIGURED.as_ref().map(drop).map_err(String::clone)
}

/// A key for one purpose: derived from the operator's secret if there is one, and otherwise random.
pub(crate) fn secret_key(purpose: &str) -> [u8; 32] {
    if let Ok(Some(secret)) = &*CONFIGURED {
        return blake3::derive_key(purpose, secret.as_bytes());
    }
    let mut key = [0; 32];
    getrandom::fill(&mut key).expect("the system has a source of randomness");
    key
}

/// Stands for a client in lists and logs, such as `c-3f9a61c07b2e`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pseudonym([u8; 6]);

#[derive(Clone, Copy)]
pub(super) struct Pseudonyms([u8; 32]);

impl Pseudonyms {
    pub(super) fn new() -> Self {
        // One key for the process, so that all of its limiters and forks agree.
        static KEY: LazyLock<[u8; 32]> = LazyLock::new(|| secret_key("weirgate pseudonyms"));
        Self(*KEY)
    }

    pub(super) fn of(&self, subject: u128) -> Pseudonym {
        let hash = blake3::keyed_hash(&self.0, &subject.to_be_bytes());
        Pseudonym(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
    }
}

impl fmt::Display for Pseudonym {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", hex::encode(self.0))
    }
}

impl fmt::Debug for Pseudonym {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Pseudonym {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; 6];
        let decoded = text.trim().strip_prefix(PREFIX).and_then(|digits| hex::decode_to_slice(digits, &mut bytes).ok());
        decoded.map(|()| Self(bytes)).ok_or_else(|| format!("a pseudonym is {PREFIX} and 12 hexadecimal digits"))
    }
}

impl Serialize for Pseudonym {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
