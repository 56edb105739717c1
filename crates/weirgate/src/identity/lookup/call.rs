//! One HTTP exchange with the application.

#![cfg_attr(not(feature = "https"), allow(dead_code))]

use http::{HeaderName, HeaderValue};
use serde_json::{Map, Value};
use weirgate_core::{Micros, SECOND};

use super::Lookup;
use crate::{
    identity::{api_keys::short_hash, credential::Credential, json_fields::texts_at},
    request::{Answer, Fields},
    text_file::without_bom,
};

/// A call may outlast the requests that wait for it, so that a slow answer serves those that follow. An application with
/// one worker cannot answer until the request that it is serving has stopped waiting.
const CALL_OUTLASTS_WAIT: Micros = 8 * SECOND;
const MAX_ANSWER_BYTES: u64 = 64 << 10;

/// The header that carries a key to the application. Returns `None` if no header could have carried it.
pub(super) fn header_for(credential: &Credential<'_>) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = match credential.place.split_once('.')? {
        ("header", name) => (name, credential.as_sent.to_owned()),
        ("cookie", name) => ("cookie", format!("{name}={}", credential.as_sent)),
        // A URL ends up in logs.
        _ => ("x-api-key", credential.key.to_owned()),
    };
    let mut value = HeaderValue::try_from(value).ok().filter(|value| value.to_str().is_ok())?;
    value.set_sensitive(true);
    Some((name.parse().ok()?, value))
}

/// Keeps connections open between calls.
#[derive(Default)]
pub(super) struct Client {
    /// With the edition and the timeout that it was made for.
    #[cfg(feature = "https")]
    agent: parking_lot::Mutex<Option<((u64, Micros), ureq::Agent)>>,
}

impl Client {
    /// The error is for the log, and holds nothing of the key or the answer.
    pub fn ask(
        &self,
        lookup: &Lookup,
        key: &str,
        header: &(HeaderName, HeaderValue),
        signature: &str,
    ) -> Result<Answer, String> {
        match self.get(lookup, header, signature)? {
            (200, body) => read_fields(lookup, key, &body).map(Answer::Known),
            (401 | 403 | 404, _) => Ok(Answer::Unknown),
            (status @ 300..=399, _) => Err(format!("it answered {status}, and no redirect is followed with a key")),
            (status, _) => Err(format!("it answered {status}, where 200, 401, 403 or 404 is expected")),
        }
    }

    #[cfg(feature = "https")]
    fn get(
        &self,
        lookup: &Lookup,
        (name, value): &(HeaderName, HeaderValue),
        signature: &str,
    ) -> Result<(u16, Vec<u8>), String> {
        let agent = self.agent(lookup);
        let send = || {
            let request = agent.get(&lookup.url.0).header(name, value).header("accept", "application/json");
            // A cache between the two would not tell one key's answer from another's.
            let request = request.header("cache-control", "no-cache, no-store");
            request.header(&super::signature::ATTRIBUTE["header.".len()..], signature).call()
        };
        // The application may have closed an idle connection just as it was taken.
        let response = send().or_else(|error| if matches!(error, ureq::Error::Io(_)) { send() } else { Err(error) });
        let mut response = response.map_err(|error| error.to_string())?;
        let status = response.status().as_u16();
        match response.body_mut().with_config().limit(MAX_ANSWER_BYTES + 1).read_to_vec() {
            Err(ureq::Error::BodyExceedsLimit(_)) if status == 200 => Err("its answer is larger than 64 KiB".into()),
            Err(error) if status == 200 => Err(error.to_string()),
            body => Ok((status, body.unwrap_or_default())),
        }
    }

    #[cfg(feature = "https")]
    fn agent(&self, lookup: &Lookup) -> ureq::Agent {
        let (mut agent, settings) = (self.agent.lock(), (lookup.edition, lookup.timeout));
        agent.take_if(|(made_for, _)| *made_for != settings);
        let make = || {
            let config = lookup.url.agent_config(std::time::Duration::from_micros(lookup.timeout + CALL_OUTLASTS_WAIT));
            // A proxy would read the key of a plain request.
            let config = if lookup.url.is_exposed() { config.proxy(None) } else { config };
            let config = config.max_redirects(0).http_status_as_error(false).max_idle_connections_per_host(8);
            (settings, config.user_agent(concat!("weirgate/", env!("CARGO_PKG_VERSION"))).build().new_agent())
        };
        agent.get_or_insert_with(make).1.clone()
    }

    #[cfg(not(feature = "https"))]
    fn get(&self, _: &Lookup, _: &(HeaderName, HeaderValue), _: &str) -> Result<(u16, Vec<u8>), String> {
        unreachable!("without this feature, no policy with a lookup loads")
    }
}

/// As in the file of keys, `id` defaults to the start of the key's hash, and `user` to the `id`.
fn read_fields(lookup: &Lookup, key: &str, body: &[u8]) -> Result<Fields, String> {
    let object: Map<String, Value> = serde_json::from_slice(without_bom(body))
        .map_err(|_| "it answered 200 with something other than a JSON object")?;
    // Attributes reach logs and stores, so a key that the application repeats is left out.
    let given = |field: &str| {
        let mut texts = texts_at(&object, field);
        texts.retain(|text| !text.is_empty() && text != key);
        Some(texts).filter(|texts| !texts.is_empty())
    };
    let id = || given("id").unwrap_or_else(|| vec![short_hash(key)]);
    let fields = lookup
        .mapping
        .fields(|field| given(field).or_else(|| lookup.mapping.defaults_to_id(field).then(id)).unwrap_or_default());
    lookup.tiers.warn_of_slip(&fields);
    Ok(fields)
}
