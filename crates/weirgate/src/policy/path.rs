//! Path patterns, and every path that a backend might take a request's spelling for.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

const MAX_SEGMENTS: usize = 64;
/// A mount with a wildcard is as deep as a client makes it, and each level costs a copy of the path.
const MAX_MOUNT_DEPTH: u64 = 8;

/// A byte that backends read in different ways, and one that they do at the start of a segment.
const ODD: u8 = 1;
const DOT: u8 = 2;

/// Looking a byte up is faster than comparing it with each of these.
const BYTE_KINDS: [u8; 256] = {
    let mut kinds = [0; 256];
    (kinds[b'%' as usize], kinds[b';' as usize], kinds[b'\\' as usize]) = (ODD, ODD, ODD);
    (kinds[b'?' as usize], kinds[b'#' as usize], kinds[b'.' as usize]) = (ODD, ODD, DOT);
    kinds
};

/// The segments of a path. Empty ones do not count, so repeated and trailing slashes make no difference.
#[inline]
pub(super) fn segments(path: &str) -> impl Iterator<Item = &str> {
    let mut rest = path;
    // Segments are a few bytes long, where a plain scan beats `split`.
    std::iter::from_fn(move || {
        rest = &rest[rest.bytes().position(|byte| byte != b'/')?..];
        let (segment, after) = rest.split_at(rest.bytes().position(|byte| byte == b'/').unwrap_or(rest.len()));
        rest = after;
        Some(segment)
    })
}

/// The path of a request target, which may have a query or be a whole URL.
fn without_host_or_query(target: &str) -> &str {
    let target = &target[..memchr::memchr2(b'?', b'#', target.as_bytes()).unwrap_or(target.len())];
    match (!target.starts_with('/')).then(|| target.split_once("://")).flatten() {
        Some((_, rest)) => &rest[rest.find(['/', '\\']).unwrap_or(rest.len())..],
        None => target,
    }
}

/// A path or a segment without the format that ends it, such as `.json`, if it has one.
#[inline]
pub(super) fn without_suffix(path: &str) -> Option<&str> {
    let (stem, suffix) = path.trim_end_matches('/').rsplit_once('.')?;
    (!suffix.is_empty() && !suffix.contains('/') && !stem.is_empty() && !stem.ends_with('/')).then_some(stem)
}

fn without_segments(path: &str, count: u64) -> String {
    let rest = (0..count).fold(path, |rest, _| rest.trim_start_matches('/').trim_start_matches(|c| c != '/'));
    if rest.is_empty() { "/" } else { rest }.to_owned()
}

/// A request's path.
pub(crate) struct RequestPath<'a> {
    raw: Cow<'a, str>,
    /// How backends may read it, the most resolved first. Empty if they all read it as it stands.
    readings: Vec<String>,
    /// The path as the routers that it has passed see it: without one segment of their mount, without two, and so on.
    below_mount: Vec<RequestPath<'static>>,
}

impl<'a> RequestPath<'a> {
    /// A pattern may leave out up to `mount_depth` leading segments.
    #[inline]
    pub(super) fn new(target: Cow<'a, str>, mount_depth: Option<u64>) -> Self {
        let kinds = target.bytes().fold(0, |kinds, byte| kinds | BYTE_KINDS[usize::from(byte)]);
        let is_odd = !target.starts_with('/') || kinds & ODD != 0 || (kinds & DOT != 0 && target.contains("/."));
        if is_odd || mount_depth.is_some() {
            return Self::with_readings(target, is_odd, mount_depth.unwrap_or(0));
        }
        Self { raw: target, readings: Vec::new(), below_mount: Vec::new() }
    }

