//! Changes to the rows of some shards, which take effect together or not at all.

use std::{
    cell::Cell,
    io,
    sync::atomic::Ordering::{Relaxed, Release},
};

use weirgate_core::{END_OF_TIME, Micros};

use super::{
    fault::Fault,
    layout::{
        BlockId, CHECKSUM, Condition, FIRST_UNDO_LOG, FREE, GROWTH_LOCK, Header, LINKS, Row, SHARD_BLOCKS, SHARDS, add,
        shard,
    },
    lock::{Holder, Wait, unlock},
    os::Block,
    table::Table,
    undo::{self, Cursor},
};

/// How many free rows a shard takes at a time.
const REFILL_ROWS: u32 = 32;

thread_local! {
    /// A thread keeps to one undo log, which then stays in its core's cache.
    static USUAL_LOG: Cell<BlockId> = const { Cell::new(FIRST_UNDO_LOG) };
}

/// The numbers of the shards in a mask.
fn members(mut shards: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let shard = (shards != 0).then_some(shards.trailing_zeros())?;
        shards &= shards - 1;
        Some(shard)
    })
}

/// Reads and writes cannot fail, so that the core's arithmetic can call them. After a fault they do nothing, and
/// [`commit`](Self::commit) returns the fault. Dropping a transaction undoes it.
pub(super) struct Transaction<'t> {
    pub table: &'t Table,
    /// `None` for a reader that takes no locks.
    writer: Option<(Holder<'t>, &'t Wait)>,
    locked: Cell<u64>,
    undo: Cell<Option<Cursor>>,
    saved_shards: Cell<u64>,
    last_saved: Cell<BlockId>,
    has_grown: Cell<bool>,
    has_failed: Cell<bool>,
    fault: Cell<Option<Fault>>,
}

impl<'t> Transaction<'t> {
    /// Reads without locks. It sees each row whole, or fails, but may see a change that is then undone.
    #[inline]
    pub fn unlocked(table: &'t Table) -> Self {
        Self {
            table,
            writer: None,
            locked: Cell::new(0),
            undo: Cell::new(None),
            saved_shards: Cell::new(0),
            last_saved: Cell::new(0),
            has_grown: Cell::new(false),
            has_failed: Cell::new(false),
            fault: Cell::new(None),
        }
    }

    /// A transaction that has locked the shards of a mask.
    pub fn begin(table: &'t Table, shards: u64, wait: &'t Wait) -> Result<Self, Fault> {
        let mut transaction = Self::unlocked(table);
        transaction.lock(shards, wait).map(|()| transaction)
    }

    /// It holds no shard while it sleeps, so a stopped process stalls only what it holds itself.
    #[inline]
    pub fn lock(&mut self, shards: u64, wait: &'t Wait) -> Result<(), Fault> {
        let holder = Holder::of(self.table, wait)?;
        self.writer = Some((holder, wait));
        while let Some(busy) = members(shards).find(|shard| !self.add_shard(holder, *shard)) {
            self.unlock_shards();
            holder.wait_for(SHARD_BLOCKS.start + busy, wait)?;
        }
        Ok(())
    }

    #[inline]
    fn add_shard(&self, holder: Holder<'_>, shard: u32) -> bool {
        let is_locked = holder.spin_lock(SHARD_BLOCKS.start + shard);
        self.locked.set(self.locked.get() | u64::from(is_locked) << shard);
        is_locked
    }

    #[inline]
    fn unlock_shards(&self) {
        members(self.locked.take()).for_each(|shard| unlock(self.table, SHARD_BLOCKS.start + shard));
    }

    /// The time before which the locked shards must not go.
    #[inline]
    pub fn swept_to(&self) -> Micros {
        let times = members(self.locked.get()).map(|id| self.table.shard(id)[shard::SWEPT_TO].load(Relaxed));
        // A later time is damage, and would stop the shard's clock for good.
        times.filter(|time| *time <= END_OF_TIME).max().unwrap_or(0)
    }

