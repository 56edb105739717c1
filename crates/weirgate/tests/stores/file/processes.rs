//! Processes that share a folder, and what can befall them.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use tempfile::TempDir;
use weirgate::{
    Algorithm, Clock, Counter, MILLISECOND, SECOND,
    store::{self, RecordKind, Store, StoreSettings},
};
use weirgate_testkit::{Process, trial::sized, wait_for, wait_until};

use super::{child_in, open, open_bare, pause, print_log};
use crate::support::*;

/// In a PID namespace of its own, as in a container. It ends when the returned process does.
fn contained(test: &Command) -> Process {
    Process::spawn(wrap(Command::new("unshare").args(["--map-root-user", "--pid", "--kill-child"]), test))
}

fn count_together(spawn: impl Fn(&mut Command) -> Process) {
    let counters = Algorithm::ALL.map(|algorithm| counter("shared", algorithm, "500/hour"));
    if let Some(folder) = child_task() {
        let store = open(folder.as_ref());
        return println!("admitted <{}>", counters.map(|counter| store.admitted(counter, 250)).iter().sum::<usize>());
    }
    let folder = TempDir::new().unwrap();
    let children = [(); 4].map(|()| spawn(&mut child_in(folder.path())));
    let admitted = children.map(|child| finish(child).split(['<', '>']).nth(1).unwrap().parse::<usize>().unwrap());
    assert_eq!(admitted.iter().sum::<usize>(), 6 * 500);
    assert_eq!(counters.map(|counter| open(folder.path()).admitted(counter, 1)), [0; 6]);
}

#[test]
fn processes_count_together() {
    count_together(Process::spawn);
}

#[test]
fn containers_count_together() {
    count_together(|test| contained(test));
}

#[test]
fn a_process_follows_a_file_that_another_has_grown() {
    if let Some(folder) = child_task() {
        let store = open(folder.as_ref());
        return (0..8).for_each(|key| store.put(RecordKind::Override, key, &[7; 1 << 20], SECOND).wait().unwrap());
    }
    let folder = TempDir::new().unwrap();
    let store = open(folder.path());
    finish(Process::spawn(&mut child_in(folder.path())));
    assert_eq!(store.get(RecordKind::Override, 7).wait(), Ok(Some(vec![7; 1 << 20])));
}

/// Kills a writer `times` times. Whatever it was told is in the file, and at most one plan more, whole.
fn survive_kills(times: u64) {
    const LIMIT: u64 = 1_000_000;
    let counters = Algorithm::ALL.map(|algorithm| counter("kill", algorithm, &format!("{LIMIT}/3650d")));
    let clock = Clock::manual(START);
    if let Some(folder) = child_task() {
        let store = open_bare(folder.as_ref(), &clock);
        for _ in 0..100_000 {
            // Each charge is a new entry of the log, a new slot, and a new key.
            let holder = fastrand::u64(..);
            let mut charged = counters.map(|counter| Counter { holder, ..counter }).to_vec();
            charged.push(bucket(&holder.to_string(), "5/hour"));
            let left = store.decide(&plan(&charged, 1)).limits[2].remaining;
            clock.set(START + LIMIT - left);
            println!("left {left}");
        }
        return;
    }
    let folder = TempDir::new().unwrap();
    // With a survivor, the dead process's locks are recovered. With none, the next to open the file rebuilds it.
    let mut survivor = None;
    for round in 0..times {
        let mut test = child_in(folder.path());
        let mut writer = if round % 4 == 3 { contained(&test) } else { Process::spawn(&mut test) };
        writer.wait_for_log("left ");
        writer.kill();
        // A contained process outlives its `unshare` for a moment.
        wait_until("the writer to end", || {
            let before = writer.log().len();
            pause(if round % 4 == 3 { 100 * MILLISECOND } else { 0 });
            writer.log().len() == before
        });
        let log = writer.log();
        let told: u64 = log[..log.rfind('\n').unwrap()].rsplit("left ").next().unwrap().parse().unwrap();
        let store = survivor.take().unwrap_or_else(|| open_bare(folder.path(), &clock));
        let left = counters.map(|counter| store.remaining(counter));
        assert!(left == [left[0]; 6] && told - left[0] <= 1, "told {told}, found {left:?}");
        assert_eq!(store.status().keys, Some(6 + LIMIT - left[0]));
        survivor = (round % 2 == 0).then_some(store);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2, "a kill was taken for damage");
}

