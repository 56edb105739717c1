//! Clients as balancers, CDNs and translators spell them.

use weirgate::{Limiter, Policy};

use crate::support::*;

const BALANCER: &str = "10.0.0.1";

fn limiter(proxies: &str) -> Limiter {
    simulate(Policy::parse(&format!("trusted_proxies: {proxies}\nrules: [{{key: ip, limit: 1/hour}}]")).unwrap())
}

fn is_new(limiter: &Limiter, header: &str, value: &str) -> bool {
    check(limiter, BALANCER, "/", &[(header, value)]).allowed
}

#[test]
fn every_spelling_of_a_client_is_that_client() {
    for (header, plain, spellings) in [
        (
            "x-forwarded-for",
            "2001:db8::7",
            &["2001:db8:0:0:0:0:0:7:443", "2001:db8::7:46532", "\"[2001:db8::7]:80\""][..],
        ),
        ("cloudfront-viewer-address", "2001:0:1:2:3:4:5:6:80", &["2001::1:2:3:4:5:6:443", "[2001:0:1:2:3:4:5:6]:80"]),
        ("cloudfront-viewer-address", "203.0.113.7:80", &["203.0.113.7:46532", "203.0.113.7"]),
        (
            "x-forwarded-for",
            "203.0.113.7",
            &[
                "::ffff:203.0.113.7:46532",
                "64:ff9b::203.0.113.7",
                "64:ff9b:1::cb00:7107",
                "::ffff:0:203.0.113.7",
                "::203.0.113.7",
                "2002:cb00:7107:ff00::1",
                "2001:0:4136:e378:8000:63bf:34ff:8ef8",
            ],
        ),
    ] {
        for spelling in spellings {
            let limiter = limiter(&format!("{{from: private, header: {header}}}"));
            assert!(is_new(&limiter, header, spelling));
            assert!(!is_new(&limiter, header, plain), "{spelling}");
        }
    }
}

#[test]
fn a_translators_clients_are_apart() {
    let limiter = limiter("private");
    for client in ["64:ff9b::192.0.2.1", "64:ff9b::192.0.2.2", "64:ff9b:1:c000:2:100::", "64:ff9b:1:c000:2:200::"] {
        assert!(is_new(&limiter, "x-forwarded-for", client), "{client}");
    }
}

#[test]
fn a_block_of_an_address_holds_behind_a_translator() {
    let limiter = simulate(Policy::parse("block: {ip: 192.0.2.0/24}").unwrap());
    assert_eq!(check(&limiter, "64:ff9b::192.0.2.9", "/", &[]).status(), 403);
    assert_eq!(check(&limiter, "64:ff9b::192.0.3.9", "/", &[]).status(), 200);
}

#[test]
fn the_manuals_setting_for_each_platform_finds_the_client() {
    for (proxies, header, value) in [
        ("1", "x-forwarded-for", "6.6.6.6, CLIENT"),
        ("1", "x-forwarded-for", "6.6.6.6, CLIENT:51234"),
        ("2", "x-forwarded-for", "6.6.6.6,CLIENT,34.120.0.1"),
        ("{from: 1, header: cloudfront-viewer-address}", "cloudfront-viewer-address", "CLIENT:51234"),
        ("{from: 1, header: x-azure-socketip}", "x-azure-socketip", "CLIENT"),
        ("{from: 1, header: fly-client-ip}", "fly-client-ip", "CLIENT"),
    ] {
        let limiter = limiter(proxies);
        let clients = ["192.0.2.1", "192.0.2.2", "192.0.2.1"];
        assert_eq!(
            clients.map(|client| is_new(&limiter, header, &value.replace("CLIENT", client))),
            [true, true, false]
        );
    }
}

#[test]
fn proxies_may_be_listed_in_a_file_that_reloads() {
    let site = Site::new().with("our cdn.txt", "\u{feff}# ranges\r\n198.51.100.0/24\r\n");
    site.write("policy.yaml", "trusted_proxies: [private, 'file:our cdn.txt']\nrules: [{key: ip, limit: 1/hour}]");
    let limiter = simulate(Policy::load(site.0.path().join("policy.yaml")).unwrap());
    let through = |client: u8, cdn| is_new(&limiter, "x-forwarded-for", &format!("192.0.2.{client}, {cdn}"));
    assert_eq!(
        [through(1, "198.51.100.9"), through(2, "198.51.100.9"), through(2, "198.51.100.8")],
        [true, true, false]
    );

    site.write("our cdn.txt", "203.0.113.0/24");
    limiter.reload().unwrap();
    assert_eq!([through(3, "203.0.113.9"), through(4, "203.0.113.9")], [true, true]);
    for (list, cause) in
        [("", "lists no proxy"), ("0.0.0.0/1\n128.0.0.0/1", "trusting every address"), ("<html>", "line 1")]
    {
        site.write("our cdn.txt", list);
        let error = limiter.reload().unwrap_err().to_string();
        assert!(error.contains("policy.yaml:1:") && error.contains(cause), "{error}");
    }
}

#[test]
fn the_log_says_when_nearly_all_clients_count_as_one() {
    let _logging = Site::new();
    for (proxies, balancer, expected) in [("2", "34.120.0.2", 0), ("1", "34.120.0.1", 1)] {
        let limiter = limiter(proxies);
        for client in 0..2_000 {
            is_new(&limiter, "x-forwarded-for", &format!("192.0.2.{},{balancer}", client % 250));
        }
        assert_eq!(log().matches(&format!("count as one client, {balancer}")).count(), expected);
    }
    assert!(!log().contains("count as one client, 192.0.2."));
}
