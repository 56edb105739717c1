//! One process's dealings with a shared store: the path of a plan, the periodic work, and closing.

use std::{
    pin::Pin,
    sync::{
        Arc, Once, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{self, Waker},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use weirgate_core::{Choice, END_OF_TIME, Micros, Outcome, Plan, SECOND};

use super::{
    allowance,
    fleet_size::FleetSizes,
    late::LateCalls,
    ledger::{BATCH, Call, Ledger, Purpose, Terms, applied, is_unconditional},
    membership::{Locality, Membership},
    outage::Shares,
    refusal::repeat_refusal,
    share::share_of,
    signal::Signal,
    tickets::unchecked,
    view::Snapshot,
};
use crate::{
    Reply,
    clock::Clock,
    reply::Later,
    store::{
        forced::forced,
        interface::{Attempt, CLOSE_TIMEOUT, Presence, Store, StoreReply},
        settings::StoreSettings,
    },
};

/// Once the store is back, a key that had used up its share is held to it for this long. Otherwise the first node to
/// recover would spend what the others have yet to pay for.
const GRACE: Micros = SECOND;

/// How many debts are paid before their replies are awaited, so that requests do not queue behind all of an outage's.
const PAYMENTS_PER_WAIT: u64 = 2048;

/// What a forked child shares with its parent.
pub(super) struct Context {
    pub store: Box<dyn Store>,
    pub locality: Locality,
    /// False only while no key has an account.
    pub has_accounts: AtomicBool,
    pub late_calls: LateCalls,
    fleet_sizes: Option<FleetSizes>,
    max_memory: usize,
    timeout: Micros,
}

impl Context {
    pub fn new(store: Box<dyn Store>, locality: Locality, settings: &StoreSettings) -> Self {
        let folder = settings.state_folder.clone().filter(|_| locality == Locality::Network);
        let place = || format!("{} {:?}", store.status().name, settings.prefix);
        Self {
            fleet_sizes: folder.map(|folder| FleetSizes::new(folder, place())),
            store,
            locality,
            has_accounts: AtomicBool::new(false),
            late_calls: LateCalls::default(),
            max_memory: settings.max_memory,
            timeout: settings.timeout,
        }
    }
}

pub(super) struct Node {
    context: Arc<Context>,
    membership: Membership,
    ledger: Mutex<Ledger>,
    /// Present from the first local decision until every share has recovered. It is locked after the ledger.
    shares: Mutex<Option<Arc<Shares>>>,
    signal: Arc<Signal>,
    reporter: Once,
}

/// A request's call to the store, while its caller waits.
struct Awaited {
    node: Arc<Node>,
    sequence: u64,
    call: Option<(Arc<Plan>, Later<Attempt>)>,
}

impl Future for Awaited {
    type Output = Result<Outcome, crate::store::interface::StoreError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> task::Poll<Self::Output> {
        let (_, reply) = self.call.as_mut().expect("a reply is not polled after it has finished");
        let attempt = task::ready!(reply.as_mut().poll(context));
        let (plan, _) = self.call.take().expect("it was just polled");
        task::Poll::Ready(Ok(self.node.conclude(self.sequence, &plan, attempt, true)))
    }
}

impl Drop for Awaited {
    /// Nobody waits for a slot to be freed or a cost corrected, but that must still happen if the call fails.
    fn drop(&mut self) {
        if let Some((plan, reply)) = self.call.take().filter(|(plan, _)| plan.commit && is_unconditional(plan)) {
            let purpose = Purpose::Request(Box::new((Arc::unwrap_or_clone(plan), None)));
            let reply = Reply::later(reply).then(Attempt::into_result);
            self.node.ledger().follow(Call {
                sequence: self.sequence,
                sent_at: self.node.store().now(),
                purpose,
                reply,
            });
        }
    }
}

impl Node {
    pub fn new(context: Arc<Context>, parent: Option<&Self>) -> Arc<Self> {
        let signal = Arc::new(Signal::default());
        Arc::new(Self {
            membership: Membership::new(context.locality, parent.map(|parent| &parent.membership)),
            context,
            ledger: Mutex::new(Ledger::new(signal.clone())),
            shares: Mutex::new(None),
            signal,
            reporter: Once::new(),
        })
    }

    fn store(&self) -> &dyn Store {
        &*self.context.store
    }

    /// The ledger, with the replies that have come.
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger.lock();
        ledger.collect(self.store());
        ledger
    }

    pub fn apply(self: &Arc<Self>, plan: &Plan) -> StoreReply<Outcome> {
        let (store, mut ledger) = (self.store(), self.ledger());
        let now = store.now();
        if let Some(outcome) = self.decide_alone(&mut ledger, plan, now) {
            return Reply::now(Ok(outcome));
        }
        let (is_paid, sequence) = (ledger.pay_before(plan, store, now), ledger.number(plan));
        drop(ledger);
        if !is_paid {
            return Reply::now(Ok(self.decide_unsent(plan)));
        }
        let plan = Arc::new(plan.clone());
        match store.attempt_shared(&plan).ready_or_later() {
            Ok(attempt) => Reply::now(Ok(self.conclude(sequence, &plan, attempt, false))),
            Err(reply) => Reply::later(Awaited { node: self.clone(), sequence, call: Some((plan, reply)) }),
        }
    }

    /// Leaves a plan to the store alone.
    pub fn attempt(self: &Arc<Self>, plan: &Plan) -> Reply<Attempt> {
        let mut ledger = self.ledger();
        ledger.pay_before(plan, self.store(), self.store().now());
        let (sequence, node, plan) = (ledger.number(plan), self.clone(), Arc::new(plan.clone()));
        drop(ledger);
        self.store().attempt_shared(&plan).map(move |attempt| {
            if let Attempt::Finished(Ok(outcome)) = &attempt {
                node.ledger().see(sequence, &plan, outcome, false);
            }
            attempt
        })
    }

    /// Decides a plan for which the store need not be asked.
    fn decide_alone(self: &Arc<Self>, ledger: &mut Ledger, plan: &Plan, now: Micros) -> Option<Outcome> {
        if plan.has_guards() {
            return ledger.views.awaits_marker(plan).then(|| unchecked(plan, now));
        }
        if self.context.locality == Locality::Network {
            if allowance::may_apply(plan)
                && let Some(outcome) = ledger.decide_on_allowance(plan, &self.membership.census(), self.store(), now)
            {
                if ledger.next_due().is_some() {
                    self.start_reporter();
                }
                return Some(outcome);
            }
            if plan.commit
                && now < ledger.refusals_until
                && let refusal @ Some(_) = repeat_refusal(&ledger.views, plan, now)
            {
                return refusal;
            }
        }
        let has_accounts = ledger.views.accounts() > 0;
        let mut in_grace = |key| ledger.views.account(key).is_some_and(|account| now < account.grace_until);
        if !has_accounts || !plan.counters().iter().any(|it| in_grace(it.key)) || self.store().status().outage.is_some()
        {
            return None;
        }
        Some(self.decide_on_shares(ledger, plan, false, now)).filter(|it| it.choices.contains(&Choice::Refused))
    }

    /// Learns from the store's outcome or, if there is none yet, decides the plan here.
    fn conclude(self: &Arc<Self>, sequence: u64, plan: &Plan, attempt: Attempt, was_sent: bool) -> Outcome {
        match attempt {
            Attempt::Finished(Ok(outcome)) => {
                self.ledger().see(sequence, plan, &outcome, false);
                outcome
            }
            Attempt::Finished(Err(_)) => self.decide_in_outage(plan, was_sent),
            Attempt::Late(_) if plan.has_guards() => unchecked(plan, self.store().now()),
            Attempt::Late(reply) => {
                let waited = plan.patience.unwrap_or(Micros::MAX).min(self.context.timeout);
                self.context.late_calls.add(self.store(), waited);
                let (mut ledger, now) = (self.ledger(), self.store().now());
                let answer = self.decide_on_shares(&mut ledger, plan, plan.commit, now);
                if plan.commit {
                    ledger.start_late(plan, &answer, now);
                    let purpose = Purpose::Request(Box::new((plan.clone(), Some(answer.clone()))));
                    ledger.follow(Call { sequence, sent_at: now, purpose, reply });
                    self.start_reporter();
                }
                answer
            }
        }
    }

    /// Decides a plan that the store has failed without applying.
    pub fn decide_unsent(&self, plan: &Plan) -> Outcome {
        self.decide_in_outage(plan, false)
    }

    fn decide_in_outage(&self, plan: &Plan, was_sent: bool) -> Outcome {
        let (mut ledger, now) = (self.ledger(), self.store().now());
        if !plan.has_guards() {
            return self.charge_shares(&mut ledger, plan, was_sent, now);
        }
        let (outcome, due) = ledger.views.settle(plan, now);
        if !due.is_empty() {
            self.charge_shares(&mut ledger, &forced(due), false, now);
        }
        outcome
    }

    /// Decides a plan on this node's shares, and owes the store what that admits.
    fn charge_shares(&self, ledger: &mut Ledger, plan: &Plan, was_sent: bool, now: Micros) -> Outcome {
        let census = self.membership.census();
        self.context.has_accounts.store(true, Relaxed);
        self.read_last_known(ledger, plan, now);
        let outcome = self.decide_on_shares(ledger, plan, plan.commit, now);
        for (counter, cost) in applied(plan, &outcome) {
            let terms = match counter.is_marker() {
                true if was_sent => Terms::InFull,
                true => Terms::Outage(counter.limit),
                false => Terms::Outage(share_of(counter.limit, census.size(counter.namespace))),
            };
            ledger.owe(counter, cost, terms, was_sent, now);
        }
        let refusing = outcome.refusing(plan).map(|charge| &plan.counters()[charge.counter.index()]);
        for counter in refusing.filter(|counter| plan.commit && census.size(counter.namespace) > 1) {
            ledger.views.open_account(counter).into_iter().for_each(|account| account.grace_until = now + GRACE);
        }
        outcome
    }

    /// Takes a snapshot of each counter that a failed store can still show, unless the key's share is already in use.
    fn read_last_known(&self, ledger: &mut Ledger, plan: &Plan, now: Micros) {
        for counter in plan.counters().iter().filter(|counter| !counter.is_marker() && !counter.role.is_settling()) {
            if ledger.views.account(counter.key).is_none_or(|account| account.debt.is_empty())
                && let Some(reading) = self.store().last_known(counter)
            {
                ledger.views.get_or_insert(counter.key).seen = Some(Snapshot::of(counter, reading, now));
            }
        }
    }

    fn decide_on_shares(&self, ledger: &mut Ledger, plan: &Plan, commit: bool, now: Micros) -> Outcome {
        let mut shares = self.shares.lock();
        let shares = shares.get_or_insert_with(|| Arc::new(Shares::new(self.context.max_memory, now)));
        shares.decide(plan, commit, &mut ledger.views, &self.membership.census(), now)
    }

    /// Starts the thread that reports when `sync` says so, and reads late replies as they come.
    fn start_reporter(self: &Arc<Self>) {
        self.reporter.call_once(|| {
            let (node, signal) = (Arc::downgrade(self), self.signal.clone());
            let run = move || signal.repeat(|| Some(Weak::upgrade(&node)?.report_due()));
            if let Err(error) = std::thread::Builder::new().name("weirgate-sync".into()).spawn(run) {
                tracing::warn!("cannot start a thread, so the store gets reports only once a second: {error}");
            }
        });
    }

    /// Pays some of the debts whose time has come, and returns how long it is until the next.
    fn report_due(&self) -> Micros {
        let (mut ledger, now) = (self.ledger(), self.store().now());
        ledger.pay_due(self.store(), now);
        let wait = ledger.next_due().map_or(END_OF_TIME, |due| due.saturating_sub(now));
        MutexGuard::unlock_fair(ledger);
        wait
    }

    pub fn join(&self, namespace: u64) -> Presence {
        let (presence, is_new) = self.membership.join(namespace);
        if is_new {
            self.beat();
        }
        presence
    }

    fn beat(&self) {
        self.membership.beat(self.store(), self.context.fleet_sizes.as_ref(), || self.hand_back(END_OF_TIME));
    }

    pub fn maintain(&self) {
        self.beat();
        while self.report_due() == 0 {}
        let ledger = self.ledger();
        let (mut left, mut awaited, entries_before) = (ledger.views.accounts(), ledger.progress().0, ledger.entries);
        drop(ledger);
        let (mut entries, mut may_pay) = (0, true);
        while left > 0 {
            let (mut ledger, now) = (self.ledger(), self.store().now());
            for _ in 0..left.min(BATCH) {
                entries += self.review_next_account(&mut ledger, &mut may_pay, now);
            }
            left = left.saturating_sub(BATCH);
            let calls = ledger.progress().0;
            MutexGuard::unlock_fair(ledger);
            if calls >= awaited + PAYMENTS_PER_WAIT {
                (may_pay, awaited) = (may_pay && self.await_calls(END_OF_TIME), calls);
                self.beat();
            }
        }
        self.await_calls(END_OF_TIME);

        let shares = self.shares.lock().clone();
        let have_recovered = shares.is_some_and(|shares| shares.sweep(self.store().now()));
        let mut ledger = self.ledger();
        ledger.entries = entries + ledger.entries.saturating_sub(entries_before);
        if ledger.views.accounts() == 0 {
            self.context.has_accounts.store(false, Relaxed);
            self.shares.lock().take_if(|shares| have_recovered && shares.sweep(self.store().now()));
        }
    }

    /// Ends an expired lease, and pays a debt that no report is due to. Returns how many entries the debt still has.
    fn review_next_account(&self, ledger: &mut Ledger, may_pay: &mut bool, now: Micros) -> usize {
        let Some(key) = ledger.views.next_account(now) else { return 0 };
        ledger.end_lease_if(key, self.store(), now, |lease| lease.has_expired(now));
        let Some(account) = ledger.views.account(key) else { return 0 };
        account.lease.take_if(|lease| lease.is_idle(now));
        account.debt.expire(now);
        if *may_pay && !account.debt.awaits_report(&account.counter, now) && !ledger.pay(key, self.store(), now) {
            // A file can take long to fail. Redis fails at once, and the rest of a cluster may be up.
            *may_pay = self.context.locality == Locality::Network;
        }
        ledger.views.account(key).map_or(0, |account| account.debt.entries())
    }

    /// Waits until the calls made so far have ended, or the system's clock reaches `deadline`. Says whether all worked.
    fn await_calls(&self, deadline: Micros) -> bool {
        let (made, mut ended, failed_before) = self.ledger.lock().progress();
        let mut failed = failed_before;
        self.signal.repeat(|| {
            (_, ended, failed) = self.ledger().progress();
            Some(deadline.saturating_sub(Clock::system().now())).filter(|left| *left > 0 && ended < made)
        });
        ended >= made && failed == failed_before
    }

    /// Returns every lease and pays every debt. Says whether the store had all of it by `deadline`.
    fn hand_back(&self, deadline: Micros) -> bool {
        // A top-up that is under way brings tokens to return, and a call that fails leaves a debt.
        self.await_calls(deadline);
        let (mut left, mut is_paid) = (self.ledger().views.accounts(), true);
        while left > 0 && (is_paid || self.context.locality == Locality::Network) {
            let (mut ledger, now) = (self.ledger(), self.store().now());
            if let Some(key) = ledger.views.next_account(now) {
                ledger.end_lease_if(key, self.store(), now, |_| true);
                is_paid &= ledger.pay(key, self.store(), now);
            }
            left -= 1;
        }
        self.await_calls(deadline) && is_paid
    }

    pub fn close(&self) {
        let deadline = Clock::system().now() + CLOSE_TIMEOUT;
        let is_listed = self.membership.resign(Duration::from_micros(CLOSE_TIMEOUT / 2));
        if !self.hand_back(deadline) {
            tracing::warn!("{}: closed before it had all of this node's charges", self.store().status().name);
        }
        if is_listed {
            let (mut reply, waker) = (self.membership.leave(self.store()), Waker::from(self.signal.clone()));
            self.signal.repeat(|| {
                let is_pending = Pin::new(&mut reply).poll(&mut task::Context::from_waker(&waker)).is_pending();
                Some(deadline.saturating_sub(Clock::system().now())).filter(|left| *left > 0 && is_pending)
            });
        }
    }
}

impl Drop for Node {
    /// Ends the reporting thread.
    fn drop(&mut self) {
        self.signal.raise();
    }
}
