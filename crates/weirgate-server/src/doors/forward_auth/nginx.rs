//! Gets a refusal through nginx. Its `auth_request` turns any status but 401 and 403 into 500 and drops the body, and
//! its `return` takes no status from a variable. So a refusal travels packed in a header of an empty 403, and nginx
//! hands that header back to have it unpacked.

use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

static STATUS: HeaderName = HeaderName::from_static("weirgate-status");
static BODY: HeaderName = HeaderName::from_static("weirgate-body");
static REFUSAL: HeaderName = HeaderName::from_static("weirgate-refusal");

/// The status, the headers and the body.
type Packed = (u16, Vec<(String, String)>, String);

pub(super) fn pack(refusal: Response<String>) -> Response<String> {
    let (mut head, body) = refusal.into_parts();
    let headers = head.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let packed = serde_json::json!([head.status.as_u16(), headers.collect::<Vec<_>>(), body]).to_string();
    head.headers.insert(&STATUS, head.status.as_u16().into());
    for (name, text) in [(&BODY, body.trim_end()), (&REFUSAL, &packed)] {
        let line = HeaderValue::try_from(text.replace(char::is_control, " "));
        head.headers.extend(line.map(|line| (name.clone(), line)));
    }
    head.status = StatusCode::FORBIDDEN;
    // nginx closes a connection whose answer had a body.
    Response::from_parts(head, String::new())
}

/// `None` unless the request carries a packed refusal.
pub(super) fn unpack(request: &HeaderMap) -> Option<Response<String>> {
    let (status, headers, body): Packed = serde_json::from_slice(request.get(&REFUSAL)?.as_bytes()).ok()?;
    let head = headers.into_iter().fold(Response::builder(), |head, (name, value)| head.header(name, value));
    head.status(status).body(body).ok().filter(|_| (400..600).contains(&status))
}
