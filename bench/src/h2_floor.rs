//! The least that a gRPC server on `h2` can cost: `h2_floor PORT` gives every call a fixed OK.

use std::error::Error;

use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use tokio::net::{TcpListener, TcpStream};

/// A message whose first field, the overall code, is 1.
const OK: Bytes = Bytes::from_static(&[0, 0, 0, 0, 2, 8, 1]);

async fn answer(mut body: RecvStream, mut respond: SendResponse<Bytes>) -> Result<(), h2::Error> {
    while let Some(data) = body.data().await {
        body.flow_control().release_capacity(data?.len())?;
    }
    let mut head = Response::new(());
    head.headers_mut().insert(http::header::CONTENT_TYPE, const { HeaderValue::from_static("application/grpc") });
    let mut stream = respond.send_response(head, false)?;
    stream.send_data(OK, false)?;
    let status = const { (HeaderName::from_static("grpc-status"), HeaderValue::from_static("0")) };
    stream.send_trailers(HeaderMap::from_iter([status]))
}

async fn serve(socket: TcpStream) -> Result<(), h2::Error> {
    let mut connection = h2::server::Builder::new().initial_connection_window_size(1 << 20).handshake(socket).await?;
    while let Some((request, respond)) = connection.accept().await.transpose()? {
        tokio::spawn(answer(request.into_body(), respond));
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let port: u16 = arguments.first().ok_or("usage: h2_floor PORT")?.parse()?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        tokio::spawn(serve(socket));
    }
}
