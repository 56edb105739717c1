//! One open LMDB environment for each folder in each process.
//!
//! LMDB forbids opening a folder twice in a process, and using or closing an environment that a fork inherited.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use arc_swap::ArcSwapOption;
use heed::{CommitOrAbort, Env, EnvFlags, EnvOpenOptions, MdbError};
use parking_lot::Mutex;
use weirgate_core::Micros;

use super::{
    journal::Journal,
    table::{Cursors, Database, Fault, Table},
    verify::verify,
};

const DATA: &str = "data.mdb";
const JOURNAL: &str = "journal";
const LOCK: &str = "lock.mdb";

/// Address space, not disk. It doubles whenever the file outgrows it.
const FIRST_MAP_BYTES: usize = 16 << 20;

/// Those of an ancestor process stay here for ever, which keeps them from being closed.
static OPEN: Mutex<Vec<Arc<Environment>>> = Mutex::new(Vec::new());

/// A share in a folder's environment, which follows its owner through a fork.
pub(super) struct Folder {
    path: PathBuf,
    environment: ArcSwapOption<Environment>,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        fs::create_dir_all(path)?;
        let folder = Self { path: path.canonicalize()?, environment: ArcSwapOption::empty() };
        folder.environment()?;
        Ok(folder)
    }

    pub fn environment(&self) -> Result<Arc<Environment>, Fault> {
        let process = std::process::id();
        if let Some(environment) = self.environment.load_full().filter(|environment| environment.process == process) {
            return Ok(environment);
        }
        let mut open = OPEN.lock();
        let environment = match open.iter().find(|known| known.process == process && known.path == self.path) {
            Some(known) => known.clone(),
            None => {
                let opened = Arc::new(Environment::open(&self.path)?);
                open.push(opened.clone());
                opened
            }
        };
        self.environment.store(Some(environment.clone()));
        Ok(environment)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let mut open = OPEN.lock();
        self.environment.store(None);
        open.retain(|known| known.process != std::process::id() || Arc::strong_count(known) > 1);
    }
}

pub(super) struct Environment {
    process: u32,
    path: PathBuf,
    env: Env,
    database: Database,
    data: File,
    /// Held for each transaction, so that the map can be moved between them.
    turn: Mutex<(Cursors, Journal)>,
    unflushed: AtomicBool,
    upkeep_at: AtomicU64,
}

impl Environment {
    fn open(path: &Path) -> Result<Self, Fault> {
        let env = match open_env(path, EnvFlags::empty()) {
            Err(heed::Error::EnvAlreadyOpened) => open_after_fork(path)?,
            opened => opened?,
        };
        let data = File::options().read(true).write(true).open(path.join(DATA))?;
        let txn = loop {
            match env.write_txn() {
                Err(heed::Error::Mdb(MdbError::MapResized)) => grow(&env)?,
                txn => break txn?,
            }
        };
        verify(&data)?;
        let journal = Journal::open(&path.join(JOURNAL))?;
        let opened = env.create_databases_and_commit(txn, |opener, txn| {
            opener.create_database(txn, None).map(CommitOrAbort::<_, std::convert::Infallible>::Commit)
        })?;
        let CommitOrAbort::Commit(database) = opened;
        let environment = Self {
            process: std::process::id(),
            path: path.into(),
            env,
            database,
            data,
            turn: Mutex::new((Cursors::default(), journal)),
            unflushed: AtomicBool::new(false),
            upkeep_at: AtomicU64::new(0),
        };
        environment.transact(|table| Ok(table.journal().trim()?))?;
        tracing::info!("counters are kept in {}", path.display());
        Ok(environment)
    }

    /// Commits what `work` did, unless it fails. It runs again if the map was too small.
    pub fn transact<T>(&self, mut work: impl FnMut(&mut Table<'_>) -> Result<T, Fault>) -> Result<T, Fault> {
        let (cursors, journal) = &mut *self.turn.lock();
        loop {
            let mut attempt = || {
                let mut table = Table::begin(self.env.write_txn()?, self.database, cursors, journal)?;
                let value = work(&mut table)?;
                if table.is_changed() {
                    table.commit()?;
                    self.unflushed.store(true, Relaxed);
                }
                Ok(value)
            };
            match attempt() {
                Err(Fault::Lmdb(heed::Error::Mdb(MdbError::MapFull | MdbError::MapResized))) => grow(&self.env)?,
                result => return result,
            }
        }
    }

    /// The time since the last upkeep, if it is at least `interval`.
    pub fn claim_upkeep(&self, now: Micros, interval: Micros) -> Option<Micros> {
        let last = self.upkeep_at.try_update(Relaxed, Relaxed, |last| (now.abs_diff(last) >= interval).then_some(now));
        last.ok().map(|last| now.abs_diff(last))
    }

    pub fn flush(&self) -> Result<(), Fault> {
        self.transact(|table| table.absorb_journal())?;
        if self.unflushed.swap(false, Relaxed) {
            self.data.sync_data().inspect_err(|_| self.unflushed.store(true, Relaxed))?;
        }
        Ok(())
    }
}

impl Drop for Environment {
    fn drop(&mut self) {
        if let Err(fault) = self.flush() {
            tracing::warn!("cannot flush the file store in {}: {fault}", self.path.display());
        }
    }
}

#[expect(unsafe_code, reason = "LMDB maps its file")]
fn open_env(path: &Path, flags: EnvFlags) -> heed::Result<Env> {
    // SAFETY: only LMDB writes the file, under its lock, and its pages are verified before any is read through the map.
    // Without a writable map, skipping the sync cannot damage the file unless the machine itself stops.
    unsafe { EnvOpenOptions::new().map_size(FIRST_MAP_BYTES).flags(flags | EnvFlags::NO_SYNC).open(path) }
}

/// heed still lists the parent's environment under the folder's name, so the child reaches the same two files through
/// names of its own.
fn open_after_fork(folder: &Path) -> Result<Env, Fault> {
    let name = format!("fork-{}-{:x}", std::process::id(), fastrand::u64(..));
    let (data, lock) = (folder.join(&name), folder.join(format!("{name}-lock")));
    let linked = fs::hard_link(folder.join(DATA), &data).and_then(|()| fs::hard_link(folder.join(LOCK), &lock));
    let opened = linked.map_err(heed::Error::Io).and_then(|()| open_env(&data, EnvFlags::NO_SUB_DIR));
    let _ = (fs::remove_file(data), fs::remove_file(lock));
    Ok(opened?)
}

#[expect(unsafe_code, reason = "LMDB maps its file")]
fn grow(env: &Env) -> heed::Result<()> {
    // SAFETY: no transaction is open in this process: the caller holds `turn`, or has not yet shared the environment.
    unsafe { env.resize((env.info().map_size + 1).next_power_of_two()) }
}
