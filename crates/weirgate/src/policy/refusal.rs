//! The `refusal` and `cors` settings: what a refused client is sent, and which web pages may read it.

use http::{HeaderValue, Uri};

use super::{
    spec::RefusalSpec,
    values::{Scalar, optional},
};
use crate::setting::Mistake;

const PLACEHOLDERS: [&str; 2] = ["wait", "rule"];
/// nginx passes the body on in a header, and its buffer for those is 4 kB.
const MAX_BODY_BYTES: usize = 2_048;

/// The response when a limit is used up. What it leaves out is as usual.
#[derive(Clone, Debug, Default)]
pub(crate) struct CustomRefusal {
    pub status: Option<u16>,
    pub body: Option<BodyTemplate>,
}

#[derive(Clone, Debug)]
pub(crate) struct BodyTemplate {
    pub content_type: String,
    text: String,
}

impl CustomRefusal {
    /// A rule's settings win over the `outer` ones of its policy.
    pub(super) fn new(spec: Option<&RefusalSpec>, outer: &Self) -> Result<Self, Mistake> {
        let Some(spec) = spec else { return Ok(outer.clone()) };
        let body = match (&spec.body, &spec.content_type) {
            (Some(body), content_type) => {
                let content_type = optional(content_type, read_content_type)?;
                Some(body.read(|text| BodyTemplate::new(text, content_type))?)
            }
            (None, Some(content_type)) => return Err(content_type.mistake("`type` describes a `body`: give one")),
            (None, None) => outer.body.clone(),
        };
        Ok(Self { status: optional(&spec.status, read_status)?.or(outer.status), body })
    }
}

impl BodyTemplate {
    fn new(text: &str, content_type: Option<String>) -> Result<Self, String> {
        if text.len() > MAX_BODY_BYTES {
            return Err(format!("the body of a refusal has at most {MAX_BODY_BYTES} bytes"));
        }
        let in_braces = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let mut names =
            in_braces.filter(|name| !name.is_empty() && name.chars().all(|c| c.is_alphabetic() || c == '_'));
        if let Some(name) = names.find(|name| !PLACEHOLDERS.contains(name)) {
            return Err(format!("unknown placeholder {{{name}}}: a body may have {{wait}} and {{rule}}"));
        }
        let content_type = content_type.unwrap_or_else(|| "text/plain; charset=utf-8".into());
        let template = Self { content_type, text: text.into() };
        if template.is_json() {
            serde_json::from_str::<serde::de::IgnoredAny>(&template.fill(Some(1), "default"))
                .map_err(|error| format!("the body is not JSON, as its `type` says: {error}"))?;
        }
        Ok(template)
    }

    fn is_json(&self) -> bool {
        self.content_type.split(';').next().is_some_and(|name| name.trim_end().ends_with("json"))
    }

    /// Neither a number nor a rule's name has a character that JSON, HTML or XML would read as markup.
    pub(crate) fn fill(&self, wait_seconds: Option<u64>, rule: &str) -> String {
        let no_wait = || if self.is_json() { "null" } else { "unknown" }.into();
        let wait = wait_seconds.map_or_else(no_wait, |seconds| seconds.to_string());
        self.text.replace("{wait}", &wait).replace("{rule}", rule)
    }
}

/// Gateways let a request through on a 2xx, and a 3xx needs a place to go.
fn read_status(text: &str) -> Result<u16, &'static str> {
    let status = text.trim().parse().ok().filter(|status| (400..600).contains(status));
    status.ok_or("the status of a refusal is a number from 400 to 599")
}

/// The body is sent as UTF-8, which a browser does not assume of text.
fn read_content_type(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    if !text.contains('/') || !text.is_ascii() || HeaderValue::from_str(&text).is_err() {
        return Err("`type` is a media type, such as application/json or text/html");
    }
    Ok(if text.starts_with("text/") && !text.contains(';') { text + "; charset=utf-8" } else { text })
}

/// Reads one origin of `cors:`, and spells it as a browser's `Origin` header does.
pub(super) fn read_origin(origin: &Scalar) -> Result<String, Mistake> {
    let text = origin.text().trim().to_ascii_lowercase();
    if text.contains('*') {
        return Err(origin.mistake("list each origin: any page can already read a refusal if it sends no cookies"));
    }
    let url = text.parse::<Uri>().ok().filter(|url| url.path_and_query().is_some_and(|path| path == "/"));
    let spelled = url.and_then(|url| match (url.scheme_str()?, url.port_u16()) {
        (scheme @ "http", Some(80)) | (scheme @ "https", Some(443)) | (scheme, None) => {
            Some(format!("{scheme}://{}", url.host()?))
        }
        (scheme, Some(port)) => Some(format!("{scheme}://{}:{port}", url.host()?)),
    });
    spelled.ok_or_else(|| origin.mistake("an origin is a scheme and a host with no path, such as https://example.com"))
}
