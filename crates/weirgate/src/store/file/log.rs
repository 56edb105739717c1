//! A sliding log whose entries are parts of its row: time of arrival to running total.

use weirgate_core::{Counter, END_OF_TIME, MAX_USE, Micros, RESET, shape::LogReading};

use super::table::{Fault, Key, Space, Table};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct StoredLog {
    /// The running totals before the first entry and after the last. They wrap.
    pub base: u64,
    pub total: u64,
    pub newest_at: Micros,
}

fn entry(counter: &Counter, at: Micros) -> Key {
    Space::COUNTERS.key(counter.key, &[at])
}

impl StoredLog {
    fn cost(&self) -> u64 {
        self.total.wrapping_sub(self.base)
    }

    pub fn clears_at(&self, window: Micros) -> Micros {
        if self.cost() == 0 { 0 } else { self.newest_at + window }
    }

    /// The time and running total of the last entry before `end`.
    fn last_before(&self, table: &Table<'_>, counter: &Counter, end: Micros) -> Result<(Micros, u64), Fault> {
        let found = match end.checked_sub(1) {
            Some(last) if self.cost() > 0 => table.last_part(&entry(counter, 0), &entry(counter, last))?,
            _ => None,
        };
        Ok(found.unwrap_or((0, self.base)))
    }

    /// The time of the first entry that has at most `room` after it. The log must hold more than that.
    fn first_leaving(&self, table: &Table<'_>, counter: &Counter, room: u64) -> Result<Micros, Fault> {
        // It is usually the oldest. If not, this halves the span of time in which an earlier one than `best` could be.
        let (mut low, mut high, mut probe, mut best) = (0, self.newest_at, 0, self.newest_at);
        while low < high {
            let next = table.parts(&entry(counter, probe), &entry(counter, best))?.next();
            let (at, total) = next.ok_or(Fault::Damaged)??;
            if self.total.wrapping_sub(total) <= room {
                (high, best) = (probe, at);
            } else {
                low = at + 1;
            }
            probe = low.midpoint(high);
        }
        Ok(best)
    }

    pub fn read(&self, table: &Table<'_>, counter: &Counter, now: Micros) -> Result<LogReading, Fault> {
        let window = counter.limit.period.micros;
        let used = self.total.wrapping_sub(self.last_before(table, counter, (now + 1).saturating_sub(window))?.1);
        let fits_at = match counter.limit.count.checked_sub(counter.need) {
            Some(room) if used > room => self.first_leaving(table, counter, room)? + window,
            _ => 0,
        };
        Ok(LogReading { used, clears_at: if used == 0 { 0 } else { self.clears_at(window) }, fits_at })
    }

    /// Says whether there was anything to forget.
    pub fn forget_expired(&mut self, table: &mut Table<'_>, counter: &Counter, now: Micros) -> Result<bool, Fault> {
        let (at, total) = self.last_before(table, counter, (now + 1).saturating_sub(counter.limit.period.micros))?;
        if total == self.base {
            return Ok(false);
        }
        self.base = total;
        table.delete_range(&entry(counter, 0), &entry(counter, at))?;
        Ok(true)
    }

    pub fn charge(&mut self, table: &mut Table<'_>, counter: &Counter, cost: i64, now: Micros) -> Result<(), Fault> {
        let amount = cost.unsigned_abs();
        match counter.charged_at {
            _ if cost >= 0 => self.push(table, counter, now, amount),
            _ if cost <= RESET => self.cut(table, counter, 0),
            Some(at) if at + counter.limit.period.micros <= now => Ok(()),
            Some(at) => self.refund_from(table, counter, at, amount),
            None if amount >= self.cost() => self.cut(table, counter, 0),
            None => {
                let (kept, at) = (self.cost() - amount, self.first_leaving(table, counter, amount - 1)?);
                self.cut(table, counter, at)?;
                self.push(table, counter, at, kept - self.cost())
            }
        }
    }

    fn push(&mut self, table: &mut Table<'_>, counter: &Counter, at: Micros, cost: u64) -> Result<(), Fault> {
        let cost = cost.min(MAX_USE.saturating_sub(self.cost()));
        if cost == 0 {
            return Ok(());
        }
        self.newest_at = if self.cost() == 0 { at } else { at.max(self.newest_at) };
        self.total = self.total.wrapping_add(cost);
        table.put(&entry(counter, self.newest_at), &self.total.to_be_bytes())
    }

    /// Drops the entries from `start` on.
    fn cut(&mut self, table: &mut Table<'_>, counter: &Counter, start: Micros) -> Result<(), Fault> {
        (self.newest_at, self.total) = self.last_before(table, counter, start)?;
        table.delete_range(&entry(counter, start), &entry(counter, END_OF_TIME))
    }

    fn refund_from(
        &mut self,
        table: &mut Table<'_>,
        counter: &Counter,
        start: Micros,
        amount: u64,
    ) -> Result<(), Fault> {
        let tail = table.parts(&entry(counter, start), &entry(counter, END_OF_TIME))?.collect::<Result<Vec<_>, _>>()?;
        self.cut(table, counter, start)?;
        let before = self.total;
        for (at, total) in tail {
            let kept_so_far = total.wrapping_sub(before).saturating_sub(amount);
            self.push(table, counter, at, kept_so_far - self.total.wrapping_sub(before))?;
        }
        Ok(())
    }
}
