//! Reads one line of any known format. The format is detected for each line, so a stream may mix formats.
//!
//! `prefix` and `split_lines` undo what collectors have done to a line. `common`, `envoy`, `haproxy` and `load_balancer`
//! read fixed columns. `json`, `logfmt`, `table` and `line_format` find named fields, of which `record` makes an entry.

mod columns;
mod common;
mod envoy;
mod haproxy;
mod json;
mod line_format;
mod load_balancer;
mod log_format;
mod logfmt;
mod names;
mod prefix;
mod record;
mod scalar;
mod share;
mod split_lines;
mod table;
#[cfg(test)]
mod tests;
pub mod time;
mod writer;

use self::json::JsonParser;
pub use self::line_format::LineFormat;
pub use self::log_format::LogFormat;
use self::prefix::Unwrapped;
use self::record::{LOG_MESSAGE, Record};
pub use self::share::share_of;
use self::split_lines::SplitLines;
use self::table::Table;
use self::writer::FieldWriter;
pub use self::writer::is_no_address;
use super::entry::{Entry, SkipReason, Wanted};

const NOT_UTF8: &str = "this is not UTF-8 text";
const UNKNOWN_FORMAT: &str = "this is not JSON, nor a line of an access log that replay knows: see --line-format";
/// The most wrappers that are taken off one line.
const MAX_WRAPPERS: usize = 8;

/// A line that holds no request gives `None`: one that is blank, a header, or a part of a longer line.
type Parsed = Result<Option<Entry>, SkipReason>;

/// What a file's earlier lines mean for its later ones.
#[derive(Default)]
pub struct FileState {
    /// The table, and how many wrappers its rows have.
    table: Option<(Table, usize)>,
    pub split_lines: SplitLines,
}

pub struct LineParser<'a> {
    fields: FieldWriter<'a>,
    json: JsonParser,
    format: Option<&'a LineFormat>,
}

impl<'a> LineParser<'a> {
    /// With a `format`, every line must be of that one, though it may still be wrapped.
    pub fn new(wanted: &'a Wanted, format: Option<&'a LineFormat>) -> Self {
        let (values, recent_time, json) = Default::default();
        Self { fields: FieldWriter { wanted, values, recent_time }, json, format }
    }

    pub fn parse(&mut self, line: &[u8], file: &mut FileState) -> Parsed {
        let line = weirgate::without_bom(line);
        let parsed = match str::from_utf8(line) {
            Ok(line) => self.parse_wrapped(line, file, 0),
            // Clients send stray bytes in headers. That is an error only in a value that the policy reads, where
            // replacing them could make two keys into one.
            Err(_) => self.parse_wrapped(&String::from_utf8_lossy(line), file, 0).and_then(|entry| {
                let is_damaged = |(_, value): (_, &str)| value.contains(char::REPLACEMENT_CHARACTER);
                if entry.iter().flat_map(|entry| entry.values.iter()).any(is_damaged) {
                    Err(NOT_UTF8.into())
                } else {
                    Ok(entry)
                }
            }),
        };
        parsed.map_err(|cause| if line.contains(&0) { NOT_UTF8.into() } else { cause })
    }

    /// `depth` is the number of wrappers that have been taken off.
    fn parse_wrapped(&mut self, whole: &str, file: &mut FileState, depth: usize) -> Parsed {
        self.fields.values.clear();
        let line = whole.trim_ascii_start();
        if let Some(entry) = self.format.is_none().then(|| common::parse_plain(line, &mut self.fields)).flatten() {
            return self.finish(entry);
        }
        // Excel names the separator of a CSV file in a line of its own.
        if line.is_empty() || matches!(line, "sep=," | "sep=;") {
            return Ok(None);
        }
        if depth > MAX_WRAPPERS {
            return Err(UNKNOWN_FORMAT.into());
        }
        if let Some((directive, rest)) = w3c_directive(line) {
            if directive.eq_ignore_ascii_case("fields") {
                file.table = Some((Table::from_directive(rest, self.fields.wanted), depth));
            }
            return Ok(None);
        }
        match self.parse_row(whole, file, depth) {
            None => self.parse_prefixed(line, file, depth),
            // Files that have been joined may go on with another header, or another format.
            Some(Err(cause)) => self.parse_prefixed(line, file, depth).map_err(|_| cause),
            Some(row) => row,
        }
    }

