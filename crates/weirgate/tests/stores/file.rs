//! What only the file store does.

use std::{fs, path::Path, process::Command, sync::Arc, time::Duration};

use tempfile::TempDir;
use weirgate::{
    Algorithm, Clock, SECOND,
    store::{self, FileStore, RecordKind, Store, StoreSettings},
};
use weirgate_testkit::Process;

use crate::support::*;

fn open(folder: &Path) -> Arc<dyn Store> {
    store::open(&settings(&format!("file:{}", folder.display())), Clock::manual(START)).unwrap()
}

fn refusal(folder: &Path) -> String {
    FileStore::open(folder, Clock::manual(START), 1 << 30).err().expect("the store is refused").0
}

#[test]
fn processes_count_together() {
    let counters = Algorithm::ALL.map(|algorithm| counter("shared", algorithm, "500/hour"));
    if let Some(folder) = child_task() {
        let store = open(folder.as_ref());
        return println!("admitted <{}>", counters.map(|counter| store.admitted(counter, 250)).iter().sum::<usize>());
    }
    let folder = TempDir::new().unwrap();
    let children = [(); 4].map(|()| Process::spawn(&mut child(folder.path().to_str().unwrap())));
    let admitted = children.map(|child| finish(child).split(['<', '>']).nth(1).unwrap().parse::<usize>().unwrap());
    assert_eq!(admitted.iter().sum::<usize>(), 6 * 500);
    assert_eq!(counters.map(|counter| open(folder.path()).admitted(counter, 1)), [0; 6]);
}

#[test]
fn a_process_follows_a_file_that_another_has_grown() {
    if let Some(folder) = child_task() {
        let store = open(folder.as_ref());
        return (0..40).for_each(|key| store.put(RecordKind::Override, key, &[7; 1 << 20], SECOND).wait().unwrap());
    }
    let folder = TempDir::new().unwrap();
    let store = open(folder.path());
    finish(Process::spawn(&mut child(folder.path().to_str().unwrap())));
    assert_eq!(store.get(RecordKind::Override, 39).wait(), Ok(Some(vec![7; 1 << 20])));
}

/// Kills a writer `times` times. Whatever it was told is in the file, and at most one charge more.
/// A log is written to the tree, and a window to the journal.
pub fn survive_kills(times: u64, algorithm: Algorithm) {
    let counters = [bucket("kill", "1000000000/hour"), counter("kill", algorithm, "1000000000/hour")];
    if let Some(folder) = child_task() {
        let store = open(folder.as_ref());
        for index in 0..1_000_000 {
            store.check(bucket(&index.to_string(), "5/hour"));
            println!("left {}", store.decide(&plan(&counters, 1)).limits[0].remaining);
        }
        return;
    }
    let folder = TempDir::new().unwrap();
    // An open store keeps the lock alive, so that a dead owner's must be recovered rather than made anew.
    let mut survivor = None;
    for round in 0..times {
        let mut writer = Process::spawn(&mut child(folder.path().to_str().unwrap()));
        writer.wait_for_log("left ");
        writer.kill();
        let log = writer.log();
        let told: u64 = log[..log.rfind('\n').unwrap()].rsplit("left ").next().unwrap().parse().unwrap();
        let store = survivor.take().unwrap_or_else(|| open(folder.path()));
        let left = counters.map(|counter| store.remaining(counter));
        assert!(left[0] == left[1] && told - left[0] <= 1, "told {told}, found {left:?}");
        survivor = (round % 2 == 0).then_some(store);
    }
}

#[test]
fn a_killed_writer_loses_no_acknowledged_charge() {
    survive_kills(6, Algorithm::SlidingLog);
}

#[test]
fn a_killed_writer_loses_nothing_from_the_journal() {
    survive_kills(6, Algorithm::FixedWindow);
}

#[test]
fn a_forked_child_counts_with_its_parent() {
    // No other test may hold a lock at the fork.
    if in_own_process().is_some() {
        return;
    }
    let (folder, counter) = (TempDir::new().unwrap(), bucket("fork", "100000/hour"));
    let store = open(folder.path());
    // The other thread is nearly always inside a transaction.
    let busy = FileStore::open(folder.path(), Clock::manual(START), 1 << 30).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| busy.admitted(counter, 3000));
        for _ in 0..10 {
            assert!(in_fork(|| store.admitted(counter, 5) + open(folder.path()).admitted(counter, 5) == 10));
        }
    });
    assert_eq!(store.remaining(counter), 100_000 - 3100);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[test]
