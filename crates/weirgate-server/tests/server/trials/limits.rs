//! Input past each stated limit, and input ten times the usual size.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;
use weirgate_testkit::{Process, WAIT_LIMIT, command, trial::sized};

use super::{MB, peak_bytes};
use crate::support::*;
use crate::upstream::{App, ScriptedUpstream};

fn quick() -> Duration {
    sized(Duration::from_secs(5), WAIT_LIMIT)
}

/// Runs a command in `folder` with 512 MB and 30 s of CPU. Returns its exit code, its output and its time.
fn capped(folder: &Path, arguments: &str) -> (Option<i32>, String, Duration) {
    let mut shell = command("sh");
    shell.args(["-c", r#"ulimit -d 500000 && ulimit -t 30 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_weirgate")]);
    let start = Instant::now();
    let mut process = Process::spawn(shell.args(arguments.split(' ')).current_dir(folder));
    (process.wait_for_exit().code(), process.log(), start.elapsed())
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

fn rules(count: usize) -> String {
    "rules:\n".to_owned() + &lines(count, |n| format!("- {{name: r{n}, match: {{path: /a/{n}/**}}, limit: 5/s}}"))
}

#[test]
#[ignore = "a trial: run scripts/trials"]
fn trial_files_past_each_limit_are_refused_quickly() {
    let folder = TempDir::new().unwrap();
    let aliases = lines(30, |n| format!("- &a{} {{path: [*a{n}, *a{n}, *a{n}]}}", n + 1));
    let mut longest = Duration::ZERO;
    let mut refused = |arguments: &str, content: &[u8], cause: &str| {
        fs::write(folder.path().join("file"), content).unwrap();
        let (code, output, time) = capped(folder.path(), arguments);
        let shown = &output[..output.floor_char_boundary(500)];
        assert!(code == Some(1) && output.contains(cause) && time < quick(), "{cause}: {code:?} in {time:?}: {shown}");
        assert!(output.len() < 2_000, "{cause}: {} bytes of output: {shown}", output.len());
        longest = longest.max(time);
    };

    refused("validate --policy /dev/zero", b"", "4 MiB");
    for (policy, cause) in [
        ("#".repeat((4 << 20) + 1), "4 MiB"),
        (rules(10_001), "10000"),
        (format!("exempt: {}", "[".repeat(1_000_000)), "file:1"),
        (format!("exempt:\n- &a0 {{path: /}}\n{aliases}"), "file:"),
        (format!("rules: [{{name: {}, limit: 5/s}}]", "n".repeat(1_000_000)), "200"),
        (format!("rules: [{{match: {{path: {}}}, limit: 5/s}}]", "/a".repeat(500_000)), "64"),
        (format!("rules: [{{limit: {}/s}}]", "9".repeat(1_000_000)), "file:1"),
        ("rules: [{limit: 1000000000000001/s}]".into(), "10^15"),
        ("rules: [{limit: 5/4000d}]".into(), "10 years"),
        ("identity: {api_keys: /dev/zero}\nrules: [{limit: 5/s}]".into(), "64 MiB"),
        ("block: [{ip: 'file:/dev/zero'}]\nrules: [{limit: 5/s}]".into(), "64 MiB"),
    ] {
        refused("validate --policy file", policy.as_bytes(), cause);
    }

    // One line of 1 GB, twice the cap on memory.
    let mut member = GzEncoder::new(Vec::new(), Compression::fast());
    member.write_all(&vec![b'x'; 10 * MB as usize]).unwrap();
    refused("replay file", &member.finish().unwrap().repeat(sized(100, 1)), "1 MiB");
    refused("replay file", json!({"time": 1, "user": "a".repeat(40_000)}).to_string().as_bytes(), "32 KiB");
    refused("replay file", format!(r#"{{"time": 1, "a": {}"#, r#"{"a":"#.repeat(200_000)).as_bytes(), "bad JSON");
    println!("the slowest refusal took {longest:.0?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a trial: run scripts/trials"]
async fn trial_requests_past_each_limit_are_refused_quickly() {
    let server = serve("rules: [{limit: 100/10000h}]", &[]);
    let with_body = |path: &str, body: String| {
        format!("POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{body}", body.len())
    };
    let check = |body: Value| with_body("/v1/check", body.to_string());
    let head = |rest: String| format!("POST /v1/check HTTP/1.1\r\nHost: a\r\n{rest}");
    let chunks = format!("10000\r\n{}\r\n", " ".repeat(0x10000)).repeat(1_000);
    let requests = [
        (head("Content-Length: 1000000000000\r\n\r\n".into()), 413),
        (head(format!("Transfer-Encoding: chunked\r\n\r\n{chunks}")), 413),
        (with_body("/v1/check", " ".repeat((256 << 10) + 1)), 413),
        (with_body("/v1/batch", " ".repeat((4 << 20) + 1)), 413),
        (with_body("/v1/batch", format!("[{}{{}}]", "{},".repeat(1_000_000))), 400),
        (with_body("/v1/check", r#"{"a":"#.repeat(50_000)), 400),
        (with_body("/v1/settle", r#"{"a":"#.repeat(50_000)), 400),
        (check((0..10_000).map(|n| (format!("a{n}"), json!(1))).collect::<Map<_, _>>().into()), 400),
        (check(json!({"n".repeat(257): 1})), 400),
        (check(json!({"user": "a".repeat((16 << 10) + 1)})), 400),
        (head(format!("X-Pad: {}\r\n\r\n", "a".repeat(10 * MB as usize))), 431),
        (head("X-Pad: a\r\n".repeat(101) + "\r\n"), 431),
    ];
    let mut longest = Duration::ZERO;
    for (request, status) in requests.iter().cycle().take(sized(10, 1) * requests.len()) {
        let start = Instant::now();
        assert_eq!(read_status(&mut send(&server, request).await).await, *status, "{}", &request[..70]);
        longest = longest.max(start.elapsed());
    }
    assert_eq!(post(&server, "/v1/check", "{}").await.1["limits"][0]["remaining"], 99);

    let upstream = ScriptedUpstream::start().await;
    let front = proxy(&upstream.url, HIGH_LIMIT, &[]);
    let mut client = send(&front, "GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    let endless = format!("HTTP/1.1 200 OK\r\nX-Pad: {}", "a".repeat(100 * MB as usize));
    assert!(upstream.next_request().await.write_all(endless.as_bytes()).await.is_err());
    assert_eq!(read_status(&mut client).await, 502);

    let peak = peak_bytes(&server).max(peak_bytes(&front));
    println!("the slowest refusal took {longest:.0?}; {} MB at most", peak / MB);
    assert!(longest < quick() && peak < 100 * MB);
}

/// Compares the best of five times for a job of `usual` size and for one ten times that.
async fn expect_even_growth(name: &str, usual: usize, mut time: impl AsyncFnMut(usize) -> Duration) {
    let mut best = [Duration::MAX; 2];
    for _ in 0..5 {
        best = [best[0].min(time(usual).await), best[1].min(time(10 * usual).await)];
    }
    println!("{name}: {usual} in {:.1?}, ten times as many in {:.1?}", best[0], best[1]);
    // Work that grew with the square of the job would take 100 times as long.
    assert!(best[1] < 40 * best[0], "{name}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a trial: run scripts/trials"]
async fn trial_time_grows_in_step_with_the_job() {
    let folder = TempDir::new().unwrap();
    let address = |n: usize| std::net::Ipv4Addr::from_bits(0x0a00_0000 + 2 * n as u32);
    let run = |arguments: &str, policy: &str, content: String| {
        fs::write(folder.path().join("policy"), format!("{policy}\n{HIGH_LIMIT}")).unwrap();
        fs::write(folder.path().join("file"), content).unwrap();
        let (code, output, time) = capped(folder.path(), arguments);
        assert_eq!(code, Some(0), "{output}");
        time
    };
    expect_even_growth("rules", 1_000, async |count| run("validate --policy file", "", rules(count))).await;
    expect_even_growth("API keys", 10_000, async |count| {
        let keys = lines(count, |n| format!("- {{sha256: '{n:064x}', user: u{n}}}"));
        run("validate --policy policy", "identity: {api_keys: file}", keys)
    })
    .await;
    expect_even_growth("blocked addresses", 100_000, async |count| {
        run("validate --policy policy", "block: [{ip: 'file:file'}]", lines(count, |n| address(n).to_string()))
    })
    .await;
    expect_even_growth("replayed clients, out of order", 100_000, async |count| {
        let line = |n| format!(r#"{{"time": {}, "ip": "{}"}}"#, 1000 + n / 1000 - n % 100, address(n));
        run("replay --policy policy file", "", lines(count, line))
    })
    .await;

    let (server, app, client) = (serve(HIGH_LIMIT, &[]), App::start().await, http1());
    let policy = "{trusted_proxies: [127.0.0.1, 10.0.0.0/8], rules: [{match: {path: /a/**}, limit: 1000000/s}]}";
    let front = proxy(&app.url, policy, &[]);
    let fetch = async |request: reqwest::RequestBuilder| {
        let start = Instant::now();
        request.send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
        start.elapsed()
    };
    expect_even_growth("requests in a batch", 1_000, async |count| {
        let batch: Vec<_> = (0..count).map(|user| json!({"user": user})).collect();
        fetch(client.post(server.url("/v1/batch")).json(&batch)).await
    })
    .await;
    expect_even_growth("segments in a path", 600, async |count| {
        fetch(client.get(front.url(&"/a/%62/..;".repeat(count)))).await
    })
    .await;
    expect_even_growth("forwarded addresses", 500, async |count| {
        fetch(client.get(front.url("/a")).header("x-forwarded-for", vec!["10.0.0.1"; count].join(", "))).await
    })
    .await;
}
