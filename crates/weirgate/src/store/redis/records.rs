//! Calls of the script for records.

use redis::{Cmd, Value};
use weirgate_core::Micros;

use super::{
    keys::{Keys, tag_of},
    script::{CommonArgs, MALFORMED, RECORDS, number},
};
use crate::store::interface::{Listing, RecordKind};

/// The arguments of `lua/records.lua`.
pub(super) struct RecordCall {
    pub operation: &'static str,
    pub kind: RecordKind,
    pub key: u128,
    /// For `put`, the record. For `list`, the version that the caller already has.
    pub value: Vec<u8>,
    pub ttl: Micros,
}

fn times(args: &CommonArgs, deadline: Micros, ttl: Micros) -> Vec<u8> {
    [args.time_argument(), (args.deadline(deadline) as f64).to_le_bytes(), (ttl as f64).to_le_bytes()].concat()
}

impl RecordCall {
    pub fn new(operation: &'static str, kind: RecordKind, key: u128) -> Self {
        Self { operation, kind, key, value: Vec::new(), ttl: 0 }
    }

    pub fn tag(&self) -> u16 {
        if self.kind == RecordKind::Ticket { tag_of(self.key) } else { self.kind as u16 }
    }

    pub fn command(&self, args: &CommonArgs, keys: &Keys, deadline: Micros) -> Cmd {
        let field = self.key.to_be_bytes();
        let (name, field) = match self.kind {
            RecordKind::Ticket => (format!("{}:ticket", hex::encode(&field[2..])), &[][..]),
            RecordKind::Ban => ("bans".into(), &field[..]),
            RecordKind::Override => ("overrides".into(), &field[..]),
            RecordKind::Reputation => ("reputation".into(), &field[..]),
            RecordKind::Node => ("nodes".into(), &field[..]),
        };
        let mut command = RECORDS.call(args, 1, 100 + self.value.len());
        command.arg(keys.named(self.tag(), &name)).arg(times(args, deadline, self.ttl));
        command.arg(self.operation).arg(field).arg(&self.value[..]);
        command
    }
}

/// Tests a server with a write, since a full or read-only Redis still answers reads. Outside a cluster the two keys
/// are in different slots, so that a cluster node which was configured as a single server answers `CROSSSLOT`.
pub(super) fn probe(args: &CommonArgs, keys: &Keys, tag: u16, in_cluster: bool) -> Cmd {
    let mut command = RECORDS.call(&CommonArgs { with_source: true, ..*args }, 2, 100);
    command.arg(keys.named(tag, "probe")).arg(keys.named(if in_cluster { tag } else { !tag }, "probe"));
    command.arg(times(args, 0, 0)).arg("probe");
    command
}

pub(super) fn parse_value(mut values: Vec<Value>) -> Result<Option<Vec<u8>>, &'static str> {
    match values.pop() {
        Some(Value::BulkString(bytes)) => Ok(Some(bytes)),
        Some(Value::Nil) => Ok(None),
        _ => Err(MALFORMED),
    }
}

pub(super) fn parse_listing(values: &[Value], seen: Option<u64>) -> Result<Option<Listing>, &'static str> {
    let version = number(values.first())?;
    let records = values[1..].iter().map(|entry| match entry {
        Value::BulkString(bytes) => {
            bytes.split_first_chunk().map(|(key, value)| (u128::from_be_bytes(*key), value.into()))
        }
        _ => None,
    });
    let records = records.collect::<Option<_>>().ok_or(MALFORMED)?;
    Ok((seen != Some(version)).then_some(Listing { version, records }))
}
