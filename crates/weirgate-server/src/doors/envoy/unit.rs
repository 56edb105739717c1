//! The units of time that Envoy knows.

use weirgate::{Calendar, HOUR, MINUTE, Micros, Period, SECOND};

/// The numbers are those of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Second = 1,
    Minute = 2,
    Hour = 3,
    Day = 4,
    Week = 7,
    Month = 5,
    Year = 6,
}

impl Unit {
    const SHORTEST_FIRST: [Self; 7] =
        [Self::Second, Self::Minute, Self::Hour, Self::Day, Self::Week, Self::Month, Self::Year];

    pub fn from_number(number: i32) -> Option<Self> {
        Self::SHORTEST_FIRST.into_iter().find(|unit| *unit as i32 == number)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::SHORTEST_FIRST.into_iter().find(|unit| unit.name().eq_ignore_ascii_case(name))
    }

    /// The unit that is exactly this long.
    pub fn with_length(window: Micros) -> Option<Self> {
        Self::SHORTEST_FIRST.into_iter().find(|unit| unit.period().micros == window)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Second => "second",
            Self::Minute => "minute",
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    /// What the unit's name means in a policy.
    pub fn period(self) -> Period {
        match self {
            Self::Second => Period::fixed(SECOND),
            Self::Minute => Period::fixed(MINUTE),
            Self::Hour => Period::fixed(HOUR),
            Self::Day => Period::calendar(Calendar::Day),
            Self::Week => Period::calendar(Calendar::Week),
            Self::Month => Period::calendar(Calendar::Month),
            Self::Year => Period::calendar(Calendar::Year),
        }
    }
}
