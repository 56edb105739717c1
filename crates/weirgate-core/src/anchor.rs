use jiff::{
    civil::Time,
    fmt::temporal::{Pieces, PiecesOffset, TimeZoneAnnotationKind},
    tz::Offset,
};
use serde::{Deserialize, Serialize};

use crate::{DAY, END_OF_TIME, Micros, SECOND, Zone};

/// 1 January 1973, a Monday: a day, a week, a month and a year all start on it.
const START_OF_EVERY_PERIOD: i64 = 1_096 * DAY as i64;

/// A date and time at which one of a fixed window's periods starts, and the zone whose clocks the periods follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Anchor {
    /// In microseconds since the zone's clocks showed the start of 1970.
    wall_time: i64,
    zone: Zone,
}

impl Anchor {
    /// For periods that start at `time`, and follow UTC.
    pub const fn at(time: Micros) -> Self {
        Self { wall_time: time as i64, zone: Zone::UTC }
    }

    /// For the usual days, weeks, months and years of a zone.
    pub const fn midnight(zone: Zone) -> Self {
        Self { wall_time: START_OF_EVERY_PERIOD, zone }
    }

    /// Reads a date, an RFC 3339 time, a day of the month or Unix seconds, for a client who lives in `zone`.
    ///
    /// A time keeps an offset of its own, unless `zone` had that offset then: its changes of daylight time are followed
    /// in that case. `Z` and Unix seconds name an instant and no place, so they are read on the clocks of `zone`.
    pub fn parse(text: &str, zone: Zone) -> Option<Self> {
        let of_instant =
            |time: Micros, zone: Zone| (time < END_OF_TIME).then(|| Self { wall_time: zone.wall_time(time), zone });
        match text.trim().parse::<u64>() {
            // That day of January 1970, which has all 31.
            Ok(day @ 1..=31) => return Some(Self { wall_time: ((day - 1) * DAY) as i64, zone }),
            // A date without its hyphens. As seconds, it would be a day in August 1970.
            Ok(19_700_101..=22_001_231) if Pieces::parse(text.trim()).is_ok() => {}
            Ok(seconds) => return of_instant(seconds.checked_mul(SECOND)?, zone),
            Err(_) => {}
        }
        let pieces = Pieces::parse(text.trim()).ok()?;
        let zone = match pieces.time_zone_annotation().map(|annotation| annotation.kind()) {
            Some(TimeZoneAnnotationKind::Named(name)) => Zone::named(name.as_str())?,
            _ => zone,
        };
        let written = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
        let read = |offset: Offset| Micros::try_from(offset.to_timestamp(written).ok()?.as_microsecond()).ok();
        let Some(offset) = pieces.offset() else {
            return of_instant(read(Offset::UTC)?, Zone::UTC).map(|anchor| Self { zone, ..anchor });
        };
        let (is_zulu, offset) = (matches!(offset, PiecesOffset::Zulu), offset.to_numeric_offset());
        let time = read(offset)?;
        of_instant(time, if is_zulu || zone.offset_at(time) == offset { zone } else { Zone::fixed(offset) })
    }

    /// The zone whose clocks its periods follow.
    pub fn zone(self) -> Zone {
        self.zone
    }

    /// A ticket may hold any number, so it is bounded here.
    pub(crate) fn wall_time(self) -> i64 {
        self.wall_time.clamp(-2 * DAY as i64, END_OF_TIME as i64)
    }
}
