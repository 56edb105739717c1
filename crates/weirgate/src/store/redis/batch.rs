//! Many plans as one call of the script.
//!
//! The script returns the state that it found, and the core replays the plans on that to get their outcomes. This keeps
//! work out of Redis, and the reply holds a key once however many plans name it.
//!
//! The argument is little-endian: counts and indexes, which start at 1, are `u32`, and other numbers `f64`.
//!
//! | Part | Fields |
//! |---|---|
//! | start | injected time or -1, string keys, limits |
//! | each limit | algorithm `u8`, capacity, count, period, a window's four edges |
//! | a plan of one charge | kind `u8`, deadline, key, limit, cost |
//! | any other plan | kind `u8`, deadline, counters, size of the rest, its cost if it is alone with a total and else 0, then its counters and groups |
//! | each counter | key, limit, need, when a refund was charged or -1, holder (9 bytes), role `u8`. A quota with reserves has the role 4, and their number in place of its need |
//! | each group | options, and for each its size and its charges: counter, cost, forced `u8` |
//!
//! The reply is the value of each string key, then Redis's time. For each plan that was on time, there follow three
//! numbers for each log or set of slots that it holds to a limit, and for each guard whether it is open; or the plan's
//! number, negated, and the format that it ran into.

use std::{collections::HashMap, hash::Hash};

use bytes::BufMut;
use foldhash::fast::RandomState;
use redis::{Cmd, Value};
use smallvec::SmallVec;
use weirgate_core::{
    Algorithm, Calendar, Charge, Counter, DAY, Limit, Micros, Outcome, Period, Plan, Reading, Readings, Role, Shape,
    State, decide,
    shape::{Bucket, History, LogReading, SlotsReading, Window},
};

use super::{
    durable::Candidates,
    keys::Keys,
    script::{CommonArgs, FORMAT, LARGEST_NUMBER, MALFORMED, RUN, integer, number, take_stored_number, unknown_format},
};

/// In place of a counter's role.
const HAS_RESERVES: u8 = 4;

/// The shape of a plan, which tells the script how much work it needs.
#[derive(Clone, Copy)]
enum Kind {
    /// One charge, to a key that no other plan of the batch names.
    Alone = 0,
    /// One charge, to a key that another plan names too.
    Single = 1,
    /// One charge, to a log.
    SingleLog = 2,
    Peek = 3,
    /// Each counter is in one group.
    Disjoint = 4,
    /// Some counter is in several groups.
    Overlapping = 5,
    /// [`Kind::Disjoint`], with one charge and the same cost forced on a total, and keys that no other plan names.
    AloneWithTotal = 6,
}

/// Numbers things from 0, in order of first appearance.
struct Numbering<T>(HashMap<T, u32, RandomState>, Vec<T>);

impl<T: Copy + Eq + Hash> Numbering<T> {
    fn new(capacity: usize) -> Self {
        Self(HashMap::with_capacity_and_hasher(capacity, RandomState::default()), Vec::with_capacity(capacity))
    }

    fn of(&mut self, item: T) -> u32 {
        *self.0.entry(item).or_insert_with(|| {
            self.1.push(item);
            self.1.len() as u32 - 1
        })
    }
}

/// Whether the counter is stored as a Redis string, as buckets and windows are.
fn is_string(limit: &Limit) -> bool {
    !limit.is_closed() && !matches!(limit.algorithm, Algorithm::SlidingLog | Algorithm::Concurrency)
}

/// The script has no calendar. To find a window's end it gets the windows' offset within their period or, for months
/// and years, the two ends that could be next. A window that follows an anchor also gets the start before those two
/// and the end after them.
fn edges(counter: &Counter, now: Micros) -> [Micros; 4] {
    let (period, anchor) = (counter.limit.period, counter.anchor);
    // Redis's clock may be behind this one.
    let earliest = || period.window(now.saturating_sub(DAY.min(period.micros / 2)), anchor);
    let end_after = |end| period.window(end, anchor).1;
    match (counter.limit.algorithm, period.calendar) {
        _ if Window::follows_anchor(&counter.limit, anchor) => {
            let (start, first) = earliest();
            let second = end_after(first);
            [first, second, start, end_after(second)]
        }
        (Algorithm::FixedWindow, Some(Calendar::Month | Calendar::Year)) => {
            let (_, first) = earliest();
            [first, end_after(first), 0, 0]
        }
        (Algorithm::FixedWindow | Algorithm::SlidingWindow, _) => [end_after(now) % period.micros, 0, 0, 0],
        _ => [0; 4],
    }
}

