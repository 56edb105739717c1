//! Lets a caller that has the connection to itself read its own reply, on its own tokio runtime.
//!
//! That saves waking the I/O thread and being woken by it, which is a quarter of this process's CPU for the call.
//! The socket is only lent: the I/O loop takes it back when a second call arrives, or when the loan runs out. So it
//! does no harm if the caller drops its reply or blocks its runtime.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Context,
};

use tokio::runtime::Handle;
use weirgate_core::{MILLISECOND, Micros};

use super::{
    call::{Answer, CallError, Pending},
    endpoint::Endpoint,
};
use crate::reply::is_blocking;

const LOAN: Micros = 4 * MILLISECOND;

/// With a Redis that is further away than this, there is little to gain.
const MAX_ROUND_TRIP: Micros = MILLISECOND;

/// Tokio cannot be asked whether a runtime was built with I/O, and panics if not. After that, no caller tries again.
static IS_ENABLED: AtomicBool = AtomicBool::new(cfg!(panic = "unwind"));

/// Waits for a call's answer. `endpoint` is given if the call was the only one there.
pub(super) async fn wait(mut pending: Pending, mut endpoint: Option<Arc<Endpoint>>) -> Answer {
    let answer = poll_fn(|task| {
        if pending.is_empty() && endpoint.as_ref().is_some_and(|endpoint| !read_reply(endpoint, task)) {
            endpoint.take().inspect(|endpoint| endpoint.queue.lock().end_loan());
        }
        Pin::new(&mut pending).poll(task)
    });
    answer.await.unwrap_or_else(|error| Answer::Finished(CallError::closed(error)))
}

/// Borrows the socket and reads what has arrived. Returns false if the I/O loop must see to the call instead.
fn read_reply(endpoint: &Endpoint, task: &mut Context<'_>) -> bool {
    if !IS_ENABLED.load(Relaxed) || is_blocking() || Handle::try_current().is_err() {
        return false;
    }
    let mut slot = endpoint.connection.lock();
    let Some(connection) = slot.as_mut().filter(|connection| connection.last_round_trip <= MAX_ROUND_TRIP) else {
        return false;
    };
    {
        let mut queue = endpoint.queue.lock();
        if connection.calls_in_flight != 1 || !queue.calls.is_empty() {
            return false;
        }
        let until = endpoint.context.local.now() + LOAN;
        queue.lent_until = Some(until);
        queue.wake_by(until);
    }
    match catch_unwind(AssertUnwindSafe(|| connection.stream.watch(task))) {
        Ok(Ok(true)) => endpoint.exchange(&mut slot),
        Ok(Ok(false)) => {}
        Ok(Err(_)) => return false,
        Err(_) => {
            IS_ENABLED.store(false, Relaxed);
            return false;
        }
    }
    true
}
