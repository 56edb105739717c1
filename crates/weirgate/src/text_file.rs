//! Reads the text files that users write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The text of a UTF-8 file of at most `max_mib` MiB, without its byte order mark. The error names the file.
pub fn read_text(path: &Path, max_mib: u64) -> Result<String, String> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((max_mib << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > max_mib << 20 {
        return Err(format!("{name} is larger than the limit of {max_mib} MiB"));
    }
    let text = str::from_utf8(without_bom(&bytes));
    text.map(str::to_owned).map_err(|_| format!("{name} is not UTF-8 text: save it as UTF-8"))
}

/// The bytes after the UTF-8 byte order mark that Windows programs put first, or all of them if there is none.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// [`without_bom`], for text.
pub(crate) fn text_without_bom(text: &str) -> &str {
    &text[text.len() - without_bom(text.as_bytes()).len()..]
}
