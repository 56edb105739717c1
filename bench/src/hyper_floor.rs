//! The least that an HTTP/1.1 server on hyper can cost: `hyper_floor PORT` gives every request a fixed reply.

use std::error::Error;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

async fn answer(request: Request<Incoming>) -> hyper::Result<Response<Full<Bytes>>> {
    let mut body = request.into_body();
    while body.frame().await.transpose()?.is_some() {}
    Ok(Response::new(Full::from(r#"{"allowed":true}"#)))
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let port: u16 = arguments.first().ok_or("usage: hyper_floor PORT")?.parse()?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().writev(false).serve_connection(TokioIo::new(stream), service_fn(answer)));
    }
}
