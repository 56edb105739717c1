//! Numbers as people type them, read without floating point.

/// Why a rate, duration, amount or multiplier could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}: {cause}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
    cause: String,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str, cause: impl Into<String>) -> Self {
        Self { text: text.chars().take(60).collect(), expected, cause: cause.into() }
    }
}

/// Keeps every product with a unit inside 128 bits.
const MAX_DIGITS: usize = 20;
const MAX_DECIMALS: usize = 9;

/// `numerator / denominator`, where the denominator is a power of ten.
#[derive(Clone, Copy)]
pub(crate) struct Decimal {
    pub(crate) numerator: u128,
    pub(crate) denominator: u128,
}

impl Decimal {
    pub(crate) const ONE: Self = Self { numerator: 1, denominator: 1 };

    /// Reads the number that starts `text`, if one does, and returns what follows it.
    pub(crate) fn take(text: &str) -> Result<(Option<Self>, &str), &'static str> {
        let text = text.trim();
        if text.starts_with('-') {
            return Err("it cannot be negative");
        }
        let end = text.find(|c: char| !c.is_ascii_digit() && !"._,".contains(c)).unwrap_or(text.len());
        let (number, rest) = text.split_at(end);
        if number.is_empty() {
            return Ok((None, rest));
        }
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        let in_thousands = whole.split(',').skip(1).all(|group| group.len() == 3) && !whole.starts_with(['0', ',']);
        if whole.contains(',') && !in_thousands {
            return Err("write a fraction with a point, such as 0.5");
        }
        if !decimals.bytes().all(|byte| byte.is_ascii_digit()) || !number.contains(|c: char| c.is_ascii_digit()) {
            return Err("its number is malformed");
        }
        if decimals.len() > MAX_DECIMALS {
            return Err("it has more than 9 decimal places");
        }
        let digits = number.bytes().filter(u8::is_ascii_digit);
        if digits.clone().count() > MAX_DIGITS {
            return Err("its number is too large");
        }
        let numerator = digits.fold(0, |sum, digit| sum * 10 + u128::from(digit - b'0'));
        Ok((Some(Self { numerator, denominator: 10u128.pow(decimals.len() as u32) }), rest.trim_start()))
    }

    pub(crate) fn times(self, unit: u64) -> Self {
        Self { numerator: self.numerator * u128::from(unit), ..self }
    }

    pub(crate) fn whole(self) -> Option<u128> {
        self.numerator.is_multiple_of(self.denominator).then(|| self.numerator / self.denominator)
    }
}
