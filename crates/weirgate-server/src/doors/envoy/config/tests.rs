use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;

const SHOP: &str = r#"
domain: shop
descriptors:
  - key: plan
    rate_limit: &small {unit: minute, requests_per_unit: 1}
  - key: plan
    value: gold
    rate_limit: {unit: HOUR, requests_per_unit: 2, name: gold, replaces: [{name: base}]}
    shadow_mode: yes
    descriptors:
      - key: user
        rate_limit: {unit: day, requests_per_unit: 3}
        metadata: {team: {name: billing}}
  - key: plan
    value: g*
    share_threshold: true
    descriptors:
      - {key: route, rate_limit: {unit: week, requests_per_unit: 4}}
  - key: plan
    value: "*n"
    rate_limit: {unit: month, requests_per_unit: 5}
  - key: plan
    value: staff
    rate_limit: {unlimited: true}
  - {key: plan, value: trial}
  - {key: plan_free, rate_limit: {unit: year, requests_per_unit: 6}}
  - {key: plan, value: free, rate_limit: *small}
  - {key: version, value: 1.10, rate_limit: {unit: second, requests_per_unit: "7"}}
  - {key: version, value: 007, rate_limit: {unit: second, requests_per_unit: 010}}
  - {key: version, value: no, rate_limit: {unit: second, requests_per_unit: 1_000}}
"#;

fn limit(config: &Config, descriptor: &str) -> String {
    let mut entries: Vec<_> = descriptor.split(',').filter_map(|entry| Some(entry.split_once('=')?.into())).collect();
    match config
        .domain("shop")
        .and_then(|domain| domain.find_rule(&mut entries))
        .map(|place| config.rules()[place].rate)
    {
        None => "none".into(),
        Some(None) => "unlimited".into(),
        Some(Some((count, unit))) => format!("{count}/{}", unit.name()),
    }
}

fn mistake(text: &str) -> String {
    PolicyError::new(None, parse(text).err().unwrap_or_else(|| panic!("this loaded: {text}"))).to_string()
}

#[test]
fn a_descriptor_gets_the_limit_of_its_last_entry() {
    let config = parse(SHOP).unwrap();
    for (descriptor, expected, why) in [
        ("plan=gold", "2/hour", "an exact value beats a wildcard"),
        ("plan=tin", "5/month", "a wildcard beats the key alone"),
        ("plan=green", "none", "the first wildcard wins, though it has no limit"),
        ("plan=basic", "1/minute", "the key alone"),
        ("plan=", "1/minute", "an empty value"),
        ("plan=gold,user=ann", "3/day", "two levels"),
        ("plan=green,route=/", "4/week", "below a wildcard"),
        ("plan=gold,route=/", "none", "there is no going back to the wildcard"),
        ("plan=basic,user=ann", "none", "deeper than the tree"),
        ("user=ann,plan=gold", "none", "order matters"),
        ("plan=trial", "none", "a value without a limit"),
        ("plan=staff", "unlimited", "unlimited"),
        ("plan=free", "1/minute", "an alias, and no clash with plan_free"),
        ("plan_free=x", "6/year", "no clash with plan=free"),
        ("PLAN=gold", "none", "case matters"),
        ("version=1.10", "7/second", "a value is the text as written"),
        ("version=007", "8/second", "a count with a leading zero is octal"),
        ("version=no", "1000/second", "a value is never a boolean"),
        ("", "none", "no entries"),
    ] {
        assert_eq!(limit(&config, descriptor), expected, "{descriptor}: {why}");
    }
    assert!(config.rules()[1].shadow_mode && !config.rules()[2].shadow_mode);
    assert_eq!(config.rules()[2].label.name, "shop.plan_gold.user");
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (descriptor, cause) in [
        ("{value: a}", "needs a `key`"),
        ("{key: ''}", "needs a `key`"),
        ("{key: first}", "\"shop.first\" is there twice"),
        ("{key: first, value: ''}", "is there twice"),
        ("{key: a, ratelimit: {}}", "did you mean `rate_limit`"),
        ("{key: a, rate_limit: {unit: day, requestsPerUnit: 1}}", "did you mean `requests_per_unit`"),
        ("{key: a, rate_limit: {unit: minutes}}", "unknown unit \"minutes\""),
        ("{key: a, rate_limit: {requests_per_unit: 1}}", "needs a `unit`"),
        ("{key: a, rate_limit: {unit: day, requests_per_unit: -1}}", "u32"),
        ("{key: a, rate_limit: {unit: day, unlimited: true}}", "cannot have a `unit`"),
        ("{key: a, rate_limit: {unit: day, name: x, replaces: [{name: x}]}}", "cannot replace itself"),
        ("{key: a, rate_limit: {unit: day, replaces: [{name: }]}}", "needs a `name`"),
        ("{key: a, value: b, share_threshold: true}", "with a * in it"),
        ("just text", "`key: value`"),
    ] {
        let message = mistake(&format!("domain: shop\ndescriptors:\n  - key: first\n  - {descriptor}\n"));
        assert!(message.starts_with("line 4,") && message.contains(cause), "{descriptor}: {message}");
    }
    for (text, cause) in [
        ("", "the file is empty"),
        ("# nothing", "the file is empty"),
        ("descriptors: []", "needs a `domain`"),
        ("domain: a\n---\ndomain: b", "document"),
        ("rules: []", "unknown key \"rules\""),
    ] {
        assert!(mistake(text).contains(cause), "{text}: {}", mistake(text));
    }
}

