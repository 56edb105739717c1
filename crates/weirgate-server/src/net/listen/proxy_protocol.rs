//! The PROXY protocol: a header in which a TCP load balancer names the client, before the connection's own bytes.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use proxy_header::{Error, ParseConfig, ProxyHeader};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::{Instant, timeout};
use tracing::warn;
use weirgate::{Limiter, Peer, TrustedProxies};

use super::client::Client;
use crate::net::socket::Socket;

/// The protocol asks for at least 3 s, to cover a TCP retransmission.
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HEADER_BYTES: usize = 16 << 10;
/// Enough for nearly any header. Once it is empty, larger reads pass it by.
const BUFFER_BYTES: usize = 256;
const V1_SIGNATURE: &[u8] = b"PROXY ";
const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Why a connection is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
enum Fault {
    #[error("it did not start with a PROXY protocol header, which --proxy-protocol requires")]
    Missing,
    #[error("its PROXY protocol header did not arrive in time")]
    Slow,
    #[error("its PROXY protocol header is over the limit of {MAX_HEADER_BYTES} bytes")]
    Oversized,
    #[error("its PROXY protocol header is malformed")]
    Malformed,
    #[error("it ended in the middle of its PROXY protocol header")]
    Truncated,
    #[error("it may not send a PROXY protocol header; if it is your load balancer, add it to `trusted_proxies`")]
    Untrusted,
    /// As a health check of the port does. It is not logged.
    #[error("it ended without sending anything")]
    Empty,
}

/// Requires the header of each connection on a listener.
#[derive(Clone)]
pub struct ProxyProtocol {
    limiter: Limiter,
    /// Who may send a header while the policy trusts no proxy.
    default_senders: TrustedProxies,
    last_logged: Arc<Mutex<HashMap<Fault, Instant>>>,
}

impl ProxyProtocol {
    pub fn new(limiter: Limiter) -> Self {
        Self { limiter, default_senders: TrustedProxies::internal(), last_logged: Arc::default() }
    }

    /// Reads the header, and makes the address in it the client's peer. `None` if the connection must close.
    pub(super) async fn accept(&self, io: Socket, client: &Client) -> Option<Socket> {
        let (mut io, sender) = (BufReader::with_capacity(BUFFER_BYTES, io), client.peer());
        let named = timeout(HEADER_TIMEOUT.min(client.timeout()), read_header(&mut io)).await;
        let peer = named.unwrap_or(Err(Fault::Slow)).and_then(|named| match named {
            // A balancer that also keeps the client's address on its packets claims nothing by repeating it.
            Some(peer) if peer != sender && !self.trusts(sender) => Err(Fault::Untrusted),
            named => Ok(named.unwrap_or(sender)),
        });
        client.peer.set(peer.inspect_err(|fault| self.log(*fault, sender)).ok()?);
        Some(Box::new(io))
    }

    fn trusts(&self, sender: Peer) -> bool {
        let policy = self.limiter.policy();
        let listed = policy.trusted_proxies();
        if listed.is_empty() { &self.default_senders } else { listed }.trusts_peer(sender)
    }

    fn log(&self, fault: Fault, sender: Peer) {
        let mut last_logged = self.last_logged.lock();
        if fault == Fault::Empty || last_logged.get(&fault).is_some_and(|last| last.elapsed() < LOG_INTERVAL) {
            return;
        }
        last_logged.insert(fault, Instant::now());
        drop(last_logged);
        let sender = if let Peer::Ip(address) = sender { address.to_string() } else { "a Unix socket".into() };
        warn!("closed a connection from {sender}: {fault}");
    }
}

/// Consumes the header and no more. One that names no client, such as a health check's, gives `None`.
async fn read_header(io: &mut BufReader<Socket>) -> Result<Option<Peer>, Fault> {
    let mut received = Vec::new();
    loop {
        let earlier = received.len();
        match io.fill_buf().await {
            Ok([]) | Err(_) => return Err(if earlier == 0 { Fault::Empty } else { Fault::Truncated }),
            Ok(bytes) => received.extend_from_slice(bytes),
        }
        let may_start_with = |signature: &[u8]| signature.iter().zip(&received).all(|(wanted, byte)| wanted == byte);
        if !may_start_with(V1_SIGNATURE) && !may_start_with(V2_SIGNATURE) {
            return Err(Fault::Missing);
        }
        if v2_length(&received).is_some_and(|length| length > MAX_HEADER_BYTES) {
            return Err(Fault::Oversized);
        }
        match ProxyHeader::parse(&received, ParseConfig { include_tlvs: false, ..ParseConfig::default() }) {
            Ok((header, length)) => {
                io.consume(length - earlier);
                return Ok(header.proxied_address().map(|named| Peer::Ip(named.source.ip().to_canonical())));
            }
            Err(Error::BufferTooShort) => io.consume(received.len() - earlier),
            Err(_) => return Err(Fault::Malformed),
        }
    }
}

/// The length that a binary header gives for itself.
fn v2_length(received: &[u8]) -> Option<usize> {
    let [_command, _family, high, low] = *received.strip_prefix(V2_SIGNATURE)?.first_chunk()?;
    Some(V2_SIGNATURE.len() + 4 + usize::from(u16::from_be_bytes([high, low])))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    fn v2(command: u8, family: u8, rest: &[u8]) -> Vec<u8> {
        [V2_SIGNATURE, &[command, family], &(rest.len() as u16).to_be_bytes(), rest].concat()
    }

    #[tokio::test]
    async fn a_header_is_read_in_pieces_of_any_size_and_what_follows_is_kept() {
        let addresses = [192, 0, 2, 1, 10, 0, 0, 1, 0, 1, 0, 80];
        let with_tlv = [&addresses[..], &[0xEA, 4, 0], &[7; 1024]].concat();
        for (header, client) in [
            (b"PROXY TCP4 192.0.2.1 10.0.0.1 1 80\r\n".to_vec(), Some("192.0.2.1")),
            (b"PROXY TCP6 2001:db8::1 ::1 1 80\r\n".to_vec(), Some("2001:db8::1")),
            (b"PROXY TCP6 ::ffff:192.0.2.1 ::1 1 80\r\n".to_vec(), Some("192.0.2.1")),
            (b"PROXY UNKNOWN\r\n".to_vec(), None),
            (v2(0x21, 0x11, &with_tlv), Some("192.0.2.1")),
            (v2(0x20, 0x11, &addresses), None),
            (v2(0x20, 0, &[]), None),
        ] {
            for piece in [1, 7, 4096] {
                let (mut sender, receiver) = tokio::io::duplex(piece);
                let sent = [&header, b"GET /".as_slice()].concat();
                tokio::spawn(async move { sender.write_all(&sent).await });
                let (mut io, mut rest) = (BufReader::new(Box::new(receiver) as Socket), String::new());
                assert_eq!(read_header(&mut io).await, Ok(client.map(|address| Peer::Ip(address.parse().unwrap()))));
                io.read_to_string(&mut rest).await.unwrap();
                assert_eq!(rest, "GET /");
            }
        }
    }
}
