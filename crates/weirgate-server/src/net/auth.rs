//! Authenticates the callers of the APIs.

use std::sync::Arc;

use http::header::{AUTHORIZATION, ORIGIN};
use http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use crate::net::problem::Problem;

/// A shared secret. It has no `Debug` or `Display`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Token(Arc<[u8]>);

impl Token {
    pub fn new(flag: &str, text: &str) -> anyhow::Result<Self> {
        // A secret read from a file usually ends in a newline.
        let text = text.trim();
        anyhow::ensure!(!text.is_empty(), "{flag} is empty");
        anyhow::ensure!(text.bytes().all(|byte| byte.is_ascii_graphic()), "{flag} must be ASCII without spaces");
        Ok(Self(text.as_bytes().into()))
    }

    pub fn is(&self, offered: &[u8]) -> bool {
        self.0.ct_eq(offered).into()
    }

    /// Demands `Authorization: Bearer TOKEN`.
    pub fn verify(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
        match credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer ")) {
            Some((_, offered)) if self.is(offered.trim_ascii()) => Ok(()),
            Some(_) => Err(Problem::unauthorized("the token is wrong")),
            None => Err(Problem::unauthorized("send the token as Authorization: Bearer TOKEN")),
        }
    }
}

/// Authorizes a POST that spends quota. It needs the token if there is one, and otherwise must not be from a web page.
///
/// Any page can POST to loopback, even as the same origin by DNS rebinding, but a browser always adds `Origin` to a
/// POST. Other programs do not.
pub fn authorize_post(token: Option<&Token>, headers: &HeaderMap) -> Result<(), Problem> {
    match token {
        Some(token) => token.verify(headers),
        None if headers.contains_key(ORIGIN) => {
            Err(Problem::new(StatusCode::FORBIDDEN, "a web page may not call this API, and this request has an Origin"))
        }
        None => Ok(()),
    }
}
