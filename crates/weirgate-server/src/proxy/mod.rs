//! `weirgate proxy`: the tower layer around a forwarder.

mod forward;
mod headers;
mod pool;
mod transfer;
mod tunnel;
pub mod upstream;

use std::convert::Infallible;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use http::uri::Scheme;
use http::{Request, Response, StatusCode};
use http_body::Body as _;
use http_body_util::Either;
use hyper::body::Incoming;
use tower::service_fn;
use weirgate::Limiter;
use weirgate::http::RateLimitLayer;

use self::forward::{Forwarder, Hop};
use self::headers::Kind;
use self::transfer::Upload;
use self::tunnel::Tunnel;
use self::upstream::{Upstream, Url};
use crate::body::Body;
use crate::cli::duration;
use crate::listen::{Arriving, Client, Handler, Listeners};
use crate::service;

const EXAMPLES: &str = "\
Examples:
  weirgate proxy --upstream http://127.0.0.1:3000 --limit 5/minute
  weirgate proxy --upstream https://app.internal --policy weirgate.yaml --listen 0.0.0.0:80";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(id = "proxy")]
pub struct Args {
    /// Where admitted requests go: http://HOST:PORT, https://HOST:PORT or unix:PATH
    #[arg(long, short, env = "WEIRGATE_UPSTREAM", value_name = "URL")]
    upstream: Url,
    /// Whose name the Host header carries [default: client, but upstream for https://]
    #[arg(long, env = "WEIRGATE_UPSTREAM_HOST", value_name = "WHOSE", ignore_case = true)]
    upstream_host: Option<Whose>,
    /// PEM certificates that vouch for an https:// upstream, in place of the system's
    #[arg(long, env = "WEIRGATE_UPSTREAM_CA", value_name = "FILE")]
    upstream_ca: Option<PathBuf>,
    /// How long an exchange with the upstream may go without a byte in either direction
    #[arg(long, env = "WEIRGATE_UPSTREAM_TIMEOUT", value_name = "TIME", default_value = "60s", value_parser = duration)]
    upstream_timeout: Duration,
    /// How long connecting to the upstream may take
    #[arg(long, env = "WEIRGATE_CONNECT_TIMEOUT", value_name = "TIME", default_value = "5s", value_parser = duration)]
    connect_timeout: Duration,
    #[command(flatten)]
    service: service::Args,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Whose {
    Client,
    Upstream,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // A TLS server picks its site by the name in the handshake, and expects the same one in Host.
    let keeps_host = args.upstream_host.map_or(args.upstream.scheme == Scheme::HTTP, |whose| whose == Whose::Client);
    let upstream = Upstream::new(args.upstream, args.upstream_ca.as_deref(), args.connect_timeout)?;
    let mut watches = Vec::new();
    let tls = args.service.tls.start(&mut watches)?;
    let limiter = args.service.limiter()?;
    tracing::info!("forwarding to {}", upstream.url);
    let mut listeners = Listeners::default();
    listeners.add("main", &args.service.listen(), tls.clone(), {
        let (limiter, timeout) = (limiter.clone(), args.upstream_timeout);
        move || Proxy {
            limiter: limiter.clone(),
            layer: RateLimitLayer::new(limiter.clone()),
            forwarder: Forwarder::new(upstream.clone(), timeout, keeps_host),
        }
    })?;
    args.service.run(listeners, limiter, tls, watches)
}

struct Proxy {
    limiter: Limiter,
    layer: RateLimitLayer,
    forwarder: Forwarder,
}

impl Handler for Proxy {
    const CANCELS: bool = true;

    async fn handle(&self, request: Request<Incoming>, client: &Rc<Client>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let kind = match headers::admit(&mut head, !body.is_end_stream()) {
            Ok(kind) => kind,
            Err(problem) => return problem.into_response(),
        };
        let (tunnel, body) = match head.extensions.remove().filter(|_| kind == Kind::WebSocket).map(Tunnel::new) {
            Some((tunnel, received)) => (Some(tunnel), Either::Right(received)),
            None => (None, Either::Left(Arriving::new(body, client))),
        };
        let attributes = weirgate::Request::http(&head.method, &head.uri, &head.headers, client.peer());
        let trusted = self.limiter.policy().trusted_proxies().trusts(&attributes);
        drop(attributes);

        let far_end = tunnel.as_ref().map(|tunnel| tunnel.far_end.clone());
        let hop = Hop { client: client.clone(), trusted, kind, far_end };
        let forward = service_fn(move |request: Request<_>| {
            let ((head, body), hop) = (request.into_parts(), hop.clone());
            async move { Ok::<_, Infallible>(self.forwarder.forward(head, Upload::new(body), hop).await) }
        });
        let Ok(response) = self.layer.run(Request::from_parts(head, body), client.peer(), forward).await;

        let mut response = response.map(Body::streamed);
        if let Some(tunnel) = tunnel.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            tunnel.run(client, std::mem::take(response.body_mut()), self.forwarder.timeout);
        }
        response
    }
}
