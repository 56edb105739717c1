//! TLS on the listeners, from PEM files that reload.

mod client_name;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use arc_swap::ArcSwap;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::ServerName;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use tracing::{error, info};
use weirgate::pem::{read_certificates, read_key};
use weirgate::watch::Stamp;

use self::client_name::ClientNameVerifier;
use crate::watch::Watch;

/// A listener's TLS settings, read afresh for each connection.
pub type Tls = Arc<ArcSwap<rustls::ServerConfig>>;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "TLS")]
#[group(id = "tls")]
pub struct Args {
    /// Serve TLS with this PEM certificate chain, the server's own first. It reloads when it changes
    #[arg(long, env = "WEIRGATE_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key [default: in the certificate's file]
    #[arg(long, env = "WEIRGATE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Demand a client certificate that one of these PEM certificates vouches for
    #[arg(long, env = "WEIRGATE_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,
    /// Demand that the client's certificate is for this DNS name or IP address
    #[arg(long, env = "WEIRGATE_TLS_CLIENT_NAME", value_name = "NAME", requires = "tls_client_ca")]
    pub tls_client_name: Option<String>,
}

impl Args {
    /// Whether only the holder of a client certificate can connect.
    pub fn authenticates(&self) -> bool {
        self.tls_client_ca.is_some()
    }

    /// Loads the files, and adds a watch that reloads them. Returns `None` if no certificate is named.
    pub fn start(&self, watches: &mut Vec<Watch>) -> anyhow::Result<Option<Tls>> {
        let Some(chain) = self.tls_cert.clone() else { return Ok(None) };
        let files: Vec<_> =
            [&self.tls_cert, &self.tls_key, &self.tls_client_ca].into_iter().flatten().cloned().collect();
        let look = move || files.iter().map(|file| Stamp::of(file)).collect();
        let loaded = look();
        let tls = Arc::new(ArcSwap::from_pointee(self.read(&chain)?));
        let (args, current) = (self.clone(), tls.clone());
        let watch = Watch::start(loaded, look, move || match args.read(&chain) {
            Ok(config) => {
                current.store(Arc::new(config));
                info!("reloaded the TLS certificate from {}", chain.display());
            }
            Err(error) => error!("keeping the old TLS certificate: {error:#}"),
        })?;
        watches.push(watch);
        Ok(Some(tls))
    }

    fn read(&self, chain_file: &Path) -> anyhow::Result<ServerConfig> {
        let key_file = self.tls_key.as_deref().unwrap_or(chain_file);
        let chain = read_certificates(chain_file).map_err(anyhow::Error::msg)?;
        let key = read_key(key_file).map_err(anyhow::Error::msg)?;
        let provider = Arc::new(aws_lc_rs::default_provider());
        let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let builder = builder.with_client_cert_verifier(self.client_verifier(provider)?);
        let (chain_file, key_file) = (chain_file.display(), key_file.display());
        let mut config = builder.with_single_cert(chain, key).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                anyhow!("the key in {key_file} is not that of the first certificate in {chain_file}")
            }
            error => anyhow!("cannot use the certificate in {chain_file} with the key in {key_file}: {error}"),
        })?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config)
    }

    fn client_verifier(&self, provider: Arc<CryptoProvider>) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
        let Some(file) = &self.tls_client_ca else { return Ok(WebPkiClientVerifier::no_client_auth()) };
        let inner = WebPkiClientVerifier::builder_with_provider(read_roots(file)?.into(), provider).build()?;
        let Some(name) = &self.tls_client_name else { return Ok(inner) };
        let name = ServerName::try_from(name.clone())
            .map_err(|_| anyhow!("the client's name {name:?} is neither a DNS name nor an IP address"))?;
        Ok(Arc::new(ClientNameVerifier { inner, name }))
    }
}

/// Reads the certificates of the authorities to trust.
pub fn read_roots(file: &Path) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in read_certificates(file).map_err(anyhow::Error::msg)? {
        roots.add(certificate).with_context(|| format!("{} holds a damaged certificate", file.display()))?;
    }
    Ok(roots)
}
