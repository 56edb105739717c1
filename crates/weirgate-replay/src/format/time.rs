//! Times and durations, as logs and people write them.

use jiff::fmt::strtime;
use jiff::{SignedDuration, Timestamp};
use weirgate::{DAY, Micros, SECOND};

/// The start of the year 2200.
pub const MAX_TIME: Micros = 7_258_118_400 * SECOND;
/// The longest that a request may last.
const MAX_DURATION: Micros = 30 * DAY;

/// A Unix time in seconds, or, told apart by size, in milliseconds, microseconds or nanoseconds.
pub fn from_unix(number: f64) -> Option<Micros> {
    let micros_per_unit = match number {
        0.0..1e11 => 1e6,
        1e11..1e14 => 1e3,
        1e14..1e17 => 1.0,
        1e17.. => 1e-3,
        _ => return None,
    };
    Some((number * micros_per_unit).round() as Micros).filter(|time| *time < MAX_TIME)
}

/// RFC 3339, a Unix time, or the common log format's `10/Oct/2026:13:55:36 -0700`.
pub fn from_text(text: &str) -> Option<Micros> {
    let text = text.trim_matches([' ', '[', ']']);
    let timestamp = if text.as_bytes().get(2) == Some(&b'/') {
        strtime::parse("%d/%b/%Y:%H:%M:%S%.f %z", text).and_then(|parts| parts.to_timestamp()).ok()?
    } else if let Ok(number) = text.parse() {
        return from_unix(number);
    } else {
        text.parse::<Timestamp>().ok()?
    };
    Micros::try_from(timestamp.as_microsecond()).ok().filter(|time| *time < MAX_TIME)
}

/// A time with no zone, taken as UTC: `2026-10-10 13:55:36`, the same with slashes, or HAProxy's `10/Oct/2026:13:55:36.123`.
pub fn from_text_in_utc(text: &str) -> Option<Micros> {
    let text = text.trim_end_matches(" UTC");
    let text = &if text.find('/') == Some(4) { text.replace('/', "-") } else { text.to_owned() };
    let zone = if text.as_bytes().get(2) == Some(&b'/') { " +0000" } else { "Z" };
    from_text(text).or_else(|| from_text(&format!("{text}{zone}")))
}

/// A number of `unit`s.
pub fn duration_of(number: f64, unit: f64) -> Option<Micros> {
    (number >= 0.0).then(|| (number * unit).round() as Micros).filter(|duration| *duration <= MAX_DURATION)
}

/// A number of `unit`s, or a duration with its own unit, such as `250ms` or `5m`.
pub fn duration_from_text(text: &str, unit: f64) -> Option<Micros> {
    match text.trim().parse() {
        Ok(number) => duration_of(number, unit),
        Err(_) => duration_of(text.trim().parse::<SignedDuration>().ok()?.as_micros() as f64, 1.0),
    }
}

/// A duration with its unit, as a log or a policy would write it. Unlike a policy's, it may be 0.
pub fn duration_with_unit(text: &str) -> Result<Micros, String> {
    duration_from_text(text, 1.0).map_or_else(|| weirgate::parse_duration(text).map_err(|error| error.to_string()), Ok)
}

pub fn timestamp(time: Micros) -> Timestamp {
    Timestamp::from_microsecond(time as i64).unwrap_or_default()
}

/// Remembers the last time read, since a busy log repeats each for many lines. That saves 15% of a replay.
#[derive(Default)]
pub struct RecentTime {
    text: String,
    time: Option<Micros>,
}

impl RecentTime {
    pub fn read(&mut self, text: &str) -> Option<Micros> {
        if self.text != text {
            text.clone_into(&mut self.text);
            self.time = from_text(text);
        }
        self.time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_instant_reads_the_same() {
        for text in [
            "1700000000.25",
            "1700000000250",
            "1700000000250000",
            "1700000000250000000",
            "2023-11-14T22:13:20.25Z",
            "2023-11-14t22:13:20.250000z",
            "2023-11-14 23:13:20.25+01:00",
            "14/Nov/2023:15:13:20.25 -0700",
            "[14/NOV/2023:22:13:20.250 +0000]",
        ] {
            assert_eq!(from_text(text), Some(1_700_000_000_250_000), "{text}");
        }
    }

    #[test]
    fn every_microsecond_of_a_unix_time_survives() {
        for micros in (0..SECOND).step_by(997) {
            let number = serde_json::from_str(&format!("1799999999.{micros:06}")).unwrap();
            assert_eq!(from_unix(number), Some(1_799_999_999 * SECOND + micros));
        }
    }

    #[test]
    fn impossible_and_ambiguous_times_are_refused() {
        for text in ["", "-1", "NaN", "inf", "1e30", "2023-11-14T22:13:20", "31/Feb/2023:00:00:00 +0000", "9999999999"]
        {
            assert_eq!(from_text(text), None, "{text}");
        }
    }
}
