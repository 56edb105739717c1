//! Lists what clients have used, period by period.

use std::{ops::Range, sync::Arc};

use jiff::{Span, civil::Date};
use serde::Serialize;
use weirgate_core::{Calendar, Period};

use super::{directory::Directory, outage::require_store, target::Target};
use crate::{
    Error, Policy, Reply, Rule,
    limiter::{
        effective::PolicyCell,
        usage::{ClientNames, Entry, PeriodId, Usage, list_periods, read_rows},
    },
    policy::metering::Metering,
    store::{RecordKind, Store},
};

/// A page ends once it has this many rows, or has taken this many of the store's pages.
const ROWS_PER_PAGE: usize = 1_000;
const SCANS_PER_PAGE: usize = 64;

/// Which part of a rule's history to list. The default is the first page of all of it.
#[derive(Clone, Debug, Default)]
pub struct UsageQuery<'a> {
    /// Only this client.
    pub client: Option<Target<'a>>,
    /// Only the periods that start in a year, a month or a day, such as `2027-01`, on each client's own clocks. For a
    /// quota with longer periods than that, it is the period in which that time begins.
    pub period: Option<&'a str>,
    /// The `next` of the page before.
    pub after: Option<&'a str>,
}

/// A part of a rule's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UsagePage {
    /// About 1,000 at most, the earliest period first. There may be none, even if another page follows.
    pub rows: Vec<Usage>,
    /// What to pass as `after` for the next page, unless this is the last.
    pub next: Option<String>,
}

/// A year, month or day that was asked for.
#[derive(Clone, Copy)]
struct Wanted {
    unit: Calendar,
    first: Date,
}

impl Wanted {
    fn parse(text: &str) -> Result<Self, Error> {
        let (unit, rest) = match text.trim().len() {
            4 => (Calendar::Year, "-01-01"),
            7 => (Calendar::Month, "-01"),
            _ => (Calendar::Day, ""),
        };
        let first = Date::strptime("%Y-%m-%d", format!("{}{rest}", text.trim()));
        let fault = "a period is a year, a month or a day, such as 2027, 2027-01 or 2027-01-31";
        first.map(|first| Self { unit, first }).map_err(|_| Error::Input(fault.into()))
    }

    fn dates(self) -> Range<Date> {
        let length = match self.unit {
            Calendar::Year => Span::new().years(1),
            Calendar::Month => Span::new().months(1),
            _ => Span::new().days(1),
        };
        self.first..self.first.saturating_add(length)
    }

    fn is_shorter_than(self, period: PeriodId) -> bool {
        Period::calendar(self.unit).micros < Period::calendar(period.unit()).micros
    }

    fn may_be_in(self, period: PeriodId) -> bool {
        let (possible, wanted) = (period.dates(), self.dates());
        possible.start < wanted.end && wanted.start < possible.end
    }

    fn matches(self, period: PeriodId, entry: &Entry) -> bool {
        let dates = entry.dates();
        if self.is_shorter_than(period) { dates.contains(&self.first) } else { self.dates().contains(&dates.start) }
    }
}

#[derive(Clone)]
pub(crate) struct HistoryLister {
    store: Arc<dyn Store>,
    directory: Arc<Directory>,
    policy: Arc<PolicyCell>,
    names: Arc<ClientNames>,
}

impl HistoryLister {
    pub(in crate::limiter) fn new(
        store: Arc<dyn Store>,
        directory: Arc<Directory>,
        policy: Arc<PolicyCell>,
        names: Arc<ClientNames>,
    ) -> Self {
        Self { store, directory, policy, names }
    }

