//! WebSocket. Its two directions pass through the limiter as the request's body and the response's, so a socket keeps
//! its slot while it is open, and its bytes count against a bandwidth limit.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body::Frame;
use http_body_util::BodyExt;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf, split};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tower::BoxError;

use super::transfer::Upload;
use crate::net::body::{Body, PollFrame};
use crate::net::listen::Client;

type Reader = ReadHalf<TokioIo<Upgraded>>;
type Writer = WriteHalf<TokioIo<Upgraded>>;

const READ_BYTES: usize = 16 << 10;
/// How long one side has to finish sending once the other has closed.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// What one side sends, as a body.
pub enum SocketBody {
    /// The protocol has not been switched yet.
    Pending(oneshot::Receiver<Reader>),
    Open(Reader, BytesMut),
}

impl http_body::Body for SocketBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> PollFrame {
        loop {
            match &mut *self {
                Self::Pending(socket) => *self = Self::Open(ready!(Pin::new(socket).poll(context))?, BytesMut::new()),
                Self::Open(socket, buffer) => {
                    if buffer.capacity() < READ_BYTES / 4 {
                        buffer.reserve(READ_BYTES);
                    }
                    let count = ready!(pin!(socket.read_buf(buffer)).poll(context))?;
                    return Poll::Ready((count > 0).then(|| Ok(Frame::data(buffer.split().freeze()))));
                }
            }
        }
    }
}

/// Passes the upstream's socket, and the body to write to it, from the forwarder to the [`Tunnel`] after a 101.
#[derive(Clone, Default)]
pub struct UpstreamHandoff(Rc<Cell<Option<(Upload, Writer)>>>);

impl UpstreamHandoff {
    /// Returns what the upstream sends.
    pub fn open(&self, upstream: Upgraded, upload: Upload) -> SocketBody {
        let (reader, writer) = split(TokioIo::new(upstream));
        self.0.set(Some((upload, writer)));
        SocketBody::Open(reader, BytesMut::new())
    }
}

/// The client's side of a WebSocket, from its request until the upstream has answered.
pub struct Tunnel {
    upgrade: OnUpgrade,
    reader: oneshot::Sender<Reader>,
    pub handoff: UpstreamHandoff,
}

impl Tunnel {
    /// Also returns what the client will send.
    pub fn new(upgrade: OnUpgrade) -> (Self, SocketBody) {
        let (reader, later) = oneshot::channel();
        (Self { upgrade, reader, handoff: UpstreamHandoff::default() }, SocketBody::Pending(later))
    }

    /// Copies both directions until either ends. A quiet socket is never timed out.
    pub fn run(self, client: &Client, download: Body, upstream_timeout: Duration) {
        client.watch(&download);
        let client_timeout = client.timeout();
        client.upgrade_to(async move {
            let (Ok(socket), Some((upload, upstream))) = (self.upgrade.await, self.handoff.0.take()) else { return };
            let (reader, writer) = split(TokioIo::new(socket));
            let _ = self.reader.send(reader);
            let sending = async {
                copy_body(upload, upstream, upstream_timeout).await;
                sleep(CLOSE_TIMEOUT).await;
            };
            tokio::select! {
                _ = copy_body(download, writer, client_timeout) => {}
                () = sending => {}
            }
        });
    }
}

async fn copy_body(mut body: impl http_body::Body<Data = Bytes> + Unpin, mut to: Writer, write_timeout: Duration) {
    while let Some(Ok(frame)) = body.frame().await {
        let data = frame.into_data().unwrap_or_default();
        let write = async { to.write_all(&data).await.and(to.flush().await) };
        if !matches!(timeout(write_timeout, write).await, Ok(Ok(()))) {
            return;
        }
    }
    let _ = timeout(CLOSE_TIMEOUT, to.shutdown()).await;
}
