//! Where the upstream is, and how to connect to it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, bail, ensure};
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Uri};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::socket::Socket;
use super::tls::read_roots;

/// The value of `--upstream`.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub scheme: Scheme,
    authority: Authority,
    socket: Option<PathBuf>,
}

impl Url {
    pub fn host_header(&self) -> HeaderValue {
        HeaderValue::from_str(self.authority.as_str()).expect("an authority is header text")
    }

    fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(if self.scheme == Scheme::HTTPS { 443 } else { 80 })
    }
}

impl FromStr for Url {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        const FORMS: &str = "write http://HOST:PORT, https://HOST:PORT or unix:PATH";
        if let Some(path) = text.strip_prefix("unix:").filter(|path| !path.is_empty()) {
            ensure!(cfg!(unix), "Unix sockets are not supported on Windows: write http://HOST:PORT");
            let authority = Authority::from_static("localhost");
            return Ok(Self { scheme: Scheme::HTTP, authority, socket: Some(path.into()) });
        }
        let uri: Uri = text.parse().context(FORMS)?;
        let (Some(scheme), Some(authority)) = (uri.scheme().cloned(), uri.authority().cloned()) else { bail!(FORMS) };
        ensure!((scheme == Scheme::HTTP || scheme == Scheme::HTTPS) && !authority.host().is_empty(), FORMS);
        ensure!(uri.path() == "/" && uri.query().is_none(), "requests keep their own path, so give the upstream none");
        ensure!(!authority.as_str().contains('@'), "requests keep their own credentials, so give the upstream none");
        ensure!(authority.port().is_some() || authority == authority.host(), "the port must be a number up to 65535");
        Ok(Self { scheme, authority, socket: None })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.socket {
            Some(path) => write!(f, "unix:{}", path.display()),
            None => write!(f, "{}://{}", self.scheme, self.authority),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Protocol {
    Http1,
    Http2,
}

#[derive(Clone)]
pub struct Upstream {
    pub url: Url,
    /// The name to verify, and a connector for each `Protocol`.
    tls: Option<(ServerName<'static>, [TlsConnector; 2])>,
    pub connect_timeout: Duration,
}

impl Upstream {
    pub fn new(url: Url, ca_file: Option<&Path>, connect_timeout: Duration) -> anyhow::Result<Self> {
        if url.scheme != Scheme::HTTPS {
            ensure!(ca_file.is_none(), "--upstream-ca needs an https:// upstream");
            return Ok(Self { url, tls: None, connect_timeout });
        }
        let name = ServerName::try_from(url.host().to_owned()).context("the upstream's host")?;
        let config = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots(ca_file)?)
            .with_no_client_auth();
        let connectors = ["http/1.1", "h2"].map(|protocol| {
            let mut config = config.clone();
            config.alpn_protocols = vec![protocol.into()];
            TlsConnector::from(Arc::new(config))
        });
        Ok(Self { url, tls: Some((name, connectors)), connect_timeout })
    }

    /// Every address that the host's name has. A Unix socket has none.
    pub async fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        if self.url.socket.is_some() {
            return Ok(Vec::new());
        }
        let mut addresses: Vec<_> = tokio::net::lookup_host((self.url.host(), self.url.port())).await?.collect();
        addresses.sort();
        addresses.dedup();
        Ok(addresses)
    }

    /// Connects to one of [`Self::addresses`], or by name.
    pub async fn connect(&self, address: Option<SocketAddr>, protocol: Protocol) -> io::Result<Socket> {
        let connecting = tokio::time::timeout(self.connect_timeout, self.open(address, protocol));
        // Boxed, so that the many requests that reuse a connection do not carry a TLS handshake's state.
        Box::pin(connecting).await.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))?
    }

    async fn open(&self, address: Option<SocketAddr>, protocol: Protocol) -> io::Result<Socket> {
        if let Some(_path) = &self.url.socket {
            #[cfg(unix)]
            return Ok(Box::new(tokio::net::UnixStream::connect(_path).await?));
            #[cfg(not(unix))]
            return Err(io::ErrorKind::Unsupported.into());
        }
        let stream = match address {
            Some(address) => TcpStream::connect(address).await?,
            None => TcpStream::connect((self.url.host(), self.url.port())).await?,
        };
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
        Ok(match &self.tls {
            Some((name, connectors)) => Box::new(connectors[protocol as usize].connect(name.clone(), stream).await?),
            None => Box::new(stream),
        })
    }
}

fn roots(ca_file: Option<&Path>) -> anyhow::Result<RootCertStore> {
    if let Some(file) = ca_file {
        return read_roots(file).context("--upstream-ca");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    ensure!(!roots.is_empty(), "this system trusts no certificates: install ca-certificates, or use --upstream-ca");
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_a_host_and_a_port() {
        for (text, host, port) in
            [("http://app", "app", 80), ("HTTPS://app/", "app", 443), ("http://[::1]:3000", "::1", 3000)]
        {
            let url: Url = text.parse().unwrap();
            assert_eq!((url.host(), url.port()), (host, port));
        }
    }

    #[test]
    fn a_url_that_would_be_partly_ignored_is_refused() {
        for (text, cause) in [
            ("localhost:3000", "write http://"),
            ("ftp://app", "write http://"),
            ("http://app/api", "own path"),
            ("http://app?a=1", "own path"),
            ("http://ann:secret@app", "own credentials"),
            ("http://app:99999", "65535"),
        ] {
            let error = text.parse::<Url>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
