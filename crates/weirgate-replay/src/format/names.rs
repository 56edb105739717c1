//! What the fields of a JSON line mean: a trace's own names, and those that servers and log shippers use.

use crate::entry::Wanted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// When the request arrived.
    Start,
    /// When the line was written: on arrival in a trace, at the end of the request in a log.
    Time,
    Ip,
    Peer,
    Method,
    Target,
    Query,
    RequestLine,
    Host,
    User,
    BasicUser,
    Status,
    Success,
    Seconds,
    Milliseconds,
    Nanoseconds,
    RequestBytes,
    ResponseBytes,
    Load,
    Logger,
}

pub const ROLES: usize = Role::Logger as usize + 1;

/// The names of each role, best first, in lower case and with dots for nesting.
#[rustfmt::skip]
const NAMES: [(Role, &[&str]); ROLES] = [
    (Role::Start, &["start_time", "startutc", "edgestarttimestamp"]),
    (Role::Time, &["msec", "time", "timestamp", "@timestamp", "ts", "time_iso8601", "time_local"]),
    (Role::Ip, &["ip", "client_ip", "request.client_ip", "clientip", "client.ip", "client.address"]),
    (Role::Peer, &[
        "remote_addr", "remote_ip", "request.remote_ip", "request.remote_addr", "downstream_remote_address",
        "clienthost", "source.ip", "source_ip", "httprequest.remoteip", "req.remoteaddress",
    ]),
    (Role::Method, &[
        "method", "request_method", "request.method", "requestmethod", "http_method", "httpmethod", "req.method",
        "http.request.method", "httprequest.requestmethod", "clientrequestmethod",
    ]),
    (Role::Target, &[
        "path", "request_uri", "uri", "url", "request.uri", "request.path", "requestpath", "req.url", "url.original",
        "url.path", "httprequest.requesturl", "clientrequesturi",
    ]),
    (Role::Query, &["args", "query_string", "url.query"]),
    (Role::RequestLine, &["request"]),
    (Role::Host, &[
        "http_host", "request.host", "requesthost", "authority", "url.domain", "clientrequesthost", "host",
    ]),
    (Role::User, &["user", "user_id", "user.id", "user.name"]),
    (Role::BasicUser, &["remote_user", "clientusername"]),
    (Role::Status, &[
        "settle.status", "status_code", "statuscode", "response_code", "downstreamstatus", "res.statuscode",
        "http.response.status_code", "httprequest.status", "edgeresponsestatus", "status",
    ]),
    (Role::Success, &["settle.success", "success"]),
    (Role::Seconds, &["duration", "request_time", "httprequest.latency"]),
    (Role::Milliseconds, &["duration_ms", "responsetime"]),
    (Role::Nanoseconds, &["event.duration"]),
    (Role::RequestBytes, &[
        "request_bytes", "bytes_read", "request_length", "bytes_received", "requestcontentsize",
        "http.request.body.bytes", "httprequest.requestsize", "clientrequestbytes",
    ]),
    (Role::ResponseBytes, &[
        "response_bytes", "body_bytes_sent", "bytes_sent", "size", "downstreamcontentsize",
        "http.response.body.bytes", "httprequest.responsesize", "edgeresponsebytes",
    ]),
    (Role::Load, &["load"]),
    (Role::Logger, &["logger", "level", "msg", "message"]),
];

/// Where servers put the request's headers.
const HEADER_PREFIXES: [&str; 6] = ["header.", "headers.", "request.headers.", "req.headers.", "http_", "request_"];

#[derive(Clone, Copy, Debug)]
pub enum Meaning {
    Nothing,
    /// An attribute under the policy's own name for it.
    Attribute(usize),
    /// A header as a server logs it, where `-` stands for none.
    LoggedHeader(usize),
    TrueCost(usize),
    /// Of several fields with one role, the lowest rank counts.
    Role {
        role: Role,
        rank: usize,
        name: &'static str,
    },
}

pub fn meaning(field: &str, wanted: &Wanted) -> Meaning {
    let has_role = matches!(field, "time" | "ip" | "method" | "path" | "host" | "user");
    if let Some(position) = wanted.position(field).filter(|_| !has_role && !field.ends_with("_bytes")) {
        return Meaning::Attribute(position);
    }
    let lower = field.to_ascii_lowercase();
    for (role, names) in NAMES {
        if let Some(rank) = names.iter().position(|name| *name == lower) {
            return Meaning::Role { role, rank, name: names[rank] };
        }
    }
    if let Some(position) = wanted.position(field).or_else(|| wanted.position(&lower)) {
        return Meaning::Attribute(position);
    }
    if let Some(cost) = lower.starts_with("settle.").then(|| &field["settle.".len()..]) {
        return wanted.position(cost).map_or(Meaning::Nothing, Meaning::TrueCost);
    }
    let header = match lower.as_str() {
        "user_agent" | "user_agent.original" | "httprequest.useragent" => Some("user-agent"),
        "referer" | "x_forwarded_for" => Some(lower.as_str()),
        _ => HEADER_PREFIXES.iter().find_map(|prefix| lower.strip_prefix(prefix)),
    };
    header
        .and_then(|name| wanted.position(&format!("header.{}", name.replace('_', "-"))))
        .map_or(Meaning::Nothing, Meaning::LoggedHeader)
}
