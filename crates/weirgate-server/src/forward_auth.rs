//! Forward auth: nginx, Traefik or Caddy sends the head of each request, and lets it through on a 200.

use std::time::Duration;

use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use weirgate::address::TrustedProxies;
use weirgate::http::{DEGRADED, PROBLEM_JSON, TICKET, refusal_body, write_headers};
use weirgate::{Decision, Error, Limiter, Peer, Reply, Request};

use crate::auth::Token;
use crate::body::Body;
use crate::problem::Problem;

static ADDRESS: HeaderName = HeaderName::from_static("x-forwarded-for");
static METHOD: HeaderName = HeaderName::from_static("x-forwarded-method");
static SITE: HeaderName = HeaderName::from_static("x-forwarded-host");
static TARGET: HeaderName = HeaderName::from_static("x-forwarded-uri");
/// `Authorization` is the client's own.
static TOKEN: HeaderName = HeaderName::from_static("weirgate-token");
static STATUS: HeaderName = HeaderName::from_static("weirgate-status");
static BODY: HeaderName = HeaderName::from_static("weirgate-body");

/// How a refusal reaches the client.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Traefik and Caddy relay it as it is.
    Relayed,
    /// nginx turns any status but 401 and 403 into 500, drops the body, and closes a connection that had one. So a
    /// refusal is an empty 403, with its true status and body in headers.
    Nginx,
}

#[derive(Clone)]
pub struct ForwardAuth {
    limiter: Limiter,
    token: Option<Token>,
    /// The caller is believed about who connected to it, as callers of the decision API are.
    gateway_alone: TrustedProxies,
}

impl ForwardAuth {
    pub fn new(limiter: Limiter, token: Option<Token>) -> Self {
        Self { limiter, token, gateway_alone: "1".parse().expect("1 is a hop count") }
    }

    pub async fn answer(
        &self,
        mut headers: HeaderMap,
        gateway: Peer,
        dialect: Dialect,
    ) -> Result<Response<Body>, Problem> {
        self.authorize(&headers)?;
        let decision = self.ask(&mut headers, gateway)?.await?;
        if decision.delay_ms > 0 {
            Box::pin(tokio::time::sleep(Duration::from_millis(decision.delay_ms))).await;
        }
        // The response reuses the request's table.
        headers.clear();
        Ok(self.respond(decision, headers, dialect))
    }

    fn authorize(&self, headers: &HeaderMap) -> Result<(), Problem> {
        match &self.token {
            // A 401 would reach the client as a demand for its own credentials.
            Some(token) if !headers.get(&TOKEN).is_some_and(|offered| token.is(offered.as_bytes())) => {
                Err(misconfigured(format_args!("send the server's token as {TOKEN}")))
            }
            _ => Ok(()),
        }
    }

    fn ask(&self, headers: &mut HeaderMap, gateway: Peer) -> Result<Reply<Result<Decision, Error>>, Problem> {
        match only(headers, &SITE)?.cloned() {
            Some(site) => headers.insert(HOST, site),
            None => headers.remove(HOST),
        };
        let required = |name| {
            Ok::<_, Problem>(String::from_utf8_lossy(only(headers, name)?.ok_or_else(|| missing(name))?.as_bytes()))
        };
        let (method, target) = (required(&METHOD)?, required(&TARGET)?);
        if !headers.contains_key(&ADDRESS) {
            return Err(missing(&ADDRESS));
        }
        let mut request = Request::from_headers(&method, &target, &*headers, gateway);
        if !self.limiter.policy().trusted_proxies().trusts_peer(gateway)
            && let Some(client) = self.gateway_alone.client(&request)
        {
            request.set("ip", client);
        }
        Ok(self.limiter.check(&request))
    }

    fn respond(&self, mut decision: Decision, mut headers: HeaderMap, dialect: Dialect) -> Response<Body> {
        let policy = self.limiter.policy();
        write_headers(&decision, policy.headers(), &mut headers);
        if decision.degraded {
            headers.insert(DEGRADED, HeaderValue::from_static("true"));
        }
        if let Some(Ok(ticket)) = decision.ticket.take().map(HeaderValue::try_from) {
            headers.insert(TICKET, ticket);
        }
        let mut response = Response::new(Body::default());
        if !decision.allowed {
            let body = refusal_body(&decision, policy.docs_url());
            if dialect == Dialect::Nginx {
                headers.insert(&STATUS, decision.status().into());
                headers.extend(HeaderValue::try_from(body.trim_end()).map(|body| (BODY.clone(), body)));
                *response.status_mut() = StatusCode::FORBIDDEN;
            } else {
                headers.insert(CONTENT_TYPE, HeaderValue::from_static(PROBLEM_JSON));
                *response.status_mut() =
                    StatusCode::from_u16(decision.status()).unwrap_or(StatusCode::TOO_MANY_REQUESTS);
                *response.body_mut() = body.into();
            }
        }
        *response.headers_mut() = headers;
        response
    }
}

/// A second line can only be the client's, which a gateway has passed on when it should have replaced it.
fn only<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a HeaderValue>, Problem> {
    let mut lines = headers.get_all(name).iter();
    match (lines.next(), lines.next()) {
        (line, None) => Ok(line),
        _ => Err(misconfigured(format_args!("replace any {name} that the client sent"))),
    }
}

fn missing(name: &HeaderName) -> Problem {
    misconfigured(format_args!("send {name}"))
}

fn misconfigured(duty: std::fmt::Arguments<'_>) -> Problem {
    Problem::bad_request(format_args!("the gateway must {duty}"))
}
