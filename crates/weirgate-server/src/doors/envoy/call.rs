//! What Envoy asks: `envoy.service.ratelimit.v3.RateLimitRequest`.
//!
//! Its strings are declared as bytes. Envoy copies a client's header into a descriptor as it came, so with the
//! published types one byte that is not UTF-8 would fail the call, and Envoy lets a request pass when its call fails.

use std::borrow::Cow;
use std::fmt::Write;

use bytes::Bytes;
use weirgate::MAX_COUNT;

use super::unit::Unit;
use crate::net::problem::Problem;

const MAX_DESCRIPTORS: usize = 1_000;
const MAX_ENTRIES: usize = 100;

#[derive(prost::Message)]
pub struct Call {
    #[prost(bytes = "bytes", tag = "1")]
    pub domain: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub descriptors: Vec<Descriptor>,
    #[prost(uint32, tag = "3")]
    pub hits_addend: u32,
}

#[derive(prost::Message)]
pub struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<Entry>,
    #[prost(message, optional, tag = "2")]
    pub limit: Option<Override>,
    #[prost(message, optional, tag = "3")]
    pub hits_addend: Option<u64>,
    #[prost(bool, tag = "4")]
    pub is_negative_hits: bool,
}

#[derive(prost::Message)]
pub struct Entry {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

#[derive(Clone, Copy, prost::Message)]
pub struct Override {
    #[prost(uint32, tag = "1")]
    pub requests_per_unit: u32,
    #[prost(int32, tag = "2")]
    pub unit: i32,
}

impl Call {
    pub fn check(&self) -> Result<(), Problem> {
        let ensure = |holds: bool, otherwise: std::fmt::Arguments<'_>| {
            if holds { Ok(()) } else { Err(Problem::bad_request(otherwise)) }
        };
        ensure(!self.domain.is_empty(), format_args!("the domain is empty"))?;
        ensure(!self.descriptors.is_empty(), format_args!("the list of descriptors is empty"))?;
        ensure(
            self.descriptors.len() <= MAX_DESCRIPTORS,
            format_args!("a call has at most {MAX_DESCRIPTORS} descriptors"),
        )?;
        self.descriptors.iter().try_for_each(|descriptor| {
            ensure(
                descriptor.entries.len() <= MAX_ENTRIES,
                format_args!("a descriptor has at most {MAX_ENTRIES} entries"),
            )?;
            let has_unit = descriptor.limit.is_some() == descriptor.own_limit().is_some();
            ensure(has_unit, format_args!("a descriptor's limit needs a unit, such as MINUTE"))
        })
    }

    /// The hits that the call states for one of its descriptors. If it states none, there is one.
    pub fn stated_hits(&self, descriptor: &Descriptor) -> Option<u64> {
        let for_all = (self.hits_addend > 0).then_some(self.hits_addend.into());
        descriptor.hits_addend.or(for_all).map(|hits| hits.min(MAX_COUNT))
    }
}

impl Descriptor {
    /// The count and unit that replace the configured ones.
    pub fn own_limit(&self) -> Option<(u32, Unit)> {
        self.limit.and_then(|limit| Some((limit.requests_per_unit, Unit::from_number(limit.unit)?)))
    }
}

/// A field as text. A byte that is not UTF-8 becomes NUL and two hex digits. No header holds a NUL, so different values
/// never become the same text.
#[inline]
pub fn text(field: &[u8]) -> Cow<'_, str> {
    str::from_utf8(field).map_or_else(|_| escape(field).into(), Cow::Borrowed)
}

#[cold]
fn escape(field: &[u8]) -> String {
    let mut escaped = String::new();
    for chunk in field.utf8_chunks() {
        escaped += chunk.valid();
        for byte in chunk.invalid() {
            let _ = write!(escaped, "\0{byte:02x}");
        }
    }
    escaped
}
