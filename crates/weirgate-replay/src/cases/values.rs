//! The counts, times and texts in a file of cases.

use jiff::{Timestamp, civil, tz::TimeZone};
use serde_json::Value;
use weirgate::{Micros, Mistake, Unit};

use super::spec::Written;
use crate::format::time::{self, MAX_TIME};

/// Reads the value of `key`, if it is there. An error is given the key's name and the value's place.
pub fn optional<T>(
    key: &str,
    written: Option<&Written>,
    read: impl FnOnce(&Value) -> Result<T, String>,
) -> Result<Option<T>, Mistake> {
    let Some(written) = written else { return Ok(None) };
    read(&written.value).map(Some).map_err(|cause| Mistake::at(written, format!("`{key}`: {cause}")))
}

pub fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        Value::Null => Err("the value is missing".into()),
        Value::Array(_) | Value::Object(_) => Err("expected one value".into()),
    }
}

/// A whole number, such as `100`, `10k` or `500 MB`.
pub fn amount(value: &Value) -> Result<u64, String> {
    weirgate_core::parse_amount(&text(value)?).map_err(|error| error.to_string())
}

/// What is left of a limit: an [`amount`], or money such as `$19.50`.
pub fn balance(value: &Value) -> Result<u64, String> {
    match text(value)? {
        money if money.starts_with('$') => Unit::Money.parse(&money).map_err(|error| error.to_string()),
        _ => amount(value),
    }
}

/// A length of time with its unit. It may be 0.
pub fn duration(value: &Value) -> Result<Micros, String> {
    let text = text(value)?;
    match text.trim().parse::<f64>() {
        Ok(0.0) => Ok(0),
        Ok(_) => Err(format!("give {text} a unit, such as {text}s or {text}ms")),
        Err(_) => time::duration_with_unit(&text),
    }
}

/// A date, or a date and a time. Without a zone it is in UTC.
pub fn instant(value: &Value) -> Result<Micros, String> {
    let text = text(value)?;
    let in_utc = || text.trim().parse::<civil::DateTime>().and_then(|time| TimeZone::UTC.to_timestamp(time));
    let time = text.trim().parse::<Timestamp>().or_else(|_| in_utc()).ok();
    (time.and_then(|time| Micros::try_from(time.as_microsecond()).ok()).filter(|time| *time < MAX_TIME))
        .ok_or_else(|| format!("{text:?} is not a date such as 2027-01-31 or 2027-01-31T09:00:00+01:00"))
}
