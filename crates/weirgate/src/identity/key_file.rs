//! The file of API keys. No error quotes a value: someone may have pasted a key where its hash belongs.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use super::{mapping::Mapping, source::Fields};
use crate::{Micros, text_file::read_text};

const MAX_FILE_MIB: u64 = 64;
/// An error does not quote a field's name that is longer than this, because it may be an API key.
const MAX_SHOWN_BYTES: usize = 20;
/// The fields of an entry that need give no attribute.
const OWN_FIELDS: [&str; 5] = ["sha256", "id", "user", "expires", "note"];
const SHAPE: &str = "the file is a YAML list with one entry for each key, such as `- {sha256: HASH, user: ann}`";

pub(super) type Hash = [u8; 32];
pub(super) type Keys = foldhash::HashMap<Hash, KnownKey>;
type Entry = BTreeMap<String, Option<String>>;

pub(super) struct KnownKey {
    pub fields: Fields,
    pub expires: Micros,
    pub line: u64,
}

pub(super) fn read(path: &Path, mapping: &Mapping) -> Result<Keys, String> {
    let (text, most) = (read_text(path, MAX_FILE_MIB)?, (MAX_FILE_MIB as usize) << 20);
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! { max_nodes: most, max_events: most, max_total_scalar_bytes: most },
    };
    let read = serde_saphyr::with_deserializer_from_str_with_options(&text, options, |yaml| {
        yaml.deserialize_option(Entries(mapping))
    });
    let read = read.unwrap_or_else(|error| {
        let line = error.location().map_or(1, |place| place.line().max(1));
        // The parser may blame the value before the space.
        let mut near = (1..).zip(text.lines()).skip(line as usize - 1).take(2);
        Err(match near.find(|(_, text)| text.contains(['\t', '\u{a0}'])) {
            Some((line, _)) => (line, "use plain spaces, not tabs or no-break spaces".into()),
            None => (line, SHAPE.into()),
        })
    });
    let keys = read.map_err(|(line, cause)| format!("{}, line {line}: {cause}", path.display()))?;
    if keys.is_empty() {
        tracing::warn!("{} has no keys, so every API key counts as anonymous", path.display());
    }
    Ok(keys)
}

/// Reads one entry at a time, so that a large file is never held as a tree.
struct Entries<'a>(&'a Mapping);

impl<'de> Visitor<'de> for Entries<'_> {
    /// The keys, or the line and cause of the first fault.
    type Value = Result<Keys, (u64, String)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(Ok(Keys::default()))
    }

    fn visit_some<D: Deserializer<'de>>(self, list: D) -> Result<Self::Value, D::Error> {
        list.deserialize_seq(self)
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<Self::Value, S::Error> {
        let mut read = Ok(Keys::default());
        while let Some(Spanned { value, referenced, .. }) = list.next_element::<Spanned<Option<Entry>>>()? {
            if let (Ok(keys), Some(entry)) = (&mut read, value)
                && let Err(cause) = add(&entry, referenced.line(), self.0, keys)
            {
                read = Err((referenced.line(), cause));
            }
        }
        Ok(read)
    }
}

fn add(entry: &Entry, line: u64, mapping: &Mapping, keys: &mut Keys) -> Result<(), String> {
    let value = |name: &str| entry.get(name)?.as_deref().map(str::trim).filter(|value| !value.is_empty());
    let mut hash = Hash::default();
    hex::decode_to_slice(value("sha256").unwrap_or_default(), &mut hash)
        .map_err(|_| "an entry needs `sha256`, the key's hash in 64 hex digits: `weirgate key` makes one")?;
    let is_known = |name: &str| OWN_FIELDS.contains(&name) || mapping.0.iter().any(|(_, field)| field == name);
    if let Some(name) = entry.keys().find(|name| !is_known(name)) {
        if name.len() > MAX_SHOWN_BYTES || value(name).is_none() {
            return Err("an unknown field: each is `name: value`, and an attribute's is listed in `fields:`".into());
        }
        return Err(format!("unknown field {name:?}: if it is an attribute, list it in `fields:` under `api_keys`"));
    }
    let expires = value("expires").map(read_time).transpose()?.unwrap_or(Micros::MAX);
    let short_hash = default_id(&hash);
    let id = value("id").unwrap_or(&short_hash);
    let fields = mapping.fields(|field| value(field).or_else(|| mapping.defaults_to_id(field).then_some(id)));
    let earlier = keys.insert(hash, KnownKey { fields, expires, line });
    earlier.map_or(Ok(()), |_| Err("an earlier entry has the same `sha256`".into()))
}

pub(super) fn default_id(hash: &Hash) -> String {
    hex::encode(&hash[..8])
}

/// A date alone is its first moment in UTC.
pub(super) fn read_time(text: &str) -> Result<Micros, String> {
    let time = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse::<jiff::Timestamp>());
    let time =
        time.map_err(|_| "`expires` is a date or a time with its zone, such as 2030-01-31 or 2030-01-31T12:00Z")?;
    Ok(time.as_microsecond().try_into().unwrap_or(0))
}
