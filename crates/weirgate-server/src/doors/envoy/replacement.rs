//! `--envoy-config`: running in place of envoyproxy/ratelimit, with its files, variables and ports.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use prometheus_client::registry::Registry;
use tracing::{error, info, warn};
use weirgate::store::StoreSettings;
use weirgate::watch::Stamp;
use weirgate::{Clock, Limiter, Policy};

use super::by_config::Planner;
use super::config::Source;
use super::environment::Environment;
use super::redis;
use super::settings::Settings;
use super::stats::{Event, Exposition, Statsd};
use crate::flags::PolicyArgs;
use crate::net::listen::Address;
use crate::net::tls;
use crate::watch::Watch;

const XDS: &str = "GRPC_XDS_SOTW";

#[derive(clap::Args)]
#[group(id = "envoy")]
pub struct Args {
    /// Answer Envoy by the YAML of envoyproxy/ratelimit, and read that program's variables
    #[arg(long, env = "WEIRGATE_ENVOY_CONFIG", value_name = "FILE|DIR", help_heading = "Policy")]
    envoy_config: Option<PathBuf>,
}

impl Args {
    /// True if the flag is given, or if there is no policy and a variable says where envoyproxy/ratelimit has its limits.
    pub fn applies(&self, policy: &PolicyArgs) -> bool {
        let is_deployed = |environment: Environment| {
            environment.text("RUNTIME_SUBDIRECTORY").is_some() || environment.text("CONFIG_TYPE") == Some(XDS)
        };
        self.envoy_config.is_some() || (!policy.is_given() && is_deployed(Environment::of_this_process()))
    }

    pub fn load(&self, policy: &PolicyArgs) -> anyhow::Result<Option<Replacement>> {
        if !self.applies(policy) {
            return Ok(None);
        }
        let environment = Environment::of_this_process();
        let path = self.envoy_config.clone().map_or_else(|| runtime_folder(&environment), Ok)?;
        let source = Source { path, merge: environment.flag("MERGE_DOMAIN_CONFIG")? };
        let (stamps, config) = (source.stamps(), source.load()?);
        let policy = if policy.is_given() { policy.load()? } else { Policy::parse("rules: []")? };
        let settings = Settings::read(&environment, policy.namespace())?;
        let planner = Arc::new(Planner { config: ArcSwap::from_pointee(config), settings, stats: Arc::default() });
        planner.stats.count(Event::ConfigLoadSuccess);
        Ok(Some(Replacement { environment, source, stamps, planner, policy }))
    }
}

fn runtime_folder(environment: &Environment) -> anyhow::Result<PathBuf> {
    ensure!(
        environment.text("CONFIG_TYPE") != Some(XDS),
        "CONFIG_TYPE={XDS} is not supported: give the limits as files, with --envoy-config"
    );
    let root = Path::new(environment.text("RUNTIME_ROOT").unwrap_or("/srv/runtime_data/current"));
    let middle = environment.text("RUNTIME_SUBDIRECTORY").unwrap_or_default().trim_start_matches('/');
    Ok(root.join(middle).join(environment.text("RUNTIME_APPDIRECTORY").unwrap_or("config")))
}

/// The files and variables of envoyproxy/ratelimit, loaded.
pub struct Replacement {
    environment: Environment,
    source: Source,
    stamps: Vec<Stamp>,
    pub planner: Arc<Planner>,
    /// For the other front doors, and the store's settings.
    policy: Policy,
}

impl Replacement {
    /// Opens the store, and starts to watch the files. `store` is the value of `--store`.
    pub fn start(&self, store: Option<&str>, watches: &mut Vec<Watch>) -> anyhow::Result<Limiter> {
        let settings = self.store_settings(store)?;
        let memory_by_default = settings.url.is_none() && !settings.durable;
        let store = weirgate::store::open(&settings, Clock::system())?;
        let presence = store.join(self.planner.settings.namespace_id);
        let limiter = Limiter::builder(self.policy.clone()).store(store).watch(true).build()?;
        info!("{} limits for Envoy from {}", self.planner.config.load().rules().len(), self.source.path.display());

        let (source, planner, observed) = (self.source.clone(), self.planner.clone(), limiter.clone());
        let reload = move || {
            // The watch lasts as long as the server, and so keeps this node among those that share the limits.
            let _ = &presence;
            let result = reload(&source, &planner, memory_by_default).map_err(|error| format!("{error:#}"));
            if let Err(cause) = &result {
                error!("keeping the old limits for Envoy: {cause}");
            }
            planner.stats.count(if result.is_ok() { Event::ConfigLoadSuccess } else { Event::ConfigLoadError });
            observed.record_reload(result);
        };
        let source = self.source.clone();
        watches.push(Watch::start(self.stamps.clone(), move || source.stamps(), reload)?);
        Ok(limiter)
    }

    /// Adds the statistics to `registry`, and sends them to StatsD until the result is dropped.
    pub fn publish_stats(&self, limiter: &Limiter, registry: &mut Registry) -> anyhow::Result<Statsd> {
        for name in ["PROMETHEUS_MAPPER_YAML", "USE_DOG_STATSD_MOGRIFIERS"] {
            if self.environment.text(name).is_some() {
                warn!("{name} is not supported: the metrics have their default names");
            }
        }
        if self.environment.text("PROMETHEUS_PATH").is_some_and(|path| path != "/metrics") {
            warn!("PROMETHEUS_PATH is not supported: the metrics are at /metrics");
        }
        let stats = self.planner.stats.clone();
        registry.register_collector(Box::new(Exposition { stats: stats.clone(), limiter: limiter.clone() }));
        Statsd::start(&self.environment, stats, limiter.clone())
    }

