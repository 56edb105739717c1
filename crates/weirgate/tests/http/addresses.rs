use std::net::IpAddr;

use proptest::prelude::*;
use weirgate::TrustedProxies;
use weirgate::address::{AddressSet, parse_address, parse_range};
use weirgate::{Peer, Policy, Request};

use crate::support::*;

const FORWARDED: &str = "{from: private, header: Forwarded}";

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn proxies(setting: &str) -> TrustedProxies {
    serde_saphyr::from_str(setting).unwrap()
}

fn client(proxies: &TrustedProxies, peer: Peer, lines: &[&[u8]]) -> Option<IpAddr> {
    let headers: Vec<_> = lines.iter().map(|line| (proxies.header(), *line)).collect();
    proxies.client(&Request::from_headers("GET", "/", &headers, peer))
}

#[test]
fn the_client_is_the_nearest_hop_that_is_not_trusted() {
    for (setting, lines, expected) in [
        ("[]", &["203.0.113.7"][..], "10.0.0.1"),
        ("[192.168.0.0/16]", &["203.0.113.7"], "10.0.0.1"),
        ("private", &[], "10.0.0.1"),
        ("private", &["198.51.100.1, 203.0.113.7, 10.0.0.2"], "203.0.113.7"),
        ("private", &["198.51.100.1", "203.0.113.7,", "10.0.0.2"], "203.0.113.7"),
        ("private", &["\"junk, 203.0.113.7"], "203.0.113.7"),
        ("private", &["203.0.113.7, unknown, 10.0.0.2"], "10.0.0.2"),
        ("private", &["203.0.113.7, ::ffff:a00:2"], "203.0.113.7"),
        ("private", &["[2001:db8::1]:443"], "2001:db8::1"),
        ("private", &["2001:db8::1:443"], "2001:db8::1:443"),
        ("private", &["fe80::1%eth0"], "fe80::1"),
        ("1", &["198.51.100.1, 203.0.113.7"], "203.0.113.7"),
        ("2", &["192.0.2.9, 198.51.100.1, 203.0.113.7"], "198.51.100.1"),
        (FORWARDED, &[r#"for=192.0.2.9, For="[2001:db8::9]:443";proto=https"#], "2001:db8::9"),
        (FORWARDED, &[r#"for=203.0.113.7;host="a,for=192.0.2.9""#], "203.0.113.7"),
        (FORWARDED, &["for=192.0.2.9, for=_hidden"], "10.0.0.1"),
    ] {
        let bytes: Vec<_> = lines.iter().map(|line| line.as_bytes()).collect();
        assert_eq!(
            client(&proxies(setting), ip("::ffff:10.0.0.1").into(), &bytes),
            Some(ip(expected)),
            "{setting} {lines:?}"
        );
    }
    assert_eq!(client(&proxies("unix"), Peer::Unix, &[b"203.0.113.7"]), Some(ip("203.0.113.7")));
    assert_eq!(client(&proxies("private"), Peer::Unix, &[b"203.0.113.7"]), None);
}

#[tokio::test]
async fn a_new_port_or_spelling_is_not_a_new_client() {
    let app = app(&limiter("{trusted_proxies: private, rules: [{key: ip, limit: 2/minute}]}"));
    for spellings in [
        ["203.0.113.7:5001", "203.0.113.7:5002", "203.0.113.7:5003"],
        ["[2001:db8::1]:5001", "[2001:db8::1]:5002", "[2001:db8::1]:5003"],
        ["203.0.113.8", "::ffff:203.0.113.8", "::FFFF:cb00:7108"],
        ["2001:db8:1::1", "2001:db8:1:ff::", "2001:DB8:1:0:1:2:3:4"],
    ] {
        for (spelling, expected) in spellings.into_iter().zip([200, 200, 429]) {
            assert_eq!(status(&app, "/", &[("x-forwarded-for", spelling)]).await, expected, "{spelling}");
        }
    }
}

#[tokio::test]
async fn a_new_spelling_of_a_path_is_not_a_new_path() {
    let app = app(&limiter("rules: [{match: {path: /login}, limit: 2/minute}]"));
    for (target, expected) in [("/login", 200), ("//login", 200), ("/login/", 429)] {
        assert_eq!(status(&app, target, &[]).await, expected);
    }
}

#[tokio::test]
async fn only_the_named_header_of_a_trusted_peer_counts() {
    for (setting, name) in [("[]", "x-forwarded-for"), (FORWARDED, "x-forwarded-for"), ("private", "x-real-ip")] {
        let app = app(&limiter(&format!("{{trusted_proxies: {setting}, rules: [{{limit: 1/minute}}]}}")));
        assert_eq!(
            [status(&app, "/", &[(name, "192.0.2.1")]).await, status(&app, "/", &[(name, "192.0.2.2")]).await],
            [200, 429]
        );
    }
}

#[test]
fn trusting_everyone_stops_the_load() {
    for setting in ["true", "'*'", "[0.0.0.0/0]", "['::/0']", "[0.0.0.0/1, 128.0.0.0/1]", "['::ffff:0:0/96']"] {
        let error = Policy::parse(&format!("rules: []\ntrusted_proxies: {setting}")).unwrap_err().to_string();
        assert!(error.contains("trusting every address"), "{setting}: {error}");
    }
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let clean = AddressSet::parse("192.0.2.0/24\n2001:db8::/32\n203.0.113.7\n").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let load = |bytes: &[u8]| {
        std::fs::write(folder.path().join("list.txt"), bytes).unwrap();
        AddressSet::load(&folder.path().join("list.txt"))
    };
    for text in [
        "\u{feff}192.0.2.0/24\r\n2001:db8::/32\r\n203.0.113.7",
        "# scanners\r192.0.2.0/24\r2001:db8::/32\r203.0.113.7\r",
        "\n  192.0.2.9/24 ; SBL1\n\n\t2001:DB8::/32\u{a0}# docs\n::ffff:203.0.113.7  \n",
        "192.0.2.0/25, 192.0.2.128/25, 2001:db8::/32, 203.0.113.7, 203.0.113.7",
    ] {
        assert_eq!(load(text.as_bytes()).as_ref(), Ok(&clean), "{text:?}");
    }
    assert!(load(b"192.0.2.1\n192.0.2.300\n").unwrap_err().contains("list.txt, line 2: \"192.0.2.300\""));
    assert!(load(b"\xff\xfe1\0").unwrap_err().contains("not UTF-8"));
}

fn junk() -> impl Strategy<Value = Vec<u8>> {
    let piece =
        prop::sample::select(vec!["for=", "\"", "\\", ",", ";", "[", "]", ":", "%", " ", "10.0.0.2", "::1", "é", "80"]);
    prop_oneof![prop::collection::vec(piece, 0..16).prop_map(|pieces| pieces.concat().into_bytes()), any::<Vec<u8>>()]
}

proptest! {
    #![proptest_config(cases(1000))]

    #[test]
    fn nothing_left_of_the_proxys_entry_matters(junk in junk(), own_line: bool) {
        for (setting, entry) in [("private", "203.0.113.7"), ("1", "203.0.113.7"), (FORWARDED, "for=\"203.0.113.7:80\"")] {
            let joined = [&junk[..], b", ", entry.as_bytes()].concat();
            let lines: &[&[u8]] = if own_line { &[&junk, entry.as_bytes()] } else { &[&joined] };
            prop_assert_eq!(client(&proxies(setting), ip("10.0.0.1").into(), lines), Some(ip("203.0.113.7")));
        }
    }

    #[test]
    fn any_forwarding_header_gives_some_client(junk in junk()) {
        for setting in ["private", "3", FORWARDED] {
            prop_assert!(client(&proxies(setting), ip("10.0.0.1").into(), &[&junk]).is_some());
        }
    }

    #[test]
    fn an_address_survives_its_port(address: IpAddr, port: u16) {
        prop_assert_eq!(parse_address(&std::net::SocketAddr::new(address, port).to_string()), Some(address.to_canonical()));
    }

    #[test]
    fn a_set_holds_what_its_ranges_hold(ranges in prop::collection::vec((any::<u8>(), 25..=32), 0..12), probe: u8) {
        let ranges: Vec<_> = ranges.iter().map(|(host, length)| parse_range(&format!("192.0.2.{host}/{length}")).unwrap()).collect();
        let probe = IpAddr::from([192, 0, 2, probe]);
        prop_assert_eq!(ranges.iter().copied().collect::<AddressSet>().contains(probe), ranges.iter().any(|range| range.contains(&probe)));
    }
}
