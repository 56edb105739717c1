//! The admin listener: health, metrics, the admin API and the dashboard.

mod access;
mod action_body;
mod actions;
mod pages;
mod reports;

use std::rc::Rc;
use std::sync::Arc;

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use serde_json::Value;
use weirgate::observe::METRICS_CONTENT_TYPE;
use weirgate::{Limiter, MILLISECOND};

use self::access::Access;
use crate::net::auth::Token;
use crate::net::body::Body;
use crate::net::listen::{Address, Client, Handler};
use crate::net::problem::Problem;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:9090";
const MAX_BODY_BYTES: usize = 256 << 10;

/// The dashboard loads only its own files, and no other page may frame it.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(clap::Args)]
#[group(id = "admin")]
pub struct Args {
    /// The secret for the admin API and the dashboard, which are off beyond loopback without it
    #[arg(long, env = "WEIRGATE_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    admin_token: Option<String>,
    /// Do not count decisions, keep top clients or log refusals
    #[arg(long, env = "WEIRGATE_NO_METRICS", value_parser = clap::builder::BoolishValueParser::new())]
    pub no_metrics: bool,
}

#[derive(Clone)]
pub struct Admin {
    limiter: Limiter,
    /// The front doors' own metrics, which follow the limiter's.
    registry: Arc<Registry>,
    access: Access,
    started_ms: u64,
}

/// One endpoint of the admin API. It is given a POST's body or a GET's query.
type Operation = fn(&Admin, &[u8]) -> Result<Value, Problem>;

impl Admin {
    pub fn new(args: &Args, address: &Address, limiter: Limiter, registry: Registry) -> anyhow::Result<Self> {
        let token = args.admin_token.as_deref().map(|text| Token::new("--admin-token", text)).transpose()?;
        let access = Access::new(token, address);
        if matches!(access, Access::Closed) {
            tracing::info!("the admin API and the dashboard are off: {address} needs --admin-token");
        }
        Ok(Self { started_ms: limiter.clock().now() / MILLISECOND, limiter, registry: registry.into(), access })
    }

    async fn respond(&self, request: Request<Incoming>, client: &Client) -> Result<Response<Body>, Problem> {
        let (head, mut body) = request.into_parts();
        let path = head.uri.path();
        let reads =
            || matches!(head.method, Method::GET | Method::HEAD).then_some(()).ok_or(Problem::wrong_method("GET"));
        if path == "/healthz" {
            return Ok(crate::net::json::healthy());
        }
        if path == "/metrics" {
            reads()?;
            let metrics = self.run_blocking(Self::metrics).await?;
            return Ok(respond_with(METRICS_CONTENT_TYPE, metrics));
        }
        if let Some((content_type, text)) = pages::at(path) {
            self.access.check_page(&head)?;
            return reads().map(|()| respond_with(content_type, text));
        }
        let (run, input) = if let Some(report) = reports::at(path) {
            self.access.check_api(&head).and_then(|()| reads())?;
            (report, head.uri.query().unwrap_or_default().to_owned().into())
        } else if let Some(action) = actions::at(path) {
            self.access.check_api(&head)?;
            if head.method != Method::POST {
                return Err(Problem::wrong_method("POST"));
            }
            (action, client.read(&mut body, MAX_BODY_BYTES).await?)
        } else {
            let detail = "there is nothing at this path of the admin listener; /openapi.yaml lists what there is";
            return Err(Problem::new(StatusCode::NOT_FOUND, detail));
        };
        let text = self.run_blocking(move |admin| run(admin, &input).map(|value| format!("{value}\n"))).await??;
        Ok(respond_with("application/json", text))
    }

    fn metrics(&self) -> String {
        let mut text = self.limiter.metrics();
        prometheus_text::encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }

    /// Calls `run` on another thread, because this worker's other connections are waiting for decisions.
    async fn run_blocking<T: Send + 'static>(
        &self,
        run: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let admin = self.clone();
        let done = tokio::task::spawn_blocking(move || run(&admin)).await;
        done.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))
    }
}

impl Handler for Admin {
    async fn handle(&self, request: Request<Incoming>, client: &Rc<Client>) -> Response<Body> {
        let mut response = self.respond(request, client).await.unwrap_or_else(Problem::into_response);
        let headers = [
            (CACHE_CONTROL, "no-store"),
            (CONTENT_SECURITY_POLICY, CONTENT_POLICY),
            (REFERRER_POLICY, "same-origin"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

fn respond_with(content_type: &'static str, body: impl Into<Body>) -> Response<Body> {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
