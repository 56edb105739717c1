//! A file of envoyproxy/ratelimit, as it is written.

use serde::Deserialize;
use serde_saphyr::Spanned;
use weirgate::Mistake;

pub type Metadata = serde_json::Map<String, serde_json::Value>;

/// Any mapping in a file. envoyproxy/ratelimit accepts any known key at any level, so real files have misplaced ones.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "keys and values, such as `domain: shop` or `key: remote_address`")]
pub(super) struct Section {
    pub domain: Option<String>,
    pub descriptors: Option<Vec<Spanned<Section>>>,
    pub key: Option<String>,
    pub value: Option<String>,
    pub rate_limit: Option<Box<Spanned<Section>>>,
    pub shadow_mode: Option<bool>,
    pub quota_mode: Option<bool>,
    pub share_threshold: Option<bool>,
    pub metadata: Option<Metadata>,
    pub detailed_metric: Option<bool>,
    pub value_to_metric: Option<bool>,
    pub unit: Option<String>,
    pub requests_per_unit: Option<u32>,
    pub unlimited: Option<bool>,
    pub name: Option<String>,
    pub replaces: Option<Vec<Spanned<Section>>>,
}

/// What a section is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    File,
    Descriptor,
    RateLimit,
    Replaces,
}

impl Level {
    pub(super) fn place(self) -> &'static str {
        match self {
            Self::File => "at the top of the file",
            Self::Descriptor => "beside a descriptor's `key`",
            Self::RateLimit => "inside `rate_limit`",
            Self::Replaces => "inside `replaces`",
        }
    }
}

impl Section {
    /// The keys that mean nothing at `level`, each with the level that it is for.
    pub(super) fn misplaced(&self, level: Level) -> impl Iterator<Item = (&'static str, Level)> {
        use Level::{Descriptor, File, RateLimit, Replaces};
        let keys = [
            ("domain", self.domain.is_some(), File),
            ("descriptors", self.descriptors.is_some() && level != File, Descriptor),
            ("key", self.key.is_some(), Descriptor),
            ("value", self.value.is_some(), Descriptor),
            ("rate_limit", self.rate_limit.is_some(), Descriptor),
            ("shadow_mode", self.shadow_mode.is_some(), Descriptor),
            ("quota_mode", self.quota_mode.is_some(), Descriptor),
            ("share_threshold", self.share_threshold.is_some(), Descriptor),
            ("metadata", self.metadata.is_some(), Descriptor),
            ("detailed_metric", self.detailed_metric.is_some(), Descriptor),
            ("value_to_metric", self.value_to_metric.is_some(), Descriptor),
            ("unit", self.unit.is_some(), RateLimit),
            ("requests_per_unit", self.requests_per_unit.is_some(), RateLimit),
            ("unlimited", self.unlimited.is_some(), RateLimit),
            ("name", self.name.is_some() && level != Replaces, RateLimit),
            ("replaces", self.replaces.is_some(), RateLimit),
        ];
        keys.into_iter().filter_map(move |(key, present, proper_level)| {
            (present && proper_level != level).then_some((key, proper_level))
        })
    }
}

/// Booleans and octal numbers are those of YAML 1.1, as in envoyproxy/ratelimit.
pub(super) fn parse(text: &str) -> Result<Spanned<Section>, Mistake> {
    let options =
        serde_saphyr::options! { legacy_octal_numbers: true, coerce_quoted_scalars: true, with_snippet: false };
    let file: Option<_> = serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| weirgate::policy::explain_yaml(&error, text))?;
    file.ok_or_else(|| Mistake::new("the file is empty: it needs a `domain`"))
}
