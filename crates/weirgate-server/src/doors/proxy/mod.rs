//! The reverse proxy: the tower layer around a forwarder.

mod access_log;
mod attempt;
mod balancer;
mod credentials;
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
mod unsupplied;

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use http_body::Body as _;
use http_body_util::Either;
use hyper::body::Incoming;
use tower::service_fn;
use weirgate::Limiter;
use weirgate::http::{RateLimitLayer, Tunnelled};

pub use self::access_log::AccessLog;
use self::balancer::Balancer;
pub use self::credentials::UpstreamHeaders;
use self::forward::{Forwarder, RequestContext};
use self::headers::Kind;
pub use self::metrics::UpstreamMetrics;
pub use self::target::{Target, Targets};
use self::transfer::Upload;
use self::tunnel::Tunnel;
pub use self::unsupplied::warn_of_unsupplied;
use crate::net::body::Body;
use crate::net::listen::{Client, Handler, TrackedBody};

/// What the workers of one proxy have in common.
pub struct Settings {
    pub limiter: Limiter,
    pub layer: RateLimitLayer,
    pub targets: Targets,
    pub metrics: UpstreamMetrics,
    pub timeout: Duration,
    /// Whether the client's `Host` header is passed on, in place of the upstream's own name.
    pub keeps_host: bool,
    pub upstream_headers: Option<UpstreamHeaders>,
    pub access_log: Option<AccessLog>,
}

/// One worker's proxy.
pub struct Proxy {
    limiter: Limiter,
    layer: RateLimitLayer,
    upstream_headers: Option<UpstreamHeaders>,
    forwarder: Forwarder,
    access_log: Option<AccessLog>,
}

impl Proxy {
    pub fn new(settings: &Settings) -> Self {
        let balancer = Balancer::start(&settings.targets, &settings.metrics);
        Self {
            limiter: settings.limiter.clone(),
            layer: settings.layer.for_worker(),
            upstream_headers: settings.upstream_headers.clone(),
            forwarder: Forwarder::new(balancer, settings.timeout, settings.keeps_host),
            access_log: settings.access_log.clone(),
        }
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
        if let Some(usage) = entry.as_ref().and_then(|entry| entry.usage.clone()) {
            head.extensions.insert(usage);
        }
        let (tunnel, body) = match head.extensions.remove().filter(|_| kind == Kind::WebSocket).map(Tunnel::new) {
            Some((tunnel, received)) => {
                head.extensions.insert(Tunnelled);
                (Some(tunnel), Either::Right(received))
            }
            None => (None, Either::Left(TrackedBody::new(body, client))),
        };
        let trusted = self.limiter.policy().trusted_proxies().trusts_peer(client.peer());

        let handoff = tunnel.as_ref().map(|tunnel| tunnel.handoff.clone());
        let context = RequestContext { client: client.clone(), trusted, kind, handoff };
        let logged = entry.as_deref();
        let forward = service_fn(move |request: Request<_>| {
            let ((mut head, body), context) = (request.into_parts(), context.clone());
            if let Some(headers) = &self.upstream_headers {
                headers.apply(&mut head, &self.limiter.policy());
            }
            // Boxed, or this large future would be copied each time that the layer's is moved.
            Box::pin(async move {
                logged.inspect(|entry| entry.forwarding());
                let response = self.forwarder.forward(head, Upload::new(body), context).await;
                logged.inspect(|entry| entry.read_fields(response.headers()));
                Ok::<_, Infallible>(response)
            })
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
