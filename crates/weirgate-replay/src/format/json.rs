//! JSON Lines: traces, and the logs of Caddy, nginx, Traefik, Envoy and others.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use weirgate::{Micros, SECOND};

use super::names::{self, Meaning, ROLES, Role};
use super::time;
use super::{FieldWriter, share_of, status_of};
use crate::entry::{Completion, Entry, EntryKind, Field, SkipReason};

/// No field that replay reads has a longer dotted name, so anything under one is skipped.
const MAX_NAME: usize = 256;
const MAX_REMEMBERED_NAMES: usize = 4096;

#[derive(Default)]
pub struct JsonParser {
    name: String,
    meanings: HashMap<String, Meaning>,
}

impl JsonParser {
    pub fn parse(&mut self, line: &str, fields: &mut FieldWriter) -> Result<Entry, SkipReason> {
        self.name.clear();
        let mut visitor = LineVisitor { parser: self, fields, found: RoleValues::default() };
        let mut json = serde_json::Deserializer::from_str(line);
        (&mut visitor).deserialize(&mut json).and_then(|()| json.end()).map_err(describe)?;
        visitor.found.into_entry(fields)
    }
}

fn describe(error: serde_json::Error) -> SkipReason {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |split| split.0);
    if error.is_data() { cause.to_owned() } else { format!("bad JSON at column {}: {cause}", error.column()) }.into()
}

enum Scalar<'a> {
    Text(Cow<'a, str>),
    Whole(i128),
    Real(f64),
}

impl Scalar<'_> {
    fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Whole(number) => number.to_string().into(),
            Self::Real(number) => number.to_string().into(),
        }
    }

    fn time(&self) -> Option<Micros> {
        match self {
            Self::Text(text) => time::from_text(text),
            Self::Whole(number) => time::from_unix(*number as f64),
            Self::Real(number) => time::from_unix(*number),
        }
    }

    fn duration(&self, unit: f64) -> Option<Micros> {
        match self {
            Self::Text(text) => time::duration_from_text(text, unit),
            Self::Whole(number) => time::duration_of(*number as f64, unit),
            Self::Real(number) => time::duration_of(*number, unit),
        }
    }

    fn is_blank(&self) -> bool {
        matches!(self, Self::Text(text) if text.is_empty() || text == "-")
    }
}

struct Candidate<'a> {
    value: Scalar<'a>,
    rank: usize,
    name: &'static str,
}

/// For each role, the best-ranked field that the line has.
#[derive(Default)]
struct RoleValues<'a> {
    roles: [Option<Candidate<'a>>; ROLES],
    has_attributes: bool,
    has_true_costs: bool,
}

