//! Opens connections, and sorts Redis's errors into those that pass and those that need a change of settings.

use std::{path::Path, sync::mpsc, time::Duration};

use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ErrorKind, IntoConnectionInfo, RedisConnectionInfo,
    RedisError, TlsCertificates, aio::MultiplexedConnection, io::tcp::TcpSettings,
};

use super::url::{Address, Login, TlsFiles};
use crate::text_file::read_text;

/// The errors of a server that cannot serve for now.
const UNAVAILABLE: [&str; 8] =
    ["OOM", "READONLY", "MISCONF", "NOREPLICAS", "LOADING", "BUSY", "MASTERDOWN", "CLUSTERDOWN"];

/// Where the first attempt to connect reports a fault to the thread that is opening the store. Dropping it lets
/// start-up go on.
pub(super) type Startup = Option<mpsc::Sender<String>>;

/// Why Redis could not be used.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub cause: String,
    /// Whether waiting will not help, as with a wrong password.
    pub is_permanent: bool,
}

impl Fault {
    pub fn transient(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_permanent: false }
    }

    pub fn permanent(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_permanent: true }
    }

    /// Makes start-up fail if the fault is permanent and start-up is still waiting. Returns whether it did.
    pub fn abort_startup(&self, startup: &Startup) -> bool {
        self.is_permanent && startup.as_ref().is_some_and(|startup| startup.send(self.cause.clone()).is_ok())
    }
}

/// Before version 7, Redis puts the error of a script's command inside one of its own.
pub(super) fn has_code(error: &RedisError, code: &str) -> bool {
    error.code() == Some(code) || error.detail().is_some_and(|detail| detail.contains(&format!("-{code} ")))
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        let message = || format!("{} {}", error.code().unwrap_or_default(), error.detail().unwrap_or_default());
        match error.code() {
            _ if error.kind() == ErrorKind::AuthenticationFailed => {
                Self::permanent("the password or user name is wrong")
            }
            Some("WRONGPASS") => Self::permanent("the password or user name is wrong"),
            Some("NOAUTH") => Self::permanent("it needs a password: write it like redis://:PASSWORD@HOST"),
            Some("MOVED" | "CROSSSLOT") => Self::permanent("it is a cluster: start the URL with redis+cluster://"),
            _ if has_code(&error, "OOM") => Self::transient("it is full: raise its `maxmemory`"),
            _ if UNAVAILABLE.iter().any(|code| has_code(&error, code)) => Self::transient(message()),
            _ if error.detail().is_some_and(|detail| detail.contains("number of clients")) => {
                Self::transient(message())
            }
            Some(_) if error.detail().is_some() => Self::permanent(message()),
            _ if error.kind() == ErrorKind::Parse => Self::transient("what answers there is not Redis, or needs TLS"),
            _ => Self::transient(error.to_string()),
        }
    }
}

#[derive(Clone)]
pub(super) struct Connector {
    login: Login,
    tls: Option<TlsCertificates>,
}

impl Connector {
    pub fn new(login: Login, tls: Option<&TlsFiles>) -> Result<Self, String> {
        let connector = Self { login, tls: tls.map(certificates).transpose()? };
        // Building a client parses the certificates, and opens no connection.
        let sample = connector.client(&Address::Tcp("localhost".into(), 1));
        sample.map_err(|error| format!("its ca, cert or key cannot be used: {error}"))?;
        Ok(connector)
    }

    pub fn with_login(&self, login: Login) -> Self {
        Self { login, tls: self.tls.clone() }
    }

    fn client(&self, address: &Address) -> Result<Client, RedisError> {
        let mut login = RedisConnectionInfo::default().set_db(self.login.database.into()).set_skip_set_lib_name();
        if let Some(username) = &self.login.username {
            login = login.set_username(username).set_password("");
        }
        if let Some(password) = &self.login.password {
            login = login.set_password(password);
        }
        let address = match address.clone() {
            Address::Unix(path) => ConnectionAddr::Unix(path),
            Address::Tcp(host, port) if self.tls.is_none() => ConnectionAddr::Tcp(host, port),
            Address::Tcp(host, port) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
        };
        let tcp = TcpSettings::default().set_nodelay(true);
        let info = address.into_connection_info()?.set_redis_settings(login).set_tcp_settings(tcp);
        match &self.tls {
            Some(certificates) => Client::build_with_tls(info, certificates.clone()),
            None => Client::open(info),
        }
    }

    /// The connection neither times out nor retries: a script that is sent twice charges twice.
    pub async fn connect(&self, address: &Address) -> Result<MultiplexedConnection, Fault> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        Ok(self.client(address)?.get_multiplexed_async_connection_with_config(&config).await?)
    }
}

fn certificates(files: &TlsFiles) -> Result<TlsCertificates, String> {
    // This fails only if the application has already installed a provider, and then that one is used.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let read = |path: &Path| match read_text(path, 4)? {
        text if text.contains("-----BEGIN") => Ok(text.into_bytes()),
        _ => Err(format!("{} is not a PEM file", path.display())),
    };
    let client_tls = match &files.identity {
        Some((certificate, key)) => Some(ClientTlsConfig { client_cert: read(certificate)?, client_key: read(key)? }),
        None => None,
    };
    Ok(TlsCertificates { client_tls, root_cert: files.authority.as_deref().map(read).transpose()? })
}

pub(super) async fn with_timeout<T>(time: Duration, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let timed_out = |_| Err(Fault::transient(format!("no answer in {} ms", time.as_millis())));
    tokio::time::timeout(time, work).await.unwrap_or_else(timed_out)
}
