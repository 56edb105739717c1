//! Access logs in columns: the common and combined formats, and those of AWS load balancers.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memrchr};
use weirgate::{Micros, SECOND};

use super::time::{self, RecentTime};
use super::{FieldWriter, status_of};
use crate::entry::{Completion, Entry, EntryKind, Field, SkipReason, Wanted};

const UNKNOWN_FORMAT: &str = "this is not JSON, nor a line of a common, combined or AWS load balancer log";
const BAD_STATUS: &str = "the status is not a number from 100 to 999";
const BAD_REQUEST: &str = "the quoted request is cut short";

pub struct TextParser {
    recent: RecentTime,
    /// The headers that follow the size: the combined format's two, and the one that nginx's packages add.
    trailing_headers: [Option<usize>; 3],
}

impl TextParser {
    pub fn new(wanted: &Wanted) -> Self {
        let headers = ["header.referer", "header.user-agent", "header.x-forwarded-for"];
        Self { recent: RecentTime::default(), trailing_headers: headers.map(|name| wanted.position(name)) }
    }

    pub fn parse(&mut self, line: &str, fields: &mut FieldWriter) -> Result<Entry, SkipReason> {
        let mut columns = Columns(line);
        let first = columns.word();
        match first {
            "http" | "https" | "h2" | "grpcs" | "ws" | "wss" => self.load_balancer(columns.word(), columns, fields),
            // A classic load balancer writes the same columns without the first.
            _ if first.ends_with('Z') && first.get(4..5) == Some("-") => self.load_balancer(first, columns, fields),
            _ => self.common(first, columns.0, fields),
        }
    }

    fn common(&mut self, first: &str, rest: &str, fields: &mut FieldWriter) -> Result<Entry, SkipReason> {
        let (who, stamp, mut columns) = split_at_time(rest).ok_or(UNKNOWN_FORMAT)?;
        let time = self.recent.read(stamp).ok_or("the time is not like [10/Oct/2026:13:55:36 +0000]")?;
        fields.quoted_request(columns.quoted().ok_or(BAD_REQUEST)?);
        let completion = status_of(columns.word()).ok_or(BAD_STATUS)?;
        fields.attribute(fields.wanted.response_bytes, size(columns.word())?);
        for (header, value) in self.trailing_headers.iter().zip(std::iter::from_fn(|| columns.quoted())) {
            if header.is_some() {
                fields.logged(*header, &unescape(value));
            }
        }

        let mut who = Columns(who);
        let (mut client, second) = (first, who.word());
        // Apache's vhost_combined starts with `host:port`.
        if second != "-" && client.contains(':') && weirgate::parse_address(second).is_some() {
            fields.attribute(fields.wanted.host, client);
            client = second;
            who.word();
        }
        fields.peer(client)?;
        fields.basic_user(&unescape(who.0.trim_ascii()), completion);
        Ok(Entry { time, completion, kind: EntryKind::Log, ..Entry::default() })
    }

    fn load_balancer(
        &mut self,
        stamp: &str,
        mut columns: Columns,
        fields: &mut FieldWriter,
    ) -> Result<Entry, SkipReason> {
        let ended = time::from_text(stamp).ok_or("the time is not like 2026-10-10T13:55:36.123456Z")?;
        let [_balancer, client, _target] = columns.words();
        let stages: [&str; 3] = columns.words();
        let [status, _target_status, received, sent] = columns.words();
        let completion = status_of(status).ok_or(BAD_STATUS)?;
        fields.quoted_request(columns.quoted().ok_or(BAD_REQUEST)?);
        fields.peer(client.rsplit_once(':').ok_or("the client is not an address and a port")?.0)?;
        fields.attribute(fields.wanted.request_bytes, size(received)?);
        fields.attribute(fields.wanted.response_bytes, size(sent)?);
        let [_, user_agent, _] = self.trailing_headers;
        fields.logged(user_agent, &unescape(columns.quoted().unwrap_or_default()));

        // A stage that never happened is -1.
        let duration: Micros = stages.iter().filter_map(|stage| time::duration_from_text(stage, SECOND as f64)).sum();
        Ok(Entry {
            time: ended.saturating_sub(duration),
            duration,
            completion,
            kind: EntryKind::Log,
            ..Entry::default()
        })
    }
}

