//! The names of keys: the prefix, a hash tag of four hex digits in braces, and the rest.

use redis::cluster_routing::Slot;

const DEFAULT_PREFIX: &str = "weirgate:";

/// A key's hash tag: its top 16 bits. The counters of one client share them, and so share a cluster slot.
pub(super) fn tag_of(key: u128) -> u16 {
    (key >> 112) as u16
}

pub(super) struct Keys {
    prefix: String,
}

impl Keys {
    pub fn new(prefix: Option<&str>) -> Result<Self, &'static str> {
        let prefix = prefix.unwrap_or(DEFAULT_PREFIX);
        if prefix.split_once('{').is_some_and(|(_, rest)| rest.starts_with('}')) {
            return Err("`store_prefix` cannot hold {}, which would scatter a client's keys over a cluster");
        }
        Ok(Self { prefix: prefix.into() })
    }

    /// Replaces the contents of `name` with the name of a counter's key.
    pub fn write(&self, key: u128, name: &mut Vec<u8>) {
        let mut digits = [0; 32];
        hex::encode_to_slice(key.to_be_bytes(), &mut digits).expect("two digits for each byte");
        name.clear();
        for part in [self.prefix.as_bytes(), b"{", &digits[..4], b"}", &digits[4..]] {
            name.extend_from_slice(part);
        }
    }

    pub fn named(&self, tag: u16, name: &str) -> Vec<u8> {
        format!("{}{{{tag:04x}}}{name}", self.prefix).into_bytes()
    }

    pub fn slot(&self, tag: u16) -> Slot {
        Slot::for_key(self.named(tag, ""))
    }
}
