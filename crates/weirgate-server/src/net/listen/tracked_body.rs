//! A request body that streams through, and reports its progress so that a slow upload can be detected.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::Client;
use super::client::RequestBody;

pub struct TrackedBody {
    body: Incoming,
    client: Rc<Client>,
    is_awaited: bool,
    /// Whether the connection's [`RequestBody`] is this one, and unfinished.
    is_current: bool,
}

impl TrackedBody {
    pub fn new(body: Incoming, client: &Rc<Client>) -> Self {
        let is_current = client.request_body.get() == RequestBody::Unread;
        if is_current {
            client.request_body.set(RequestBody::Waiting);
        }
        Self { body, client: client.clone(), is_awaited: false, is_current }
    }

    fn finish(&mut self, state: RequestBody) {
        if std::mem::take(&mut self.is_current) {
            self.client.request_body.set(state);
        }
    }

    fn set_awaited(&mut self, is_awaited: bool) {
        let was_awaited = std::mem::replace(&mut self.is_awaited, is_awaited);
        self.client.awaited_bodies.update(|count| count + u32::from(is_awaited) - u32::from(was_awaited));
    }
}

impl Body for TrackedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        self.set_awaited(polled.is_pending());
        if let Poll::Ready(Some(Ok(frame))) = &polled {
            self.client.received(frame.data_ref().map_or(0, Bytes::len));
        }
        let has_trailers = matches!(&polled, Poll::Ready(Some(Ok(frame))) if frame.is_trailers());
        if has_trailers || matches!(polled, Poll::Ready(None)) || self.body.is_end_stream() {
            self.finish(RequestBody::Read);
        } else if self.is_current {
            self.client.request_body.set(RequestBody::Streaming);
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for TrackedBody {
    fn drop(&mut self) {
        self.set_awaited(false);
        self.finish(RequestBody::Unread);
    }
}
