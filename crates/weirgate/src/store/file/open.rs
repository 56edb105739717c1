//! Opens a folder's table, once in each process.

use std::{
    convert::Infallible,
    fs, io,
    path::{self, Path, PathBuf},
    sync::Arc,
};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::{
    fault::Fault,
    format1,
    layout::{Condition, FIRST_ROW},
    lock::{Opening, Wait},
    os::FileId,
    rebuild::{check_format, path_for_damaged, rebuild},
    table::Table,
};
use crate::fork::{self, PerProcess};

const TABLE: &str = "table";

/// The tables that this process has open. A forked child keeps its parent's, which it may have no right to open again.
static OPEN: ArcSwapOption<Vec<Arc<Table>>> = ArcSwapOption::const_empty();

/// Lets one thread at a time change that list. It is apart from the list, which a child must be able to read even if
/// the lock was held at the fork.
static CHANGING: PerProcess<Mutex<()>> = PerProcess::new();

fn with_open_tables<T>(wait: &Wait, work: impl FnOnce(&mut Vec<Arc<Table>>) -> Result<T, Fault>) -> Result<T, Fault> {
    let Ok(result) = CHANGING.with(
        |_| Ok::<_, Infallible>(Mutex::new(())),
        |changing| {
            let _changing = changing.try_lock_for(wait.timeout()).ok_or(Fault::Stalled)?;
            let mut tables = OPEN.load().as_deref().cloned().unwrap_or_default();
            let result = work(&mut tables);
            OPEN.store(Some(Arc::new(tables)));
            result
        },
    );
    result
}

/// Closes the tables that no store uses any more.
pub(super) fn close_unused(wait: &Wait) {
    let _ = with_open_tables(wait, |tables| {
        // The shared list and this copy of it each hold one reference.
        let is_unused = |table: &mut Arc<Table>| Arc::strong_count(table) == 2 && table.opened_by == fork::generation();
        for table in tables.extract_if(.., is_unused).filter(|table| table.condition() == Condition::Ready) {
            if let Err(error) = table.flush() {
                tracing::warn!("cannot flush {}: {error}", table.path.display());
            }
        }
        Ok(())
    });
}

/// Opens the table in `folder`, and creates both if need be.
pub(super) fn open(folder: &Path, wait: &Wait) -> Result<Arc<Table>, Fault> {
    let given = path::absolute(folder)?;
    with_open_tables(wait, |tables| {
        let known = match FileId::at(&given.join(TABLE)) {
            Ok(id) => tables.iter().find(|table| table.file_id == id),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                tables.iter().rfind(|table| table.given_folder == given && table.condition() != Condition::Replaced)
            }
            Err(_) => None,
        };
        let table = match known {
            Some(table) => table.clone(),
            None => {
                tables.push(Arc::new(open_file(given, wait)?));
                tables[tables.len() - 1].clone()
            }
        };
        // It was moved away, and has been moved back.
        if table.condition() == Condition::Replaced && table.is_at_its_path() {
            table.set_condition(Condition::Ready);
        }
        Ok(table)
    })
}

fn open_file(given_folder: PathBuf, wait: &Wait) -> Result<Table, Fault> {
    fs::create_dir_all(&given_folder)?;
    let folder = given_folder.canonicalize()?;
    let existed = folder.join(TABLE).try_exists()?;
    let table = Table::open(&folder.join(TABLE), given_folder)?;
    let opening = Opening::lock(&table, wait)?;
    check_format(&table)?;
    let is_alone = opening.is_alone()?;
    opening.join()?;
    if is_alone {
        let is_migrated = format1::is_migrated(&folder)?;
        rebuild(&table, existed && is_migrated, wait)?;
        if !is_migrated {
            format1::migrate(&folder, &table, wait)?;
        }
        table.set_condition(Condition::Ready);
    } else if table.map_all()? < FIRST_ROW {
        return Err(io::Error::other("the file was cut short while other processes were using it: stop them").into());
    }
    tracing::info!("counters are kept in {}", folder.display());
    drop(opening);
    Ok(table)
}

/// Moves a table that was damaged while in use out of its path, so that a new one can take its place.
pub(super) fn set_aside(table: &Table, wait: &Wait) -> Result<(), Fault> {
    with_open_tables(wait, |_| {
        // Of the processes that notice, one moves it.
        let _opening = Opening::lock(table, wait)?;
        if table.is_at_its_path() && table.condition() == Condition::Damaged {
            let aside = path_for_damaged(table, &table.path);
            fs::rename(&table.path, &aside)?;
            tracing::error!("{} is damaged, and has been moved to {}", table.path.display(), aside.display());
        }
        Ok(())
    })
}
