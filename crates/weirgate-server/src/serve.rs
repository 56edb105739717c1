//! `weirgate serve`: the front doors that answer with a decision.

use std::rc::Rc;

use http::{Request, Response};
use hyper::body::Incoming;

use crate::api::{self, Api};
use crate::auth::Token;
use crate::body::Body;
use crate::listen::{Client, Handler, Listeners};
use crate::service;

const EXAMPLES: &str = r#"Examples:
  weirgate serve --limit 5/minute
  curl -i -d '{"user": "ann"}' http://127.0.0.1:8080/v1/check

  weirgate serve --policy weirgate.yaml --store redis://127.0.0.1:6379 --listen 0.0.0.0:8080 --token "$TOKEN""#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(id = "serve")]
pub struct Args {
    /// The secret that callers must send as `Authorization: Bearer TOKEN`
    #[arg(long, env = "WEIRGATE_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Listen beyond loopback without a token, where the network keeps strangers out
    #[arg(long, env = "WEIRGATE_NO_AUTH", value_parser = clap::builder::BoolishValueParser::new())]
    no_auth: bool,
    #[command(flatten)]
    service: service::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let listen = &args.service.listen;
    let token = args.token.as_deref().map(|text| Token::new("--token", text)).transpose()?;
    anyhow::ensure!(token.is_none() || !args.no_auth, "--token and --no-auth contradict each other");
    anyhow::ensure!(
        listen.is_local() || token.is_some() || args.no_auth,
        "anyone who can reach {listen} could spend any client's quota: set --token, or --no-auth on a closed network"
    );
    let limiter = args.service.limiter()?;
    let doors = Doors { api: Api::new(limiter.clone(), token) };
    let mut listeners = Listeners::default();
    listeners.add("main", listen, None, move || doors.clone())?;
    args.service.run(listeners, limiter)
}

#[derive(Clone)]
struct Doors {
    api: Api,
}

impl Handler for Doors {
    async fn handle(&self, request: Request<Incoming>, client: &Rc<Client>) -> Response<Body> {
        match request.uri().path() {
            "/healthz" => api::healthy(),
            _ => self.api.handle(request, client).await,
        }
    }
}
