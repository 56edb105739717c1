//! Finds a request's client behind the proxies that are trusted.

mod dominance;
mod forwarding;
mod setting;

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;

use self::dominance::Dominance;
use crate::address::AddressSet;
use crate::request::{Peer, Request};

/// The proxies that may say who the client is, and the header that they say it in. By default there are none.
#[derive(Clone, Debug)]
pub struct TrustedProxies {
    ranges: AddressSet,
    /// Files of ranges that the setting names, and that have yet to be read.
    files: Vec<String>,
    unix: bool,
    hops: usize,
    /// The header as an attribute's name.
    attribute: Cow<'static, str>,
    warned: Arc<AtomicBool>,
    dominance: Arc<Dominance>,
}

impl Default for TrustedProxies {
    fn default() -> Self {
        let attribute = "header.x-forwarded-for".into();
        Self {
            ranges: AddressSet::default(),
            files: Vec::new(),
            unix: false,
            hops: 0,
            attribute,
            warned: Arc::default(),
            dominance: Arc::default(),
        }
    }
}

impl TrustedProxies {
    /// The client's address: the `ip` attribute if one was set, else the nearest hop that is not a trusted proxy.
    #[inline]
    pub fn client(&self, request: &Request<'_>) -> Option<IpAddr> {
        request.value("ip").and_then(|ip| ip.address()).or_else(|| self.client_behind(request.peer()?, request))
    }

    /// Notes whom an HTTP request counts as, in order to warn if nearly all that a proxy forwards count as one.
    #[inline]
    pub(crate) fn observe(&self, request: &Request<'_>, client: IpAddr, ipv6_prefix: u8) {
        let is_forwarded = |peer| !matches!(peer, Peer::Ip(peer) if peer.to_canonical() == client);
        if request.peer().is_some_and(|peer| is_forwarded(peer) || self.trusts_peer(peer)) {
            self.dominance.observe(client, ipv6_prefix);
        }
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
        let hops = lines.iter().rev().flat_map(|line| forwarding::hops(line, self.header()));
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
}
