//! Child processes that end with their test.

use std::fs::{self, OpenOptions};
use std::net::TcpStream;
use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::NamedTempFile;

use crate::{Port, wait};

/// A running program, killed on drop. Its output is kept, and shown if the test fails.
///
/// Only the process itself is killed, so run servers in the foreground and without worker processes.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    /// Starts the program, with no standard input.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let log = NamedTempFile::new().expect("a log file");
        let output = || OpenOptions::new().append(true).open(log.path()).expect("the log file");
        match command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn() {
            Ok(child) => Self { name, child, log },
            Err(error) => panic!("cannot start {name}: {error}. scripts/test installs what the tests need."),
        }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).expect("the log file")).into_owned()
    }

    /// Waits for a whole line that holds `text`, and returns it.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) -> String {
        self.wait_for(&format!("{text:?} in the log"), |process| {
            let log = process.log();
            let line = log.split_inclusive('\n').find(|line| line.contains(text) && line.ends_with('\n'))?;
            Some(line.trim_end().to_owned())
        })
    }

    /// Waits until the program accepts connections on `port`.
    #[track_caller]
    pub fn wait_for_port(&mut self, port: &Port) {
        self.wait_for(&format!("port {port} to open"), |_| TcpStream::connect(port.address()).ok());
    }

    /// As [`crate::wait_for`], but fails at once if the program ends.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut probe: impl FnMut(&Self) -> Option<T>) -> T {
        let outcome = wait::wait_for(what, || {
            let ended = self.exit_status();
            probe(self).map(Ok).or(ended.map(Err))
        });
        match outcome {
            Ok(found) => found,
            Err(status) => panic!("{} ended ({status}) while the test waited for {what}", self.name),
        }
    }

    /// Sends a signal by name: `HUP`, `TERM`, `STOP`, `CONT`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        let sent = Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]).status();
        assert!(sent.is_ok_and(|status| status.success()), "cannot send {name} to {}", self.name);
    }

    /// How the program ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child's status")
    }

    /// Waits until the program ends by itself.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait::wait_for(&format!("{} to end", self.name), || self.exit_status())
    }

    /// Ends the program as `kill -9` does, and waits until it has gone.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("---- output of {} ----\n{}", self.name, self.log());
        }
    }
}
