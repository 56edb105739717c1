//! Puts the rate limit headers on a response, beside any that it has.

use bytes::Bytes;
use http::header::{ACCESS_CONTROL_EXPOSE_HEADERS, Entry, GetAll, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue};
use weirgate_core::Decision;

use super::fields::{Field, Kind, POLICY, REMAINING, STATE, Values, X_REMAINING};
use crate::header_forms::HeaderForms;

/// Visits the name and value of each header that tells a client about `decision`. Both are printable ASCII.
///
/// `Access-Control-Expose-Headers` is last. Add that one to any that the response has.
pub fn each_header(decision: &Decision, forms: &HeaderForms, mut visit: impl FnMut(&'static str, &str)) {
    let values = Values::new(decision, forms);
    values.fields.iter().for_each(|(field, range)| visit(field.spelling, &values.text[range.clone()]));
    if let Some(Ok(names)) = forms.exposed.as_ref().filter(|_| !values.fields.is_empty()).map(HeaderValue::to_str) {
        visit("Access-Control-Expose-Headers", names);
    }
}

/// Adds the headers that tell a client about `decision`.
///
/// What an upstream has written is never loosened: lists of limits are joined, and the headers that
/// describe one limit are left to whichever has less remaining.
pub fn write_headers(decision: &Decision, forms: &HeaderForms, headers: &mut HeaderMap) {
    let Values { text, ref fields } = Values::new(decision, forms);
    if fields.is_empty() {
        return;
    }
    // Few responses have any, and one pass over the names is cheaper than hashing ours.
    let has_limits = headers
        .keys()
        .map(HeaderName::as_str)
        .any(|name| name.starts_with("x-ratelimit") || name.starts_with("ratelimit"));
    let is_looser = has_limits && is_looser(decision, headers);
    let (text, has_lists) = (Bytes::from(text), has_limits && has_lists(headers));
    let _ = headers.try_reserve(fields.len() + 1);
    for (field, range) in fields {
        let value = match field.kind {
            Kind::List if has_lists => join(&text[range.clone()], headers.get_all(&field.name)),
            Kind::List | Kind::Binding if is_looser => continue,
            _ => text.slice(range.clone()),
        };
        if let Ok(value) = HeaderValue::from_maybe_shared(value) {
            let _ = headers.try_insert(&field.name, value);
        }
    }
    if let Some(names) = &forms.exposed {
        match headers.try_entry(ACCESS_CONTROL_EXPOSE_HEADERS) {
            Ok(Entry::Occupied(mut entry)) if entry.iter().all(|line| line != names) => entry.append(names.clone()),
            Ok(Entry::Vacant(entry)) => drop(entry.try_insert(names.clone())),
            _ => {}
        }
    }
}

/// Whether the upstream's `headers` describe a tighter limit than any of `decision`.
fn is_looser(decision: &Decision, headers: &HeaderMap) -> bool {
    let lines = |field: &Field| headers.get_all(&field.name).into_iter().filter_map(|line| line.to_str().ok());
    let parameters = lines(&STATE).flat_map(|line| line.split([',', ';'])).filter_map(|pair| pair.split_once('='));
    let listed = parameters.filter(|(name, _)| matches!(name.trim(), "remaining" | "r" | "a")).map(|(_, left)| left);
    let counts = lines(&X_REMAINING).chain(lines(&REMAINING)).chain(listed);
    match (counts.filter_map(|left| left.trim().parse::<u64>().ok()).min(), decision.binding()) {
        (Some(theirs), Some(ours)) if decision.allowed => theirs <= ours.remaining || headers.contains_key(RETRY_AFTER),
        _ => false,
    }
}

/// Whether the upstream's IETF fields, if it sent any, are lists of named limits, as from draft 8.
fn has_lists(headers: &HeaderMap) -> bool {
    let mut lines = [&STATE, &POLICY].into_iter().flat_map(|field| headers.get_all(&field.name));
    lines.all(|line| line.as_bytes().starts_with(b"\""))
}

/// Our list of limits and then the upstream's. A name must be unique, so one of ours that it uses gets a `+`.
fn join(ours: &[u8], theirs: GetAll<'_, HeaderValue>) -> Bytes {
    let theirs = theirs.iter().map(|line| String::from_utf8_lossy(line.as_bytes())).collect::<Vec<_>>().join(", ");
    let (mut joined, taken) = (String::new(), theirs.to_ascii_lowercase());
    // Between quotes is a name, or else the unit that follows `qu=`.
    for (index, piece) in String::from_utf8_lossy(ours).split('"').enumerate() {
        let mut piece = piece.to_owned();
        if index % 2 == 1 {
            while !joined.ends_with('=') && taken.contains(&format!("\"{}\";", piece.to_ascii_lowercase())) {
                piece.push('+');
            }
            piece = format!("\"{piece}\"");
        }
        joined += &piece;
    }
    if theirs.is_empty() { joined.into() } else { format!("{joined}, {theirs}").into() }
}
