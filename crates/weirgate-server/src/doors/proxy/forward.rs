//! Sends an admitted request upstream.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::Duration;

use http::header::HOST;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode, Uri, Version};
use http_body::Body as _;
use http_body_util::Either;
use hyper::body::Incoming;
use tokio::time::Instant;
use tracing::warn;

use super::download::Download;
use super::headers::{self, Kind};
use super::pool::{Connection, Pool};
use super::transfer::{Failure, StallTimer, Upload};
use super::tunnel::UpstreamHandoff;
use crate::net::body::Body;
use crate::net::listen::Client;
use crate::net::upstream::Upstream;

const LOG_INTERVAL: Duration = Duration::from_secs(1);

pub type ProxyResponse = Response<Either<Download, Body>>;

/// What the proxy learned about a request before the limiter saw it.
#[derive(Clone)]
pub struct RequestContext {
    pub client: Rc<Client>,
    /// Whether the peer is one of the policy's `trusted_proxies`.
    pub trusted: bool,
    pub kind: Kind,
    pub handoff: Option<UpstreamHandoff>,
}

pub struct Forwarder {
    pool: Rc<Pool>,
    pub timeout: Duration,
    keeps_host: bool,
    upstream_host: HeaderValue,
    last_logged: Cell<Option<Instant>>,
}

impl Forwarder {
    pub fn new(upstream: Upstream, timeout: Duration, keeps_host: bool) -> Self {
        let upstream_host = upstream.url.host_header();
        Self { pool: Pool::new(upstream), timeout, keeps_host, upstream_host, last_logged: Cell::new(None) }
    }

    /// A failure becomes a response here, inside the tower layer, so that rules that count statuses see the 502 or 504.
    pub async fn forward(&self, mut head: Parts, upload: Upload, context: RequestContext) -> ProxyResponse {
        headers::add_forwarding(&mut head, &context.client, context.trusted);
        headers::add_hop_by_hop(&mut head.headers, context.kind, !upload.is_end_stream());
        if !self.keeps_host || !head.headers.contains_key(HOST) {
            head.headers.insert(HOST, self.upstream_host.clone());
        }
        head.version = Version::HTTP_11;
        head.extensions.clear();
        let response = match (context.kind, context.handoff) {
            (Kind::Grpc, _) => Box::pin(self.send_grpc(head, upload)).await,
            (_, Some(handoff)) => Box::pin(self.open_websocket(head, upload, handoff)).await,
            (_, None) => self.send_http(Request::from_parts(head, upload)).await,
        };
        response.unwrap_or_else(|failure| self.failure_response(failure))
    }

    async fn send_http(&self, request: Request<Upload>) -> Result<ProxyResponse, Failure> {
        let mut stall = StallTimer::new(self.timeout, request.body());
        let (response, connection) = unless_stalled(&mut stall, pin!(self.exchange(request))).await?;
        self.relay(response, Some(connection), stall)
    }

    async fn open_websocket(
        &self,
        head: Parts,
        upload: Upload,
        handoff: UpstreamHandoff,
    ) -> Result<ProxyResponse, Failure> {
        let request = Request::from_parts(head, Upload::default());
        let mut stall = StallTimer::new(self.timeout, request.body());
        let (mut response, connection) = unless_stalled(&mut stall, pin!(self.exchange(request))).await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS || !headers::is_websocket(response.headers()) {
            return self.relay(response, Some(connection), stall);
        }
        let upgrade = async { Ok(hyper::upgrade::on(&mut response).await?) };
        let received = handoff.open(unless_stalled(&mut stall, pin!(upgrade)).await?, upload);
        headers::remove_hop_by_hop(response.headers_mut());
        headers::add_upgrade(response.headers_mut());
        Ok(response.map(|_| Either::Right(Body::streamed(received))))
    }

    async fn send_grpc(&self, mut head: Parts, upload: Upload) -> Result<ProxyResponse, Failure> {
        let host = head.headers.remove(HOST).unwrap_or_else(|| self.upstream_host.clone());
        let target = Uri::builder().scheme(self.pool.upstream.url.scheme.clone()).authority(host.as_bytes());
        head.uri = target.path_and_query(head.uri.to_string()).build().map_err(|_| Failure::BadTarget)?;
        head.version = Version::HTTP_2;
        let mut stall = StallTimer::new(self.timeout, &upload);
        let exchange = async {
            match self.pool.http2().await?.try_send_request(Request::from_parts(head, upload)).await {
                Ok(response) => Ok(response),
                Err(mut error) => match error.take_message() {
                    Some(unsent) => Ok(self.pool.http2().await?.send_request(unsent).await?),
                    None => Err(error.into_error().into()),
                },
            }
        };
        let response = unless_stalled(&mut stall, pin!(exchange)).await.inspect_err(|failure| {
            if matches!(failure, Failure::UpstreamStalled) {
                self.pool.discard_http2();
            }
        })?;
        self.relay(response, None, stall)
    }

    /// Tries a pooled connection, then a new one if the upstream had closed that and a second try is safe.
    async fn exchange(&self, mut request: Request<Upload>) -> Result<(Response<Incoming>, Connection), Failure> {
        if let Some(mut connection) = self.pool.take() {
            let repeatable = request.method().is_idempotent() && request.body().is_end_stream();
            let copy = repeatable.then(|| (request.method().clone(), request.uri().clone(), request.headers().clone()));
            let mut error = match connection.sender.try_send_request(request).await {
                Ok(response) => return Ok((response, connection)),
                Err(error) => error,
            };
            request = match (error.take_message(), copy) {
                (Some(unsent), _) => unsent,
                (None, Some(copy)) if !error.error().is_parse() => {
                    let mut again = Request::default();
                    (*again.method_mut(), *again.uri_mut(), *again.headers_mut()) = copy;
                    again
                }
                (None, _) => return Err(error.into_error().into()),
            };
        }
        // Boxed to keep the usual path's future small.
        Box::pin(async {
            let mut connection = self.pool.connect().await?;
            let response = connection.sender.send_request(request).await?;
            Ok((response, connection))
        })
        .await
    }

    fn relay(
        &self,
        mut response: Response<Incoming>,
        connection: Option<Connection>,
        stall: StallTimer,
    ) -> Result<ProxyResponse, Failure> {
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Err(Failure::UnrequestedUpgrade);
        }
        headers::remove_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        let connection = connection.map(|connection| (connection, self.pool.clone()));
        Ok(response.map(|body| Either::Left(Download { body, connection, stall })))
    }

    fn failure_response(&self, failure: Failure) -> ProxyResponse {
        let problem = failure.problem();
        // An upstream that is down fails every request, so the log gets at most one line a second.
        if problem.status.is_server_error() && self.last_logged.get().is_none_or(|last| last.elapsed() >= LOG_INTERVAL)
        {
            self.last_logged.set(Some(Instant::now()));
            warn!("upstream {}: {:#}", self.pool.upstream.url, anyhow::Error::new(failure));
        }
        problem.into_response().map(Either::Right)
    }
}

/// Awaits `work`, and fails if the exchange stalls first.
fn unless_stalled<T>(
    stall: &mut StallTimer,
    mut work: Pin<&mut impl Future<Output = Result<T, Failure>>>,
) -> impl Future<Output = Result<T, Failure>> {
    poll_fn(move |context| stall.check(work.as_mut().poll(context), context).map(Result::flatten))
}
