//! Calls of the scripts that do not decide plans.

use redis::{Cmd, Value};
use weirgate_core::Micros;

use super::{
    keys::{Group, Keys, tag_of},
    script::{CHANGE_LOG, CommonArgs, LISTS, MALFORMED, RECORDS, Script, number},
};
use crate::store::interface::{Changes, Cursor, ListId, Listing, Page, RecordKind};

/// One call of a script that starts with `lua/record_call.lua`.
pub(super) struct RecordCall {
    pub script: &'static Script,
    /// The hash tag of all its keys.
    pub tag: u16,
    pub keys: Vec<Vec<u8>>,
    pub operation: &'static str,
    pub ttl: Micros,
    pub arguments: Vec<Vec<u8>>,
}

impl RecordCall {
    /// A `put`, `get`, `take` or `add`, which puts unless there is a record.
    pub fn on_record(keys: &Keys, operation: &'static str, kind: RecordKind, key: u128, value: &[u8]) -> Self {
        let field = key.to_be_bytes();
        if kind == RecordKind::Entry {
            return Self::on_list(keys, operation, ListId::of(key), [field.into(), value.into()]);
        }
        if kind != RecordKind::Note {
            return Self::on_kind(keys, operation, kind, [field.into(), value.into()]);
        }
        let (tag, arguments) = (tag_of(key), vec![Vec::new(), value.into()]);
        // The suffix is part of the stored format: 0.1.0 keeps its tickets under these names.
        let keys = vec![keys.named(tag, &format!("{}:ticket", hex::encode(&field[2..])))];
        Self { script: &RECORDS, tag, keys, operation, ttl: 0, arguments }
    }

    pub fn list(keys: &Keys, kind: RecordKind, seen: Option<u64>) -> Self {
        let seen = seen.map(|version| version.to_string().into_bytes()).unwrap_or_default();
        Self::on_kind(keys, "list", kind, [vec![0; 16], seen])
    }

    pub fn changes(keys: &Keys, kind: RecordKind, after: &Cursor) -> Self {
        let cursor = [0, 1, 2, 3].map(|index| (after.0.get(index).copied().unwrap_or(0) as f64).to_le_bytes()).concat();
        Self::on_kind(keys, "changes", kind, [cursor, Changes::PER_PAGE.to_string().into()])
    }

    pub fn scan(keys: &Keys, list: ListId, from: u128) -> Self {
        Self::on_list(keys, "scan", list, [(from as u64).to_string().into(), Page::SIZE.to_string().into()])
    }

    fn on_list(keys: &Keys, operation: &'static str, list: ListId, arguments: [Vec<u8>; 2]) -> Self {
        let (first, group) = (list.key(0), Group::of_list(list));
        let name = format!("{}:list", hex::encode(&first.to_be_bytes()[2..6]));
        let keys = vec![keys.named(group.tag(), &name), group.index(keys)];
        Self { script: &LISTS, tag: group.tag(), keys, operation, ttl: 0, arguments: arguments.into() }
    }

    fn on_kind(keys: &Keys, operation: &'static str, kind: RecordKind, arguments: [Vec<u8>; 2]) -> Self {
        let (script, names): (_, &[_]) = match kind {
            // The last is where 0.1.0 keeps them.
            RecordKind::Ban => (&CHANGE_LOG, &["bans:records", "bans:log", "bans:expiries", "bans"]),
            RecordKind::Override => {
                (&CHANGE_LOG, &["overrides:records", "overrides:log", "overrides:expiries", "overrides"])
            }
            RecordKind::Reputation => (&CHANGE_LOG, &["reputation:records", "reputation:log", "reputation:expiries"]),
            RecordKind::Notice => (&CHANGE_LOG, &["notices:records", "notices:log", "notices:expiries"]),
            RecordKind::Grant => (&CHANGE_LOG, &["grants:records", "grants:log", "grants:expiries"]),
            RecordKind::Report => (&RECORDS, &["reports"]),
            _ => (&RECORDS, &["nodes"]),
        };
        let (tag, mut arguments) = (kind as u16, Vec::from(arguments));
        arguments.extend((kind == RecordKind::Ban).then(|| "longer wins".into()));
        arguments.extend((kind == RecordKind::Grant).then(|| "never evicted".into()));
        let keys = names.iter().map(|name| keys.named(tag, name)).collect();
        Self { script, tag, keys, operation, ttl: 0, arguments }
    }

