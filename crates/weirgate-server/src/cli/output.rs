//! What commands print.

use std::io::Write;

/// Writes to standard output, where `print!` would panic on a closed pipe.
pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    Ok(std::io::stdout().write_all(text.as_ref())?)
}