impl RoleValues<'_> {
    fn get(&self, role: Role) -> Option<&Candidate<'_>> {
        self.roles[role as usize].as_ref()
    }

    fn text(&self, role: Role) -> Option<Cow<'_, str>> {
        self.get(role).map(|found| found.value.text())
    }

    fn is_named(&self, role: Role, name: &str) -> bool {
        self.get(role).is_some_and(|found| found.name == name)
    }

    fn has_any(&self, roles: &[Role]) -> bool {
        roles.iter().any(|role| self.get(*role).is_some())
    }

    fn into_entry(self, fields: &mut FieldWriter) -> Result<Entry, SkipReason> {
        let kind = self.kind()?;
        let duration = self.duration()?;
        let stamp = self.get(Role::Start).or(self.get(Role::Time)).ok_or("it has no `time`")?;
        let mut time = stamp.value.time().ok_or_else(|| {
            format!("`{}` is not Unix seconds, or RFC 3339 with a zone such as 2026-10-10T13:55:36Z", stamp.name)
        })?;
        if kind == EntryKind::Log && self.get(Role::Start).is_none() {
            time = time.saturating_sub(duration.unwrap_or(0));
        }
        if let Some(load) = self.text(Role::Load) {
            share_of(&load).ok_or("`load` is not a share from 0 to 1, such as 0.85 or \"85%\"")?;
            fields.values.push(Field::Load, &load);
        }
        let completion = match self.completion()? {
            Completion::Unknown if kind == EntryKind::Log || duration.is_some() || self.has_true_costs => {
                Completion::Ended
            }
            completion => completion,
        };
        self.describe_request(fields, completion)?;
        Ok(Entry { time, duration: duration.unwrap_or(0), completion, kind, ..Entry::default() })
    }

    fn kind(&self) -> Result<EntryKind, SkipReason> {
        use Role::*;
        let has_request = self.has_attributes || self.has_any(&[Ip, Peer, Method, Target, RequestLine, User, Host]);
        let is_log = self.has_any(&[Peer, Start, RequestLine]) || self.is_named(Seconds, "request_time");
        // Caddy writes a failed request to its error log as well as to its access log.
        let is_caddy_error = self.text(Logger).is_some_and(|logger| logger.starts_with("http.log.error"));
        if is_caddy_error || (!has_request && self.get(Logger).is_some()) {
            return Err("this is a log message, not a request".into());
        }
        Ok(match () {
            () if is_log => EntryKind::Log,
            () if !has_request && self.get(Load).is_some() => EntryKind::Load,
            () => EntryKind::Trace,
        })
    }

    fn duration(&self) -> Result<Option<Micros>, SkipReason> {
        // `duration` is milliseconds in Envoy, nanoseconds in Traefik and seconds in Caddy. The name of the status
        // field tells them apart.
        let plain_unit = match self.get(Role::Status).filter(|_| self.is_named(Role::Seconds, "duration")) {
            Some(status) if status.name == "response_code" => 1e3,
            Some(status) if status.name == "downstreamstatus" => 1e-3,
            _ => SECOND as f64,
        };
        [(Role::Milliseconds, 1e3), (Role::Nanoseconds, 1e-3), (Role::Seconds, plain_unit)]
            .into_iter()
            .find_map(|(role, unit)| self.get(role).map(|found| (found, unit)))
            .map(|(found, unit)| {
                let cause = || format!("`{}` is not a duration of 0 to 30 days, such as 1.5", found.name).into();
                found.value.duration(unit).ok_or_else(cause)
            })
            .transpose()
    }

    fn completion(&self) -> Result<Completion, SkipReason> {
        if let Some(success) = self.text(Role::Success) {
            let success = success.to_ascii_lowercase().parse().map_err(|_| "`success` is not true or false")?;
            return Ok(Completion::Success(success));
        }
        self.get(Role::Status).map_or(Ok(Completion::Unknown), |found| {
            status_of(&found.value.text())
                .ok_or_else(|| format!("`{}` is not a number from 100 to 999", found.name).into())
        })
    }

    fn describe_request(&self, fields: &mut FieldWriter, completion: Completion) -> Result<(), SkipReason> {
        let wanted = fields.wanted;
        if let Some(peer) = self.text(Role::Peer) {
            // Traefik puts the whole forwarding chain here. Its last address is the one that a client cannot forge.
            fields.peer(peer.rsplit(',').next().unwrap_or_default().trim())?;
        }
        if let Some(line) = self.text(Role::RequestLine).filter(|line| line.contains(' ')) {
            fields.request_line(&line);
        } else {
            self.text(Role::Method).inspect(|method| fields.method(method));
            match (self.text(Role::Target).or_else(|| self.text(Role::RequestLine)), self.text(Role::Query)) {
                (Some(path), Some(query)) if !path.contains('?') => fields.target(&format!("{path}?{query}")),
                (Some(target), _) => fields.target(&target),
                (None, _) => {}
            }
        }
        if let (None, Some(name)) = (self.get(Role::User), self.text(Role::BasicUser)) {
            fields.basic_user(&name, completion);
        }
        // Caddy repeats the peer as `client_ip` by default. Setting `ip` from that would bypass `trusted_proxies`.
        let ip = (self.text(Role::Ip) != self.text(Role::Peer)).then_some(wanted.ip);
        for (role, position) in [
            (Role::Ip, ip),
            (Role::User, Some(wanted.user)),
            (Role::Host, wanted.host),
            (Role::RequestBytes, wanted.request_bytes),
            (Role::ResponseBytes, wanted.response_bytes),
        ] {
            position.and_then(|_| self.text(role)).inspect(|value| fields.attribute(position, value));
        }
        Ok(())
    }
}

