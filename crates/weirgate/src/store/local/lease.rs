//! Tokens that a node takes in advance for a hot key, and spends without asking the store.
//!
//! A lease is charged in full when it is taken, so over any span of time the nodes admit at most what the limit allows
//! plus what they held at its start.

use weirgate_core::{
    Algorithm, Choice, Counter, Group, MILLISECOND, Micros, Outcome, Plan, Reading, SECOND,
    shape::{Bucket, Window},
};

const LEASE_TTL: Micros = SECOND;

/// A lease holds what was asked for in this time.
const DEMAND_WINDOW: Micros = 500 * MILLISECOND;

/// A key with fewer requests than this in that time goes to the store, and stays exact.
const MIN_REQUESTS: u64 = 8;

/// How soon to ask again after a failure, or for what other nodes may have handed back to a window.
const RETRY_DELAY: Micros = 250 * MILLISECOND;

pub(super) struct Lease {
    /// The counter that the tokens were taken from.
    pub counter: Counter,
    pub left: u64,
    /// When the last top-up was made, and when its window ends if it has one.
    taken_at: Micros,
    window_end: Option<Micros>,
    /// Whether the store had less than was asked for. Then the node refuses by itself once its tokens are gone.
    store_is_short: bool,
    next_top_up: Micros,
    is_topping_up: bool,
    demand: Demand,
}

/// A plan that asks for more tokens, and the amount that each of its groups asks for.
#[derive(Clone)]
pub(super) struct TopUp {
    pub plan: Plan,
    pieces: Vec<u64>,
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

pub(super) fn is_leased(counter: &Counter) -> bool {
    counter.lease && matches!(counter.limit.algorithm, Algorithm::TokenBucket | Algorithm::FixedWindow)
}

impl Lease {
    pub fn new(counter: Counter) -> Self {
        Self {
            counter,
            left: 0,
            taken_at: 0,
            window_end: None,
            store_is_short: false,
            next_top_up: 0,
            is_topping_up: false,
            demand: Demand::default(),
        }
    }

    pub fn has_expired(&self, now: Micros) -> bool {
        now >= self.taken_at + LEASE_TTL || self.window_end.is_some_and(|end| now >= end)
    }

    pub fn is_idle(&mut self, now: Micros) -> bool {
        self.left == 0 && !self.is_topping_up && self.demand.recent(now) == 0
    }

    /// Gives up the tokens that are left, and returns the refund for them.
    pub fn surrender(&mut self) -> (Counter, i64) {
        self.store_is_short = false;
        (Counter { charged_at: Some(self.taken_at), ..self.counter }, -(std::mem::take(&mut self.left) as i64))
    }

    /// Moves an empty lease to a counter's new limit, unless tokens are on their way under the old one.
    pub fn follow(&mut self, counter: &Counter) {
        if !self.is_topping_up {
            self.counter = *counter;
        }
    }

    /// Notes that the counter has been refunded, so that the store may have tokens again.
    pub fn expect_room(&mut self) {
        (self.store_is_short, self.next_top_up) = (false, 0);
    }

    /// Adds the tokens of a top-up, whose outcome is `None` if it failed.
    pub fn receive(&mut self, top_up: &TopUp, outcome: Option<&Outcome>, now: Micros) {
        self.is_topping_up = false;
        let Some(outcome) = outcome else {
            (self.store_is_short, self.next_top_up) = (false, now + RETRY_DELAY);
            return;
        };
        let window_end = if let Reading::Window(window) = outcome.readings[0] { Some(window.end) } else { None };
        // Tokens of a window that has ended cannot be spent in the next.
        let left = if window_end == self.window_end { self.left } else { 0 };
        let granted = top_up.pieces.iter().zip(&outcome.choices).filter(|(_, choice)| **choice == Choice::Option(0));
        let (granted, wanted) = (granted.map(|(piece, _)| piece).sum::<u64>(), top_up.pieces.iter().sum::<u64>());
        (self.left, self.window_end, self.taken_at) = (left + granted, window_end, outcome.now);
        self.store_is_short = granted < wanted;
        let limit = &self.counter.limit;
        self.next_top_up = match window_end {
            _ if !self.store_is_short => 0,
            Some(end) => end.min(outcome.now + RETRY_DELAY),
            None => {
                let refill = u128::from(wanted) * u128::from(limit.period.micros) / u128::from(limit.count);
                outcome.now + refill.min((LEASE_TTL / 2).into()) as Micros
            }
        };
    }

    /// How much to hold, up to `most`: nothing, unless the key is hot and a lease would serve more than one request.
    fn size(&mut self, counter: &Counter, most: u64, now: Micros) -> u64 {
        let (demand, need) = (self.demand.recent(now), counter.need.max(1));
        if demand >= MIN_REQUESTS * need && most >= 2 * need { demand.min(most) } else { 0 }
    }

    /// The counter as this node sees it, given the store's reading: with room if the lease covers the request, and full
    /// if the store is known to be short of tokens.
    pub fn read(&mut self, counter: &Counter, mut stored: Reading, most: u64, now: Micros) -> Option<Reading> {
        let limit = counter.limit;
        if self.left >= counter.need.max(1) {
            // The store's debt, if it has one, is no reason to refuse tokens that are already paid for.
            let debt = stored.used(&limit, now).saturating_sub(limit.capacity);
            stored.charge(&Counter { charged_at: None, ..*counter }, -((self.left + debt) as i64), now);
            return Some(stored);
        }
        if !self.store_is_short || counter.need == 0 || self.size(counter, most, now) == 0 {
            return None;
        }
        match stored {
            Reading::Window(window) => {
                Some(Reading::Window(Window { current: window.current.max(limit.count), ..window }))
            }
            Reading::Bucket(bucket) => {
                // A level that lets the request fit just when this node will next have tokens.
                let fits_at = bucket.fits_at(&limit, counter.need).max(self.next_top_up).max(now + 1);
                let level = u128::from(limit.capacity - counter.need) * u128::from(limit.period.micros) + 1;
                Some(Reading::Bucket(Bucket { level, at: fits_at - 1 }))
            }
            _ => None,
        }
    }

    /// Counts a request, and returns a top-up to send if the lease runs low.
    pub fn note_demand(&mut self, counter: &Counter, most: u64, now: Micros) -> Option<Box<TopUp>> {
        self.demand.recent(now);
        self.demand.current = self.demand.current.saturating_add(counter.need);
        let size = self.size(counter, most, now);
        if size == 0 || self.left > size / 2 || self.is_topping_up || now < self.next_top_up {
            return None;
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
        self.is_topping_up = true;
        Some(Box::new(TopUp { plan, pieces }))
    }
}
