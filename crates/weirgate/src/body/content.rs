//! Decompresses a whole body, and picks the formats to read it in.

use http::HeaderMap;
use memchr::memmem;

use super::{
    buffer::Buffer,
    coding::Decoder,
    collector::{Collector, Place},
    field_tree::FieldTree,
    form, json,
    media_type::MediaType,
    multipart,
    unreadable::Unreadable,
};
use crate::request::BodyValues;
use crate::text_file::without_bom;

/// Past [`ANY_RATIO_BYTES`], a body may grow this many times, so that a few bytes cannot buy much work. Real text grows
/// about ten times.
const MAX_RATIO: usize = 200;
const ANY_RATIO_BYTES: usize = 1_000_000;

/// A request's whole body.
pub(crate) struct Content<'a> {
    sent: &'a [u8],
    /// Present if it was compressed.
    decoded: Option<Buffer>,
    media_type: MediaType<'a>,
}

impl<'a> Content<'a> {
    pub(crate) fn new(sent: &'a [u8], headers: &'a HeaderMap, max_body: usize) -> Result<Self, Unreadable> {
        if sent.is_empty() {
            return Ok(Self { sent, decoded: None, media_type: MediaType::Unstated });
        }
        let media_type = MediaType::of(headers)?;
        let Some(mut decoder) = Decoder::new(headers)? else {
            return Ok(Self { sent, decoded: None, media_type });
        };
        let mut decoded = Buffer::default();
        decoder.push(sent, &mut |piece| {
            let size = decoded.len() + piece.len();
            if size > max_body {
                return Err(Unreadable::too_large(max_body));
            }
            if size > ANY_RATIO_BYTES && size / MAX_RATIO > sent.len() {
                let cause =
                    format_args!("the body decompresses to over {MAX_RATIO} times its size: send it uncompressed");
                return Err(Unreadable::new(413, cause));
            }
            decoded.push(piece, max_body)
        })?;
        decoder.finish()?;
        Ok(Self { sent, decoded: Some(decoded), media_type })
    }

    /// The body, decompressed and without a byte order mark.
    pub(crate) fn text(&self) -> &[u8] {
        without_bom(self.decoded.as_deref().unwrap_or(self.sent))
    }

    /// The same, for a body that can only be JSON.
    pub(crate) fn json(&self) -> Result<&[u8], Unreadable> {
        let is_also_json = self.decoded.is_some() && json::starts_with_document(self.sent);
        if is_also_json { Err(ambiguous()) } else { Ok(self.text()) }
    }

    /// The values of the fields of `tree`. Many servers take a field from the `query` too, so that is read with it.
    pub(crate) fn values(&self, query: &str, tree: &FieldTree) -> Result<BodyValues, Unreadable> {
        let (text, root, mut collector) = (self.text(), Place::root(tree), Collector::new(tree));
        form::read(query.as_bytes(), if text.is_empty() { root } else { root.uncertain() }, &mut collector)?;
        if let Some(decoded) = &self.decoded {
            self.read_as_sent(decoded, root.uncertain(), &mut collector)?;
        }
        if !text.trim_ascii().is_empty() {
            self.read_decoded(root, &mut collector)?;
        }
        Ok(collector.finish())
    }

    fn read_decoded(&self, root: Place<'_>, collector: &mut Collector) -> Result<(), Unreadable> {
        let text = self.text();
        match self.media_type {
            MediaType::Multipart { boundary } => multipart::read(text, boundary, root, collector),
            MediaType::Json if json::looks_like(text) => json::read_body(text, root, collector),
            MediaType::Json => Err(Unreadable::malformed("the body is not valid JSON: it must be an object or a list")),
            MediaType::GraphQl if !json::starts_with_document(text) => {
                root.child("query").map_or(Ok(()), |query| form::add(query, text, collector))
            }
            // Many servers read JSON whatever its type is said to be, and others believe the type.
            _ if json::looks_like(text) => {
                form::read(text, root.uncertain(), collector)?;
                json::read_body(text, root, collector)
            }
            MediaType::Form if form::looks_like(text) => form::read(text, root, collector),
            MediaType::Form => Err(Unreadable::malformed("the body is not a URL-encoded form")),
            MediaType::Unstated if form::looks_like(text) && text.contains(&b'=') => form::read(text, root, collector),
            _ => Err(Unreadable::unsupported("the body must be JSON, a URL-encoded form or a multipart form")),
        }
    }

    /// Many servers ignore `Content-Encoding`, and a compressed stream can carry other fields in its header.
    fn read_as_sent(&self, decoded: &[u8], root: Place<'_>, collector: &mut Collector) -> Result<(), Unreadable> {
        // Short text is often stored as it is, and would seem to run on into the bytes around it.
        let around = match memmem::find(self.sent, decoded) {
            Some(at) if !decoded.is_empty() => [&self.sent[..at], &self.sent[at + decoded.len()..]],
            _ => [self.sent, &[]],
        };
        match self.media_type {
            _ if json::starts_with_document(self.sent) => Err(ambiguous()),
            MediaType::Multipart { boundary }
                if around.iter().any(|it| memmem::find(it, boundary.as_bytes()).is_some()) =>
            {
                Err(ambiguous())
            }
            MediaType::Form | MediaType::Unstated => {
                around.iter().try_for_each(|text| form::read(text, root, collector))
            }
            _ => Ok(()),
        }
    }
}

fn ambiguous() -> Unreadable {
    Unreadable::malformed("the compressed body can also be read as it is: send it uncompressed")
}
