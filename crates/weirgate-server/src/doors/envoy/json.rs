//! `POST /json`: a call and its answer in the JSON form of Protocol Buffers.

use envoy_types::pb::envoy::config::core::v3::HeaderValue;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::call::{Call, Descriptor, Entry, Override};
use super::metadata;
use super::response::{Code, DescriptorStatus, RateLimitResponse};
use super::unit::Unit;
use crate::net::json::parse;
use crate::net::problem::Problem;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"an object such as {"domain": "shop", "descriptors": [...]}"#)]
struct JsonCall {
    domain: Option<String>,
    descriptors: Option<Vec<JsonDescriptor>>,
    #[serde(alias = "hitsAddend")]
    hits_addend: Option<Json>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a descriptor, such as {"entries": [...]}"#)]
struct JsonDescriptor {
    entries: Option<Vec<JsonEntry>>,
    limit: Option<JsonOverride>,
    #[serde(alias = "hitsAddend")]
    hits_addend: Option<Json>,
    #[serde(alias = "isNegativeHits")]
    is_negative_hits: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"an entry, such as {"key": "user", "value": "ann"}"#)]
struct JsonEntry {
    key: Option<String>,
    value: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a limit, such as {"requestsPerUnit": 5, "unit": "MINUTE"}"#)]
struct JsonOverride {
    #[serde(alias = "requestsPerUnit")]
    requests_per_unit: Option<Json>,
    unit: Option<Json>,
}

pub fn read(body: &[u8]) -> Result<Call, Problem> {
    let call: JsonCall = parse(body)?;
    Ok(Call {
        domain: call.domain.unwrap_or_default().into(),
        descriptors: call.descriptors.into_iter().flatten().map(read_descriptor).collect::<Result<_, _>>()?,
        hits_addend: number("hitsAddend", call.hits_addend)?.unwrap_or(0),
    })
}

fn read_descriptor(descriptor: JsonDescriptor) -> Result<Descriptor, Problem> {
    let entry = |JsonEntry { key, value }| Entry {
        key: key.unwrap_or_default().into(),
        value: value.unwrap_or_default().into(),
    };
    Ok(Descriptor {
        entries: descriptor.entries.into_iter().flatten().map(entry).collect(),
        limit: descriptor.limit.map(read_override).transpose()?,
        hits_addend: number("hitsAddend", descriptor.hits_addend)?,
        is_negative_hits: descriptor.is_negative_hits == Some(true),
    })
}

fn read_override(limit: JsonOverride) -> Result<Override, Problem> {
    let unit = match limit.unit {
        Some(Json::String(name)) => Unit::from_name(&name).map(|unit| unit as i32),
        other => number("unit", other)?,
    };
    let requests_per_unit = number("requestsPerUnit", limit.requests_per_unit)?;
    Ok(Override { requests_per_unit: requests_per_unit.unwrap_or(0), unit: unit.unwrap_or(0) })
}

/// An integer may be written as a string, and a 64-bit one usually is.
fn number<T: TryFrom<u64>>(field: &str, written: Option<Json>) -> Result<Option<T>, Problem> {
    let Some(written) = written else { return Ok(None) };
    let whole = written.as_u64().or_else(|| written.as_str()?.parse().ok());
    let fitting = whole.and_then(|whole| T::try_from(whole).ok());
    fitting.map(Some).ok_or_else(|| {
        Problem::bad_request(format_args!(
            "{field} must be a whole number from 0 that fits {} bits",
            8 * size_of::<T>()
        ))
    })
}

pub fn write(response: &RateLimitResponse) -> String {
    let headers = |all: &[HeaderValue]| all.iter().map(|one| json!({"key": one.key, "value": one.value})).collect();
    let fields = [
        ("overallCode", code_name(response.overall_code)),
        ("statuses", response.statuses.iter().map(write_status).collect()),
        ("responseHeadersToAdd", headers(&response.response_headers_to_add)),
        ("requestHeadersToAdd", headers(&response.request_headers_to_add)),
        ("dynamicMetadata", response.dynamic_metadata.as_ref().map(metadata::to_json).into()),
    ];
    without_defaults(fields).to_string()
}

fn write_status(status: &DescriptorStatus) -> Json {
    let limit = status.current_limit.as_ref().map(|limit| {
        without_defaults([
            ("name", limit.name.as_str().into()),
            ("requestsPerUnit", limit.requests_per_unit.into()),
            ("unit", Unit::from_number(limit.unit).map(|unit| unit.name().to_uppercase()).into()),
        ])
    });
    without_defaults([
        ("code", code_name(status.code)),
        ("currentLimit", limit.into()),
        ("limitRemaining", status.limit_remaining.into()),
        ("durationUntilReset", status.duration_until_reset.map(|time| format!("{}s", time.seconds)).into()),
    ])
}

fn code_name(code: i32) -> Json {
    Code::try_from(code).unwrap_or_default().as_str_name().into()
}

fn without_defaults<const FIELDS: usize>(fields: [(&str, Json); FIELDS]) -> Json {
    let is_default = |value: &Json| value.is_null() || *value == 0 || *value == "" || *value == json!([]);
    fields.into_iter().filter(|(_, value)| !is_default(value)).collect()
}
