//! Error responses, as RFC 9457 problem details.

use std::fmt::Display;

use http::header::{ALLOW, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Response, StatusCode};

use crate::net::body::Body;

#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
    header: Option<Box<(HeaderName, &'static str)>>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Display) -> Self {
        Self { status, detail: detail.to_string(), header: None }
    }

    pub fn bad_request(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn unauthorized(detail: impl Display) -> Self {
        Self { header: Some(Box::new((WWW_AUTHENTICATE, "Bearer"))), ..Self::new(StatusCode::UNAUTHORIZED, detail) }
    }

    pub fn wrong_method(allowed: &'static str) -> Self {
        let problem = Self::new(StatusCode::METHOD_NOT_ALLOWED, format_args!("this path takes {allowed}"));
        Self { header: Some(Box::new((ALLOW, allowed))), ..problem }
    }

    pub fn into_response(self) -> Response<Body> {
        let title = self.status.canonical_reason();
        let details = serde_json::json!({"title": title, "status": self.status.as_u16(), "detail": self.detail});
        let mut response = Response::new(Body::from(format!("{details}\n")));
        *response.status_mut() = self.status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(weirgate::http::PROBLEM_JSON));
        if let Some((name, value)) = self.header.map(|header| *header) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}

impl From<weirgate::Error> for Problem {
    fn from(error: weirgate::Error) -> Self {
        match error {
            weirgate::Error::Store(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            _ => Self::bad_request(error),
        }
    }
}
