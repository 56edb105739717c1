//! Reads addresses and ranges from text.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net};

/// Reads an address as proxies write it: with or without a port, brackets or a zone. An IPv4-mapped one becomes IPv4.
pub fn parse_address(text: &str) -> Option<IpAddr> {
    let text = text.trim_ascii();
    if let Ok(address) = text.parse::<Ipv4Addr>() {
        return Some(address.into());
    }
    let text = text.trim_matches('"');
    let without_port = || text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map(|(host, _)| host);
    match text.strip_prefix('[') {
        Some(rest) => parse_host(rest.split_once(']').filter(|(_, rest)| rest.is_empty() || rest.starts_with(':'))?.0),
        // RFC 7239 lets a port be any name.
        None if text.matches(':').count() == 1 => parse_host(text.split_once(':')?.0),
        // CloudFront and Azure's gateway put a port straight after IPv6.
        None => parse_host(text).or_else(|| parse_host(without_port()?)),
    }
}

/// An address with no port, and perhaps a zone.
fn parse_host(text: &str) -> Option<IpAddr> {
    let zoned = text.split_once('%').filter(|(host, _)| host.contains(':'));
    zoned.map_or(text, |(host, _zone)| host).parse::<IpAddr>().ok().map(|address| address.to_canonical())
}

/// Reads a CIDR range or a single address. Host bits are dropped, and an IPv4-mapped range becomes IPv4.
pub fn parse_range(text: &str) -> Option<IpNet> {
    let text = text.trim();
    let range = match text.split_once('/') {
        Some((address, length)) => IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()?.trunc(),
        None => text.parse::<IpAddr>().ok()?.into(),
    };
    match range.addr().to_canonical() {
        IpAddr::V4(address) if range.addr().is_ipv6() => {
            Ipv4Net::new(address, range.prefix_len().checked_sub(96)?).ok().map(IpNet::V4)
        }
        _ => Some(range),
    }
}

pub(crate) fn not_a_range(text: &str) -> String {
    let shown: String = text.chars().take(60).collect();
    format!("{shown:?} is not an address or a range such as 10.0.0.0/8")
}
