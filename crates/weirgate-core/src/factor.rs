use std::{fmt, ops::Mul, str::FromStr};

use crate::{
    MAX_COUNT, ParseError,
    decimal::Decimal,
    wide::{div_floor, product},
};

const BILLION: u64 = 1_000_000_000;
const MAX_FACTOR: u128 = 1_000_000 * BILLION as u128;

/// A multiplier of limits, such as `3x` or `0.5x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Factor {
    billionths: u64,
}

impl Factor {
    /// `1x`, which changes nothing.
    pub const ONE: Self = Self { billionths: BILLION };

    /// Multiplies a count, rounding down. The result is at least 1, unless the count or the factor is 0.
    #[inline]
    pub fn scale(self, count: u64) -> u64 {
        if count == 0 || self.billionths == 0 {
            return 0;
        }
        div_floor(product(count, self.billionths), BILLION).clamp(1, MAX_COUNT.into()) as u64
    }
}

impl Mul for Factor {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        match (self, other) {
            (Self::ONE, factor) | (factor, Self::ONE) => factor,
            _ => Self { billionths: other.scale(self.billionths) },
        }
    }
}

impl FromStr for Factor {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let error = |cause: &str| ParseError::new(text, "a multiplier", cause);
        let (Some(number), "x" | "X" | "×") = Decimal::take(text).map_err(error)? else {
            return Err(error("write it like 3x or 0.5x"));
        };
        match number.times(BILLION).whole() {
            Some(billionths @ ..=MAX_FACTOR) => Ok(Self { billionths: billionths as u64 }),
            _ => Err(error("the largest is 1000000x")),
        }
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x", self.billionths as f64 / BILLION as f64)
    }
}
