//! JSON bodies of requests and responses.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response};
use serde::Deserialize;
use weirgate::without_bom;

use super::body::Body;
use super::problem::Problem;

/// `/healthz`. It says that the process serves, whatever state the store is in.
pub fn healthy() -> Response<Body> {
    response("{\"status\":\"ok\"}\n", HeaderMap::new())
}

/// A 200 response with these headers.
pub fn response(body: impl Into<Body>, mut headers: HeaderMap) -> Response<Body> {
    headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    let mut response = Response::new(body.into());
    *response.headers_mut() = headers;
    response
}

/// Reads a request's body as JSON, whatever its `Content-Type`: `curl -d` calls it a form.
pub fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Problem> {
    // One pass over the whole text is cheaper than serde_json's check of each string.
    let text = str::from_utf8(without_bom(body))
        .map_err(|error| Problem::bad_request(format_args!("the body is not UTF-8: {error}")))?;
    serde_json::from_str(text).map_err(|error| match error.classify() {
        serde_json::error::Category::Data => Problem::bad_request(error),
        _ if text.trim().is_empty() => Problem::bad_request(r#"the body is empty: send JSON, such as {"user": "ann"}"#),
        _ => Problem::bad_request(format_args!("the body is not JSON: {error}")),
    })
}
