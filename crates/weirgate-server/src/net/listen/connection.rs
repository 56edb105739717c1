//! One connection, from its handshakes to its last byte.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use http::HeaderValue;
use http::header::CONNECTION;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::debug;

use super::Handler;
use super::client::{Client, Phase, RequestBody};
use super::proxy_protocol::ProxyProtocol;
use super::transport::Transport;
use super::worker::Serve;
use crate::net::socket::Socket;
use crate::net::tls::Tls;

/// The size of a connection's buffer, and so the limit on a request's line and headers.
const MAX_BUFFER_BYTES: usize = 64 << 10;
const MAX_STREAMS: u32 = 1024;
/// The most that is held of an HTTP/2 upload that is not moving, and of all those on a connection.
const STREAM_WINDOW: u32 = 256 << 10;
const CONNECTION_WINDOW: u32 = 128 * STREAM_WINDOW;
/// The longest that a closing connection discards input, and the silence that ends this early.
const LINGER: Duration = Duration::from_secs(30);
const LINGER_SILENCE: Duration = Duration::from_millis(500);
const LINGER_SILENCE_IN_BODY: Duration = Duration::from_secs(5);

/// Runs HTTP/2 streams on the worker that has their connection.
#[derive(Clone, Copy)]
pub struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, future: F) {
        // A stream's future is large. Boxing it saves three copies on its way into the task.
        tokio::task::spawn_local(Box::pin(future));
    }
}

/// What a listener's connections start with, before HTTP and in this order.
#[derive(Clone)]
pub struct Handshakes {
    pub proxy_protocol: Option<ProxyProtocol>,
    pub tls: Option<Tls>,
}

impl From<Option<Tls>> for Handshakes {
    fn from(tls: Option<Tls>) -> Self {
        Self { proxy_protocol: None, tls }
    }
}

struct Server<H> {
    handler: H,
    handshakes: Handshakes,
    http: Builder<LocalExecutor>,
}

/// Returns the function that serves each connection of one listener on one worker.
pub fn server<H: Handler>(handler: H, handshakes: Handshakes) -> Serve {
    let mut http = Builder::new(LocalExecutor);
    // Copying a response into one buffer costs less than a vectored write.
    http.http1().writev(false).max_buf_size(MAX_BUFFER_BYTES).header_read_timeout(None).half_close(true);
    http.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_BUFFER_BYTES as u32);
    if H::STREAMS {
        http.http2().initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
    }
    let server = Rc::new(Server { handler, handshakes, http });
    Box::new(move |io, client| {
        let server = server.clone();
        Box::pin(async move {
            let mut served = pin!(server.serve(io, &client));
            poll_fn(|context| {
                client.task.get_or_init(|| context.waker().clone());
                if client.phase() == Phase::Closing { Poll::Ready(()) } else { served.as_mut().poll(context) }
            })
            .await;
            // A request that outlives its connection must not keep the socket open.
            client.transport.take();
        })
    })
}

impl<H: Handler> Server<H> {
    async fn serve(self: Rc<Self>, mut io: Socket, client: &Rc<Client>) {
        if let Some(protocol) = &self.handshakes.proxy_protocol {
            let Some(rest) = Box::pin(protocol.accept(io, client)).await else { return };
            io = rest;
        }
        if let Some(tls) = &self.handshakes.tls {
            match Box::pin(TlsAcceptor::from(tls.load_full()).accept(io)).await {
                Ok(secured) => io = Box::new(secured),
                Err(error) => return debug!("TLS handshake failed: {error}"),
            }
            client.secure.set(true);
        }
        let transport = Transport::new(io, poll_fn(|context| Poll::Ready(context.waker().clone())).await);
        client.transport.replace(Some(transport.clone()));
        self.serve_http(transport.clone(), client).await;
        if let Some(tunnel) = client.tunnel.take() {
            tunnel.await;
        }
        let is_in_body = client.request_body.get() != RequestBody::Read;
        let silence = if is_in_body { LINGER_SILENCE_IN_BODY } else { LINGER_SILENCE };
        let _ = Box::pin(timeout(LINGER, linger(transport, silence))).await;
    }

    async fn serve_http(self: &Rc<Self>, io: Transport, client: &Rc<Client>) {
        let shared = Rc::new((self.clone(), client.clone()));
        let service = service_fn(move |request| {
            let shared = shared.clone();
            async move {
                let (server, client) = &*shared;
                let _busy = client.begin_request(&request);
                let mut response = server.handler.handle(request, client).await;
                // A connection cannot be reused with a body left on it, and the response must say so.
                match client.request_body.get() {
                    RequestBody::Read => {}
                    RequestBody::Waiting | RequestBody::Streaming => {
                        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                    }
                    // Given a turn, hyper discards a body that has arrived, and otherwise adds that header itself.
                    RequestBody::Unread => tokio::task::yield_now().await,
                }
                client.watch(response.body());
                Ok::<_, Infallible>(response)
            }
        });
        let mut connection = pin!(self.http.serve_connection_with_upgrades(TokioIo::new(io), service));
        let mut finishing = false;
        let ended = poll_fn(|context| {
            let mut ended = connection.as_mut().poll(context);
            // The poll above comes before the shutdown, so that a request that has already arrived is still served.
            if ended.is_pending() && !finishing && client.phase() == Phase::Finishing {
                finishing = true;
                connection.as_mut().graceful_shutdown();
                ended = connection.as_mut().poll(context);
            }
            if H::STREAMS && ended.is_pending() && client.has_left(context) {
                return Poll::Ready(Err("the client has gone".into()));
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
async fn linger(mut io: Transport, silence: Duration) {
    let _ = io.shutdown().await;
    let mut discarded = Vec::with_capacity(16 << 10);
    while let Ok(Ok(1..)) = timeout(silence, io.read_buf(&mut discarded)).await {
        discarded.clear();
    }
}
