use std::{fmt, str::FromStr};

use crate::{
    MAX_COUNT, MAX_WINDOW, ParseError, Period,
    decimal::Decimal,
    period::read_period,
    wide::{div_floor, product},
};

/// A count for each period: `100/minute`, `5/15m`, `0.1/s` or `10 MB/s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    /// The units allowed in each `period`.
    pub count: u64,
    /// The period of `count`. It is longer than `window` where that makes a fractional count whole.
    pub period: Period,
    /// The period as it was written.
    pub window: Period,
    /// Whether the count was written in bytes.
    pub bytes: bool,
}

impl Rate {
    /// A whole count of requests for each period.
    pub const fn new(count: u64, period: Period) -> Self {
        Self { count, period, window: period, bytes: false }
    }

    /// The whole units that pass in `micros`: at least 1, unless the rate is 0.
    pub fn within(self, micros: u64) -> u64 {
        let whole = div_floor(product(self.count, micros), self.period.micros);
        whole.clamp(self.count.min(1).into(), MAX_COUNT.into()) as u64
    }
}

/// Reads a number with its unit, and says whether that unit is of bytes.
fn read_amount(text: &str) -> Result<(Decimal, bool), String> {
    let (Some(number), unit) = Decimal::take(text)? else { return Err("it must start with a number".into()) };
    let lower = unit.to_ascii_lowercase();
    let in_bits = unit.ends_with('b') && unit.starts_with(['K', 'M', 'G', 'T']);
    if in_bits || lower.ends_with("bit") || lower.ends_with("bits") {
        return Err("sizes are in bytes (kB, MB, GB), not bits".into());
    }
    let bytes = match lower.as_str() {
        "b" | "byte" | "bytes" => Some(1),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "tb" => Some(1_000_000_000_000),
        "kib" => Some(1 << 10),
        "mib" => Some(1 << 20),
        "gib" => Some(1 << 30),
        "tib" => Some(1 << 40),
        _ => None,
    };
    if let Some(size) = bytes {
        return Ok((number.times(size), true));
    }
    let nouns = ["requests", "request", "reqs", "req", "r", "calls", "call", "tokens", "token"];
    let noun = nouns.into_iter().find(|noun| lower.ends_with(noun)).unwrap_or_default();
    match unit[..unit.len() - noun.len()].trim_end() {
        "" => Ok((number, false)),
        "k" | "K" => Ok((number.times(1_000), false)),
        "M" => Ok((number.times(1_000_000), false)),
        _ => Err("after the number may come k, M, requests, or a size such as MB or MiB".into()),
    }
}

/// Reads a whole count or size, such as `2000`, `10k` or `256 MB`.
pub fn parse_amount(text: &str) -> Result<u64, ParseError> {
    let error = |cause: String| ParseError::new(text, "an amount", cause);
    match read_amount(text).map_err(error)?.0.whole() {
        Some(amount) if amount <= MAX_COUNT.into() => Ok(amount as u64),
        Some(_) => Err(error("the largest is 10^15".into())),
        None => Err(error("it must be a whole number".into())),
    }
}

fn split(text: &str) -> Option<(&str, &str)> {
    let lower = text.to_ascii_lowercase();
    let around = |word: &str| lower.find(word).map(|at| (&text[..at], &text[at + word.len()..]));
    let before = |suffix: &str, unit| lower.strip_suffix(suffix).map(|count| (&text[..count.len()], unit));
    around("/").or_else(|| around("per")).or_else(|| before("rps", "s")).or_else(|| before("rpm", "m"))
}

fn read_rate(text: &str) -> Result<Rate, String> {
    let (amount, window) = split(text.trim()).ok_or("write a count and a period, such as 100/minute")?;
    if window.contains(['/', ';', ',']) {
        return Err("write several rates as a list, such as [10/second, 100/minute]".into());
    }
    let ((amount, bytes), window) = (read_amount(amount)?, read_period(window)?);
    let common = gcd(amount.numerator, amount.denominator);
    let (count, stretch) = (amount.numerator / common, amount.denominator / common);
    if count > MAX_COUNT.into() {
        return Err("the largest count is 10^15".into());
    }
    let period = match stretch * u128::from(window.micros) {
        _ if stretch == 1 => window,
        _ if window.calendar.is_some() => return Err("a calendar quota needs a whole count".into()),
        micros if micros > MAX_WINDOW.into() => return Err("its count has too many decimal places".into()),
        micros => Period::fixed(micros as u64),
    };
    Ok(Rate { count: count as u64, period, window, bytes })
}

fn gcd(left: u128, right: u128) -> u128 {
    if right == 0 { left } else { gcd(right, left % right) }
}

impl FromStr for Rate {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        read_rate(text).map_err(|cause| ParseError::new(text, "a rate", cause))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.count as f64 / (self.period.micros / self.window.micros) as f64;
        let sizes = [(1e12, " TB"), (1e9, " GB"), (1e6, " MB"), (1e3, " kB")];
        let (size, unit) = match self.bytes {
            true => sizes.into_iter().find(|(size, _)| count >= *size && count % size == 0.0).unwrap_or((1.0, " B")),
            false => (1.0, ""),
        };
        write!(f, "{}{unit}/{}", count / size, self.window)
    }
}
