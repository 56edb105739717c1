//! The two bodies of a proxied exchange, and the timeout on their standing still.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body::{Body, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, Sleep};
use tower::BoxError;

use super::pool::{Link, Pool};
use crate::net::body::{BoxBody, PollFrame};
use crate::net::problem::Problem;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect")]
    Connect(#[from] io::Error),
    #[error(transparent)]
    Exchange(#[from] hyper::Error),
    #[error("it switched protocols unasked")]
    UnaskedUpgrade,
    #[error("it did not answer in time")]
    UpstreamStalled,
    #[error("the client stopped sending the request's body")]
    ClientStalled,
    #[error("the request's host and path make no URL")]
    BadTarget,
}

impl Failure {
    /// What the client is told. The cause stays in the log, since it describes the network behind the proxy.
    pub fn problem(&self) -> Problem {
        let timed_out = || Problem::new(StatusCode::GATEWAY_TIMEOUT, "the upstream did not answer in time");
        match self {
            Self::ClientStalled => Problem::new(StatusCode::REQUEST_TIMEOUT, self),
            Self::BadTarget => Problem::bad_request(self),
            Self::Exchange(error) if error.is_user() => Problem::bad_request("the request's body was cut short"),
            Self::Connect(error) if error.kind() == io::ErrorKind::TimedOut => timed_out(),
            Self::UpstreamStalled => timed_out(),
            _ => Problem::new(StatusCode::BAD_GATEWAY, "the upstream gave no valid answer"),
        }
    }
}

/// How the request's body is getting on.
struct Progress {
    moved: Cell<Instant>,
    awaits_client: Cell<bool>,
}

/// The request's body.
#[derive(Default)]
pub struct Upload(Option<(BoxBody, Rc<Progress>)>);

impl Upload {
    pub fn new(body: impl Body<Data = Bytes, Error: Into<BoxError>> + 'static) -> Self {
        if body.is_end_stream() {
            return Self(None);
        }
        let progress = Progress { moved: Cell::new(Instant::now()), awaits_client: Cell::new(false) };
        Self(Some((Box::pin(body.map_err(Into::into)), Rc::new(progress))))
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> PollFrame {
        let Some((body, progress)) = &mut self.0 else { return Poll::Ready(None) };
        let frame = body.as_mut().poll_frame(context);
        progress.awaits_client.set(frame.is_pending());
        if frame.is_ready() {
            progress.moved.set(Instant::now());
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|(body, _)| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |(body, _)| body.size_hint())
    }
}

/// Fails an exchange in which nothing has moved, in either direction, for a whole timeout.
pub struct Stall {
    timeout: Duration,
    upload: Option<Rc<Progress>>,
    /// Runs only while the proxy waits for the upstream, not while a response waits for its client.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Stall {
    pub fn new(timeout: Duration, upload: &Upload) -> Self {
        Self { timeout, upload: upload.0.as_ref().map(|(_, progress)| progress.clone()), timer: None }
    }

    /// Passes on `poll`, unless it has been pending for too long.
    pub fn guard<T>(&mut self, poll: Poll<T>, context: &mut Context<'_>) -> Poll<Result<T, Failure>> {
        if poll.is_ready() {
            self.timer = None;
            return poll.map(Ok);
        }
        let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(self.timeout)));
        loop {
            ready!(timer.as_mut().poll(context));
            match &self.upload {
                Some(upload) if upload.moved.get() + self.timeout > timer.deadline() => {
                    timer.as_mut().reset(upload.moved.get() + self.timeout);
                }
                Some(upload) if upload.awaits_client.get() => return Poll::Ready(Err(Failure::ClientStalled)),
                _ => return Poll::Ready(Err(Failure::UpstreamStalled)),
            }
        }
    }
}

/// The response's body. It returns its HTTP/1 connection to the pool.
pub struct Download {
    pub body: Incoming,
    pub link: Option<(Link, Rc<Pool>)>,
    pub stall: Stall,
}

impl Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> PollFrame {
        let Self { body, link, stall } = self.get_mut();
        let frame = match link {
            None => Pin::new(body).poll_frame(context),
            Some((link, _)) => {
                let mut take = || Pin::new(&mut *body).poll_frame(&mut Context::from_waker(Waker::noop()));
                match take() {
                    Poll::Pending => {
                        link.drive(context);
                        take()
                    }
                    frame => frame,
                }
            }
        };
        let frame = ready!(stall.guard(frame, context))?;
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
        if let Some((link, pool)) = self.link.take() {
            pool.put(link);
        }
    }
}
