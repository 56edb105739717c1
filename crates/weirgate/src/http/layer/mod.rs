//! The tower layer: asks the limiter about each request, and follows an admitted one to the end of its response.

mod account;
mod body;
mod exchange;
mod future;
mod grpc;
mod marks;
mod pacer;
mod peer;
mod refusal;
mod timing;

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::request::Parts;
use tower::{Layer, Service};

pub use self::{body::Body, future::ResponseFuture};
use self::{exchange::Arrival, future::at_once, marks::Audience};
use crate::{Admission, Error, Limiter, Peer, Reply, Request};

type Attributes = dyn for<'a> Fn(&'a Parts, &mut Request<'a>) + Send + Sync;
type Skip = dyn Fn(&Parts) -> bool + Send + Sync;

/// Limits the requests of an axum, tonic or hyper service.
///
/// A handler finds the [`Decision`](crate::Decision) in the request's extensions and, if the request has slots or
/// open costs, an `Arc<`[`Hold`](crate::Hold)`>`.
///
/// ```
/// use weirgate::{Limiter, Policy, http::RateLimitLayer};
///
/// let limiter = Limiter::new(Policy::from_limit("100/minute")?)?;
/// let app = axum::Router::<()>::new()
///     .route("/", axum::routing::get(async || "hello"))
///     .layer(RateLimitLayer::new(limiter))
///     .into_make_service_with_connect_info::<std::net::SocketAddr>();
/// # Ok::<(), weirgate::Error>(())
/// ```
#[derive(Clone)]
pub struct RateLimitLayer(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    limiter: Limiter,
    attributes: Option<Arc<Attributes>>,
    skip: Option<Arc<Skip>>,
}

impl RateLimitLayer {
    /// A layer that follows the limiter's policy, through its reloads.
    pub fn new(limiter: Limiter) -> Self {
        Self(Arc::new(Settings { limiter, attributes: None, skip: None }))
    }

    /// Lets the application set `user`, `tier`, `cost` and any other attribute. They win over the policy's `identity`.
    #[must_use]
    pub fn attributes(mut self, fill: impl for<'a> Fn(&'a Parts, &mut Request<'a>) + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.0).attributes = Some(Arc::new(fill));
        self
    }

    /// Passes the requests for which `skip` is true, uncounted.
    #[must_use]
    pub fn skip(mut self, skip: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.0).skip = Some(Arc::new(skip));
        self
    }

    /// Limits one request from `peer` and, if it is admitted, hands it to `inner`, which must be ready.
    ///
    /// This is for a proxy, which has no use for extensions: it reads and writes none.
    #[inline]
    pub fn run<S, B>(&self, request: http::Request<B>, peer: Peer, mut inner: S) -> ResponseFuture<S, B>
    where
        S: Service<http::Request<Body<B>>>,
        B: http_body::Body,
    {
        let mut arrival = self.receive(request, Audience::Upstream);
        match self.ask(&mut arrival.head, peer, Audience::Upstream).map(at_once) {
            None => ResponseFuture::skipped(arrival, &mut inner),
            Some(Ok(answer)) => ResponseFuture::decided(arrival, answer, &mut inner),
            Some(Err(reply)) => ResponseFuture::waiting(arrival, reply, inner),
        }
    }

    #[inline]
    fn receive<B>(&self, request: http::Request<B>, audience: Audience) -> Arrival<B> {
        let (head, body) = request.into_parts();
        Arrival { settings: self.0.clone(), head, body, audience }
    }

    /// `None` if the request is skipped, or this limiter has counted it already.
    #[inline]
    fn ask(&self, head: &mut Parts, peer: Peer, audience: Audience) -> Option<Reply<Result<Admission, Error>>> {
        let Settings { limiter, attributes, skip } = &*self.0;
        if marks::inspect(head, limiter, audience) || skip.as_ref().is_some_and(|skip| skip(head)) {
            return None;
        }
        let mut request = Request::http(&head.method, &head.uri, &head.headers, peer);
        if let Some(fill) = attributes {
            fill(head, &mut request);
        }
        if peer == Peer::Unknown {
            peer::warn_if_nameless(&request, limiter);
        }
        Some(limiter.admit(&request))
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RateLimitLayer").field("limiter", &self.0.limiter).finish_non_exhaustive()
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit { layer: self.clone(), inner }
    }
}

/// The service that [`RateLimitLayer`] makes. It answers a refusal by itself.
#[derive(Clone, Debug)]
pub struct RateLimit<S> {
    layer: RateLimitLayer,
    inner: S,
}

impl<S, B, R> Service<http::Request<B>> for RateLimit<S>
where
    S: Service<http::Request<Body<B>>, Response = http::Response<R>> + Clone,
    B: http_body::Body,
{
    type Response = http::Response<Body<R>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, B>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let peer = peer::of(request.extensions());
        let mut arrival = self.layer.receive(request, Audience::Handler);
        match self.layer.ask(&mut arrival.head, peer, Audience::Handler).map(at_once) {
            None => ResponseFuture::skipped(arrival, &mut self.inner),
            Some(Ok(answer)) => ResponseFuture::decided(arrival, answer, &mut self.inner),
            Some(Err(reply)) => {
                // The service that was made ready goes with the request.
                let fresh = self.inner.clone();
                ResponseFuture::waiting(arrival, reply, std::mem::replace(&mut self.inner, fresh))
            }
        }
    }
}

#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for RateLimit<S> {
    const NAME: &'static str = S::NAME;
}
