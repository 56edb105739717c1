//! One connection, from its TLS handshake to its last byte.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::debug;

use super::Handler;
use super::client::{Client, Phase};
use super::worker::Serve;
use crate::net::socket::{Io, Socket};
use crate::net::tls::Tls;

/// The size of a connection's buffer, and so the limit on a request's line and headers.
const MAX_BUFFER_BYTES: usize = 64 << 10;
const MAX_STREAMS: u32 = 1024;
/// The longest that a closing connection discards input, and the silence that ends this early.
const LINGER: Duration = Duration::from_secs(10);
const LINGER_SILENCE: Duration = Duration::from_millis(500);

/// Runs HTTP/2 streams on the worker that has their connection.
#[derive(Clone, Copy)]
pub struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, future: F) {
        // A stream's future is large. Boxing it saves three copies on its way into the task.
        tokio::task::spawn_local(Box::pin(future));
    }
}

struct Server<H> {
    handler: H,
    tls: Option<Tls>,
    http: Builder<LocalExecutor>,
}

/// Returns the function that serves each connection of one listener on one worker.
pub fn server<H: Handler>(handler: H, tls: Option<Tls>) -> Serve {
    let mut http = Builder::new(LocalExecutor);
    // Copying a response into one buffer costs less than a vectored write.
    http.http1()
        .writev(false)
        .max_buf_size(MAX_BUFFER_BYTES)
        .header_read_timeout(None)
        .half_close(!H::CANCELS_ON_HALF_CLOSE);
    http.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_BUFFER_BYTES as u32);
    let server = Rc::new(Server { handler, tls, http });
    Box::new(move |io, client| {
        let server = server.clone();
        Box::pin(async move {
            let mut served = pin!(server.serve(io, &client));
            poll_fn(|context| {
                client.task.get_or_init(|| context.waker().clone());
                if client.phase() == Phase::Closing { Poll::Ready(()) } else { served.as_mut().poll(context) }
            })
            .await;
        })
    })
}

impl<H: Handler> Server<H> {
    async fn serve(self: Rc<Self>, mut io: Socket, client: &Rc<Client>) {
        if let Some(tls) = &self.tls {
            match Box::pin(TlsAcceptor::from(tls.load_full()).accept(io)).await {
                Ok(secured) => io = Box::new(secured),
                Err(error) => return debug!("TLS handshake failed: {error}"),
            }
            client.secure.set(true);
        }
        let (back, mut returned) = oneshot::channel();
        self.serve_http(ReturnedOnDrop(Some((io, back))), client).await;
        if let Some(tunnel) = client.tunnel.take() {
            tunnel.await;
        }
        if let Ok(io) = returned.try_recv() {
            let _ = Box::pin(timeout(LINGER, linger(io))).await;
        }
    }

    async fn serve_http(self: &Rc<Self>, io: ReturnedOnDrop, client: &Rc<Client>) {
        let shared = Rc::new((self.clone(), client.clone()));
        let service = service_fn(move |request| {
            let shared = shared.clone();
            async move {
                let (server, client) = &*shared;
                let _busy = client.begin_request();
                let response = server.handler.handle(request, client).await;
                client.watch(response.body());
                Ok::<_, Infallible>(response)
            }
        });
        let mut connection = pin!(self.http.serve_connection_with_upgrades(TokioIo::new(io), service));
        let mut finishing = false;
        let ended = poll_fn(|context| {
            let ended = connection.as_mut().poll(context);
            // The poll above comes before the shutdown, so that a request that has already arrived is still served.
            if ended.is_pending() && !finishing && client.phase() == Phase::Finishing {
                finishing = true;
                connection.as_mut().graceful_shutdown();
                return connection.as_mut().poll(context);
            }
            ended
        });
        if let Err(error) = ended.await {
            debug!("connection ended: {error}");
        }
    }
}

/// Discards what the client is still sending. Closing on unread data would reset the connection, and a client that
/// was refused in the middle of an upload would get that in place of its 429.
async fn linger(mut io: Socket) {
    let _ = io.shutdown().await;
    let mut discarded = Vec::with_capacity(16 << 10);
    while let Ok(Ok(1..)) = timeout(LINGER_SILENCE, io.read_buf(&mut discarded)).await {
        discarded.clear();
    }
}

/// A socket that is sent back over a channel when hyper drops it, so that [`linger`] can close it.
struct ReturnedOnDrop(Option<(Socket, oneshot::Sender<Socket>)>);

impl ReturnedOnDrop {
    fn io(self: Pin<&mut Self>) -> Pin<&mut dyn Io> {
        Pin::new(&mut *self.get_mut().0.as_mut().expect("present until dropped").0)
    }
}

impl Drop for ReturnedOnDrop {
    fn drop(&mut self) {
        if let Some((io, back)) = self.0.take() {
            let _ = back.send(io);
        }
    }
}

impl AsyncRead for ReturnedOnDrop {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.io().poll_read(context, buffer)
    }
}

impl AsyncWrite for ReturnedOnDrop {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        self.io().poll_write(context, data)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io().poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io().poll_shutdown(context)
    }
}
