//! A proxied response's body.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, SizeHint};
use hyper::body::Incoming;
use tower::BoxError;

use super::pool::{Connection, Pool};
use super::transfer::StallTimer;
use crate::net::body::PollFrame;

/// Fails if the upstream stalls. Dropping it returns its HTTP/1 connection to the pool.
pub struct Download {
    pub body: Incoming,
    pub connection: Option<(Connection, Rc<Pool>)>,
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
        if let Some((connection, pool)) = self.connection.take() {
            pool.put(connection);
        }
    }
}
