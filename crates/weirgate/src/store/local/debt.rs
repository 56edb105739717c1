//! What this node has decided on one key and has yet to tell the store.

use std::collections::{BTreeMap, VecDeque};

use weirgate_core::{Algorithm, Counter, Limit, MAX_USE, Micros, RESET, Reading, Role, SECOND, State};

use super::share::units_in_use;

/// How long a node that is working may take to pay a debt that is due.
const PAYMENT_DELAY: Micros = 2 * SECOND;

/// One forced charge that pays a part of a debt.
pub(super) type Payment = (Counter, i64);

#[derive(Default)]
pub(super) struct Debt {
    /// Refunds and resets of what the store has been charged, oldest first. They are paid before the units.
    refunds: VecDeque<Refund>,
    /// By holder, the last thing that happened to each slot.
    slots: BTreeMap<u64, SlotChange>,
    /// Units admitted while the store answers, and when they stop mattering. They are owed in full, because other
    /// nodes are spending the counter's refill meanwhile.
    unreported: u64,
    unreported_until: Micros,
    /// Units admitted in an outage. They recover as this node's share does, so a long outage ends in no more than one
    /// limit's worth of charges.
    in_outage: Option<State>,
    /// When the oldest of the units was admitted.
    since: Micros,
    /// Units that went beyond a limit which keeps no debt, and the time from which they can be charged again.
    excess: Option<(u64, Micros)>,
}

struct Refund {
    cost: i64,
    charged_at: Option<Micros>,
    role: Role,
    until: Micros,
}

#[derive(Clone, Copy)]
struct SlotChange {
    /// As for any charge of slots: positive to take, 0 to renew, negative to free.
    cost: i64,
    until: Micros,
    /// Whether the store may have this slot.
    in_store: bool,
}

/// Whether a charge is forgotten when its window ends. Under `sync` it goes to the next window, because it may have been
/// an excess.
fn ends_with_window(counter: &Counter) -> bool {
    counter.limit.algorithm == Algorithm::FixedWindow && counter.sync == 0
}

/// The time after which a charge made at `now` is not worth reporting.
fn lapses_at(counter: &Counter, now: Micros) -> Micros {
    if ends_with_window(counter) {
        return counter.limit.period.window(now, counter.anchor).1;
    }
    now + counter.limit.period.micros + Micros::from(counter.sync) + PAYMENT_DELAY
}

impl Debt {
    pub fn is_empty(&self) -> bool {
        self.unreported == 0 && self.excess.is_none() && !self.is_overdue()
    }

    /// Whether it has more than units that can wait for the next report.
    pub fn is_overdue(&self) -> bool {
        self.entries() > 0 || self.in_outage.is_some()
    }

    /// Whether it has only units that `sync` has yet to report, and it is not yet time to.
    pub fn awaits_report(&self, counter: &Counter, now: Micros) -> bool {
        !self.is_overdue() && self.unreported > 0 && now < self.since + Micros::from(counter.sync)
    }

    /// How many refunds and slots it holds.
    pub fn entries(&self) -> usize {
        self.refunds.len() + self.slots.len()
    }

    pub fn units(&self, counter: &Counter, now: Micros) -> u64 {
        let unreported = if now < self.unreported_until { self.unreported } else { 0 };
        let recovering = |state: &State| {
            units_in_use(
                state.read(&Counter { limit: state.limit, role: Role::Limit, ..*counter }, now),
                &state.limit,
                now,
            )
        };
        unreported + self.in_outage.as_ref().map_or(0, recovering)
    }

    pub fn has_slot(&self, holder: u64) -> bool {
        self.slots.contains_key(&holder)
    }

    /// Whether this slot was taken here, and has neither been freed nor lapsed.
    pub fn holds(&self, holder: u64, now: Micros) -> bool {
        self.slots.get(&holder).is_some_and(|change| change.cost > 0 && change.until > now)
    }

    /// Whether it has units, and no call with any of them can have reached the store.
    pub fn was_never_sent(&self, now: Micros) -> bool {
        self.unreported == 0 && self.in_outage.as_ref().is_some_and(|state| state.expires_at() > now)
    }

    /// The holders of the slots that were taken here.
    pub fn holders(&self) -> impl Iterator<Item = u64> {
        self.slots.iter().filter(|(_, change)| change.cost > 0).map(|(holder, _)| *holder)
    }

    fn start_units(&mut self, now: Micros) {
        if now >= self.unreported_until {
            self.unreported = 0;
        }
        if self.unreported == 0 && self.in_outage.is_none() {
            self.since = now;
        }
    }

    /// Adds units that were admitted at `at`, and are owed in full.
    pub fn add_units(&mut self, counter: &Counter, units: u64, at: Micros) {
        let until = lapses_at(counter, at);
        if until < self.unreported_until && ends_with_window(counter) {
            return;
        }
        self.start_units(at);
        (self.unreported, self.unreported_until) =
            ((self.unreported + units).min(MAX_USE), until.max(self.unreported_until));
    }

