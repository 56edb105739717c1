//! Finds the period that is running for a client whose zone or anchor may have changed.
//!
//! Its quota keeps the end that it began with, so its calendar alone would put its use into another period's row,
//! perhaps one that has been billed. Each node reads the client's entries once for each calendar and period.

use std::{hash::BuildHasher, sync::Arc};

use foldhash::{HashMap, fast::FixedState};
use parking_lot::Mutex;
use weirgate_core::{Anchor, Limit, Micros, SECOND, shape::Window};

use super::{
    history::Entry,
    periods::{ClientPeriod, PeriodId},
    seen::Seen,
};
use crate::{
    Reply,
    policy::metering::Metering,
    store::{RecordKind, Store, StoreError},
};

/// A period that is running, or that ended within the calendar's current one, is at most this many away from it.
const REACH: i32 = 2;

/// When more clients than this have an exception, all are forgotten, and read from the store again.
const MAX_EXCEPTIONS: usize = 200_000;

/// If the store fails, the calendar stands for this long.
const RETRY_AFTER: Micros = SECOND;

pub(super) struct RunningPeriods {
    store: Arc<dyn Store>,
    /// The clients whose period is their calendar's.
    regular: Seen,
    /// The periods of the others, each with the time until which it holds.
    exceptions: Mutex<HashMap<u128, (ClientPeriod, Micros)>>,
}

/// A client's quota, and the period that its calendar gives.
#[derive(Clone, Copy)]
pub(super) struct ClientQuota {
    pub limit: Limit,
    pub anchor: Anchor,
    pub period: ClientPeriod,
}

impl RunningPeriods {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, regular: Seen::new(), exceptions: Mutex::default() }
    }

    /// The error is a wait for the store, after which this has the answer.
    #[inline]
    pub fn find(
        self: &Arc<Self>,
        metering: &Metering,
        subject: u128,
        quota: ClientQuota,
        now: Micros,
    ) -> Result<ClientPeriod, Reply<ClientPeriod>> {
        let mark = quota.period.id.entry(metering, subject) ^ u128::from(FixedState::default().hash_one(quota.anchor));
        if self.regular.contains(mark) {
            return Ok(quota.period);
        }
        let known = self.exceptions.lock().get(&mark).copied().filter(|(_, until)| now < *until);
        known.map_or_else(|| self.read(metering, subject, quota, mark, now).ready(), |(period, _)| Ok(period))
    }

    #[cold]
    fn read(
        self: &Arc<Self>,
        metering: &Metering,
        subject: u128,
        quota: ClientQuota,
        mark: u128,
        now: Micros,
    ) -> Reply<ClientPeriod> {
        if self.store.status().outage.is_some() {
            return Reply::now(quota.period);
        }
        let read = |id: PeriodId| {
            let stored = self.store.get(RecordKind::Entry, id.entry(metering, subject));
            stored.map(move |stored| {
                stored?.map(|bytes| Ok(Entry::decode(&bytes)?.period(id, quota.period.zone))).transpose()
            })
        };
        let (periods, entries) = (self.clone(), (-REACH..=REACH).map(|count| read(quota.period.id.plus(count))));
        Reply::all(entries.collect()).map(move |entries| {
            let Ok(entries) = entries.into_iter().collect::<Result<Vec<_>, StoreError>>() else {
                return periods.add_exception(mark, quota.period, periods.store.now() + RETRY_AFTER);
            };
            let latest = entries.into_iter().flatten().max_by_key(|period| period.end);
            let period = latest.map_or(quota.period, |latest| quota.period_after(latest, now));
            if period != quota.period {
                return periods.add_exception(mark, period, period.end);
            }
            periods.regular.insert(mark);
            period
        })
    }

    fn add_exception(&self, mark: u128, period: ClientPeriod, until: Micros) -> ClientPeriod {
        let mut exceptions = self.exceptions.lock();
        if exceptions.len() >= MAX_EXCEPTIONS {
            exceptions.clear();
        }
        exceptions.insert(mark, (period, until));
        period
    }
}

impl ClientQuota {
    /// `latest` itself if it has yet to end, and otherwise the one that the quota goes on to.
    fn period_after(&self, latest: ClientPeriod, now: Micros) -> ClientPeriod {
        if now < latest.end {
            return latest;
        }
        let Window { start, end, .. } =
            Window { end: latest.end, ..Window::default() }.rolled(&self.limit, Some(self.anchor), now);
        // Two periods that are joined take the later one's id, which says how long their total is kept.
        let id = if end > self.period.end { self.period.id.plus(1) } else { self.period.id };
        ClientPeriod { id: id.max(latest.id.plus(1)), start, end, ..self.period }
    }
}
