//! A request body that streams through, and reports its progress so that a slow upload can be detected.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::Client;

pub struct TrackedBody {
    body: Incoming,
    client: Rc<Client>,
    is_awaited: bool,
}

impl TrackedBody {
    pub fn new(body: Incoming, client: &Rc<Client>) -> Self {
        Self { body, client: client.clone(), is_awaited: false }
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
    }
}
