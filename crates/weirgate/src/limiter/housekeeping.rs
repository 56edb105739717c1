//! The limiter's one thread: load, renewals, mirrors, reloads, and replies that no caller waits for.

use std::{
    pin::Pin,
    sync::{
        Arc, Weak,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    task::{Context, Wake, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use weirgate_core::{MILLISECOND, Micros};

use super::{Limiter, Shared, reload::Watcher};
use crate::{Clock, Reply, policy::Rule};

const BEAT: Micros = 250 * MILLISECOND;

/// Other nodes' bans and overrides are fetched in every other beat, so that they arrive within a second.
const BEATS_FOR_MIRRORS: u64 = 2;
const BEATS_FOR_STORE: u64 = 4;

/// Hands replies to the thread. A simulated limiter has none, and no reply of its store is ever pending.
pub(super) struct Chores(Option<Sender<Arc<Chore>>>);

pub(super) struct Chore {
    reply: Mutex<Option<Reply<()>>>,
    queue: Sender<Arc<Chore>>,
}

impl Chores {
    pub(super) fn new() -> (Self, Receiver<Arc<Chore>>) {
        let (sender, receiver) = mpsc::channel();
        (Self(Some(sender)), receiver)
    }

    pub(super) fn none() -> Self {
        Self(None)
    }

    pub(super) fn has_thread(&self) -> bool {
        self.0.is_some()
    }

    /// Sees a reply through to its end.
    pub(super) fn finish(&self, reply: Reply<()>) {
        if let (Err(pending), Some(queue)) = (reply.ready(), &self.0) {
            Arc::new(Chore { reply: Mutex::new(Some(pending)), queue: queue.clone() }).wake();
        }
    }
}

impl Wake for Chore {
    fn wake(self: Arc<Self>) {
        let _ = self.queue.clone().send(self);
    }
}

impl Chore {
    fn poll(self: Arc<Self>) {
        let waker = Waker::from(self.clone());
        self.reply.lock().take_if(|reply| Pin::new(reply).poll(&mut Context::from_waker(&waker)).is_ready());
    }
}

pub(super) fn start(limiter: &Limiter, chores: Receiver<Arc<Chore>>, watch: bool) {
    let shared = Arc::downgrade(&limiter.0);
    let thread = std::thread::Builder::new().name("weirgate".into());
    thread.spawn(move || keep_house(&shared, &chores, watch.then(Watcher::default))).expect("a thread can be started");
}

fn keep_house(shared: &Weak<Shared>, chores: &Receiver<Arc<Chore>>, mut watcher: Option<Watcher>) {
    let clock = Clock::system();
    for beat in 1.. {
        let next_beat = clock.now() + BEAT;
        while let left @ 1.. = next_beat.saturating_sub(clock.now()) {
            match chores.recv_timeout(Duration::from_micros(left)) {
                Ok(chore) => chore.poll(),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
        let Some(limiter) = shared.upgrade().map(Limiter) else { return };
        limiter.follow_load();
        limiter.renew_held_slots();
        watcher.iter_mut().for_each(|watcher| watcher.look(&limiter, clock.now()));
        if beat % BEATS_FOR_MIRRORS == 0 {
            limiter.refresh_mirrors();
        }
        if beat % BEATS_FOR_STORE == 0 {
            limiter.0.store.maintain();
        }
    }
}

impl Limiter {
    /// Does now what the limiter's thread does by itself, for a caller that moves the clock.
    pub fn tick(&self) {
        self.follow_load();
        self.renew_held_slots();
        self.refresh_mirrors();
        self.0.store.maintain();
    }

    fn follow_load(&self) {
        if self.policy().rules().any(Rule::follows_load) {
            self.0.load.tick(self.0.clock.now());
        }
    }

    pub(super) fn refresh_mirrors(&self) {
        let Shared { store, marks, overrides, chores, .. } = &*self.0;
        // No one else writes to the store of a simulated limiter.
        if chores.has_thread() {
            marks.refresh(&**store);
            if overrides.refresh(&**store) {
                self.apply_overrides();
            }
        }
        marks.sweep(store.now());
        overrides.sweep(store.now());
    }
}
