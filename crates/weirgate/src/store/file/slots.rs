//! Slots as parts of their row. Each is there twice: by holder, and in order of expiry.

use bytes::Buf;
use weirgate_core::{Counter, Micros, RESET, shape::SlotsReading};

use super::table::{Fault, Key, Space, Table};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct StoredSlots {
    /// Expired ones too, until they are forgotten.
    pub count: u64,
    pub clears_at: Micros,
}

fn by_holder(counter: &Counter, holder: u64) -> Key {
    Space::COUNTERS.key(counter.key, &[0, holder])
}

/// No slot expires at 0, so these sort after the others.
fn by_expiry(counter: &Counter, expiry: Micros, holder: u64) -> Key {
    Space::COUNTERS.key(counter.key, &[expiry, holder])
}

fn expiry_of(table: &Table<'_>, counter: &Counter) -> Result<Option<Micros>, Fault> {
    Ok(table.get(&by_holder(counter, counter.holder))?.map(|mut value| value.try_get_u64()).transpose()?)
}

/// Each expired slot's holder and expiry.
fn expired(table: &Table<'_>, counter: &Counter, now: Micros) -> Result<Vec<(u64, Micros)>, Fault> {
    table.parts(&by_expiry(counter, 1, 0), &by_expiry(counter, now, u64::MAX))?.collect()
}

impl StoredSlots {
    pub fn read(&self, table: &Table<'_>, counter: &Counter, now: Micros) -> Result<SlotsReading, Fault> {
        if self.clears_at <= now {
            return Ok(SlotsReading::default());
        }
        Ok(SlotsReading {
            held: self.count.saturating_sub(expired(table, counter, now)?.len() as u64),
            holds: expiry_of(table, counter)?.is_some_and(|expiry| expiry > now),
            clears_at: self.clears_at,
        })
    }

    /// Says whether there was anything to forget.
    pub fn forget_expired(&mut self, table: &mut Table<'_>, counter: &Counter, now: Micros) -> Result<bool, Fault> {
        let expired = expired(table, counter, now)?;
        for &(holder, expiry) in &expired {
            self.free(table, counter, holder, expiry)?;
        }
        Ok(!expired.is_empty())
    }

    pub fn charge(&mut self, table: &mut Table<'_>, counter: &Counter, cost: i64, now: Micros) -> Result<(), Fault> {
        if cost <= RESET {
            *self = Self::default();
            return table.delete_range(&by_holder(counter, 0), &by_expiry(counter, Micros::MAX, 0));
        }
        let held_until = expiry_of(table, counter)?;
        if let Some(expiry) = held_until {
            self.free(table, counter, counter.holder, expiry)?;
        }
        if cost > 0 || (cost == 0 && held_until.is_some()) {
            let expiry = held_until.unwrap_or(0).max(now + counter.limit.period.micros);
            table.put(&by_holder(counter, counter.holder), &expiry.to_be_bytes())?;
            table.put(&by_expiry(counter, expiry, counter.holder), &expiry.to_be_bytes())?;
            *self = Self { count: self.count + 1, clears_at: self.clears_at.max(expiry) };
        }
        Ok(())
    }

    fn free(&mut self, table: &mut Table<'_>, counter: &Counter, holder: u64, expiry: Micros) -> Result<(), Fault> {
        table.delete(&by_holder(counter, holder))?;
        table.delete(&by_expiry(counter, expiry, holder))?;
        self.count = self.count.saturating_sub(1);
        if expiry == self.clears_at {
            let last = table.last_part(&by_expiry(counter, 1, 0), &by_expiry(counter, expiry, u64::MAX))?;
            self.clears_at = last.map_or(0, |(_, expiry)| expiry);
        }
        Ok(())
    }
}