    #[inline(never)]
    fn with_readings(target: Cow<'a, str>, is_odd: bool, mount_depth: u64) -> Self {
        let raw = if is_odd { without_host_or_query(&target).to_owned().into() } else { target };
        let readings = if is_odd { readings_of(&raw) } else { Vec::new() };
        let below = |dropped| RequestPath {
            raw: without_segments(&raw, dropped).into(),
            readings: readings.iter().map(|reading| without_segments(reading, dropped)).collect(),
            below_mount: Vec::new(),
        };
        Self { below_mount: (1..=mount_depth.min(MAX_MOUNT_DEPTH)).map(below).collect(), raw, readings }
    }

    /// Its readings, and then those below its mount.
    #[inline]
    pub(super) fn all_readings(&self) -> impl Iterator<Item = &str> {
        self.readings().chain(self.below_mount.iter().flat_map(RequestPath::readings))
    }

    #[inline]
    pub(super) fn readings(&self) -> impl Iterator<Item = &str> {
        self.readings.is_empty().then_some(&*self.raw).into_iter().chain(self.readings.iter().map(String::as_str))
    }

    /// One text for all spellings, so that respelling a path earns no new counter. A suffix is dropped if one of
    /// the rule's `patterns` fits only without it.
    pub(super) fn canonical(&self, patterns: &[Pattern]) -> Cow<'_, str> {
        let path = self.readings().next().unwrap_or_default();
        let is_format = |_: &&str| {
            patterns.iter().any(|pattern| pattern.covers_without_suffix(path))
                && !patterns.iter().any(|pattern| pattern.covers(path))
        };
        let path = without_suffix(path).filter(is_format).unwrap_or(path);
        if path.is_empty() || path.ends_with('/') || path.contains("//") || path.contains(char::is_uppercase) {
            format!("/{}", segments(path).collect::<Vec<_>>().join("/")).to_ascii_lowercase().into()
        } else {
            path.into()
        }
    }
}

/// Backends differ on three things: whether `;params` are dropped, `%2F` and `\` separate, and `..` is resolved.
fn readings_of(raw: &str) -> Vec<String> {
    let mut readings = Vec::new();
    for drop_params in [true, false].into_iter().take(1 + usize::from(raw.contains(';'))) {
        let (mut separated, mut joined) = (String::new(), String::new());
        for segment in segments(raw) {
            let segment = segment.split_once(';').filter(|_| drop_params).map_or(segment, |(name, _)| name);
            let decoded = percent_decode_str(segment).decode_utf8_lossy();
            separated.extend(["/", &decoded.replace('\\', "/")]);
            joined.extend(["/", &decoded.replace('/', "%2F")]);
        }
        for reading in [resolve_dots(&separated), separated, resolve_dots(&joined), joined] {
            if !readings.contains(&reading) {
                readings.push(reading);
            }
        }
    }
    readings
}

fn resolve_dots(path: &str) -> String {
    let mut resolved = String::with_capacity(path.len());
    for segment in segments(path) {
        match segment {
            "." => {}
            ".." => resolved.truncate(resolved.rfind('/').unwrap_or(0)),
            _ => resolved.extend(["/", segment]),
        }
    }
    resolved
}

#[derive(Clone, Debug)]
pub(super) enum Segment {
    Literal(Box<str>),
    Capture(Box<str>),
}

