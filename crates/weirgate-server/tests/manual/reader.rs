//! Types the manual's commands into a shell, in an empty folder and on ports of its own.

use std::collections::HashMap;
use std::env;
use std::path::Path;
use std::process::Command;

use regex_lite::Regex;
use tempfile::TempDir;
use weirgate_testkit::manual::Typed;
use weirgate_testkit::{Port, Process, command};

/// The ports that the pages use. The tests put free ones in their place.
const PORTS: [&str; 6] = ["3000", "6379", "8080", "8081", "9090", "9091"];

pub struct Reader {
    pub servers: HashMap<String, Process>,
    ports: HashMap<&'static str, Port>,
    pub folder: TempDir,
}

impl Reader {
    pub fn new() -> Self {
        let ports = PORTS.map(|port| (port, Port::reserve())).into();
        Self { servers: HashMap::new(), ports, folder: TempDir::new().unwrap() }
    }

    pub fn with_free_ports(&self, text: &str) -> String {
        let pieces = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let pieces = pieces.map(|piece| str::from_utf8(piece).unwrap());
        pieces.map(|piece| self.ports.get(piece).map_or(piece.into(), Port::to_string)).collect()
    }

    /// Variables and functions last from one line to the next, in the file `.variables`.
    fn shell(&self, line: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_weirgate")).parent().unwrap();
        let script = format!(". ./.variables 2>/dev/null; trap '(export -p; declare -f) >.variables' EXIT\n{line}");
        let mut shell = command("bash");
        shell.args(["-a", "-o", "pipefail", "-c", &self.with_free_ports(&script)]).current_dir(&self.folder);
        shell.env_clear().env("PATH", format!("{}:{}", binaries.display(), env::var("PATH").unwrap()));
        shell.env("WEIRGATE_LISTEN", self.ports["8080"].address().to_string());
        shell.env("WEIRGATE_ADMIN_LISTEN", self.ports["9090"].address().to_string());
        shell.env("STATE_DIRECTORY", self.folder.path().join("state")).env("USE_STATSD", "false");
        shell.env("HOME", env::var_os("HOME").unwrap_or_default());
        shell
    }

    /// Starts a server in place of any that has its port, and waits for it.
    pub fn start(&mut self, port: &str, line: &str) {
        if let Some(mut old) = self.servers.remove(port) {
            old.signal("INT");
            assert!(old.wait_for_exit().success(), "{}", old.log());
        }
        let mut server = Process::spawn(&mut self.shell(&format!("exec {line}")));
        server.wait_for_port(&self.ports[port]);
        if line.starts_with("weirgate") && !line.contains("2>") {
            server.wait_for_log("Weirgate is ready");
        }
        self.servers.insert(port.into(), server);
    }

    /// Runs a command, and returns what it printed. It must fail if, and only if, the page shows an error.
    pub fn run(&self, place: &str, typed: &Typed) -> String {
        // Without a terminal, curl would add a table of its progress.
        let line = format!("curl() {{ command curl --no-progress-meter \"$@\"; }}; exec 2>&1; {}", typed.command);
        let output = self.shell(&line).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        let fails = typed.output.lines().any(|line| line.starts_with("error: "));
        assert!(output.status.success() != fails, "{place}: `{}` printed:\n{printed}", typed.command);
        printed.into()
    }

    /// Runs a command, and compares what it prints, less what matches `varying`. A line of `...` stands for any lines.
    pub fn check(&self, place: &str, typed: &Typed, varying: Option<&str>) {
        let (printed, shown) = (self.run(place, typed), self.with_free_ports(&typed.output));
        let is_as_shown = fits(&comparable(&shown, varying), &comparable(&printed, varying));
        assert!(is_as_shown, "{place}: `{}` printed:\n{printed}", typed.command);
    }
}

fn comparable(text: &str, varying: Option<&str>) -> Vec<String> {
    let Some(pattern) = varying else { return text.lines().map(|line| line.trim_end().into()).collect() };
    let steady = Regex::new(pattern).unwrap().replace_all(text, "");
    steady.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn fits(shown: &[String], printed: &[String]) -> bool {
    match shown.split_first() {
        None => printed.is_empty(),
        Some((line, rest)) if line == "..." => (0..=printed.len()).any(|skipped| fits(rest, &printed[skipped..])),
        Some((line, rest)) => printed.first() == Some(line) && fits(rest, &printed[1..]),
    }
}
