//! TLS to Redis.

use std::{io, sync::Arc};

use rustls::{
    CertificateError::{NotValidForName, NotValidForNameContext},
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, ServerName, UnixTime},
};

use super::url::{Address, TlsFiles};
use crate::pem::{read_certificates, read_key};

pub(super) struct Tls {
    config: ClientConfig,
    verifier: Arc<WebPkiServerVerifier>,
    /// The hosts of the store's URL.
    configured: Vec<ServerName<'static>>,
    accepts_any_name: bool,
}

impl Tls {
    pub fn new(files: &TlsFiles, configured: &[Address]) -> Result<Self, String> {
        let provider = CryptoProvider::get_default().cloned().unwrap_or_else(|| aws_lc_rs::default_provider().into());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &files.authority {
            Some(path) => read_certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let verifier = verifier.map_err(|_| "there is no certificate to trust: name a file of them with ?ca=FILE")?;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?.with_webpki_verifier(verifier.clone());
        let config = match &files.identity {
            Some((certificate, key)) => builder
                .with_client_auth_cert(read_certificates(certificate)?, read_key(key)?)
                .map_err(|error| format!("its cert and key cannot be used: {error}"))?,
            None => builder.with_no_client_auth(),
        };
        Ok(Self {
            config,
            verifier,
            configured: configured.iter().filter_map(name_of).collect(),
            accepts_any_name: files.accepts_any_name,
        })
    }

    /// A server that is in the URL needs a certificate for its own host. One that another server announced may instead
    /// have one for a host of the URL: hosted clusters announce IP addresses, and have a certificate for their name.
    pub fn connect(&self, address: &Address) -> io::Result<ClientConnection> {
        let own = name_of(address).ok_or_else(|| io::Error::other("no certificate can name that host"))?;
        let mut config = self.config.clone();
        let mut requested = own.clone();
        if self.accepts_any_name || !self.configured.contains(&own) {
            if let (ServerName::IpAddress(_), Some(name)) = (&own, self.configured.first()) {
                requested = name.clone();
            }
            let names =
                (!self.accepts_any_name).then(|| [own].into_iter().chain(self.configured.iter().cloned()).collect());
            config.dangerous().set_certificate_verifier(Arc::new(AnyName { verifier: self.verifier.clone(), names }));
        }
        ClientConnection::new(config.into(), requested).map_err(io::Error::other)
    }
}

fn name_of(address: &Address) -> Option<ServerName<'static>> {
    let Address::Tcp(host, _) = address else { return None };
    host.clone().try_into().ok()
}

/// Makes all the usual checks, and accepts a certificate that passes them for any one of the names.
#[derive(Debug)]
struct AnyName {
    verifier: Arc<WebPkiServerVerifier>,
    /// `None` if the name is not checked.
    names: Option<Vec<ServerName<'static>>>,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        requested: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verify =
            |name: &ServerName<'_>| self.verifier.verify_server_cert(certificate, intermediates, name, ocsp, now);
        verify(requested).or_else(|error| match (&self.names, &error) {
            (Some(names), _) => names.iter().find_map(|name| verify(name).ok()).ok_or(error),
            // The name is checked last, so all else has passed.
            (None, Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
                Ok(ServerCertVerified::assertion())
            }
            (None, _) => Err(error),
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}
