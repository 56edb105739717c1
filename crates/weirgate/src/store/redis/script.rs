//! The two scripts, and how they are called.

use std::sync::LazyLock;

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
    script!("prelude", "fast_path", "arithmetic", "bucket", "window", "log", "slots", "run");
pub(super) static RECORDS: Script = script!("prelude", "records");

/// What the calls of one round trip have in common.
#[derive(Clone, Copy)]
pub(super) struct CommonArgs {
    /// Redis's clock less this machine's.
    pub offset: i64,
    /// The store's time, roughly.
    pub now: Micros,
    /// Whether `now` is injected, and so to be used in place of Redis's time.
    pub injected: bool,
    /// Whether Redis has lost its scripts, so that they must be sent whole.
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

pub(super) fn number(value: Option<&Value>) -> Result<u64, &'static str> {
    match value {
        Some(&Value::Int(number @ 0..)) => Ok(number as u64),
        _ => Err(MALFORMED),
    }
}
