//! Names the periods of calendar quotas, and the keys under which their use is kept.

use std::{cell::RefCell, fmt, ops::Range, str::FromStr};

use foldhash::HashMap;
use jiff::{Span, civil::Date};
use serde::{Deserialize, Serialize};
use weirgate_core::{Anchor, Calendar, Counter, DAY, Label, Micros, Period, Zone};

use crate::{
    key::{Family, key_beside},
    policy::metering::Metering,
    store::{ListId, Store, StoreError},
};

const EPOCH: Date = Date::constant(1970, 1, 1);
const UNITS: [Calendar; 4] = [Calendar::Day, Calendar::Week, Calendar::Month, Calendar::Year];

/// How long the use of a period is kept after its end, with `history` and without.
const HISTORY_LASTS: Micros = 400 * DAY;
pub(super) const RECENT_USAGE_LASTS: Micros = 2 * DAY;

/// The lists of a rule other than those of its periods. A period's number is larger.
#[derive(Clone, Copy)]
pub(super) enum List {
    Periods = 1,
    WaitingEvents = 2,
    DeliveredEvents = 3,
}

impl List {
    pub fn of(self, family: Family) -> ListId {
        list_id(family, self as u32)
    }
}

#[inline]
fn list_id(family: Family, number: u32) -> ListId {
    ListId::of((family.key(0) ^ u128::from(u64::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15))) << 64)
}

pub(super) fn retention(metering: &Metering) -> Micros {
    if metering.keeps_history { HISTORY_LASTS } else { RECENT_USAGE_LASTS }
}

/// A day, week, month or year of the calendar. It stands for each client's period that starts in it, by the client's own
/// clocks, so a client who moves to another zone keeps one count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::limiter) struct PeriodId(u32);

impl PeriodId {
    fn holding(date: Date, unit: Calendar) -> Self {
        let first = match unit {
            Calendar::Day => date,
            Calendar::Week => date.saturating_sub(Span::new().days(date.weekday().to_monday_zero_offset())),
            Calendar::Month => date.first_of_month(),
            Calendar::Year => date.first_of_year(),
        };
        // Counted from 1, to leave the lowest numbers to the other lists.
        Self(((first.duration_since(EPOCH).as_hours() / 24).max(0) as u32 + 1) << 2 | unit as u32)
    }

    pub fn unit(self) -> Calendar {
        UNITS[self.0 as usize % 4]
    }

    fn first_day(self) -> u32 {
        (self.0 >> 2).saturating_sub(1)
    }

    /// The most days that one of its unit has.
    #[inline]
    fn longest(self) -> u32 {
        [1, 7, 31, 366][self.unit() as usize]
    }

    fn first_date(self) -> Date {
        EPOCH.saturating_add(Span::new().days(self.first_day()))
    }

    /// The one that is `count` later.
    pub(super) fn plus(self, count: i32) -> Self {
        // From its middle, so that months and years of any length are stepped over one at a time.
        let days = count * self.longest() as i32 + self.longest() as i32 / 2;
        Self::holding(self.first_date().saturating_add(Span::new().days(days)), self.unit())
    }

    /// The dates within which every client's period lies. One that was joined after a change of calendar starts early.
    pub fn dates(self) -> Range<Date> {
        self.plus(-1).first_date()..Zone::UTC.local(self.latest_end()).date()
    }

    /// No client's period ends after this time.
    #[inline]
    pub fn latest_end(self) -> Micros {
        Micros::from(self.first_day() + 2 * self.longest() + 1) * DAY
    }

    #[inline]
    pub fn list(self, metering: &Metering) -> ListId {
        list_id(metering.family, self.0)
    }

    /// Its key in the list of periods.
    pub(super) fn key(self, metering: &Metering) -> u128 {
        List::Periods.of(metering.family).key(self.0.into())
    }

    /// The key of a client's entry.
    #[inline]
    pub fn entry(self, metering: &Metering, subject: u128) -> u128 {
        self.list(metering).key(subject >> 112 << 64 | u128::from(subject as u64))
    }

    /// The total that goes with an entry. It lies beside the client's other counters.
    #[inline]
    pub fn total(self, metering: &Metering, entry: u128, limit: u64) -> Counter {
        let key = key_beside(entry << 48, entry >> 80 << 64 | u128::from(entry as u64));
        Counter::total(key, limit, self.latest_end() + retention(metering), &Label::USAGE)
    }

    /// A number for one client's threshold in this period, whether or not the rule keeps history.
    pub(super) fn event_name(self, subject: u128, percent: u8) -> u128 {
        subject ^ u128::from(self.0) << 32 ^ u128::from(percent)
    }
}

impl fmt::Display for PeriodId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for PeriodId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

/// The periods in which a rule has counted anything, the earliest first.
pub(in crate::limiter) async fn list_periods(
    store: &dyn Store,
    metering: &Metering,
) -> Result<Vec<PeriodId>, StoreError> {
    let (mut periods, mut next) = (Vec::new(), Some(0));
    while let Some(from) = next {
        let page = store.scan(List::Periods.of(metering.family), from).await?;
        periods.extend(page.entries.iter().map(|(key, _)| PeriodId(*key as u32)));
        next = page.next;
    }
    periods.sort_unstable();
    periods.dedup();
    Ok(periods)
}

/// One client's period.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ClientPeriod {
    pub id: PeriodId,
    pub start: Micros,
    pub end: Micros,
    pub zone: Zone,
}

/// The latest period of each calendar that a thread has met, since finding one takes longer than the rest of a decision.
type Remembered = RefCell<HashMap<(Calendar, Option<Anchor>), ClientPeriod>>;

/// Past this many, which take about 300 kB, all are forgotten.
const MAX_REMEMBERED: usize = 3_500;

impl ClientPeriod {
    #[inline]
    pub fn at(now: Micros, unit: Calendar, anchor: Option<Anchor>) -> Self {
        thread_local!(static LATEST: Remembered = Remembered::default());
        let find = || Self::find(now, unit, anchor);
        let recall = |latest: &Remembered| {
            let mut latest = latest.borrow_mut();
            if latest.len() >= MAX_REMEMBERED {
                latest.clear();
            }
            let period = latest.entry((unit, anchor)).or_insert_with(find);
            if !(period.start..period.end).contains(&now) {
                *period = find();
            }
            *period
        };
        // A thread that is ending may have dropped its map.
        LATEST.try_with(recall).unwrap_or_else(|_| find())
    }

    #[inline(never)]
    fn find(now: Micros, unit: Calendar, anchor: Option<Anchor>) -> Self {
        let ((start, end), zone) = (Period::calendar(unit).window(now, anchor), anchor.map_or(Zone::UTC, Anchor::zone));
        Self { id: PeriodId::holding(zone.local(start).date(), unit), start, end, zone }
    }
}