#[test]
fn what_has_no_effect_loads_with_a_warning() {
    let text = "domain: shop\ndescriptors:\n  - key: a\n    requests_per_unit: 5\n    rate_limit: {unit: day, shadow_mode: true}";
    let mut reader = Reader::new(false);
    let warnings: Vec<_> = reader.read(text).unwrap().iter().map(ToString::to_string).collect();
    let expected = [
        "`requests_per_unit` has no effect beside a descriptor's `key`: it belongs inside `rate_limit`",
        "`shadow_mode` has no effect inside `rate_limit`: it belongs beside a descriptor's `key`",
        "this limit has no `requests_per_unit`, so it refuses every request",
    ];
    assert_eq!(warnings, expected);
    assert!(!reader.finish().rules()[0].shadow_mode);
}

#[test]
fn files_share_a_domain_only_when_merged() {
    let file = |key: &str| {
        format!("domain: shop\ndescriptors: [{{key: {key}, rate_limit: {{unit: day, requests_per_unit: 1}}}}]")
    };
    let read = |merge, keys: [&str; 2]| {
        let mut reader = Reader::new(merge);
        keys.iter().try_for_each(|key| reader.read(&file(key)).map(drop)).map(|()| reader.finish())
    };
    let merged = read(true, ["a", "b"]).unwrap();
    assert_eq!([limit(&merged, "a=1"), limit(&merged, "b=1")], ["1/day", "1/day"]);
    assert!(read(false, ["a", "b"]).err().unwrap().message.contains("MERGE_DOMAIN_CONFIG"));
    assert!(read(true, ["a", "a"]).err().unwrap().message.contains("twice"));
}

#[test]
fn deep_or_explosive_files_are_refused() {
    let nested = |depth| {
        format!("domain: shop\ndescriptors: {}[]{}", "[{key: a, descriptors: ".repeat(depth), "}]".repeat(depth))
    };
    let doubling = (1..30).map(|n| {
        format!(
            "  - {{key: k{n}, descriptors: &l{n} [{{key: a, descriptors: *l{0}}}, {{key: b, descriptors: *l{0}}}]}}\n",
            n - 1
        )
    });
    let bomb =
        format!("domain: shop\ndescriptors:\n  - {{key: k, descriptors: &l0 []}}\n{}", doubling.collect::<String>());
    let on_the_main_threads_stack = std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
        assert!(parse(&nested(30)).is_ok());
        assert!(parse(&nested(10_000)).is_err());
        assert!(parse(&bomb).is_err());
    });
    on_the_main_threads_stack.unwrap().join().unwrap();
}

#[test]
fn a_damaged_file_loads_or_is_explained_and_never_panics() {
    let debris = [
        "",
        " ",
        "\n",
        "\t",
        "- ",
        ": ",
        "*",
        "&a ",
        "*small",
        "<<: ",
        "{",
        "}",
        "[",
        "]",
        ",",
        "\"",
        "'",
        "#",
        "~",
        "|",
        "!!binary ",
        "? ",
        "---\n",
        "é",
        "\u{feff}",
        "\0",
        "\r",
        "4294967296",
        "-1",
        ".nan",
        "key",
        "value",
        "descriptors",
        "rate_limit",
        "metadata",
        "replaces",
        "unlimited: true",
        "share_threshold: true",
    ];
    let edits = prop::collection::vec((any::<Index>(), 0..12usize, select(debris.to_vec())), 1..4);
    let settings =
        ProptestConfig { cases: 1_500, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() };
    let loaded = std::cell::Cell::new(0);
    let outcome = TestRunner::new(settings).run(&edits, |edits| {
        let mut text = SHOP.to_owned();
        for (place, cut, piece) in edits {
            let start = text.floor_char_boundary(place.index(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + cut), piece);
        }
        match parse(&text) {
            Ok(config) => {
                loaded.update(|count| count + 1);
                let labels = config.rules().iter().map(|rule| rule.label.name);
                prop_assert!(labels.into_iter().all(|label| label.contains('.')));
                prop_assert_eq!(limit(&config, "plan=gold,user=ann,no such key=1"), "none");
            }
            Err(mistake) => {
                prop_assert!(!mistake.message.is_empty());
                prop_assert!(mistake.at.is_some() || text.contains("---"), "{} has no place", mistake.message);
            }
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(loaded.get() > 20, "too few edits left a valid file: {}", loaded.get());
}