    pub fn usage(&self, rule: &str, query: &UsageQuery<'_>) -> Reply<Result<UsagePage, Error>> {
        let prepare = || {
            let policy = self.policy.get().0.policy.clone();
            if !policy.named_rule(rule).map_err(Error::Input)?.keeps_history() {
                return Err(Error::Input(format!("rule `{rule}` keeps no history: give it `history: true`")));
            }
            let (wanted, after) =
                (query.period.map(Wanted::parse).transpose()?, query.after.map(read_cursor).transpose()?);
            require_store(&*self.store)?;
            Ok((Reader { history: self.clone(), policy, rule: rule.into(), wanted }, after))
        };
        match (prepare(), &query.client) {
            (Err(error), _) => Reply::now(Err(error)),
            (Ok((reader, after)), None) => Reply::eager(reader.all_clients(after)),
            (Ok((reader, _)), Some(client)) => self.directory.with_target(client, Some(rule), move |target, rule| {
                Ok(Reply::eager(reader.one_client(target.rules(rule)?[0].1)))
            }),
        }
    }
}

/// A period, and the place in its list.
fn read_cursor(text: &str) -> Result<(PeriodId, u128), Error> {
    let read = |(period, from): (&str, &str)| Some((period.parse().ok()?, u128::from_str_radix(from, 16).ok()?));
    text.split_once('-')
        .and_then(read)
        .ok_or_else(|| Error::Input("`after` must be the `next` of a page, unchanged".into()))
}

/// Reads one page.
struct Reader {
    history: HistoryLister,
    policy: Arc<Policy>,
    rule: String,
    wanted: Option<Wanted>,
}

impl Reader {
    fn rule(&self) -> (&Rule, &Metering) {
        let found = self.policy.rule(&self.rule).and_then(|rule| Some((rule, rule.metering.as_deref()?)));
        found.expect("the rule was found to keep history")
    }

    async fn periods(&self) -> Result<Vec<PeriodId>, Error> {
        let mut periods = list_periods(&*self.history.store, self.rule().1).await?;
        periods.retain(|period| self.wanted.is_none_or(|wanted| wanted.may_be_in(*period)));
        Ok(periods)
    }

    async fn rows(&self, period: PeriodId, entries: Vec<(u128, Vec<u8>)>) -> Result<Vec<Usage>, Error> {
        let ((rule, metering), HistoryLister { store, names, .. }) = (self.rule(), &self.history);
        let is_wanted = |entry: &Entry| self.wanted.is_none_or(|wanted| wanted.matches(period, entry));
        let rows = read_rows(&**store, metering, period, entries, is_wanted).await?;
        Ok(rows.into_iter().map(|row| row.into_usage(&self.policy, rule, names)).collect())
    }

    async fn one_client(self, subject: u128) -> Result<UsagePage, Error> {
        let (periods, mut rows) = (self.periods().await?, Vec::new());
        let keys: Vec<_> = periods.iter().map(|period| period.entry(self.rule().1, subject)).collect();
        let entries: Vec<_> = keys.iter().map(|key| self.history.store.get(RecordKind::Entry, *key)).collect();
        for ((period, key), entry) in periods.into_iter().zip(keys).zip(entries) {
            if let Some(entry) = entry.await? {
                rows.extend(self.rows(period, vec![(key, entry)]).await?);
            }
        }
        Ok(UsagePage { rows, next: None })
    }

    async fn all_clients(self, after: Option<(PeriodId, u128)>) -> Result<UsagePage, Error> {
        let (mut rows, mut scans) = (Vec::new(), 0);
        for period in self.periods().await?.into_iter().filter(|it| after.is_none_or(|(first, _)| *it >= first)) {
            let start = rows.len();
            let mut next = Some(after.filter(|(first, _)| *first == period).map_or(0, |(_, from)| from));
            while let Some(from) = next.filter(|_| rows.len() < ROWS_PER_PAGE && scans < SCANS_PER_PAGE) {
                let page = self.history.store.scan(period.list(self.rule().1), from).await?;
                rows.extend(self.rows(period, page.entries).await?);
                (next, scans) = (page.next, scans + 1);
            }
            rows[start..].sort_unstable_by(|a, b| a.client.cmp(&b.client));
            if let Some(from) = next {
                return Ok(UsagePage { rows, next: Some(format!("{period}-{from:x}")) });
            }
        }
        Ok(UsagePage { rows, next: None })
    }
}