/// The cost of a plan that is one charge, which must fit, to a bucket, window or log.
fn single_cost(plan: &Plan) -> Option<i64> {
    let [counter @ Counter { role: Role::Limit, .. }] = plan.counters() else { return None };
    let [Charge { cost: cost @ 0.., forced: false, .. }] = *only_option(plan)? else { return None };
    let is_log = counter.limit.algorithm == Algorithm::SlidingLog && !counter.limit.is_closed();
    (plan.commit && (is_string(&counter.limit) || (is_log && counter.need == cost as u64))).then_some(cost)
}

/// The cost of a plan that is one charge, which must fit, to a bucket or window, and the same cost forced on a total.
fn cost_with_total(plan: &Plan) -> Option<i64> {
    let [own @ Counter { role: Role::Limit, .. }, total @ Counter { role: Role::Limit, .. }] = plan.counters() else {
        return None;
    };
    let [first, second] = only_option(plan)? else { return None };
    let is_pair = first.counter.index() == 0 && !first.forced && second.forced && first.cost == second.cost;
    (plan.commit && is_pair && first.cost >= 0 && is_string(&own.limit) && total.limit.is_total()).then_some(first.cost)
}

fn only_option(plan: &Plan) -> Option<&[Charge]> {
    let (_, options) =
        plan.groups().next().filter(|(_, options)| plan.groups().len() == 1 && options.iter().len() == 1)?;
    Some(options.get(0).charges)
}

pub(super) struct Batch {
    args: CommonArgs,
    strings: Numbering<u128>,
    others: Numbering<u128>,
    limits: Numbering<(Limit, [Micros; 4])>,
    plans: Vec<u8>,
    /// For each string key that only one plan of the fast path names, that plan's offset in `plans`.
    alone: Vec<Option<usize>>,
    durable: Candidates,
}

impl Batch {
    pub fn new(args: CommonArgs, plans: usize) -> Self {
        let (strings, others, limits) = (Numbering::new(plans), Numbering::new(0), Numbering::new(0));
        Self {
            args,
            strings,
            others,
            limits,
            plans: Vec::with_capacity(plans * 32),
            alone: Vec::with_capacity(plans),
            durable: Candidates::default(),
        }
    }

    pub fn add(&mut self, plan: &Plan, deadline: Micros) {
        let start = self.plans.len();
        self.plans.put_u8(Kind::Single as u8);
        self.plans.put_f64_le(self.args.deadline(deadline) as f64);
        if let Some(cost) = single_cost(plan) {
            let known = self.alone.len();
            self.put_counter(&plan.counters()[0]);
            if let Some(alone) = self.alone.get_mut(known) {
                (*alone, self.plans[start]) = (Some(start), Kind::Alone as u8);
            } else if !is_string(&plan.counters()[0].limit) {
                self.plans[start] = Kind::SingleLog as u8;
            }
            return self.plans.put_f64_le(cost as f64);
        }
        let known = self.alone.len();
        self.plans.put_u32_le(plan.counters().len() as u32);
        let size_at = self.plans.len();
        self.plans.put_bytes(0, 12);
        for counter in plan.counters() {
            self.put_counter(counter);
            let reserves = plan
                .has_reserves()
                .then(|| plan.find(counter.key))
                .flatten()
                .map_or(0, |id| plan.reserves_of(id).len());
            let (need, role) =
                if reserves > 0 { (reserves as u64, HAS_RESERVES) } else { (counter.need, counter.role as u8) };
            let charged = counter.charged_at.map(|at| match counter.limit.algorithm {
                _ if Window::follows_anchor(&counter.limit, counter.anchor) => at,
                Algorithm::FixedWindow | Algorithm::SlidingWindow => counter.limit.period.window(at, counter.anchor).1,
                _ => at,
            });
            self.plans.put_f64_le(need as f64);
            self.plans.put_f64_le(charged.map_or(-1.0, |time| time as f64));
            self.plans.put_u8(FORMAT);
            self.plans.put_u64(counter.holder);
            self.plans.put_u8(role);
        }
        self.plans[start] = if plan.commit { self.put_groups(plan) } else { Kind::Peek } as u8;
        let size = (self.plans.len() - size_at - 12) as u32;
        self.plans[size_at..][..4].copy_from_slice(&size.to_le_bytes());
        if let (Some(cost), [own, total]) = (cost_with_total(plan), &mut self.alone[known..]) {
            (*own, *total, self.plans[start]) = (Some(start), Some(start), Kind::AloneWithTotal as u8);
            self.plans[size_at + 4..][..8].copy_from_slice(&(cost as f64).to_le_bytes());
        }
    }

