//! API keys, known by their SHA-256 hashes.

use std::collections::BTreeMap;
use std::path::Path;

use serde_saphyr::{Error, Spanned};
use sha2::{Digest, Sha256};

use super::{Caller, Fields, Manifest, Source, credential::Places, mapping::Mapping, spec::ApiKeysSpec};
use crate::{Micros, Mistake, setting::Setting, text_file::read_text};

const MAX_FILE_MIB: u64 = 64;
/// A longer name may be a key.
const MAX_SHOWN_BYTES: usize = 20;
const PLACES: [&str; 2] = ["header.x-api-key", "header.authorization"];
const ATTRIBUTES: [(&str, &str); 4] = [("api_key", "id"), ("user", "user"), ("tier", "tier"), ("session", "session")];
/// The fields of an entry that need give no attribute.
const OWN_FIELDS: [&str; 5] = ["sha256", "id", "user", "expires", "note"];
const SHAPE: &str = "the file is a YAML list with one entry for each key, such as `- {sha256: HASH, user: ann}`";

type Hash = [u8; 32];
type Entry = BTreeMap<String, Option<String>>;

pub(super) struct ApiKeys {
    places: Places,
    /// Each key's attributes, and when it expires.
    known: foldhash::HashMap<Hash, (Fields, Micros)>,
}

impl ApiKeys {
    pub(super) fn new(setting: &Spanned<Setting<ApiKeysSpec>>, manifest: &mut Manifest) -> Result<Self, Mistake> {
        let (file, from, fields) = match &setting.value {
            Setting::Long(spec) => (&spec.file, spec.from.as_ref(), spec.fields.as_ref()),
            Setting::Short(files) if files.0.len() == 1 => (&files.0[0], None, None),
            Setting::Short(_) => return Err(Mistake::at(setting, "`api_keys` names one file")),
        };
        let places = Places::new(&PLACES, from, manifest)?;
        let mapping = Mapping::new(&ATTRIBUTES, fields, manifest)?;
        let known = read_file(&manifest.file(file), &mapping).map_err(|cause| Mistake::at(setting, cause))?;
        Ok(Self { places, known })
    }
}

impl Source for ApiKeys {
    fn identify(&self, caller: &Caller<'_>) -> Option<Fields> {
        self.places.find(caller.request, |key| {
            let (fields, expires) = self.known.get(&hash(key))?;
            (caller.now < *expires).then(|| fields.clone())
        })
    }
}

fn hash(key: &str) -> Hash {
    Sha256::digest(key).into()
}

/// No error quotes a value: someone may have pasted a key where its hash belongs.
fn read_file(path: &Path, mapping: &Mapping) -> Result<foldhash::HashMap<Hash, (Fields, Micros)>, String> {
    let at = |line: u64, cause: &str| format!("{}, line {line}: {cause}", path.display());
    let most = (MAX_FILE_MIB as usize) << 20;
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! { max_nodes: most, max_events: most, max_total_scalar_bytes: most },
    };
    let entries: Option<Vec<Spanned<Option<Entry>>>> =
        serde_saphyr::from_str_with_options(&read_text(path, MAX_FILE_MIB)?, options)
            .map_err(|error: Error| at(error.location().map_or(1, |place| place.line()), SHAPE))?;
    let mut known = foldhash::HashMap::default();
    for Spanned { value: entry, referenced, .. } in entries.unwrap_or_default() {
        let Some(entry) = entry else { continue };
        let (hash, key) = read_entry(&entry, mapping).map_err(|cause| at(referenced.line(), &cause))?;
        if known.insert(hash, key).is_some() {
            return Err(at(referenced.line(), "an earlier entry has the same `sha256`"));
        }
    }
    Ok(known)
}

fn read_entry(entry: &Entry, mapping: &Mapping) -> Result<(Hash, (Fields, Micros)), String> {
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
    let short_hash = hex::encode(&hash[..8]);
    let id = value("id").unwrap_or(&short_hash);
    let is_user = |field: &str| mapping.0.iter().any(|(name, source)| &**name == "user" && source == field);
    let fields = mapping.fields(|field| value(field).or_else(|| (field == "id" || is_user(field)).then_some(id)));
    Ok((hash, (fields, expires)))
}

/// A date alone is its first moment in UTC.
fn read_time(text: &str) -> Result<Micros, String> {
    let time = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse::<jiff::Timestamp>());
    let time =
        time.map_err(|_| "`expires` is a date or a time with its zone, such as 2030-01-31 or 2030-01-31T12:00Z")?;
    Ok(time.as_microsecond().try_into().unwrap_or(0))
}

/// A new API key.
pub struct ApiKey {
    /// What the customer gets. It cannot be recovered from the entry.
    pub key: String,
    /// The line for the file of keys, without a line end.
    pub entry: String,
}

/// Makes a key of 192 random bits, and an entry with `fields` such as `("user", "ann")`.
///
/// ```
/// let made = weirgate::identity::new_api_key([("user", "ann")])?;
/// assert!(made.entry.ends_with(r#", "user": "ann"}"#) && !made.entry.contains(&made.key));
/// # Ok::<(), String>(())
/// ```
pub fn new_api_key<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<ApiKey, String> {
    let mut random = [0; 24];
    getrandom::fill(&mut random).map_err(|error| format!("the system gave no random bytes: {error}"))?;
    let key = format!("wg_{}", hex::encode(random));
    let (mut entry, mut names) = (format!("- {{\"sha256\": \"{}\"", hex::encode(hash(&key))), vec!["sha256"]);
    for (name, value) in fields {
        if names.contains(&name) {
            return Err(format!("the entry already has the field `{name}`"));
        }
        if name.chars().chain(value.chars()).any(char::is_control) {
            return Err(format!("the field {name:?} has a control character"));
        }
        if name == "expires" {
            read_time(value)?;
        }
        names.push(name);
        entry += &format!(", {}: {}", serde_json::Value::from(name), serde_json::Value::from(value));
    }
    Ok(ApiKey { key, entry: entry + "}" })
}
