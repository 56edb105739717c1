//! The calls that wait to be sent to one server, and when its I/O loop must next run.

use std::{collections::VecDeque, task::Waker};

use weirgate_core::Micros;

use super::call::Call;
use crate::store::interface::StoreError;

#[derive(Default)]
pub(super) struct Queue {
    pub calls: VecDeque<Call>,
    pub is_closed: bool,
    /// From this time on, whoever adds a call sends the queue. It is 0 while no reply is due.
    pub send_at: Micros,
    /// No call's time is up before this.
    pub next_expiry: Micros,
    /// When Redis last answered a call in time.
    pub progress_at: Micros,
    /// While a lone caller watches the socket, when the I/O loop takes it back.
    pub lent_until: Option<Micros>,
    /// A hash tag that this server owns, for the keys of a probe.
    pub probe_tag: Option<u16>,
    /// When the I/O loop will run without being woken.
    pub wake_at: Micros,
    pub io_loop: Option<Waker>,
}

impl Queue {
    /// Makes sure that the I/O loop runs no later than `time`.
    pub fn wake_by(&mut self, time: Micros) {
        if time < self.wake_at {
            self.wake_at = time;
            self.io_loop.iter().for_each(Waker::wake_by_ref);
        }
    }

    pub fn wake(&mut self) {
        self.wake_by(0);
    }

    /// Has the I/O loop watch the socket again, if a caller was.
    pub fn end_loan(&mut self) {
        if self.lent_until.take().is_some() {
            self.wake();
        }
    }

    /// Puts calls that Redis has not run at the front.
    pub fn put_back(&mut self, calls: &mut Vec<Call>) {
        for mut call in calls.drain(..).rev() {
            match call.timed_out.take() {
                Some(error) => call.fail(&error),
                None => self.calls.push_front(call),
            }
        }
    }

    /// Fails and removes the calls whose time is up.
    pub fn remove_timed_out(&mut self) {
        if self.calls.iter().any(|call| call.timed_out.is_some()) {
            let mut all = std::mem::take(&mut self.calls).into();
            self.put_back(&mut all);
        }
    }

    pub fn fail_all(&mut self, error: &StoreError) {
        std::mem::take(&mut self.calls).into_iter().for_each(|call| call.fail(error));
    }
}
