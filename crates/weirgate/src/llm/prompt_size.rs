//! The tokens in a prompt, judged from its bytes. Each model has a tokenizer of its own, and most are not published.

use memchr::memmem;

/// About what a large image costs. What a longer file costs beyond that is learnt from the answer.
const TOKENS_FOR_FILE: u64 = 1_600;
/// Anything shorter costs less as text than as a file.
const SHORTEST_FILE: usize = 2 * TOKENS_FOR_FILE as usize;
/// The ends of the names of the fields that carry a file: `data`, `file_data`, `url` and `image_url`.
const FILE_FIELDS: [&[u8]; 2] = [b"data\"", b"url\""];
/// English has about this many bytes to a token.
pub(super) const USUAL_TOKEN_BYTES: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PromptSize {
    /// The tokens if it is ordinary prose.
    pub likely: u64,
    /// The tokens if it is as dense as text gets: digits, symbols or a script that tokenizers know little of.
    pub most: u64,
}

impl PromptSize {
    pub(super) fn of(json: &[u8]) -> Self {
        let (mut bytes, mut most) = (json.len() as u64, most_tokens(json));
        let mut for_files = 0;
        for file in files(json) {
            bytes -= file.len() as u64;
            most = most.saturating_sub(most_tokens(file));
            for_files += TOKENS_FOR_FILE;
        }
        Self { likely: bytes.div_ceil(USUAL_TOKEN_BYTES) + for_files, most: most + for_files }
    }

    /// The lowest `most` that a body of this length can have. That is for a byte order mark and then only small letters,
    /// or for a body that is one file.
    pub(super) fn least_reserved(bytes: u64) -> u64 {
        (bytes.saturating_sub(3) / 2).clamp(1, TOKENS_FOR_FILE)
    }
}

/// A token is at least one byte, and tokenizers join small letters and spaces at least in pairs.
fn most_tokens(text: &[u8]) -> u64 {
    // A sum in one byte lets the compiler add sixteen at a time.
    let in_block = |block: &[u8]| block.iter().map(|&it| u8::from(it.is_ascii_lowercase() | (it == b' '))).sum::<u8>();
    text.len() as u64 - text.chunks(224).map(|block| u64::from(in_block(block))).sum::<u64>() / 2
}

/// The files that the body carries in Base64.
fn files(json: &[u8]) -> impl Iterator<Item = &[u8]> {
    let json = if json.len() < SHORTEST_FILE { &[] } else { json };
    FILE_FIELDS.into_iter().flat_map(move |field| {
        memmem::find_iter(json, field).filter_map(move |at| {
            let value = json[at + field.len()..].trim_ascii_start().strip_prefix(b":")?;
            let value = value.trim_ascii_start().strip_prefix(b"\"")?;
            let value = &value[..memchr::memchr(b'"', value)?];
            (value.len() >= SHORTEST_FILE && memchr::memchr(b' ', value).is_none()).then_some(value)
        })
    })
}
