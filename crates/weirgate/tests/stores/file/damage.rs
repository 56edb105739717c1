//! Files as a power cut or a failing disk leaves them.

use std::{fs, os::unix::fs::FileExt, path::Path, time::Duration};

use fastrand::Rng;
use tempfile::TempDir;
use weirgate::{
    Algorithm, Clock, Counter, SECOND,
    store::{FileStore, RecordKind, Store},
};

use super::{HEADER_BYTES, ROW_BYTES, open_bare, print_log};
use crate::support::*;

const KEYS: usize = 600;

fn named(index: usize) -> Counter {
    counter(&index.to_string(), Algorithm::ALL[index % 6], "100/3650d")
}

/// Charges each counter `times` times, and writes a ban for some.
fn fill(folder: &Path, clock: &Clock, times: u8) -> Vec<u8> {
    let store = open_bare(folder, clock);
    for _ in 0..times {
        clock.advance(Duration::from_micros(1));
        (0..KEYS).for_each(|index| assert!(store.check(named(index)).allowed));
    }
    for index in 0..50 {
        store.put(RecordKind::Ban, key(&index.to_string()), &[times; 200], 3600 * SECOND).wait().unwrap();
    }
    drop(store);
    fs::read(folder.join("table")).unwrap()
}

/// Opens a folder whose table has these bytes, and returns how much each counter has used.
fn reopen(folder: &Path, clock: &Clock, bytes: &[u8]) -> (FileStore, Vec<u64>) {
    copies(folder).iter().for_each(|copy| fs::remove_file(copy).unwrap());
    fs::write(folder.join("table"), bytes).unwrap();
    let store = open_bare(folder, clock);
    let used = (0..KEYS).map(|index| 100 - store.remaining(named(index))).collect();
    (store, used)
}

fn copies(folder: &Path) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_str().unwrap().contains("table.damaged-")).collect()
}

/// Every counter can be charged, and everything goes when its time is up.
fn assert_usable(store: &FileStore, clock: &Clock) {
    let bans = store.list(RecordKind::Ban, None).wait().unwrap().unwrap().records;
    assert!(bans.iter().all(|(_, value)| *value == [value[0]; 200]));
    assert!((0..KEYS).all(|index| store.check(named(index)).allowed));
    let now = clock.now();
    clock.advance(Duration::from_secs(3 * 3650 * 86_400));
    for _ in 0..2 {
        clock.advance(Duration::from_secs(20));
        store.maintain();
    }
    let status = store.status();
    assert_eq!((status.keys, status.bytes, status.errors), (Some(0), Some(0), 0));
    clock.set(now);
}

#[test]
fn damage_to_the_header_loses_nothing() {
    let (folder, clock, mut rng) = (TempDir::new().unwrap(), Clock::manual(START), Rng::with_seed(1));
    let sound = fill(folder.path(), &clock, 8);
    let places = [0..HEADER_BYTES, 0..8, 8..12, 16..HEADER_BYTES, 128..256, 512..4096];
    for (place, byte) in places.iter().flat_map(|place| [Some(0), Some(255), None].map(|byte| (place, byte))) {
        let mut damaged = sound.clone();
        damaged[place.clone()].fill_with(|| byte.unwrap_or_else(|| rng.u8(..)));
        let (store, used) = reopen(folder.path(), &clock, &damaged);
        assert_eq!(used, [8; KEYS], "{place:?} {byte:?}");
        assert_usable(&store, &clock);
    }
}

#[test]
fn a_damaged_row_costs_only_its_own_counter() {
    let (folder, clock, mut rng) = (TempDir::new().unwrap(), Clock::manual(START), Rng::with_seed(2));
    let sound = fill(folder.path(), &clock, 8);
    for _ in 0..8 {
        let mut damaged = sound.clone();
        (0..40).for_each(|_| damaged[rng.usize(HEADER_BYTES..sound.len())] ^= 1 << rng.u8(..8));
        let (store, used) = reopen(folder.path(), &clock, &damaged);
        assert!(used.iter().all(|used| *used <= 8) && used.iter().filter(|used| **used < 8).count() <= 40);
        assert!(fs::read(&copies(folder.path())[0]).unwrap() == damaged);
        assert_usable(&store, &clock);
    }
}

