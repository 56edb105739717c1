//! Division of 128-bit products. They usually fit in 64 bits, where division is one instruction.

use crate::{END_OF_TIME, Micros};

#[inline]
pub(crate) fn div_floor(dividend: u128, divisor: u64) -> u128 {
    match u64::try_from(dividend) {
        Ok(narrow) => u128::from(narrow / divisor),
        Err(_) => dividend / u128::from(divisor),
    }
}

#[inline]
pub(crate) fn div_ceil(dividend: u128, divisor: u64) -> u128 {
    div_floor(dividend + u128::from(divisor - 1), divisor)
}

#[inline]
pub(crate) fn product(left: u64, right: u64) -> u128 {
    u128::from(left) * u128::from(right)
}

#[inline]
pub(crate) fn later(time: Micros, delay: u128) -> Micros {
    (u128::from(time) + delay).min(u128::from(END_OF_TIME)) as Micros
}
