//! Forward auth: nginx, Traefik or Caddy sends the head of each request, and lets it through on a 200.

mod forwarded;
mod nginx;

use std::sync::Once;
use std::time::Duration;

use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use weirgate::http::{RefusalResponse, each_request_header, write_headers};
use weirgate::{Decision, Error, Limiter, Peer, Request, Settlement, TrustedProxies};

use self::forwarded::{Forwarded, HOST, misconfigured};
use crate::doors::unseen_body;
use crate::net::auth::Token;
use crate::net::body::Body;
use crate::net::problem::Problem;

/// Carries the server's token, because `Authorization` belongs to the client's request.
static TOKEN: HeaderName = HeaderName::from_static("weirgate-token");
/// The `WWW-Authenticate` with which nginx was about to ask for a password.
static CHALLENGE: HeaderName = HeaderName::from_static("x-forwarded-challenge");

/// What a gateway asks.
#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    /// Traefik and Caddy relay a refusal as it is.
    ForwardAuth,
    /// nginx asks for a decision, and gets a refusal packed into a header. The `nginx` module says why.
    AuthRequest,
    /// nginx hands that header back, and gets the refusal as a response for its client.
    Refusal,
    /// nginx checks a password before it asks anyone, so it reports a wrong one here. The answer is 401 or a refusal.
    Unauthorized,
}

impl Endpoint {
    pub fn at(path: &str) -> Option<Self> {
        match path {
            "/v1/forward-auth" => Some(Self::ForwardAuth),
            "/v1/auth-request" => Some(Self::AuthRequest),
            "/v1/auth-request/refusal" => Some(Self::Refusal),
            "/v1/auth-request/unauthorized" => Some(Self::Unauthorized),
            _ => None,
        }
    }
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
        endpoint: Endpoint,
    ) -> Result<Response<Body>, Problem> {
        self.authorize(&headers)?;
        if endpoint == Endpoint::Refusal {
            let refusal =
                nginx::unpack(&headers).ok_or_else(|| misconfigured(format_args!("send weirgate-refusal")))?;
            return Ok(refusal.map(Body::from));
        }
        let (reply, caller) = {
            let forwarded = Forwarded::find(&headers)?;
            if let Some(name) = forwarded.forged {
                let detail = format!("The header {name} is reserved.");
                let refusal = RefusalResponse::of_error(400, &detail, &self.limiter.policy(), (&headers).into());
                return Ok(relay(refusal.into(), endpoint));
            }
            let mut request = self.request(&forwarded, &headers, gateway);
            let caller = self.limiter.identify(&mut request);
            (self.limiter.check(&request), caller)
        };
        let decision = match reply.await {
            Err(Error::BodyNotSeen { rule, attribute, .. }) => {
                return Ok(relay(self.body_not_seen(rule, &attribute, &headers), endpoint));
            }
            result => result?,
        };
        if !decision.allowed {
            return Ok(relay(self.refusal(&decision, &headers), endpoint));
        }
        if decision.delay_ms > 0 {
            Box::pin(tokio::time::sleep(Duration::from_millis(decision.delay_ms))).await;
        }
        if endpoint == Endpoint::Unauthorized {
            return Ok(Box::pin(self.ask_for_password(&decision, &headers)).await);
        }
        // Traefik must remove the client's `X-Forwarded-Host` before it asks, and can restore it only from this answer.
        let host = headers.remove(HOST).filter(|_| endpoint == Endpoint::ForwardAuth);
        // Reusing the request's header map saves an allocation.
        headers.clear();
        headers.extend(host.map(|host| (HeaderName::from_static(HOST), host)));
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

    fn request<'a>(&self, forwarded: &'a Forwarded<'_>, headers: &'a HeaderMap, gateway: Peer) -> Request<'a> {
        let mut request = Request::from_headers(&forwarded.method, &forwarded.target, headers, gateway);
        // `Host` names this server, so the client's host comes from `X-Forwarded-Host` alone.
        for name in ["host", "header.host"] {
            match &forwarded.host {
                Some(host) => request.set(name, &**host),
                None => drop(request.remove(name)),
            }
        }
        if forwarded.has_body {
            // This header tells the limiter that there is a body, which it cannot see.
            request.set("header.transfer-encoding", "chunked");
        }
        if !self.limiter.policy().trusted_proxies().trusts_peer(gateway)
            && let Some(client) = self.one_hop.client(&request)
        {
            request.set("ip", client);
        }
        request
    }

    fn refusal(&self, decision: &Decision, request: &HeaderMap) -> Response<String> {
        let policy = self.limiter.policy();
        let mut response = Response::from(RefusalResponse::new(decision, &policy, request.into()));
        write_headers(decision, policy.headers(), response.headers_mut());
        response
    }

    fn body_not_seen(&self, rule: &str, attribute: &str, request: &HeaderMap) -> Response<String> {
        static LOGGED: Once = Once::new();
        let remedy = "forward auth sees only headers, so limit this route with `weirgate proxy` or middleware";
        let detail = unseen_body::report(rule, attribute, remedy, &LOGGED);
        RefusalResponse::of_error(500, &detail, &self.limiter.policy(), request.into()).into()
    }

    /// No application will see this request, so it is settled here.
    async fn ask_for_password(&self, decision: &Decision, request: &HeaderMap) -> Response<Body> {
        if let Some(ticket) = &decision.ticket {
            let _ = self.limiter.settle(ticket, &Settlement::new().status(401)).await;
        }
        let detail = "This request needs a valid user name and password.";
        let mut response =
            Response::from(RefusalResponse::of_error(401, detail, &self.limiter.policy(), request.into()));
        response.headers_mut().extend(request.get(&CHALLENGE).map(|challenge| (WWW_AUTHENTICATE, challenge.clone())));
        response.map(Body::from)
    }
}

fn relay(refusal: Response<String>, endpoint: Endpoint) -> Response<Body> {
    if endpoint == Endpoint::AuthRequest { nginx::pack(refusal) } else { refusal }.map(Body::from)
}
