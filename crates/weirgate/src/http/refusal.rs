//! The response to a refused request, for every front door.

use std::borrow::Cow;

use http::{HeaderName, HeaderValue, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS};
use smallvec::SmallVec;
use weirgate_core::{Decision, Refusal};

use super::fields::seconds;
use super::problem::{self, PROBLEM_JSON};
use crate::Policy;

const ALLOW_ORIGIN: &str = "Access-Control-Allow-Origin";
const UNSAFE_IN_ATTRIBUTE: &AsciiSet = &CONTROLS.add(b'"').add(b'<').add(b'>');

/// The request's headers that a [`RefusalResponse`] depends on. A front door that cannot see them leaves them out.
#[derive(Clone, Copy, Debug, Default)]
pub struct RefusedRequest<'a> {
    /// `Accept`
    pub accept: Option<&'a str>,
    /// `Origin`
    pub origin: Option<&'a str>,
}

impl<'a> From<&'a http::HeaderMap> for RefusedRequest<'a> {
    fn from(headers: &'a http::HeaderMap) -> Self {
        let text = |name| headers.get(name)?.to_str().ok();
        Self { accept: text(http::header::ACCEPT), origin: text(http::header::ORIGIN) }
    }
}

/// What a refused client is sent, beside the rate limit headers of [`write_headers`](super::write_headers).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusalResponse {
    /// The decision's status, or the one in the policy's `refusal`.
    pub status: u16,
    /// `Content-Type` first, and then any others. Names and values are ASCII.
    pub headers: SmallVec<[(&'static str, Cow<'static, str>); 4]>,
    /// The policy's `refusal`; or else a page for a browser, and problem details for any other client.
    pub body: String,
}

impl RefusalResponse {
    /// The response to a `decision` that is not allowed.
    pub fn new(decision: &Decision, policy: &Policy, request: RefusedRequest<'_>) -> Self {
        let rule = decision.binding().map(|limit| limit.rule).filter(|_| decision.refusal == Some(Refusal::Limited));
        let custom = rule.map(|rule| policy.custom_refusal(rule));
        let status = custom.and_then(|custom| custom.status).unwrap_or(decision.status());
        let (content_type, body) = match custom.and_then(|custom| custom.body.as_ref()).zip(rule) {
            Some((body, rule)) => {
                (body.content_type.clone().into(), body.fill(decision.retry_after_ms.map(seconds), rule))
            }
            None if request.accept.is_some_and(prefers_html) => {
                ("text/html; charset=utf-8".into(), page(decision, policy.docs_url()))
            }
            None => (PROBLEM_JSON.into(), problem::body(decision, status, policy.docs_url())),
        };
        let mut response = Self::with_body(status, content_type, body, policy, request);
        if decision.refusal == Some(Refusal::Unauthenticated) {
            response.headers.push(("WWW-Authenticate", "Bearer".into()));
        }
        response
    }

    /// The response to a request that could not be decided, such as one whose cost is not a number.
    pub fn of_error(status: u16, detail: &str, policy: &Policy, request: RefusedRequest<'_>) -> Self {
        let title = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
        let problem = serde_json::json!({"title": title, "status": status, "detail": detail});
        Self::with_body(status, PROBLEM_JSON.into(), format!("{problem}\n"), policy, request)
    }

    fn with_body(
        status: u16,
        content_type: Cow<'static, str>,
        body: String,
        policy: &Policy,
        request: RefusedRequest<'_>,
    ) -> Self {
        let mut headers = SmallVec::new();
        headers.push(("Content-Type", content_type));
        match request.origin.filter(|origin| policy.cors.iter().any(|listed| listed == origin)) {
            Some(origin) => headers.extend([
                (ALLOW_ORIGIN, origin.to_owned().into()),
                ("Access-Control-Allow-Credentials", "true".into()),
                ("Vary", "Origin".into()),
            ]),
            // A browser takes `*` only for a request without cookies, so no page learns of its visitor's account.
            None => headers.push((ALLOW_ORIGIN, "*".into())),
        }
        Self { status, headers, body }
    }
}

impl From<RefusalResponse> for http::Response<String> {
    fn from(RefusalResponse { status, headers, body }: RefusalResponse) -> Self {
        let mut response = Self::new(body);
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::TOO_MANY_REQUESTS);
        response.headers_mut().reserve(headers.len() + 8);
        for (name, value) in headers {
            let value = match value {
                Cow::Borrowed(value) => Ok(HeaderValue::from_static(value)),
                Cow::Owned(value) => HeaderValue::try_from(value),
            };
            if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), value) {
                response.headers_mut().insert(name, value);
            }
        }
        response
    }
}

/// Whether `Accept` names HTML, and no kind of JSON with at least its weight. `*/*` is what programs send.
fn prefers_html(accept: &str) -> bool {
    let weight_of = |is_wanted: fn(&str) -> bool| {
        let weights = accept.split(',').filter_map(|range| {
            let mut parts = range.split(';').map(str::trim);
            is_wanted(parts.next()?)
                .then(|| parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0))
        });
        weights.fold(0.0, f32::max)
    };
    weight_of(|name| name.eq_ignore_ascii_case("text/html")) > weight_of(|name| name.ends_with("json"))
}

fn page(decision: &Decision, docs_url: Option<&str>) -> String {
    let ((_, title), detail) = (problem::kind(decision), problem::detail(decision));
    let link = docs_url.map(|url| {
        let url = percent_encoding::utf8_percent_encode(url, UNSAFE_IN_ATTRIBUTE).to_string().replace('&', "&amp;");
        format!("<p><a href=\"{url}\">About the limits</a></p>")
    });
    format!(
        "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width\"><meta name=\"color-scheme\" content=\"light dark\">\
         <title>{title}</title><h1>{title}</h1><p>{detail}</p>{}</html>\n",
        link.unwrap_or_default()
    )
}