/// Visits every value of a line under its dotted name, and builds no tree.
struct LineVisitor<'visitor, 'fields, 'line> {
    parser: &'visitor mut JsonParser,
    fields: &'visitor mut FieldWriter<'fields>,
    found: RoleValues<'line>,
}

impl<'line> LineVisitor<'_, '_, 'line> {
    fn meaning(&mut self) -> Meaning {
        let JsonParser { name, meanings } = &mut *self.parser;
        meanings.get(name.as_str()).copied().unwrap_or_else(|| {
            if meanings.len() == MAX_REMEMBERED_NAMES {
                meanings.clear();
            }
            *meanings.entry(name.clone()).or_insert(names::meaning(name, self.fields.wanted))
        })
    }

    fn take<E: de::Error>(&mut self, value: Scalar<'line>) -> Result<(), E> {
        match self.meaning() {
            Meaning::Nothing => {}
            Meaning::Attribute(position) => {
                self.found.has_attributes = true;
                self.fields.attribute(Some(position), &value.text());
            }
            Meaning::LoggedHeader(position) => self.fields.logged(Some(position), &value.text()),
            Meaning::TrueCost(position) => {
                let cost = value.text();
                cost.parse::<u64>().map_err(|_| self.field_error("is not a whole number of 0 or more"))?;
                self.found.has_true_costs = true;
                self.fields.values.push(Field::TrueCost(position), &cost);
            }
            Meaning::Role { role, rank, name } => {
                let best = &mut self.found.roles[role as usize];
                if !value.is_blank() && best.as_ref().is_none_or(|best| rank <= best.rank) {
                    *best = Some(Candidate { value, rank, name });
                }
            }
        }
        Ok(())
    }

    fn field_error<E: de::Error>(&self, what: &str) -> E {
        E::custom(format_args!("`{}` {what}", self.parser.name))
    }

    fn refuse_nesting<E: de::Error>(&mut self, is_list: bool) -> Result<(), E> {
        match self.meaning() {
            Meaning::Attribute(_) | Meaning::TrueCost(_) => Err(self.field_error("must be text or a number")),
            Meaning::Role { .. } if is_list => Err(self.field_error("must be one value, not a list")),
            _ => Ok(()),
        }
    }
}

impl<'line> DeserializeSeed<'line> for &mut LineVisitor<'_, '_, 'line> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'line>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'line> Visitor<'line> for &mut LineVisitor<'_, '_, 'line> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'line>>(self, mut map: A) -> Result<(), A::Error> {
        let parent = self.parser.name.len();
        if parent > 0 {
            self.refuse_nesting(false)?;
        }
        while let Some(ObjectKey(key)) = map.next_key()? {
            if parent > 0 {
                self.parser.name.push('.');
            }
            self.parser.name.push_str(&key);
            if self.parser.name.len() > MAX_NAME {
                map.next_value::<IgnoredAny>()?;
            } else {
                map.next_value_seed(&mut *self)?;
            }
            self.parser.name.truncate(parent);
        }
        Ok(())
    }

    /// Caddy gives each header as a list of its lines.
    fn visit_seq<A: SeqAccess<'line>>(self, mut list: A) -> Result<(), A::Error> {
        self.refuse_nesting(true)?;
        if let Meaning::LoggedHeader(_) = self.meaning() {
            while list.next_element_seed(&mut *self)?.is_some() {}
        } else {
            while list.next_element::<IgnoredAny>()?.is_some() {}
        }
        Ok(())
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'line str) -> Result<(), E> {
        self.take(Scalar::Text(text.into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.take(Scalar::Text(text.to_owned().into()))
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<(), E> {
        self.visit_borrowed_str(if truth { "true" } else { "false" })
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.take(Scalar::Whole(number.into()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.take(Scalar::Whole(number.into()))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        let names_a_counter = matches!(self.meaning(), Meaning::Attribute(_) | Meaning::Role { role: Role::User, .. });
        if names_a_counter && number.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64 {
            return Err(self.field_error("is too large to read exactly: quote it"));
        }
        self.take(Scalar::Real(number))
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }
}

/// A key of an object, borrowed from the line unless it has escapes.
#[derive(serde::Deserialize)]
#[serde(transparent)]
struct ObjectKey<'a>(#[serde(borrow)] Cow<'a, str>);
