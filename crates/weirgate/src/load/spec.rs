//! The `load_source` setting.

use schemars::JsonSchema;
use serde::Deserialize;
use weirgate_core::{HOUR, Micros, SECOND, parse_duration};

use crate::setting::{Setting, Texts, duration_or_zero, percentage};

/// The level at full load.
pub const FULL_LOAD: u32 = 1_000_000;

const MAX_SMOOTHING: Micros = HOUR;

/// What load is measured by: cpu, upstream or reported. Of several, the highest counts.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Setting<LongForm>")]
#[schemars(with = "Setting<LongForm>", rename = "LoadSource")]
pub(crate) struct LoadSpec {
    pub(super) cpu: bool,
    pub(super) upstream: bool,
    pub(super) reported: bool,
    /// No source was named, so the first report takes over from the CPU.
    pub(super) is_implied: bool,
    pub(super) latency: Micros,
    pub(super) errors: f64,
    pub(super) smoothing: Micros,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct LongForm {
    /// cpu, upstream, reported, or a list of them.
    from: Option<Texts>,
    /// The upstream's mean latency at full load. By default 1s.
    latency: Option<String>,
    /// The upstream's share of 5xx answers at full load, or off. By default 50%.
    errors: Option<String>,
    /// How long the level stays up after the load has fallen. By default 5s.
    smoothing: Option<String>,
}

impl LoadSpec {
    /// The weight that an average gives to its past once `elapsed` has gone by.
    pub(super) fn kept_after(&self, elapsed: Micros) -> f64 {
        if self.smoothing == 0 { 0.0 } else { (-3.0 * elapsed as f64 / self.smoothing as f64).exp() }
    }
}

impl Default for LoadSpec {
    fn default() -> Self {
        let (latency, errors, smoothing) = (SECOND, 0.5, 5 * SECOND);
        Self { cpu: true, upstream: false, reported: true, is_implied: true, latency, errors, smoothing }
    }
}

impl TryFrom<Setting<LongForm>> for LoadSpec {
    type Error = String;

    fn try_from(setting: Setting<LongForm>) -> Result<Self, String> {
        let form = match setting {
            Setting::Short(from) => LongForm { from: Some(from), ..LongForm::default() },
            Setting::Long(form) => form,
        };
        let describes_upstream = form.latency.is_some() || form.errors.is_some();
        let mut spec = Self::default();
        if let Some(from) = form.from.or_else(|| describes_upstream.then(|| Texts(vec!["upstream".into()]))) {
            (spec.cpu, spec.reported, spec.is_implied) = (false, false, false);
            for source in from.keywords() {
                match source.as_str() {
                    "cpu" => spec.cpu = true,
                    "upstream" => spec.upstream = true,
                    "reported" => spec.reported = true,
                    _ => return Err(format!("unknown load source {source:?}: expected cpu, upstream or reported")),
                }
            }
        }
        if !(spec.cpu || spec.upstream || spec.reported) {
            return Err("name a load source: cpu, upstream or reported".into());
        }
        if describes_upstream && !spec.upstream {
            return Err("`latency` and `errors` describe the upstream: add `upstream` to `from`".into());
        }
        if let Some(latency) = form.latency {
            spec.latency = parse_duration(&latency).map_err(|error| error.to_string())?;
        }
        if let Some(errors) = form.errors {
            spec.errors = read_share(errors.trim())?;
        }
        if let Some(smoothing) = form.smoothing {
            spec.smoothing = duration_or_zero(&smoothing)?;
        }
        if spec.smoothing > MAX_SMOOTHING {
            return Err("`smoothing` is at most 1h".into());
        }
        Ok(spec)
    }
}

fn read_share(text: &str) -> Result<f64, String> {
    match percentage::<f64>(text) {
        Some(percent) if percent > 0.0 && percent <= 100.0 => Ok(percent / 100.0),
        _ if matches!(text, "off" | "none" | "false") => Ok(f64::INFINITY),
        _ => Err(format!("{text:?} is not a share of errors: write it like 20%, or `off`")),
    }
}
