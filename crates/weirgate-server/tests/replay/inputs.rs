//! Access logs as they come: compressed, split, piped and damaged.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::{Folder, combined, get, run};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Two requests an hour from one address, for the given hours.
fn hourly(hours: impl Iterator<Item = u64>) -> String {
    hours.map(|hour| get("192.0.2.1", hour * 3600).repeat(2)).collect()
}

#[test]
fn files_are_merged_by_time_in_whatever_order_they_are_named() {
    let folder = Folder::new()
        .with("even", hourly((0..10).step_by(2)))
        .with("odd", [gzip(&hourly([1, 3].into_iter())), gzip(&hourly([5, 7, 9].into_iter()))].concat())
        .with("new", hourly(20..22))
        .with("empty", "");
    let run = folder.pipe("--limit 1/minute --json new empty - odd even", &gzip(&hourly(10..12)));
    assert_eq!((run.totals(), run.json()["late"].as_u64()), ([28, 14, 14, 0], Some(0)));
    assert_eq!(run.stderr, "warning: empty is empty\n");
}

#[test]
fn there_may_be_more_files_than_descriptors() {
    let names: Vec<_> = (0..200).map(|number| format!("{number}.log")).collect();
    let folder =
        (0..).zip(&names).fold(Folder::new(), |folder, (minute, name)| folder.with(name, get("::1", minute * 60)));
    let mut command = weirgate_testkit::command("sh");
    command.args(["-c", r#"ulimit -n 32 && exec "$0" replay --json *.log"#, env!("CARGO_BIN_EXE_weirgate")]);
    command.current_dir(folder.0.path());
    assert_eq!(run(command, b"").totals(), [200, 200, 0, 0]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for clean in [get("192.0.2.1", 0).repeat(3), "{\"time\": 1, \"user\": \"ann\"}\n".repeat(3)] {
        let saved = [
            format!("\u{feff}{clean}"),
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace('\n', " \n\n\t\n  "),
            clean.trim_end().into(),
        ];
        for text in saved {
            assert_eq!(
                Folder::new().pipe("--limit 2/minute --json", text.as_bytes()).totals(),
                [3, 2, 1, 0],
                "{text:?}"
            );
        }
    }
}

#[test]
fn unreadable_lines_are_counted_and_the_first_is_shown() {
    let log = format!("\nnot a log line\n{}{}\n{}", get("::1", 0), "x".repeat(3 << 20), get("::1", 1));
    let folder = Folder::new().with("access.log", &log);
    for (run, name) in
        [(folder.replay("--json access.log"), "access.log"), (folder.pipe("--json", log.as_bytes()), "standard input")]
    {
        assert_eq!(run.totals(), [2, 2, 0, 2]);
        assert!(
            run.stderr.starts_with(&format!("warning: skipped 2 lines, first {name}:2: this is not JSON")),
            "{run:?}"
        );
        assert!(run.stderr.ends_with("\n  not a log line\n"), "{run:?}");
    }
}

#[test]
fn bad_input_is_an_error_that_names_the_place_and_the_cause() {
    let whole = gzip(&hourly(0..20));
    let folder = Folder::new()
        .with("good", get("::1", 0))
        .with("prose", "Dear reader\n")
        .with("long", "x".repeat((1 << 20) + 1))
        .with("costly", r#"{"time": 1, "cost": -1}"#)
        .with("empty", "\n")
        .with("cut.gz", &whole[..whole.len() - 20]);
    for (arguments, error) in [
        ("good prose", "prose has no readable line. prose:1: this is not JSON"),
        ("long", "long:1: the line is longer than 1 MiB"),
        ("costly", "costly:1: "),
        ("empty", "empty has no readable line"),
        ("good cut.gz", "cannot read cut.gz to its end"),
        ("good missing", "cannot read missing: No such file"),
        (".", ". is a folder"),
        ("- -", "only once"),
        ("--reorder soon good", "--reorder"),
        ("--suggest --share 5 good", "such as 1%"),
        ("--compare missing.yaml good", "missing.yaml"),
        ("--report good good", "must end in .html"),
        ("--report nowhere/report.html good", "cannot write nowhere/report.html"),
    ] {
        folder.replay(arguments).fails_with(error);
    }
}

#[test]
fn a_log_meets_the_policy_as_its_requests_would_have() {
    let policy = "
trusted_proxies: [10.0.0.0/8]
exempt: [{path: /healthz}]
block: [{ip: 203.0.113.0/24}]
rules:
  - {name: login, match: {method: POST, path: /login}, limit: 1/hour, count: failures}
  - {name: search, match: {path: /search}, key: query.q, limit: 1/hour}
  - {name: home, match: {path: /}, limit: 1/hour}";
    let forwarded = |peer, client| get(peer, 0).replace('\n', &format!(" \"{client}\"\n"));
    let from_one = |request, status| combined("192.0.2.1", 0, request, status);
    for (lines, verdicts) in [
        (vec![from_one("POST /login", 200), from_one("POST /login?a=1", 401), from_one("POST //LOGIN/", 200)], "++-"),
        (
            vec![
                from_one("GET /search?q=a", 200),
                from_one("GET /search?q=b", 200),
                from_one("GET /search?q=%61", 200),
            ],
            "++-",
        ),
        (vec![get("203.0.113.5", 0), from_one("GET /healthz", 200), from_one("GET /healthz", 200)], "-++"),
        (vec![forwarded("10.0.0.1", "192.0.2.7"), forwarded("10.0.0.1", "192.0.2.8"), get("192.0.2.7", 0)], "++-"),
        (vec![forwarded("192.0.2.1", "192.0.2.7"), forwarded("192.0.2.1", "192.0.2.8")], "+-"),
        (vec![get("2001:db8:0:1::1", 0), get("2001:db8:0:2::2", 0), get("2001:db8:1::1", 0)], "+-+"),
        (vec![get("a.example", 0), get("b.example", 0), get("a.example", 0)], "++-"),
    ] {
        let run = Folder::new()
            .with("policy.yaml", policy)
            .pipe("--policy policy.yaml --decisions", lines.concat().as_bytes());
        assert_eq!(run.verdicts(), verdicts, "{lines:?}");
    }
}

#[test]
fn a_rule_on_the_query_changes_nothing_for_the_other_rules() {
    let rules = "rules:
  - {name: login, match: {method: POST, path: /login}, key: ip, limit: 2/hour}
  - {name: root, match: {path: /}, limit: 1/hour}
";
    let targets = ["/login", "//LOGIN/?a", "/login#top", "http://a.example/login", "http://a.example", "*", "/a/../"];
    let lines = |client| targets.map(|target| combined(client, 0, &format!("POST {target}"), 200)).concat();
    let folder = Folder::new()
        .with("log", ["192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1", "a.example", "-"].map(lines).concat())
        .with("plain.yaml", format!("{rules}  - {{name: other, match: {{method: DELETE}}, limit: 1/hour}}"))
        .with("query.yaml", format!("{rules}  - {{name: other, match: {{query.absent: a}}, limit: 1/hour}}"));
    let [plain, query] =
        ["plain", "query"].map(|name| folder.replay(&format!("-p {name}.yaml --decisions --json log")));
    assert!(plain.verdicts().starts_with("++--"), "{plain:?}");
    assert_eq!(plain.output(), query.output());
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let folder = Folder::new().with("access.log", get("::1", 0).repeat(5000));
    let mut child =
        folder.command("--decisions access.log").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_gets_a_progress_bar() {
    let folder = Folder::new().with("access.log", get("::1", 0));
    let mut script = std::process::Command::new("script");
    script.args(["-qec", r#"stty cols 80 && "$PROGRAM" replay access.log"#, "/dev/null"]).current_dir(folder.0.path());
    script.env("PROGRAM", env!("CARGO_BIN_EXE_weirgate")).env("TERM", "xterm").env_remove("NO_COLOR");
    let run = run(script, b"");
    assert!(run.output().contains("Replaying") && run.output().contains("100% of"), "{run:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_log() {
    let mut child = Folder::new()
        .command("--json --reorder 1s")
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let (mut stdin, status) = (child.stdin.take().unwrap(), format!("/proc/{}/status", child.id()));
    let mut peak_kilobytes_after = |seconds: std::ops::Range<u64>| -> u64 {
        for second in seconds {
            stdin.write_all(get(&format!("192.0.2.{}", second % 250), second).repeat(100).as_bytes()).unwrap();
        }
        let status = std::fs::read_to_string(&status).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    let (early, late) = (peak_kilobytes_after(0..200), peak_kilobytes_after(200..1500));
    drop(stdin);
    assert!(child.wait().unwrap().success());
    assert!(late < early + 4096, "{early} kB grew to {late} kB");
}

#[test]
fn each_file_keeps_its_own_header_and_its_own_split_lines() {
    let line = get("192.0.2.3", 1);
    let (head, tail) = line.split_at(30);
    let folder = Folder::new()
        .with("a.csv", "ip,time\n192.0.2.1,2026-10-10 00:00:00\n192.0.2.1,2026-10-10 00:00:02\n")
        .with("b.log", gzip("#Fields: date time c-ip\n2026-10-10 00:00:01 192.0.2.2\n2026-10-10 00:00:03 192.0.2.1\n"))
        .with("c.log", format!("2026-10-10T00:00:01Z stdout P {head}\n2026-10-10T00:00:01Z stdout F {tail}2026-10-10T00:00:02Z stdout P {head}"));
    let run = folder.replay("--limit 1/minute --json a.csv b.log c.log");
    assert_eq!(run.totals(), [5, 3, 2, 1]);
    assert!(run.stderr.contains("c.log:3: the file ends before the last part"), "{run:?}");
}

#[test]
fn clients_that_count_as_one_are_explained() {
    let listed = ["192.0.2.1", "192.0.2.2"].map(|client| get(&format!("{client}, 10.0.0.1"), 0)).concat();
    let folder = Folder::new()
        .with("listed", listed)
        .with("unnamed", "{\"time\": 1, \"caller\": \"192.0.2.1\"}\n{\"time\": 1, \"caller\": \"192.0.2.2\"}")
        .with("trusting.yaml", "trusted_proxies: [10.0.0.1]\nrules: [{limit: 1/minute}]");
    for (arguments, clients, warning) in [
        ("listed", 1, Some("from 10.0.0.1, which is not in `trusted_proxies`")),
        ("--policy trusting.yaml listed", 2, None),
        ("unnamed", 1, Some("2 of 2 requests have no address or user")),
    ] {
        let summary = folder.replay(&format!("--json {arguments}")).json();
        let warnings = summary["warnings"].as_array().unwrap();
        assert_eq!((summary["clients"].as_u64(), warnings.len()), (Some(clients), warning.iter().len()), "{summary}");
        assert!(warning.is_none_or(|text| warnings[0].as_str().unwrap().contains(text)), "{summary}");
    }
}
