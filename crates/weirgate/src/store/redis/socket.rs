//! A socket that never blocks, and that any tokio runtime can wait for.
//!
//! A tokio socket belongs to one runtime. So reads and writes go straight to the operating system, from any thread, and
//! only a duplicate of the socket is registered with the runtime that is waiting.

#[cfg(unix)]
use std::os::unix::net::UnixStream;
use std::{
    io::{self, ErrorKind, Read, Write},
    net::TcpStream,
    task::{Context, Poll, Waker},
};

use tokio::{
    io::Interest,
    runtime::{self, Handle},
    task::JoinSet,
};

use super::url::Address;

pub(super) struct Socket {
    raw: Raw,
    registration: Option<(runtime::Id, Registered)>,
    /// Whether the last write found no room. Only then is room watched for: Windows reports it whenever it is asked, so
    /// an idle socket would wake its watcher without end.
    is_full: bool,
    /// The task that last watched, which has to watch again when the socket fills.
    watcher: Waker,
}

enum Raw {
    Tcp(TcpStream),
    #[cfg(unix)]
    Unix(UnixStream),
}

enum Registered {
    Tcp(tokio::net::TcpStream),
    #[cfg(unix)]
    Unix(tokio::net::UnixStream),
}

/// Evaluates the same expression for either kind of socket.
macro_rules! either {
    ($kind:ident, $value:expr, $socket:ident => $work:expr) => {
        match $value {
            $kind::Tcp($socket) => $work,
            #[cfg(unix)]
            $kind::Unix($socket) => $work,
        }
    };
}

impl Socket {
    pub async fn connect(address: &Address) -> io::Result<Self> {
        let raw = match address {
            Address::Tcp(host, port) => {
                let socket = connect_to_any_address(host, *port).await?;
                socket.set_nodelay(true)?;
                Raw::Tcp(socket.into_std()?)
            }
            #[cfg(unix)]
            Address::Unix(path) => Raw::Unix(tokio::net::UnixStream::connect(path).await?.into_std()?),
            #[cfg(not(unix))]
            Address::Unix(_) => return Err(ErrorKind::Unsupported.into()),
        };
        Ok(Self { raw, registration: None, is_full: false, watcher: Waker::noop().clone() })
    }

    /// Has the current runtime, and no other, wake this task when the socket next becomes readable, or has room for a
    /// write that found none. Returns whether it has done so since the last call.
    ///
    /// # Panics
    ///
    /// Outside a runtime, or in one that was built without I/O.
    pub fn watch(&mut self, task: &mut Context<'_>) -> io::Result<bool> {
        let runtime = Handle::current().id();
        let registered = match &mut self.registration {
            Some((owner, registered)) if *owner == runtime => registered,
            other => &other.insert((runtime, self.raw.register()?)).1,
        };
        self.watcher.clone_from(task.waker());
        let mut was_ready = false;
        for interest in std::iter::once(Interest::READABLE).chain(self.is_full.then_some(Interest::WRITABLE)) {
            if registered.poll_ready(interest, task)?.is_ready() {
                was_ready = true;
                registered.clear(interest);
                // Only a poll that finds the socket not ready keeps the waker.
                if registered.poll_ready(interest, task)?.is_ready() {
                    task.waker().wake_by_ref();
                }
            }
        }
        Ok(was_ready)
    }
}

/// Tries all of a host's addresses at once, since one that drops packets would otherwise hide the rest.
async fn connect_to_any_address(host: &str, port: u16) -> io::Result<tokio::net::TcpStream> {
    let addresses = tokio::net::lookup_host((host, port)).await?;
    let mut attempts: JoinSet<_> = addresses.map(tokio::net::TcpStream::connect).collect();
    let mut result = Err(ErrorKind::AddrNotAvailable.into());
    while result.is_err()
        && let Some(attempt) = attempts.join_next().await
    {
        result = attempt?;
    }
    result
}

impl Raw {
    fn register(&self) -> io::Result<Registered> {
        match self {
            Self::Tcp(socket) => tokio::net::TcpStream::from_std(socket.try_clone()?).map(Registered::Tcp),
            #[cfg(unix)]
            Self::Unix(socket) => tokio::net::UnixStream::from_std(socket.try_clone()?).map(Registered::Unix),
        }
    }
}

impl Registered {
    fn poll_ready(&self, interest: Interest, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(Self, self, socket => {
            if interest.is_readable() { socket.poll_read_ready(task) } else { socket.poll_write_ready(task) }
        })
    }

    fn clear(&self, interest: Interest) {
        let _: io::Result<()> =
            either!(Self, self, socket => socket.try_io(interest, || Err(ErrorKind::WouldBlock.into())));
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        either!(Raw, &mut self.raw, socket => socket.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = either!(Raw, &mut self.raw, socket => socket.write(bytes));
        let was_full = self.is_full;
        self.is_full = written.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        if self.is_full && !was_full {
            self.watcher.wake_by_ref();
        }
        written
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