    pub fn command(&self, args: &CommonArgs, deadline: Micros) -> Cmd {
        let size = self.keys.iter().chain(&self.arguments).map(Vec::len).sum::<usize>();
        let times = [args.deadline(deadline), self.ttl].map(|time| (time as f64).to_le_bytes());
        let mut command = self.script.call(args, self.keys.len(), size + 64);
        command.arg(&self.keys).arg([args.time_argument(), times[0], times[1]].concat());
        command.arg(self.operation).arg(&self.arguments);
        command
    }
}

pub(super) fn bytes(value: Value) -> Result<Option<Vec<u8>>, &'static str> {
    match value {
        Value::BulkString(bytes) => Ok(Some(bytes)),
        Value::Nil => Ok(None),
        _ => Err(MALFORMED),
    }
}

pub(super) fn parse_value(mut values: Vec<Value>) -> Result<Option<Vec<u8>>, &'static str> {
    bytes(values.pop().ok_or(MALFORMED)?)
}

/// The answer is the record that was left in place, if any, or an array if there was no room.
pub(super) fn parse_put(values: Vec<Value>) -> Result<Option<Vec<u8>>, &'static str> {
    if values.last().is_some_and(|value| matches!(value, Value::Array(_))) {
        return Err("Redis already holds 2,000,000 of this kind of record, which is the most: remove some first");
    }
    parse_value(values)
}

pub(super) fn parse_listing(values: &[Value], seen: Option<u64>) -> Result<Option<Listing>, &'static str> {
    let version = number(values.first())?;
    let records = keyed_values(&values[1..])?;
    Ok((seen != Some(version)).then_some(Listing { version, records }))
}

pub(super) fn parse_page(values: &[Value]) -> Result<Page, &'static str> {
    let Some((Value::BulkString(cursor), entries)) = values.split_first() else { return Err(MALFORMED) };
    let next: u128 = str::from_utf8(cursor).ok().and_then(|cursor| cursor.parse().ok()).ok_or(MALFORMED)?;
    Ok(Page { entries: keyed_values(entries)?, next: (next > 0).then_some(next) })
}

/// Each is a key joined to its value.
fn keyed_values(values: &[Value]) -> Result<Vec<(u128, Vec<u8>)>, &'static str> {
    let records = values.iter().map(|entry| match entry {
        Value::BulkString(bytes) => {
            bytes.split_first_chunk().map(|(key, value)| (u128::from_be_bytes(*key), value.into()))
        }
        _ => None,
    });
    records.collect::<Option<_>>().ok_or(MALFORMED)
}

/// The reply is the cursor, two flags, and then each key followed by its value.
pub(super) fn parse_changes(values: Vec<Value>) -> Result<Changes, &'static str> {
    let mut values = values.into_iter();
    let mut next = || number(values.next().as_ref());
    let (cursor, is_restart, has_more) = (Cursor(vec![next()?, next()?, next()?, next()?]), next()? > 0, next()? > 0);
    let mut records = Vec::with_capacity(values.len() / 2);
    while let (Some(key), Some(value)) = (values.next(), values.next()) {
        let key = bytes(key)?.and_then(|key| key.try_into().ok()).ok_or(MALFORMED)?;
        records.push((u128::from_be_bytes(key), bytes(value)?));
    }
    Ok(Changes { cursor, is_restart, has_more, records })
}
