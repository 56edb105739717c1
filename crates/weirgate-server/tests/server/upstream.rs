//! Applications for the proxy to stand in front of.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};

use axum::body::Body;
use bytes::Bytes;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use rustls::ServerConfig;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use weirgate_testkit::WAIT_LIMIT;

/// Serves on the test's runtime:
///
/// - `/echo` streams the request's body and trailers back;
/// - `/socket` echoes a WebSocket's bytes;
/// - `/flood` sends a body without end;
/// - `/silent` never answers, and `/halting` never sends the body that it announces;
/// - any other path describes the request as JSON.
pub struct App {
    pub url: String,
    connections: Arc<AtomicUsize>,
}

impl App {
    pub async fn start() -> Self {
        Self::listen(None).await
    }

    /// Also returns its self-signed certificate, as PEM.
    pub async fn with_tls() -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let mut config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], made.signing_key.serialize_der().try_into().unwrap())
            .unwrap();
        config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        (Self::listen(Some(Arc::new(config).into())).await, made.cert.pem())
    }

    pub fn on_socket(path: &std::path::Path) -> Self {
        let listener = UnixListener::bind(path).unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream));
            }
        });
        Self { url: format!("unix:{}", path.display()), connections: Arc::default() }
    }

    async fn listen(tls: Option<TlsAcceptor>) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        // Room for the bursts of the trials.
        let listener = socket.listen(4096).unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let connections = Arc::new(AtomicUsize::new(0));
        let count = connections.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::Relaxed);
                stream.set_nodelay(true).unwrap();
                match &tls {
                    Some(tls) => drop(tls.accept(stream).await.map(|stream| tokio::spawn(serve(stream)))),
                    None => drop(tokio::spawn(serve(stream))),
                }
            }
        });
        Self { url, connections }
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
    let builder = Builder::new(TokioExecutor::new());
    let _ = builder.serve_connection_with_upgrades(TokioIo::new(stream), service_fn(answer)).await;
}

async fn answer(request: Request<Incoming>) -> Result<Response<Body>, http::Error> {
    let response = Response::builder();
    match request.uri().path() {
        "/echo" => response.header("trailer", "x-sum").body(Body::new(request.into_body())),
        "/flood" => response.body(Body::new(EndlessBody)),
        "/silent" => std::future::pending().await,
        "/halting" => response.body(Body::new(StalledBody)),
        "/socket" => {
            tokio::spawn(async move {
                let Ok(socket) = hyper::upgrade::on(request).await else { return };
                let (mut from, mut to) = tokio::io::split(TokioIo::new(socket));
                let _ = tokio::io::copy(&mut from, &mut to).await;
            });
            response.status(101).header("connection", "upgrade").header("upgrade", "websocket").body(Body::empty())
        }
        _ => response.body(format!("{}\n", describe(request).await).into()),
    }
}

async fn describe(request: Request<Incoming>) -> Value {
    let (head, body) = request.into_parts();
    let lines = |name| head.headers.get_all(name).iter().map(|line| line.to_str().unwrap()).collect::<Vec<_>>();
    let headers: Map<_, _> =
        head.headers.keys().map(|name| (name.to_string(), lines(name).join("\n").into())).collect();
    let body = body.collect().await.map(|whole| whole.to_bytes()).unwrap_or_default();
    json!({
        "method": head.method.as_str(),
        "target": head.uri.to_string(),
        "version": format!("{:?}", head.version),
        "headers": headers,
        "body": String::from_utf8_lossy(&body),
    })
}

struct EndlessBody;

impl http_body::Body for EndlessBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(Some(Ok(Frame::data(Bytes::from_static(&[b'x'; 16 << 10])))))
    }
}

struct StalledBody;

impl http_body::Body for StalledBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Pending
    }
}

/// An upstream whose every byte the test writes itself.
pub struct ScriptedUpstream {
    pub url: String,
    listener: TcpListener,
}

impl ScriptedUpstream {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { url: format!("http://{}", listener.local_addr().unwrap()), listener }
    }

    /// The next connection, once a request's head has been read from it.
    pub async fn next_request(&self) -> TcpStream {
        let (mut stream, _) = timeout(WAIT_LIMIT, self.listener.accept()).await.expect("no request came").unwrap();
        crate::support::read_head(&mut stream).await;
        stream
    }
}
