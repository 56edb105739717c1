//! A folder that any release wrote opens whole. A fixture is never changed: a new format gets a new one.

use std::{fs, path::Path};

use heed::{CommitOrAbort, Env, EnvOpenOptions, types::Bytes};
use tempfile::TempDir;
use weirgate::{
    Algorithm, Clock, Counter, MILLISECOND, SECOND,
    store::{FileStore, LastWrite, ListId, RecordKind, Store},
};
use weirgate_testkit::{Process, trial::sized};

use super::{HEADER_BYTES, ROW_BYTES, child_in, open_bare, pause};
use crate::{
    formats::{anchored, assert_anchored, assert_counters_filled, fill_counters},
    support::*,
};

const FILE_1: &str = include_str!("../fixtures/file-1.txt");
/// The offset and bytes of the first block, and of each row in use.
const FILE_2: &str = include_str!("../fixtures/file-2.txt");

/// What the fixtures were made from.
fn fill(store: &dyn Store, clock: &Clock) {
    fill_counters(store, clock);
    store.put(RecordKind::Ban, 7, b"record", 3600 * SECOND).wait().unwrap();
    store.put(RecordKind::Override, 8, &[8; 100], 3600 * SECOND).wait().unwrap();
}

fn open_and_assert_filled(folder: &Path) -> FileStore {
    let store = open_bare(folder, &Clock::manual(START + SECOND));
    assert_counters_filled(&store);
    assert_eq!(store.list(RecordKind::Ban, None).wait().unwrap().unwrap().records, [(7, b"record".to_vec())]);
    store
}

fn refusal(folder: &Path) -> String {
    FileStore::open(folder, Clock::manual(START), 1 << 30).err().expect("the store is refused").0
}

/// Checks that `fill` writes the fixture's rows, and returns a folder that is made from the fixture alone.
fn written_as(fixture: &str, fill: impl FnOnce(&dyn Store, &Clock)) -> TempDir {
    let ([new, old], clock) = ([(); 2].map(|()| TempDir::new().unwrap()), Clock::manual(START));
    fill(&open_bare(new.path(), &clock), &clock);
    let written = fs::read(new.path().join("table")).unwrap();
    let rows = written.chunks(ROW_BYTES).enumerate().skip(HEADER_BYTES / ROW_BYTES);
    let rows = rows.filter(|(_, row)| &row[8..16] != b"free row").map(|(index, row)| (index * ROW_BYTES, row));
    let lines =
        [(0, &written[..16])].into_iter().chain(rows).map(|(at, bytes)| format!("{at} {}\n", hex::encode(bytes)));
    let lines: String = lines.collect();
    assert!(lines == fixture, "the store wrote:\n{lines}");

    let mut bytes = vec![0; written.len()];
    bytes[HEADER_BYTES..].chunks_mut(ROW_BYTES).for_each(|row| row[8..16].copy_from_slice(b"free row"));
    for (at, row) in fixture.lines().map(|line| line.split_once(' ').unwrap()) {
        hex::decode_to_slice(row, &mut bytes[at.parse().unwrap()..][..row.len() / 2]).unwrap();
    }
    fs::write(old.path().join("table"), bytes).unwrap();
    old
}

#[test]
fn format_2_is_written_and_read() {
    let old = written_as(FILE_2, fill);
    let store = open_and_assert_filled(old.path());
    assert_eq!(store.get(RecordKind::Override, 8).wait(), Ok(Some(vec![8; 100])));
    assert_eq!(fs::read_dir(old.path()).unwrap().count(), 2);
}

#[test]
fn totals_entries_and_grants_are_written_and_read() {
    let (total, list) = (crate::totals::total("fixture", 10, START + 3600 * SECOND), ListId::of(key("fixture")));
    let old = written_as(include_str!("../fixtures/file-2-totals.txt"), |store, _| {
        store.decide(&forced(total, 13));
        store.put(RecordKind::Entry, list.key(7), &[7; 100], 3600 * SECOND).wait().unwrap();
        store.put(RecordKind::Grant, 8, b"record", 3600 * SECOND).wait().unwrap();
    });
    let store = open_bare(old.path(), &Clock::manual(START + SECOND));
    assert_eq!(store.last_writes(&[total]).wait(), Ok(vec![Some(LastWrite { limit: total.limit, count: 13 })]));
    assert_eq!(store.scan(list, 0).wait().unwrap().entries, [(list.key(7), vec![7; 100])]);
    assert_eq!(store.get(RecordKind::Grant, 8).wait(), Ok(Some(b"record".to_vec())));
    // Only the grant counts against the cap.
    assert_eq!(store.status().bytes, Some(ROW_BYTES as u64));
}

