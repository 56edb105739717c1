//! What only the file store does.

mod damage;
mod formats;
mod processes;

use std::{fs, path::Path, process::Command, sync::Arc, time::Duration};

use tempfile::TempDir;
use weirgate::{
    Algorithm, Clock, Counter, MILLISECOND, Micros, SECOND,
    store::{self, FileStore, RecordKind, Store, StoreSettings},
};
use weirgate_testkit::Process;

use crate::support::*;

const ROW_BYTES: usize = 128;
/// Where the rows start.
const HEADER_BYTES: usize = 10_752 * ROW_BYTES;

fn open(folder: &Path) -> Arc<dyn Store> {
    store::open(&settings(&format!("file:{}", folder.display())), Clock::manual(START)).unwrap()
}

/// With no way to decide while it fails.
fn open_bare(folder: &Path, clock: &Clock) -> FileStore {
    FileStore::open(folder, clock.clone(), 1 << 30).unwrap().with_timeout(30 * SECOND)
}

fn child_in(folder: &Path) -> Command {
    child(folder.to_str().unwrap())
}

/// For a test in a process of its own.
pub fn print_log() {
    tracing_subscriber::fmt().with_ansi(false).init();
}

#[expect(clippy::disallowed_methods, reason = "another process must be interrupted at an arbitrary moment")]
fn pause(micros: Micros) {
    std::thread::sleep(Duration::from_micros(micros));
}

fn table_length(folder: &Path) -> usize {
    fs::metadata(folder.join("table")).unwrap().len() as usize
}

#[test]
fn recovered_counters_and_expired_records_are_swept() {
    let rig = Rig::file();
    let empty = rig.store.status().bytes;
    for index in 0..3000 {
        rig.store.check(counter(&index.to_string(), Algorithm::ALL[index % 6], "30/10s"));
        rig.store.put(RecordKind::Ban, key(&index.to_string()), &[7; 200], 5 * SECOND).wait().unwrap();
    }
    rig.store.check(bucket("stays", "1/hour"));
    assert_eq!(rig.store.status().keys, Some(3001));
    for _ in 0..40 {
        rig.pass(SECOND);
        rig.store.maintain();
    }
    let status = rig.store.status();
    assert_eq!((status.keys, status.bytes, status.evicted), (Some(1), empty.map(|bytes| bytes + ROW_BYTES as u64), 0));
}

#[test]
fn a_swept_counter_is_not_forgiven_by_a_step_back() {
    let (rig, counter) = (Rig::file(), counter("swept", Algorithm::FixedWindow, "1/minute"));
    assert!(rig.store.check(counter).allowed);
    rig.clock.advance(Duration::from_secs(61));
    rig.store.maintain();
    rig.clock.set(START);
    assert!(rig.store.check(counter).allowed);
    rig.clock.set(START + 61 * SECOND);
    assert!(!rig.store.check(counter).allowed);
}

