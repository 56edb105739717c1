use std::{
    cell::Cell,
    pin::Pin,
    task::{Context, Poll},
};

/// An answer that may have to come from another machine.
///
/// Await it, or block on it with [`wait`](Self::wait). From memory or a file it is ready at once, and neither costs
/// anything. It needs no particular runtime.
#[must_use = "await the reply, or call `wait`"]
pub struct Reply<T>(Inner<T>);

/// A reply that is not ready.
pub(crate) type Later<T> = Pin<Box<dyn Future<Output = T> + Send>>;

enum Inner<T> {
    Ready(T),
    Pending(Later<T>),
    Taken,
}

impl<T> Reply<T> {
    /// A reply that is ready.
    #[inline]
    pub fn now(value: T) -> Self {
        Self(Inner::Ready(value))
    }

    /// A reply that is ready when `future` is.
    pub fn later(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Inner::Pending(Box::pin(future)))
    }

    /// Runs `future` as far as it can go without waiting, so that it is ready at once if all that it awaits is.
    pub fn eager(future: impl Future<Output = T> + Send + 'static) -> Self {
        let mut future = Box::pin(future);
        match future.as_mut().poll(&mut Context::from_waker(std::task::Waker::noop())) {
            Poll::Ready(value) => Self::now(value),
            Poll::Pending => Self(Inner::Pending(future)),
        }
    }

    /// The answer if it is already here, and otherwise the reply itself.
    #[inline]
    pub fn ready(self) -> Result<T, Self> {
        match self.0 {
            Inner::Ready(value) => Ok(value),
            pending => Err(Self(pending)),
        }
    }

    /// [`ready`](Self::ready), for a future that will await the reply. A `Reply` has room for the answer, and would
    /// add that to the future's size twice.
    #[inline]
    pub(crate) fn ready_or_later(self) -> Result<T, Later<T>> {
        match self.0 {
            Inner::Ready(value) => Ok(value),
            Inner::Pending(future) => Err(future),
            Inner::Taken => panic!("a reply was used after it had finished"),
        }
    }

    /// The answer if it is already here. Unlike [`ready`](Self::ready), it moves nothing.
    #[cfg(any(feature = "file", feature = "redis"))]
    #[inline]
    pub(crate) fn peek(&self) -> Option<&T> {
        if let Inner::Ready(value) = &self.0 { Some(value) } else { None }
    }

    /// Blocks this thread until the answer is here.
    #[inline]
    pub fn wait(self) -> T {
        match self.0 {
            Inner::Ready(value) => value,
            Inner::Pending(future) => block_on(future),
            Inner::Taken => panic!("a reply was waited for after it had finished"),
        }
    }

    /// Converts the answer when it comes.
    #[inline]
    pub fn map<U>(self, convert: impl FnOnce(T) -> U + Send + 'static) -> Reply<U>
    where
        T: Send + 'static,
    {
        match self.ready_or_later() {
            Ok(value) => Reply::now(convert(value)),
            Err(pending) => Reply::later(async move { convert(pending.await) }),
        }
    }

    /// Follows the answer with a second request.
    #[inline]
    pub fn then<U: Send + 'static>(self, next: impl FnOnce(T) -> Reply<U> + Send + 'static) -> Reply<U>
    where
        T: Send + 'static,
    {
        match self.ready_or_later() {
            Ok(value) => next(value),
            Err(pending) => Reply::later(async move { next(pending.await).await }),
        }
    }
}

impl<T: Send + 'static> Reply<Vec<T>> {
    /// The answers of several replies, in order.
    pub fn all(replies: Vec<Reply<T>>) -> Self {
        Self::eager(async move {
            let mut answers = Vec::with_capacity(replies.len());
            for reply in replies {
                answers.push(reply.await);
            }
            answers
        })
    }
}

// The value is moved out, never pinned.
impl<T> Unpin for Reply<T> {}

impl<T> Future for Reply<T> {
    type Output = T;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        if let Inner::Pending(future) = &mut self.0 {
            return future.as_mut().poll(context);
        }
        match std::mem::replace(&mut self.0, Inner::Taken) {
            Inner::Ready(value) => Poll::Ready(value),
            _ => panic!("a reply was polled after it had finished"),
        }
    }
}

thread_local! {
    static IS_BLOCKING: Cell<bool> = const { Cell::new(false) };
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let was_blocking = IS_BLOCKING.replace(true);
    let value = pollster::block_on(future);
    IS_BLOCKING.set(was_blocking);
    value
}

/// Whether this thread is inside [`Reply::wait`], so that a runtime which it belongs to cannot wake it.
#[cfg(feature = "redis")]
pub(crate) fn is_blocking() -> bool {
    IS_BLOCKING.get()
}
