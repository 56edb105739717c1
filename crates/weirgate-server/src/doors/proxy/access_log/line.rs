//! One JSON object, built field by field.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Serializer;
use serde_json::ser::Formatter;

pub struct Line(Vec<u8>);

impl Line {
    pub fn new() -> Self {
        Self(Vec::with_capacity(512))
    }

    pub fn add(&mut self, name: &str, value: impl Serialize) {
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        self.write(name);
        self.0.push(b':');
        self.write(value);
    }

    pub fn finish(&mut self) -> &[u8] {
        self.0.extend_from_slice(b"}\n");
        &self.0
    }

    fn write(&mut self, value: impl Serialize) {
        // Text and numbers cannot fail to go into memory.
        let _ = value.serialize(&mut Serializer::with_formatter(&mut self.0, AsciiOnly));
    }
}

/// JSON allows characters that a terminal obeys, or that other tools read as the end of a line. This escapes them all.
struct AsciiOnly;

impl Formatter for AsciiOnly {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, text: &str) -> io::Result<()> {
        if text.bytes().all(|byte| byte <= b'~') {
            return writer.write_all(text.as_bytes());
        }
        text.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => writer.write_all(&[byte]),
            _ => write!(writer, "\\u{unit:04x}"),
        })
    }
}
