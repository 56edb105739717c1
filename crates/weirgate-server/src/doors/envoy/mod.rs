//! Envoy's rate limit service, decided by the policy or by the files of envoyproxy/ratelimit.

mod by_config;
#[cfg(test)]
mod by_config_tests;
mod by_policy;
mod call;
mod config;
mod environment;
mod grpc;
mod json;
mod metadata;
mod redis;
mod replacement;
mod response;
mod settings;
mod stats;
mod unit;

use std::sync::Arc;

use http::{HeaderMap, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use tonic::Status;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use weirgate::{Limiter, Micros};

pub use self::by_config::Planner;
use self::call::Call;
use self::grpc::EncodedMessage;
pub use self::replacement::{Args, Replacement};
use self::response::{Output, RateLimitResponse};
use self::stats::Event;
use crate::net::auth::{Token, authorize_post};
use crate::net::body::Body;
use crate::net::listen::Client;
use crate::net::problem::Problem;

const SERVICE: &str = "envoy.service.ratelimit.v3.RateLimitService";
pub const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
const CHECK_HEALTH: &str = "/grpc.health.v1.Health/Check";

#[derive(Clone)]
pub struct Envoy {
    limiter: Limiter,
    /// With `--envoy-config`, it decides in place of the policy.
    planner: Option<Arc<Planner>>,
    token: Option<Token>,
}

impl Envoy {
    pub fn new(limiter: Limiter, planner: Option<Arc<Planner>>, token: Option<Token>) -> Self {
        Self { limiter, planner, token }
    }

    pub async fn should_rate_limit(
        &self,
        request: &mut Request<Incoming>,
        client: &Client,
    ) -> Result<Response<Body>, Problem> {
        self.authorize(request)?;
        // The store gets half of the call's deadline, which leaves time for the response to reach Envoy.
        let patience = grpc::timeout(request.headers()).map(|timeout| timeout / 2);
        let call = grpc::receive(request.body_mut(), client).await?;
        let timed = self.planner.as_ref().map(|planner| (planner, self.limiter.clock().now()));
        let answer = self.decide::<EncodedMessage>(&call, patience).await;
        if let Some((planner, started)) = timed {
            planner.stats.time_call(self.limiter.clock().now().saturating_sub(started));
        }
        Ok(answer?.into_response(std::mem::take(request.headers_mut())))
    }

    /// `POST /json`.
    pub async fn json(&self, request: &mut Request<Incoming>, client: &Client) -> Result<Response<Body>, Problem> {
        self.authorize(request)?;
        let call = json::read(&client.read(request.body_mut(), grpc::MAX_MESSAGE_BYTES).await?)?;
        let message: RateLimitResponse = self.decide(&call, None).await?;
        let mut response = crate::net::json::response(json::write(&message), HeaderMap::new());
        if message.overall_code == response::code(true) {
            *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
        }
        Ok(response)
    }

    fn authorize(&self, request: &Request<Incoming>) -> Result<(), Problem> {
        if request.method() != Method::POST {
            return Err(Problem::wrong_method("POST"));
        }
        authorize_post(self.token.as_ref(), request.headers())
    }

    async fn decide<O: Output>(&self, call: &Call, patience: Option<Micros>) -> Result<O, Problem> {
        call.check()
            .inspect_err(|_| self.planner.iter().for_each(|planner| planner.stats.count(Event::ServiceError)))?;
        match &self.planner {
            // Boxing this large future saves a copy each time that the stream's future is moved.
            Some(planner) => Box::pin(planner.decide(call, &self.limiter, patience)).await.map(O::from),
            None => by_policy::decide(call, &self.limiter, patience).await,
        }
    }
}

/// A problem as gRPC reports it.
pub fn failure(problem: Problem) -> Response<Body> {
    grpc::status(problem).into_http()
}

/// Every other gRPC method. Like `/healthz`, the health check says that the process serves, and needs no token.
pub async fn other_grpc(request: &mut Request<Incoming>, client: &Client) -> Response<Body> {
    if request.uri().path() != CHECK_HEALTH {
        return Status::unimplemented(format!("the methods here are {SHOULD_RATE_LIMIT} and {CHECK_HEALTH}"))
            .into_http();
    }
    match grpc::receive::<HealthCheckRequest>(request.body_mut(), client).await {
        Ok(asked) if ["", "ratelimit", SERVICE].contains(&asked.service.as_str()) => {
            EncodedMessage::from(HealthCheckResponse { status: ServingStatus::Serving.into() })
                .into_response(HeaderMap::new())
        }
        Ok(_) => Status::not_found(format!("the service here is {SERVICE}")).into_http(),
        Err(problem) => failure(problem),
    }
}

/// `/healthcheck`, as envoyproxy/ratelimit answers it.
pub fn healthcheck() -> Response<Body> {
    Response::new("OK".into())
}
