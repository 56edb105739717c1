//! A minimal executor, for replies that no caller waits for.

use std::{
    pin::Pin,
    sync::{Arc, mpsc::Sender},
    task::{Context, Wake, Waker},
};

use parking_lot::Mutex;

use crate::{Reply, store::Store};

/// How many writes that met an outage are sent again in one tick, so that requests still get through. A few are sent
/// even while the store is down, because some servers of a cluster may be up.
pub(super) fn resends_per_tick(store: &dyn Store) -> usize {
    if store.status().outage.is_some() { 256 } else { 4_096 }
}

/// Sends tasks to the background thread. A simulated limiter has no thread, and its replies are never pending.
#[derive(Clone)]
pub(super) struct Spawner(pub Option<Sender<Arc<Task>>>);

impl Spawner {
    pub fn has_thread(&self) -> bool {
        self.0.is_some()
    }

    /// Runs a reply to its end.
    pub fn spawn(&self, reply: Reply<()>) {
        if let (Err(pending), Some(queue)) = (reply.ready(), &self.0) {
            Arc::new(Task { reply: Mutex::new(Some(pending)), queue: queue.clone() }).wake();
        }
    }
}

pub(super) struct Task {
    reply: Mutex<Option<Reply<()>>>,
    queue: Sender<Arc<Task>>,
}

impl Task {
    pub fn poll(self: Arc<Self>) {
        let waker = Waker::from(self.clone());
        self.reply.lock().take_if(|reply| Pin::new(reply).poll(&mut Context::from_waker(&waker)).is_ready());
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        let _ = self.queue.clone().send(self);
    }
}
