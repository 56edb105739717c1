//! `weirgate serve`: the front doors that answer with a decision.

use anyhow::ensure;
use prometheus_client::registry::Registry;

use super::service;
use crate::doors::api::Api;
use crate::doors::envoy::{self, Envoy, Replacement};
use crate::doors::forward_auth::ForwardAuth;
use crate::doors::router::Router;
use crate::net::auth::Token;
use crate::net::listen::{Address, Listeners};
use crate::net::tls;

const EXAMPLES: &str = r#"Examples:
  weirgate serve --limit 5/minute
  curl -i -d '{"user": "ann"}' http://127.0.0.1:8080/v1/check

  weirgate serve --policy weirgate.yaml --store redis://127.0.0.1:6379 --listen 0.0.0.0:8080 --token "$TOKEN"
  weirgate serve --envoy-config /data/ratelimit/config --no-auth

Envoy calls the same listener by gRPC, Traefik and Caddy at /v1/forward-auth, and nginx at /v1/auth-request."#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(id = "serve")]
pub struct Args {
    /// The secret that callers must send as `Authorization: Bearer TOKEN`
    #[arg(long, env = "WEIRGATE_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Listen beyond loopback without a token, where the network keeps strangers out
    #[arg(long, env = "WEIRGATE_NO_AUTH", value_parser = clap::builder::BoolishValueParser::new())]
    no_auth: bool,
    /// A second listener, for an Envoy that expects gRPC on a port of its own [default with --envoy-config: port 8081]
    #[arg(long, env = "WEIRGATE_GRPC_LISTEN", value_name = "ADDR")]
    grpc_listen: Option<Address>,
    /// The gRPC listener's TLS, where that is not the main listener's.
    #[arg(skip)]
    grpc_tls: Option<tls::Args>,
    #[command(flatten)]
    service: service::Args,
    #[command(flatten)]
    envoy: envoy::Args,
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    let token = args.token.as_deref().map(|text| Token::new("--token", text)).transpose()?;
    ensure!(token.is_none() || !args.no_auth, "--token and --no-auth contradict each other");
    let replacement = args.envoy.load(&args.service.policy)?;
    if let Some(replacement) = &replacement {
        args.inherit_listeners(replacement)?;
    }
    args.check_exposure()?;

    let mut watches = Vec::new();
    let tls = args.service.tls.start(&mut watches)?;
    let grpc_tls = args.grpc_tls.as_ref().map_or(Ok(tls.clone()), |own| own.start(&mut watches))?;
    let limiter = match &replacement {
        Some(replacement) => replacement.start(args.service.store.as_deref(), &mut watches)?,
        None => args.service.limiter()?,
    };
    let mut registry = Registry::default();
    let _statsd = replacement.as_ref().map(|it| it.publish_stats(&limiter, &mut registry)).transpose()?;
    let router = Router {
        has_policy: replacement.is_none() || args.service.policy.is_given(),
        api: Api::new(limiter.clone(), token.clone()),
        forward_auth: ForwardAuth::new(limiter.clone(), token.clone()),
        envoy: Envoy::new(limiter.clone(), replacement.map(|replacement| replacement.planner), token),
    };
    let for_each_worker = move || router.clone();
    let mut listeners = Listeners::default();
    listeners.add(
        "main",
        &args.service.listen(),
        args.service.handshakes(&limiter, tls.clone()),
        for_each_worker.clone(),
    )?;
    if let Some(address) = &args.grpc_listen {
        listeners.add("gRPC", address, grpc_tls, for_each_worker)?;
    }
    args.service.run(listeners, limiter, tls, watches, registry)
}

impl Args {
    pub fn replaces_envoys_service(&self) -> bool {
        self.envoy.applies(&self.service.policy)
    }

    /// Takes the listeners that no flag has named from the variables and defaults of envoyproxy/ratelimit.
    fn inherit_listeners(&mut self, replacement: &Replacement) -> anyhow::Result<()> {
        if self.service.tls.tls_cert.is_none() {
            self.grpc_tls = replacement.grpc_tls()?;
        }
        if self.grpc_listen.is_none() && (self.service.listen.is_none() || replacement.names_grpc_address()) {
            self.grpc_listen = Some(replacement.grpc_address(self.restricts_callers(self.grpc_tls()))?);
        }
        if let Some(tls) = self.grpc_tls.take_if(|_| self.grpc_listen.is_none()) {
            self.service.tls = tls;
        }
        if self.service.listen.is_none() {
            self.service.listen = Some(replacement.http_address(self.restricts_callers(&self.service.tls))?);
        }
        if self.service.admin_listen.is_none() {
            self.service.admin_listen = replacement.metrics_address()?;
        }
        Ok(())
    }

    fn grpc_tls(&self) -> &tls::Args {
        self.grpc_tls.as_ref().unwrap_or(&self.service.tls)
    }

    /// Whether a listener with this TLS authenticates its callers, or `--no-auth` says that the network does.
    fn restricts_callers(&self, tls: &tls::Args) -> bool {
        self.token.is_some() || self.no_auth || tls.authenticates()
    }

    fn check_exposure(&self) -> anyhow::Result<()> {
        ensure!(
            !self.service.proxy_protocol || self.restricts_callers(&self.service.tls),
            "with --proxy-protocol, anyone who can reach the load balancer could spend any client's quota: \
             set --token or --tls-client-ca, or --no-auth on a closed network"
        );
        let grpc = self.grpc_listen.clone().map(|address| (address, self.grpc_tls()));
        for (address, tls) in [(self.service.listen(), &self.service.tls)].into_iter().chain(grpc) {
            ensure!(
                address.is_local() || self.restricts_callers(tls),
                "anyone who can reach {address} could spend any client's quota: \
                 set --token or --tls-client-ca, or --no-auth on a closed network"
            );
        }
        Ok(())
    }
}