fn recovered_counters_and_expired_records_are_swept() {
    let rig = Rig::file();
    let empty = rig.store.status().bytes;
    for index in 0..3000 {
        rig.store.check(counter(&index.to_string(), Algorithm::ALL[index % 6], "30/10s"));
        rig.store.put(RecordKind::Ticket, key(&index.to_string()), b"dues", 5 * SECOND).wait().unwrap();
    }
    rig.store.check(bucket("stays", "1/hour"));
    assert_eq!(rig.store.status().keys, Some(3001));
    for _ in 0..40 {
        rig.pass(SECOND);
        rig.store.maintain();
    }
    let status = rig.store.status();
    assert_eq!((status.keys, status.bytes, status.evicted), (Some(1), empty, 0));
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

/// One-off keys against a cap: the throttled, the heavy and the banned are remembered, and newcomers are counted.
pub fn survive_flood(algorithm: Algorithm, keys: usize, cap: usize) {
    let folder = TempDir::new().unwrap();
    let store = FileStore::open(folder.path(), Clock::manual(START), cap).unwrap();
    let named = |name: &str| counter(name, algorithm, "5/hour");
    assert_eq!((store.admitted(named("throttled"), 6), store.admitted(named("heavy"), 4)), (5, 4));
    store.put(RecordKind::Ban, 1, b"banned", 60 * SECOND).wait().unwrap();
    for index in 0..keys {
        assert!(store.check(named(&index.to_string())).allowed);
        if index % 4 == 0 {
            store.put(RecordKind::Ticket, key(&index.to_string()), &[0; 100], SECOND).wait().unwrap();
        }
    }
    assert_eq!(["throttled", "heavy", "newcomer"].map(|name| store.admitted(named(name), 6)), [0, 1, 5]);
    assert!(store.get(RecordKind::Ban, 1).wait().unwrap().is_some());
    let (status, length) = (store.status(), fs::metadata(folder.path().join("data.mdb")).unwrap().len());
    assert!(status.evicted > 0 && status.keys > Some(cap as u64 / 1500), "{algorithm:?}: {status:?}");
    assert!(length <= cap as u64 + 1_000_000, "{algorithm:?}: the file has {length} bytes");
}

#[test]
fn a_flood_stays_within_the_cap_and_forgives_nobody() {
    survive_flood(Algorithm::TokenBucket, 12_000, 1_000_000);
    survive_flood(Algorithm::SlidingLog, 6_000, 1_000_000);
}

#[test]
fn a_damaged_file_is_refused_and_left_as_it_is() {
    let folder = TempDir::new().unwrap();
    let (store, path) = (open(folder.path()), folder.path().join("data.mdb"));
    (0..1000).for_each(|index| drop(store.check(bucket(&index.to_string(), "5/hour"))));
    drop(store);
    let sound = fs::read(&path).unwrap();
    let overwritten = |byte| [&sound[..sound.len() / 4], &vec![byte; sound.len() - sound.len() / 4]].concat();
    for damaged in [b"not a database".repeat(999), sound[..sound.len() / 2].to_vec(), overwritten(0), overwritten(255)]
    {
        fs::write(&path, &damaged).unwrap();
        let error = refusal(folder.path());
        assert!(error.contains("data.mdb is damaged") && error.contains(folder.path().to_str().unwrap()), "{error}");
        assert!(fs::read(&path).unwrap() == damaged);
    }
    fs::write(&path, &sound).unwrap();
    assert_eq!(open(folder.path()).remaining(bucket("999", "5/hour")), 4);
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
        assert!((0..5000).all(|index| store.check(bucket(&index.to_string(), "5/hour")).allowed));
        assert_eq!(store.admitted(throttled, 3), 1);
        let error = store.put(RecordKind::Override, 1, &[0; 500_000], SECOND).wait().unwrap_err();
        return assert!(error.0.contains("disk is full") && error.0.contains(&folder), "{error}");
    }
    // A limit on the size of files stands in for the disk's.
    let folder = TempDir::new().unwrap();
    let (mut limited, test) = (Command::new("sh"), child(folder.path().to_str().unwrap()));
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 256; exec "$@""#, "sh"]);
    finish(Process::spawn(wrap(&mut limited, &test)));
    assert_eq!(open(folder.path()).remaining(bucket("0", "5/hour")), 4);
}
