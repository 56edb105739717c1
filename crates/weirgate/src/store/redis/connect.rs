//! Connections, and what their errors mean.

use std::{path::Path, time::Duration};

use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionAddr, ErrorKind, FromRedisValue, IntoConnectionInfo,
    RedisConnectionInfo, RedisError, TlsCertificates, aio::MultiplexedConnection, io::tcp::TcpSettings,
};

use super::url::{Address, Login, TlsFiles};
use crate::text_file::read_text;

/// The errors of a server that cannot serve for now.
const UNAVAILABLE: [&str; 8] =
    ["OOM", "READONLY", "MISCONF", "NOREPLICAS", "LOADING", "BUSY", "MASTERDOWN", "CLUSTERDOWN"];

/// Why Redis could not be used.
#[derive(Clone, Debug)]
pub(super) struct Trouble {
    pub cause: String,
    /// Whether Redis objects to how it was asked, so that waiting will not help.
    pub is_setup: bool,
}

impl Trouble {
    pub fn passing(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_setup: false }
    }

    pub fn setup(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_setup: true }
    }
}

/// Before version 7, Redis puts the error of a script's command inside one of its own.
pub(super) fn has_code(error: &RedisError, code: &str) -> bool {
    error.code() == Some(code) || error.detail().is_some_and(|detail| detail.contains(&format!("-{code} ")))
}

impl From<RedisError> for Trouble {
    fn from(error: RedisError) -> Self {
        let said = || format!("{} {}", error.code().unwrap_or_default(), error.detail().unwrap_or_default());
        match error.code() {
            _ if error.kind() == ErrorKind::AuthenticationFailed => Self::setup("the password or user name is wrong"),
            Some("WRONGPASS") => Self::setup("the password or user name is wrong"),
            Some("NOAUTH") => Self::setup("it needs a password: write it like redis://:PASSWORD@HOST"),
            Some("MOVED" | "CROSSSLOT") => Self::setup("it is a cluster: start the URL with redis+cluster://"),
            _ if has_code(&error, "OOM") => Self::passing("it is full: raise its `maxmemory`"),
            _ if UNAVAILABLE.iter().any(|code| has_code(&error, code)) => Self::passing(said()),
            _ if error.detail().is_some_and(|detail| detail.contains("number of clients")) => Self::passing(said()),
            Some(_) if error.detail().is_some() => Self::setup(said()),
            _ if error.kind() == ErrorKind::Parse => Self::passing("what answers there is not Redis, or needs TLS"),
            _ => Self::passing(error.to_string()),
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
    pub async fn connect(&self, address: &Address) -> Result<MultiplexedConnection, Trouble> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        Ok(self.client(address)?.get_multiplexed_async_connection_with_config(&config).await?)
    }
}

fn certificates(files: &TlsFiles) -> Result<TlsCertificates, String> {
    // This fails only if the application has chosen a provider, which then serves.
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

pub(super) async fn within<T>(time: Duration, work: impl Future<Output = Result<T, Trouble>>) -> Result<T, Trouble> {
    let silence = |_| Err(Trouble::passing(format!("no answer in {} ms", time.as_millis())));
    tokio::time::timeout(time, work).await.unwrap_or_else(silence)
}

/// Servers of which any one can say where the data is: Sentinels, or the nodes of a cluster.
pub(super) struct Informants {
    connector: Connector,
    addresses: Vec<Address>,
    /// To the first of them.
    connection: Option<MultiplexedConnection>,
}

impl Informants {
    const PATIENCE: Duration = Duration::from_secs(1);

    pub fn new(connector: Connector, addresses: Vec<Address>) -> Self {
        Self { connector, addresses, connection: None }
    }

    /// Asks these from now on, and keeps to the present one if it is among them.
    pub fn replace(&mut self, mut addresses: Vec<Address>) {
        match addresses.iter().position(|address| *address == self.addresses[0]) {
            Some(present) => addresses.swap(0, present),
            None => self.connection = None,
        }
        self.addresses = addresses;
    }

    /// The first answer that `read` accepts. It is also told who gave it.
    pub async fn ask<A: FromRedisValue, T>(
        &mut self,
        question: &Cmd,
        read: impl Fn(A, &Address) -> Result<T, Trouble>,
    ) -> Result<T, Trouble> {
        let mut worst = Trouble::passing("");
        for _ in 0..self.addresses.len() + usize::from(self.connection.is_some()) {
            let (address, kept) = (&self.addresses[0], self.connection.take());
            let asking = async {
                let mut connection = match kept {
                    Some(connection) => connection,
                    None => self.connector.connect(address).await?,
                };
                Ok((read(question.query_async(&mut connection).await?, address)?, connection))
            };
            match within(Self::PATIENCE, asking).await {
                Ok((answer, connection)) => {
                    self.connection = Some(connection);
                    return Ok(answer);
                }
                Err(_) if worst.is_setup => {}
                Err(trouble) => worst = Trouble { cause: format!("{address}: {}", trouble.cause), ..trouble },
            }
            self.addresses.rotate_left(1);
        }
        Err(worst)
    }
}
