//! Names for clients that give nothing away without the secret.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Serialize, Serializer};

use super::Ruling;
use crate::policy::{Policy, attribute::Attribute};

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

/// What a subject is the hash of. User 42 and organisation 42 have one subject, and must not have one pseudonym.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct KeyKind(Box<str>);

impl KeyKind {
    /// `names` are a key's attributes, joined by commas. The default stands for both `user` and `ip`, since a request
    /// with no user is counted by its address.
    pub(crate) fn named(names: &str) -> Self {
        if matches!(names, "user" | "ip") { Self::default() } else { Self(names.into()) }
    }

    pub(crate) fn of(key: &[Attribute]) -> Self {
        Self::named(&key.iter().map(|attribute| &*attribute.name).collect::<Vec<_>>().join(", "))
    }
}

pub(super) struct Pseudonyms {
    key: [u8; 32],
    /// By the rule's name. Those of rules that have gone are kept, as their clients are still listed.
    kinds: Mutex<HashMap<&'static str, KeyKind>>,
}

impl Pseudonyms {
    pub(super) fn new() -> Self {
        // One key for the process, so that all of its limiters and forks agree.
        static KEY: LazyLock<[u8; 32]> = LazyLock::new(|| secret_key("weirgate pseudonyms"));
        Self { key: *KEY, kinds: Mutex::default() }
    }

    pub(super) fn learn_keys(&self, policy: &Policy) {
        self.kinds.lock().extend(policy.rules().map(|rule| (rule.name(), KeyKind::of(&rule.key))));
    }

    /// The kind of subject that has this ruling from a rule.
    pub(super) fn kind(&self, rule: &str, ruling: Ruling) -> KeyKind {
        match ruling {
            Ruling::Blocked | Ruling::Banned => KeyKind::default(),
            _ => self.kinds.lock().get(rule).cloned().unwrap_or_else(|| KeyKind(rule.into())),
        }
    }

    pub(super) fn of(&self, subject: u128, kind: &KeyKind) -> Pseudonym {
        let hash =
            blake3::Hasher::new_keyed(&self.key).update(&subject.to_be_bytes()).update(kind.0.as_bytes()).finalize();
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