/// Splits around `[time] "`. The user name before it may hold brackets, but any quote there is escaped.
fn split_at_time(line: &str) -> Option<(&str, &str, Columns<'_>)> {
    let mut from = 0;
    loop {
        let quote = from + memchr(b'"', &line.as_bytes()[from..])?;
        if let Some(head) = line[..quote].trim_ascii_end().strip_suffix(']') {
            let bracket = memrchr(b'[', head.as_bytes())?;
            return Some((&head[..bracket], &head[bracket + 1..], Columns(&line[quote..])));
        }
        from = quote + 1;
    }
}

fn size(word: &str) -> Result<&str, SkipReason> {
    match word {
        "-" => Ok("0"),
        _ if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit()) => Ok(word),
        _ => Err("the size is not a number of bytes".into()),
    }
}

/// Undoes nginx's `\x22` and Apache's `\"`.
fn unescape(text: &str) -> Cow<'_, str> {
    if !text.as_bytes().contains(&b'\\') {
        return text.into();
    }
    let mut plain = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    loop {
        let (byte, after) = match rest {
            [b'\\', b'x', high, low, after @ ..] if let (Some(high), Some(low)) = (digit(high), digit(low)) => {
                ((high * 16 + low) as u8, after)
            }
            [b'\\', byte @ (b'"' | b'\\'), after @ ..] | [byte, after @ ..] => (*byte, after),
            // Invalid UTF-8 stays escaped, so that two different values do not become one key.
            [] => return String::from_utf8(plain).map_or(text.into(), Cow::Owned),
        };
        plain.push(byte);
        rest = after;
    }
}

/// What is left of a line.
struct Columns<'a>(&'a str);

impl<'a> Columns<'a> {
    /// The next word, or nothing at the end of the line.
    fn word(&mut self) -> &'a str {
        let rest = self.0.trim_ascii_start();
        let word;
        (word, self.0) = rest.split_at(rest.bytes().position(|byte| byte <= b' ').unwrap_or(rest.len()));
        word
    }

    fn words<const N: usize>(&mut self) -> [&'a str; N] {
        std::array::from_fn(|_| self.word())
    }

    fn quoted(&mut self) -> Option<&'a str> {
        let rest = self.0.trim_ascii_start().strip_prefix('"')?;
        let mut end = 0;
        loop {
            end += memchr2(b'"', b'\\', rest.as_bytes().get(end..)?)?;
            if rest.as_bytes()[end] == b'"' {
                self.0 = &rest[end + 1..];
                return Some(&rest[..end]);
            }
            end += 2;
        }
    }
}

impl FieldWriter<'_> {
    /// The name sent with Basic authentication. Servers log it even if the password was wrong, so a 401 has no user.
    pub(super) fn basic_user(&mut self, name: &str, completion: Completion) {
        if completion != Completion::Status(401) && name != "\"\"" {
            self.logged(Some(self.wanted.user), name);
        }
    }

    fn quoted_request(&mut self, line: &str) {
        if self.wanted.method || self.wanted.path || self.wanted.query || self.wanted.host.is_some() {
            self.request_line(&unescape(line));
        }
    }

    /// `GET /path HTTP/1.1`. A malformed one gives no method or path, but still counts for its address.
    pub(super) fn request_line(&mut self, line: &str) {
        let mut columns = Columns(line);
        let method = columns.word();
        let rest = columns.0.trim_ascii();
        if !rest.is_empty() {
            self.method(method);
            let version =
                rest.bytes().rposition(|byte| byte == b' ').filter(|space| rest[space + 1..].starts_with("HTTP/"));
            self.target(&rest[..version.unwrap_or(rest.len())]);
        }
    }

    pub(super) fn peer(&mut self, client: &str) -> Result<(), SkipReason> {
        let is_plain =
            |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b':' | b'-' | b'_' | b'[' | b']' | b'%');
        if client.is_empty() || !client.bytes().all(is_plain) {
            return Err("the client is not one address or host name".into());
        }
        self.values.push(Field::Peer, client);
        Ok(())
    }
}
