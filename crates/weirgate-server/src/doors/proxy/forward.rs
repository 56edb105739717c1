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

use super::headers::{self, Kind};
use super::pool::{Link, Pool};
use super::transfer::{Download, Failure, Stall, Upload};
use super::tunnel::FarEnd;
use crate::net::body::Body;
use crate::net::listen::Client;
use crate::net::upstream::Upstream;

const LOG_INTERVAL: Duration = Duration::from_secs(1);

pub type Answer = Response<Either<Download, Body>>;

/// What the proxy learned about a request before the limiter saw it.
#[derive(Clone)]
pub struct Hop {
    pub client: Rc<Client>,
    pub trusted: bool,
    pub kind: Kind,
    pub far_end: Option<FarEnd>,
}

pub struct Forwarder {
    pool: Rc<Pool>,
    pub timeout: Duration,
    keeps_host: bool,
    own_host: HeaderValue,
    logged: Cell<Option<Instant>>,
}

impl Forwarder {
    pub fn new(upstream: Upstream, timeout: Duration, keeps_host: bool) -> Self {
        let own_host = upstream.url.host_header();
        Self { pool: Pool::new(upstream), timeout, keeps_host, own_host, logged: Cell::new(None) }
    }

    /// A failure is a response like any other, so that the limiter sees its status.
    pub async fn forward(&self, mut head: Parts, upload: Upload, hop: Hop) -> Answer {
        headers::add_forwarding(&mut head, &hop.client, hop.trusted);
        headers::add_hop(&mut head.headers, hop.kind, !upload.is_end_stream());
        if !self.keeps_host || !head.headers.contains_key(HOST) {
            head.headers.insert(HOST, self.own_host.clone());
        }
        head.version = Version::HTTP_11;
        head.extensions.clear();
        let answer = match (hop.kind, hop.far_end) {
            (Kind::Grpc, _) => Box::pin(self.call(head, upload)).await,
            (_, Some(far_end)) => Box::pin(self.switch(head, upload, far_end)).await,
            (_, None) => self.fetch(Request::from_parts(head, upload)).await,
        };
        answer.unwrap_or_else(|failure| self.report(failure))
    }

    async fn fetch(&self, request: Request<Upload>) -> Result<Answer, Failure> {
        let mut stall = Stall::new(self.timeout, request.body());
        let (response, link) = guarded(&mut stall, pin!(self.exchange(request))).await?;
        self.answer(response, Some(link), stall)
    }

    async fn switch(&self, head: Parts, upload: Upload, far_end: FarEnd) -> Result<Answer, Failure> {
        let request = Request::from_parts(head, Upload::default());
        let mut stall = Stall::new(self.timeout, request.body());
        let (mut response, mut link) = guarded(&mut stall, pin!(self.exchange(request))).await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS || !headers::is_websocket(response.headers()) {
            return self.answer(response, Some(link), stall);
        }
        let mut upgrade = hyper::upgrade::on(&mut response);
        let switched = poll_fn(|context| {
            link.drive(context);
            Pin::new(&mut upgrade).poll(context).map_err(Failure::from)
        });
        let received = far_end.open(guarded(&mut stall, pin!(switched)).await?, upload);
        headers::remove_hop_by_hop(response.headers_mut());
        headers::add_upgrade(response.headers_mut());
        Ok(response.map(|_| Either::Right(Body::streamed(received))))
    }

    async fn call(&self, mut head: Parts, upload: Upload) -> Result<Answer, Failure> {
        let host = head.headers.remove(HOST).unwrap_or_else(|| self.own_host.clone());
        let target = Uri::builder().scheme(self.pool.upstream.url.scheme.clone()).authority(host.as_bytes());
        head.uri = target.path_and_query(head.uri.to_string()).build().map_err(|_| Failure::BadTarget)?;
        head.version = Version::HTTP_2;
        let mut stall = Stall::new(self.timeout, &upload);
        let exchange = async {
            match self.pool.multiplexed().await?.try_send_request(Request::from_parts(head, upload)).await {
                Ok(response) => Ok(response),
                Err(mut error) => match error.take_message() {
                    Some(unsent) => Ok(self.pool.multiplexed().await?.send_request(unsent).await?),
                    None => Err(error.into_error().into()),
                },
            }
        };
        let response = guarded(&mut stall, pin!(exchange)).await.inspect_err(|failure| {
            if matches!(failure, Failure::UpstreamStalled) {
                self.pool.forget_multiplexed();
            }
        })?;
        self.answer(response, None, stall)
    }

    /// Tries a pooled connection, then a new one if the upstream had closed that and a second try is safe.
    async fn exchange(&self, mut request: Request<Upload>) -> Result<(Response<Incoming>, Link), Failure> {
        if let Some(mut link) = self.pool.take() {
            let repeatable = request.method().is_idempotent() && request.body().is_end_stream();
            let copy = repeatable.then(|| (request.method().clone(), request.uri().clone(), request.headers().clone()));
            let mut error = match link.send(request).await {
                Ok(response) => return Ok((response, link)),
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
            let mut link = self.pool.connect().await?;
            let response = link.send(request).await.map_err(|error| error.into_error())?;
            Ok((response, link))
        })
        .await
    }

    fn answer(&self, mut response: Response<Incoming>, link: Option<Link>, stall: Stall) -> Result<Answer, Failure> {
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Err(Failure::UnaskedUpgrade);
        }
        headers::remove_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok(response
            .map(|body| Either::Left(Download { body, link: link.map(|link| (link, self.pool.clone())), stall })))
    }

    fn report(&self, failure: Failure) -> Answer {
        let problem = failure.problem();
        // An upstream that is down fails every request, and one line a second says so.
        if problem.status.is_server_error() && self.logged.get().is_none_or(|last| last.elapsed() >= LOG_INTERVAL) {
            self.logged.set(Some(Instant::now()));
            warn!("upstream {}: {:#}", self.pool.upstream.url, anyhow::Error::new(failure));
        }
        problem.into_response().map(Either::Right)
    }
}

fn guarded<T>(
    stall: &mut Stall,
    mut work: Pin<&mut impl Future<Output = Result<T, Failure>>>,
) -> impl Future<Output = Result<T, Failure>> {
    poll_fn(move |context| stall.guard(work.as_mut().poll(context), context).map(Result::flatten))
}
