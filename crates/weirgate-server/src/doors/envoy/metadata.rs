//! The dynamic metadata that `RESPONSE_DYNAMIC_METADATA` asks for, which later filters of Envoy can read.

use envoy_types::pb::google::protobuf::value::Kind;
use envoy_types::pb::google::protobuf::{ListValue, Struct, Value};
use serde_json::{Value as Json, json};

use super::call::{Call, Descriptor, text};
use super::config::Metadata;

/// Describes the call, with the merged `metadata` of the rules whose limits it `passed`.
pub fn describe<'a>(call: &Call, passed: impl Iterator<Item = &'a Metadata>) -> Struct {
    let mut merged = Metadata::new();
    passed.for_each(|metadata| merge(&mut merged, metadata));
    let fields = [
        ("domain", Some(text(&call.domain).into())),
        ("descriptors", Some(call.descriptors.iter().map(describe_descriptor).collect())),
        ("hitsAddend", (call.hits_addend > 0).then(|| call.hits_addend.into())),
        ("metadata", (!merged.is_empty()).then(|| merged.into())),
    ];
    to_struct(fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect())
}

fn describe_descriptor(descriptor: &Descriptor) -> Json {
    let entries = descriptor.entries.iter().map(|entry| format!("{}={}", text(&entry.key), text(&entry.value)));
    let mut described = json!({"entries": entries.collect::<Json>()});
    if let Some((count, unit)) = descriptor.own_limit() {
        described["limit"] = format!("requests_per_unit:{count} unit:{}", unit.name().to_uppercase()).into();
    }
    if let Some(hits) = descriptor.hits_addend {
        described["hitsAddend"] = hits.into();
    }
    described
}

/// Merges mappings recursively. In any other conflict the earlier value wins.
fn merge(all: &mut Metadata, more: &Metadata) {
    for (name, value) in more {
        match (all.get_mut(name), value) {
            (Some(Json::Object(known)), Json::Object(more)) => merge(known, more),
            (Some(_), _) => {}
            (None, _) => drop(all.insert(name.clone(), value.clone())),
        }
    }
}

fn to_struct(fields: Metadata) -> Struct {
    Struct { fields: fields.into_iter().map(|(name, value)| (name, to_value(value))).collect() }
}

fn to_value(json: Json) -> Value {
    let kind = match json {
        Json::Null => Kind::NullValue(0),
        Json::Bool(flag) => Kind::BoolValue(flag),
        Json::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Json::String(text) => Kind::StringValue(text),
        Json::Array(items) => Kind::ListValue(ListValue { values: items.into_iter().map(to_value).collect() }),
        Json::Object(fields) => Kind::StructValue(to_struct(fields)),
    };
    Value { kind: Some(kind) }
}

pub fn to_json(metadata: &Struct) -> Json {
    metadata.fields.iter().map(|(name, value)| (name.as_str(), value_to_json(value))).collect()
}

fn value_to_json(value: &Value) -> Json {
    match &value.kind {
        None | Some(Kind::NullValue(_)) => Json::Null,
        Some(Kind::BoolValue(flag)) => (*flag).into(),
        Some(Kind::NumberValue(number)) if *number == (*number as i64) as f64 => (*number as i64).into(),
        Some(Kind::NumberValue(number)) => (*number).into(),
        Some(Kind::StringValue(text)) => text.as_str().into(),
        Some(Kind::ListValue(list)) => list.values.iter().map(value_to_json).collect(),
        Some(Kind::StructValue(fields)) => to_json(fields),
    }
}