    /// Whether it has taken a row, so that the table may be over its cap.
    pub fn has_grown(&self) -> bool {
        self.has_grown.get()
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    #[cold]
    pub fn fail(&self, fault: Fault) {
        if !self.has_failed.replace(true) {
            self.fault.set(Some(fault));
        }
    }

    #[inline]
    pub fn commit(&self) -> Result<(), Fault> {
        if self.has_failed() {
            return Err(self.take_fault());
        }
        if let Some(Cursor { log, .. }) = self.undo.take() {
            undo::commit(self.table, log);
            unlock(self.table, log);
        }
        self.unlock_shards();
        Ok(())
    }

    #[cold]
    fn take_fault(&self) -> Fault {
        match self.fault.take().unwrap_or(Fault::Damaged) {
            Fault::Damaged if self.table.mapping_failed() => io::Error::other("the file cannot be mapped").into(),
            Fault::Damaged if self.writer.is_some() && self.table.condition() == Condition::Ready => {
                self.table.set_condition(Condition::Damaged);
                Fault::Damaged
            }
            fault => fault,
        }
    }

    #[inline]
    pub fn read(&self, id: BlockId) -> Option<Row> {
        let mut row = Row::BLANK;
        self.read_into(id, &mut row).then_some(row)
    }

    #[inline]
    pub fn read_into(&self, id: BlockId, row: &mut Row) -> bool {
        let is_whole = row.load_from(self.table.block(id), id);
        if !is_whole {
            self.fail(Fault::Damaged);
        }
        is_whole
    }

    #[inline]
    pub fn write(&self, id: BlockId, row: &Row) {
        if let Some(block) = self.edit(id) {
            row.store(block, id);
        }
    }

    /// A block of a locked shard, saved so that it may be changed.
    #[inline]
    pub fn edit(&self, id: BlockId) -> Option<&'t Block> {
        if !self.has_failed() && self.last_saved.replace(id) != id {
            self.save(id).unwrap_or_else(|fault| self.fail(fault));
        }
        (!self.has_failed()).then(|| self.table.block(id))
    }

    /// [`edit`](Self::edit) for a shard's own block, which a transaction may change many times.
    pub fn edit_shard(&self, shard: u32) -> Option<&'t Block> {
        debug_assert!(self.locked.get() >> shard & 1 == 1);
        if self.saved_shards.replace(self.saved_shards.get() | 1 << shard) >> shard & 1 == 0 {
            self.edit(SHARD_BLOCKS.start + shard);
        }
        (!self.has_failed()).then(|| self.table.shard(shard))
    }

    fn save(&self, id: BlockId) -> Result<(), Fault> {
        let (holder, wait) = self.writer.expect("a reader changes nothing");
        let mut cursor = match self.undo.get() {
            Some(cursor) => cursor,
            None => Cursor::start(self.table, lock_undo_log(holder)?),
        };
        let saved = cursor.save(self.table, id, || take_new_rows(self.table, undo::PAGE_BLOCKS, wait));
        self.undo.set(Some(cursor));
        saved
    }

    /// Takes a free row of a shard, saved and with no links, for `content` to be written to.
    pub fn allocate(&self, shard: u32, content: &Row) -> Option<BlockId> {
        let totals = self.edit_shard(shard)?;
        if totals[shard::FREE_ROWS].load(Relaxed) == 0 {
            self.refill(shard).unwrap_or_else(|fault| self.fail(fault));
        }
        let id = self.pop_free(totals)?;
        add(&totals[shard::USED_ROWS], i64::from(!content.is_outside_cap()));
        self.has_grown.set(true);
        Some(id)
    }

    /// Gives back a row that is no longer in the index.
    pub fn free(&self, shard: u32, id: BlockId) {
        if let (Some(row), Some(totals)) = (self.edit(id), self.edit_shard(shard)) {
            add(&totals[shard::USED_ROWS], -i64::from(!Row::load(row, id).is_some_and(|row| row.is_outside_cap())));
            push_free(totals, row, id);
        }
    }

    fn pop_free(&self, totals: &Block) -> Option<BlockId> {
        let id = totals[shard::FREE_LIST].load(Relaxed) as BlockId;
        if self.table.block(id)[CHECKSUM].load(Relaxed) != FREE {
            self.fail(Fault::Damaged);
        }
        let links = &self.edit(id)?[LINKS];
        totals[shard::FREE_LIST].store(links.load(Relaxed), Relaxed);
        links.store(0, Relaxed);
        add(&totals[shard::FREE_ROWS], -1);
        Some(id)
    }

    /// Takes rows from the shard that has most to spare, or else from the end of the file.
    #[cold]
    fn refill(&self, shard: u32) -> Result<(), Fault> {
        let (table, (holder, wait)) = (self.table, self.writer.expect("a reader changes nothing"));
        let spare = |shard: &u32| table.shard(*shard)[shard::FREE_ROWS].load(Relaxed);
        let can_spare_rows = |shard: &u32| spare(shard) >= 2 * u64::from(REFILL_ROWS);
        let donor = (0..SHARDS).max_by_key(spare).filter(can_spare_rows);
        let donor = donor.filter(|donor| self.locked.get() >> donor & 1 == 1 || self.add_shard(holder, *donor));
        if let Some(donor) = donor.filter(can_spare_rows).and_then(|donor| self.edit_shard(donor)) {
            // A list ends where its count says, so no row changes when it is split.
            let next = |id: u64| table.block(id as BlockId)[LINKS].load(Relaxed);
            let first = donor[shard::FREE_LIST].load(Relaxed);
            let last = (1..REFILL_ROWS).fold(first, |id, _| next(id));
            donor[shard::FREE_LIST].store(next(last), Relaxed);
            add(&donor[shard::FREE_ROWS], -i64::from(REFILL_ROWS));
            table.shard(shard)[shard::FREE_LIST].store(first, Relaxed);
            add(&table.shard(shard)[shard::FREE_ROWS], REFILL_ROWS.into());
            return Ok(());
        }
        // If the transaction is undone, these rows go unused until the next rebuild.
        let first = take_new_rows(table, REFILL_ROWS, wait)?;
        (first..first + REFILL_ROWS).rev().for_each(|id| push_free(table.shard(shard), table.block(id), id));
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(Cursor { log, .. }) = self.undo.get() {
            undo::roll_back(self.table, log);
            unlock(self.table, log);
        }
        self.unlock_shards();
    }
}

