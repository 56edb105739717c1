//! One attempt to get a response from one address, and whether another may follow it.

use std::pin::pin;

use h2::Reason;
use http::header::HOST;
use http::{Request, Response, Uri, Version};
use http_body::Body as _;
use hyper::body::Incoming;
use tokio::time::Instant;

use super::download::Carrier;
use super::pool::Pool;
use super::rewind::rewindable;
use super::transfer::{Failure, StallTimer, Upload};

pub type Attempt = Result<(Response<Incoming>, Carrier), Box<Failed>>;

pub struct Failed {
    pub failure: Failure,
    /// The request, if it is safe to send again.
    pub request: Option<Request<Upload>>,
    /// Whether a connection that had worked was closed, which a healthy upstream does too.
    pub was_stale: bool,
}

fn failed(failure: impl Into<Failure>, request: Option<Request<Upload>>, was_stale: bool) -> Box<Failed> {
    Box::new(Failed { failure: failure.into(), request, was_stale })
}

/// `reuse_at` is the present time if an idle connection may be reused, and `None` if a new one must be opened.
pub async fn http1(
    pool: &Pool,
    request: Request<Upload>,
    stall: &mut StallTimer,
    reuse_at: Option<Instant>,
) -> Attempt {
    let reused = reuse_at.and_then(|now| pool.take(now));
    let is_reused = reused.is_some();
    let mut connection = match reused {
        Some(connection) => connection,
        // Boxed to keep the usual path's future small.
        None => match Box::pin(pool.connect(!request.body().is_end_stream())).await {
            Ok(connection) => connection,
            Err(failure) => return Err(failed(failure, Some(request), false)),
        },
    };
    stall.alarm = std::mem::take(&mut connection.alarm);
    let changes_nothing = request.method().is_safe() && request.body().is_end_stream();
    let copy = changes_nothing.then(|| (request.method().clone(), request.uri().clone(), request.headers().clone()));
    let mut error = match stall.guard(pin!(connection.sender.try_send_request(request))).await {
        Ok(Ok(response)) => return Ok((response, Carrier::Http1(connection))),
        Ok(Err(error)) => error,
        Err(stalled) => return Err(failed(stalled, None, false)),
    };
    let is_closed = !error.error().is_parse();
    // A new connection is reset if the upstream stops with the request still unread in its queue.
    let copy = copy.filter(|_| is_closed && (is_reused || !error.error().is_incomplete_message()));
    let request = error.take_message().or_else(|| {
        let mut again = Request::default();
        (*again.method_mut(), *again.uri_mut(), *again.headers_mut()) = copy?;
        Some(again)
    });
    Err(failed(error.into_error(), request, is_reused && is_closed))
}

pub async fn grpc(pool: &Pool, request: Request<Upload>, stall: &mut StallTimer) -> Attempt {
    let stream = match pool.http2_stream().await {
        Ok(stream) => stream,
        Err(failure) => return Err(failed(failure, Some(request), false)),
    };
    let (head, upload) = request.into_parts();
    let mut sent = head.clone();
    let host = sent.headers.remove(HOST).unwrap_or_else(|| pool.host.clone());
    let target = Uri::builder().scheme(pool.target.upstream.url.scheme.clone()).authority(host.as_bytes());
    sent.uri =
        target.path_and_query(head.uri.to_string()).build().map_err(|_| failed(Failure::BadTarget, None, false))?;
    sent.version = Version::HTTP_2;
    let (upload, rewind) = rewindable(upload, stream.clone());
    let mut error = match stall.guard(pin!(stream.sender().try_send_request(Request::from_parts(sent, upload)))).await {
        Ok(Ok(response)) => return Ok((response, Carrier::Http2 { _stream: stream })),
        Ok(Err(error)) => error,
        Err(stalled) => {
            if matches!(stalled, Failure::UpstreamStalled) {
                stream.retire_connection();
            }
            return Err(failed(stalled, None, false));
        }
    };
    let cause = std::error::Error::source(error.error()).and_then(|cause| cause.downcast_ref::<h2::Error>());
    // The upstream promises that it has not acted on a stream that it refuses, or that comes after its GOAWAY's last.
    let is_refused = cause.is_some_and(|cause| {
        cause.is_remote()
            && cause.reason() == Some(if cause.is_go_away() { Reason::NO_ERROR } else { Reason::REFUSED_STREAM })
    });
    let is_reset = cause.is_some_and(h2::Error::is_reset);
    let is_unsent = is_refused || error.take_message().is_some();
    if is_unsent {
        stream.retire_connection();
    }
    let request = is_unsent.then(|| rewind.rewind()).flatten().map(|upload| Request::from_parts(head, upload));
    Err(failed(error.into_error(), request, is_unsent || is_reset))
}
