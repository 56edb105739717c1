//! A log for `weirgate replay`, after a line that gives its `--line-format` or is empty.

use std::{fs, sync::LazyLock};

use clap::Parser;
use tempfile::NamedTempFile;
use weirgate::Policy;
use weirgate_replay::ReplayArgs;

use crate::{
    input::Input,
    support::{files, policy, samples},
};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    policy(
        "{trusted_proxies: [10.0.0.0/8], slot_timeout: 3650d, rules: [
          {name: requests, limit: 2/minute, concurrency: 1, tiers: {pro: 2x}},
          {name: failures, match: {method: POST}, key: [host, path, header.user-agent], limit: 1/day, count: failures},
          {name: bytes, key: query.q, cost: response_bytes, limit: 1 MB/s}]}",
    )
});

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: ReplayArgs,
}

pub fn run(input: &[u8]) {
    let (mut input, log) = (Input(input), NamedTempFile::new().unwrap());
    let format = Some(input.line()).filter(|format| !format.is_empty()).map(|format| format!("--line-format={format}"));
    fs::write(&log, input.0).unwrap();
    let arguments = ["replay".into(), "--json".into(), log.path().display().to_string()];
    if let Ok(command) = Command::try_parse_from(arguments.into_iter().chain(format)) {
        let _ = weirgate_replay::run(&command.args, &POLICY, None);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let starts = files("examples/replay", "").into_iter().map(|log| log.split_inclusive('\n').take(4).collect());
    let others = [
        "time,ip,path,status\n1,192.0.2.1,\"/a\",200",
        "#Fields: date time c-ip cs-method cs-uri-stem sc-status time-taken\n2027-01-01\t00:00:00\t::1\tGET\t/\t200\t1",
    ];
    let logs = starts.chain(samples("crates/weirgate-replay/src/format/tests")).chain(others.map(String::from));
    let formatted = "$remote_addr [$time_iso8601] \"$request\" $status $request_time\n\
        ::1 [2027-01-01T00:00:00+00:00] \"GET /a HTTP/1.1\" 200 0.5";
    logs.map(|log| format!("\n{log}")).chain([formatted.into()]).map(Vec::from).collect()
}
