//! Reads the array that `Texts.java` writes.

/// Ends each text. UTF-8 never has this byte.
const END: u8 = 0xFF;

#[inline]
pub fn split(bytes: &[u8]) -> impl Iterator<Item = &str> {
    let ended = bytes.split_inclusive(|&byte| byte == END);
    ended.map(|text| str::from_utf8(&text[..text.len() - 1]).expect("Java wrote UTF-8"))
}

/// Takes the texts two at a time, as a name and a value.
#[inline]
pub fn pairs<'a>(mut texts: impl Iterator<Item = &'a str>) -> impl Iterator<Item = (&'a str, &'a str)> {
    std::iter::from_fn(move || texts.next().zip(texts.next()))
}