    /// For a plan that has been added.
    pub fn keep_durable(&mut self, plan: &Plan) {
        self.durable.add(plan);
    }

    fn put_counter(&mut self, counter: &Counter) {
        let key = match &counter.limit {
            limit if limit.is_closed() => 0,
            limit if is_string(limit) => {
                let index = self.strings.of(counter.key);
                self.alone.resize(self.strings.1.len(), None);
                if let Some(start) = self.alone[index as usize].take() {
                    let is_single = self.plans[start] <= Kind::Single as u8;
                    self.plans[start] = if is_single { Kind::Single } else { Kind::Disjoint } as u8;
                }
                index
            }
            _ => self.others.of(counter.key),
        };
        self.plans.put_u32_le(key + 1);
        self.plans.put_u32_le(self.limits.of((counter.limit, edges(counter, self.args.now))) + 1);
    }

    fn put_groups(&mut self, plan: &Plan) -> Kind {
        let (mut kind, mut group_of) = (Kind::Disjoint, SmallVec::<[_; 8]>::from_elem(None, plan.counters().len()));
        for (group, (_, options)) in plan.groups().enumerate() {
            self.plans.put_u32_le(options.iter().len() as u32);
            for option in options.iter() {
                self.plans.put_u32_le(option.charges.len() as u32 * 13);
                for charge in option.charges {
                    if *group_of[charge.counter.index()].get_or_insert(group) != group {
                        kind = Kind::Overlapping;
                    }
                    self.plans.put_u32_le(charge.counter.index() as u32 + 1);
                    self.plans.put_f64_le(charge.cost as f64);
                    self.plans.put_u8(charge.forced.into());
                }
            }
        }
        kind
    }

    pub fn command(&self, keys: &Keys) -> Cmd {
        let mut input = Vec::with_capacity(16 + self.limits.1.len() * 57 + self.plans.len());
        input.put_slice(&self.args.time_argument());
        input.put_u32_le(self.strings.1.len() as u32);
        input.put_u32_le(self.limits.1.len() as u32);
        for (limit, edges) in &self.limits.1 {
            input.put_u8(limit.algorithm as u8);
            for number in [limit.capacity, limit.count, limit.period.micros].iter().chain(edges) {
                input.put_f64_le(*number as f64);
            }
        }
        input.put_slice(&self.plans);
        let count = self.strings.1.len() + self.others.1.len();
        let in_others = |key| self.strings.1.len() as u32 + self.others.0[&key];
        let position = |key| self.strings.0.get(&key).copied().unwrap_or_else(|| in_others(key));
        let (indexes, keep) = self.durable.encode(keys, count, position);
        let count = count + indexes.len();
        let (mut command, mut name) = (RUN.call(&self.args, count, count * 48 + input.len()), Vec::with_capacity(64));
        for key in self.strings.1.iter().chain(&self.others.1) {
            keys.write(*key, &mut name);
            command.arg(&name[..]);
        }
        command.arg(indexes).arg(&input[..]).arg(keep);
        command
    }

    pub fn replay<'a>(&'a self, reply: &'a [Value]) -> Result<Replay<'a>, &'static str> {
        let (stored, rest) = reply.split_at_checked(self.strings.1.len()).ok_or(MALFORMED)?;
        let clock = number(rest.first())?;
        Ok(Replay { batch: self, stored, states: vec![None; stored.len()], numbers: &rest[1..], clock, replayed: 0 })
    }
}

