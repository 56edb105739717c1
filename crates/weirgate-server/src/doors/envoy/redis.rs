//! The store that envoyproxy/ratelimit's `REDIS_*` variables name.

use std::path::Path;

use anyhow::{Context, ensure};
use percent_encoding::{NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

use super::environment::Environment;

/// The store's URL, or `None` without `REDIS_URL`.
pub fn store_url(environment: &Environment) -> anyhow::Result<Option<String>> {
    let instead = "name a store with --store";
    let backend = environment.text("BACKEND_TYPE").unwrap_or("redis");
    ensure!(backend == "redis", "BACKEND_TYPE={backend} is not supported: {instead}");
    ensure!(!environment.flag("REDIS_AWS_IAM_AUTH")?, "REDIS_AWS_IAM_AUTH is not supported: {instead}");
    let Some(address) = environment.text("REDIS_URL") else { return Ok(None) };
    let (scheme, address) = address.split_once("://").unwrap_or(("redis", address));
    let scheme = if environment.flag("REDIS_TLS")? { "rediss" } else { scheme };
    let hosts: Vec<_> = address.split(',').map(str::trim).collect();

    let mut options = Vec::new();
    let (topology, address) = match environment.choice("REDIS_TYPE", &["SINGLE", "CLUSTER", "SENTINEL"])? {
        0 if address.starts_with('/') => ("+unix", address.to_owned()),
        0 => ("", address.to_owned()),
        1 => ("+cluster", hosts.join(",")),
        _ => {
            let named = hosts.split_first().filter(|(_, sentinels)| !sentinels.is_empty());
            let (master, sentinels) = named.context("for Sentinel, REDIS_URL is MASTER,HOST:PORT,HOST:PORT")?;
            let (user, password) = environment.text("REDIS_SENTINEL_AUTH").map(user_and_password).unzip();
            options.extend([("sentinel_username", user.flatten()), ("sentinel_password", password)]);
            ("+sentinel", format!("{}/{master}", sentinels.join(",")))
        }
    };
    if scheme == "rediss" {
        let files = [("ca", "REDIS_TLS_CACERT"), ("cert", "REDIS_TLS_CLIENT_CERT"), ("key", "REDIS_TLS_CLIENT_KEY")];
        options.extend(files.map(|(option, variable)| (option, environment.text(variable))));
        options.push(("verify_name", environment.flag("REDIS_TLS_SKIP_HOSTNAME_VERIFICATION")?.then_some("false")));
    }
    let credentials = if address.contains('@') { String::new() } else { credentials(environment)? };
    let mut url = format!("{scheme}{topology}://{credentials}{address}");
    for (option, value) in options.into_iter().filter_map(|(option, value)| Some((option, value?))) {
        url += &format!("{}{option}={}", if url.contains('?') { '&' } else { '?' }, escaped(value));
    }
    Ok(Some(url))
}

/// What goes before the host.
fn credentials(environment: &Environment) -> anyhow::Result<String> {
    let file = environment.text("REDIS_AUTH_FILE").map(|file| weirgate::read_text(Path::new(file), 1));
    let file = file.transpose().map_err(anyhow::Error::msg).context("REDIS_AUTH_FILE")?;
    let secret = file.as_deref().map(str::trim).or(environment.text("REDIS_AUTH")).map(user_and_password);
    Ok(secret
        .map_or_else(String::new, |(user, password)| format!("{}:{}@", escaped(user.unwrap_or("")), escaped(password))))
}

fn user_and_password(secret: &str) -> (Option<&str>, &str) {
    secret.split_once(':').map_or((None, secret), |(user, password)| (Some(user), password))
}

fn escaped(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(variables: &str) -> anyhow::Result<Option<String>> {
        store_url(&variables.split(' ').filter_map(|variable| variable.split_once('=')).collect())
    }

    #[test]
    fn each_topology_becomes_a_valid_url() {
        assert_eq!(url("").unwrap(), None);
        for (variables, expected) in [
            ("REDIS_SOCKET_TYPE=tcp REDIS_URL=redis:6379", "redis://redis:6379"),
            ("REDIS_URL=/run/redis.sock REDIS_AUTH=s3", "redis+unix://:s3@/run/redis.sock"),
            ("REDIS_URL=redis://:own@a:1/2 REDIS_AUTH=other", "redis://:own@a:1/2"),
            ("REDIS_URL=a:1 REDIS_AUTH=ann:p@s:/?", "redis://ann:p%40s%3A%2F%3F@a:1"),
            ("REDIS_URL=a:1 REDIS_TLS=true REDIS_TLS_CACERT=/ca", "rediss://a:1?ca=%2Fca"),
            ("REDIS_URL=a:1 REDIS_TLS=1 REDIS_TLS_SKIP_HOSTNAME_VERIFICATION=true", "rediss://a:1?verify_name=false"),
            ("REDIS_TYPE=cluster REDIS_URL=a:1,b:2", "redis+cluster://a:1,b:2"),
            (
                "REDIS_TYPE=SENTINEL REDIS_URL=main,a:1,b:2 REDIS_SENTINEL_AUTH=s",
                "redis+sentinel://a:1,b:2/main?sentinel_password=s",
            ),
        ] {
            assert_eq!(url(variables).unwrap().as_deref(), Some(expected));
            assert_eq!(weirgate::store::check_url(expected), Ok(()));
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (variables, cause) in [
            ("BACKEND_TYPE=memcache", "BACKEND_TYPE=memcache is not supported"),
            ("REDIS_URL=a:1 REDIS_TYPE=sentinel", "MASTER,HOST:PORT"),
            ("REDIS_URL=a:1 REDIS_TYPE=ring", "SINGLE, CLUSTER, SENTINEL"),
            ("REDIS_URL=a:1 REDIS_TLS=maybe", "REDIS_TLS"),
        ] {
            assert!(url(variables).unwrap_err().to_string().contains(cause), "{variables}");
        }
    }
}
