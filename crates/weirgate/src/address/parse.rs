//! Reads addresses and ranges from text.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net};

/// Reads an address as proxies write it: with or without a port, brackets or a zone. An IPv4-mapped one becomes IPv4.
pub fn parse_address(text: &str) -> Option<IpAddr> {
    let text = text.trim_ascii();
    if let Ok(address) = text.parse::<Ipv4Addr>() {
        return Some(address.into());
    }
    let host = match (text.strip_prefix('['), text.split_once(':')?) {
        (Some(bracketed), _) => {
            bracketed.split_once(']').filter(|(_, rest)| rest.is_empty() || rest.starts_with(':'))?.0
        }
        (None, (host, port)) if !port.contains(':') => return host.parse().ok().map(IpAddr::V4),
        (None, _) => text,
    };
    let host = host.split_once('%').map_or(host, |(host, _zone)| host);
    host.parse::<Ipv6Addr>().ok().map(|address| address.to_canonical())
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
