//! Redis URLs. No error quotes any part of one, since a mistyped URL can put its password anywhere.

use std::{fmt, path::PathBuf};

use percent_encoding::percent_decode_str;

const PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
const OPTIONS: [&str; 7] = ["ca", "cert", "key", "verify_name", "db", "sentinel_username", "sentinel_password"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl Address {
    /// The address of a server that this one has announced. An empty host means this one's host.
    pub fn resolve(&self, host: &str, port: u16) -> Self {
        match self {
            Self::Tcp(own, _) if host.is_empty() => Self::Tcp(own.clone(), port),
            _ => Self::Tcp(host.trim_matches(['[', ']']).into(), port),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Login {
    pub username: Option<String>,
    pub password: Option<String>,
    pub database: u32,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Deployment {
    Single,
    Sentinel {
        primary: String,
        login: Login,
    },
    Cluster,
    /// Shards behind one endpoint.
    Sharded,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct TlsFiles {
    pub authority: Option<PathBuf>,
    /// The client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// Whether a trusted certificate will do whatever host it is for.
    pub accepts_any_name: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(in crate::store) struct RedisUrl {
    pub(super) deployment: Deployment,
    pub(super) addresses: Vec<Address>,
    pub(super) login: Login,
    pub(super) tls: Option<TlsFiles>,
}

fn decoded(text: &str) -> Result<Option<String>, &'static str> {
    let text = percent_decode_str(text).decode_utf8().map_err(|_| "a percent sign in a Redis URL is written %25")?;
    Ok((!text.is_empty()).then(|| text.into_owned()))
}

fn address(text: &str, default_port: u16) -> Result<Address, &'static str> {
    let (host, port) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, port)) => (host, (!port.is_empty()).then(|| port.strip_prefix(':').unwrap_or("?"))),
        None => text.split_once(':').map_or((text, None), |(host, port)| (host, Some(port))),
    };
    if host.is_empty() || !host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:%".contains(c)) {
        return Err("the Redis URL needs a host: write it like redis://HOST:6379 or redis://USER:PASSWORD@HOST");
    }
    let port = port.map_or(Some(default_port), |port| port.parse().ok().filter(|port| *port > 0));
    Ok(Address::Tcp(host.into(), port.ok_or("the port of a Redis URL is a number from 1 to 65535")?))
}

impl RedisUrl {
    /// `None` if the scheme is not one of Redis's.
    pub(in crate::store) fn parse(scheme: &str, rest: &str) -> Option<Result<Self, &'static str>> {
        let (base, kind) = scheme.split_once('+').unwrap_or((scheme, ""));
        let tls = matches!(base, "rediss" | "valkeys");
        let known = (tls || matches!(base, "redis" | "valkey"))
            && matches!(kind, "" | "sentinel" | "cluster" | "sharded" | "unix");
        known.then(|| Self::read(tls, kind, rest))
    }

    fn read(tls: bool, kind: &str, rest: &str) -> Result<Self, &'static str> {
        let rest = rest.strip_prefix("//").ok_or("a Redis URL has two slashes after its scheme: redis://HOST")?;
        // A password may hold an unescaped `?`, so the query starts only at a `?` before a known option's name.
        let query_at = OPTIONS.iter().filter_map(|name| rest.find(&format!("?{name}="))).min();
        let (rest, query) = query_at.map_or((rest, ""), |at| (&rest[..at], &rest[at + 1..]));
        let (credentials, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (username, password) = credentials.split_once(':').unwrap_or(("", credentials));

        const UNKNOWN: &str =
            "a Redis URL's options are ca, cert, key, verify_name, db, sentinel_username and sentinel_password";
        let mut options = [const { None }; OPTIONS.len()];
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or(UNKNOWN)?;
            options[OPTIONS.iter().position(|known| *known == name).ok_or(UNKNOWN)?] = decoded(value)?;
        }
        if place.contains(['?', '#']) {
            return Err(UNKNOWN);
        }
        let [authority, certificate, key, verify_name, database, sentinel_username, sentinel_password] = options;

        let (addresses, path) = if kind == "unix" {
            if cfg!(windows) {
                return Err("Unix sockets are not supported on Windows: write redis://HOST:PORT");
            }
            let path = decoded(place)?.filter(|_| !tls).ok_or("write a socket like redis+unix:///run/redis.sock")?;
            (vec![Address::Unix(path.into())], "")
        } else {
            let (hosts, path) = place.split_once('/').unwrap_or((place, ""));
            let port = if kind == "sentinel" { SENTINEL_PORT } else { PORT };
            (hosts.split(',').map(|host| address(host.trim(), port)).collect::<Result<_, _>>()?, path)
        };
        let (deployment, path) = match kind {
            "sentinel" => {
                let (primary, path) = path.split_once('/').unwrap_or((path, ""));
                let primary = decoded(primary)?.ok_or("name the primary: redis+sentinel://HOST,HOST/NAME")?;
                let login = Login { username: sentinel_username, password: sentinel_password, database: 0 };
                (Deployment::Sentinel { primary, login }, path)
            }
            _ if sentinel_username.or(sentinel_password).is_some() => {
                return Err("sentinel_username and sentinel_password need redis+sentinel://");
            }
            "cluster" => (Deployment::Cluster, path),
            _ if addresses.len() > 1 => return Err("several hosts need redis+sentinel:// or redis+cluster://"),
            "sharded" => (Deployment::Sharded, path),
            _ => (Deployment::Single, path),
        };
        let database = match database.as_deref().unwrap_or(path.trim_end_matches('/')) {
            "" => 0,
            number => number.parse().map_err(|_| "the database of a Redis URL is a number, as in redis://HOST/2")?,
        };
        if database > 0 && matches!(deployment, Deployment::Cluster | Deployment::Sharded) {
            return Err("a Redis cluster has only database 0");
        }
        if certificate.is_some() != key.is_some() {
            return Err("a Redis URL needs both cert and key, or neither");
        }
        let identity = certificate.zip(key).map(|(certificate, key)| (certificate.into(), key.into()));
        let verifies_name: bool =
            verify_name.map_or(Ok(true), |flag| flag.parse()).map_err(|_| "verify_name is true or false")?;
        let files = TlsFiles { authority: authority.map(Into::into), identity, accepts_any_name: !verifies_name };
        if !tls && files != TlsFiles::default() {
            return Err("ca, cert, key and verify_name are for TLS: start the URL with rediss");
        }
        let login = Login { username: decoded(username)?, password: decoded(password)?, database };
        Ok(Self { deployment, addresses, login, tls: tls.then_some(files) })
    }
}

