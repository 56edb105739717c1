//! An entry as the library sees it: a request, and later a settlement.

use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv6Addr};

use foldhash::quality::FixedState;
use weirgate::{Headers, Peer, Request, Settlement, Value, parse_address};

use super::entry::{Completion, Entry, EntryKind, Field, Wanted};
use super::format::is_no_address;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub entry: &'a Entry,
    pub wanted: &'a Wanted,
}

impl<'a> Line<'a> {
    /// A trace's attributes are taken as given. A log's line is an HTTP request, so `trusted_proxies` applies to it.
    pub fn request(&self) -> Request<'_> {
        let (mut peer, mut method, mut target, mut has_attributes) = (None, None, None, false);
        for (field, value) in self.entry.values.iter() {
            match field {
                Field::Peer => peer = Some(read_peer(value)),
                Field::Method => method = Some(value),
                Field::Target => target = Some(value),
                _ => has_attributes = true,
            }
        }
        let is_http = self.entry.kind == EntryKind::Log || target.is_some_and(|target| target.contains('?'));
        let has_headers = has_attributes && self.attributes().any(|(name, _)| name.starts_with("header."));
        let needs_head = has_headers || self.wanted.query || (self.wanted.path && !target.is_some_and(is_a_path));
        let mut request = Request::new();
        match peer {
            // With no header or query to parse, plain attributes give the same decision and save 23% of a replay.
            Some(Peer::Ip(address)) if is_http && !needs_head => request.set("ip", address),
            _ if is_http => {
                let peer = peer.unwrap_or(Peer::Unknown);
                request = Request::from_headers(method.unwrap_or_default(), target.unwrap_or_default(), self, peer);
            }
            _ => {}
        }
        let has_head = request.peer().is_some();
        if !has_head {
            method.inspect(|method| request.set("method", *method));
            target.inspect(|path| request.set("path", *path));
        }
        if has_attributes {
            for (name, value) in self.attributes().filter(|(name, _)| !(has_head && name.starts_with("header."))) {
                request.set(name, value);
            }
        }
        request
    }

    fn attributes(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.entry.values.iter().filter_map(|(field, value)| match field {
            Field::Attribute(position) => Some((self.wanted.name(position), value)),
            _ => None,
        })
    }

    pub fn attribute(&self, position: usize) -> Option<&'a str> {
        self.entry.values.get(Field::Attribute(position))
    }

    /// The client's IPv4 address, if the request has no user or forwarded address that could name another client.
    pub fn lone_ipv4(&self, request: &Request) -> Option<&'a str> {
        let has_ipv4 = |(name, value): (&str, &Value)| name == "ip" && matches!(value, Value::Address(IpAddr::V4(_)));
        let is_lone = request.iter().any(has_ipv4) && request.iter().all(|(name, _)| name != "user");
        let is_bare = |peer: &&str| peer.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit());
        is_lone.then(|| self.entry.values.get(Field::Peer))?.filter(is_bare)
    }

    /// Whether it has an address, or any attribute that a key could be made of.
    pub fn may_name_client(&self) -> bool {
        let wanted = self.wanted;
        self.entry.values.iter().any(|(field, value)| match field {
            Field::Peer => value != "-",
            Field::Attribute(position) => {
                ![wanted.host, wanted.request_bytes, wanted.response_bytes].contains(&Some(position))
            }
            _ => false,
        })
    }

    pub fn settlement(&self) -> Option<Settlement> {
        let completion = match self.entry.completion {
            Completion::Unknown => return None,
            Completion::Ended => Settlement::new(),
            Completion::Status(status) => Settlement::new().status(status),
            Completion::Success(success) => Settlement::new().success(success),
        };
        Some(self.entry.values.iter().fold(completion, |settlement, (field, value)| match (field, value.parse()) {
            (Field::TrueCost(position), Ok(cost)) => settlement.cost(self.wanted.name(position), cost),
            _ => settlement,
        }))
    }

    /// The client's name, if the server looked one up and logged it in place of the address.
    pub fn host_name(&self) -> Option<&'a str> {
        self.entry.values.get(Field::Peer).filter(|peer| parse_address(peer).is_none() && !is_no_address(peer))
    }
}

impl Headers for Line<'_> {
    fn each<'s>(&'s self, visit: &mut dyn FnMut(&'s str, &'s [u8])) {
        for (name, value) in self.attributes() {
            name.strip_prefix("header.").inspect(|header| visit(header, value.as_bytes()));
        }
    }
}

fn is_a_path(target: &str) -> bool {
    target.starts_with('/') && !target.contains('#')
}

fn read_peer(text: &str) -> Peer {
    match text {
        "-" => Peer::Unknown,
        "unix:" => Peer::Unix,
        _ => Peer::Ip(parse_address(text).unwrap_or_else(|| synthetic_address(text).into())),
    }
}

/// Gives each host name a network of its own in 100::/8, which is reserved and so is in no one's policy.
fn synthetic_address(host_name: &str) -> Ipv6Addr {
    Ipv6Addr::from_bits((1 << 120) | (u128::from(FixedState::default().hash_one(host_name)) << 56))
}