#[test]
fn a_file_that_is_cut_short_keeps_the_rows_that_it_has() {
    let (folder, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let sound = fill(folder.path(), &clock, 1);
    let mut kept_before = 0;
    for length in [0, 5, 4096, HEADER_BYTES, HEADER_BYTES + 200, HEADER_BYTES + 1000 * ROW_BYTES + 7] {
        let (store, used) = reopen(folder.path(), &clock, &sound[..length]);
        let kept: u64 = used.iter().sum();
        assert!(kept >= kept_before && copies(folder.path()).len() == 1, "{length}");
        kept_before = kept;
        assert_usable(&store, &clock);
    }
    assert!(kept_before > KEYS as u64 / 4);
}

/// What a power cut really leaves: each page as it was at one moment or another.
#[test]
fn pages_of_different_ages_make_a_sound_store() {
    let (folder, clock, mut rng) = (TempDir::new().unwrap(), Clock::manual(START), Rng::with_seed(3));
    let (older, newer) = (fill(folder.path(), &clock, 7), fill(folder.path(), &clock, 9));
    for _ in 0..8 {
        let mut mixed = newer.clone();
        for (page, old) in mixed.chunks_mut(4096).zip(older.chunks(4096)).filter(|_| rng.bool()) {
            page.copy_from_slice(old);
        }
        let (store, used) = reopen(folder.path(), &clock, &mixed);
        assert!(used.iter().all(|used| (7..=16).contains(used)), "{used:?}");
        assert_usable(&store, &clock);
    }
}

#[test]
fn the_log_says_what_was_lost() {
    if let Some(log) = in_own_process() {
        let line = log.lines().find(|line| line.contains("was damaged")).expect(&log);
        return assert!(line.contains("Lost: 32 unreadable rows") && line.contains("table.damaged-"), "{line}");
    }
    print_log();
    let (folder, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let mut bytes = fill(folder.path(), &clock, 1);
    bytes[HEADER_BYTES..][..4096].fill(0);
    reopen(folder.path(), &clock, &bytes);
}

#[test]
fn a_file_that_is_damaged_while_in_use_is_replaced() {
    let (folder, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let store = open_bare(folder.path(), &clock);
    (0..KEYS).for_each(|index| drop(store.check(named(index))));
    let file = fs::File::options().write(true).open(folder.path().join("table")).unwrap();
    file.write_all_at(b"rot", HEADER_BYTES as u64 + 64).unwrap();
    assert!(store.apply(&plan(&[named(0)], 1)).wait().unwrap_err().0.contains("damaged"));
    store.maintain();
    assert_eq!((store.status().outage, copies(folder.path()).len()), (None, 1));
    assert!((0..KEYS).all(|index| store.remaining(named(index)) == if index == 0 { 100 } else { 99 }));
}

/// Charges new counters in a table whose header has `word` written at each of `offsets`, and then recovers it.
fn damage_the_header_in_use(offsets: impl Iterator<Item = u64>, word: u64) {
    let (folder, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let store = open_bare(folder.path(), &clock);
    assert!(store.check(named(0)).allowed);
    let file = fs::File::options().write(true).open(folder.path().join("table")).unwrap();
    let length = file.metadata().unwrap().len();
    offsets.for_each(|offset| file.write_all_at(&word.to_ne_bytes(), offset).unwrap());
    (1..KEYS).for_each(|index| drop(store.apply(&plan(&[named(index)], 1)).wait()));
    assert!(file.metadata().unwrap().len() < 2 * length);
    store.maintain();
    assert_eq!((store.remaining(named(0)), store.status().outage), (99, None));
    let hourly = bucket("hourly", "1/hour");
    assert_eq!(store.admitted(hourly, 2), 1);
    clock.advance(Duration::from_secs(3600));
    assert_eq!(store.admitted(hourly, 2), 1);
}

#[test]
fn a_damaged_count_of_rows_neither_grows_the_file_nor_stalls_its_replacement() {
    for rows in [1 << 18, u64::MAX] {
        damage_the_header_in_use([ROW_BYTES as u64].into_iter(), rows);
    }
}

#[test]
fn a_damaged_time_of_the_last_sweep_does_not_stop_the_clock() {
    damage_the_header_in_use((4..68).map(|shard| shard * ROW_BYTES as u64 + 5 * 8), u64::MAX);
}