/// Without credentials or options.
impl fmt::Display for RedisUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls.is_some() { "rediss" } else { "redis" };
        let hosts = self.addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(",");
        match (&self.deployment, &self.addresses[0], self.login.database) {
            (_, Address::Unix(_), _) => write!(f, "{scheme}+unix://{hosts}"),
            (Deployment::Single, _, 0) => write!(f, "{scheme}://{hosts}"),
            (Deployment::Single, _, database) => write!(f, "{scheme}://{hosts}/{database}"),
            (Deployment::Sentinel { primary, .. }, ..) => write!(f, "{scheme}+sentinel://{hosts}/{primary}"),
            (Deployment::Cluster, ..) => write!(f, "{scheme}+cluster://{hosts}"),
            (Deployment::Sharded, ..) => write!(f, "{scheme}+sharded://{hosts}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<RedisUrl, &'static str> {
        let (scheme, rest) = url.split_once(':').unwrap();
        RedisUrl::parse(scheme, rest).unwrap()
    }

    #[test]
    fn urls_are_read_and_shown_without_credentials() {
        for (url, shown, username, password) in [
            ("redis://db/", "redis://db:6379", None, None),
            ("valkey://secret@[::1]:7000/2", "redis://[::1]:7000/2", None, Some("secret")),
            ("rediss://ann:a/b?c#d@e@db?ca=x@y.pem", "rediss://db:6379", Some("ann"), Some("a/b?c#d@e")),
            ("redis+unix://:p%40ss@/run/r.sock?db=1", "redis+unix:///run/r.sock", None, Some("p@ss")),
            ("redis+sentinel://a, b:1/main/3?sentinel_password=x", "redis+sentinel://a:26379,b:1/main", None, None),
            ("rediss+cluster://:secret@a,b", "rediss+cluster://a:6379,b:6379", None, Some("secret")),
        ] {
            let url = parse(url).unwrap();
            assert_eq!(url.to_string(), shown);
            assert_eq!((url.login.username.as_deref(), url.login.password.as_deref()), (username, password));
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (url, cause) in [
            ("redis:db", "two slashes"),
            ("redis://", "needs a host"),
            ("redis://ann:secret", "port"),
            ("redis://db:70000", "port"),
            ("redis://db/one", "database"),
            ("redis://a,b", "several hosts"),
            ("redis://db?password=secret", "options are"),
            ("redis://db?ca=ca.pem", "rediss"),
            ("rediss://db?cert=me.pem", "both"),
            ("redis+sentinel://a,b", "name the primary"),
            ("redis+cluster://a/1", "only database 0"),
        ] {
            assert!(parse(url).err().is_some_and(|error| error.contains(cause)), "{url}");
        }
    }
}
