//! The file store's table, damaged before it is opened or while it is in use. It gives an error or works.
//!
//! Damage does not work out a row's checksum, as only someone who may write the file could. It does bring back blocks
//! of an earlier moment, whose checksums are right, as a power cut does.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
    sync::LazyLock,
    time::Duration,
};

use tempfile::TempDir;
use weirgate::{
    Clock, Counter, MILLISECOND, SECOND,
    store::{Cursor, FileStore, ListId, RecordKind, Store, StoreError},
};

use crate::{
    input::Input,
    support::{START, counter, plan},
};

const BLOCK_BYTES: usize = 128;
const COUNTERS: u64 = 12;
const KINDS: [RecordKind; 3] = [RecordKind::Ban, RecordKind::Reputation, RecordKind::Entry];

/// A folder's files at three moments, and the blocks of the table that are worth damaging.
struct Sound {
    tables: [Vec<u8>; 3],
    blocks: Vec<usize>,
    folder: Vec<(std::ffi::OsString, Vec<u8>)>,
}

static SOUND: LazyLock<Sound> = LazyLock::new(|| {
    let (folder, clock) = (TempDir::new().unwrap(), Clock::manual(START));
    let store = open(folder.path(), &clock).unwrap();
    let tables = [1, 5, 12].map(|rounds| {
        (0..rounds).for_each(|_| use_everything(&store, &clock).unwrap());
        fs::read(folder.path().join("table")).unwrap()
    });
    // Most of the file is blank or free, and those blocks have nothing past their first two words.
    let is_used = |(_, block): &(usize, &[u8])| block[16..] != [0; BLOCK_BYTES - 16];
    let used = tables[2].chunks(BLOCK_BYTES).enumerate().filter(is_used).map(|(number, _)| number);
    let blocks = (1..4).chain(used.flat_map(|number| [number, number + 1])).collect();
    let others = fs::read_dir(&folder).unwrap().map(Result::unwrap).filter(|file| file.file_name() != "table");
    Sound { tables, blocks, folder: others.map(|file| (file.file_name(), fs::read(file.path()).unwrap())).collect() }
});

fn open(folder: &Path, clock: &Clock) -> Result<FileStore, StoreError> {
    FileStore::open(folder, clock.clone(), 1_000_000).map(|store| store.with_timeout(MILLISECOND))
}

/// Makes every call, and returns the first error.
fn use_everything(store: &FileStore, clock: &Clock) -> Result<(), StoreError> {
    clock.advance(Duration::from_secs(1));
    let (now, mut results) = (clock.now(), Vec::new());
    for number in 0..COUNTERS {
        results.push(store.apply(&plan(Counter { holder: now, ..counter(number) })).wait().map(drop));
    }
    for kind in KINDS {
        let key = u128::from(now / SECOND % 4);
        results.push(store.put(kind, key, &vec![7; 90 * key as usize], 3_600 * SECOND).wait());
        results.push(store.take(kind, key ^ 2).wait().map(drop));
    }
    results.push(store.changes(RecordKind::Ban, &Cursor::default()).wait().map(drop));
    results.push(store.scan(ListId::of(0), 0).wait().map(drop));
    results.into_iter().collect()
}

fn damage(table: &File, input: &mut Input<'_>) {
    let take_block = |input: &mut Input<'_>| SOUND.blocks[input.number(2) as usize % SOUND.blocks.len()];
    let (kind, start) = (input.byte() % 6, take_block(input) * BLOCK_BYTES);
    let write = |at: usize, bytes: &[u8]| table.write_all_at(bytes, at as u64).unwrap();
    let copy = |from: &[u8], at: usize, length| write(start, from.get(at..at + length).unwrap_or_default());
    match kind {
        0 => write(start + usize::from(input.byte() % 16) * 8, &input.number(8).to_ne_bytes()),
        // A link to a row that exists, which random bytes would seldom be.
        1 => write(start + usize::from(input.byte() % 32) * 4, &(take_block(input) as u32).to_ne_bytes()),
        2 => write(start, &[input.byte(); BLOCK_BYTES]),
        3 => copy(&SOUND.tables[2], take_block(input) * BLOCK_BYTES, BLOCK_BYTES),
        _ => copy(&SOUND.tables[kind as usize % 2], start, BLOCK_BYTES * usize::from(input.byte() % 32 + 1)),
    }
}

pub fn run(input: &[u8]) {
    let (mut input, folder, clock) = (Input(input), TempDir::new().unwrap(), Clock::manual(START + 60 * SECOND));
    let (path, when) = (folder.path().join("table"), input.byte() % 3);
    SOUND.folder.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    fs::write(&path, &SOUND.tables[2]).unwrap();
    let table = File::options().write(true).open(&path).unwrap();
    if when == 1 {
        table.set_len(table.metadata().unwrap().len().saturating_sub(input.number(3))).unwrap();
    }
    let in_use = (when == 2).then(|| open(folder.path(), &clock).unwrap());
    while !input.is_empty() {
        damage(&table, &mut input);
    }
    if let Some(store) = in_use {
        for _ in 0..2 {
            let _ = use_everything(&store, &clock);
            store.maintain();
            store.status();
        }
    }

    let store = match open(folder.path(), &clock) {
        Ok(store) => store,
        Err(error) => return assert!(error.0.contains("format"), "{error}"),
    };
    use_everything(&store, &clock).unwrap();
    for wait in [90 * 86_400, 20] {
        clock.advance(Duration::from_secs(wait));
        store.maintain();
    }
    let status = store.status();
    assert_eq!((status.keys, status.bytes, status.errors), (Some(0), Some(0), 0));
}

pub fn seeds() -> Vec<Vec<u8>> {
    (0..3).flat_map(|when| (0..6).map(move |kind| vec![when, kind, 40 * kind, 0, 3, 9, 1])).collect()
}
