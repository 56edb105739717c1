//! The attributes that come from the head of an HTTP request.

use std::borrow::Cow;

use cookie::Cookie;
use http::{HeaderMap, Uri};

use super::peer::Peer;

/// The header lines of a request, in whatever form a server keeps them. Repeated lines should stay apart.
pub trait Headers: Sync {
    /// Visits the name and value of every line, in order.
    fn each<'s>(&'s self, visit: &mut dyn FnMut(&'s str, &'s [u8]));

    /// Visits the value of every line with this name in any letter case, in order.
    fn named<'s>(&'s self, name: &str, visit: &mut dyn FnMut(&'s [u8])) {
        self.each(&mut |known, value| {
            if known.eq_ignore_ascii_case(name) {
                visit(value);
            }
        });
    }
}

impl Headers for HeaderMap {
    fn each<'s>(&'s self, visit: &mut dyn FnMut(&'s str, &'s [u8])) {
        self.iter().for_each(|(name, value)| visit(name.as_str(), value.as_bytes()));
    }

    fn named<'s>(&'s self, name: &str, visit: &mut dyn FnMut(&'s [u8])) {
        self.get_all(name).iter().for_each(|value| visit(value.as_bytes()));
    }
}

impl<N: AsRef<str> + Sync, V: AsRef<[u8]> + Sync> Headers for Vec<(N, V)> {
    fn each<'s>(&'s self, visit: &mut dyn FnMut(&'s str, &'s [u8])) {
        self.iter().for_each(|(name, value)| visit(name.as_ref(), value.as_ref()));
    }
}

impl<N: AsRef<str> + Sync, V: AsRef<[u8]> + Sync, const LINES: usize> Headers for [(N, V); LINES] {
    fn each<'s>(&'s self, visit: &mut dyn FnMut(&'s str, &'s [u8])) {
        self.iter().for_each(|(name, value)| visit(name.as_ref(), value.as_ref()));
    }
}

#[derive(Clone, Copy)]
pub(super) struct Head<'a> {
    pub(super) method: &'a str,
    /// Empty unless the target names the host, as it does in HTTP/2. It then wins over the `Host` header.
    authority: &'a str,
    path: &'a str,
    query: &'a str,
    headers: &'a dyn Headers,
    pub(super) peer: Peer,
}

impl<'a> Head<'a> {
    #[inline]
    pub(super) fn from_uri(method: &'a str, uri: &'a Uri, headers: &'a HeaderMap, peer: Peer) -> Self {
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        Self { method, authority, path: uri.path(), query: uri.query().unwrap_or(""), headers, peer }
    }

    /// Splits any target, even one that `Uri` would refuse: another server has accepted it, so it must be limited.
    pub(super) fn from_target(method: &'a str, target: &'a str, headers: &'a dyn Headers, peer: Peer) -> Self {
        let target = target.split_once('#').map_or(target, |(target, _)| target);
        let (location, query) = target.split_once('?').unwrap_or((target, ""));
        let absolute = if location.starts_with('/') { None } else { location.split_once("://") };
        let (authority, path) = match absolute {
            Some((_, rest)) => rest.find(['/', '\\']).map_or((rest, "/"), |slash| rest.split_at(slash)),
            None => ("", location),
        };
        Self { method, authority, path, query, headers, peer }
    }

    /// The attribute's value, unless it has none or several that differ.
    pub(super) fn only(&self, name: &str) -> Option<Cow<'a, str>> {
        let (mut first, mut agreed) = (None, true);
        self.each(name, &mut |value| match &first {
            Some(first) => agreed &= *first == value,
            None => first = Some(value),
        });
        first.filter(|_| agreed)
    }

    pub(super) fn each(&self, name: &str, visit: &mut dyn FnMut(Cow<'a, str>)) {
        match name {
            "method" => visit(self.method.into()),
            "path" => visit(self.path.into()),
            "host" if self.authority.is_empty() => self.each_line("host", |host| visit(canonical_host(host))),
            "host" => visit(canonical_host(self.authority.into())),
            _ => {
                if let Some(name) = name.strip_prefix("header.") {
                    self.each_header(name, visit);
                } else if let Some(name) = name.strip_prefix("query.") {
                    let pairs = form_urlencoded::parse(self.query.as_bytes());
                    pairs.filter(|(known, _)| known == name).for_each(|(_, value)| visit(value));
                } else if let Some(name) = name.strip_prefix("cookie.") {
                    self.each_line("cookie", |line| each_cookie(line, name, visit));
                }
            }
        }
    }

    fn each_header(&self, name: &str, visit: &mut dyn FnMut(Cow<'a, str>)) {
        if name.eq_ignore_ascii_case("authorization") {
            self.each_line(name, |line| visit(canonical_authorization(line)));
        } else {
            self.each_line(name, visit);
        }
    }

    fn each_line(&self, name: &str, mut visit: impl FnMut(Cow<'a, str>)) {
        self.headers.named(name, &mut |line| visit(String::from_utf8_lossy(line.trim_ascii())));
    }
}

/// Quotes and percent-escapes are removed, as backends remove them.
fn each_cookie<'a>(line: Cow<'a, str>, name: &str, visit: &mut dyn FnMut(Cow<'a, str>)) {
    for cookie in Cookie::split_parse(line).flatten().filter(|cookie| cookie.name() == name) {
        visit(percent_encoding::percent_decode_str(cookie.value_trimmed()).decode_utf8_lossy().into_owned().into());
    }
}

/// A host name in lower case, without user, port or trailing dot.
pub fn canonical_host(authority: Cow<'_, str>) -> Cow<'_, str> {
    let host = authority.rsplit_once('@').map_or(&*authority, |(_, host)| host).trim();
    let host = match host.rsplit_once(':') {
        Some((name, _)) if name.ends_with(']') || !name.contains(':') => name,
        _ => host,
    };
    let host = host.trim_end_matches('.');
    if host.len() == authority.len() && !host.bytes().any(|byte| byte.is_ascii_uppercase()) {
        return authority;
    }
    host.to_ascii_lowercase().into()
}

/// Backends ignore the case of the scheme and the spaces after it, so neither may make a new counter.
pub(super) fn canonical_authorization(line: Cow<'_, str>) -> Cow<'_, str> {
    let Some((scheme, rest)) = line.trim().split_once([' ', '\t']) else { return line };
    let credential = rest.trim_start();
    match ["Bearer ", "Basic ", "Token "].iter().find(|known| known.trim_end().eq_ignore_ascii_case(scheme)) {
        Some(known) if line.strip_prefix(known).map(str::len) != Some(credential.len()) => {
            format!("{known}{credential}").into()
        }
        _ => line,
    }
}

pub(super) struct OwnedHead {
    texts: [String; 4],
    headers: Vec<(String, Vec<u8>)>,
    peer: Peer,
}

impl OwnedHead {
    pub(super) fn borrowed(&self) -> Head<'_> {
        let [method, authority, path, query] = &self.texts;
        Head { method, authority, path, query, headers: &self.headers, peer: self.peer }
    }
}

impl From<Head<'_>> for OwnedHead {
    fn from(head: Head<'_>) -> Self {
        let mut headers = Vec::new();
        head.headers.each(&mut |name, value| headers.push((name.to_owned(), value.to_owned())));
        let texts = [head.method, head.authority, head.path, head.query].map(str::to_owned);
        Self { texts, headers, peer: head.peer }
    }
}
