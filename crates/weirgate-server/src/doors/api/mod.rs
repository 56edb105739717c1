//! The decision API: JSON over HTTP.

mod batch;
mod decision;

use http::{HeaderMap, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use serde::Deserialize;
use weirgate::http::write_headers;
use weirgate::{Decision, Limiter, Settlement};

use crate::net::auth::{Token, authorize_post};
use crate::net::body::Body;
use crate::net::json::{self, parse};
use crate::net::listen::Client;
use crate::net::problem::Problem;

const MAX_BODY_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Endpoint {
    Check,
    Peek,
    Batch,
    Settle,
    Renew,
    Load,
}

impl Endpoint {
    fn at(path: &str) -> Result<Self, Problem> {
        Ok(match path {
            "/v1/check" => Self::Check,
            "/v1/peek" => Self::Peek,
            "/v1/batch" => Self::Batch,
            "/v1/settle" => Self::Settle,
            "/v1/renew" => Self::Renew,
            "/v1/load" => Self::Load,
            _ => {
                let detail = "there is nothing at this path; to ask for a decision, POST to /v1/check";
                return Err(Problem::new(StatusCode::NOT_FOUND, detail));
            }
        })
    }
}

#[derive(Deserialize)]
#[serde(expecting = r#"an object such as {"ticket": "..."}"#)]
struct Ticket {
    ticket: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"an object such as {"load": 0.8}"#)]
struct Load {
    load: f64,
}

#[derive(Clone)]
pub struct Api {
    limiter: Limiter,
    token: Option<Token>,
}

impl Api {
    pub fn new(limiter: Limiter, token: Option<Token>) -> Self {
        Self { limiter, token }
    }

    pub async fn respond(&self, request: &mut Request<Incoming>, client: &Client) -> Result<Response<Body>, Problem> {
        let endpoint = Endpoint::at(request.uri().path())?;
        if request.method() != Method::POST {
            return Err(Problem::wrong_method("POST"));
        }
        authorize_post(self.token.as_ref(), request.headers())?;
        let limit = if endpoint == Endpoint::Batch { batch::MAX_BYTES } else { MAX_BODY_BYTES };
        let body = client.read(request.body_mut(), limit).await?;
        // The response reuses the request's header map, to save an allocation.
        let mut headers = std::mem::take(request.headers_mut());
        headers.clear();
        match endpoint {
            Endpoint::Check | Endpoint::Peek => {
                let decide = if endpoint == Endpoint::Check { Limiter::check } else { Limiter::peek };
                let mut reply = decide(&self.limiter, &parse(&body)?);
                Ok(self.decision_response(&(&mut reply).await?, headers))
            }
            Endpoint::Batch => Ok(json::response(Box::pin(batch::decide(&self.limiter, &body)).await?, headers)),
            Endpoint::Settle => {
                let (Ticket { ticket }, settlement) = (parse(&body)?, parse::<Settlement>(&body)?);
                ticket_response(self.limiter.settle(&ticket, &settlement).await, r#"{"settled":true}"#, headers)
            }
            Endpoint::Renew => {
                let Ticket { ticket } = parse(&body)?;
                ticket_response(self.limiter.renew(&ticket).await, r#"{"renewed":true}"#, headers)
            }
            Endpoint::Load => {
                let Load { load } = parse(&body)?;
                if !(0.0..=1.0).contains(&load) {
                    return Err(Problem::bad_request(format_args!(
                        "load is {load}, but runs from 0 (idle) to 1 (full)"
                    )));
                }
                if !self.limiter.load().report(load) {
                    let detail = "the policy takes no reports: add `reported` to its `load_source`";
                    return Err(Problem::new(StatusCode::CONFLICT, detail));
                }
                Ok(json::response(serde_json::json!({"load": load}).to_string(), headers))
            }
        }
    }

    fn decision_response(&self, decision: &Decision, mut headers: HeaderMap) -> Response<Body> {
        write_headers(decision, self.limiter.policy().headers(), &mut headers);
        let mut body = Vec::with_capacity(256);
        decision::write(&mut body, decision);
        body.push(b'\n');
        let mut response = json::response(body, headers);
        *response.status_mut() = StatusCode::from_u16(decision.status()).unwrap_or(StatusCode::TOO_MANY_REQUESTS);
        response
    }
}

fn ticket_response(
    result: Result<bool, weirgate::Error>,
    confirmation: &'static str,
    headers: HeaderMap,
) -> Result<Response<Body>, Problem> {
    if result? {
        Ok(json::response(confirmation, headers))
    } else {
        Err(Problem::new(StatusCode::NOT_FOUND, "there is no such open ticket: it has expired, or is already settled"))
    }
}
