//! From the limiter's reply to the response.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use pin_project_lite::pin_project;
use tower::Service;

use super::Body;
use super::exchange::{Arrival, Exit};
use crate::{Admission, Error, Reply};

type Answer = Result<Admission, Error>;

pin_project! {
    /// The response of a [`RateLimit`](super::RateLimit). Dropping it frees the request's slots.
    pub struct ResponseFuture<S, B>
    where
        S: Service<Request<Body<B>>>,
    {
        #[pin]
        state: State<S::Future, S, B>,
    }
}

pin_project! {
    #[project = Projected]
    enum State<F, S, B> {
        // For a remote store, or for a turn.
        Waiting { reply: Pin<Box<dyn Future<Output = Answer> + Send>>, parked: Option<Box<(Arrival<B>, S)>> },
        // A request that was skipped has no exit.
        Running { #[pin] future: F, exit: Option<Exit> },
        Refused { response: Option<Response<Bytes>> },
    }
}

/// The limiter's reply if it has come and asks for no delay, and otherwise one that comes when both are true.
#[inline]
#[expect(clippy::result_large_err, reason = "the rare case is no larger than the usual one")]
pub(super) fn at_once(reply: Reply<Answer>) -> Result<Answer, Reply<Answer>> {
    match reply.ready()? {
        Ok(admission) if admission.decision.delay_ms > 0 => Err(Reply::now(Ok(admission))),
        answer => Ok(answer),
    }
}

impl<S: Service<Request<Body<B>>>, B: http_body::Body> ResponseFuture<S, B> {
    pub(super) fn skipped(arrival: Arrival<B>, inner: &mut S) -> Self {
        Self { state: State::Running { future: inner.call(arrival.skip()), exit: None } }
    }

    #[inline]
    pub(super) fn decided(arrival: Arrival<B>, answer: Answer, inner: &mut S) -> Self {
        let state = match answer {
            Ok(admission) if admission.decision.allowed => {
                let (request, exit) = arrival.admit(admission);
                State::Running { future: inner.call(request), exit: Some(exit) }
            }
            refusal => State::Refused { response: Some(arrival.refuse(refusal)) },
        };
        Self { state }
    }

    pub(super) fn waiting(arrival: Arrival<B>, reply: Reply<Answer>, inner: S) -> Self {
        let reply = Box::pin(async move {
            let admission = reply.await?;
            if admission.decision.delay_ms > 0 {
                tokio::time::sleep(Duration::from_millis(admission.decision.delay_ms)).await;
            }
            Ok(admission)
        });
        Self { state: State::Waiting { reply, parked: Some(Box::new((arrival, inner))) } }
    }
}

impl<S, B, R> Future for ResponseFuture<S, B>
where
    S: Service<Request<Body<B>>, Response = Response<R>>,
    B: http_body::Body,
{
    type Output = Result<Response<Body<R>>, S::Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        const FINISHED: &str = "a response was polled after it had finished";
        loop {
            match self.as_mut().project().state.project() {
                Projected::Waiting { reply, parked } => {
                    let answer = ready!(reply.as_mut().poll(context));
                    let (arrival, mut inner) = *parked.take().expect(FINISHED);
                    self.set(Self::decided(arrival, answer, &mut inner));
                }
                Projected::Running { future, exit } => {
                    return Poll::Ready(match (ready!(future.poll(context)), exit) {
                        (Ok(response), Some(exit)) => Ok(exit.answer(response)),
                        (Ok(response), None) => Ok(response.map(|body| Body::new(body, None))),
                        (Err(error), exit) => {
                            exit.iter_mut().for_each(Exit::fail);
                            Err(error)
                        }
                    });
                }
                Projected::Refused { response } => {
                    return Poll::Ready(Ok(response.take().expect(FINISHED).map(Body::whole)));
                }
            }
        }
    }
}
