//! What Redis replies to a script. The server is a stand-in, which passes the probe and then gives one reply to all.

use std::{
    io::Write,
    os::unix::net::{UnixListener, UnixStream},
    thread,
};

use redis::{FromRedisValue, Parser};
use tempfile::TempDir;
use weirgate::{
    Clock, SECOND,
    store::{Cursor, ListId, RecordKind, RedisStore, Store, StoreSettings},
};

use crate::{
    input::Input,
    support::{START, counter, plan},
};

fn bulk(bytes: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

fn array(values: &[Vec<u8>]) -> Vec<u8> {
    [format!("*{}\r\n", values.len()).into(), values.concat()].concat()
}

/// Never an error, which could redirect the store to another server.
fn take_value(input: &mut Input<'_>) -> Vec<u8> {
    let integer = |number: u64| format!(":{}\r\n", number as i64).into();
    match input.byte() % 8 {
        0 => integer(START),
        1 => integer(input.number(1)),
        2 => integer(input.number(8)),
        3 => b"$-1\r\n".into(),
        4 => array(&[]),
        5 => bulk(input.until(b'\n')),
        // A counter as the script stores it: a format, and then doubles.
        _ => {
            let doubles = (0..input.byte() % 16).flat_map(|_| (input.number(8) as f64).to_le_bytes());
            bulk(&[1].into_iter().chain(doubles).collect::<Vec<_>>())
        }
    }
}

fn serve(client: &UnixStream, reply: &[u8]) -> Option<()> {
    let (mut commands, mut writer) = (Parser::new(), client);
    loop {
        let words = Vec::<Vec<u8>>::from_redis_value(commands.parse_value(client).ok()?).ok()?;
        let sent = if words[0] == b"TIME" {
            &array(&[bulk((START / SECOND).to_string().as_bytes()), bulk(b"0")])
        } else if words.get(3).is_some_and(|key| key.starts_with(b"weirgate:probe:")) {
            &array(&[3, 3, 0].map(|kind| take_value(&mut Input(&[kind]))))
        } else {
            reply
        };
        writer.write_all(sent).ok()?;
    }
}

pub fn run(input: &[u8]) {
    let (mut input, folder) = (Input(input), TempDir::new().unwrap());
    let (call, path) = (input.byte(), folder.path().join("socket"));
    let values: Vec<_> = std::iter::from_fn(|| (!input.is_empty()).then(|| take_value(&mut input))).collect();
    let listener = UnixListener::bind(&path).unwrap();
    thread::spawn(move || serve(&listener.accept().unwrap().0, &array(&values)));

    let url = Some(format!("redis+unix://{}", path.display()));
    let settings = StoreSettings { url, timeout: 5 * SECOND, ..StoreSettings::default() };
    let store = RedisStore::open(&settings, Clock::manual(START)).unwrap();
    let counter = counter((call / 8).into());
    match call % 8 {
        0 => drop(store.last_writes(&[counter]).wait()),
        1 => drop(store.put_if_absent(RecordKind::Ban, 1, b"a", SECOND).wait()),
        2 => drop(store.list(RecordKind::Node, None).wait()),
        3 => drop(store.changes(RecordKind::Ban, &Cursor::default()).wait()),
        4 => drop(store.scan(ListId::of(1), 0).wait()),
        _ => drop(store.apply(&plan(counter)).wait()),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let stored = |words: &[u64]| [vec![6, words.len() as u8], words.iter().flat_map(|it| it.to_le_bytes()).collect()];
    let (bucket, window) =
        (stored(&[1, 0, START, 100, 100, SECOND, 0, 0, 0, 0, 0, START, START, 1]), stored(&[START; 4]));
    let (record, numbers) = (b"\x050123456789abcdef\n".to_vec(), vec![0, 1, 1, 0, 0, 1, 1, 1, 0, 1, 0]);
    let replies = [
        [&bucket.concat()[..], &[0]].concat(),
        [&window.concat()[..], &[0]].concat(),
        [&[0][..], &bucket.concat()].concat(),
        [numbers, record.clone(), record.clone()].concat(),
        [b"\0\x057\n".to_vec(), record].concat(),
    ];
    let calls = (0..5).chain((5..48).step_by(8));
    calls.flat_map(|call| replies.iter().map(move |reply| [&[call], &reply[..]].concat())).collect()
}
