//! Tokens that a node takes in advance for a hot key, and spends without asking the store.
//!
//! A lease is charged in full when it is taken, so over any span of time the nodes admit at most what the limit allows
//! plus what they held at its start.

use std::{
    collections::HashMap,
    pin::Pin,
    task::{Context, Poll, Waker},
};

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use smallvec::SmallVec;
use weirgate_core::{
    Algorithm, Choice, Counter, Group, MILLISECOND, Micros, Outcome, Plan, Reading, Readings, SECOND, decide,
    shape::{Bucket, Window},
};

use super::last_seen::advanced;
use crate::store::{forced::forced, interface::StoreReply};

const LEASE_TTL: Micros = SECOND;

/// All nodes together hold at most a counter's capacity divided by this.
const CAPACITY_DIVISOR: u64 = 10;

/// A lease holds what was asked for in this time.
const DEMAND_WINDOW: Micros = 500 * MILLISECOND;

/// A key with fewer requests than this in that time goes to the store, and stays exact.
const MIN_REQUESTS: u64 = 8;

/// How soon to ask again after a failure, or for what other nodes may have handed back to a window.
const RETRY_DELAY: Micros = 250 * MILLISECOND;

const MAX_LEASES: usize = 50_000;

type SendPlan<'a> = &'a dyn Fn(Plan) -> StoreReply<Outcome>;

#[derive(Default)]
pub(super) struct Leases(Mutex<HashMap<u128, Lease, RandomState>>);

struct Lease {
    counter: Counter,
    left: u64,
    /// The store's counter just after the last top-up, and when that was.
    reading: Reading,
    taken_at: Micros,
    /// Whether the store had less than was asked for. Then the node refuses by itself once its tokens are gone.
    store_is_short: bool,
    next_top_up: Micros,
    /// A top-up that is under way: the amounts that it asked for, and its reply.
    top_up: Option<(Vec<u64>, StoreReply<Outcome>)>,
    demand: Demand,
}

/// The cost requested in this [`DEMAND_WINDOW`] and the one before.
#[derive(Default)]
struct Demand {
    span: u64,
    current: u64,
    previous: u64,
}

impl Demand {
    fn recent(&mut self, now: Micros) -> u64 {
        let span = now / DEMAND_WINDOW;
        if span != self.span {
            *self = Self { span, current: 0, previous: if span == self.span + 1 { self.current } else { 0 } };
        }
        self.current.max(self.previous)
    }
}

fn is_leased(counter: &Counter) -> bool {
    counter.lease && matches!(counter.limit.algorithm, Algorithm::TokenBucket | Algorithm::FixedWindow)
}

impl Leases {
    /// Decides a plan from leases alone, if they suffice, and tops up those that run low.
    pub fn decide(&self, plan: &Plan, nodes: Option<u64>, now: Micros, send: SendPlan<'_>) -> Option<Outcome> {
        let (counters, nodes) = (plan.counters(), nodes?);
        if !counters.iter().any(is_leased) {
            return None;
        }
        let (mut leases, mut readings) = (self.0.lock(), Readings::new());
        for counter in counters {
            let lease = leases.get_mut(&counter.key).filter(|_| is_leased(counter));
            readings.push(lease.map_or(Reading::Unknown, |lease| lease.read(counter, nodes, now, send)));
        }
        let outcome = decide(plan, &readings, now);

        let (mut costs, mut spendable) = (SmallVec::<[u64; 4]>::from_elem(0, counters.len()), true);
        for charge in outcome.chosen(plan) {
            let counter = &counters[charge.counter.index()];
            spendable &= is_leased(counter) && charge.cost > 0 && !charge.forced;
            costs[charge.counter.index()] += charge.cost.max(0) as u64;
            if let Some(lease) = leases.get_mut(&counter.key).filter(|_| charge.cost < 0) {
                (lease.store_is_short, lease.next_top_up) = (false, 0);
            }
        }
        let covers =
            |(counter, cost): (&Counter, &u64)| leases.get(&counter.key).map_or(0, |lease| lease.left) >= *cost;
        let spends = spendable && outcome.admitted() && counters.iter().zip(&costs).all(covers);

        for ((counter, cost), reading) in counters.iter().zip(costs).zip(&readings) {
            let refuses = !reading.fits(&counter.limit, counter.need as i64, now);
            if (refuses || (spendable && cost > 0)) && (leases.len() < MAX_LEASES || leases.contains_key(&counter.key))
            {
                let lease = leases.entry(counter.key).or_insert_with(|| Lease::new(*counter));
                lease.left -= if spends { cost } else { 0 };
                lease.note_demand(counter, nodes, now, send);
            }
        }
        (spends || !outcome.admitted()).then_some(outcome)
    }

    pub fn return_expired(&self, now: Micros, send: SendPlan<'_>) {
        self.0.lock().retain(|_, lease| {
            lease.update(now, send);
            lease.left > 0 || lease.top_up.is_some() || lease.demand.recent(now) > 0
        });
    }

    pub fn return_all(&self, send: SendPlan<'_>) {
        for (_, mut lease) in self.0.lock().drain() {
            if let Some((pieces, reply)) = lease.top_up.take() {
                lease.receive(&pieces, reply.wait().ok(), 0);
            }
            lease.return_unused(send);
        }
    }
}

