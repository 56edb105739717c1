//! Reads the PEM files of TLS. Each error names the file.

use std::path::Path;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::text_file::read_text;

const MAX_MIB: u64 = 4;

/// The file's certificates, of which there must be at least one.
pub fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(file)?).collect();
    let found = found.map_err(|_| damaged(file))?;
    if found.is_empty() { Err(format!("{} holds no PEM certificate", file.display())) } else { Ok(found) }
}

/// The file's first private key.
pub fn read_key(file: &Path) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(&read(file)?).map_err(|error| match error {
        pem::Error::NoItemsFound => format!("{} holds no PEM private key without a passphrase", file.display()),
        _ => damaged(file),
    })
}

/// Lines are trimmed, because PEM that was pasted through YAML is often indented.
fn read(file: &Path) -> Result<Vec<u8>, String> {
    let text = read_text(file, MAX_MIB).map_err(|cause| format!("{cause} (PEM is expected)"))?;
    Ok(text.lines().flat_map(|line| line.trim().bytes().chain(*b"\n")).collect())
}

/// Replaces the parser's message, which can quote a line of the key.
fn damaged(file: &Path) -> String {
    format!("{} is not valid PEM: it is cut short, damaged or encrypted", file.display())
}
