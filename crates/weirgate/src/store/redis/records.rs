//! Calls of the script for records.

use redis::{Cmd, Value};
use weirgate_core::Micros;

use super::{
    keys::{Keys, tag_of},
    script::{MALFORMED, RECORDS, Trip, number},
};
use crate::store::{Listing, RecordKind};

pub(super) enum Operation {
    Put { value: Vec<u8>, ttl: Micros },
    Get,
    Take,
    List { seen: Option<u64> },
}

pub(super) struct RecordCall {
    pub kind: RecordKind,
    pub key: u128,
    pub operation: Operation,
}

fn times(trip: &Trip, deadline: Micros, ttl: Micros) -> Vec<u8> {
    [trip.time_argument(), (trip.deadline(deadline) as f64).to_le_bytes(), (ttl as f64).to_le_bytes()].concat()
}

impl RecordCall {
    pub fn tag(&self) -> u16 {
        if self.kind == RecordKind::Ticket { tag_of(self.key) } else { self.kind as u16 }
    }

    pub fn command(&self, trip: &Trip, keys: &Keys, deadline: Micros) -> Cmd {
        let field = self.key.to_be_bytes();
        let (name, field) = match self.kind {
            RecordKind::Ticket => (format!("{}:ticket", hex::encode(&field[2..])), &[][..]),
            RecordKind::Ban => ("bans".into(), &field[..]),
            RecordKind::Override => ("overrides".into(), &field[..]),
            RecordKind::Node => ("nodes".into(), &field[..]),
        };
        let mut digits = itoa::Buffer::new();
        let (operation, value, ttl) = match &self.operation {
            Operation::Put { value, ttl } => ("put", &value[..], *ttl),
            Operation::Get => ("get", &[][..], 0),
            Operation::Take => ("take", &[][..], 0),
            Operation::List { seen } => ("list", seen.map_or("", |version| digits.format(version)).as_bytes(), 0),
        };
        let mut command = RECORDS.call(trip, 1, 100 + value.len());
        command.arg(keys.named(self.tag(), &name)).arg(times(trip, deadline, ttl)).arg(operation).arg(field).arg(value);
        command
    }
}

/// A write, since a full or read-only Redis still answers reads. The second key makes a cluster that was taken
/// for one server say so.
pub(super) fn probe(trip: &Trip, keys: &Keys, tag: u16, in_cluster: bool) -> Cmd {
    let mut command = RECORDS.call(&Trip { with_source: true, ..*trip }, 2, 100);
    command.arg(keys.named(tag, "probe")).arg(keys.named(if in_cluster { tag } else { !tag }, "probe"));
    command.arg(times(trip, 0, 0)).arg("probe");
    command
}

pub(super) fn value(mut answer: Vec<Value>) -> Result<Option<Vec<u8>>, &'static str> {
    match answer.pop() {
        Some(Value::BulkString(bytes)) => Ok(Some(bytes)),
        Some(Value::Nil) => Ok(None),
        _ => Err(MALFORMED),
    }
}

pub(super) fn listing(answer: &[Value], seen: Option<u64>) -> Result<Option<Listing>, &'static str> {
    let version = number(answer.first())?;
    let records = answer[1..].iter().map(|entry| match entry {
        Value::BulkString(bytes) => {
            bytes.split_first_chunk().map(|(key, value)| (u128::from_be_bytes(*key), value.into()))
        }
        _ => None,
    });
    let records = records.collect::<Option<_>>().ok_or(MALFORMED)?;
    Ok((seen != Some(version)).then_some(Listing { version, records }))
}