impl Lease {
    fn new(counter: Counter) -> Self {
        let (reading, demand) = (Reading::Unknown, Demand::default());
        Self { counter, left: 0, reading, taken_at: 0, store_is_short: false, next_top_up: 0, top_up: None, demand }
    }

    /// Adds a top-up that has arrived, and returns the tokens of a lease that has expired.
    fn update(&mut self, now: Micros, send: SendPlan<'_>) {
        let mut context = Context::from_waker(Waker::noop());
        if let Some(Poll::Ready(result)) = self.top_up.as_mut().map(|(_, reply)| Pin::new(reply).poll(&mut context))
            && let Some((pieces, _)) = self.top_up.take()
        {
            self.receive(&pieces, result.ok(), now);
        }
        let window_ended = matches!(self.reading, Reading::Window(window) if now >= window.end);
        if window_ended || now >= self.taken_at + LEASE_TTL {
            self.return_unused(send);
        }
    }

    fn receive(&mut self, pieces: &[u64], outcome: Option<Outcome>, now: Micros) {
        let Some(outcome) = outcome else {
            (self.store_is_short, self.next_top_up) = (false, now + RETRY_DELAY);
            return;
        };
        // Tokens of a window that has ended cannot be spent in the next.
        if let (Reading::Window(old), Reading::Window(new)) = (self.reading, outcome.readings[0])
            && old.end != new.end
        {
            self.left = 0;
        }
        let granted = pieces.iter().zip(&outcome.choices).filter(|(_, choice)| **choice == Choice::Option(0));
        let (granted, wanted) = (granted.map(|(piece, _)| piece).sum::<u64>(), pieces.iter().sum::<u64>());
        (self.left, self.reading, self.taken_at) = (self.left + granted, outcome.readings[0], outcome.now);
        self.store_is_short = granted < wanted;
        let limit = &self.counter.limit;
        self.next_top_up = match self.reading {
            _ if !self.store_is_short => 0,
            Reading::Window(window) => window.end.min(outcome.now + RETRY_DELAY),
            _ => {
                let refill = u128::from(wanted) * u128::from(limit.period.micros) / u128::from(limit.count);
                outcome.now + refill.min((LEASE_TTL / 2).into()) as Micros
            }
        };
    }

    fn return_unused(&mut self, send: SendPlan<'_>) {
        if self.left > 0 {
            drop(send(forced([(Counter { charged_at: Some(self.taken_at), ..self.counter }, -(self.left as i64))])));
        }
        (self.left, self.reading, self.store_is_short) = (0, Reading::Unknown, false);
    }

    /// How much to hold: nothing, unless the key is hot and a lease would serve more than one request.
    fn size(&mut self, counter: &Counter, nodes: u64, now: Micros) -> u64 {
        let (demand, most, need) =
            (self.demand.recent(now), counter.limit.capacity / (CAPACITY_DIVISOR * nodes), counter.need.max(1));
        if demand >= MIN_REQUESTS * need && most >= 2 * need { demand.min(most) } else { 0 }
    }

    /// The counter as this node sees it: with room if the lease covers the request, full if the store is known to be
    /// short of tokens, and otherwise unknown.
    fn read(&mut self, counter: &Counter, nodes: u64, now: Micros, send: SendPlan<'_>) -> Reading {
        self.update(now, send);
        let limit = counter.limit;
        if self.counter.limit != limit {
            if self.top_up.is_none() {
                self.counter = *counter;
                self.return_unused(send);
            }
            return Reading::Unknown;
        }
        if self.left >= counter.need.max(1) {
            let mut reading = advanced(self.reading, &limit, counter.anchor, now);
            reading.charge(&Counter { charged_at: None, ..*counter }, -(self.left as i64), now);
            return reading;
        }
        if !self.store_is_short || counter.need == 0 || self.size(counter, nodes, now) == 0 {
            return Reading::Unknown;
        }
        match self.reading {
            Reading::Window(window) => Reading::Window(Window { current: window.current.max(limit.count), ..window }),
            Reading::Bucket(bucket) => {
                // A level that lets the request fit just when this node will next have tokens.
                let fits_at = bucket.fits_at(&limit, counter.need).max(self.next_top_up).max(now + 1);
                let level = u128::from(limit.capacity - counter.need) * u128::from(limit.period.micros) + 1;
                Reading::Bucket(Bucket { level, at: fits_at - 1 })
            }
            _ => Reading::Unknown,
        }
    }

    fn note_demand(&mut self, counter: &Counter, nodes: u64, now: Micros, send: SendPlan<'_>) {
        self.demand.recent(now);
        self.demand.current = self.demand.current.saturating_add(counter.need);
        let size = self.size(counter, nodes, now);
        if size == 0 || self.left > size / 2 || self.top_up.is_some() || now < self.next_top_up {
            return;
        }
        // A charge is all or nothing. Asking for a half, a quarter and so on, each if it fits, gets all that is wanted
        // or nearly all that the counter has.
        let (mut plan, mut pieces, mut wanted) = (Plan::new(), Vec::new(), size - self.left);
        let id = plan.counter(self.counter);
        while wanted > 0 {
            let piece = wanted.div_ceil(2).max(counter.need).min(wanted);
            plan.group(Group::new("lease")).option().charge(id, piece as i64).option();
            pieces.push(piece);
            wanted -= piece;
        }
        self.top_up = Some((pieces, send(plan)));
    }
}