#[test]
fn the_start_of_an_anchored_window_is_written_and_read() {
    let old = written_as(include_str!("../fixtures/file-2-anchored.txt"), |store, _| {
        store.decide(&plan(&[anchored(3)], 4));
    });
    assert_anchored(&open_bare(old.path(), &Clock::manual(START + SECOND)));
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_alone() {
    let folder = TempDir::new().unwrap();
    let newer = [&b"Weirgate"[..], &(u64::from(!3u32) << 32 | 3).to_ne_bytes()].concat();
    fs::write(folder.path().join("table"), &newer).unwrap();
    let error = refusal(folder.path());
    assert!(error.contains("format 3") && error.contains("reads format 2"), "{error}");
    assert_eq!(fs::read(folder.path().join("table")).unwrap(), newer);
}

/// A folder in format 1, opened as a worker of 0.1.0 opens it.
struct OldWorker {
    env: Env,
    database: heed::Database<'static, Bytes, Bytes>,
}

impl OldWorker {
    #[expect(unsafe_code, reason = "LMDB maps its file")]
    fn open(folder: &Path) -> Self {
        // SAFETY: only LMDB writes the file.
        let env = unsafe { EnvOpenOptions::new().map_size(1 << 30).open(folder) }.unwrap();
        let opened = env.create_databases_and_commit(env.write_txn().unwrap(), |opener, txn| {
            opener.create_database(txn, None).map(CommitOrAbort::<_, std::convert::Infallible>::Commit)
        });
        let CommitOrAbort::Commit(database) = opened.unwrap();
        Self { env, database }
    }

    /// Commits these rows, unless the file is in another format than 1, which it returns.
    fn write(&self, rows: &str) -> Result<(), u32> {
        let mut txn = self.env.write_txn().unwrap();
        let mark = self.database.get(&txn, &[0]).unwrap().map(|mark| u32::from_be_bytes(*mark.first_chunk().unwrap()));
        mark.filter(|format| *format != 1).map_or(Ok(()), Err)?;
        for (key, value) in rows.lines().map(|row| row.split_once(' ').unwrap()) {
            self.database.put(&mut txn, &hex::decode(key).unwrap(), &hex::decode(value).unwrap()).unwrap();
        }
        txn.commit().map_err(|error| panic!("{error}"))
    }
}

fn window(name: usize) -> Counter {
    counter(&name.to_string(), Algorithm::FixedWindow, "1000000/hour")
}

/// The value of a [`window`] in format 1.
fn window_value(used: u64) -> String {
    let (hour, limit) = (3600 * SECOND, 1_000_000);
    let end = START + hour;
    format!("{end:016x}000200{limit:016x}{limit:016x}{hour:016x}{end:016x}{used:016x}{:016x}", 0)
}

fn window_row(name: usize, used: u64) -> String {
    format!("01{:032x} {}\n", window(name).key, window_value(used))
}

/// The fixture and `keys` windows that have used 1, but for the first and one more, which the journal has at 5.
fn write_format_1(folder: &Path, keys: usize) {
    let worker = OldWorker::open(folder);
    worker.write(&(FILE_1.to_owned() + &(0..keys).map(|name| window_row(name, 1)).collect::<String>())).unwrap();
    let transaction = (worker.env.info().last_txn_id as u64 + 1).to_be_bytes();
    let rows = [0, keys].map(|name| format!("{:032x}00003b{}", window(name).key, window_value(5)));
    let rows = hex::decode(rows.concat()).unwrap();
    let checksum = blake3::Hasher::new().update(&transaction).update(&rows).finalize();
    let frame = [&transaction[..], &(rows.len() as u32).to_be_bytes(), &checksum.as_bytes()[..8], &rows].concat();
    fs::write(folder.join("journal"), frame).unwrap();
}

fn assert_migrated(folder: &Path, keys: usize) {
    let store = open_and_assert_filled(folder);
    let used = |name| 1_000_000 - store.remaining(window(name));
    assert!((1..keys).all(|name| used(name) == 1) && [0, keys].map(used) == [5; 2]);
    assert_eq!(store.status().keys, Some(keys as u64 + 8));
    assert!(fs::metadata(folder.join("data.mdb")).unwrap().len() < 100_000);
    assert!(
        fs::read_dir(folder).unwrap().all(|entry| !entry.unwrap().file_name().to_str().unwrap().contains("damaged"))
    );
}

#[test]
fn format_1_opens_whole_and_once() {
    let folder = TempDir::new().unwrap();
    write_format_1(folder.path(), 3000);
    assert_migrated(folder.path(), 3000);
    open_bare(folder.path(), &Clock::manual(START)).check(window(1));
    assert_eq!(open_and_assert_filled(folder.path()).remaining(window(1)), 1_000_000 - 2);
}

#[test]
fn a_smaller_cap_migrates_everything() {
    let folder = TempDir::new().unwrap();
    write_format_1(folder.path(), 3000);
    FileStore::open(folder.path(), Clock::manual(START), 10_000).unwrap().maintain();
    assert_migrated(folder.path(), 3000);
}

fn survive_kills_while_migrating(times: u64, keys: usize) {
    let clock = Clock::system();
    if let Some(folder) = child_task() {
        return drop(open_bare(folder.as_ref(), &Clock::manual(START)));
    }
    let original = TempDir::new().unwrap();
    write_format_1(original.path(), keys);
    let copy = || {
        let folder = TempDir::new().unwrap();
        for name in ["data.mdb", "journal"] {
            fs::copy(original.path().join(name), folder.path().join(name)).unwrap();
        }
        folder
    };
    let (timed, started) = (copy(), clock.now());
    finish(Process::spawn(&mut child_in(timed.path())));
    let duration = clock.now() - started;
    for round in 0..times {
        let folder = copy();
        for delay in [duration * round / times, fastrand::u64(..duration)] {
            let _killed = Process::spawn(&mut child_in(folder.path()));
            pause(delay);
        }
        assert_migrated(folder.path(), keys);
    }
}

#[test]
fn a_migration_survives_being_killed() {
    survive_kills_while_migrating(8, 1000);
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_200_kills_of_a_migration() {
    survive_kills_while_migrating(sized(100, 2), 5000);
}

#[test]
fn an_old_worker_is_stopped_at_the_migration_and_loses_nothing_before_it() {
    if let Some(folder) = child_task() {
        return drop(open_bare(folder.as_ref(), &Clock::manual(START)));
    }
    let folder = TempDir::new().unwrap();
    let worker = OldWorker::open(folder.path());
    worker.write(&(FILE_1.to_owned() + &window_row(0, 1))).unwrap();
    let new = Process::spawn(&mut child_in(folder.path()));
    let refused = (2..60_000).find_map(|used| {
        pause(MILLISECOND);
        worker.write(&window_row(0, used)).err().map(|format| (used, format))
    });
    let (used, format) = refused.unwrap();
    finish(new);
    drop(worker);
    assert_eq!((format, open_and_assert_filled(folder.path()).remaining(window(0))), (2, 1_000_000 - (used - 1)));
    assert_eq!(OldWorker::open(folder.path()).write(""), Err(2));
}

#[test]
fn an_old_worker_refuses_a_new_folder() {
    let folder = TempDir::new().unwrap();
    drop(open_bare(folder.path(), &Clock::manual(START)));
    assert_eq!(OldWorker::open(folder.path()).write(""), Err(2));
}

#[test]
fn a_damaged_file_in_format_1_keeps_its_sound_pages() {
    let original = TempDir::new().unwrap();
    write_format_1(original.path(), 3000);
    let sound = fs::read(original.path().join("data.mdb")).unwrap();
    let overwritten = |byte| [&sound[..sound.len() / 2], &[byte; 4096], &sound[sound.len() / 2 + 4096..]].concat();
    let cases = [
        (b"not a database".repeat(999), 0),
        (sound[..9000].to_vec(), 0),
        (overwritten(0), 2000),
        (overwritten(255), 2000),
    ];
    for (damaged, least_kept) in cases {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("data.mdb"), &damaged).unwrap();
        assert!(open_bare(folder.path(), &Clock::manual(START)).status().keys >= Some(least_kept));
        let mut paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let copy = paths.find(|path| path.to_str().unwrap().contains("data.mdb.damaged-")).unwrap();
        assert!(fs::read(copy).unwrap() == damaged);
    }
}