/// Goes through the plans of a batch in the order in which they were added.
pub(super) struct Replay<'a> {
    batch: &'a Batch,
    stored: &'a [Value],
    states: Vec<Option<State>>,
    numbers: &'a [Value],
    /// Redis's time.
    pub clock: Micros,
    replayed: i64,
}

impl Replay<'_> {
    /// The next plan's outcome, or `None` if it came late and changed nothing.
    pub fn next(&mut self, plan: &Plan, deadline: Micros) -> Result<Option<Outcome>, String> {
        let args = &self.batch.args;
        self.replayed += 1;
        if self.clock > args.deadline(deadline) {
            return Ok(None);
        }
        if self.numbers.first().and_then(integer) == Some(-self.replayed) {
            self.numbers = &self.numbers[1..];
            return Err(unknown_format(self.next_number()? as u32));
        }
        let now = if args.injected { args.now } else { self.clock };
        let mut before = Readings::new();
        for counter in plan.counters() {
            before.push(match counter.limit.algorithm {
                _ if counter.role == Role::Guard && self.next_number()? == 0 => Reading::Closed,
                _ if counter.limit.is_closed() => Reading::Closed,
                _ if counter.role.is_settling() => Reading::Unknown,
                Algorithm::SlidingLog => Reading::Log(LogReading {
                    used: self.next_number()?,
                    clears_at: self.next_number()?,
                    fits_at: self.next_number()?,
                }),
                Algorithm::Concurrency => Reading::Slots(SlotsReading {
                    held: self.next_number()?,
                    clears_at: self.next_number()?,
                    holds: self.next_number()? > 0,
                }),
                _ => {
                    let state = self.state(counter)?;
                    if plan.commit {
                        state.advance(counter, now);
                    }
                    state.read(counter, now)
                }
            });
        }
        let outcome = decide(plan, &before, now);
        for charge in outcome.chosen(plan).filter(|_| plan.commit && outcome.admitted()) {
            let counter = &plan.counters()[charge.counter.index()];
            if is_string(&counter.limit) {
                self.state(counter)?.charge(counter, charge.cost, now);
            }
        }
        Ok(Some(outcome))
    }

    fn next_number(&mut self) -> Result<u64, &'static str> {
        number(self.numbers.split_off_first())
    }

    fn state(&mut self, counter: &Counter) -> Result<&mut State, &'static str> {
        let index = self.batch.strings.0[&counter.key] as usize;
        Ok(match (&mut self.states[index], &self.stored[index]) {
            (Some(state), _) => state,
            (unread, Value::BulkString(bytes)) => unread.insert(decode(bytes, counter.limit).ok_or(MALFORMED)?),
            (unread, _) => unread.insert(State::new(counter.limit)),
        })
    }
}

pub(super) fn decode(bytes: &[u8], limit: Limit) -> Option<State> {
    let mut bytes = bytes.get(1..)?;
    let mut next = || take_stored_number(&mut bytes);
    let mut three = || Some([next()?, next()?, next()?]);
    if matches!(limit.algorithm, Algorithm::FixedWindow | Algorithm::SlidingWindow) {
        return Some(State { limit, shape: Shape::Window(Window::from_words(limit.algorithm, three()?)) });
    }
    let [units, fraction, at] = three()?;
    let [capacity, count @ 1..=u64::MAX, micros @ 1..=u64::MAX] = three()? else { return None };
    let bucket = Bucket { level: u128::from(units) * u128::from(micros) + u128::from(fraction), at };
    let words @ [until, parked_count, parked_period, ..] = [(); 8].map(|()| next().unwrap_or(0));
    // No script parks more use than a bucket can hold.
    let parked = u128::from(until.saturating_sub(at)) * u128::from(parked_count);
    if parked_period > 0 && parked > u128::from(LARGEST_NUMBER) * u128::from(parked_period) {
        return None;
    }
    let history = History::from_words(words);
    let limit = Limit { capacity, count, period: Period::fixed(micros), ..limit };
    Some(State { limit, shape: Shape::Bucket(bucket, history) })
}
