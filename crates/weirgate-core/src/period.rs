use std::{fmt, str::FromStr};

use jiff::{Span, civil::Date};
use serde::{Deserialize, Serialize};

use crate::{
    Anchor, DAY, END_OF_TIME, HOUR, MAX_WINDOW, MILLISECOND, MINUTE, Micros, ParseError, SECOND, decimal::Decimal,
};

const WEEK: Micros = 7 * DAY;
const YEAR: Micros = 365 * DAY;
const EPOCH: Date = Date::constant(1970, 1, 1);

/// A unit of the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Calendar {
    /// From midnight.
    Day,
    /// From Monday.
    Week,
    /// From the first of the month.
    Month,
    /// From 1 January.
    Year,
}

/// The time that a count is spread over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Period {
    /// Its length. Where the calendar does not apply, as in a bucket, a month lasts 30 days and a year 365.
    pub micros: Micros,
    /// The calendar unit that its fixed windows follow, if any.
    pub calendar: Option<Calendar>,
}

impl Period {
    /// A period of constant length.
    pub const fn fixed(micros: Micros) -> Self {
        Self { micros, calendar: None }
    }

    /// One day, week, month or year of the calendar.
    pub const fn calendar(unit: Calendar) -> Self {
        let micros = match unit {
            Calendar::Day => DAY,
            Calendar::Week => WEEK,
            Calendar::Month => 30 * DAY,
            Calendar::Year => YEAR,
        };
        Self { micros, calendar: Some(unit) }
    }

    /// The start and end of the window that holds `now`.
    ///
    /// Without an anchor, windows follow UTC and are aligned to the Unix epoch, except that weeks start on Monday.
    pub fn window(self, now: Micros, anchor: Option<Anchor>) -> (Micros, Micros) {
        let now = now.min(END_OF_TIME);
        let first = match (anchor, self.calendar) {
            (_, Some(Calendar::Month | Calendar::Year)) | (Some(_), Some(_)) => {
                return self.calendar_window(now, anchor.unwrap_or(Anchor::at(0)));
            }
            (Some(anchor), None) => anchor.wall_time(),
            (None, Some(Calendar::Week)) => 4 * DAY as i64,
            (None, _) => 0,
        };
        let elapsed = (now as i64 - first).rem_euclid(self.micros as i64) as Micros;
        (now.saturating_sub(elapsed), now + (self.micros - elapsed))
    }

    /// Counts periods on the clocks of the anchor's zone, where every day has 24 hours.
    fn calendar_window(self, now: Micros, anchor: Anchor) -> (Micros, Micros) {
        let (zone, first, day) = (anchor.zone(), anchor.wall_time(), DAY as i64);
        let date = |wall_time: i64| EPOCH.saturating_add(Span::new().days(wall_time.div_euclid(day)));
        let months = match self.calendar {
            Some(Calendar::Month) => Some(1),
            Some(Calendar::Year) => Some(12),
            _ => None,
        };
        let start = |index: i64| {
            let Some(months) = months else { return zone.instant(first + index * self.micros as i64) };
            // Counting from the anchor each time makes the 31st return after a short month.
            let date = date(first).saturating_add(Span::new().months(index * months));
            zone.instant(date.duration_since(EPOCH).as_micros() as i64 + first.rem_euclid(day))
        };
        let month = |wall_time: i64| i64::from(date(wall_time).year()) * 12 + i64::from(date(wall_time).month());
        let wall_time = zone.wall_time(now);
        let mut index = match months {
            Some(months) => (month(wall_time) - month(first)).div_euclid(months),
            None => (wall_time - first).div_euclid(self.micros as i64),
        };
        // The guess is one too high before a month's anchor day, and may be off while the clocks are being changed.
        let (mut from, mut to) = (start(index), start(index + 1));
        while from > now as i64 {
            index -= 1;
            (from, to) = (start(index), from);
        }
        while to <= now as i64 {
            index += 1;
            (from, to) = (to, start(index + 1));
        }
        (from.max(0) as Micros, to as Micros)
    }
}

fn unit(word: &str) -> Result<Period, String> {
    if word == "M" {
        return Err("M could mean minute or month: write the word".into());
    }
    Ok(match word.to_ascii_lowercase().as_str() {
        "us" | "µs" => Period::fixed(1),
        "ms" | "millisecond" | "milliseconds" => Period::fixed(MILLISECOND),
        "s" | "sec" | "secs" | "second" | "seconds" => Period::fixed(SECOND),
        "m" | "min" | "mins" | "minute" | "minutes" => Period::fixed(MINUTE),
        "h" | "hr" | "hrs" | "hour" | "hours" => Period::fixed(HOUR),
        "d" => Period::fixed(DAY),
        "w" => Period::fixed(WEEK),
        "y" => Period::fixed(YEAR),
        "day" | "days" => Period::calendar(Calendar::Day),
        "week" | "weeks" => Period::calendar(Calendar::Week),
        "month" | "months" => Period::calendar(Calendar::Month),
        "year" | "years" => Period::calendar(Calendar::Year),
        "" => return Err("it has no unit of time, such as s, minute or hour".into()),
        _ => {
            let word: String = word.chars().take(30).collect();
            return Err(format!(
                "{word:?} is not a unit of time: use ms, second, minute, hour, day, week, month or year"
            ));
        }
    })
}

/// Reads `minute`, `15m`, `2 days` or `1h30m`. Only a single day, week, month or year follows the calendar.
pub(crate) fn read_period(text: &str) -> Result<Period, String> {
    let (mut rest, mut total) = (text, 0);
    loop {
        let (number, after) = Decimal::take(rest)?;
        let (word, after) = after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
        let (number, unit) = (number.unwrap_or(Decimal::ONE), unit(word.trim_end())?);
        if total == 0 && after.is_empty() && number.whole() == Some(1) {
            return Ok(unit);
        }
        if unit.calendar == Some(Calendar::Month) {
            return Err("months differ in length: write one month, or a number of days such as 90d".into());
        }
        total += number.times(unit.micros).whole().ok_or("it is finer than a microsecond")?;
        if total > MAX_WINDOW.into() {
            return Err("it is longer than 10 years".into());
        }
        match after {
            "" if total == 0 => return Err("its length of time is 0".into()),
            "" => return Ok(Period::fixed(total as Micros)),
            _ => rest = after,
        }
    }
}

/// Reads a length of time, such as `250ms`, `15m` or `1 hour`.
pub fn parse_duration(text: &str) -> Result<Micros, ParseError> {
    text.parse().map(|period: Period| period.micros)
}

impl FromStr for Period {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        read_period(text).map_err(|cause| ParseError::new(text, "a length of time", cause))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.calendar, self.micros) {
            (Some(Calendar::Day), _) => "day",
            (Some(Calendar::Week), _) => "week",
            (Some(Calendar::Month), _) => "month",
            (Some(Calendar::Year), _) => "year",
            (None, SECOND) => "second",
            (None, MINUTE) => "minute",
            (None, HOUR) => "hour",
            (None, DAY) => "24h",
            (None, micros) => {
                let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s"), (MILLISECOND, "ms")];
                let (size, name) = units.into_iter().find(|(size, _)| micros % size == 0).unwrap_or((1, "us"));
                return write!(f, "{}{name}", micros / size);
            }
        })
    }
}
