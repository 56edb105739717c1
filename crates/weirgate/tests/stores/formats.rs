//! What is stored in Redis must stay readable. A fixture is never changed: a new format gets a new one.

use redis::{Commands, Connection};
use weirgate::{
    Algorithm, Anchor, Clock, Counter, SECOND,
    store::{RecordKind, Store},
};
use weirgate_core::Reading;
use weirgate_testkit::redis::Redis;

use crate::{redis_rows, support::*};

const REDIS_1: &str = include_str!("fixtures/redis-1.txt");

fn counters() -> [Counter; 6] {
    Algorithm::ALL.map(|algorithm| Counter { holder: 1, ..counter("fixture", algorithm, "10/hour") })
}

/// The counters that every store's fixtures were made from.
pub fn fill_counters(store: &dyn Store, clock: &Clock) {
    for (holder, time) in [(1, START), (2, START + SECOND)] {
        clock.set(time);
        store.decide(&plan(&counters().map(|counter| Counter { holder, ..counter }), 2));
    }
    store.decide(&plan(&[bucket("parked", "10/hour")], 8));
    store.check(bucket("parked", "2/hour"));
}

fn fill(store: &dyn Store, clock: &Clock) {
    fill_counters(store, clock);
    for kind in [RecordKind::Note, RecordKind::Ban] {
        store.put(kind, 7, b"record", 3600 * SECOND).wait().unwrap();
    }
}

pub fn assert_counters_filled(store: &dyn Store) {
    assert_eq!(counters().map(|counter| store.remaining(counter)), [6, 6, 6, 6, 6, 8]);
    assert_eq!(store.remaining(bucket("parked", "10/hour")), 2);
}

/// A monthly quota whose period began this many days before the start.
pub fn anchored(days_ago: u64) -> Counter {
    let anchor = Some(Anchor::at(START - days_ago * 86_400 * SECOND));
    Counter { anchor, ..counter("anchored", Algorithm::FixedWindow, "10/month") }
}

/// For a store in which `anchored(3)` has used 4. Under another anchor, only the store can say when the period began.
pub fn assert_anchored(store: &dyn Store) {
    let mut peek = plan(&[anchored(9)], 0);
    peek.commit = false;
    let Reading::Window(window) = store.apply(&peek).wait().unwrap().readings[0] else { panic!("it is no window") };
    assert_eq!((window.start, window.current), (START - 3 * 86_400 * SECOND, 4));
}

fn assert_filled(store: &dyn Store) {
    assert_counters_filled(store);
    assert_eq!(store.get(RecordKind::Note, 7).wait(), Ok(Some(b"record".to_vec())));
    assert_eq!(store.get(RecordKind::Ban, 7).wait(), Ok(Some(b"record".to_vec())));
}

fn connect(server: &Redis) -> Connection {
    redis::Client::open(server.url()).unwrap().get_connection().unwrap()
}

/// Commands that would make the same keys, with their arguments in hex.
fn redis_rows(server: &Redis) -> String {
    let (mut connection, mut all) = (connect(server), String::new());
    let mut keys: Vec<String> = connection.keys("*").unwrap();
    keys.sort();
    for key in keys.iter().filter(|key| !key.contains("probe")) {
        let mut read = |verb: &str, more: &[&str]| {
            redis::cmd(verb).arg(key).arg(more).query::<Vec<Vec<u8>>>(&mut connection).unwrap()
        };
        let (verb, values) = match server.ask(&["type", key]).as_str() {
            "string" => ("set", read("mget", &[])),
            "list" => ("rpush", read("lrange", &["0", "-1"])),
            "zset" => ("zadd", read("zrange", &["0", "-1", "withscores"]).into_iter().rev().collect()),
            // A hash's version follows the real clock.
            _ => (
                "hset",
                read("hgetall", &[]).chunks(2).filter(|pair| pair[0] != b"version").flatten().cloned().collect(),
            ),
        };
        all += &format!("{verb} {key} {}\n", values.iter().map(hex::encode).collect::<Vec<_>>().join(" "));
    }
    all
}

/// Runs the fixture's commands, with each stored value marked as being in `format`.
fn restore(server: &Redis, format: u8) {
    for words in REDIS_1.lines().map(|row| row.split(' ').collect::<Vec<_>>()) {
        let mut command = redis::cmd(words[0]);
        command.arg(words[1]);
        for mut value in words[2..].iter().map(|word| hex::decode(word).unwrap()) {
            value[0] = if value[0] == 1 { format } else { value[0] };
            command.arg(value);
        }
        command.exec(&mut connect(server)).unwrap();
    }
}

#[test]
fn redis_in_format_1_is_written_and_read() {
    let (server, clock) = (Redis::start(), Clock::manual(START));
    let store = bare(&server.url(), &clock);
    fill(&store, &clock);
    // Bans have since moved: see the next format.
    let counters = |rows: &str| rows.lines().filter(|row| !row.contains("}bans")).map(String::from).collect::<Vec<_>>();
    let (written, fixture) = (counters(&redis_rows(&server)), counters(REDIS_1));
    assert_eq!(written.len(), fixture.len());
    // A bucket's history, and the limit of a window or a log, follow the part that 0.1.0 reads.
    let extends = |row: &str, old: &str| row.split(' ').zip(old.split(' ')).all(|(word, old)| word.starts_with(old));
    assert!(written.iter().zip(&fixture).all(|(row, old)| extends(row, old)), "{written:?}");
    server.ask(&["flushall"]);
    restore(&server, 1);
    assert_filled(&store);
}

#[test]
fn redis_in_a_newer_format_is_refused_by_name_and_left_alone() {
    let server = Redis::start();
    restore(&server, 2);
    let (store, rows, ours) =
        (bare(&server.url(), &Clock::manual(START)), redis_rows(&server), bucket("ours", "1/hour"));
    let plans = counters().into_iter().flat_map(|counter| [plan(&[counter], 1), plan(&[ours, counter], 1)]);
    let replies: Vec<_> = plans.map(|plan| store.apply(&plan)).collect();
    let mut errors: Vec<_> = replies.into_iter().map(|reply| reply.wait().unwrap_err()).collect();
    for kind in [RecordKind::Note, RecordKind::Ban] {
        errors.extend([store.put(kind, 7, b"", SECOND).wait().unwrap_err(), store.take(kind, 7).wait().unwrap_err()]);
    }
    assert!(
        errors.iter().all(|error| error.0.contains("format 2") && error.0.contains("reads format 1")),
        "{errors:?}"
    );
    assert_eq!(redis_rows(&server), rows);
    assert_eq!(store.admitted(ours, 2), 1);
}

#[test]
fn the_start_of_an_anchored_window_is_written_and_read() {
    let (server, fixture) = (Redis::start(), include_str!("fixtures/redis-2-anchored.txt"));
    bare(&server.url(), &Clock::manual(START)).decide(&plan(&[anchored(3)], 4));
    let written = redis_rows::rows(&server, |key| !key.contains("probe"), false);
    assert!(written == fixture, "the store wrote:\n{written}");
    server.ask(&["flushall"]);
    redis_rows::restore(&server, fixture);
    assert_anchored(&bare(&server.url(), &Clock::manual(START + SECOND)));
}
