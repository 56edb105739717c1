//! Reads what a gateway says of its client's request.

use std::borrow::Cow;

use http::HeaderMap;
use weirgate::http::is_reserved_header;

use crate::net::problem::Problem;

const ADDRESS: &str = "x-forwarded-for";
const METHOD: &str = "x-forwarded-method";
pub(super) const HOST: &str = "x-forwarded-host";
const TARGET: &str = "x-forwarded-uri";
const LENGTH: &str = "x-forwarded-content-length";
/// Gateways remove headers by their exact names, so no other spelling of these can be let through.
const REPLACED_BY_GATEWAY: [&str; 5] =
    ["weirgate-degraded", "weirgate-ticket", "weirgate-user", "weirgate-tier", "weirgate-token"];

/// The client's request, as the gateway describes it in `X-Forwarded-` headers.
pub(super) struct Forwarded<'a> {
    pub method: Cow<'a, str>,
    pub target: Cow<'a, str>,
    pub host: Option<Cow<'a, str>>,
    /// Whether the gateway says that the request has a body, which it does not send.
    pub has_body: bool,
    /// A header of the client's that an application could take for Weirgate's, and that the gateway would leave in.
    pub forged: Option<&'a str>,
}

impl<'a> Forwarded<'a> {
    /// One pass over the lines is cheaper than hashing each name.
    pub(super) fn find(headers: &'a HeaderMap) -> Result<Self, Problem> {
        let (mut method, mut target, mut host, mut has_address) = (None, None, None, false);
        let (mut has_body, mut forged) = (false, None);
        for (name, line) in headers {
            let found = match name.as_str() {
                METHOD => &mut method,
                TARGET => &mut target,
                HOST => &mut host,
                other => {
                    has_address |= other == ADDRESS;
                    has_body |= other == LENGTH && !line.is_empty() && line != "0";
                    if is_reserved_header(other) && !REPLACED_BY_GATEWAY.contains(&other) {
                        forged = Some(other);
                    }
                    continue;
                }
            };
            let text = line.to_str().map_or_else(|_| String::from_utf8_lossy(line.as_bytes()), Cow::Borrowed);
            // A second line can only be the client's, which the gateway has passed on.
            if found.replace(text).is_some() {
                return Err(misconfigured(format_args!("replace any {name} that the client sent")));
            }
        }
        let missing = |name| misconfigured(format_args!("send {name}"));
        if !has_address {
            return Err(missing(ADDRESS));
        }
        Ok(Self {
            method: method.ok_or_else(|| missing(METHOD))?,
            target: target.ok_or_else(|| missing(TARGET))?,
            host,
            has_body,
            forged,
        })
    }
}

pub(super) fn misconfigured(requirement: std::fmt::Arguments<'_>) -> Problem {
    Problem::bad_request(format_args!("the gateway must {requirement}"))
}
