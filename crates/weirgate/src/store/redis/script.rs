//! The scripts, and how they are called.

use std::sync::LazyLock;

use bytes::Buf;
use redis::{Cmd, Value};
use weirgate_core::Micros;

use crate::store::health::other_format;

/// The first byte of every value that is stored.
pub(super) const FORMAT: u8 = 1;

pub(super) const MALFORMED: &str = "the script's reply is malformed";

pub(super) fn unknown_format(found: u32) -> String {
    other_format(found, FORMAT.into())
}

pub(super) struct Script {
    source: &'static str,
    hash: LazyLock<String>,
}

macro_rules! script {
    ($($part:literal),*) => {{
        const SOURCE: &str = concat!($(include_str!(concat!("lua/", $part, ".lua"))),*);
        Script { source: SOURCE, hash: LazyLock::new(|| redis::Script::new(SOURCE).get_hash().into()) }
    }};
}

pub(super) static RUN: Script =
    script!("prelude", "keep", "fast_path", "arithmetic", "bucket", "window", "log", "slots", "reserves", "run");
pub(super) static RECORDS: Script = script!("prelude", "record_call", "records");
pub(super) static CHANGE_LOG: Script = script!("prelude", "record_call", "change_log", "import", "changes");
pub(super) static LISTS: Script = script!("prelude", "record_call", "lists");
pub(super) static UPKEEP: Script = script!("prelude", "record_call", "upkeep");

/// What the calls of one round trip have in common.
#[derive(Clone, Copy)]
pub(super) struct CommonArgs {
    /// Redis's clock less this machine's.
    pub offset: i64,
    /// The store's time, roughly.
    pub now: Micros,
    /// Whether `now` is injected, and so to be used in place of Redis's time.
    pub injected: bool,
    /// Whether to send the script whole, because Redis may not have it.
    pub with_source: bool,
}

impl CommonArgs {
    /// The start of each script's first argument.
    pub fn time_argument(&self) -> [u8; 8] {
        if self.injected { self.now as f64 } else { -1.0 }.to_le_bytes()
    }

    /// A deadline on Redis's clock.
    pub fn deadline(&self, local: Micros) -> Micros {
        local.saturating_add_signed(self.offset)
    }
}

impl Script {
    /// A call that still needs its keys, and arguments of about `size` bytes in all.
    pub fn call(&self, args: &CommonArgs, keys: usize, size: usize) -> Cmd {
        let (verb, script) = if args.with_source { ("EVAL", self.source) } else { ("EVALSHA", self.hash.as_str()) };
        let mut command = Cmd::with_capacity(keys + 7, size + 64);
        command.arg(verb).arg(script).arg(keys);
        command
    }
}

/// The commands on the line of a script that one of Redis's errors points to.
pub(super) fn commands_blamed_in(error: &str) -> Option<Vec<&'static str>> {
    let script = [&RUN, &RECORDS, &CHANGE_LOG, &LISTS, &UPKEEP]
        .into_iter()
        .find(|script| error.contains(script.hash.as_str()))?;
    let line: usize = error.split_once("user_script:")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    let calls = script.source.lines().nth(line.checked_sub(1)?)?.split("call('").skip(1);
    Some(calls.filter_map(|call| call.split('\'').next()).collect::<Vec<_>>()).filter(|names| !names.is_empty())
}

/// A whole number from a script. Dragonfly's Lua has floats as well as integers, and it sends those as text.
pub(super) fn integer(value: &Value) -> Option<i64> {
    match value {
        Value::Int(number) => Some(*number),
        Value::BulkString(text) => Some(str::from_utf8(text).ok()?.parse::<f64>().ok()? as i64),
        _ => None,
    }
}

/// No script writes a number much past 2^53, and the arithmetic that follows relies on that.
pub(super) const LARGEST_NUMBER: u64 = 1 << 55;

pub(super) fn number(value: Option<&Value>) -> Result<u64, &'static str> {
    let number = value.and_then(integer).and_then(|number| number.try_into().ok());
    number.filter(|number| *number <= LARGEST_NUMBER).ok_or(MALFORMED)
}

/// Takes a number from the front of a stored value.
pub(super) fn take_stored_number(bytes: &mut &[u8]) -> Option<u64> {
    Some((bytes.try_get_f64_le().ok()? as u64).min(LARGEST_NUMBER))
}
