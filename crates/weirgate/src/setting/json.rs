//! Reads settings from a JSON value. Unlike serde_json's own reader, it says where each value is, and takes a number or
//! a flag that is written as text, as the reader of YAML does.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::Value as Json;

use super::located::{LOCATED, Place};
use super::mistake::{Mistake, unknown};

pub(crate) fn from_json<T: DeserializeOwned>(value: Json) -> Result<T, Mistake> {
    T::deserialize(Node { value, path: Vec::new() })
}

impl de::Error for Mistake {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::new(unknown("key", field, expected))
    }
}

struct Node {
    value: Json,
    path: Vec<String>,
}

impl Node {
    /// Calls `read`, and places here any mistake that has no place yet.
    fn locating<T>(self, read: impl FnOnce(Self) -> Result<T, Mistake>) -> Result<T, Mistake> {
        let place = Place::Path(self.path.clone());
        read(self).map_err(|mistake| Mistake { at: mistake.at.or(Some(place)), ..mistake })
    }
}

impl IntoDeserializer<'_, Mistake> for Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Node {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        self.locating(|Self { value, path }| {
            let child = |step: String, value| Self { value, path: [&path[..], &[step]].concat() };
            match value {
                Json::Null => visitor.visit_unit(),
                Json::Bool(flag) => visitor.visit_bool(flag),
                Json::Number(number) => match number.as_u64() {
                    Some(number) => visitor.visit_u64(number),
                    None => visitor.visit_string(number.to_string()),
                },
                Json::String(text) => visitor.visit_string(text),
                Json::Array(items) => visitor.visit_seq(SeqDeserializer::new(
                    items.into_iter().enumerate().map(|(index, item)| child(index.to_string(), item)),
                )),
                Json::Object(pairs) => visitor.visit_map(MapDeserializer::new(
                    pairs.into_iter().map(|(key, value)| (child(key.clone(), key.clone().into()), child(key, value))),
                )),
            }
        })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        if self.value.is_null() { visitor.visit_none() } else { self.locating(|node| visitor.visit_some(node)) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.value.as_str().and_then(|text| text.to_ascii_lowercase().parse().ok()) {
            Some(flag) => visitor.visit_bool(flag),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.value {
            Json::Bool(_) | Json::Number(_) => visitor.visit_string(self.value.to_string()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Mistake> {
        if name != LOCATED {
            return visitor.visit_newtype_struct(self);
        }
        let path = Self { value: self.path.clone().into(), path: Vec::new() };
        visitor.visit_seq(SeqDeserializer::new([path, self].into_iter()))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct seq tuple tuple_struct map struct
        enum identifier ignored_any
    }
}
