//! Policies as people write them: read as meant, or refused with the place, the cause and the fix.

use proptest::{prelude::*, test_runner::RngSeed};
use weirgate::Policy;

use crate::support::Harness;

fn error(text: &str) -> String {
    Policy::parse_with(text, |_| None).map(drop).expect_err(text).to_string()
}

#[test]
fn a_mistake_in_a_rule_names_its_line_and_the_fix() {
    for (settings, cause) in [
        ("limt: 1/s", "did you mean `limit`"),
        ("limit: 100", "such as 100/minute"),
        ("limit: 1/s, key: usr", "did you mean `user`"),
        ("limit: 1/s, key: org", "list it in `attributes:`"),
        ("limit: 1/s, match: {headers.x-a: b}", "`header.x-a`"),
        ("limit: 1/s, key: path.id", "needs a {id}"),
        ("limit: 1/s, match: {path: login}", "must start with /"),
        ("limit: 1/s, match: {path: /a/*}", "final /**"),
        ("limit: 1/s, match: {path: '/users/:id'}", "write {name}"),
        ("limit: 1/s, match: {ip: 10.0.0.0/33}", "CIDR"),
        ("limit: 1/s, match: {method: 'GET, POST'}", "as a list"),
        ("limit: 1/s, match: {method: ＰＯＳＴ}", "ASCII letters"),
        ("limit: 1/s, match: {method: psot}", "did you mean `POST`"),
        ("limit: 1/s, match: {method: }", "has no value"),
        ("limit: 1/s, algorithm: sliding_logs", "did you mean `sliding_log`"),
        ("limit: [1/m, 2/60s]", "same window"),
        ("limit: [1/s, 9/m], burst: 5", "several rates"),
        ("limit: [1/s, 9/m], algorithm: leaky_bucket", "one rate"),
        ("limit: 1/s, burst: 0", "at least 1"),
        ("limit: 1/s, queue: 5", "leaky_bucket"),
        ("limit: 1/s, tiers: {gold: 3}", "write 3x"),
        ("limit: 1/s, load: {0.5: 0.5x}", "such as 50%"),
        ("limit: 1/s, anchor: user", "calendar quota"),
        ("limit: 1/s, count: sometimes", "not an outcome"),
        ("limit: 1/s, algorithm: sliding_log, lease: true", "`lease` is for"),
        ("limit: 1/s, sync: true", "such as 250ms"),
        ("limit: 1/s, sync: 5m", "from 1ms to 60s"),
        ("concurrency: 5, sync: 250ms", "`sync` is not for"),
        ("limit: 1 MB/s", "response_bytes"),
        ("limit: 9/s, classes: [{name: a, match: {tier: a}, limit: 5/s}, {name: b, limit: 5/s}]", "add up to more"),
        ("limit: ${RATE}", "RATE is not set"),
        ("key: ip", "needs a `limit`"),
    ] {
        let error = error(&format!("rules:\n  - {{name: fine, limit: 1/s}}\n  - {{name: other, {settings}}}"));
        assert!(error.contains("line 3") && error.contains(cause), "{settings}: {error}");
    }
}

#[test]
fn a_mistake_in_the_file_names_its_cause() {
    for (text, cause) in [
        ("", "no `rules:`"),
        ("# nothing yet", "no `rules:`"),
        ("- limit: 1/s", "`rules:`"),
        ("rules: {limit: 1/s}", "a list"),
        ("rules: [100/minute]", "`key: value`"),
        ("rule: []", "did you mean `rules`"),
        ("rules: [{name: a, limit: 1/s}, {name: A, limit: 2/s}]", "used twice"),
        ("rules: [{name: a, limit: 1/s}, {limit: 2/s}]", "needs a `name`"),
        ("rules:\n  - limit: 1/s\n    limit: 2/s", "line 3"),
        ("rules:\n\t- limit: 1/s", "tab"),
        ("rules: []\n---\nrules: []", "document"),
        ("{trusted_proxies: [0.0.0.0/0], rules: []}", "every"),
        ("{max_memory: 256, rules: []}", "256 MB"),
        ("{exempt: [{}], rules: []}", "every request"),
        ("{reputation: {refused: 1}, rules: []}", "`ban_at`"),
    ] {
        assert!(error(text).contains(cause), "{text}: {}", error(text));
    }
}

#[test]
fn a_policy_past_a_limit_is_refused() {
    let rules = |count: usize| {
        (0..count).fold("rules:\n".to_owned(), |text, index| text + &format!("- {{name: r{index}, limit: 1/s}}\n"))
    };
    let laughs = (1..12).fold("attributes: &a0 [x, x]\n".to_owned(), |text, level| {
        text + &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(","))
    });
    assert!(error(&rules(10_001)).contains("at most 10000 rules"));
    assert!(error(&" ".repeat(5 << 20)).contains("4 MiB"));
    assert!(!error(&laughs).is_empty() && !error(&format!("rules: {}", "[".repeat(100_000))).is_empty());
    assert_eq!(Policy::parse(&rules(10_000)).unwrap().rules().count(), 10_000);
}

#[test]
fn a_policy_reads_the_same_however_it_was_saved() {
    let clean = "rules:\n  - name: api\n    algorithm: sliding_log\n    match: {method: GET}\n    limit: 2/minute\n";
    for text in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "  \n\n"),
        format!("---\n{clean}...\n"),
        clean.replace("sliding_log", "Sliding-Log").replace("GET", "get").replace("2/minute", "2 per Minute"),
        r#"{"rules": [{"name": "api", "limit": "2/minute"}]}"#.into(),
    ] {
        assert_eq!(Harness::new(&text).admits(3, "method=GET"), 2, "{text:?}");
    }
}

#[test]
fn values_stay_the_text_that_was_written() {
    let variables = |name: &str| (name == "WHO").then(|| "a, b: {c} #".to_owned());
    let text = "rules: [{match: {user: [${WHO}, 1.10, 007, no, true]}, limit: ${RATE:-9}/s}]";
    let harness = Harness::of(Policy::parse_with(text, variables).unwrap());
    for (user, matches) in
        [("a, b: {c} #", 1), ("1.10", 1), ("007", 1), ("no", 1), ("true", 1), ("a", 0), ("1.1", 0), ("7", 0)]
    {
        assert_eq!(
            harness.limiter.check(&weirgate::Request::new().with("user", user)).wait().unwrap().limits.len(),
            matches,
            "{user}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_edit_makes_the_reader_panic(at in 0..330usize, cut in 0..12usize, inserted in r#"(\$\{|[\[\]{}:,'"&*|>#\n\t -]|[0-9]{1,20}|x|é|\u{e000}){0,4}"#) {
        let text = "attributes: [org]\nreputation: {ban_at: 5, tighten: {2: 0.5x}}\nrules:\n- name: a\n  match: {path: '/a/{id}/**'}\n  \
            limit: [10/s, 5000/month]\n  tiers: {gold: 3x, bulk: 99/s}\n  degrade: 5\n  load: {50%: 0.5x}\n- name: b\n  key: [org, ip]\n  \
            limit: 10/s\n  burst: 20\n  concurrency: 2\n  classes: [{name: c, limit: 5/s, ceiling: 9/s}]\n#";
        let at = at.min(text.len());
        let edited = format!("{}{inserted}{}", &text[..at], &text[(at + cut).min(text.len())..]);
        match Policy::parse_with(&edited, |_| Some("1".into())) {
            Ok(policy) => prop_assert!(Harness::of(policy).admits(3, "path=/a/1 tier=bulk user=ann") <= 3),
            Err(error) => prop_assert!(!error.message().is_empty()),
        }
    }
}
