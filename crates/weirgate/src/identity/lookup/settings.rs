//! The `lookup` setting.

use std::{hash::BuildHasher, sync::Arc};

use foldhash::fast::FixedState;
use weirgate_core::{HOUR, MINUTE, Micros, SECOND, parse_duration};

use super::signature;
use crate::{
    Mistake, Request,
    deployment::remote_url::RemoteUrl,
    identity::{
        api_keys::{ATTRIBUTES, PLACES},
        credential::CredentialLocations,
        mapping::Mapping,
        source::SourceUsage,
        spec::{IdentitySpec, LookupSpec},
        tier_check::TierCheck,
    },
    setting::{Located, Setting, duration_or_zero},
};

const DEFAULT_CACHE: Micros = MINUTE;
const DEFAULT_STALE: Micros = HOUR;
const DEFAULT_TIMEOUT: Micros = 2 * SECOND;

pub(crate) struct Lookup {
    pub(super) url: RemoteUrl,
    pub(super) places: CredentialLocations,
    pub(super) mapping: Mapping,
    pub(super) tiers: Arc<TierCheck>,
    pub(super) cache: Micros,
    pub(super) stale: Micros,
    /// The longest that a request waits for an answer.
    pub(super) timeout: Micros,
    /// Differs if a reload has changed what an answer would give.
    pub edition: u64,
}

impl Lookup {
    /// Returns `None` if `identity` has no `lookup`. An answer may give each of the `declared` attributes.
    pub(in crate::identity) fn read(
        identity: &IdentitySpec,
        declared: &[&str],
        usage: &mut SourceUsage,
    ) -> Result<Option<Self>, Mistake> {
        let Some(setting) = &identity.lookup else {
            let stray = identity.cache.as_ref().or(identity.stale.as_ref());
            return stray.map_or(Ok(None), |stray| Err(Mistake::at(stray, "`cache` and `stale` need a `lookup`")));
        };
        if !cfg!(feature = "https") {
            return Err(Mistake::at(setting, "`lookup` needs the weirgate crate's `https` feature"));
        }
        let spec = match &setting.value {
            Setting::Long(spec) => spec,
            Setting::Short(urls) if urls.0.len() == 1 => &LookupSpec { url: urls.0[0].clone(), ..Default::default() },
            Setting::Short(_) => return Err(Mistake::at(setting, "`lookup` names one URL")),
        };
        let url = RemoteUrl::parse(&spec.url).ok_or_else(|| {
            Mistake::at(setting, "`lookup` is a URL, such as http://127.0.0.1:8000/internal/customer")
        })?;
        let defaults: Vec<_> = declared.iter().map(|&name| (name, name)).chain(ATTRIBUTES).collect();
        let mapping = Mapping::new(&defaults, spec.fields.as_ref(), usage)?;
        usage.reads.push(signature::ATTRIBUTE.into());
        let length = |text: &str| parse_duration(text).map_err(|error| error.to_string());
        Ok(Some(Self {
            places: CredentialLocations::new(&PLACES, spec.from.as_ref(), usage)?,
            cache: read_time([&spec.cache, &identity.cache], length)?.unwrap_or(DEFAULT_CACHE),
            stale: read_time([&spec.stale, &identity.stale], duration_or_zero)?.unwrap_or(DEFAULT_STALE),
            timeout: read_time([&spec.timeout, &None], length)?.unwrap_or(DEFAULT_TIMEOUT),
            edition: FixedState::default().hash_one((&url, &mapping.0)),
            tiers: usage.tiers.clone(),
            url,
            mapping,
        }))
    }

    /// The longest that an answer may be used.
    pub fn lifetime(&self) -> Micros {
        self.cache + self.stale
    }

    /// Whether a request is for the path at which the application answers.
    pub fn is_path_of(&self, request: &Request<'_>) -> bool {
        request.get("path").is_some_and(|path| path == self.url.0.path())
    }

    /// The values by which a request's attributes name a customer: each as it is, and each key without its scheme.
    pub fn names_in(&self, request: &Request<'_>) -> Vec<String> {
        let mut names: Vec<_> = request.iter().map(|(_, value)| value.with_text(str::to_owned)).collect();
        self.places.find_credential(request, |credential| {
            names.retain(|name| name.trim_ascii() != credential.as_sent);
            names.push(credential.key.to_owned());
            None::<()>
        });
        names
    }
}

/// A time that may stand within `lookup` or beside it.
fn read_time(
    places: [&Option<Located<String>>; 2],
    read: impl Fn(&str) -> Result<Micros, String>,
) -> Result<Option<Micros>, Mistake> {
    match places {
        [Some(_), Some(beside)] => Err(Mistake::at(beside, "this is set within `lookup` too: keep one")),
        [Some(text), None] | [None, Some(text)] => {
            read(&text.value).map(Some).map_err(|cause| Mistake::at(text, cause))
        }
        [None, None] => Ok(None),
    }
}