/// A path with `{name}` for a segment, and perhaps a final `/**`.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub(super) segments: Vec<Segment>,
    /// Whether it also covers everything below.
    pub open: bool,
    trailing_slash: bool,
    /// The path as written, if it has no captures. Most requests spell it so, and need only be compared with it.
    spelling: Option<Box<str>>,
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let problem = |cause: &str| format!("the path {text:?} {cause}");
        if !text.starts_with('/') {
            return Err(problem("must start with /"));
        }
        if text.contains(['?', '#']) {
            return Err(problem("has a query or fragment: match a parameter with `query.NAME`"));
        }
        if segments(text).count() > MAX_SEGMENTS {
            return Err(format!("a path has at most {MAX_SEGMENTS} segments"));
        }
        let (stem, open) = text.strip_suffix("/**").map_or((text, false), |stem| (stem, true));
        let segment = |segment: &str| match segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(name) if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) => {
                Ok(Segment::Capture(name.into()))
            }
            _ if segment.contains(['*', '{', '}', '<']) || segment.starts_with(':') => Err(problem(
                "has a wildcard of another kind: write {name} for one whole segment, or a final /** for all below",
            )),
            _ if segment.contains([';', '\\']) || segment == "." || segment == ".." => {
                Err(problem("has ;, \\ or a dot segment: write the path that it resolves to"))
            }
            _ => Ok(Segment::Literal(percent_decode_str(segment).decode_utf8_lossy().replace('/', "%2F").into())),
        };
        let segments = segments(stem).map(segment).collect::<Result<_, _>>()?;
        Ok(Self {
            segments,
            open,
            trailing_slash: text.ends_with('/'),
            spelling: (!stem.contains('{')).then(|| stem.into()),
        })
    }

    #[inline]
    fn fits(&self, path: &str, same: impl Fn(&str, &str) -> bool) -> bool {
        let mut given = segments(path);
        let fits = |wanted: &Segment| match (wanted, given.next()) {
            (Segment::Literal(literal), Some(segment)) => same(literal, segment),
            (_, segment) => segment.is_some(),
        };
        self.segments.iter().all(fits) && (self.open || given.next().is_none())
    }

    #[inline]
    fn covers(&self, reading: &str) -> bool {
        self.fits(reading, |literal, segment| literal == segment || literal.eq_ignore_ascii_case(segment))
    }

    /// Whether some backend would route the request here.
    #[inline]
    pub(super) fn may_match(&self, path: &RequestPath<'_>) -> bool {
        self.may_match_whole(path)
            || path.below_mount.iter().any(|below| self.may_match_whole(below))
            || path.all_readings().any(|reading| self.covers_without_suffix(reading))
    }

    /// Rails and Django REST framework route `/sessions.json` to `/sessions`.
    fn covers_without_suffix(&self, reading: &str) -> bool {
        matches!(self.segments.last(), Some(Segment::Literal(_)))
            && without_suffix(reading)
                .is_some_and(|stem| segments(stem).count() == self.segments.len() && self.covers(stem))
    }

    #[inline]
    fn may_match_whole(&self, path: &RequestPath<'_>) -> bool {
        match &path.readings[..] {
            [] => self.spelling.as_deref() == Some(&path.raw) || self.covers(&path.raw),
            readings => readings.iter().any(|reading| self.covers(reading)),
        }
    }

    /// Whether every backend would.
    pub(super) fn must_match(&self, path: &RequestPath<'_>) -> bool {
        self.must_match_whole(path) || path.below_mount.iter().any(|below| self.must_match_whole(below))
    }

    fn must_match_whole(&self, path: &RequestPath<'_>) -> bool {
        let as_written = |literal: &str, segment: &str| {
            let needs_encoding = literal.bytes().any(|byte| !byte.is_ascii_graphic());
            literal == segment || (needs_encoding && percent_decode_str(segment).eq(literal.bytes()))
        };
        (self.open || path.raw.ends_with('/') == self.trailing_slash)
            && !path.raw.contains("//")
            && self.fits(&path.raw, as_written)
            && path.readings().all(|reading| self.covers(reading))
    }

    pub(super) fn position_of(&self, capture: &str) -> Option<usize> {
        self.segments.iter().position(|segment| matches!(segment, Segment::Capture(name) if **name == *capture))
    }

    /// The decoded segment that `{name}` stands for. It keeps its letter case, as identifiers do.
    pub(super) fn capture<'a>(&self, name: &str, path: &'a RequestPath<'_>) -> Option<&'a str> {
        let position = self.position_of(name)?;
        segments(path.all_readings().find(|reading| self.covers(reading) || self.covers_without_suffix(reading))?)
            .nth(position)
    }
}
