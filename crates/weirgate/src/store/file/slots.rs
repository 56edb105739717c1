//! The holders of a concurrency limit: a row each, found by key and holder, and linked in order of expiry.

use weirgate_core::{
    Micros,
    shape::{Holders, Slots},
};

use super::{
    index,
    layout::{BlockId, Kind, Name, Row},
    transaction::Transaction,
};

/// The words of a slot's data.
const HOLDER: usize = 0;
const EXPIRY: usize = 1;
const EARLIER: usize = 2;
const LATER: usize = 3;

pub(super) struct SlotRows<'t> {
    transaction: &'t Transaction<'t>,
    key: u128,
    count: usize,
    first: BlockId,
    last: BlockId,
    /// With these, a decision reads no other holder's row unless that has expired.
    first_expiry: Micros,
    last_expiry: Micros,
    first_holder: u64,
}

/// A slot's holder and expiry.
pub(super) fn holder_of(slot: &Row) -> (u64, Micros) {
    (slot.data()[HOLDER], slot.data()[EXPIRY])
}

impl<'t> SlotRows<'t> {
    pub fn decode(transaction: &'t Transaction<'t>, key: u128, words: [u64; 5]) -> Slots<Self> {
        let [count, ends, first_holder, first_expiry, last_expiry] = words;
        let (count, first, last) = (count as usize, ends as BlockId, (ends >> 32) as BlockId);
        Slots { storage: Self { transaction, key, count, first, last, first_expiry, last_expiry, first_holder } }
    }

    pub fn encode(&self) -> [u64; 5] {
        let ends = u64::from(self.last) << 32 | u64::from(self.first);
        [self.count as u64, ends, self.first_holder, self.first_expiry, self.last_expiry]
    }

    fn name(&self, holder: u64) -> Name {
        Name { key: self.key, kind: Kind::SLOT, part: holder }
    }

    fn slot(&self, id: BlockId) -> Option<(BlockId, Row)> {
        (id != 0).then(|| Some((id, self.transaction.read(id)?))).flatten()
    }

    /// The slots from `start` on, towards `EARLIER` or `LATER` ones.
    fn walk(&self, start: BlockId, towards: usize) -> impl Iterator<Item = (BlockId, Row)> {
        let mut next = start;
        let step = move || self.slot(next).inspect(|(_, row)| next = row.data()[towards] as BlockId);
        std::iter::from_fn(step).take(self.count)
    }

    /// Points a slot at a new neighbour.
    fn relink(&self, (id, mut row): (BlockId, Row), towards: usize, neighbour: BlockId) {
        row.data_mut()[towards] = neighbour.into();
        self.transaction.write(id, &row);
    }

    /// Whether the links lead through exactly these rows, in order.
    pub fn is_whole(&self, slots: &[Row]) -> bool {
        let (mut previous, mut expiry) = (0, 0);
        let linked = self.walk(self.first, LATER).take_while(|(id, row)| {
            let follows = row.name() == self.name(row.data()[HOLDER])
                && row.data()[EARLIER] == u64::from(previous)
                && row.data()[EXPIRY] >= expiry
                && (previous != 0 || holder_of(row) == (self.first_holder, self.first_expiry))
                && (*id != self.last || row.data()[LATER] == 0);
            (previous, expiry) = (*id, row.data()[EXPIRY]);
            follows
        });
        [linked.count(), slots.len()] == [self.count; 2] && (previous, expiry) == (self.last, self.last_expiry)
    }
}

impl Holders for SlotRows<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn expiry_of(&self, holder: u64) -> Option<Micros> {
        index::find(self.transaction, self.name(holder)).map(|(_, row)| row.data()[EXPIRY])
    }

    fn by_expiry(&self) -> impl Iterator<Item = (u64, Micros)> {
        let first = (self.count > 0).then_some((self.first_holder, self.first_expiry));
        first.into_iter().chain(self.walk(self.first, LATER).skip(1).map(|(_, row)| holder_of(&row)))
    }

    fn last_expiry(&self) -> Micros {
        self.last_expiry
    }

    fn insert(&mut self, holder: u64, expiry: Micros) {
        // A new slot expires last, unless the timeout has been shortened.
        let earlier = self.walk(self.last, EARLIER).find(|(_, row)| row.data()[EXPIRY] <= expiry);
        let later = self.slot(earlier.as_ref().map_or(self.first, |(_, row)| row.data()[LATER] as BlockId));
        let mut row = Row::new(self.name(holder));
        let [earlier_id, later_id] = [&earlier, &later].map(|slot| slot.as_ref().map_or(0, |(id, _)| u64::from(*id)));
        row.data_mut()[EXPIRY..=LATER].copy_from_slice(&[expiry, earlier_id, later_id]);
        let id = index::insert(self.transaction, &row);
        match earlier {
            Some(earlier) => self.relink(earlier, LATER, id),
            None => (self.first, self.first_holder, self.first_expiry) = (id, holder, expiry),
        }
        match later {
            Some(later) => self.relink(later, EARLIER, id),
            None => (self.last, self.last_expiry) = (id, expiry),
        }
        self.count += 1;
    }

    fn remove(&mut self, holder: u64) -> Option<Micros> {
        let count = self.count.checked_sub(1)?;
        let (_, row) = index::find(self.transaction, self.name(holder))?;
        let [earlier_id, later_id] = [EARLIER, LATER].map(|word| row.data()[word] as BlockId);
        let (earlier, later) = (self.slot(earlier_id), self.slot(later_id));
        let describe = |slot: &Option<(BlockId, Row)>| slot.as_ref().map_or((0, 0), |(_, row)| holder_of(row));
        match earlier {
            Some(earlier) => self.relink(earlier, LATER, later_id),
            None => (self.first, (self.first_holder, self.first_expiry)) = (later_id, describe(&later)),
        }
        match later {
            Some(later) => self.relink(later, EARLIER, earlier_id),
            None => (self.last, self.last_expiry) = (earlier_id, describe(&earlier).1),
        }
        index::remove(self.transaction, self.name(holder));
        self.count = count;
        Some(row.data()[EXPIRY])
    }
}
