//! What `serve` and `proxy` share: the limiter, the admin listener and reloading.

use anyhow::Context;
use prometheus_client::registry::Registry;
use tracing::warn;
use weirgate::Limiter;

use crate::admin::{self, Admin};
use crate::flags::PolicyArgs;
use crate::net::listen::{self, Address, Handshakes, Listeners, ProxyProtocol};
use crate::net::tls::{self, Tls};
use crate::watch::Watch;

#[derive(clap::Args)]
#[group(id = "service")]
pub struct Args {
    /// Where to listen: HOST:PORT or unix:PATH [default: 127.0.0.1:8080]
    #[arg(long, env = "WEIRGATE_LISTEN", value_name = "ADDR")]
    pub listen: Option<Address>,
    /// Require a PROXY protocol header, version 1 or 2, of every connection to --listen
    #[arg(long, env = "WEIRGATE_PROXY_PROTOCOL", value_parser = clap::builder::BoolishValueParser::new())]
    pub proxy_protocol: bool,
    /// Where to serve health, metrics and the dashboard [default: 127.0.0.1:9090, if it is free]
    #[arg(long, env = "WEIRGATE_ADMIN_LISTEN", value_name = "ADDR")]
    pub admin_listen: Option<Address>,
    #[command(flatten)]
    admin: admin::Args,
    #[command(flatten)]
    pub policy: PolicyArgs,
    /// Where counters are kept, in place of the policy's store: memory, file:DIR or redis://HOST:PORT
    #[arg(long, env = "WEIRGATE_STORE", value_name = "URL", hide_env_values = true, help_heading = "Policy")]
    pub store: Option<String>,
    #[command(flatten)]
    pub tls: tls::Args,
    /// Serve the admin listener with the same TLS
    #[arg(long, env = "WEIRGATE_ADMIN_TLS", value_parser = clap::builder::BoolishValueParser::new())]
    #[arg(help_heading = "TLS")]
    admin_tls: bool,
    #[command(flatten)]
    connections: listen::Args,
}

impl Args {
    pub fn listen(&self) -> Address {
        self.listen.clone().unwrap_or(Address::Tcp(([127, 0, 0, 1], 8080).into()))
    }

    pub fn limiter(&self) -> anyhow::Result<Limiter> {
        let builder = Limiter::builder(self.policy.load()?).watch(true).metrics(!self.admin.no_metrics);
        Ok(self.store.iter().fold(builder, |builder, url| builder.store_url(url)).build()?)
    }

    /// Those of the main listener.
    pub fn handshakes(&self, limiter: &Limiter, tls: Option<Tls>) -> Handshakes {
        Handshakes { proxy_protocol: self.proxy_protocol.then(|| ProxyProtocol::new(limiter.clone())), tls }
    }

    /// Adds the admin listener, and serves until told to stop. `tls` is the main listener's, and `registry` has the front
    /// doors' own metrics.
    pub fn run(
        &self,
        mut listeners: Listeners,
        limiter: Limiter,
        tls: Option<Tls>,
        watches: Vec<Watch>,
        registry: Registry,
    ) -> anyhow::Result<()> {
        anyhow::ensure!(tls.is_some() || !self.admin_tls, "--admin-tls needs --tls-cert");
        let admin_tls = tls.filter(|_| self.admin_tls);
        let default = admin::DEFAULT_ADDRESS.parse().map_err(anyhow::Error::msg)?;
        let address = self.admin_listen.as_ref().unwrap_or(&default);
        let handler = Admin::new(&self.admin, address, limiter.clone(), registry)?;
        let admin = listeners.add("admin", address, admin_tls, move || handler.clone());
        match admin {
            Err(error) if self.admin_listen.is_none() => {
                warn!("running without the admin listener: {error:#}; choose another address with --admin-listen");
            }
            _ => admin.context("--admin-listen")?,
        }
        let reloaded = limiter.clone();
        let result = listeners.run(&self.connections, move || {
            drop(reloaded.reload());
            watches.iter().for_each(Watch::reload);
        });
        limiter.close();
        result
    }
}
