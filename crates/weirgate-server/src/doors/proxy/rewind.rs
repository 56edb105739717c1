//! Keeps the start of a gRPC call's body, so that a call that the upstream refused can be sent again.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame};
use tower::BoxError;

use super::http2::Stream;
use super::transfer::Upload;
use crate::net::body::PollFrame;

const MAX_KEPT_BYTES: usize = 64 << 10;

struct Shared {
    /// None once another attempt has taken it.
    rest: Option<Upload>,
    /// None once too much has been sent, or the call has been answered.
    sent: Option<BytesMut>,
}

/// The body that is returned also holds `stream` for as long as it is being sent.
pub fn rewindable(upload: Upload, stream: Stream) -> (Upload, Rewind) {
    let shared = Rc::new(RefCell::new(Shared { rest: Some(upload), sent: Some(BytesMut::new()) }));
    (Upload::new(Recording { shared: shared.clone(), _stream: stream }), Rewind(shared))
}

/// Dropping it frees what was kept.
pub struct Rewind(Rc<RefCell<Shared>>);

impl Rewind {
    /// The whole body, if all that was sent of it has been kept.
    pub fn rewind(self) -> Option<Upload> {
        let shared = &mut *self.0.borrow_mut();
        Some(Upload::new(Rewound { sent: shared.sent.take()?.freeze(), rest: shared.rest.take()? }))
    }
}

impl Drop for Rewind {
    fn drop(&mut self) {
        self.0.borrow_mut().sent = None;
    }
}

struct Recording {
    shared: Rc<RefCell<Shared>>,
    _stream: Stream,
}

impl Body for Recording {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> PollFrame {
        let Shared { rest: Some(rest), sent } = &mut *self.shared.borrow_mut() else {
            return Poll::Ready(Some(Err("the call was sent again".into())));
        };
        let Some(frame) = ready!(Pin::new(rest).poll_frame(context)) else { return Poll::Ready(None) };
        match (frame.as_ref().ok().and_then(Frame::data_ref), &mut *sent) {
            (Some(data), Some(sent)) if sent.len() + data.len() <= MAX_KEPT_BYTES => sent.extend_from_slice(data),
            _ => *sent = None,
        }
        Poll::Ready(Some(frame))
    }

    fn is_end_stream(&self) -> bool {
        self.shared.borrow().rest.as_ref().is_some_and(Upload::is_end_stream)
    }
}

struct Rewound {
    sent: Bytes,
    rest: Upload,
}

impl Body for Rewound {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> PollFrame {
        if !self.sent.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.sent)))));
        }
        Pin::new(&mut self.rest).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.sent.is_empty() && self.rest.is_end_stream()
    }
}
