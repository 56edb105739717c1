//! What a proxy takes out of a message's head, and what it puts in.

use http::header::{
    CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, EXPECT, Entry, FORWARDED, HOST, TE, TRANSFER_ENCODING, UPGRADE,
    VIA,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version};
use smallvec::SmallVec;

use crate::net::listen::Client;
use crate::net::problem::Problem;

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// How a request goes upstream.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain { takes_trailers: bool },
    WebSocket,
    Grpc,
}

/// Rewrites a request's head to what the upstream will get, so that the limiter judges that same request: one `Host`, a
/// target that is only a path and query, and no hop-by-hop headers.
pub fn normalize(head: &mut Parts, has_body: bool) -> Result<Kind, Problem> {
    if head.method == Method::CONNECT {
        return Err(Problem::new(StatusCode::NOT_IMPLEMENTED, "this is a reverse proxy, and does not take CONNECT"));
    }
    let host = take_host(head)?;
    let headers = &mut head.headers;
    if has_body && tokens(headers, TRANSFER_ENCODING).any(|coding| !coding.eq_ignore_ascii_case(b"chunked")) {
        return Err(Problem::new(StatusCode::NOT_IMPLEMENTED, "the only transfer coding taken is chunked"));
    }
    let kind = if head.version == Version::HTTP_2 && headers.get(CONTENT_TYPE).is_some_and(is_native_grpc) {
        Kind::Grpc
    } else if head.version == Version::HTTP_11 && head.method == Method::GET && !has_body && is_websocket(headers) {
        // No other upgrade is passed on: h2c, for one, would carry requests that the limiter never sees.
        Kind::WebSocket
    } else {
        Kind::Plain { takes_trailers: has_token(headers, TE, "trailers") }
    };
    remove_hop_by_hop(headers);
    if let Some(host) = host {
        headers.insert(HOST, host);
    }
    if head.version == Version::HTTP_2 {
        join(headers, COOKIE, b"; ", None);
    }
    Ok(kind)
}

fn take_host(head: &mut Parts) -> Result<Option<HeaderValue>, Problem> {
    let mut fields = head.headers.get_all(HOST).iter();
    let field = fields.next();
    if fields.next().is_some() || (field.is_none() && head.version == Version::HTTP_11) {
        return Err(Problem::bad_request("a request needs exactly one Host header"));
    }
    let Some(authority) = head.uri.authority() else { return Ok(field.cloned()) };
    let host = HeaderValue::from_str(authority.as_str()).ok().filter(|host| !host.as_bytes().contains(&b'@'));
    let target = head.uri.path_and_query().and_then(|target| target.to_string().parse::<Uri>().ok());
    let (Some(host), Some(target)) = (host, target) else {
        return Err(Problem::bad_request("the request's target must be a path, or a URL without credentials"));
    };
    head.uri = target;
    Ok(Some(host))
}

/// Not gRPC-Web, which needs no HTTP/2.
fn is_native_grpc(content_type: &HeaderValue) -> bool {
    matches!(content_type.as_bytes().strip_prefix(b"application/grpc"), Some([] | [b'+' | b';', ..]))
}

pub fn is_websocket(headers: &HeaderMap) -> bool {
    has_token(headers, UPGRADE, "websocket") && has_token(headers, CONNECTION, "upgrade")
}

fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    headers.get_all(name).iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

fn has_token(headers: &HeaderMap, name: HeaderName, token: &str) -> bool {
    tokens(headers, name).any(|found| found.eq_ignore_ascii_case(token.as_bytes()))
}

fn remove_where(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    let names: SmallVec<[HeaderName; 4]> = headers.keys().filter(|name| unwanted(name)).cloned().collect();
    for name in &names {
        headers.remove(name);
    }
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(name.as_str(), "connection" | "keep-alive" | "proxy-connection" | "te" | "transfer-encoding" | "upgrade")
}

/// Most messages have one such header or none, so one pass over the names costs less than a lookup of each.
pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let mut unwanted = SmallVec::<[HeaderName; 4]>::new();
    for name in headers.keys().filter(|name| is_hop_by_hop(name)) {
        unwanted.push(name.clone());
        if name == TRANSFER_ENCODING {
            unwanted.push(CONTENT_LENGTH);
        } else if name == CONNECTION {
            let named = tokens(headers, CONNECTION).filter(|token| !token.eq_ignore_ascii_case(b"keep-alive"));
            unwanted.extend(named.filter_map(|token| HeaderName::from_bytes(token).ok()));
        }
    }
    for name in &unwanted {
        headers.remove(name);
    }
}

pub fn add_upgrade(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

/// Sets the hop-by-hop headers for the connection to the upstream.
pub fn add_hop_by_hop(headers: &mut HeaderMap, kind: Kind, has_body: bool) {
    if has_body {
        // The proxy itself tells the client to continue, when it first reads the body.
        headers.remove(EXPECT);
    }
    match kind {
        Kind::WebSocket => add_upgrade(headers),
        Kind::Grpc => drop(headers.insert(TE, HeaderValue::from_static("trailers"))),
        Kind::Plain { takes_trailers } => {
            if takes_trailers {
                headers.insert(TE, HeaderValue::from_static("trailers"));
                headers.insert(CONNECTION, HeaderValue::from_static("te"));
            }
            // Without this header, hyper drops a GET's body of unknown length.
            if has_body && !headers.contains_key(CONTENT_LENGTH) {
                headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
        }
    }
}

/// Tells the upstream who is asking. What the peer says about that is kept only if it is a trusted proxy.
pub fn add_forwarding(head: &mut Parts, client: &Client, trusted: bool) {
    let headers = &mut head.headers;
    if !trusted {
        remove_where(headers, |name| name == FORWARDED || is_forwarding(name.as_str()));
    }
    join(headers, X_FORWARDED_FOR, b", ", client.address());
    let scheme = match client.is_secure() {
        true => const { HeaderValue::from_static("https") },
        false => const { HeaderValue::from_static("http") },
    };
    headers.entry(X_FORWARDED_PROTO).or_insert(scheme);
    if let Some(host) = headers.get(HOST).cloned() {
        headers.entry(X_FORWARDED_HOST).or_insert(host);
    }
    let via = match head.version {
        Version::HTTP_2 => const { HeaderValue::from_static("2 weirgate") },
        Version::HTTP_10 => const { HeaderValue::from_static("1.0 weirgate") },
        _ => const { HeaderValue::from_static("1.1 weirgate") },
    };
    headers.append(VIA, via);
}

/// Whether a header says who the client is. Underscores count, because CGI-style servers read them as hyphens.
fn is_forwarding(name: &str) -> bool {
    let Some(rest) = name.strip_prefix("x-").or_else(|| name.strip_prefix("x_")) else { return false };
    rest.starts_with("forwarded") || rest == "real-ip" || rest == "real_ip"
}

/// Joins a header's repeated lines, and then `last`, into one line, because some servers read only one.
fn join(headers: &mut HeaderMap, name: HeaderName, separator: &[u8], last: Option<&HeaderValue>) {
    match (headers.entry(name), last) {
        (Entry::Occupied(mut field), _) => {
            let lines: Vec<_> = field.iter().chain(last).map(HeaderValue::as_bytes).collect();
            if let Ok(joined) = HeaderValue::try_from(lines.join(separator)) {
                field.insert(joined);
            }
        }
        (Entry::Vacant(field), Some(last)) => drop(field.insert(last.clone())),
        (Entry::Vacant(_), None) => {}
    }
}
