//! Forward auth: nginx, Traefik or Caddy sends the head of each request, and lets it through on a 200.

use std::borrow::Cow;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use weirgate::http::{RefusalResponse, each_request_header, write_headers};
use weirgate::request::Identified;
use weirgate::{Decision, Error, Limiter, Peer, Reply, Request, TrustedProxies};

use crate::net::auth::Token;
use crate::net::body::Body;
use crate::net::problem::Problem;

const ADDRESS: &str = "x-forwarded-for";
const METHOD: &str = "x-forwarded-method";
const HOST: &str = "x-forwarded-host";
const TARGET: &str = "x-forwarded-uri";
/// Carries the server's token, because `Authorization` belongs to the client's request.
static TOKEN: HeaderName = HeaderName::from_static("weirgate-token");
static STATUS: HeaderName = HeaderName::from_static("weirgate-status");
static BODY: HeaderName = HeaderName::from_static("weirgate-body");

type Checked = Reply<Result<Decision, Error>>;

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
    /// Trusts one hop, the gateway that calls, even if the policy's `trusted_proxies` does not list it.
    one_hop: TrustedProxies,
}

impl ForwardAuth {
    pub fn new(limiter: Limiter, token: Option<Token>) -> Self {
        Self { limiter, token, one_hop: "1".parse().expect("1 is a hop count") }
    }

    pub async fn answer(
        &self,
        mut headers: HeaderMap,
        gateway: Peer,
        dialect: Dialect,
    ) -> Result<Response<Body>, Problem> {
        self.authorize(&headers)?;
        let (reply, caller) = self.check(&headers, gateway)?;
        let decision = reply.await?;
        if !decision.allowed {
            return Ok(self.refuse(&decision, &headers, dialect));
        }
        if decision.delay_ms > 0 {
            Box::pin(tokio::time::sleep(Duration::from_millis(decision.delay_ms))).await;
        }
        // Reusing the request's header map saves an allocation.
        headers.clear();
        write_headers(&decision, self.limiter.policy().headers(), &mut headers);
        each_request_header(&decision, caller.as_ref(), |name, value| {
            headers.extend(HeaderValue::try_from(value).map(|value| (name, value)));
        });
        let mut response = Response::new(Body::default());
        *response.headers_mut() = headers;
        Ok(response)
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

    fn check(&self, headers: &HeaderMap, gateway: Peer) -> Result<(Checked, Option<Identified>), Problem> {
        let Forwarded { method, target, host } = Forwarded::find(headers)?;
        let mut request = Request::from_headers(&method, &target, headers, gateway);
        // `Host` names this server, so the client's host comes from `X-Forwarded-Host` alone.
        for name in ["host", "header.host"] {
            match &host {
                Some(host) => request.set(name, &**host),
                None => drop(request.remove(name)),
            }
        }
        if !self.limiter.policy().trusted_proxies().trusts_peer(gateway)
            && let Some(client) = self.one_hop.client(&request)
        {
            request.set("ip", client);
        }
        let caller = self.limiter.identify(&mut request);
        Ok((self.limiter.check(&request), caller))
    }

    fn refuse(&self, decision: &Decision, request: &HeaderMap, dialect: Dialect) -> Response<Body> {
        let policy = self.limiter.policy();
        let (mut head, body) = Response::from(RefusalResponse::new(decision, &policy, request.into())).into_parts();
        write_headers(decision, policy.headers(), &mut head.headers);
        if dialect == Dialect::Relayed {
            return Response::from_parts(head, body.into());
        }
        head.headers.insert(&STATUS, head.status.as_u16().into());
        let one_line = body.trim_end().replace(char::is_control, " ");
        head.headers.extend(HeaderValue::try_from(one_line).map(|body| (BODY.clone(), body)));
        head.status = StatusCode::FORBIDDEN;
        Response::from_parts(head, Body::default())
    }
}

/// The client's request, as the gateway describes it in `X-Forwarded-` headers.
struct Forwarded<'a> {
    method: Cow<'a, str>,
    target: Cow<'a, str>,
    host: Option<Cow<'a, str>>,
}

impl<'a> Forwarded<'a> {
    /// One pass over the lines is cheaper than hashing four names.
    fn find(headers: &'a HeaderMap) -> Result<Self, Problem> {
        let (mut method, mut target, mut host, mut has_address) = (None, None, None, false);
        for (name, line) in headers {
            let found = match name.as_str() {
                METHOD => &mut method,
                TARGET => &mut target,
                HOST => &mut host,
                other => {
                    has_address |= other == ADDRESS;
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
        })
    }
}

fn misconfigured(requirement: std::fmt::Arguments<'_>) -> Problem {
    Problem::bad_request(format_args!("the gateway must {requirement}"))
}