pub(super) fn push_free(totals: &Block, row: &Block, id: BlockId) {
    row[CHECKSUM].store(FREE, Relaxed);
    row[LINKS].store(totals[shard::FREE_LIST].load(Relaxed), Relaxed);
    totals[shard::FREE_LIST].store(id.into(), Relaxed);
    add(&totals[shard::FREE_ROWS], 1);
}

#[inline]
fn lock_undo_log(holder: Holder<'_>) -> Result<BlockId, Fault> {
    let usual = USUAL_LOG.get();
    if holder.try_lock(usual) {
        return Ok(usual);
    }
    // One is always free, but which one may change during a pass.
    let log = undo::all().cycle().take(1 << 20).find(|log| holder.try_lock(*log)).ok_or(Fault::Damaged)?;
    USUAL_LOG.set(log);
    Ok(log)
}

/// Makes sure that the file has `count` rows that were never used, and returns the first.
pub(super) fn reserve_new_rows(table: &Table, count: u32, wait: &Wait) -> Result<BlockId, Fault> {
    let first = table.first_new_row();
    if first + count > table.mapped() && first + count > table.map_all()? {
        // Growing to meet a damaged number could fill the disk.
        if first > table.mapped() {
            return Err(Fault::Damaged);
        }
        Holder::of(table, wait)?.lock(GROWTH_LOCK, wait)?;
        let grown = table.grow(first + count);
        unlock(table, GROWTH_LOCK);
        grown?;
    }
    Ok(first)
}

#[cold]
fn take_new_rows(table: &Table, count: u32, wait: &Wait) -> Result<BlockId, Fault> {
    loop {
        let first = reserve_new_rows(table, count, wait)?;
        match table.header(Header::Allocated).compare_exchange(first.into(), (first + count).into(), Release, Relaxed) {
            Ok(_) => return Ok(first),
            // No other thread has taken them, so the word is out of range.
            Err(_) if table.first_new_row() == first => return Err(Fault::Damaged),
            Err(_) => {}
        }
    }
}
