//! A proxied request's body, the timeout on an exchange that makes no progress, and the ways in which one fails.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body::{Body, SizeHint};
use http_body_util::BodyExt;
use tokio::time::{Instant, Sleep, sleep_until};
use tower::BoxError;

use crate::net::body::{BoxBody, PollFrame};
use crate::net::problem::Problem;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect")]
    Connect(#[from] io::Error),
    #[error(transparent)]
    Exchange(#[from] hyper::Error),
    #[error("it switched protocols unasked")]
    UnrequestedUpgrade,
    #[error("it did not answer in time")]
    UpstreamStalled,
    #[error("the client stopped sending the request's body")]
    ClientStalled,
    #[error("the request's host and path make no URL")]
    BadTarget,
}

impl Failure {
    pub fn is_upstreams_fault(&self) -> bool {
        self.problem().status.is_server_error()
    }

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

/// The state of the request's body, from which a [`StallTimer`] tells which side has stalled.
struct Progress {
    last_frame_at: Cell<Instant>,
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
        let progress = Progress { last_frame_at: Cell::new(Instant::now()), awaits_client: Cell::new(false) };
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
            progress.last_frame_at.set(Instant::now());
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

/// Fails an exchange in which nothing has been sent, in either direction, for a whole timeout.
pub struct StallTimer {
    timeout: Duration,
    upload: Option<Rc<Progress>>,
    /// Set only while the proxy waits for the upstream, not while a response waits for its client.
    waiting_since: Option<Instant>,
    pub alarm: Alarm,
}

/// Fires no later than a [`StallTimer`] is due, and is put off only once it has fired. It passes from one exchange of a
/// connection to the next, which saves setting and cancelling a timer for every request and every streamed frame.
#[derive(Default)]
pub struct Alarm(Option<Pin<Box<Sleep>>>);

impl StallTimer {
    pub fn new(timeout: Duration, upload: &Upload) -> Self {
        let upload = upload.0.as_ref().map(|(_, progress)| progress.clone());
        Self { timeout, upload, waiting_since: None, alarm: Alarm::default() }
    }

    /// Awaits `work`, and fails if the exchange stalls first.
    pub fn guard<F: Future>(&mut self, mut work: Pin<&mut F>) -> impl Future<Output = Result<F::Output, Failure>> {
        poll_fn(move |context| self.check(work.as_mut().poll(context), context))
    }

    /// Returns `poll`, or a failure if it has been pending for a whole timeout.
    pub fn check<T>(&mut self, poll: Poll<T>, context: &mut Context<'_>) -> Poll<Result<T, Failure>> {
        if poll.is_ready() {
            self.waiting_since = None;
            return poll.map(Ok);
        }
        self.poll_stalled(context).map(Err)
    }

    fn poll_stalled(&mut self, context: &mut Context<'_>) -> Poll<Failure> {
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        let alarm = self.alarm.0.get_or_insert_with(|| Box::pin(sleep_until(since + self.timeout)));
        loop {
            ready!(alarm.as_mut().poll(context));
            let due = self.upload.as_ref().map_or(since, |upload| upload.last_frame_at.get().max(since)) + self.timeout;
            match &self.upload {
                _ if due > alarm.deadline() => alarm.as_mut().reset(due),
                Some(upload) if upload.awaits_client.get() => return Poll::Ready(Failure::ClientStalled),
                _ => return Poll::Ready(Failure::UpstreamStalled),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::pin::pin;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_alarm_from_an_earlier_exchange_does_not_shorten_the_timeout() {
        let timeout = Duration::from_secs(10);
        for pause in [Duration::ZERO, timeout * 3] {
            let mut first = StallTimer::new(timeout, &Upload::default());
            first.guard(pin!(sleep(timeout / 2))).await.unwrap();
            sleep(pause).await;

            let mut second = StallTimer { alarm: first.alarm, ..StallTimer::new(timeout, &Upload::default()) };
            let started = Instant::now();
            assert!(matches!(second.guard(pin!(pending::<()>())).await, Err(Failure::UpstreamStalled)));
            assert_eq!(started.elapsed(), timeout);
        }
    }
}
