//! Addresses to listen on, and the sockets bound to them.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, fs, io};

use socket2::{Domain, SockAddr, TcpKeepalive, Type};
use weirgate::Peer;

use crate::net::socket::Socket;

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Address {
    /// Whether only this host can connect.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => address.ip().to_canonical().is_loopback(),
            Self::Unix(_) => true,
        }
    }

    pub(super) fn bind(&self) -> io::Result<Bound> {
        let (socket, address) = match self {
            Self::Tcp(address) => bind_tcp(*address)?,
            Self::Unix(path) => (bind_unix(path)?, self.clone()),
        };
        let file = if let Self::Unix(path) = self { Some(SocketFile(path.clone())) } else { None };
        socket.listen(4096)?;
        socket.set_nonblocking(true)?;
        Ok(Bound { socket, address, file })
    }
}

fn bind_tcp(address: SocketAddr) -> io::Result<(socket2::Socket, Address)> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Windows this option would let two servers share the port.
    socket.set_reuse_address(cfg!(unix))?;
    // Elsewhere, `[::]` takes IPv4 connections without being asked.
    if cfg!(windows) && address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Accepted connections inherit these two.
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
    socket.bind(&address.into())?;
    let bound = socket.local_addr()?.as_socket().unwrap_or(address);
    Ok((socket, Address::Tcp(bound)))
}

fn bind_unix(path: &Path) -> io::Result<socket2::Socket> {
    #[cfg(unix)]
    {
        use std::os::unix::{fs::FileTypeExt, net::UnixStream};
        let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
        // A killed server leaves its socket behind.
        if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            fs::remove_file(path)?;
        }
    }
    let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    Ok(socket)
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(path) = text.strip_prefix("unix:").filter(|path| !path.is_empty()) {
            if cfg!(windows) {
                return Err("Unix sockets are not supported on Windows: write 127.0.0.1:8080".into());
            }
            return Ok(Self::Unix(path.into()));
        }
        if let Ok(port) = text.parse() {
            return Ok(Self::Tcp((Ipv4Addr::LOCALHOST, port).into()));
        }
        if let Some(Ok(port)) = text.strip_prefix(':').map(str::parse) {
            return Ok(Self::Tcp((Ipv4Addr::UNSPECIFIED, port).into()));
        }
        let forms = "write 127.0.0.1:8080, [::]:8080, a port alone or unix:PATH";
        if text.contains('/') {
            return Err(forms.into());
        }
        let found = text.to_socket_addrs().map_err(|error| format!("{error}; {forms}"))?;
        found.min_by_key(SocketAddr::is_ipv6).map(Self::Tcp).ok_or_else(|| forms.into())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

/// Removes a Unix socket's file with the socket.
struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// A listening socket that is not yet registered with a runtime.
pub struct Bound {
    socket: socket2::Socket,
    address: Address,
    file: Option<SocketFile>,
}

impl Bound {
    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn into_listener(self) -> io::Result<Listener> {
        let kind = match self.address {
            Address::Tcp(_) => ListenerKind::Tcp(tokio::net::TcpListener::from_std(self.socket.into())?),
            #[cfg(unix)]
            Address::Unix(_) => ListenerKind::Unix(tokio::net::UnixListener::from_std(self.socket.into())?),
            #[cfg(not(unix))]
            Address::Unix(_) => return Err(io::ErrorKind::Unsupported.into()),
        };
        Ok(Listener { kind, _file: self.file })
    }
}

pub struct Listener {
    kind: ListenerKind,
    _file: Option<SocketFile>,
}

enum ListenerKind {
    Tcp(tokio::net::TcpListener),
    #[cfg(unix)]
    Unix(tokio::net::UnixListener),
}

impl Listener {
    pub async fn accept(&self) -> io::Result<Accepted> {
        Ok(match &self.kind {
            ListenerKind::Tcp(listener) => {
                let (stream, peer) = listener.accept().await?;
                Accepted::Tcp(stream.into_std()?, peer)
            }
            #[cfg(unix)]
            ListenerKind::Unix(listener) => Accepted::Unix(listener.accept().await?.0.into_std()?),
        })
    }
}

/// An accepted connection that is not registered with a runtime, so that any worker can take it.
pub enum Accepted {
    Tcp(std::net::TcpStream, SocketAddr),
    #[cfg(unix)]
    Unix(std::os::unix::net::UnixStream),
}

impl Accepted {
    /// Registers the socket with the current runtime.
    pub fn register(self) -> io::Result<(Socket, Peer)> {
        Ok(match self {
            Self::Tcp(stream, peer) => {
                (Box::new(tokio::net::TcpStream::from_std(stream)?), Peer::Ip(peer.ip().to_canonical()))
            }
            #[cfg(unix)]
            Self::Unix(stream) => (Box::new(tokio::net::UnixStream::from_std(stream)?), Peer::Unix),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        for (typed, meant, local) in [
            ("8080", "127.0.0.1:8080", true),
            (":8080", "0.0.0.0:8080", false),
            ("localhost:80", "127.0.0.1:80", true),
            ("[::1]:80", "[::1]:80", true),
            ("[::]:80", "[::]:80", false),
            ("unix:run/weirgate.sock", "unix:run/weirgate.sock", true),
        ] {
            let address: Address = typed.parse().unwrap();
            assert_eq!((address.to_string().as_str(), address.is_local()), (meant, local));
        }
    }

    #[test]
    fn a_bad_address_is_told_the_forms() {
        for typed in ["", "127.0.0.1", "127.0.0.1:70000", "http://127.0.0.1:80", "unix:"] {
            assert!(typed.parse::<Address>().unwrap_err().contains("127.0.0.1:8080"), "{typed}");
        }
    }
}
