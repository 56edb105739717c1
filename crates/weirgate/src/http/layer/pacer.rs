//! Lets a body's bytes out as fast as its limits allow.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use crate::policy::Direction;
use crate::{Hold, Pace, Reply, Settlement};

/// Keeps a pacer that is granted no bytes from asking again in a busy loop.
const LEAST_WAIT: Duration = Duration::from_millis(1);

#[derive(Debug, thiserror::Error)]
#[error("the bandwidth limit is 0")]
pub(super) struct ZeroLimit;

pub(super) struct Pacer {
    hold: Arc<Hold>,
    direction: Direction,
    step: Step,
}

enum Step {
    Idle,
    Asking(Reply<Option<Pace>>),
    Sleeping(Pin<Box<Sleep>>, u64),
}

impl Pacer {
    /// `None` if no rule counts this body's bytes.
    pub(super) fn new(hold: &Arc<Hold>, direction: Direction) -> Option<Self> {
        hold.paces(direction).then(|| Self { hold: hold.clone(), direction, step: Step::Idle })
    }

    /// Waits until some of `wanted` bytes may go, and says how many.
    pub(super) fn poll_grant(&mut self, wanted: usize, context: &mut Context<'_>) -> Poll<Result<usize, ZeroLimit>> {
        loop {
            let bytes = match &mut self.step {
                Step::Idle => {
                    self.step = Step::Asking(self.hold.pace(self.direction, wanted as u64));
                    continue;
                }
                Step::Asking(reply) => match ready!(Pin::new(reply).poll(context)) {
                    Some(Pace { bytes: bytes @ 1.., wait: Duration::ZERO }) => bytes,
                    Some(Pace { bytes, wait }) => {
                        self.step = Step::Sleeping(Box::pin(sleep(wait.max(LEAST_WAIT))), bytes);
                        continue;
                    }
                    None => {
                        self.step = Step::Idle;
                        return Poll::Ready(Err(ZeroLimit));
                    }
                },
                Step::Sleeping(timer, bytes) => {
                    ready!(timer.as_mut().poll(context));
                    *bytes
                }
            };
            self.step = Step::Idle;
            if bytes > 0 {
                return Poll::Ready(Ok(wanted.min(bytes as usize)));
            }
        }
    }
}

/// Refunds the estimate of a body that sent nothing. For any other body, its first grant has done so.
impl Drop for Pacer {
    fn drop(&mut self) {
        self.hold.report(&Settlement::new().cost(self.direction.attribute(), 0));
    }
}
