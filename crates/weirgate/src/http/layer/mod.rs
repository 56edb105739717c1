//! The tower layer: asks the limiter about each request, and follows an admitted one to the end of its response.

mod body;
mod buffered;
mod completion;
mod exchange;
mod future;
pub(super) mod grpc;
mod llm_request;
mod memory;
mod meter;
mod pacer;
mod peer;
mod provider;
mod reading;
mod refusal;
mod settings;
mod source;
mod stacking;
mod timing;
mod usage_report;

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Method, Version, request::Parts};
use http_body::Body as _;
use tower::{BoxError, Layer, Service};

use self::llm_request::LlmRequest;
pub use self::{body::Body, future::ResponseFuture, meter::Unanswered, reading::Tunnelled, usage_report::UsageReport};
use self::{exchange::PendingRequest, future::if_ready, reading::Sender, settings::Settings, stacking::Destination};
use crate::request::RequestBody;
use crate::{Admission, Error, Limiter, Peer, Reply, Request};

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

impl RateLimitLayer {
    /// A layer that follows the limiter's policy, through its reloads.
    pub fn new(limiter: Limiter) -> Self {
        Self(Arc::new(Settings { limiter, attributes: None, skip: None, body_memory: Arc::default() }))
    }

    /// A clone for another thread, which shares no reference count with this one.
    #[doc(hidden)]
    #[must_use]
    pub fn for_worker(&self) -> Self {
        Self(Arc::new(Settings::clone(&self.0)))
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
    /// This is for a proxy. It ignores outer layers, and puts no decision or hold in the request's extensions.
    #[inline]
    pub fn run<S, B>(&self, request: http::Request<B>, peer: Peer, mut inner: S) -> ResponseFuture<S, B>
    where
        S: Service<http::Request<Body<B>>>,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
    {
        let mut pending = self.receive(request, Destination::Upstream);
        match self.ask(&mut pending, peer) {
            Next::Skip => ResponseFuture::skipped(pending, &mut inner),
            Next::Read(sender) => ResponseFuture::reading(pending, *sender, inner),
            Next::Follow(reply) => match if_ready(reply) {
                Ok(result) => ResponseFuture::decided(pending, result, &mut inner),
                Err(reply) => ResponseFuture::waiting(pending, reply, inner),
            },
        }
    }

    #[inline]
    fn receive<B>(&self, request: http::Request<B>, destination: Destination) -> PendingRequest<B> {
        let (head, body) = request.into_parts();
        PendingRequest { settings: self.0.clone(), head, body: body.into(), destination, caller: None, llm: None }
    }

    #[inline]
    fn ask<B: http_body::Body<Data = Bytes, Error: Into<BoxError>>>(
        &self,
        pending: &mut PendingRequest<B>,
        peer: Peer,
    ) -> Next {
        let (Settings { limiter, attributes, skip, .. }, head, destination) =
            (&*self.0, &mut pending.head, pending.destination);
        stacking::remove_forged_headers(head, destination);
        if stacking::is_counted(head, limiter, destination) || skip.as_ref().is_some_and(|skip| skip(head)) {
            return Next::Skip;
        }
        let mut request = Request::http(&head.method, &head.uri, &head.headers, peer);
        if let Some(fill) = attributes {
            fill(head, &mut request);
        }
        // In HTTP/2 no header need announce a body, and a proxy has removed the one that announces a chunked body.
        let may_hide_body = head.version >= Version::HTTP_2 || destination == Destination::Upstream;
        if head.method == Method::OPTIONS && may_hide_body && !pending.body.is_end_stream() {
            request.set("header.transfer-encoding", "chunked");
        }
        pending.caller = limiter.identify(&mut request);
        if peer == Peer::Unknown {
            peer::warn_if_unidentified(&request, limiter);
        }
        let policy = limiter.policy();
        // Policies that never read a body pay nothing more.
        if policy.body.is_some() || policy.llm.is_some() {
            let is_tunnelled = head.extensions.get::<Tunnelled>().is_some();
            pending.llm = policy
                .llm
                .as_ref()
                .map(|_| Box::new(LlmRequest::new(head, !pending.body.is_end_stream(), is_tunnelled)));
            request.set_body(Some(RequestBody::Unread { llm: None }));
            if let lookup @ Some(_) = limiter.look_up(&request) {
                let (attributes, need) = (request.into_given(), Default::default());
                return Next::Read(Box::new(Sender { peer, attributes, need, lookup }));
            }
            if let Some(need) = limiter.body_need(&request, pending.llm.as_ref().is_some_and(|llm| llm.has_prompt())) {
                return Next::Read(Box::new(Sender { peer, attributes: request.into_given(), need, lookup: None }));
            }
            request.set_body(reading::unneeded_body(pending.llm.as_deref()));
        }
        Next::Follow(limiter.admit(&request))
    }
}

/// What to do with a request whose head has been seen.
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Next {
    /// The application skips it, or this limiter has counted it already.
    Skip,
    Read(Box<Sender>),
    Follow(Reply<Result<Admission, Error>>),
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
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    type Response = http::Response<Body<R>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, B>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let peer = peer::of(request.extensions());
        let mut pending = self.layer.receive(request, Destination::Handler);
        // Only the service that `poll_ready` was called on may be called, so the clone stays here.
        let take_ready = |inner: &mut S| std::mem::replace(inner, inner.clone());
        match self.layer.ask(&mut pending, peer) {
            Next::Skip => ResponseFuture::skipped(pending, &mut self.inner),
            Next::Read(sender) => ResponseFuture::reading(pending, *sender, take_ready(&mut self.inner)),
            Next::Follow(reply) => match if_ready(reply) {
                Ok(result) => ResponseFuture::decided(pending, result, &mut self.inner),
                Err(reply) => ResponseFuture::waiting(pending, reply, take_ready(&mut self.inner)),
            },
        }
    }
}

#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for RateLimit<S> {
    const NAME: &'static str = S::NAME;
}
