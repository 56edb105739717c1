//! IPv6 addresses that stand for an IPv4 client. Grouped by prefix as others are, all of a translator's clients would
//! share one counter.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The IPv4 client that `address` stands for, if it is in a range that says so.
#[inline]
pub(crate) fn translated_from(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else { return None };
    let bits = address.to_bits();
    match address.segments() {
        // NAT64 (RFC 6052 and 8215), and SIIT (RFC 2765).
        [0x64, 0xff9b, 0, 0, 0, 0, ..] | [0, 0, 0, 0, 0xffff, 0, ..] => Some(bits as u32),
        [0x64, 0xff9b, 1, _, 0, 0, 0x100..=u16::MAX, _] => Some(bits as u32),
        // IPv4-compatible (RFC 4291), which ::1 is not.
        [0, 0, 0, 0, 0, 0, 0x100..=u16::MAX, _] => Some(bits as u32),
        // Teredo (RFC 4380) inverts the address, and 6to4 (RFC 3056) puts it first.
        [0x2001, 0, ..] => Some(!bits as u32),
        [0x2002, ..] => Some((bits >> 80) as u32),
        _ => None,
    }
    .map(Ipv4Addr::from_bits)
}

/// The network that counts as one client: an IPv4 address, mapped to IPv6, or the first `prefix` bits of an IPv6 one.
#[inline]
pub(crate) fn client_network(address: IpAddr, prefix: u8) -> Ipv6Addr {
    match translated_from(address).map_or(address.to_canonical(), IpAddr::V4) {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        // A local NAT64 may put the client anywhere after these 48 bits.
        IpAddr::V6(address) if matches!(address.segments(), [0x64, 0xff9b, 1, ..]) => address,
        IpAddr::V6(address) => {
            Ipv6Addr::from_bits(address.to_bits() & !u128::MAX.checked_shr(prefix.into()).unwrap_or(0))
        }
    }
}
