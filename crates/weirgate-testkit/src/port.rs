//! Loopback ports for programs that cannot listen on port 0.

use std::fmt;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;

/// Below the kernel's ephemeral ports, so no outgoing connection can take one. So are the ports 10,000 higher, which
/// Redis Cluster adds for its bus.
const RANGE: Range<u16> = 12_000..22_000;

/// A loopback port that no other test, in this process or another, gets until this value is dropped.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: File,
}

impl Port {
    /// Finds a free port and locks it.
    pub fn reserve() -> Self {
        let locks = std::env::temp_dir().join("weirgate-test-ports");
        fs::create_dir_all(&locks).expect("a folder for port locks");
        // Starting apart keeps one process from reusing a port that another's child is still closing.
        let start = std::process::id() as usize * 61 % RANGE.len();
        let mut candidates = RANGE.cycle().skip(start).take(RANGE.len());
        let free = candidates.find_map(|number| {
            let lock = File::create(locks.join(number.to_string())).ok()?;
            lock.try_lock().ok()?;
            let probe = TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            stop_listening(probe);
            Some(Self { number, _lock: lock })
        });
        free.expect("a free loopback port")
    }

    /// The port alone.
    pub fn number(&self) -> u16 {
        self.number
    }

    /// The port on 127.0.0.1.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

/// Frees the port even if another thread's fork holds a copy of the descriptor.
fn stop_listening(listener: TcpListener) {
    #[cfg(unix)]
    let _ = std::net::TcpStream::from(std::os::fd::OwnedFd::from(listener)).shutdown(std::net::Shutdown::Both);
    #[cfg(not(unix))]
    drop(listener);
}

/// Shows the number alone.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
