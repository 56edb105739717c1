//! A proxied response's body.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, SizeHint};
use hyper::body::Incoming;
use tower::BoxError;

use super::balancer::Lease;
use super::http2::Stream;
use super::pool::Connection;
use super::transfer::StallTimer;
use crate::net::body::PollFrame;

/// What a response arrives on.
pub enum Carrier {
    Http1(Connection),
    Http2 { _stream: Stream },
}

/// Fails if the upstream stalls. Dropping it returns its HTTP/1 connection to the pool.
pub struct Download {
    pub body: Incoming,
    pub carrier: Option<Carrier>,
    pub lease: Lease,
    pub stall: StallTimer,
}

impl Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> PollFrame {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        let frame = ready!(self.stall.check(frame, context))?;
        Poll::Ready(frame.map(|frame| frame.map_err(Into::into)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if let Some(Carrier::Http1(mut connection)) = self.carrier.take() {
            connection.alarm = std::mem::take(&mut self.stall.alarm);
            self.lease.put(connection);
        }
    }
}