#[test]
fn the_file_grows_with_its_keys_and_reuses_their_rows() {
    let (folder, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let store = open_bare(folder.path(), &clock);
    (0..10).for_each(|index| drop(store.check(bucket(&index.to_string(), "5/s"))));
    assert!(table_length(folder.path()) < 1_500_000);
    // Each log is in one shard, so the next one can only use rows that another shard has freed.
    for name in 0..8 {
        let log = counter(&name.to_string(), Algorithm::SlidingLog, "10000/minute");
        for _ in 0..10_000 {
            clock.advance(Duration::from_millis(1));
            assert!(store.check(log).allowed);
        }
        for _ in 0..2 {
            clock.advance(Duration::from_secs(60));
            store.maintain();
        }
        assert_eq!(store.status().bytes, Some(0));
    }
    assert!(table_length(folder.path()) < HEADER_BYTES + 3 * 2000 * ROW_BYTES);
}

#[test]
fn a_plan_of_thousands_of_counters_is_one_step() {
    let (folder, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let store = open_bare(folder.path(), &clock);
    let many = (0..3000).map(|index| counter(&index.to_string(), Algorithm::ALL[index % 6], "3/hour"));
    let many: Vec<Counter> = many.collect();
    assert!(store.decide(&plan(&many, 1)).allowed);
    assert_eq!(store.admitted(many[0], 3), 2);
    assert!(!store.decide(&plan(&many, 1)).allowed);
    drop(store);
    let store = open_bare(folder.path(), &clock);
    assert!(many[1..].iter().all(|counter| store.remaining(*counter) == 2));
}

#[test]
fn slots_stay_in_order_when_their_timeout_changes() {
    let (rig, mut rng) = (Rig::file(), fastrand::Rng::with_seed(1));
    let memory = store::open(&settings("memory"), rig.clock.clone()).unwrap();
    for _ in 0..3000 {
        let slots = counter("slots", Algorithm::Concurrency, ["40/10s", "40/3s", "40/s"][rng.usize(..3)]);
        let plan = plan(&[Counter { holder: rng.u64(..60), ..slots }], rng.i64(-1..=2));
        assert_eq!(rig.store.apply(&plan).wait(), memory.apply(&plan).wait());
        rig.pass(rng.u64(..50) * MILLISECOND);
    }
}

#[test]
fn a_smaller_cap_evicts_nothing() {
    let (folder, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let named = |index: usize| bucket(&index.to_string(), "5/hour");
    let large = open_bare(folder.path(), &clock);
    (0..10_000).for_each(|index| drop(large.check(named(index))));
    let small = || FileStore::open(folder.path(), clock.clone(), 100_000).unwrap();
    let beside = small();
    (10_000..12_000).for_each(|index| drop(beside.check(named(index))));
    drop((large, beside));
    let alone = small();
    alone.check(named(12_000));
    alone.maintain();
    assert!((0..=12_000).all(|index| alone.remaining(named(index)) == 4));
}

#[test]
fn the_default_folder_is_named_after_the_policy() {
    let durable =
        |policy: &str| StoreSettings { durable: true, policy_path: Some(policy.into()), ..Default::default() };
    if child_task().is_some() {
        for policy in ["/srv/api.yaml", "/srv/api.yaml", "/opt/api.yaml"] {
            match store::open(&durable(policy), Clock::manual(START)) {
                Ok(store) => print!("[{}]", store.admitted(bucket("quota", "1/hour"), 1)),
                Err(error) => println!("{error}"),
            }
        }
        return;
    }
    let home = TempDir::new().unwrap();
    let run = |variable: &str, value: &Path| {
        finish(Process::spawn(
            child("open").env_remove("STATE_DIRECTORY").env_remove("XDG_STATE_HOME").env(variable, value),
        ))
    };
    for (variable, under) in
        [("STATE_DIRECTORY", ""), ("XDG_STATE_HOME", "weirgate"), ("HOME", ".local/state/weirgate")]
    {
        let root = home.path().join(variable);
        assert!(run(variable, &root).contains("[1][0][1]"));
        assert_eq!(fs::read_dir(root.join(under)).unwrap().count(), 2);
    }
    fs::write(home.path().join("plain"), "").unwrap();
    let error = run("STATE_DIRECTORY", &home.path().join("plain"));
    assert!(
        ["plain/api-", "file:FOLDER", "redis://", "store: memory"].iter().all(|part| error.contains(part)),
        "{error}"
    );
}

#[test]
fn a_full_disk_is_named_and_limiting_goes_on() {
    if let Some(folder) = child_task() {
        let (store, throttled) = (open(folder.as_ref()), bucket("throttled", "2/hour"));
        assert_eq!(store.admitted(throttled, 1), 1);
        assert!((0..8000).all(|index| store.check(bucket(&index.to_string(), "5/hour")).allowed));
        assert_eq!(store.admitted(throttled, 3), 1);
        let error = store.put(RecordKind::Override, 1, &[0; 500_000], SECOND).wait().unwrap_err();
        store.maintain();
        assert!(store.status().outage.is_some());
        return assert!(error.0.contains("disk is full") && error.0.contains(&folder), "{error}");
    }
    // A limit on the size of files stands in for the disk's. It is in blocks of 512 bytes.
    let folder = TempDir::new().unwrap();
    let (mut limited, test) = (Command::new("sh"), child(folder.path().to_str().unwrap()));
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 3500; exec "$@""#, "sh"]);
    finish(Process::spawn(wrap(&mut limited, &test)));
    assert_eq!(open(folder.path()).remaining(bucket("0", "5/hour")), 4);
}
