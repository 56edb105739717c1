//! A rule's `history` and `notify`.

use std::{fmt, sync::Arc};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    attribute::{Attribute, Source},
    template::RuleLimits,
    values::{Scalar, Scalars},
};
use crate::{
    deployment::remote_url::RemoteUrl,
    key::Family,
    setting::{Located, Mistake, percentage},
};

/// The least that Standard Webhooks advises.
const MIN_SECRET_BYTES: usize = 24;

/// As lenient as the standard's libraries are.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with `at`, `url` and `secret`")]
#[schemars(rename = "Notify")]
pub(super) struct NotifySpec {
    /// The shares of the quota at which an event is posted, such as [80%, 100%].
    at: Scalars,
    /// Where events are posted.
    url: Scalar,
    /// What they are signed with: whsec_ and then random bytes in Base64, or any other text.
    secret: Scalar,
}

/// How a rule keeps count of what each client uses in each period.
#[derive(Clone, Debug)]
pub(crate) struct Metering {
    /// Names the lists of its clients.
    pub family: Family,
    /// Without `history`, counts are kept only for as long as `notify` needs them.
    pub keeps_history: bool,
    pub notify: Option<Arc<Notify>>,
}

pub(crate) struct Notify {
    /// Names its events.
    pub family: Family,
    pub at: Thresholds,
    pub url: RemoteUrl,
    /// An event has a signature for each.
    #[cfg_attr(not(feature = "https"), expect(dead_code, reason = "`notify` is refused without the feature"))]
    pub keys: Vec<Vec<u8>>,
}

/// Whole percentages from 1 to 100, a bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Thresholds(u128);

impl Thresholds {
    /// The highest that `used` has reached. A limit of 0 has no shares.
    #[inline]
    pub fn highest_reached(self, used: u64, limit: u64) -> Option<u8> {
        let percent = used.min(limit).saturating_mul(100).checked_div(limit)?;
        (self.0 & ((2 << percent) - 1)).checked_ilog2().map(|percent| percent as u8)
    }

    /// From the lowest.
    pub fn up_to(self, highest: u8) -> impl Iterator<Item = u8> {
        (1..=highest).filter(move |percent| self.0 >> percent & 1 == 1)
    }
}

impl Metering {
    pub(super) fn read(
        history: bool,
        notify: Option<&Located<NotifySpec>>,
        limits: &RuleLimits,
    ) -> Result<Option<Self>, Mistake> {
        let notify = notify.map(|spec| Notify::read(spec, limits).map(Arc::new)).transpose()?;
        let family = limits.family(if history { "history" } else { "recent usage" }, &[]);
        Ok((history || notify.is_some()).then_some(Self { family, keeps_history: history, notify }))
    }

    /// Why no client under this key could be verified, if none could.
    pub(super) fn fault_of_key(key: &[Attribute]) -> Option<String> {
        let is_chosen =
            |it: &&Attribute| it.may_be_clients_choice() && !matches!(it.source, Source::User | Source::Node);
        key.iter().find(is_chosen).map(|attribute| {
            format!(
                "`history` and `notify` are for verified clients, and a client may choose its own `{}`: count by \
                 `user`, or by attributes that `identity:` or the application gives",
                attribute.name
            )
        })
    }
}

impl Notify {
    fn read(located: &Located<NotifySpec>, limits: &RuleLimits) -> Result<Self, Mistake> {
        if !cfg!(feature = "https") {
            return Err(Mistake::at(located, "`notify` needs the crate's feature `https`"));
        }
        let NotifySpec { at, url, secret } = &located.value;
        let mut thresholds = Thresholds::default();
        for word in at.iter() {
            let percent = percentage::<u8>(word.text()).filter(|percent| (1..=100).contains(percent));
            thresholds.0 |=
                1 << percent.ok_or_else(|| word.mistake("write a whole share from 1% to 100%, such as 80%"))?;
        }
        let url =
            RemoteUrl::parse(url.text()).ok_or_else(|| url.mistake("`url` must start with https:// or http://"))?;
        Ok(Self { family: limits.family("events", &[]), at: thresholds, url, keys: read_keys(secret)? })
    }
}

/// The standard's libraries decode a secret from Base64, with or without its prefix, and other receivers take its text as
/// it is. A secret that can be read both ways has both keys: a receiver accepts any one of an event's signatures.
fn read_keys(secret: &Scalar) -> Result<Vec<Vec<u8>>, Mistake> {
    const ADVICE: &str = "make one with echo whsec_$(openssl rand -base64 32)";
    let text = secret.text().trim();
    let decode = |text: &str| BASE64.decode(text.replace('-', "+").replace('_', "/")).ok();
    let keys: Vec<_> = match text.strip_prefix("whsec_") {
        Some(encoded) => decode(encoded).into_iter().collect(),
        None => decode(text).into_iter().chain([text.into()]).collect(),
    };
    match keys.last().map_or(0, Vec::len) {
        0 => return Err(secret.mistake(format_args!("`secret` is empty, or has no Base64 after whsec_: {ADVICE}"))),
        1..MIN_SECRET_BYTES => tracing::warn!("the `secret` of `notify` is short enough to be guessed: {ADVICE}"),
        _ => {}
    }
    Ok(keys)
}

/// Leaves the secret out.
impl fmt::Debug for Notify {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Notify({})", self.url)
    }
}