    /// Returns `None` if the file is not a table.
    fn parse_row(&mut self, line: &str, file: &mut FileState, depth: usize) -> Option<Parsed> {
        let (table, _) = file.table.as_ref().filter(|(_, wrappers)| *wrappers == depth)?;
        let record = table.read(line, &mut self.fields);
        Some(record.and_then(|record| record.map_or(Ok(None), |record| self.parse_record(&record, file, depth))))
    }

    fn parse_prefixed(&mut self, line: &str, file: &mut FileState, depth: usize) -> Parsed {
        let Some(inner) = (!line.starts_with('{')).then(|| prefix::strip(line)).flatten() else {
            return self.parse_bare(line, file, depth);
        };
        let may_be_column = inner.stream.is_none();
        match self.parse_part(inner, file, depth) {
            // What seemed to be a prefix may be the line's own first column.
            Err(cause) if may_be_column && self.format.is_some() => self.parse_bare(line, file, depth).or(Err(cause)),
            Err(cause) if may_be_column && cause == UNKNOWN_FORMAT => self.parse_bare(line, file, depth),
            parsed => parsed,
        }
    }

    fn parse_part(&mut self, part: Unwrapped, file: &mut FileState, depth: usize) -> Parsed {
        let line = match part.stream {
            Some(stream) => file.split_lines.add(stream, part.line, part.is_partial)?,
            None => Some(part.line.into()),
        };
        line.map_or(Ok(None), |line| self.parse_wrapped(line.trim_end_matches(['\r', '\n']), file, depth + 1))
    }

    /// Reads a line that has no prefix.
    fn parse_bare(&mut self, line: &str, file: &mut FileState, depth: usize) -> Parsed {
        self.fields.values.clear();
        let line = line.trim_ascii();
        let json = line.starts_with('{').then(|| line.strip_suffix(',').unwrap_or(line));
        if let Some(format) = self.format {
            let cause = match format.read(line, &mut self.fields).and_then(|record| record.to_entry(&mut self.fields)) {
                Ok(entry) => return self.finish(Ok(entry)),
                Err(cause) => cause,
            };
            let wrapper = json.and_then(|json| self.json.read(json, &mut self.fields).ok());
            return match wrapper.filter(|record| record.message().is_some()) {
                Some(record) => self.parse_record(&record, file, depth),
                None => Err(cause),
            };
        }
        if let Some(json) = json {
            let record = self.json.read(json, &mut self.fields)?;
            return self.parse_record(&record, file, depth);
        }
        if line.strip_prefix('[').is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('{')) {
            return Err("this is a JSON array: write one object a line, as `jq -c '.[]'` does".into());
        }
        if let Some(record) = logfmt::read(line, &mut self.json.meanings, &mut self.fields) {
            return self.parse_record(&record?, file, depth);
        }
        let parsers = [load_balancer::parse, haproxy::parse, envoy::parse, common::parse];
        match parsers.iter().find_map(|parse| parse(line, &mut self.fields)) {
            Some(entry) => self.finish(entry),
            None => self.parse_header(line, file, depth),
        }
    }

    fn parse_header(&self, line: &str, file: &mut FileState, depth: usize) -> Parsed {
        file.table = Some((Table::from_header(line, self.fields.wanted).ok_or(UNKNOWN_FORMAT)?, depth));
        Ok(None)
    }

    fn parse_record(&mut self, record: &Record, file: &mut FileState, depth: usize) -> Parsed {
        match record.message() {
            Some(message) => {
                let part =
                    Unwrapped { line: &message.text, stream: Some(message.stream), is_partial: message.is_partial };
                let is_prose = |cause: &SkipReason| *cause == UNKNOWN_FORMAT && record.has_log_level();
                self.parse_part(part, file, depth)
                    .map_err(|cause| if is_prose(&cause) { LOG_MESSAGE.into() } else { cause })
            }
            None => {
                let entry = record.to_entry(&mut self.fields);
                self.finish(entry)
            }
        }
    }

    #[inline]
    fn finish(&self, entry: Result<Entry, SkipReason>) -> Parsed {
        let mut entry = entry?;
        entry.values = self.fields.values.finish()?;
        Ok(Some(entry))
    }
}

/// Splits a line such as `#Version: 1.0`.
fn w3c_directive(line: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
    line.strip_prefix('#')?.split_once(':').filter(|(name, _)| is_name(name))
}
