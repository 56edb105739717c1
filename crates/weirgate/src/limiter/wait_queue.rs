//! The callers that wait under one rule and key, as counters in the store.
//!
//! A caller's position is the cost that joined before it. It goes once that much has been served, and is charged only
//! then, so that waking late cannot put too much into a window. Nothing else is kept of a caller: one that has died is
//! passed over when its turn has gone unused.

use weirgate_core::{
    Algorithm, Counter, DAY, Fallback, Group, Label, Limit, MAX_COUNT, MILLISECOND, Micros, Outcome, Period, Plan,
    Rate, Reading, SECOND,
};

use crate::{
    Error, Request,
    key::{Family, Part},
    limiter::planner::{Planner, Selection},
};

/// How long a caller counts as present after it last looked at its queue.
const PRESENCE: Micros = 3 * SECOND;
/// A caller may go this much before its turn. Otherwise each late wake-up would delay all who follow.
const TOLERANCE: Micros = 20 * MILLISECOND;
/// How long after the turns ahead of a caller have gone unused it passes them over.
const GRACE: Micros = 250 * MILLISECOND;
/// The time that each caller is expected to take where no rate spaces them.
const UNPACED_TURN: Micros = 2 * MILLISECOND;

const LABEL: Label = Label { name: "queue", ..Label::DEFAULT };

/// A window is kept 4% longer than it is stated, because the server counts requests as they arrive, and network delays vary.
fn with_margin(window: Micros) -> Micros {
    window + (window / 25).min(10 * SECOND)
}

/// The queues that a request must wait in: one for each rule that it meets.
pub(super) fn queues_of(planner: &Planner, request: &Request<'_>) -> Result<Vec<Queue>, Error> {
    let (policy, mut queues) = (planner.policy(), Vec::new());
    let mut evaluation = planner.evaluate(&policy, request);
    if evaluation.screen().is_none() {
        evaluation.each_rule(|rule| {
            if let Some(selection) = evaluation.select(rule)?.filter(|_| !rule.is_shadow()) {
                queues.push(Queue::new(&selection, evaluation.cost(rule)?.amount, evaluation.new_holder()));
            }
            Ok(())
        })?;
    }
    Ok(queues)
}

/// One caller's view of a queue.
pub(super) struct Queue {
    /// The rule's name, and what it does in an outage.
    pub group: Group,
    cost: u64,
    /// What the caller adds to the queue's length.
    size: u64,
    /// The rule's shortest rate, if it has one that is no calendar quota.
    rate: Option<Limit>,
    /// Whether turns are spaced at that rate, as they are unless the rule names a `burst`.
    is_paced: bool,
    /// The cost that has ever joined.
    joined: Counter,
    /// The position up to which callers have been served, or passed over.
    served: Counter,
    /// A slot for each caller that is still there.
    present: Counter,
    /// A bucket of microseconds: the time until the next caller may go.
    pace: Counter,
    /// What has gone in the last window of each rate.
    logs: Vec<Counter>,
    position: Option<u64>,
    seen: QueueReading,
    /// Since when nothing but the callers ahead has held this one back, and what had been served then.
    idle_since: Option<(Micros, u64)>,
    /// When it last looked at the queue.
    looked_at: Micros,
    /// Until this time, callers that seem to have gone may only have been stalled, as this one was.
    doubts_until: Micros,
}

/// A queue as the store last showed it.
#[derive(Default)]
struct QueueReading {
    joined: u64,
    served: u64,
    /// The cost that must go first.
    ahead: u64,
    /// How long until the next caller may go.
    pace: Micros,
    /// How long until the logs have room for this caller alone, unless they never will.
    room_in: Option<Micros>,
    /// Whether the logs have room for all that is ahead, and for that with this caller.
    has_room_for: (bool, bool),
}

