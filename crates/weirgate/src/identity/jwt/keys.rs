//! The keys that tokens are verified with.

use std::path::Path;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header};
use serde::Deserialize;

use super::super::{source::SourceUsage, spec::JwtSpec};
use crate::{Mistake, text_file::read_text};

pub(super) const MAX_KEYS_MIB: u64 = 1;

pub(super) fn is_url(text: &str) -> bool {
    text.contains("://")
}

pub(super) struct Key {
    pub key: DecodingKey,
    id: Option<String>,
}

impl Key {
    /// The family comes from the key, so a token cannot have a public key used as a secret.
    pub(super) fn may_have_signed(&self, header: &Header) -> bool {
        self.key.family() == header.alg.family() && (self.id.is_none() || header.kid.is_none() || self.id == header.kid)
    }
}

/// The keys in the policy and its files.
pub(super) fn local(spec: &JwtSpec, usage: &mut SourceUsage) -> Result<Vec<Key>, Mistake> {
    let mut keys = Vec::new();
    if let Some(secrets) = &spec.secret {
        for secret in &secrets.value.0 {
            keys.push(from_secret(secret).map_err(|cause| Mistake::at(secrets, cause))?);
        }
    }
    if let Some(names) = &spec.public_key {
        for name in &names.value.0 {
            let key = if is_pem(name) { from_pem(name, "`public_key`") } else { from_pem_file(&usage.file(name)) };
            keys.push(key.map_err(|cause| Mistake::at(names, cause))?);
        }
    }
    if let Some(name) = spec.jwks.as_ref().filter(|name| !is_url(&name.value)) {
        let path = usage.file(&name.value);
        let read = |text: String| from_set(&text).map_err(|cause| format!("{}: {cause}", path.display()));
        keys.extend(read_text(&path, MAX_KEYS_MIB).and_then(read).map_err(|cause| Mistake::at(name, cause))?);
    }
    Ok(keys)
}

fn is_pem(text: &str) -> bool {
    text.contains("-----BEGIN")
}

fn from_secret(secret: &str) -> Result<Key, &'static str> {
    if is_pem(secret) {
        return Err("this `secret` is a PEM key: give the public one as `public_key`");
    }
    DecodingKey::from_secret(secret.as_bytes()).map(|key| Key { key, id: None }).map_err(|_| "`secret` is empty")
}

fn from_pem_file(path: &Path) -> Result<Key, String> {
    from_pem(&read_text(path, MAX_KEYS_MIB)?, &path.display().to_string())
}

fn from_pem(text: &str, name: &str) -> Result<Key, String> {
    if text.contains("PRIVATE KEY-----") {
        return Err(format!("{name} is a private key: `openssl pkey -pubout` gives its public key"));
    }
    let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
    let key = readers.iter().find_map(|read| read(text.as_bytes()).ok());
    key.map(|key| Key { key, id: None }).ok_or_else(|| format!("{name} is not an RSA, EC or Ed25519 public key in PEM"))
}

/// The public signing keys of a JSON Web Key Set. Keys of other kinds are passed over, as RFC 7517 asks.
pub(super) fn from_set(text: &str) -> Result<Vec<Key>, String> {
    #[derive(Deserialize)]
    struct Set {
        keys: Vec<serde_json::Value>,
    }
    let set: Set = serde_json::from_str(text)
        .map_err(|error| format!("line {}: expected a JSON Web Key Set, such as {{\"keys\": [...]}}", error.line()))?;
    let read = |mut jwk: serde_json::Value| {
        respell_numbers(&mut jwk);
        let jwk =
            Jwk::deserialize(jwk).ok().filter(|jwk| jwk.common.public_key_use != Some(PublicKeyUse::Encryption))?;
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        Some(Key { key, id: jwk.common.key_id })
    };
    let keys: Vec<Key> = set.keys.into_iter().filter_map(read).collect();
    if keys.is_empty() { Err("the set has no RSA, EC or Ed25519 signing key".into()) } else { Ok(keys) }
}

/// Spells a key's numbers as RFC 7518 asks. Providers also use base64's other alphabet, pad it, and keep the zero that
/// Java puts before a number whose top bit is set, or drop one that a coordinate needs.
fn respell_numbers(jwk: &mut serde_json::Value) {
    let coordinate_bytes = match jwk["crv"].as_str() {
        Some("P-256" | "Ed25519") => 32,
        Some("P-384") => 48,
        _ => 0,
    };
    for name in ["n", "e", "x", "y"] {
        let Some(serde_json::Value::String(text)) = jwk.get_mut(name) else { continue };
        let Ok(bytes) = URL_SAFE_NO_PAD.decode(text.trim_end_matches('=').replace('+', "-").replace('/', "_")) else {
            continue;
        };
        let digits = &bytes[bytes.iter().take_while(|byte| **byte == 0).count()..];
        let zeros = vec![0; usize::saturating_sub(coordinate_bytes, digits.len())];
        *text = URL_SAFE_NO_PAD.encode([&zeros, digits].concat());
    }
}
