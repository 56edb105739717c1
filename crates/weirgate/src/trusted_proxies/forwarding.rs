//! Reads forwarding headers from the right, so that what a client put on the left cannot matter.

use std::net::IpAddr;

use crate::address::parse_address;

/// The hops that one line of `header` lists, nearest first. `None` is an entry that names no address.
pub(super) fn hops<'a>(line: &'a str, header: &'a str) -> impl Iterator<Item = Option<IpAddr>> {
    split_from_right(line, b',').filter(|entry| !entry.trim_ascii().is_empty()).map(move |entry| match header {
        "forwarded" => parse_address(node(entry)?),
        // It always ends in a port, and a short port could pass for the last group of IPv6.
        "cloudfront-viewer-address" => {
            entry.rsplit_once(':').and_then(|(host, _)| parse_address(host)).or_else(|| parse_address(entry))
        }
        _ => parse_address(entry),
    })
}

/// The `for` value of one element of a `Forwarded` header.
fn node(element: &str) -> Option<&str> {
    split_from_right(element, b';')
        .filter_map(|pair| pair.split_once('='))
        .find(|(name, _)| name.trim_ascii().eq_ignore_ascii_case("for"))
        .map(|(_, node)| node.trim_ascii().trim_matches('"'))
}

/// Splits outside quotes. A proxy may quote text that the client chose, such as the host.
fn split_from_right(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let mut quoted = false;
        for (index, byte) in text.bytes().enumerate().rev() {
            if byte == b'"' && text[..index].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 0 {
                quoted = !quoted;
            } else if byte == separator && !quoted {
                rest = Some(&text[..index]);
                return Some(&text[index + 1..]);
            }
        }
        Some(text)
    })
}
