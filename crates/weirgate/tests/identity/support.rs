use std::io::Write;
use std::net::IpAddr;
use std::sync::Once;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use serde_json::Value;
use weirgate::{Clock, Decision, Limiter, Policy, Request};
use weirgate_testkit::Folder;

/// In Unix seconds: 15 January 2026, 08:00 UTC.
pub const START: u64 = 1_768_464_000;
pub const PEER: &str = "192.0.2.1";
/// The hash of `sesame`.
pub const SESAME: &str = "d0c04f4b1951e4aeaaec8223ed2039e542f3aae805a6fa7f6d794e5afff5d272";

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// All that any test has logged.
pub fn log() -> String {
    String::from_utf8_lossy(&LOG.lock()).into()
}

/// A folder with a policy and its files.
pub struct Site(pub Folder);

impl Site {
    pub fn new() -> Self {
        static LOGGING: Once = Once::new();
        LOGGING
            .call_once(|| tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(|| Log).init());
        Self(Folder::new())
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        self.0.write(name, content);
    }

    /// A policy with a rule for each of `values`, such as `user: ann`, so that a decision shows which of them held.
    pub fn policy(&self, identity: &str, values: &[&str]) -> Result<Policy, String> {
        let rule = |value: &&str| {
            format!(
                "{{name: '{}', match: {{{value}}}, limit: 1000/s}}",
                value.replace([' ', '"'], "").replace('*', "any")
            )
        };
        let rules = values.iter().map(rule).collect::<Vec<_>>().join(", ");
        self.write("policy.yaml", format!("trusted_proxies: private\nidentity: {identity}\nrules: [{rules}]"));
        Policy::load(self.0.path().join("policy.yaml")).map_err(|error| error.to_string())
    }

    #[track_caller]
    pub fn limiter(&self, identity: &str, values: &[&str]) -> Limiter {
        simulate(self.policy(identity, values).unwrap())
    }

    #[track_caller]
    pub fn assert_refused(&self, identity: &str, cause: &str) -> String {
        let error = self.policy(identity, &[]).unwrap_err();
        assert!(error.contains("policy.yaml:2:") && error.contains(cause), "{identity}: {error}");
        error
    }
}

pub fn simulate(policy: Policy) -> Limiter {
    Limiter::simulated(policy, Clock::manual(START * weirgate::SECOND))
}

pub fn check(limiter: &Limiter, peer: &str, target: &str, headers: &[(&str, &str)]) -> Decision {
    let peer = peer.parse::<IpAddr>().unwrap().into();
    limiter.check(&Request::from_headers("GET", target, &headers.to_vec(), peer)).wait().unwrap()
}

/// The rules that matched, with spaces between.
pub fn matched(decision: Decision) -> String {
    decision.limits.iter().map(|limit| limit.rule).collect::<Vec<_>>().join(" ")
}

pub fn seen(limiter: &Limiter, headers: &[(&str, &str)]) -> String {
    matched(check(limiter, PEER, "/", headers))
}

pub fn bearer(limiter: &Limiter, token: &str) -> String {
    seen(limiter, &[("authorization", &format!("Bearer {token}"))])
}

pub fn signed(secret: &str, claims: Value) -> String {
    jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(secret.as_bytes()).unwrap()).unwrap()
}

/// A fresh pair of keys.
pub struct Signer {
    pub pair: rcgen::KeyPair,
    key: EncodingKey,
    header: Header,
}

impl Signer {
    pub fn new(algorithm: Algorithm, id: &str) -> Self {
        let (kind, read): (_, fn(&[u8]) -> _) = match algorithm {
            Algorithm::ES256 => (&rcgen::PKCS_ECDSA_P256_SHA256, EncodingKey::from_ec_pem),
            Algorithm::ES384 => (&rcgen::PKCS_ECDSA_P384_SHA384, EncodingKey::from_ec_pem),
            Algorithm::EdDSA => (&rcgen::PKCS_ED25519, EncodingKey::from_ed_pem),
            _ => (&rcgen::PKCS_RSA_SHA256, EncodingKey::from_rsa_pem),
        };
        let pair = rcgen::KeyPair::generate_for(kind).unwrap();
        let key = read(pair.serialize_pem().as_bytes()).unwrap();
        Self { pair, key, header: Header { kid: Some(id.into()), ..Header::new(algorithm) } }
    }

    pub fn token(&self, claims: Value) -> String {
        jsonwebtoken::encode(&self.header, &claims, &self.key).unwrap()
    }

    pub fn jwk(&self) -> Value {
        let mut jwk = jsonwebtoken::jwk::Jwk::from_encoding_key(&self.key, self.header.alg).unwrap();
        jwk.common.key_id = self.header.kid.clone();
        serde_json::to_value(jwk).unwrap()
    }
}
