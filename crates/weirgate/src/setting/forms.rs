//! Settings that have a short form and a long one.

use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

/// One value or a list of them, as text.
#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(inline, extend("type" = ["string", "number", "boolean", "array"]))]
pub(crate) struct Texts(pub Vec<String>);

impl Texts {
    /// The values as keywords: in lower case, split at commas.
    pub(crate) fn keywords(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|text| text.split(',')).map(|word| word.trim().to_ascii_lowercase())
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Setting::<de::IgnoredAny>::deserialize(deserializer)? {
            Setting::Short(texts) => Ok(texts),
            Setting::Long(_) => Err(de::Error::custom("expected a value or a list of values, not a mapping")),
        }
    }
}

/// Values, or a mapping. Unlike an untagged enum, it keeps the errors of the mapping.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum Setting<T> {
    Short(Texts),
    Long(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Setting<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SettingVisitor(PhantomData))
    }
}

struct SettingVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for SettingVisitor<T> {
    type Value = Setting<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value, a list or a mapping")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Setting::Short(Texts(vec![text.to_owned()])))
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self::Value, E> {
        self.visit_str(&flag.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, list: S) -> Result<Self::Value, S::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(|texts| Setting::Short(Texts(texts)))
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Self::Value, M::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Setting::Long)
    }
}

/// The number in a share such as `80%`.
pub(crate) fn percentage<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.trim().strip_suffix('%')?.trim().parse().ok()
}

/// A length of time that may also be `0s` or `off`.
pub(crate) fn duration_or_zero(text: &str) -> Result<crate::Micros, String> {
    match text.trim() {
        "0" | "0s" | "0ms" | "off" | "none" | "false" => Ok(0),
        text => weirgate_core::parse_duration(text).map_err(|error| error.to_string()),
    }
}
