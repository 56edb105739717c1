//! Values that remember where they were written, so that a fault found later can point at them.

use std::{fmt, marker::PhantomData};

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use serde_saphyr::{Location, Spanned};

/// Where a value was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// In YAML or JSON text: the line and the column, which count from 1.
    Text(u64, u64),
    /// In a JSON value: the keys and indexes that lead to it.
    Path(Vec<String>),
}

/// Something that may know where it was written.
pub trait HasPlace {
    /// The place, if it is known.
    fn place(&self) -> Option<Place>;
}

impl HasPlace for Location {
    fn place(&self) -> Option<Place> {
        (*self != Self::UNKNOWN).then(|| Place::Text(self.line(), self.column()))
    }
}

impl<T> HasPlace for Spanned<T> {
    fn place(&self) -> Option<Place> {
        self.referenced.place()
    }
}

impl<T> HasPlace for Located<T> {
    fn place(&self) -> Option<Place> {
        self.place.clone()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Located<T> {
    pub value: T,
    pub place: Option<Place>,
}

/// The name under which a [`Located`] asks for its value. The reader of JSON values answers with `[path, value]`.
pub(super) const LOCATED: &str = "weirgate::Located";

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(LOCATED, LocatedVisitor(PhantomData))
    }
}

struct LocatedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for LocatedVisitor<T> {
    type Value = Located<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, yaml: D) -> Result<Self::Value, D::Error> {
        Spanned::deserialize(yaml).map(|spanned| Located { place: spanned.place(), value: spanned.value })
    }

    fn visit_seq<S: SeqAccess<'de>>(self, pair: S) -> Result<Self::Value, S::Error> {
        let (path, value) = Deserialize::deserialize(de::value::SeqAccessDeserializer::new(pair))?;
        Ok(Located { value, place: Some(Place::Path(path)) })
    }
}
