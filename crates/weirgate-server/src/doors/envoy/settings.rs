//! The variables of envoyproxy/ratelimit that change its answers and its statistics.

use anyhow::Context;
use weirgate::{DAY, Micros, Period};

use super::environment::Environment;
use super::response::{self, RateLimitResponse};
use super::unit::Unit;

/// Starts on Thursday, as Unix time does.
const WEEKDAYS: [&str; 7] = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// The names of the headers for the limit, what remains, and the seconds until it resets.
type HeaderNames = [String; 3];

pub struct Settings {
    /// Keeps these counters apart from others in the same store.
    pub namespace: String,
    pub namespace_id: u64,
    pub shadow_mode: bool,
    pub quota_mode: bool,
    pub counts_refused_hits: bool,
    pub dynamic_metadata: bool,
    /// The share of a limit past which hits count as near it.
    pub near_limit_ratio: f32,
    /// Whether a dot in a call's value becomes `_` in a statistic's name.
    pub replaces_dots: bool,
    calendar_months: bool,
    week_start: Micros,
    /// Set if years follow the calendar.
    year_start: Option<Micros>,
    response_headers: Option<HeaderNames>,
    request_headers: Option<HeaderNames>,
}

impl Settings {
    pub fn read(environment: &Environment, policy_namespace: &str) -> anyhow::Result<Self> {
        let first_month = environment.choice("YEAR_RATE_LIMIT_START_MONTH", &MONTHS)?;
        let month_after = |start, _| Unit::Month.period().window(start, None).1;
        let namespace = environment.text("CACHE_KEY_PREFIX").unwrap_or(policy_namespace);
        Ok(Self {
            namespace: namespace.into(),
            namespace_id: weirgate::store::namespace_id(namespace),
            shadow_mode: environment.flag("SHADOW_MODE")?,
            quota_mode: environment.flag("QUOTA_MODE")?,
            counts_refused_hits: !environment.flag("STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT")?,
            dynamic_metadata: environment.flag("RESPONSE_DYNAMIC_METADATA")?,
            near_limit_ratio: environment
                .text("NEAR_LIMIT_RATIO")
                .map_or(Ok(0.8), str::parse)
                .context("NEAR_LIMIT_RATIO")?,
            replaces_dots: environment.flag("SANITIZE_DESCRIPTOR_METRIC_DOTS")?,
            calendar_months: environment.flag("USE_CALENDAR_MONTH_RATE_LIMIT")?,
            week_start: environment.choice("WEEK_RATE_LIMIT_RESET_DAY", &WEEKDAYS)? as u64 * DAY,
            year_start: environment
                .flag("USE_CALENDAR_YEAR_RATE_LIMIT")?
                .then(|| (0..first_month).fold(0, month_after)),
            response_headers: header_names(environment, "LIMIT_RESPONSE_HEADERS_ENABLED", "LIMIT")?,
            request_headers: header_names(environment, "LIMIT_REQUEST_HEADERS_ENABLED", "LIMIT_REQUEST")?,
        })
    }

    /// A unit's windows, and an instant at which one starts if that is not the Unix epoch.
    pub fn window(&self, unit: Unit) -> (Period, Option<Micros>) {
        let (calendar, fixed) = (unit.period(), Period::fixed(unit.period().micros));
        match unit {
            Unit::Week => (fixed, Some(self.week_start)),
            Unit::Month if self.calendar_months => (calendar, None),
            Unit::Year if self.year_start.is_some() => (calendar, self.year_start),
            _ => (fixed, None),
        }
    }

    /// Adds the headers that are switched on, for the limit that is over or else has least left.
    pub fn add_headers(&self, response: &mut RateLimitResponse) {
        if self.response_headers.is_none() && self.request_headers.is_none() {
            return;
        }
        let candidates = response.statuses.iter().filter_map(|status| {
            let (limit, reset) = (status.current_limit.as_ref()?, status.duration_until_reset?.seconds);
            let values = [limit.requests_per_unit.into(), status.limit_remaining.into(), reset];
            Some(((status.code == response::code(false), status.limit_remaining, -reset), values))
        });
        let Some((_, values)) = candidates.min() else { return };
        let headers = |names: &Option<HeaderNames>| {
            names.iter().flatten().zip(values).map(|(name, value)| response::header(name, value.to_string())).collect()
        };
        response.response_headers_to_add = headers(&self.response_headers);
        response.request_headers_to_add = headers(&self.request_headers);
    }
}

fn header_names(environment: &Environment, switch: &str, prefix: &str) -> anyhow::Result<Option<HeaderNames>> {
    let name = |field: &str| {
        let variable = format!("{prefix}_{}_HEADER", field.to_uppercase());
        let name = environment.text(&variable).map_or_else(|| format!("RateLimit-{field}"), String::from);
        anyhow::ensure!(name.parse::<http::HeaderName>().is_ok(), "{variable} is {name:?}, which is no header's name");
        Ok(name)
    };
    environment.flag(switch)?.then(|| Ok([name("Limit")?, name("Remaining")?, name("Reset")?])).transpose()
}
