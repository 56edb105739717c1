//! Sorts errors into those that pass and those that need a change of settings, and says what to change.

use std::{io, sync::mpsc, time::Duration};

use redis::{ErrorKind, RedisError};
use rustls::{AlertDescription as Alert, CertificateError};

use super::script::commands_blamed_in;

/// The errors of a server that cannot serve for now.
const UNAVAILABLE: [&str; 8] =
    ["OOM", "READONLY", "MISCONF", "NOREPLICAS", "LOADING", "BUSY", "MASTERDOWN", "CLUSTERDOWN"];

/// Where the first attempt to connect reports a fault to the thread that is opening the store. Start-up goes on once
/// every clone is dropped.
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
    let is_within = |detail: &str| detail.starts_with(code) || detail.contains(&format!("-{code} "));
    error.code() == Some(code) || error.detail().is_some_and(is_within)
}

/// The ACL rules, such as `+hget`, for want of which a command failed.
fn missing_acl_rules(detail: &str) -> Option<String> {
    let commands = match detail.split_once("no permissions to run the '") {
        Some((_, rest)) => vec![rest.split('\'').next()?],
        // Before version 7.2, Redis gives only the line of the script.
        None if detail.contains("can't run this command") => commands_blamed_in(detail)?,
        None => return None,
    };
    Some(commands.iter().map(|name| format!("+{}", name.to_lowercase())).collect::<Vec<_>>().join(" "))
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        let detail = error.detail().unwrap_or_default();
        let message = || format!("{} {detail}", error.code().unwrap_or_default());
        if let Some(rules) = missing_acl_rules(detail) {
            return Self::permanent(format!("its ACL user lacks a command: add {rules} with ACL SETUSER"));
        }
        match error.code() {
            Some("NOAUTH") => Self::permanent("it needs a password: write it like redis://:PASSWORD@HOST"),
            Some("MOVED") => Self::permanent("it is a cluster: start the URL with redis+cluster://"),
            _ if has_code(&error, "CROSSSLOT") => Self::permanent(
                "it spreads keys over shards: start the URL with redis+cluster:// if it is a cluster, or with \
                 redis+sharded:// if the shards are behind one endpoint",
            ),
            _ if has_code(&error, "OOM") => Self::transient("it is full: raise its `maxmemory`"),
            _ if UNAVAILABLE.iter().any(|code| has_code(&error, code)) => Self::transient(message()),
            _ if detail.contains("number of clients") => Self::transient(message()),
            Some(_) if !detail.is_empty() => Self::permanent(message()),
            _ if error.kind() == ErrorKind::Parse => Self::transient("what answers there is not Redis, or needs TLS"),
            _ => Self::transient(error.to_string()),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::BadSignature,
            )) => Self::permanent("its certificate is not from a trusted authority: name that authority with ?ca=FILE"),
            Some(rustls::Error::InvalidCertificate(cause)) => {
                Self::permanent(format!("its certificate is bad: {cause}"))
            }
            Some(rustls::Error::AlertReceived(Alert::CertificateRequired)) => {
                Self::permanent("it needs a client certificate: name one with ?cert=FILE&key=FILE")
            }
            Some(rustls::Error::AlertReceived(
                alert @ (Alert::BadCertificate
                | Alert::CertificateExpired
                | Alert::CertificateRevoked
                | Alert::CertificateUnknown
                | Alert::DecryptError
                | Alert::UnknownCA
                | Alert::UnsupportedCertificate),
            )) => Self::permanent(format!("it rejects the client certificate ({alert:?})")),
            _ if error.kind() == io::ErrorKind::UnexpectedEof => Self::transient("it closed the connection"),
            _ => Self::transient(error.to_string()),
        }
    }
}

pub(super) async fn with_timeout<T>(time: Duration, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let timed_out = |_| Err(Fault::transient(format!("no answer in {} ms", time.as_millis())));
    tokio::time::timeout(time, work).await.unwrap_or_else(timed_out)
}