impl Queue {
    fn new(selection: &Selection<'_>, cost: u64, holder: u64) -> Self {
        let rule = selection.rule;
        let counter = |role: &str, window: Micros, limit: Limit| {
            let family = Family::new(&[Part::Text("wait"), Part::Text(role), Part::Number(window.into())]);
            let key = family.key(rule.override_family.key(selection.subject));
            Counter { namespace: rule.namespace, ..Counter::new(key, limit, &LABEL) }
        };
        let limit = |algorithm, count, period| Limit::new(algorithm, Rate::new(count, Period::fixed(period)));
        let total = limit(Algorithm::FixedWindow, MAX_COUNT, DAY);

        let conditions = selection.template.options[0].charges.iter().filter(|(_, forced)| !forced);
        let own = conditions.map(|&(index, _)| (index, selection.counter(&selection.template.counters[index]).limit));
        let rates = own.filter(|(_, it)| !it.is_slots() && it.period.calendar.is_none());
        // A `burst` belongs to the first rate. A class may borrow, so its own rate is no bound on it.
        let is_strict = |index| rule.classes.is_empty() && !(index == 0 && rule.names_burst());
        let shortest = rates.clone().min_by_key(|(_, it)| it.period.micros).filter(|(_, it)| !it.is_closed());
        let logs = rates.filter(|&(index, _)| is_strict(index)).map(|(_, it)| {
            let log = limit(Algorithm::SlidingLog, it.count, with_margin(it.period.micros));
            Counter { need: cost, ..counter("log", it.period.micros, log) }
        });
        Self {
            group: rule.group,
            cost,
            size: if shortest.is_some() { cost.clamp(1, MAX_COUNT) } else { 1 },
            rate: shortest.map(|(_, rate)| rate),
            is_paced: shortest.is_some_and(|(index, _)| is_strict(index)),
            joined: counter("joined", 0, total),
            served: counter("served", 0, total),
            present: Counter { holder, ..counter("present", 0, Limit::slots(MAX_COUNT, PRESENCE)) },
            pace: counter("pace", 0, limit(Algorithm::LeakyBucket, SECOND, SECOND).with_capacity(TOLERANCE)),
            logs: logs.collect(),
            position: None,
            seen: QueueReading::default(),
            idle_since: None,
            looked_at: 0,
            doubts_until: 0,
        }
    }

    /// How long it takes to serve `size`.
    fn time_for(&self, size: u64) -> Micros {
        let Some(rate) = self.rate else { return size.saturating_mul(UNPACED_TURN) };
        let time = u128::from(size) * u128::from(with_margin(rate.period.micros)) / u128::from(rate.count);
        time.min(MAX_COUNT.into()) as Micros
    }

    /// How much is served in `time`.
    fn size_for(&self, time: Micros) -> u64 {
        let Some(rate) = self.rate else { return time / UNPACED_TURN };
        let size = u128::from(time) * u128::from(rate.count) / u128::from(with_margin(rate.period.micros));
        size.min(MAX_COUNT.into()) as u64
    }

    pub fn has_joined(&self) -> bool {
        self.position.is_some()
    }

    /// Reads the queue, and shows that the caller is still in it.
    pub fn look(&self, plan: &mut Plan) {
        for counter in [self.joined, self.served, self.present, self.pace].iter().chain(&self.logs) {
            plan.counter(*counter);
        }
        force(plan, self.present, self.has_joined().into());
        if let Some(position) = self.position {
            // The totals start again each day, and may be evicted.
            raise(plan, self.joined, position + self.size);
            raise(plan, self.served, self.seen.served);
        }
    }

    /// Learns from a plan that [`look`](Self::look) has built.
    pub fn read(&mut self, plan: &Plan, outcome: &Outcome) {
        let used = |counter: &Counter| reading(plan, outcome, counter).used(&counter.limit, outcome.now);
        let joined = used(&self.joined);
        let position = self.position.unwrap_or(joined);
        // What kept this caller away, such as a blocked event loop, may have kept the others away too.
        if self.has_joined() && outcome.now >= self.looked_at + PRESENCE {
            self.doubts_until = outcome.now + PRESENCE;
        }
        self.looked_at = outcome.now;
        let is_alone = used(&self.present) <= self.has_joined().into() && outcome.now >= self.doubts_until;
        let served = used(&self.served).max(if is_alone { position } else { 0 });
        let ahead = position.saturating_sub(served);
        let room_in = |log: &Counter| reading(plan, outcome, log).wait(&log.limit, self.cost as i64, outcome.now);
        let has_room = |cost: u64| self.logs.iter().all(|log| used(log) + cost.min(log.limit.count) <= log.limit.count);
        self.seen = QueueReading {
            joined,
            served,
            ahead,
            pace: used(&self.pace),
            room_in: self.logs.iter().try_fold(0, |longest, log| Some(room_in(log)?.max(longest))),
            has_room_for: (has_room(ahead), has_room(ahead + self.size)),
        };
    }

