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

use super::{Limiter, Shared, mirror::Mirror, overrides::Override, standing::Mark};
use crate::{
    Clock, Reply,
    policy::Rule,
    store::{RecordKind, Store},
};

const BEAT: Micros = 250 * MILLISECOND;

/// Other nodes' bans and overrides are fetched in every other beat, so that they arrive within a second.
const BEATS_FOR_MIRRORS: u64 = 2;
const BEATS_FOR_STORE: u64 = 4;

/// Hands replies to the thread. A simulated limiter has none, and no reply of its store is ever pending.
pub(super) struct Chores(Option<Sender<Arc<Chore>>>);

struct Chore {
    reply: Mutex<Option<Reply<()>>>,
    queue: Sender<Arc<Chore>>,
}

impl Chores {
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

/// A store, with what the limiters on it can share: one thread, and one copy of its bans and overrides.
///
/// An application with many limiters passes that of the first to [`Builder::household`](super::Builder::household).
pub struct Household {
    pub(super) store: Arc<dyn Store>,
    pub(super) marks: Mirror<Mark>,
    pub(super) overrides: Mirror<Override>,
    pub(super) chores: Chores,
    members: Mutex<Vec<Weak<Shared>>>,
}

impl Household {
    pub(super) fn without_thread(store: Arc<dyn Store>) -> Arc<Self> {
        Self::new(store, Chores(None))
    }

    /// The thread ends when the household is dropped.
    pub(super) fn start(store: Arc<dyn Store>) -> Arc<Self> {
        let (queue, chores) = mpsc::channel();
        let household = Self::new(store, Chores(Some(queue)));
        household.refresh_mirrors();
        let (thread, weak) = (std::thread::Builder::new().name("weirgate".into()), Arc::downgrade(&household));
        thread.spawn(move || keep_house(&weak, &chores)).expect("a thread can be started");
        household
    }

    fn new(store: Arc<dyn Store>, chores: Chores) -> Arc<Self> {
        let (marks, overrides) = (Mirror::new(RecordKind::Ban), Mirror::new(RecordKind::Override));
        Arc::new(Self { store, marks, overrides, chores, members: Mutex::default() })
    }

    pub(super) fn admit(&self, limiter: &Limiter) {
        let mut members = self.members.lock();
        members.retain(|member| member.strong_count() > 0);
        members.push(Arc::downgrade(&limiter.0));
        drop(members);
        limiter.apply_overrides();
    }

    fn members(&self) -> Vec<Limiter> {
        self.members.lock().iter().filter_map(Weak::upgrade).map(Limiter).collect()
    }

    fn refresh_mirrors(&self) {
        // No one else writes to the store of a simulated limiter.
        if self.chores.has_thread() {
            self.marks.refresh(&*self.store);
            if self.overrides.refresh(&*self.store) {
                self.members().iter().for_each(Limiter::apply_overrides);
            }
        }
        self.marks.sweep(self.store.now());
        self.overrides.sweep(self.store.now());
    }
}

fn keep_house(household: &Weak<Household>, chores: &Receiver<Arc<Chore>>) {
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
        let Some(household) = household.upgrade() else { return };
        for limiter in household.members() {
            limiter.follow_load();
            limiter.renew_held_slots();
            limiter.0.watcher.iter().for_each(|watcher| watcher.lock().look(&limiter, clock.now()));
        }
        if beat % BEATS_FOR_MIRRORS == 0 {
            household.refresh_mirrors();
        }
        if beat % BEATS_FOR_STORE == 0 {
            household.store.maintain();
        }
    }
}

impl Limiter {
    pub fn household(&self) -> &Arc<Household> {
        &self.0.household
    }

    /// Does now what the limiter's thread does by itself, for a caller that moves the clock.
    pub fn tick(&self) {
        self.follow_load();
        self.renew_held_slots();
        self.0.household.refresh_mirrors();
        self.0.store.maintain();
    }

    fn follow_load(&self) {
        if self.policy().rules().any(Rule::follows_load) {
            self.0.load.tick(self.0.clock.now());
        }
    }
}
