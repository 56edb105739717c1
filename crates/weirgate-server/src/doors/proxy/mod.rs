//! The reverse proxy: the tower layer around a forwarder.

mod access_log;
mod attempt;
mod balancer;
mod download;
mod forward;
mod headers;
mod http2;
mod metrics;
mod pool;
mod rewind;
mod target;
mod transfer;
mod tunnel;

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use http_body::Body as _;
use http_body_util::Either;
use hyper::body::Incoming;
use tower::service_fn;
use weirgate::Limiter;
use weirgate::http::RateLimitLayer;

pub use self::access_log::AccessLog;
use self::balancer::Balancer;
use self::forward::{Forwarder, RequestContext};
use self::headers::Kind;
pub use self::metrics::UpstreamMetrics;
pub use self::target::{Target, Targets};
use self::transfer::Upload;
use self::tunnel::Tunnel;
use crate::net::body::Body;
use crate::net::listen::{Client, Handler, TrackedBody};

pub struct Proxy {
    limiter: Limiter,
    layer: RateLimitLayer,
    forwarder: Forwarder,
    access_log: Option<AccessLog>,
}

impl Proxy {
    /// `keeps_host` passes the client's `Host` header on, in place of the upstream's own name.
    pub fn new(
        limiter: Limiter,
        targets: &Targets,
        metrics: &UpstreamMetrics,
        timeout: Duration,
        keeps_host: bool,
        access_log: Option<AccessLog>,
    ) -> Self {
        let layer = RateLimitLayer::new(limiter.clone());
        let forwarder = Forwarder::new(Balancer::start(targets, metrics), timeout, keeps_host);
        Self { limiter, layer, forwarder, access_log }
    }
}

impl Handler for Proxy {
    const STREAMS: bool = true;

    async fn handle(&self, request: Request<Incoming>, client: &Rc<Client>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let kind = match headers::normalize(&mut head, !body.is_end_stream()) {
            Ok(kind) => kind,
            Err(problem) => {
                let response: Response<Body> = problem.into_response();
                self.access_log.as_ref().inspect(|log| log.malformed(response.status(), client.peer(), &self.limiter));
                return response;
            }
        };
        let entry = self
            .access_log
            .as_ref()
            .map(|log| log.begin(&head, body.size_hint().exact(), client.peer(), &self.limiter));
        let (tunnel, body) = match head.extensions.remove().filter(|_| kind == Kind::WebSocket).map(Tunnel::new) {
            Some((tunnel, received)) => (Some(tunnel), Either::Right(received)),
            None => (None, Either::Left(TrackedBody::new(body, client))),
        };
        let attributes = weirgate::Request::http(&head.method, &head.uri, &head.headers, client.peer());
        let trusted = self.limiter.policy().trusted_proxies().trusts(&attributes);
        drop(attributes);

        let handoff = tunnel.as_ref().map(|tunnel| tunnel.handoff.clone());
        let context = RequestContext { client: client.clone(), trusted, kind, handoff };
        let logged = entry.as_deref();
        let forward = service_fn(move |request: Request<_>| {
            let ((head, body), context) = (request.into_parts(), context.clone());
            async move {
                logged.inspect(|entry| entry.forwarding());
                let response = self.forwarder.forward(head, Upload::new(body), context).await;
                logged.inspect(|entry| entry.read_fields(response.headers()));
                Ok::<_, Infallible>(response)
            }
        });
        let Ok(response) = self.layer.run(Request::from_parts(head, body), client.peer(), forward).await;

        let mut response = match entry {
            Some(entry) => entry.follow(response),
            None => response.map(Body::streamed),
        };
        if let Some(tunnel) = tunnel.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            tunnel.run(client, std::mem::take(response.body_mut()), self.forwarder.timeout);
        }
        response
    }
}
