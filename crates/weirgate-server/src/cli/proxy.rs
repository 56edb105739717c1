//! `weirgate proxy`: limits the requests to an application, as its reverse proxy.

use std::path::PathBuf;
use std::time::Duration;

use http::uri::Scheme;

use super::service;
use crate::doors::proxy::Proxy;
use crate::flags::duration;
use crate::net::listen::Listeners;
use crate::net::upstream::{Upstream, Url};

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
    /// HostHeader name the Host header carries [default: client, but upstream for https://]
    #[arg(long, env = "WEIRGATE_UPSTREAM_HOST", value_name = "WHOSE", ignore_case = true)]
    upstream_host: Option<HostHeader>,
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
enum HostHeader {
    Client,
    Upstream,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // A TLS server picks its site by the name in the handshake, and expects the same one in Host.
    let keeps_host = args.upstream_host.map_or(args.upstream.scheme == Scheme::HTTP, |host| host == HostHeader::Client);
    let upstream = Upstream::new(args.upstream, args.upstream_ca.as_deref(), args.connect_timeout)?;
    let mut watches = Vec::new();
    let tls = args.service.tls.start(&mut watches)?;
    let limiter = args.service.limiter()?;
    tracing::info!("forwarding to {}", upstream.url);
    let mut listeners = Listeners::default();
    listeners.add("main", &args.service.listen(), tls.clone(), {
        let (limiter, timeout) = (limiter.clone(), args.upstream_timeout);
        move || Proxy::new(limiter.clone(), upstream.clone(), timeout, keeps_host)
    })?;
    args.service.run(listeners, limiter, tls, watches)
}
