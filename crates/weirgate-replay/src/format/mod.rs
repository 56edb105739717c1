//! Reads one line of any known format. The format is detected for each line, so a stream may mix formats.

mod json;
mod names;
#[cfg(test)]
mod tests;
mod text;
pub mod time;

use self::json::JsonParser;
use self::text::TextParser;
use super::entry::{Completion, Entry, Field, SkipReason, ValuesBuilder, Wanted};

const NOT_UTF8: &str = "this is not UTF-8 text";

pub struct LineParser<'a> {
    fields: FieldWriter<'a>,
    json: JsonParser,
    text: TextParser,
}

impl<'a> LineParser<'a> {
    pub fn new(wanted: &'a Wanted) -> Self {
        let fields = FieldWriter { wanted, values: ValuesBuilder::default() };
        Self { fields, json: JsonParser::default(), text: TextParser::new(wanted) }
    }

    /// Gives nothing for a blank line.
    pub fn parse(&mut self, line: &[u8]) -> Result<Option<Entry>, SkipReason> {
        let line = weirgate::without_bom(line).trim_ascii();
        if line.is_empty() {
            return Ok(None);
        }
        let entry = match str::from_utf8(line) {
            Ok(line) => self.parse_text(line),
            // Clients send stray bytes in headers. That is an error only in a value that the policy reads, where
            // replacing them could make two keys into one.
            Err(_) => self.parse_text(&String::from_utf8_lossy(line)).and_then(|entry| {
                let is_damaged = entry.values.iter().any(|(_, value)| value.contains(char::REPLACEMENT_CHARACTER));
                if is_damaged { Err(NOT_UTF8.into()) } else { Ok(entry) }
            }),
        };
        entry.map(Some).map_err(|cause| if line.contains(&0) { NOT_UTF8.into() } else { cause })
    }

    fn parse_text(&mut self, line: &str) -> Result<Entry, SkipReason> {
        self.fields.values.clear();
        let entry = if line.starts_with('{') {
            self.json.parse(line.strip_suffix(',').unwrap_or(line), &mut self.fields)?
        } else if line.strip_prefix('[').is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('{')) {
            return Err("this is a JSON array: write one object a line, as `jq -c '.[]'` does".into());
        } else {
            self.text.parse(line, &mut self.fields)?
        };
        Ok(Entry { values: self.fields.values.finish()?, ..entry })
    }
}

/// Collects the values of the line being read, and drops those that no policy reads.
struct FieldWriter<'a> {
    wanted: &'a Wanted,
    values: ValuesBuilder,
}

impl FieldWriter<'_> {
    fn attribute(&mut self, position: Option<usize>, value: &str) {
        if let Some(position) = position {
            self.values.push(Field::Attribute(position), value);
        }
    }

    /// An attribute that a server writes as `-` when it has none. Caddy writes `REDACTED` for every credential.
    fn logged(&mut self, position: Option<usize>, value: &str) {
        self.attribute(position.filter(|_| !matches!(value, "" | "-" | "REDACTED")), value);
    }

    fn method(&mut self, method: &str) {
        if self.wanted.method || method == "OPTIONS" {
            self.values.push(Field::Method, method);
        }
    }

    /// A path with its query, or a whole URL.
    fn target(&mut self, mut target: &str) {
        if let Some(url) = target.strip_prefix("http://").or_else(|| target.strip_prefix("https://")) {
            let authority;
            (authority, target) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
            self.attribute(self.wanted.host, authority.rsplit('@').next().unwrap_or_default());
        }
        if self.wanted.query {
            self.values.push(Field::Target, target);
        } else if self.wanted.path {
            self.values
                .push(Field::Target, &target[..target.bytes().position(|byte| byte == b'?').unwrap_or(target.len())]);
        }
    }
}

/// Servers write 0 or `-` when the client left before an answer.
fn status_of(text: &str) -> Option<Completion> {
    match text.parse() {
        Ok(status @ 100..=999) => Some(Completion::Status(status)),
        Ok(0) => Some(Completion::Ended),
        _ => (text == "-").then_some(Completion::Ended),
    }
}

/// A share from 0 to 1, written as `0.85` or `85%`.
pub fn share_of(text: &str) -> Option<f64> {
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    Some(number.trim().parse::<f64>().ok()? / whole).filter(|share| (0.0..=1.0).contains(share))
}
