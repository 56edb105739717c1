//! The `trusted_proxies` setting.

mod forwarding;

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use http::HeaderName;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use smallvec::SmallVec;

use crate::address::{AddressSet, not_a_range, parse_range};
use crate::request::{Peer, Request};

const MAX_HOPS: u64 = 10;
const LOOPBACK: &[&str] = &["127.0.0.0/8", "::1"];
const PRIVATE: &[&str] = &["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];
/// To trust all of either is to trust every client on the internet.
const EVERYONE: &[&str] = &["0.0.0.0/0", "2000::/3"];
const TRUSTS_EVERYONE: &str = "trusting every address lets any client choose its own: \
    list your proxies' ranges, such as [10.0.0.0/8], or give the number of proxies, such as 1";

/// The proxies that may say who the client is, and the header that they say it in. By default there are none.
#[derive(Clone, Debug)]
pub struct TrustedProxies {
    ranges: AddressSet,
    unix: bool,
    hops: usize,
    /// The header as an attribute's name.
    attribute: Cow<'static, str>,
    warned: Arc<AtomicBool>,
}

impl Default for TrustedProxies {
    fn default() -> Self {
        let attribute = "header.x-forwarded-for".into();
        Self { ranges: AddressSet::default(), unix: false, hops: 0, attribute, warned: Arc::default() }
    }
}

impl TrustedProxies {
    /// The client's address: the `ip` attribute if one was set, else the nearest hop that is not a trusted proxy.
    #[inline]
    pub fn client(&self, request: &Request<'_>) -> Option<IpAddr> {
        request.value("ip").and_then(|ip| ip.address()).or_else(|| self.client_behind(request.peer()?, request))
    }

    /// Whether the request's headers were vouched for, by a trusted proxy or by the application.
    #[inline]
    pub fn trusts(&self, request: &Request<'_>) -> bool {
        request.peer().is_none_or(|peer| self.trusts_peer(peer))
    }

    /// Whether `peer` is a trusted proxy. With a hop count, every peer is.
    #[inline]
    pub fn trusts_peer(&self, peer: Peer) -> bool {
        self.hops > 0
            || match peer {
                Peer::Ip(address) => self.ranges.contains(address),
                Peer::Unix => self.unix,
                Peer::Unknown => false,
            }
    }

    /// Whether no proxy is trusted.
    pub fn is_empty(&self) -> bool {
        self.hops == 0 && !self.unix && self.ranges.is_empty()
    }

    /// The forwarding header's name, in lower case.
    pub fn header(&self) -> &str {
        &self.attribute["header.".len()..]
    }

    /// The forwarding header as an attribute's name.
    pub fn attribute(&self) -> &str {
        &self.attribute
    }

    fn client_behind(&self, peer: Peer, request: &Request<'_>) -> Option<IpAddr> {
        let mut client = if let Peer::Ip(address) = peer { Some(address.to_canonical()) } else { None };
        if !self.trusts_peer(peer) {
            self.warn_if_forwarded(peer, request);
            return client;
        }
        let mut lines = SmallVec::<[Cow<'_, str>; 2]>::new();
        request.each(&self.attribute, |line| lines.push(line.into_text()));
        let is_rfc_7239 = self.header() == "forwarded";
        let hops = lines.iter().rev().flat_map(|line| forwarding::hops(line, is_rfc_7239));
        for (index, address) in hops.map_while(|hop| hop).enumerate() {
            client = Some(address);
            if index + 1 >= self.hops && !self.ranges.contains(address) {
                break;
            }
        }
        client
    }

    fn warn_if_forwarded(&self, peer: Peer, request: &Request<'_>) {
        if self.warned.load(Relaxed) {
            return;
        }
        request.each(&self.attribute, |_| {
            if !self.warned.swap(true, Relaxed) {
                let sender = match peer {
                    Peer::Ip(address) => address.to_canonical().to_string(),
                    Peer::Unix => "a Unix socket".to_owned(),
                    Peer::Unknown => "an unknown peer".to_owned(),
                };
                tracing::warn!(
                    "ignoring {} from {sender}, which is not in `trusted_proxies`; if that is your proxy, \
                     add it, or all of its clients count as one (logged once)",
                    self.header()
                );
            }
        });
    }

    fn from_hops(hops: u64) -> Result<Self, String> {
        if hops > MAX_HOPS {
            return Err(format!("a hop count is the number of proxies in front of this server: at most {MAX_HOPS}"));
        }
        Ok(Self { hops: hops as usize, ..Self::default() })
    }

    fn from_words<'a>(words: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let known = |texts: &'static [&str]| texts.iter().filter_map(|text| parse_range(text));
        let (mut ranges, mut unix) = (Vec::new(), false);
        for word in words.flat_map(|word| word.split([',', ' '])).filter(|word| !word.is_empty()) {
            match word.to_ascii_lowercase().as_str() {
                "unix" => unix = true,
                "loopback" => ranges.extend(known(LOOPBACK)),
                "private" => ranges.extend(known(PRIVATE).chain(known(LOOPBACK))),
                "*" | "all" | "any" | "true" => return Err(TRUSTS_EVERYONE.to_owned()),
                _ => ranges.push(
                    parse_range(word)
                        .ok_or_else(|| format!("{}, nor `unix`, `loopback` or `private`", not_a_range(word)))?,
                ),
            }
        }
        let ranges: AddressSet = ranges.into_iter().collect();
        if known(EVERYONE).any(|range| ranges.covers(range)) {
            return Err(TRUSTS_EVERYONE.to_owned());
        }
        Ok(Self { ranges, unix, ..Self::default() })
    }
}

/// Reads a hop count, or ranges and words separated by commas.
impl FromStr for TrustedProxies {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim().parse().map_or_else(|_| Self::from_words(std::iter::once(text)), Self::from_hops)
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
        text.parse().map_err(E::custom)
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
        let word = json_schema!({"type": "string", "examples": ["10.0.0.0/8", "private", "loopback", "unix"]});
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
