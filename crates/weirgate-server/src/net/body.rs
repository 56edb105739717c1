//! The body of every response.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use tower::BoxError;

pub type BoxBody = Pin<Box<dyn http_body::Body<Data = Bytes, Error = BoxError>>>;
pub type PollFrame = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

pub enum Body {
    Whole { data: Bytes, trailers: Option<Box<HeaderMap>> },
    Streamed(Rc<SharedStream>),
}

impl Body {
    pub fn streamed(body: impl http_body::Body<Data = Bytes, Error: Into<BoxError>> + 'static) -> Self {
        let source: BoxBody = Box::pin(body.map_err(Into::into));
        Self::Streamed(Rc::new(SharedStream {
            source: RefCell::new(Some(source)),
            unread: Cell::new(Some(Duration::ZERO)),
        }))
    }
}

impl Default for Body {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl<T: Into<Bytes>> From<T> for Body {
    fn from(data: T) -> Self {
        Self::Whole { data: data.into(), trailers: None }
    }
}

/// A body still being produced. Its source may hold a slot and an upstream connection. It is not polled while the
/// client is not reading, so the connection's timeout check shares it, and drops the source.
pub struct SharedStream {
    source: RefCell<Option<BoxBody>>,
    /// How long the client has left the last frame unread. None while it is the source that is slow.
    unread: Cell<Option<Duration>>,
}

impl SharedStream {
    /// Adds `elapsed` to the time unread. Past `timeout`, drops the source and returns false.
    pub fn check_timeout(&self, elapsed: Duration, timeout: Duration) -> bool {
        self.unread.set(self.unread.get().map(|unread| unread + elapsed));
        let stalled = self.unread.get().is_some_and(|unread| unread > timeout);
        if stalled {
            self.source.take();
        }
        !stalled
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> PollFrame {
        match self.get_mut() {
            Self::Whole { data, .. } if !data.is_empty() => Poll::Ready(Some(Ok(Frame::data(std::mem::take(data))))),
            Self::Whole { trailers, .. } => Poll::Ready(trailers.take().map(|fields| Ok(Frame::trailers(*fields)))),
            Self::Streamed(stream) => {
                let frame = match &mut *stream.source.borrow_mut() {
                    Some(source) => source.as_mut().poll_frame(context),
                    None => Poll::Ready(Some(Err("the client stopped reading".into()))),
                };
                stream.unread.set(frame.is_ready().then_some(Duration::ZERO));
                frame
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole { data, trailers } => data.is_empty() && trailers.is_none(),
            Self::Streamed(stream) => stream.source.borrow().as_ref().is_some_and(|source| source.is_end_stream()),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole { data, trailers: None } => SizeHint::with_exact(data.len() as u64),
            Self::Whole { .. } => SizeHint::default(),
            Self::Streamed(stream) => stream.source.borrow().as_ref().map(|body| body.size_hint()).unwrap_or_default(),
        }
    }
}
