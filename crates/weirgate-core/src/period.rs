use std::{fmt, str::FromStr};

use jiff::{Span, civil::Date};
use serde::{Deserialize, Serialize};

use crate::{END_OF_TIME, MAX_WINDOW, MILLISECOND, Micros, ParseError, SECOND, decimal::Decimal};

const MINUTE: Micros = 60 * SECOND;
const HOUR: Micros = 60 * MINUTE;
const DAY: Micros = 24 * HOUR;
const WEEK: Micros = 7 * DAY;
const YEAR: Micros = 365 * DAY;
const EPOCH: Date = Date::constant(1970, 1, 1);

/// A unit of the UTC calendar.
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
    /// Windows are aligned to `anchor`, which is any instant at which one starts. Without it they are aligned to the
    /// Unix epoch, except that weeks start on Monday.
    pub fn window(self, now: Micros, anchor: Option<Micros>) -> (Micros, Micros) {
        let now = now.min(END_OF_TIME);
        let first = match (anchor, self.calendar) {
            (Some(anchor), _) => anchor.min(END_OF_TIME),
            (None, Some(Calendar::Week)) => 4 * DAY,
            (None, _) => 0,
        };
        match self.calendar {
            Some(Calendar::Month) => window_of_months(now, first, 1),
            Some(Calendar::Year) => window_of_months(now, first, 12),
            _ => {
                let elapsed = (now as i64 - first as i64).rem_euclid(self.micros as i64) as Micros;
                (now.saturating_sub(elapsed), now + (self.micros - elapsed))
            }
        }
    }
}

fn window_of_months(now: Micros, anchor: Micros, months: i32) -> (Micros, Micros) {
    let date = |time: Micros| EPOCH.saturating_add(Span::new().days((time / DAY) as i64));
    let (today, first) = (date(now), date(anchor));
    // Counting from the anchor each time makes the 31st return after a short month.
    let start = |index: i32| {
        first.saturating_add(Span::new().months(index * months)).duration_since(EPOCH).as_micros() as i64
            + (anchor % DAY) as i64
    };
    let apart = i32::from(today.year() - first.year()) * 12 + i32::from(today.month() - first.month());
    let mut index = apart.div_euclid(months);
    if start(index) > now as i64 {
        index -= 1;
    }
    (start(index).max(0) as Micros, start(index + 1) as Micros)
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
