//! Spells a statistic's name as envoyproxy/ratelimit does.

use std::net::Ipv4Addr;

/// Replaces what would end a name in StatsD's protocol, and the dots of an IPv4 address, which would split it.
pub(super) fn sanitize(name: &str) -> String {
    let name = name.replace(|c: char| c == ':' || c == '|' || c.is_control(), "_");
    let pieces = name.split_inclusive(|c: char| !c.is_ascii_digit() && c != '.');
    let without_dots = |piece: &str| {
        let mut separators = piece.match_indices(|c: char| !c.is_ascii_digit()).map(|(index, _)| index);
        let (address, rest) = piece.split_at(separators.nth(3).unwrap_or(piece.len()));
        if address.parse::<Ipv4Addr>().is_ok() { address.replace('.', "_") + rest } else { piece.to_owned() }
    };
    pieces.map(without_dots).collect()
}

#[cfg(test)]
#[test]
fn addresses_and_separators_are_replaced() {
    for (name, expected) in [
        ("shop.remote_address_10.0.0.1", "shop.remote_address_10_0_0_1"),
        ("shop.ip_10.0.0.1.path_/v1.2", "shop.ip_10_0_0_1.path_/v1.2"),
        ("shop.net_10.0.0.0/8.ip_2001:db8::1", "shop.net_10_0_0_0/8.ip_2001_db8__1"),
        ("shop.user_a|c\nb:1", "shop.user_a_c_b_1"),
    ] {
        assert_eq!(sanitize(name), expected);
    }
}
