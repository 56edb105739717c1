//! What `serve` and `proxy` share: the limiter, the admin listener and reloading.

use anyhow::Context;
use tracing::warn;
use weirgate::Limiter;

use crate::admin::Admin;
use crate::cli::PolicyArgs;
use crate::listen::{self, Address, Listeners};

const DEFAULT_ADMIN_ADDRESS: &str = "127.0.0.1:9090";

#[derive(clap::Args)]
#[group(id = "service")]
pub struct Args {
    /// Where to listen: HOST:PORT or unix:PATH
    #[arg(long, env = "WEIRGATE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub listen: Address,
    /// Where to serve health, metrics and the dashboard [default: 127.0.0.1:9090, if it is free]
    #[arg(long, env = "WEIRGATE_ADMIN_LISTEN", value_name = "ADDR")]
    admin_listen: Option<Address>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Where counters are kept, in place of the policy's store: memory, file:DIR or redis://HOST:PORT
    #[arg(long, env = "WEIRGATE_STORE", value_name = "URL", hide_env_values = true, help_heading = "Policy")]
    store: Option<String>,
    #[command(flatten)]
    connections: listen::Args,
}

impl Args {
    pub fn limiter(&self) -> anyhow::Result<Limiter> {
        let builder = Limiter::builder(self.policy.load()?).watch(true);
        Ok(self.store.iter().fold(builder, |builder, url| builder.store_url(url)).build()?)
    }

    /// Adds the admin listener, and serves until told to stop.
    pub fn run(&self, mut listeners: Listeners, limiter: Limiter) -> anyhow::Result<()> {
        let default = DEFAULT_ADMIN_ADDRESS.parse().map_err(anyhow::Error::msg)?;
        let admin = listeners.add("admin", self.admin_listen.as_ref().unwrap_or(&default), None, || Admin);
        match admin {
            Err(error) if self.admin_listen.is_none() => {
                warn!("running without the admin listener: {error:#}; choose another address with --admin-listen");
            }
            _ => admin.context("--admin-listen")?,
        }
        listeners.run(&self.connections, move || drop(limiter.reload()))
    }
}