    /// Adds units that were admitted in an outage, under this node's `share` of the limit.
    pub fn add_outage_units(&mut self, counter: &Counter, share: Limit, units: u64, now: Micros) {
        self.start_units(now);
        let (state, counter) =
            (self.in_outage.get_or_insert_with(|| State::new(share)), Counter { limit: share, ..*counter });
        state.advance(&counter, now);
        state.charge(&counter, units as i64, now);
    }

    /// Takes a refund off the units that are owed, if it is for those. Returns the part that is the store's to make.
    pub fn cancel(&mut self, counter: &Counter, cost: i64, now: Micros) -> i64 {
        if cost <= RESET {
            *self = Self::default();
            return cost;
        }
        let owed = self.units(counter, now);
        // The limiter dates a log's charge up to a second early, in case it was a late call.
        let lead = if counter.limit.algorithm == Algorithm::SlidingLog { SECOND } else { 0 };
        if owed == 0 || counter.charged_at.is_some_and(|at| at + lead < self.since) {
            return cost;
        }
        let cancelled = cost.unsigned_abs().min(owed);
        let unreported = if now < self.unreported_until { cancelled.min(self.unreported) } else { 0 };
        self.unreported -= unreported;
        if let Some(state) = &mut self.in_outage {
            let counter = Counter { limit: state.limit, ..*counter };
            state.advance(&counter, now);
            state.charge(&counter, -((cancelled - unreported) as i64), now);
        }
        // Of a charge that was made here, what is no longer owed has recovered.
        if counter.charged_at.is_some_and(|at| at > self.since) { 0 } else { cost + cancelled as i64 }
    }

    pub fn add_refund(&mut self, counter: &Counter, cost: i64, now: Micros) {
        self.refunds.push_back(Refund {
            cost,
            charged_at: counter.charged_at,
            role: counter.role,
            until: lapses_at(counter, now),
        });
    }

    /// Notes that a slot was taken, renewed or freed. `was_sent` says whether the call may have reached the store.
    pub fn add_slot(&mut self, counter: &Counter, cost: i64, was_sent: bool, now: Micros) {
        let earlier = self.slots.remove(&counter.holder);
        let in_store = was_sent || earlier.map_or(cost <= 0, |earlier| earlier.in_store);
        let cost = earlier.filter(|_| cost == 0).map_or(cost, |earlier| earlier.cost);
        if in_store || cost > 0 {
            self.slots.insert(counter.holder, SlotChange { cost, until: now + counter.limit.period.micros, in_store });
        }
    }

    /// Notes how far a report of `units` took a window or a log beyond its limit, and returns when that is owed again.
    /// A bucket needs no such note, since it refills from its debt.
    pub fn add_excess(&mut self, counter: &Counter, units: u64, after: Reading, now: Micros) -> Option<Micros> {
        let due = match after {
            Reading::Window(window) => window.end,
            Reading::Log(log) => log.clears_at,
            _ => return None,
        };
        let excess = after.used(&counter.limit, now).saturating_sub(counter.limit.capacity).min(units);
        let total = excess + self.excess.map_or(0, |(earlier, _)| earlier);
        (excess > 0).then(|| self.excess.insert((total, due)).1)
    }

    /// Owes again what a call that failed was to pay.
    ///
    /// The call may have run all the same. Charging twice errs on the strict side; refunding twice would not.
    pub fn restore(&mut self, (counter, cost): &Payment, sent_at: Micros) {
        match cost {
            ..=RESET => {}
            _ if !counter.limit.is_slots() => self.add_units(counter, (*cost).max(0) as u64, sent_at),
            _ if self.slots.get(&counter.holder).is_some_and(|newer| newer.cost != 0) => {}
            _ => self.add_slot(counter, *cost, true, sent_at),
        }
    }

    /// Forgets what has recovered by itself.
    pub fn expire(&mut self, now: Micros) {
        while self.refunds.pop_front_if(|refund| refund.until <= now).is_some() {}
        self.slots.retain(|_, change| change.until > now);
        self.in_outage.take_if(|state| state.expires_at() <= now);
        if now >= self.unreported_until {
            self.unreported = 0;
        }
    }

    /// Offers each payment to `send` in turn, and keeps all from the first that it does not take. Says whether it took all.
    pub fn pay(&mut self, counter: &Counter, now: Micros, mut send: impl FnMut(Payment) -> bool) -> bool {
        if let Some((units, _)) = self.excess.take_if(|(_, due)| *due <= now) {
            self.add_units(counter, units, now);
        }
        while let Some(&Refund { cost, charged_at, role, until }) = self.refunds.front() {
            if now < until && !send((Counter { charged_at, role, ..*counter }, cost)) {
                return false;
            }
            self.refunds.pop_front();
        }
        while let Some((&holder, &SlotChange { cost, until, .. })) = self.slots.first_key_value() {
            if now < until && !send((Counter { holder, ..*counter }, cost)) {
                return false;
            }
            self.slots.pop_first();
        }
        let units = self.units(counter, now);
        // With the time of the oldest, a bucket knows that it holds the charges of tickets that were issued since.
        let charged_at = Some(self.since).filter(|_| counter.role == Role::Refundable);
        if units > 0 && !send((Counter { charged_at, ..*counter }, units as i64)) {
            return false;
        }
        (self.unreported, self.in_outage) = (0, None);
        true
    }
}