#[test]
fn a_killed_writer_loses_no_acknowledged_charge() {
    survive_kills(12);
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_200_kills_of_a_writer_to_the_file_store() {
    survive_kills(sized(200, 8));
}

#[test]
fn a_stopped_process_stalls_nobody() {
    const TIMEOUT: u64 = 200 * MILLISECOND;
    let busy = bucket("busy", "1000000000/hour");
    // Keys that start alike are under one lock.
    let (neighbour, apart) = (
        Counter { key: busy.key ^ 1, ..bucket("", "10/hour") },
        Counter { key: busy.key ^ 1 << 127, ..bucket("", "10/hour") },
    );
    if let Some(folder) = child_task().filter(|task| task != "alone") {
        let (store, plan) = (open(folder.as_ref()), plan(&[busy], 1));
        println!("running");
        return (0..100_000_000).for_each(|_| drop(store.apply(&plan)));
    }
    if let Some(log) = in_own_process() {
        let lines = |text| log.lines().filter(|line| line.contains(text)).count();
        return assert!(lines("a process that is stopped") >= 2 && lines("is back") >= 2, "{log}");
    }
    print_log();
    let (folder, clock) = (TempDir::new().unwrap(), Clock::system());
    let mut other = Process::spawn(&mut child_in(folder.path()));
    other.wait_for_log("running");
    let settings = StoreSettings { timeout: TIMEOUT, ..settings(&file_url(&folder)) };
    let store = store::open(&settings, Clock::manual(START)).unwrap();
    let stop_while_it_holds_the_lock = || {
        wait_for("the other process to be stopped with the lock", || {
            other.signal("STOP");
            pause(20 * MILLISECOND);
            let started = clock.now();
            let stalled = store.apply(&forced(busy, 0)).wait().unwrap().outage.then(|| clock.now() - started);
            stalled.is_none().then(|| other.signal("CONT"));
            stalled
        })
    };
    wait_until("the first charges", || store.apply(&forced(neighbour, 0)).wait().is_ok_and(|it| !it.outage));
    assert_eq!(store.admitted(neighbour, 4), 4);

    // The margin is for a loaded machine's scheduler. After the first wait, nothing waits at all. Stores without a
    // limiter do not announce themselves, so this one's share is all that is left.
    assert!(stop_while_it_holds_the_lock() < TIMEOUT + 2 * SECOND);
    let started = clock.now();
    assert_eq!((store.admitted(neighbour, 100), store.admitted(apart, 100)), (6, 10));
    assert!((0..100).all(|_| store.status().outage.is_some()));
    assert!(clock.now() - started < 50 * TIMEOUT);
    store.maintain();
    assert!(store.status().outage.is_some());

    other.signal("CONT");
    wait_until("recovery", || store.status().outage.is_none());
    store.maintain();
    assert_eq!(open_bare(folder.path(), &Clock::manual(START)).remaining(neighbour), 0);

    stop_while_it_holds_the_lock();
    other.kill();
    assert!(!store.apply(&forced(busy, 0)).wait().unwrap().outage);
    assert_eq!(store.status().outage, None);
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
    let busy = open_bare(folder.path(), &Clock::manual(START));
    std::thread::scope(|scope| {
        scope.spawn(|| busy.admitted(counter, 30_000));
        for _ in 0..10 {
            assert!(in_fork(|| store.admitted(counter, 5) + open(folder.path()).admitted(counter, 5) == 10));
        }
    });
    assert_eq!(store.remaining(counter), 100_000 - 30_100);
}

/// As `gunicorn --preload --user` does. A test that is not run as root loses its rights by closing the folder.
#[test]
fn a_child_that_gives_up_its_rights_still_counts() {
    #[expect(unsafe_code, reason = "the standard library cannot change the user")]
    unsafe extern "C" {
        safe fn setuid(user: u32) -> i32;
    }
    if in_own_process().is_some() {
        return;
    }
    let (home, counter) = (TempDir::new().unwrap(), bucket("worker", "10/hour"));
    let (folder, clock) = (home.path().join("state"), Clock::manual(START));
    let store = open_bare(&folder, &clock);
    assert_eq!(fs::metadata(folder.join("table")).unwrap().permissions().mode() & 0o077, 0);
    fs::set_permissions(&home, Permissions::from_mode(0o000)).unwrap();
    let counted = in_fork(|| {
        setuid(65534);
        let own = open_bare(&folder, &clock);
        (0..5000).for_each(|index| drop(own.check(bucket(&index.to_string(), "5/hour"))));
        own.maintain();
        fs::read_dir(&folder).is_err() && own.admitted(counter, 4) == 4 && own.status().errors == 0
    });
    fs::set_permissions(&home, Permissions::from_mode(0o700)).unwrap();
    assert!(counted);
    assert_eq!((store.remaining(counter), store.status().keys), (6, Some(5001)));
}

/// `disturb` is done to the folder under a running process. Then a new process charges twice, and the old one goes on.
fn count_together_again(disturb: fn(&Path), remaining: u64) {
    let (counters, clock) = (Algorithm::ALL.map(|it| counter("moved", it, "10/hour")), Clock::manual(START));
    if let Some(folder) = child_task().filter(|task| task != "alone") {
        let store = open_bare(folder.as_ref(), &clock);
        return assert_eq!(counters.map(|counter| store.admitted(counter, 2)), [2; 6]);
    }
    if let Some(log) = in_own_process() {
        return assert!(log.contains("all processes count together again"), "{log}");
    }
    print_log();
    let home = TempDir::new().unwrap();
    let folder = home.path().join("state");
    let [first, second] = [(); 2].map(|()| open_bare(&folder, &clock));
    assert_eq!(counters.map(|counter| first.admitted(counter, 3)), [3; 6]);
    first.put(RecordKind::Ban, 1, &[1; 300], 3600 * SECOND).wait().unwrap();
    disturb(&folder);
    finish(Process::spawn(&mut child_in(&folder)));
    first.maintain();
    // The second has done no periodic work, and follows all the same.
    assert_eq!(counters.map(|counter| second.admitted(counter, 1)), [1; 6]);
    second.maintain();
    drop((first, second));
    let store = open_bare(&folder, &clock);
    assert_eq!(counters.map(|counter| store.remaining(counter)), [remaining; 6]);
    assert_eq!(store.list(RecordKind::Ban, None).wait().unwrap().unwrap().records, [(1, vec![1; 300])]);
}

#[test]
fn processes_count_together_again_after_the_folder_is_deleted() {
    count_together_again(|folder| fs::remove_dir_all(folder).unwrap(), 4);
}

#[test]
fn processes_count_together_again_after_the_file_is_deleted() {
    count_together_again(|folder| fs::remove_file(folder.join("table")).unwrap(), 4);
}

#[test]
fn a_file_that_is_replaced_by_its_copy_counts_nothing_twice() {
    let replace = |folder: &Path| {
        assert!(Command::new("cp").args(["table", "copy"]).current_dir(folder).status().unwrap().success());
        fs::rename(folder.join("copy"), folder.join("table")).unwrap();
    };
    count_together_again(replace, 6);
}

#[test]
fn deleting_the_other_file_changes_nothing() {
    let (folder, counter) = (TempDir::new().unwrap(), bucket("kept", "10/hour"));
    let store = open(folder.path());
    store.check(counter);
    fs::remove_file(folder.path().join("data.mdb")).unwrap();
    store.maintain();
    store.check(counter);
    drop(store);
    assert_eq!(open(folder.path()).remaining(counter), 8);
}
