//! Names for clients that cannot be traced to a user or an address without the secret.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Serialize, Serializer};

use super::decision_kind::DecisionKind;
use crate::policy::{Policy, attribute::Attribute};
use crate::secret::secret_key;

const PREFIX: &str = "c-";

/// One key for the process, so that all of its limiters and forks agree.
static PSEUDONYM_KEY: LazyLock<[u8; 32]> = LazyLock::new(|| secret_key("weirgate pseudonyms"));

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

/// Identifies a client: the hash of a key's values, and the attributes that they are of.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClientKey {
    pub subject: u128,
    pub kind: KeyKind,
}

impl ClientKey {
    pub fn user_or_address(subject: u128) -> Self {
        Self { subject, kind: KeyKind::default() }
    }

    pub fn pseudonym(&self) -> Pseudonym {
        let mut hasher = blake3::Hasher::new_keyed(&PSEUDONYM_KEY);
        let hash = hasher.update(&self.subject.to_be_bytes()).update(self.kind.0.as_bytes()).finalize();
        Pseudonym(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
    }
}

/// The kind of each rule's key, by its name. Rules that a reload has removed are kept, as their clients are still listed.
pub(super) struct RuleKeys(Mutex<HashMap<&'static str, KeyKind>>);

impl RuleKeys {
    pub fn new() -> Self {
        // The key may be random, so it is drawn before the process can fork.
        LazyLock::force(&PSEUDONYM_KEY);
        Self(Mutex::default())
    }

    pub fn learn(&self, policy: &Policy) {
        self.0.lock().extend(policy.rules().map(|rule| (rule.name(), KeyKind::of(&rule.key))));
    }

    /// The client whose subject has met this outcome under a rule.
    pub fn client(&self, subject: u128, rule: &str, outcome: DecisionKind) -> ClientKey {
        let kind = match outcome {
            DecisionKind::Blocked | DecisionKind::Banned | DecisionKind::Unauthenticated => KeyKind::default(),
            _ => self.0.lock().get(rule).cloned().unwrap_or_else(|| KeyKind(rule.into())),
        };
        ClientKey { subject, kind }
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
