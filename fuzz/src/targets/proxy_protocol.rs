//! The header of the PROXY protocol. Its parser is a library's, and the server relies on this: a header is too short
//! until its last byte has come, and is then read the same whatever follows.

use proxy_header::{Error, ParseConfig, ProxyHeader};

/// The protocol allows no longer line. The library may refuse one or not, depending on how it arrives.
const LONGEST_LINE: usize = 107;

pub fn run(input: &[u8]) {
    let parse = |length: usize| {
        ProxyHeader::parse(&input[..length], ParseConfig { include_tlvs: false, ..ParseConfig::default() })
    };
    let Ok((header, length)) = parse(input.len()) else { return };
    let may_be_refused = input.starts_with(b"PROXY") && length > LONGEST_LINE;
    assert!((0..length).all(|cut| parse(cut).is_err_and(|error| error == Error::BufferTooShort || may_be_refused)));
    assert_eq!(parse(length), Ok((header, length)));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let headers: [&[u8]; 4] = [
        b"PROXY TCP4 192.0.2.1 10.0.0.1 1 80\r\nGET",
        b"PROXY TCP6 2001:db8::1 ::1 1 80\r\n",
        b"PROXY UNKNOWN\r\n",
        b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x10\xc0\0\x02\x01\x0a\0\0\x01\0\x01\0\x50\xea\0\x01\x07GET",
    ];
    headers.map(Vec::from).into()
}
