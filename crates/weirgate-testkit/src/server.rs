//! The real `weirgate` binary.

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::process::Command;

use tempfile::TempDir;

use crate::Process;

/// A [`Command`] for the `weirgate` binary with these arguments. For the integration tests of `weirgate-server`.
#[macro_export]
macro_rules! weirgate {
    ($($argument:expr),* $(,)?) => {{
        let mut command = $crate::command(env!("CARGO_BIN_EXE_weirgate"));
        $(command.arg($argument);)*
        command
    }};
}

/// A command for `binary` that the developer's own `WEIRGATE_*` variables do not reach.
pub fn command(binary: &str) -> Command {
    let mut command = Command::new(binary);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("WEIRGATE_")) {
        command.env_remove(name);
    }
    command
}

/// A running `weirgate serve` or `weirgate proxy`: `Server::start(weirgate!("serve", "--limit", "5/minute"))`.
#[derive(Debug)]
pub struct Server {
    process: Process,
    _state: TempDir,
}

impl Server {
    /// Starts the server and waits until it is ready. Unless the command says otherwise, it gets free ports, two
    /// workers and a state folder of its own, and sends nothing to StatsD.
    #[track_caller]
    pub fn start(mut command: Command) -> Self {
        let state = TempDir::new().expect("a state folder");
        let defaults = [
            ("WEIRGATE_LISTEN", "127.0.0.1:0".as_ref()),
            ("WEIRGATE_ADMIN_LISTEN", "127.0.0.1:0".as_ref()),
            ("WEIRGATE_WORKERS", "2".as_ref()),
            ("USE_STATSD", "false".as_ref()),
            ("STATE_DIRECTORY", state.path().as_os_str()),
        ];
        for (name, value) in defaults {
            if !command.get_envs().any(|(set, value)| set == name && value.is_some()) {
                command.env(name, value);
            }
        }
        let mut process = Process::spawn(&mut command);
        process.wait_for_log("Weirgate is ready");
        Self { process, _state: state }
    }

    /// The TCP address that the log gives for a listener, such as `main` or `admin`.
    #[track_caller]
    pub fn listener(&self, name: &str) -> SocketAddr {
        let (log, marker) = (self.log(), format!("{name} listener on "));
        let address = log.split_once(&marker).and_then(|(_, rest)| rest.split([' ', '"', '\n']).next()?.parse().ok());
        address.unwrap_or_else(|| panic!("the log names no TCP address for the {name} listener"))
    }

    /// Where `--listen` is.
    #[track_caller]
    pub fn address(&self) -> SocketAddr {
        self.listener("main")
    }

    /// The URL of `path` on `--listen`.
    #[track_caller]
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    /// The URL of `path` on `--admin-listen`.
    #[track_caller]
    pub fn admin_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.listener("admin"))
    }
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
