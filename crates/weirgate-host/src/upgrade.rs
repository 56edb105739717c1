//! Stops start-up where a long limit would lose what version 0.1.0 counted.
//!
//! A store holds only hashes, so it cannot say whose counters it has. The first later version to open it leaves a
//! record instead, which says until when 0.1.0 may have written to it.

use std::sync::Arc;
use std::time::Duration;

use weirgate::deployment::default_folder;
use weirgate::store::{self, RecordKind, Store, StoreError, StoreSettings};
use weirgate::{Clock, END_OF_TIME, Limiter, Micros};

use crate::default_store::file_url;
use crate::error::Error;
use crate::options::{Options, is_long};

/// The record's key. Its value is a time, or 0 if the store was empty.
const MARK: u128 = u128::from_be_bytes(*b"upgraded from .1");

const RESTORE_EVERY: Duration = Duration::from_secs(5);

/// Leaves the record, before this process counts anything.
pub(crate) fn mark(store: &Arc<dyn Store>) {
    let _ = upgraded_at(store);
    // Only a store on this host knows its size.
    if store.status().keys.is_none() {
        keep_marked(store);
    }
}

fn upgraded_at(store: &Arc<dyn Store>) -> Result<Micros, StoreError> {
    let read = || {
        let record = store.get(RecordKind::Note, MARK).wait()?;
        Ok(record.and_then(|value| Some(Micros::from_be_bytes(value.try_into().ok()?))))
    };
    if let Some(time) = read()? {
        return Ok(time);
    }
    let has_counters = store.may_hold_counters()?;
    // The counters may be those of a worker that has started in the meantime, and so has left the record.
    if let Some(time) = read()? {
        return Ok(time);
    }
    let time = if has_counters { store.now() } else { 0 };
    write(store, time).map(|()| time)
}

fn write(store: &Arc<dyn Store>, time: Micros) -> Result<(), StoreError> {
    store.put(RecordKind::Note, MARK, &time.to_be_bytes(), END_OF_TIME).wait()
}

/// Redis can restart empty, or be down when a process starts. Without the record, the next process would take this
/// one's counters for 0.1.0's, and stop.
fn keep_marked(store: &Arc<dyn Store>) {
    let store = Arc::downgrade(store);
    let restore = move || {
        loop {
            std::thread::park_timeout(RESTORE_EVERY);
            let Some(store) = store.upgrade() else { return };
            if store.get(RecordKind::Note, MARK).wait() == Ok(None) {
                let _ = write(&store, 0);
            }
        }
    };
    let _ = std::thread::Builder::new().name("weirgate-mark".into()).spawn(restore);
}

/// Whether 0.1.0 may have left a count in a window of this length that has yet to end.
fn has_former_counts(store: &Arc<dyn Store>, window: Micros) -> bool {
    // A calendar month or year can be longer than its nominal length.
    is_long(window) && upgraded_at(store).is_ok_and(|time| time > 0 && store.now() < time + window + window / 20)
}

pub(crate) fn check(options: &Options, limiter: &Limiter) -> Result<(), Error> {
    if !options.lasts {
        return Ok(());
    }
    if options.has_moved {
        check_moved(options)?;
    }
    let Some(limit) = options.default_names.iter().find(|limit| has_former_counts(limiter.store(), limit.window))
    else {
        return Ok(());
    };
    Err(Error::Option(format!(
        "{} has no name, and its store may hold counts from Weirgate 0.1.0, which named such limits differently. If it \
         ran under 0.1.0, add {} to keep its counts. Otherwise add {}",
        limit.description,
        options.spelling.assign("name", &limit.former_name),
        options.spelling.assign("name", &limit.name),
    )))
}

/// For a limit that counted in the default folder, and now inherits another store or a namespace.
fn check_moved(options: &Options) -> Result<(), Error> {
    let rates = options.policy.rules().flat_map(|rule| rule.rates());
    let longest = rates.max_by_key(|rate| rate.window.micros).filter(|rate| is_long(rate.window.micros));
    let folder = default_folder(options.policy.path()).ok().filter(|folder| folder.exists());
    let Some((rate, folder)) = longest.zip(folder) else { return Ok(()) };
    let url = file_url(&folder);
    let settings = StoreSettings { url: Some(url.clone()), ..options.policy.store_settings().clone() };
    let former = store::open(&settings, Clock::system()).map_err(|error| Error::Store(error.to_string()))?;
    if !has_former_counts(&former, rate.window.micros) {
        return Ok(());
    }
    let assign = |option, value| options.spelling.assign(option, value);
    let name = options.default_names.first().map(|limit| format!(" and {}", assign("name", &limit.former_name)));
    Err(Error::Option(format!(
        "the limit {rate} now takes the application's store and namespace, but Weirgate 0.1.0 counted it in a file. Add \
         {}{} to keep those counts, or give it the application's `store` to start afresh there",
        assign("store", &url),
        name.unwrap_or_default(),
    )))
}
