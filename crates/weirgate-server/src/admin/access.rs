//! Who may use the admin API and the dashboard.

use std::net::IpAddr;

use http::StatusCode;
use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;

use crate::net::auth::Token;
use crate::net::listen::Address;
use crate::net::problem::Problem;

#[derive(Clone)]
pub enum Access {
    /// Whoever has the token. A browser never adds it by itself, so other pages are no danger.
    Token(Token),
    /// Any program on this host, but no web page except the dashboard.
    Local,
    /// No one: other hosts can reach the listener, and there is no token.
    Closed,
}

impl Access {
    pub fn new(token: Option<Token>, address: &Address) -> Self {
        token.map_or(if address.is_local() { Self::Local } else { Self::Closed }, Self::Token)
    }

    /// For the dashboard's own files. They hold no data, so a link from any site may open them.
    pub fn check_page(&self, request: &Parts) -> Result<(), Problem> {
        match self {
            Self::Token(_) => Ok(()),
            Self::Local => local_host(request).map(drop),
            Self::Closed => Err(forbidden("beyond loopback, the admin API and the dashboard need --admin-token")),
        }
    }

    pub fn check_api(&self, request: &Parts) -> Result<(), Problem> {
        match self {
            Self::Token(token) => token.verify(&request.headers),
            Self::Local => {
                let (host, header) = (local_host(request)?, |name| request.headers.get(name));
                let is_own_origin = header(ORIGIN.as_str()).is_none_or(|origin| {
                    ["http", "https"].iter().any(|scheme| *origin == format!("{scheme}://{host}"))
                });
                let is_own_site = header("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none");
                if is_own_origin && is_own_site {
                    Ok(())
                } else {
                    Err(forbidden("another web page may not call this API"))
                }
            }
            Self::Closed => self.check_page(request),
        }
    }
}

/// Stops DNS rebinding: a page that points its host name at loopback passes as the same origin, except by `Host`.
fn local_host(request: &Parts) -> Result<Authority, Problem> {
    let host = request.uri.authority().cloned().or_else(|| request.headers.get(HOST)?.as_bytes().try_into().ok());
    let is_loopback = |host: &Authority| match host.host().trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.host().eq_ignore_ascii_case("localhost"),
    };
    let detail = "without --admin-token, the host in the URL must be localhost or a loopback address";
    host.filter(is_loopback).ok_or_else(|| forbidden(detail))
}

fn forbidden(detail: &str) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, detail)
}
