use crate::support::*;

const WATCHED: [&str; 3] = ["country: NO", "country: JP", "country: BR"];

fn text(text: &str) -> Vec<u8> {
    [&[0x40 | text.len() as u8], text.as_bytes()].concat()
}

fn map(pairs: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let members = pairs.iter().flat_map(|(key, value)| [text(key), value.clone()].concat());
    [0xe0 | pairs.len() as u8].into_iter().chain(members).collect()
}

/// An IPv4 database in which 0.0.0.0/2 is Norway, in MaxMind's layout, and 128.0.0.0/1 is Japan, in a flat one.
fn database() -> Vec<u8> {
    let (norway, japan) = (map(&[("country", map(&[("iso_code", text("NO"))]))]), map(&[("country_code", text("JP"))]));
    // A record is a node's number, the count of nodes for no data, or that count + 16 + an offset in the data.
    let tree = [1, 18 + norway.len() as u8, 18, 2].map(|record| [0, 0, record]).concat();
    let short = |number| vec![0xa1, number];
    let metadata = map(&[
        ("node_count", vec![0xc1, 2]),
        ("record_size", short(24)),
        ("ip_version", short(4)),
        ("database_type", text("Test")),
        ("languages", vec![0, 4]),
        ("binary_format_major_version", short(2)),
        ("binary_format_minor_version", short(0)),
        ("build_epoch", vec![1, 2, 1]),
        ("description", map(&[])),
    ]);
    [tree, vec![0; 16], norway, japan, b"\xab\xcd\xefMaxMind.com".into(), metadata].concat()
}

#[test]
fn the_database_places_the_client() {
    let limiter = Site::new().with("geo.mmdb", database()).limiter("{geo: geo.mmdb}", &WATCHED);
    for (client, expected) in
        [("1.2.3.4", "country:NO"), ("::ffff:203.0.113.7", "country:JP"), ("100.64.0.1", ""), ("2001:db8::1", "")]
    {
        assert_eq!(matched(check(&limiter, "10.0.0.1", "/", &[("x-forwarded-for", client)])), expected, "{client}");
    }
}

#[test]
fn a_trusted_cdn_wins_over_the_database_and_a_client_does_not() {
    let site = Site::new().with("geo.mmdb", database());
    let limiter = site.limiter("{geo: geo.mmdb, headers: {country: CF-IPCountry}}", &WATCHED);
    let from = |peer| matched(check(&limiter, peer, "/", &[("cf-ipcountry", "BR")]));
    assert_eq!([from("10.0.0.1"), from(PEER)], ["country:BR", "country:JP"]);
}

#[test]
fn a_damaged_database_is_refused_by_name() {
    Site::new().with("geo.mmdb", &database()[..40]).assert_refused("{geo: geo.mmdb}", "geo.mmdb as an .mmdb file");
    Site::new().assert_refused("{geo: geo.mmdb}", "geo.mmdb");
}