    fn store_settings(&self, flag: Option<&str>) -> anyhow::Result<StoreSettings> {
        let mut settings = self.policy.store_settings().clone();
        settings.url = match flag.or(settings.url.as_deref()) {
            Some(url) => Some(url.to_owned()),
            None => redis::store_url(&self.environment)?,
        };
        settings.prefix = settings.prefix.or_else(|| self.environment.text("CACHE_KEY_PREFIX").map(String::from));
        settings.durable |= self.planner.config.load().needs_durable_store();
        settings.policy_path = settings.policy_path.or_else(|| std::path::absolute(&self.source.path).ok());
        Ok(settings)
    }

    /// Where envoyproxy/ratelimit would serve HTTP. See [`Self::address`] for `may_expose`.
    pub fn http_address(&self, may_expose: bool) -> anyhow::Result<Address> {
        self.address(["HOST", "PORT"], "8080", may_expose)
    }

    pub fn grpc_address(&self, may_expose: bool) -> anyhow::Result<Address> {
        match self.environment.text("GRPC_UDS") {
            Some(path) => Ok(Address::Unix(path.into())),
            None => self.address(["GRPC_HOST", "GRPC_PORT"], "8081", may_expose),
        }
    }

    pub fn names_grpc_address(&self) -> bool {
        ["GRPC_UDS", "GRPC_HOST", "GRPC_PORT"].iter().any(|name| self.environment.text(name).is_some())
    }

    /// envoyproxy/ratelimit listens on every interface by default. Weirgate does so only if `may_expose`: callers must
    /// authenticate, or `--no-auth` is given.
    fn address(&self, names: [&str; 2], default_port: &str, may_expose: bool) -> anyhow::Result<Address> {
        let [host, port] = names.map(|name| self.environment.text(name));
        let host = host.unwrap_or(if may_expose { "0.0.0.0" } else { "127.0.0.1" }).trim_matches(['[', ']']);
        let (host, port) =
            (if host.contains(':') { format!("[{host}]") } else { host.into() }, port.unwrap_or(default_port));
        let address = format!("{host}:{port}");
        address.parse().ok().with_context(|| format!("{} make {address}, which is no address", names.join(" and ")))
    }

    /// Where envoyproxy/ratelimit would serve `/metrics`.
    pub fn metrics_address(&self) -> anyhow::Result<Option<Address>> {
        let address = self.environment.text("PROMETHEUS_ADDR").unwrap_or(":9090");
        let wanted = self.environment.flag("USE_PROMETHEUS")?;
        wanted.then(|| address.parse()).transpose().map_err(anyhow::Error::msg).context("PROMETHEUS_ADDR")
    }

    pub fn grpc_tls(&self) -> anyhow::Result<Option<tls::Args>> {
        if !self.environment.flag("GRPC_SERVER_USE_TLS")? {
            return Ok(None);
        }
        let file = |name| self.environment.text(name).map(PathBuf::from);
        let tls = tls::Args {
            tls_cert: file("GRPC_SERVER_TLS_CERT"),
            tls_key: file("GRPC_SERVER_TLS_KEY"),
            tls_client_ca: file("GRPC_CLIENT_TLS_CACERT"),
            tls_client_name: self.environment.text("GRPC_CLIENT_TLS_SAN").map(String::from),
        };
        ensure!(tls.tls_cert.is_some(), "GRPC_SERVER_USE_TLS needs GRPC_SERVER_TLS_CERT");
        ensure!(
            tls.authenticates() || tls.tls_client_name.is_none(),
            "GRPC_CLIENT_TLS_SAN needs GRPC_CLIENT_TLS_CACERT"
        );
        Ok(Some(tls))
    }

    /// What `validate` prints.
    pub fn summary(&self) -> anyhow::Result<String> {
        let mut summary = format!("{} is valid.\n", self.source.path.display());
        for rule in self.planner.config.load().rules() {
            let rate = rule.rate.map_or("unlimited".into(), |(count, unit)| format!("{count}/{}", unit.name()));
            let (shadow, quota) =
                (if rule.shadow_mode { " (shadow)" } else { "" }, if rule.quota_mode { " (quota)" } else { "" });
            writeln!(summary, "  {}: {rate}{shadow}{quota}", rule.label.name.escape_debug())?;
        }
        Ok(summary)
    }
}

/// `memory_by_default` says that no store was named, and that no limit needed the file store at start-up.
fn reload(source: &Source, planner: &Planner, memory_by_default: bool) -> anyhow::Result<()> {
    let config = source.load()?;
    ensure!(
        !(memory_by_default && config.needs_durable_store()),
        "a limit of a day or longer is kept in the file store, so this change needs a restart"
    );
    let count = config.rules().len();
    planner.config.store(Arc::new(config));
    info!("reloaded {count} limits for Envoy from {}", source.path.display());
    Ok(())
}
