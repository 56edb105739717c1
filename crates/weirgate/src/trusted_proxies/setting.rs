//! Reads the `trusted_proxies` setting.

use std::{borrow::Cow, fmt, path::PathBuf, str::FromStr};

use http::HeaderName;
use ipnet::IpNet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::TrustedProxies;
use crate::address::{AddressSet, not_a_range, parse_range};

const FILE: &str = "file:";
const MAX_HOPS: u64 = 10;
const LOOPBACK: &[&str] = &["127.0.0.0/8", "::1"];
const PRIVATE: &[&str] = &["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];
/// To trust all of either is to trust every client on the internet.
const EVERYONE: &[&str] = &["0.0.0.0/0", "2000::/3"];
const TRUSTS_EVERYONE: &str = "trusting every address lets any client choose its own: \
    list your proxies' ranges, such as [10.0.0.0/8], or give the number of proxies, such as 1";

impl TrustedProxies {
    /// The setting `[private, unix]`.
    #[doc(hidden)]
    pub fn internal() -> Self {
        Self::from_text("private, unix").expect("both words are known")
    }

    fn from_text(text: &str) -> Result<Self, String> {
        text.trim().parse().map_or_else(|_| Self::from_words(std::iter::once(text)), Self::from_hops)
    }

    fn from_hops(hops: u64) -> Result<Self, String> {
        if hops > MAX_HOPS {
            return Err(format!("a hop count is the number of proxies in front of this server: at most {MAX_HOPS}"));
        }
        Ok(Self { hops: hops as usize, ..Self::default() })
    }

    fn from_words<'a>(words: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let (files, words): (Vec<_>, Vec<_>) =
            words.flat_map(|word| word.split(',')).map(str::trim).partition(|word| word.starts_with(FILE));
        let files = files.iter().map(|file| file[FILE.len()..].trim().to_owned()).collect();
        let (mut ranges, mut unix) = (Vec::new(), false);
        for word in words.into_iter().flat_map(|word| word.split(' ')).filter(|word| !word.is_empty()) {
            match word.to_ascii_lowercase().as_str() {
                "unix" => unix = true,
                "loopback" => ranges.extend(known(LOOPBACK)),
                "private" => ranges.extend(known(PRIVATE).chain(known(LOOPBACK))),
                "*" | "all" | "any" | "true" => return Err(TRUSTS_EVERYONE.to_owned()),
                _ => {
                    ranges.push(parse_range(word).ok_or_else(|| {
                        format!("{}, nor `unix`, `loopback`, `private` or file:PATH", not_a_range(word))
                    })?)
                }
            }
        }
        Self { files, unix, ..Self::default() }.with_ranges(ranges.into_iter().collect())
    }

    /// Reads the files that the setting names. `find` gives the path of each.
    pub(crate) fn with_files(mut self, mut find: impl FnMut(&str) -> PathBuf) -> Result<Self, String> {
        for file in std::mem::take(&mut self.files) {
            let path = find(&file);
            let ranges = AddressSet::load(&path)?;
            // A failed download leaves an empty file, and all clients would then count as their proxy.
            if ranges.is_empty() {
                return Err(format!("{} lists no proxy", path.display()));
            }
            self = self.with_ranges(ranges)?;
        }
        Ok(self)
    }

    fn with_ranges(mut self, ranges: AddressSet) -> Result<Self, String> {
        self.ranges = self.ranges.union(ranges);
        if known(EVERYONE).any(|range| self.ranges.covers(range)) { Err(TRUSTS_EVERYONE.to_owned()) } else { Ok(self) }
    }
}

fn known(ranges: &'static [&str]) -> impl Iterator<Item = IpNet> {
    ranges.iter().filter_map(|text| parse_range(text))
}

/// Reads a hop count, or ranges and words separated by commas. A file is found from the working folder.
impl FromStr for TrustedProxies {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::from_text(text)?.with_files(|file| file.into())
    }
}

impl<'de> Deserialize<'de> for TrustedProxies {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SettingVisitor)
    }
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct LongForm {
    from: TrustedProxies,
    header: Option<String>,
}

struct SettingVisitor;

impl<'de> Visitor<'de> for SettingVisitor {
    type Value = TrustedProxies;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of ranges, a hop count, `unix`, or a map with `from` and `header`")
    }

    fn visit_bool<E: de::Error>(self, everyone: bool) -> Result<Self::Value, E> {
        if everyone { Err(E::custom(TRUSTS_EVERYONE)) } else { Ok(TrustedProxies::default()) }
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(TrustedProxies::default())
    }

    fn visit_u64<E: de::Error>(self, hops: u64) -> Result<Self::Value, E> {
        TrustedProxies::from_hops(hops).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, hops: i64) -> Result<Self::Value, E> {
        self.visit_u64(hops.try_into().unwrap_or(u64::MAX))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        TrustedProxies::from_text(text).map_err(E::custom)
    }

    fn visit_seq<S: SeqAccess<'de>>(self, list: S) -> Result<Self::Value, S::Error> {
        let words = Vec::<String>::deserialize(de::value::SeqAccessDeserializer::new(list))?;
        TrustedProxies::from_words(words.iter().map(String::as_str)).map_err(de::Error::custom)
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Self::Value, M::Error> {
        let LongForm { from: mut proxies, header } = LongForm::deserialize(de::value::MapAccessDeserializer::new(map))?;
        if let Some(header) = header {
            let name = HeaderName::try_from(&header)
                .map_err(|_| de::Error::custom(format_args!("{header:?} is not a header's name")))?;
            proxies.attribute = format!("header.{name}").into();
        }
        Ok(proxies)
    }
}

impl JsonSchema for TrustedProxies {
    fn schema_name() -> Cow<'static, str> {
        "TrustedProxies".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let word =
            json_schema!({"type": "string", "examples": ["10.0.0.0/8", "private", "loopback", "unix", "file:cdn.txt"]});
        let from = json_schema!({"anyOf": [
            {"type": "array", "items": word}, word, {"type": "integer", "minimum": 0, "maximum": MAX_HOPS},
        ]});
        json_schema!({
            "description": "The proxies whose forwarding header is believed: ranges, a hop count or `unix`.",
            "anyOf": [from, {
                "type": "object",
                "properties": {"from": from, "header": {"type": "string", "default": "x-forwarded-for"}},
                "required": ["from"],
                "additionalProperties": false,
            }],
        })
    }
}
