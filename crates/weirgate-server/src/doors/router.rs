//! Sends each request of `weirgate serve` to the front door that its path names.

use std::rc::Rc;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use weirgate::http::is_grpc;

use super::api::Api;
use super::envoy::{self, Envoy};
use super::forward_auth::{Endpoint, ForwardAuth};
use crate::net::body::Body;
use crate::net::json;
use crate::net::listen::{Client, Handler};
use crate::net::problem::Problem;

#[derive(Clone)]
pub struct Router {
    /// False with `--envoy-config` alone, when the other doors would admit everything.
    pub has_policy: bool,
    pub api: Api,
    pub envoy: Envoy,
    pub forward_auth: ForwardAuth,
}

impl Handler for Router {
    async fn handle(&self, mut request: Request<Incoming>, client: &Rc<Client>) -> Response<Body> {
        // This future is as large as its largest branch, and is made for every request, so rare branches are boxed,
        // and the others borrow the request.
        match request.uri().path() {
            envoy::SHOULD_RATE_LIMIT => {
                self.envoy.should_rate_limit(&mut request, client).await.unwrap_or_else(envoy::failure)
            }
            "/json" => Box::pin(self.envoy.json(&mut request, client)).await.unwrap_or_else(Problem::into_response),
            "/healthz" => json::healthy(),
            "/healthcheck" => envoy::healthcheck(),
            path if !path.starts_with("/v1/") && is_grpc(request.headers()) => {
                Box::pin(envoy::other_grpc(&mut request, client)).await
            }
            _ if !self.has_policy => {
                let detail = "this server has --envoy-config and no policy: call it by gRPC, or POST to /json";
                Problem::new(StatusCode::NOT_FOUND, detail).into_response()
            }
            path if let Some(endpoint) = Endpoint::at(path) => {
                let answer = self.forward_auth.answer(request.into_parts().0.headers, client.peer(), endpoint);
                answer.await.unwrap_or_else(Problem::into_response)
            }
            _ => self.api.respond(&mut request, client).await.unwrap_or_else(Problem::into_response),
        }
    }
}