    /// How long the caller must wait at least, or `None` if its cost can never fit. `is_allowed` says whether the rule's
    /// own counters have room for it.
    pub fn time_to_turn(&mut self, is_allowed: bool, now: Micros) -> Option<Micros> {
        let QueueReading { served, ahead, pace, room_in, has_room_for: (has_room_for_ahead, has_room_for_all), .. } =
            self.seen;
        let (room_in, time_ahead) = (room_in?, self.time_for(ahead));
        let alone = room_in.max(pace.saturating_sub(TOLERANCE));
        let is_near_front = self.is_paced && pace + time_ahead <= TOLERANCE && has_room_for_all;
        if ahead == 0 || is_near_front {
            return Some(alone);
        }
        let is_idle = self.has_joined() && is_allowed && alone == 0 && has_room_for_ahead;
        let earlier = self.idle_since.filter(|&(_, served_then)| served_then == served);
        self.idle_since = is_idle.then(|| earlier.unwrap_or((now, served)));
        match self.idle_since {
            Some((since, _)) if now >= since + time_ahead + GRACE => Some(0),
            Some((since, _)) => Some(time_ahead.saturating_sub(now.saturating_sub(since)).max(UNPACED_TURN)),
            None => Some(room_in.max((pace + time_ahead).saturating_sub(TOLERANCE)).max(MILLISECOND)),
        }
    }

    /// Joins at the end, unless more is ahead by then than can be served in `patience`.
    pub fn join(&self, plan: &mut Plan, patience: Option<Micros>) {
        let most_ahead =
            patience.map_or(MAX_COUNT, |it| self.size_for((it + TOLERANCE).saturating_sub(self.seen.pace)));
        let count = (self.seen.served + most_ahead.max(self.seen.ahead) + self.size).min(MAX_COUNT);
        let joined = Counter { limit: Limit { count, capacity: count, ..self.joined.limit }, ..self.joined };
        raise(plan, joined, self.seen.served.max(self.seen.joined));
        raise(plan, self.served, self.seen.served);
        force(plan, self.present, 1);
        let joined = plan.counter(joined);
        plan.group(Group::new(LABEL.name)).option().charge(joined, self.size as i64);
    }

    /// Learns from an admitted plan that [`join`](Self::join) has built.
    pub fn take_position(&mut self, plan: &Plan, outcome: &Outcome) {
        let joined = reading(plan, outcome, &self.joined).used(&self.joined.limit, outcome.now);
        self.position = Some(joined.saturating_sub(self.size));
    }

    /// Takes a turn if there is one. With a `sign` of -1, gives it back.
    pub fn take_turn(&self, plan: &mut Plan, sign: i64) {
        let time = if self.is_paced { self.time_for(self.cost) } else { 0 };
        plan.group(Group { fallback: self.group.fallback, ..Group::new(LABEL.name) }).option();
        for (counter, cost) in self.logs.iter().map(|log| (log, self.cost)).chain([(&self.pace, time)]) {
            let counter = plan.counter(*counter);
            plan.charge(counter, sign * cost.min(MAX_COUNT) as i64);
        }
    }

    /// Leaves the queue, if the caller is in it.
    pub fn leave(&mut self, plan: &mut Plan, is_served: bool) {
        let Some(position) = self.position.take() else { return };
        force(plan, self.present, -1);
        if is_served || self.seen.served >= position {
            raise(plan, self.served, position + self.size);
        }
    }

    pub fn pause(&self, plan: &mut Plan, length: Micros) {
        raise(plan, self.pace, length.min(DAY) + TOLERANCE);
    }
}

fn reading(plan: &Plan, outcome: &Outcome, counter: &Counter) -> Reading {
    plan.find(counter.key).map_or(Reading::Unknown, |id| outcome.readings[id.index()])
}

fn force(plan: &mut Plan, counter: Counter, cost: i64) {
    let counter = plan.counter(counter);
    plan.group(Group { fallback: Fallback::Local, ..Group::new(LABEL.name) }).option().force(counter, cost);
}

/// Brings a counter up to `level` if it is lower, since a refund stops at 0.
fn raise(plan: &mut Plan, counter: Counter, level: u64) {
    force(plan, counter, -(level as i64));
    force(plan, counter, level as i64);
}

/// The counters that hold a client's waiting callers back, beside its rule's own.
pub(super) fn pacing_counters(selection: &Selection<'_>) -> impl Iterator<Item = Counter> + use<> {
    let queue = Queue::new(selection, 0, 0);
    queue.logs.into_iter().chain([queue.pace])
}
